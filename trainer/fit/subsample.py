"""A sample of a history's running readings, small enough to fit the features to."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.errors import UserError
from trainer.fit.folds import Life

_CELLS = 1_500_000
_MOST_ROWS = 60_000


@dataclass(frozen=True, slots=True)
class Survey:
    values: Floats  # a row per reading, in time order within each life
    life: Ints
    left: Floats  # until the life's end
    healthy: Flags
    near: Flags  # within a horizon of a fault

    def take(self, rows: Flags) -> "Survey":
        return Survey(*(getattr(self, field.name)[rows] for field in fields(self)))

    def within(self, signals: Floats) -> Floats:
        """Each row of `signals` less its healthy mean in the same life."""
        seen = ~np.isnan(signals) & self.healthy
        means = [
            np.bincount(self.life, np.where(known, row, 0))
            / np.maximum(np.bincount(self.life, known), 1)
            for row, known in zip(signals, seen, strict=True)
        ]
        return signals - np.array(means)[:, self.life]


def survey(lives: Sequence[Life], order: Ints, horizon: float, max_life: float) -> Survey:
    """Thins evenly, and the readings near a fault apart from the others. `order` is of signals."""
    most = min(_MOST_ROWS, _CELLS // len(order))
    turns = [
        int(np.searchsorted(life.time, life.end - horizon)) if life.faulty else len(life.time)
        for life in lives
    ]
    far_step = sum(turns) // most + 1
    near_step = (sum(len(life.time) for life in lives) - sum(turns)) // (most // 4) + 1
    parts = []
    for number, (life, turn) in enumerate(zip(lives, turns, strict=True)):
        rows = np.append(np.arange(0, turn, far_step), np.arange(turn, len(life.time), near_step))
        left = life.end - life.time[rows]
        # Further than the cap from the end, or in the first third of a short life.
        healthy = left >= min(max_life, (life.end - life.time[0]) * 2 / 3)
        values = life.values[rows][:, order]
        parts.append((values, np.full(len(rows), number), left, healthy, rows >= turn))
    return Survey(*map(np.concatenate, zip(*parts, strict=True)))


def refuse_countdowns(sample: Survey, lives: Sequence[Life], signals: Sequence[str]) -> None:
    """A column that counts down to each failure is the answer, which no live reading will have."""
    failed = np.array([life.failed for life in lives])[sample.life]
    left, near = sample.left[failed], sample.near[failed]
    for name, column in zip(signals, sample.values[failed].T, strict=True):
        known = np.abs(column) < 1e15
        largest = column[known].max(initial=0)
        # A remaining life is often capped, and then counts down only towards the end.
        if any(_counts_down(column[r], left[r], largest) for r in (known, known & near)):
            raise UserError(
                f"the column {name} gives the answer away: it counts down to each failure; "
                f"leave it out with --ignore {shlex.quote(name)}"
            )


def _counts_down(value: Floats, left: Floats, largest: float) -> bool:
    if len(np.unique(left)) <= 10 or not np.ptp(value):
        return False
    slope, at_failure = np.polyfit(left, value, 1)
    exact = np.std(value - slope * left) < 1e-3 * np.std(value)
    return bool(exact and slope > 0 and abs(at_failure) < 0.02 * largest)
