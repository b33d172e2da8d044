"""The reading level: was each reading's score right about the horizon that followed it?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Flags, Floats, Ints, grown
from edge.lives import MAX_MACHINES, Place, machine_of, track_of

OUTCOMES = ("tp", "fp", "fn", "tn", "pending")
NEGATIVE, POSITIVE, PENDING, LEFT_OUT = range(4)

_BUDGET = 200_000  # entries; compacting more would keep the gateway from its socket too long
_SLICE = 8192
_RECENT_HORIZONS = 1.5

Labeller = Callable[[Ints, Floats], Ints]
Horizons = Callable[[Ints], Floats]  # of machines


def label(place: Place, time: Floats, clock: Floats, horizon: Floats) -> Ints:
    """The truth about each reading, as far as it is known at `clock`."""
    ahead = place.ends - time
    unknown = (ahead == np.inf) & (clock - time <= horizon)
    labels = np.where(unknown, PENDING, NEGATIVE)
    labels = np.where(ahead <= horizon, np.where(place.failed, POSITIVE, LEFT_OUT), labels)
    return np.where(time <= place.born, LEFT_OUT, labels)


class _Grain(NamedTuple):
    """In horizons: the width of recent and older buckets, and the age at which counts freeze."""

    recent: float
    older: float
    frozen_after: float


# The finest grain that fits the budget is used. A width of 0 keeps every stamp.
_GRAINS = (
    _Grain(0, 0, 32),
    _Grain(0, 1 / 24, 32),
    _Grain(0, 1 / 8, 8),
    _Grain(1 / 96, 1 / 8, 8),
    _Grain(1 / 24, 1 / 8, 8),
    _Grain(1 / 8, 1 / 4, 4),
    _Grain(1 / 4, 1 / 4, 2),
)


@dataclass
class Tally:
    """Predictions by track and time, kept so that a late report can still correct the counts."""

    size: int = 0
    track: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    time: Floats = field(default_factory=lambda: np.empty(0))
    votes: NDArray[np.uint32] = field(default_factory=lambda: np.empty((0, 2), np.uint32))
    frozen: Ints = field(default_factory=lambda: np.zeros((4, 2), np.int64))  # label, prediction
    grain: int = 0
    room: int = _BUDGET

    def add(self, track: Ints, time: Floats, predicted: Flags) -> None:
        span = slice(self.size, self.size + len(time))
        self.size = span.stop
        self.track, self.time = grown(self.track, self.size), grown(self.time, self.size)
        self.votes = grown(self.votes, self.size)
        self.track[span], self.time[span] = track, time
        self.votes[span, 0], self.votes[span, 1] = ~predicted, predicted

    def counts(self, labeller: Labeller) -> list[int]:
        """In the order of OUTCOMES."""
        table = (self.frozen + _table(self._labels(labeller), self.votes[: self.size])).tolist()
        (tn, fp), (fn, tp) = table[NEGATIVE], table[POSITIVE]
        return [tp, fp, fn, tn, sum(table[PENDING])]

    def compact(self, labeller: Labeller, clock: Floats, lap: Ints, horizons: Horizons) -> None:
        """Merges neighbours that share a label, which changes no count until more is reported."""
        self._keep(np.argsort(self.track[: self.size], kind="stable"))
        track, time, labels = (
            self.track[: self.size],
            self.time[: self.size],
            self._labels(labeller),
        )
        machine = machine_of(track)
        horizon = horizons(machine)
        age = (clock[machine] - time) / horizon
        # The lap before this one can still get a late report; those before it cannot.
        behind = track_of(np.arange(len(lap)), lap)[machine] - track
        age[behind > 0], age[behind > MAX_MACHINES] = _RECENT_HORIZONS, np.inf
        recent = age <= _RECENT_HORIZONS
        differs = (track[1:] != track[:-1]) | (labels[1:] != labels[:-1])
        while True:
            grain = _GRAINS[self.grain]
            # A width of nothing would divide by zero; this one parts any two stamps that differ.
            width = np.maximum(horizon * np.where(recent, grain.recent, grain.older), 1e-7)
            bucket, old = np.floor(time / width), age > grain.frozen_after
            edges = differs | (bucket[1:] != bucket[:-1]) | (old[1:] != old[:-1])
            starts = np.flatnonzero(np.append(True, edges))
            kept = ~old[starts]
            if kept.sum() <= _BUDGET // 2 or grain is _GRAINS[-1]:
                break
            self.grain += 1
        ends = np.append(starts[1:], self.size) - 1
        running = np.cumsum(self.votes[: self.size], axis=0, dtype=np.uint32).take(ends, axis=0)
        merged = np.diff(running, axis=0, prepend=np.zeros((1, 2), np.uint32))
        self.frozen += _table(labels[starts[~kept]], merged[~kept])
        self._keep(((starts + ends) // 2)[kept])
        self.votes[: self.size] = merged.compress(kept, axis=0)
        self.room = max(_BUDGET, 2 * self.size)

    def _labels(self, labeller: Labeller) -> Ints:
        # In slices, whose intermediate arrays stay in cache.
        labels = np.empty(self.size, np.int64)
        for start in range(0, self.size, _SLICE):
            part = slice(start, min(start + _SLICE, self.size))
            labels[part] = labeller(self.track[part], self.time[part])
        return labels

    def _keep(self, entries: Ints) -> None:
        self.size = len(entries)
        for column in (self.track, self.time, self.votes):
            column[: self.size] = column.take(entries, axis=0)


def _table(labels: Ints, votes: NDArray[np.uint32]) -> Ints:
    sums = [np.bincount(labels, votes[:, predicted], minlength=4) for predicted in (0, 1)]
    return np.column_stack(sums).astype(np.int64)
