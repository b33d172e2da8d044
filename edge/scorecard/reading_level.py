"""The reading level: was each reading's score right about the horizon that followed it?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints, stretch
from edge.core.lives import MAX_MACHINES, LifeSpan, machine_of, series_id_of

OUTCOMES = ("tp", "fp", "fn", "tn", "pending")
NEGATIVE, POSITIVE, PENDING, LEFT_OUT = range(4)

_BUDGET = 150_000  # entries; compacting more would keep the gateway from its socket too long
_SLICE = 8192
_RECENT_HORIZONS = 1.5

Labeller = Callable[[Ints, Floats], Ints]
Horizons = Callable[[Ints], Floats]  # of machines


def label(life: LifeSpan, time: Floats, clock: Floats, horizon: Floats) -> Ints:
    """The truth about each reading, as far as it is known at `clock`."""
    ahead = life.ends - time
    unknown = (ahead == np.inf) & (clock - time <= horizon)
    labels = np.where(unknown, PENDING, NEGATIVE)
    labels = np.where(ahead <= horizon, np.where(life.failed, POSITIVE, LEFT_OUT), labels)
    return np.where(time <= life.life_start, LEFT_OUT, labels)


class _Resolution(NamedTuple):
    """In horizons: the width of recent and older buckets, and the age at which counts freeze."""

    recent: float
    older: float
    frozen_after: float


# The finest grain that fits the budget is used. A width of 0 keeps every stamp.
_RESOLUTIONS = (
    _Resolution(0, 0, 32),
    _Resolution(0, 1 / 24, 32),
    _Resolution(0, 1 / 8, 8),
    _Resolution(1 / 96, 1 / 8, 8),
    _Resolution(1 / 24, 1 / 8, 8),
    _Resolution(1 / 8, 1 / 4, 4),
    _Resolution(1 / 4, 1 / 4, 2),
)


@dataclass
class PendingPredictions:
    """Predictions by series and time, kept so that a late report can still correct the totals."""

    size: int = 0
    series_id: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    time: Floats = field(default_factory=lambda: np.empty(0))
    counts: NDArray[np.uint32] = field(default_factory=lambda: np.empty((0, 2), np.uint32))
    frozen: Ints = field(default_factory=lambda: np.zeros((4, 2), np.int64))  # label, prediction
    resolution: int = 0
    room: int = _BUDGET

    def add(self, series_id: Ints, time: Floats, predicted: Flags) -> None:
        span = slice(self.size, self.size + len(time))
        self.size = span.stop
        for column in (self.series_id, self.time, self.counts):
            stretch(column, self.size)
        self.series_id[span], self.time[span] = series_id, time
        self.counts[span, 0], self.counts[span, 1] = ~predicted, predicted

    def copy(self) -> PendingPredictions:
        used = slice(self.size)
        columns = self.series_id[used].copy(), self.time[used].copy(), self.counts[used].copy()
        return PendingPredictions(self.size, *columns, self.frozen.copy())

    def totals(self, labeller: Labeller) -> list[int]:
        """In the order of OUTCOMES."""
        table = self.frozen.copy()
        for part in self._slices():
            table += _table(labeller(self.series_id[part], self.time[part]), self.counts[part])
        (tn, fp), (fn, tp) = table[[NEGATIVE, POSITIVE]].tolist()
        return [tp, fp, fn, tn, int(table[PENDING].sum())]

    def settle(self, labeller: Labeller) -> None:
        """Freezes all that is not pending, so that little has to be kept."""
        used = self.copy()
        labels = labeller(used.series_id, used.time)
        pending = labels == PENDING
        self.frozen += _table(labels[~pending], used.counts[~pending])
        self.series_id, self.time = used.series_id[pending], used.time[pending]
        self.counts, self.size = used.counts[pending], int(pending.sum())

    def compact(
        self, labeller: Labeller, clock: Floats, clock_epoch: Ints, horizons: Horizons
    ) -> None:
        """Merges neighbours that share a label, which changes no count until more is reported."""
        order = np.argsort(self.series_id[: self.size], kind="stable")
        for column in (self.series_id, self.time, self.counts):
            column[: self.size] = column.take(order, axis=0)
        while True:
            parts, self.size = self._slices(), 0
            for part in parts:
                machine = machine_of(self.series_id[part])
                horizon = horizons(machine)
                age = (clock[machine] - self.time[part]) / horizon
                # The previous clock epoch can still get a late report; earlier ones cannot.
                behind = series_id_of(machine, clock_epoch[machine]) - self.series_id[part]
                age[behind > 0], age[behind > MAX_MACHINES] = _RECENT_HORIZONS, np.inf
                self._merge(part, labeller(self.series_id[part], self.time[part]), age, horizon)
            if self.size <= _BUDGET * 2 // 3 or self.resolution == len(_RESOLUTIONS) - 1:
                break
            self.resolution += 1
        self.room = max(_BUDGET, self.size * 3 // 2)

    def _merge(self, part: slice, labels: Ints, age: Floats, horizon: Floats) -> None:
        """Puts what is left of these entries after those that are kept so far."""
        series_id, time = self.series_id[part], self.time[part]
        resolution = _RESOLUTIONS[self.resolution]
        width = horizon * np.where(age <= _RECENT_HORIZONS, resolution.recent, resolution.older)
        # A width of nothing would divide by zero; this one parts any two stamps that differ.
        bucket, old = np.floor(time / np.maximum(width, 1e-7)), age > resolution.frozen_after
        first = np.zeros(len(time), bool)
        for column in (series_id, labels, bucket, old):
            first[1:] |= column[1:] != column[:-1]
        first[0] = True
        starts = np.flatnonzero(first)
        counts, old = np.add.reduceat(self.counts[part], starts), old[starts]
        self.frozen += _table(labels[starts[old]], counts[old])
        middles = ((starts + np.append(starts[1:], len(time)) - 1) // 2)[~old]
        kept = slice(self.size, self.size + len(middles))
        self.series_id[kept], self.time[kept] = series_id[middles], time[middles]
        self.counts[kept], self.size = counts.compress(~old, axis=0), kept.stop

    def _slices(self) -> list[slice]:
        """Small enough that their intermediate arrays stay in cache."""
        return [slice(at, min(at + _SLICE, self.size)) for at in range(0, self.size, _SLICE)]


def _table(labels: Ints, counts: NDArray[np.unsignedinteger]) -> Ints:
    sums = [np.bincount(labels, counts[:, predicted], minlength=4) for predicted in (0, 1)]
    return np.column_stack(sums).astype(np.int64)
