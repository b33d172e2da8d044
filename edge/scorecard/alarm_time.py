"""Time in alarm: how long each machine was judged for, and how much of that its alert was open.

A judged reading stands for the time until its machine's next one in the same life, and for one
horizon at most: a score says nothing of what comes later.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.segments import Segments

_PARTS = 3  # of the recent period
_OLDER = _PARTS + 1  # the bucket for all before it, as the period straddles one more than its parts
_TICKS = 1024  # to a unit of time. Whole ticks add up exactly, however the batches are cut.


class JudgedTime(NamedTuple):
    length: float  # added up over the machines
    in_alarm: float | None  # the share of it


@dataclass
class AlarmTime:
    """Per machine."""

    # By bucket of time, the latest first: the ticks that were judged, and those in alarm.
    ticks: Floats = field(default_factory=lambda: np.empty((0, _OLDER + 1, 2)))
    # Its last reading's stamp, and its state: 0 not judged, 1 judged, 2 in alarm.
    stamp: Floats = field(default_factory=lambda: np.empty(0))
    state: Floats = field(default_factory=lambda: np.empty(0))

    def grow(self, machines: int) -> None:
        self.ticks = grown(self.ticks, machines)
        self.stamp, self.state = grown(self.stamp, machines), grown(self.state, machines)

    def copy_rows(self, other: AlarmTime, machines: Ints) -> None:
        self.ticks[machines] = other.ticks[machines]
        self.stamp[machines], self.state[machines] = other.stamp[machines], other.state[machines]

    def add(
        self,
        segments: Segments,
        time: Floats,
        judged: Flags,
        firing: Flags,
        horizon: Floats,
        period: Floats | float,
    ) -> None:
        """Arrays are by row. `period` is the length of the recent one."""
        state = judged * (1.0 + firing)
        before, was = segments.previous(time, self.stamp), segments.previous(state, self.state, 0)
        segments.store(time, self.stamp)
        segments.store(state, self.state)
        ticks = np.rint(np.minimum(time - before, horizon) * _TICKS) * (was > 0)
        width, bucket = period / _PARTS, np.zeros(len(time), np.int64)
        if (turned := np.floor(time / width) > np.floor(before / width)).any():
            passed = (np.floor(time / width) - np.floor(before / width)) * turned
            bucket = self._age(segments, np.minimum(passed, _OLDER).astype(np.int64))
        place, flat = (segments.key * (_OLDER + 1) + bucket) * 2, self.ticks.reshape(-1)
        np.add.at(flat, place, ticks)
        if (in_alarm := was > 1).any():
            np.add.at(flat, place[in_alarm] + 1, ticks[in_alarm])

    def total(self) -> JudgedTime:
        return _summed(self.ticks)

    def recent(self, now: Floats, period: Floats | float) -> JudgedTime:
        """In the period up to each machine's `now`. The bucket that it begins in counts in part."""
        width = period / _PARTS
        left = np.floor(self.stamp[: len(now)] / width) + 1 - (now / width - _PARTS)
        weights = (left[:, None] - np.arange(_OLDER)).clip(0, 1)
        return _summed(self.ticks[: len(now), :_OLDER] * weights[:, :, None])

    def _age(self, segments: Segments, passed: Ints) -> Ints:
        """Moves each machine's buckets on by as many as its rows have `passed`. Returns each
        row's bucket."""
        total = np.cumsum(passed)
        moves = np.add.reduceat(passed, segments.starts)
        machines = segments.keys[moves > 0]
        old, self.ticks[machines] = self.ticks[machines], 0
        places = np.minimum(np.arange(_OLDER + 1) + moves[moves > 0, None], _OLDER)
        np.add.at(self.ticks, (machines[:, None], places), old)
        at_end = np.repeat(total[segments.ends], segments.ends - segments.starts + 1)
        return np.asarray(np.minimum(at_end - total, _OLDER))


def _summed(ticks: Floats) -> JudgedTime:
    judged, in_alarm = float(ticks[..., 0].sum()), float(ticks[..., 1].sum())
    return JudgedTime(judged / _TICKS, in_alarm / judged if judged else None)
