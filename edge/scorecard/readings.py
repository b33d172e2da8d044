"""The reading level: was each reading's score right about the horizon that followed it?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Flags, Floats, Ints, grown
from edge.lives import MAX_MACHINES, Place

OUTCOMES = ("tp", "fp", "fn", "tn", "pending")
NEGATIVE, POSITIVE, PENDING, LEFT_OUT = range(4)

_BUDGET = 600_000  # entries, of 24 bytes each
_RECENT_HORIZONS = 1.5

Labeller = Callable[[Ints, Floats], Ints]


def label(place: Place, time: Floats, clock: Floats, horizon: float) -> Ints:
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
        labels = labeller(self.track[: self.size], self.time[: self.size])
        table = (self.frozen + _table(labels, self.votes[: self.size])).tolist()
        (tn, fp), (fn, tp) = table[NEGATIVE], table[POSITIVE]
        return [tp, fp, fn, tn, sum(table[PENDING])]

    def compact(self, labeller: Labeller, clock: Floats, lap: Ints, horizon: float) -> None:
        """Merges neighbours that share a label, which changes no count until more is reported."""
        order = np.argsort(self.track[: self.size], kind="stable")
        track, time = self.track[order], self.time[order]
        votes = self.votes.take(order, axis=0)
        labels = labeller(track, time)
        laps, machine = np.divmod(track, MAX_MACHINES)
        age = (clock[machine] - time) / horizon
        behind = lap[machine] - laps
        # The lap before this one can still get a late report; those before it cannot.
        age[behind > 0] = np.where(behind[behind > 0] > 1, np.inf, _RECENT_HORIZONS)
        differs = (track[1:] != track[:-1]) | (labels[1:] != labels[:-1])
        for self.grain in range(self.grain, len(_GRAINS)):  # noqa: B020
            grain = _GRAINS[self.grain]
            width = horizon * np.where(age <= _RECENT_HORIZONS, grain.recent, grain.older)
            bucket = np.floor(
                np.divide(time, width, out=np.arange(len(time), dtype=float), where=width > 0)
            )
            old = age > grain.frozen_after
            edges = differs | (bucket[1:] != bucket[:-1]) | (old[1:] != old[:-1])
            starts = np.flatnonzero(np.append(True, edges))
            kept = ~old[starts]
            if kept.sum() <= _BUDGET // 2:
                break
        middles = (starts + np.append(starts[1:], len(time)) - 1) // 2
        merged = np.add.reduceat(votes, starts, dtype=np.uint32)
        self.frozen += _table(labels[starts[~kept]], merged[~kept])
        self.size = int(kept.sum())
        self.track, self.time, self.votes = track[middles[kept]], time[middles[kept]], merged[kept]
        self.room = max(_BUDGET, 2 * self.size)


def _table(labels: Ints, votes: NDArray[np.uint32]) -> Ints:
    sums = [np.bincount(labels, votes[:, predicted], minlength=4) for predicted in (0, 1)]
    return np.column_stack(sums).astype(np.int64)
