"""Data augmentation: training rows, made by the gateway's feature code from copies of each life.

A model trained on whole, clean lives fails on a machine that it joins mid-life, or with a dead
sensor. So copies start at random points, lose a signal, and run a little faster or slower.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge.core.arrays import Flags, Floats, Ints, Singles
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.model.features import Features
from trainer.fit.folds import Life
from trainer.support.progress import Progress

_COPIED_ROWS, _FEWEST_COPIES, _MOST_COPIES = 1_300_000, 2, 24
_ROWS_PER_COPY = 200_000
_KEPT_ROWS, _KEPT_CELLS = 600_000, 36_000_000
_CELLS_PER_BATCH = 200_000
_FAR_PER_NEAR = 3
_LOSES_SIGNAL, _LIVES_LONGER = 0.25, 0.02  # shares of the copies
_WATCHED_FOR = (1.3, 1.5, 3.0)  # horizons, after joining mid-life
_TIME_WARP = 0.12  # the standard deviation of a copy's log speed


class Examples(NamedTuple):
    inputs: Singles
    row: Ints  # within its life
    left: Floats  # until the life's end, in horizons
    weight: Floats  # how many rows it stands for
    joined: Flags  # watched only from part-way through its life
    life: Ints  # an index into the lives
    failed: Flags
    faulty: Flags

    def take(self, rows: Flags | Ints) -> Examples:
        return Examples._make(column[rows] for column in self)

    @property
    def positive(self) -> Flags:
        return self.faulty & (self.left <= 1)

    @property
    def known(self) -> Flags:
        """The label is unknown in the last horizon of a censored life."""
        return self.faulty | (self.left > 1)


class LifeCopy(NamedTuple):
    row: Ints
    left: Floats  # in horizons
    fresh: Flags  # the features' state is reset here
    lost: Ints  # the signal that is missing, or -1
    joined: Flags


class ExampleSampler:
    """Draws examples from lives, keeping more of the readings within `cap` horizons of a fault."""

    def __init__(
        self, lives: Sequence[Life], order: Ints, horizon: float, cap: float, rng: Generator
    ) -> None:
        self._lives, self._order, self._cap, self._rng = lives, order, cap, rng
        self._rows = sum(len(life.time) for life in lives)
        self._near = sum(int((x.end - x.time < cap * horizon).sum()) for x in lives if x.faulty)

    def augmented(self, features: Features) -> Examples:
        copies = int(np.clip(_COPIED_ROWS // self._rows, _FEWEST_COPIES, _MOST_COPIES))
        room = min(_KEPT_ROWS, _KEPT_CELLS // features.width) / copies
        chances, odds = self._chances(room, 0), _dropout_probabilities(features)
        parts, progress = list[Examples](), Progress("making examples", self._rows)
        for number, life in enumerate(self._lives):
            joins = (bool(n % 2) for n in range(copies))
            made = [_copy(life, features.spec.horizon, odds, join, self._rng) for join in joins]
            copy = LifeCopy(*map(np.concatenate, zip(*made, strict=True)))
            thinned = len(life.time) // _ROWS_PER_COPY + 1
            parts += self._sample(number, features, copy, chances, thinned)
            progress.advance(len(life.time))
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))

    def unaugmented(self, features: Sequence[Features]) -> Examples:
        """The readings as they were, each life through its own `features`."""
        room = min(_KEPT_ROWS, _KEPT_CELLS // features[0].width) / 8
        parts, chances = list[Examples](), self._chances(room, room / 2)
        for number, (life, own) in enumerate(zip(self._lives, features, strict=True)):
            parts += self._sample(number, own, exact_copy(life, own.spec.horizon), chances, 1)
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))

    def _chances(self, room: float, least_far: float) -> tuple[float, float]:
        """The chance of keeping a row that is near a fault, and one that is not."""
        far, most_far = self._rows - self._near, max(_FAR_PER_NEAR * self._near, least_far)
        keep = min(1.0, room / (self._near + min(far, most_far)))
        return keep, keep * min(1.0, most_far / max(far, 1))

    def _sample(
        self, number: int, features: Features, copy: LifeCopy, chances: Sequence[float], step: int
    ) -> Iterator[Examples]:
        """`copy` has every `step`th reading of the life."""
        life, cap = self._lives[number], self._cap
        for part, inputs in feature_batches(features, life, self._order, copy):
            row, left, joined = copy.row[part], copy.left[part], copy.joined[part]
            chance = np.minimum(np.where((left < cap) & life.faulty, *chances) * step, 1)
            kept = (self._rng.random(len(left)) < chance) & ~np.isnan(inputs[:, 0])
            of_life = (np.full(len(left), fact) for fact in (number, life.failed, life.faulty))
            yield Examples(inputs, row, left, step / chance, joined, *of_life).take(kept)


def exact_copy(life: Life, horizon: float) -> LifeCopy:
    rows, never = len(life.time), np.zeros(len(life.time), bool)
    left = (life.end - life.time) / horizon
    return LifeCopy(np.arange(rows), left, never, np.broadcast_to(np.int64(-1), rows), never)


def feature_batches(
    features: Features, life: Life, order: Ints, copy: LifeCopy
) -> Iterator[tuple[slice, Singles]]:
    state, size = np.zeros((1, features.state_width)), _CELLS_PER_BATCH // features.width + 1
    for start in range(0, len(copy.row), size):
        part = slice(start, start + size)
        values = life.values[copy.row[part]][:, order]
        values[copy.lost[part, None] == np.arange(len(order))] = np.nan
        one, time = np.zeros(len(values), np.int64), copy.left[part] * -features.spec.horizon
        rows = Rows(one, one, time, features.spec.signals, values)
        yield part, features.update(rows, Segments(one, copy.fresh[part]), state)


def _copy(life: Life, horizon: float, odds: Floats, join: bool, rng: Generator) -> LifeCopy:
    row = np.arange(0, len(life.time), len(life.time) // _ROWS_PER_COPY + 1)
    time = (life.time[row] - life.end) / horizon
    if rng.random() < _LIVES_LONGER and time[-1] - time[0] > 3:
        extra, young = rng.integers(1, len(row)), np.searchsorted(time, time[0] + 0.8)
        row = np.append(row[rng.integers(young, size=extra)], row)
        time = np.append(time[:extra] - time[extra] + time[0], time)
    time *= np.exp(_TIME_WARP * rng.normal())
    lost, fresh = np.full(len(row), -1), np.arange(len(row)) == 0
    if rng.random() < _LOSES_SIGNAL and len(odds) > 1:  # from the start, or part-way
        lost[rng.integers(len(row)) * rng.integers(2) :] = rng.choice(len(odds), p=odds)
    if join:
        spans = rng.choice(_WATCHED_FOR, min(int(time[-1] - time[0]), len(row)) + 1)
        spans[0] *= rng.uniform(0.2, 1)
        starts = np.searchsorted(time, time[0] + np.cumsum(spans))
        fresh[starts[starts < len(row)]] = True
    return LifeCopy(row, -time, fresh, lost, np.full(len(row), join))


def _dropout_probabilities(features: Features) -> Floats:
    """A sensor is dropped the more often, the more weight it has in the directions."""
    weight = np.abs(features.directions[:, :, :-1]).sum(axis=(0, 1)) + 1e-9
    odds = np.append(np.full(features.corrector.contexts, weight.mean()), weight)
    return np.asarray(odds / odds.sum())
