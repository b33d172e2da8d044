"""A sample of a history's running readings, small enough to fit the features to."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from trainer.fit.folds import Life

_CELLS = 1_500_000
_MOST_ROWS = 60_000


@dataclass(frozen=True, slots=True)
class Subsample:
    values: Floats  # a row per reading, in time order within each life
    life: Ints
    left: Floats  # until the life's end
    healthy: Flags
    near: Flags  # within a horizon of a fault

    def take(self, rows: Flags) -> "Subsample":
        return Subsample(*(getattr(self, field.name)[rows] for field in fields(self)))

    def within(self, signals: Floats) -> Floats:
        """Each row of `signals` less its healthy mean in the same life."""
        seen = ~np.isnan(signals) & self.healthy
        means = [
            np.bincount(self.life, np.where(known, row, 0))
            / np.maximum(np.bincount(self.life, known), 1)
            for row, known in zip(signals, seen, strict=True)
        ]
        return signals - np.array(means)[:, self.life]


def subsample(lives: Sequence[Life], order: Ints, horizon: float, max_life: float) -> Subsample:
    """Takes every nth reading, with a separate n near faults. `order` picks the signals."""
    most = min(_MOST_ROWS, _CELLS // len(order))
    first_near = [
        int(np.searchsorted(life.time, life.end - horizon)) if life.faulty else len(life.time)
        for life in lives
    ]
    far_step = sum(first_near) // most + 1
    near_step = (sum(len(life.time) for life in lives) - sum(first_near)) // (most // 4) + 1
    parts = []
    for number, (life, split) in enumerate(zip(lives, first_near, strict=True)):
        rows = np.append(np.arange(0, split, far_step), np.arange(split, len(life.time), near_step))
        left = life.end - life.time[rows]
        # Further than the cap from the end, or in the first third of a short life.
        healthy = left >= min(max_life, (life.end - life.time[0]) * 2 / 3)
        values = life.values[rows][:, order]
        parts.append((values, np.full(len(rows), number), left, healthy, rows >= split))
    return Subsample(*map(np.concatenate, zip(*parts, strict=True)))
