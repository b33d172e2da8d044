"""Rows for the networks, made by the gateway's own feature code from altered copies of each life.

A model trained on whole, clean lives fails on a machine that it joins mid-life, or with a dead
sensor. So copies start at random points, lose a signal, and run a little faster or slower.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, Singles
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.model.features import Features
from trainer.fit.folds import Life, risk_labels
from trainer.support.progress import Progress

_COPIED_ROWS, _FEWEST_COPIES, _MOST_COPIES = 1_300_000, 2, 24
_ROWS_PER_COPY = 200_000
_KEPT_ROWS, _KEPT_CELLS = 600_000, 36_000_000
_CELLS_PER_BATCH = 200_000
_FAR_PER_NEAR = 3
_LOSES_SIGNAL, _LIVES_LONGER = 0.25, 0.02
_WATCHED_FOR = (1.3, 1.5, 3.0)  # horizons, after joining mid-life
_STRETCH = 0.12


@dataclass(frozen=True, slots=True)
class Examples:
    inputs: Singles
    life: Ints
    row: Ints  # within its life
    left: Floats  # until the life's end, in horizons
    weight: Floats  # how many rows it stands for
    failed: Flags
    faulty: Flags
    joined: Flags  # watched only from part-way through its life

    def __len__(self) -> int:
        return len(self.left)

    def take(self, rows: Flags | Ints) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @property
    def positive(self) -> Flags:
        return risk_labels(self.left, self.faulty, 1)[0]

    @property
    def known(self) -> Flags:
        return risk_labels(self.left, self.faulty, 1)[1]


class Copy(NamedTuple):
    row: Ints
    left: Floats  # in horizons
    fresh: Flags
    lost: Ints  # the signal that is missing, or -1
    joined: Flags


def altered(
    lives: Sequence[Life], features: Features, order: Ints, cap: float, rng: np.random.Generator
) -> Examples:
    horizon = features.spec.horizon
    near, far = _near_and_far(lives, cap * horizon)
    copies = int(np.clip(_COPIED_ROWS // (near + far), _FEWEST_COPIES, _MOST_COPIES))
    room = min(_KEPT_ROWS, _KEPT_CELLS // features.width) / copies
    chances = _chances(near, far, _FAR_PER_NEAR * near, room)
    odds = _odds_of_loss(features)
    parts: list[Examples] = []
    progress = Progress("making examples", near + far)
    for number, life in enumerate(lives):
        made = [_copy(life, horizon, odds, bool(n % 2), rng) for n in range(copies)]
        copy = Copy(*map(np.concatenate, zip(*made, strict=True)))
        thinned = len(life.time) // _ROWS_PER_COPY + 1
        inputs = run(features, life, order, copy)
        parts += _sample(number, life, copy, inputs, cap, chances, rng, thinned)
        progress.advance(len(life.time))
    return _joined(parts)


def unaltered(
    lives: Sequence[Life],
    features: Sequence[Features],
    order: Ints,
    cap: float,
    rng: np.random.Generator,
) -> Examples:
    """A weighted sample of the readings as they were, each life through its own `features`."""
    horizon = features[0].spec.horizon
    near, far = _near_and_far(lives, cap * horizon)
    room = min(_KEPT_ROWS, _KEPT_CELLS // features[0].width) / 8
    chances = _chances(near, far, max(_FAR_PER_NEAR * near, room / 2), room)
    parts: list[Examples] = []
    for number, (life, own) in enumerate(zip(lives, features, strict=True)):
        copy = as_it_was(life, horizon)
        parts += _sample(number, life, copy, run(own, life, order, copy), cap, chances, rng)
    return _joined(parts)


def as_it_was(life: Life, horizon: float) -> Copy:
    rows, never = len(life.time), np.zeros(len(life.time), bool)
    left = (life.end - life.time) / horizon
    return Copy(np.arange(rows), left, never, np.broadcast_to(np.int64(-1), rows), never)


def run(features: Features, life: Life, order: Ints, copy: Copy) -> Iterator[tuple[slice, Singles]]:
    state, size = np.zeros((1, features.state_width)), _CELLS_PER_BATCH // features.width + 1
    for start in range(0, len(copy.row), size):
        part = slice(start, start + size)
        values = life.values[copy.row[part]][:, order]
        values[copy.lost[part, None] == np.arange(len(order))] = np.nan
        one, time = np.zeros(len(values), np.int64), copy.left[part] * -features.spec.horizon
        rows = Rows(one, one, time, features.spec.signals, values)
        yield part, features.update(rows, Segments(one, copy.fresh[part]), state)


def _copy(life: Life, horizon: float, odds: Floats, join: bool, rng: np.random.Generator) -> Copy:
    row = np.arange(0, len(life.time), len(life.time) // _ROWS_PER_COPY + 1)
    time = (life.time[row] - life.end) / horizon
    if rng.random() < _LIVES_LONGER and time[-1] - time[0] > 3:
        extra, young = rng.integers(1, len(row)), np.searchsorted(time, time[0] + 0.8)
        row = np.append(row[rng.integers(young, size=extra)], row)
        time = np.append(time[:extra] - time[extra] + time[0], time)
    time *= np.exp(_STRETCH * rng.normal())
    lost, fresh = np.full(len(row), -1), np.arange(len(row)) == 0
    if rng.random() < _LOSES_SIGNAL and len(odds) > 1:  # from the start, or part-way
        lost[rng.integers(len(row)) * rng.integers(2) :] = rng.choice(len(odds), p=odds)
    if join:
        spans = rng.choice(_WATCHED_FOR, min(int(time[-1] - time[0]), len(row)) + 1)
        spans[0] *= rng.uniform(0.2, 1)
        starts = np.searchsorted(time, time[0] + np.cumsum(spans))
        fresh[starts[starts < len(row)]] = True
    return Copy(row, -time, fresh, lost, np.full(len(row), join))


def _odds_of_loss(features: Features) -> Floats:
    """Losing a sensor takes the more practice, the more the directions lean on it."""
    lean = np.abs(features.directions[:, :, :-1]).sum(axis=(0, 1)) + 1e-9
    odds = np.append(np.full(features.corrector.contexts, lean.mean()), lean)
    return np.asarray(odds / odds.sum())


def _near_and_far(lives: Sequence[Life], max_life: float) -> tuple[int, int]:
    near = sum(int((life.end - life.time < max_life).sum()) for life in lives if life.faulty)
    return near, sum(len(life.time) for life in lives) - near


def _chances(near: int, far: int, most_far: float, room: float) -> tuple[float, float]:
    """Of keeping a row that is near a fault, and one that is not."""
    keep = min(1.0, room / (near + min(far, most_far)))
    return keep, keep * min(1.0, most_far / max(far, 1))


def _sample(
    number: int,
    life: Life,
    copy: Copy,
    batches: Iterator[tuple[slice, Singles]],
    cap: float,
    chances: tuple[float, float],
    rng: np.random.Generator,
    thinned: int = 1,
) -> Iterator[Examples]:
    for part, inputs in batches:
        left = copy.left[part]
        chance = np.minimum(np.where((left < cap) & life.faulty, *chances) * thinned, 1)
        kept = (rng.random(len(left)) < chance) & ~np.isnan(inputs[:, 0])
        count = int(kept.sum())
        yield Examples(
            inputs[kept],
            np.full(count, number),
            copy.row[part][kept],
            left[kept],
            thinned / chance[kept],
            np.full(count, life.failed),
            np.full(count, life.faulty),
            copy.joined[part][kept],
        )


def _joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Examples))
    )
