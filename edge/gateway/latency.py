"""How long messages take from the socket to their commit."""

import math
from bisect import bisect_left

BUCKETS_S = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60, math.inf


class Latency:
    """Times the oldest message of each batch, which costs nothing per message."""

    def __init__(self) -> None:
        self.counts, self.sum_s = [0] * len(BUCKETS_S), 0.0
        self._marks: list[tuple[int, float]] = []  # the first n of the inbox had come by then

    def arrived(self, waiting: int, now: float) -> None:
        if waiting > (self._marks[-1][0] if self._marks else 0):
            self._marks.append((waiting, now))

    def committed(self, count: int, waiting: int, now: float) -> None:
        """`count` messages have left the inbox, and `waiting` are still in it."""
        if count and self._marks:
            took_s = now - self._marks[0][1]
            self.counts[bisect_left(BUCKETS_S, took_s)] += 1
            self.sum_s += took_s
        marks = [(min(end - count, waiting), at) for end, at in self._marks]
        self._marks = [mark for mark in marks if mark[0] > 0]
