"""Finds target leakage: columns that are filled in after a failure, so are never there in time."""

import math
import shlex
from collections.abc import Sequence

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.errors import UserError
from trainer.fit.feature_fit import Subsample
from trainer.fit.folds import Life
from trainer.fit.metrics import average_precision
from trainer.fit.tabular_inputs import Cases

MOST_CODES = 20  # a column with more distinct values is a measurement
_TRUTH_TABLE = 16  # distinct rows; in so few, any cause looks like a leak
_FEWEST_CASES = 10
_BEYOND_CHANCE = 100_000  # odds against marking exactly the failures by chance, if they are fewer


def refuse_leaks(cases: Cases) -> None:
    positive = cases.labels == 1
    if len(np.unique(np.nan_to_num(cases.values[:100_000]), axis=0)) <= _TRUTH_TABLE:
        return
    columns = zip(cases.inputs, cases.values.T, strict=True)
    leaks = list(dict.fromkeys(item.column for item, c in columns if _leaks(c, positive)))
    if leaks:
        names = " and ".join(filter(None, [", ".join(leaks[:-1]), leaks[-1]]))
        gives, it = ("give", "them") if leaks[1:] else ("gives", "it")
        raise UserError(
            f"{names} {gives} the answer away, so the model would learn nothing that it could use "
            f"before a failure; leave {it} out with --ignore {shlex.quote(','.join(leaks))}"
        )


def _leaks(column: Floats, positive: Flags) -> bool:
    known = ~np.isnan(column)
    if _flags_failure(known, positive) or _flags_failure(~known, positive):
        return True  # whether the cell is filled in at all
    values, counts = np.unique(column[known], return_counts=True)
    if len(values) and _flags_failure(known & (column != values[counts.argmax()]), positive):
        return True
    if len(values) <= MOST_CODES or positive[known].sum() < _FEWEST_CASES:
        return False
    scores = np.nan_to_num(column[known])
    return max(average_precision(sign * scores, positive[known]) for sign in (1, -1)) >= 0.99


def _flags_failure(marked: Flags, positive: Flags) -> bool:
    count = int(positive.sum())
    if count < _FEWEST_CASES and (marked == positive).all():
        return math.comb(len(positive), count) > _BEYOND_CHANCE
    enough = marked.sum() >= max(_FEWEST_CASES, 0.05 * count) and not marked.all()
    return bool(enough and positive[marked].mean() >= 0.98)


def refuse_countdowns(sample: Subsample, lives: Sequence[Life], signals: Sequence[str]) -> None:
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
