"""Messages in time: how many, when the last came, how long they took, and how old they were."""

import math
import time
from bisect import bisect_left

import numpy as np

from edge.engine.step import Step

BUCKETS_S = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60, math.inf


class Traffic:
    """Times the oldest message of each batch, which costs nothing per message."""

    def __init__(self, now: float) -> None:
        self.messages, self.last_arrival = 0, now
        self.latencies, self.latency_sum_s = [0] * len(BUCKETS_S), 0.0
        self._marks: list[tuple[int, float]] = []  # the first n of those waiting had come by then
        self._scored = 0.0, np.empty(0)  # when, and the stamps

    def arrived(self, waiting: int, now: float) -> None:
        if waiting > (self._marks[-1][0] if self._marks else 0):
            self._marks.append((waiting, now))
            self.last_arrival = now

    def committed(self, count: int, waiting: int, now: float) -> None:
        """The oldest `count` messages are done with, and `waiting` are not."""
        self.messages += count
        if count and self._marks:
            took_s = now - self._marks[0][1]
            self.latencies[bisect_left(BUCKETS_S, took_s)] += 1
            self.latency_sum_s += took_s
        marks = [(min(end - count, waiting), at) for end, at in self._marks]
        self._marks = [mark for mark in marks if mark[0] > 0]

    def observe(self, step: Step) -> None:
        if len(stamps := step.placed.rows.time):
            self._scored = time.time(), stamps

    def lag_s(self) -> float | None:
        """For stamps on the wall clock. The median, as some sender's clock is always wrong."""
        at, stamps = self._scored
        return at - float(np.median(stamps)) if len(stamps) else None
