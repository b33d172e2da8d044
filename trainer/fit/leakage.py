"""Finds columns that give the answer away: filled in after the failure, so never there in time."""

import math
import shlex

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.errors import UserError
from trainer.fit.metrics import average_precision
from trainer.fit.tabular_inputs import Cases

MOST_CODES = 20
_TRUTH_TABLE = 16  # distinct rows; in so few, any cause looks like a leak
_FEWEST_TELLING = 10
_BEYOND_CHANCE = 100_000  # to one, against marking just the failures when they are fewer


def refuse_leaks(cases: Cases) -> None:
    positive = cases.labels == 1
    if len(np.unique(np.nan_to_num(cases.values[:100_000]), axis=0)) <= _TRUTH_TABLE:
        return
    columns = zip(cases.inputs, cases.values.T, strict=True)
    leaks = list(dict.fromkeys(item.column for item, c in columns if _tells(c, positive)))
    if leaks:
        names = " and ".join(filter(None, [", ".join(leaks[:-1]), leaks[-1]]))
        gives, it = ("give", "them") if leaks[1:] else ("gives", "it")
        raise UserError(
            f"{names} {gives} the answer away, so the model would learn nothing that it could use "
            f"before a failure; leave {it} out with --ignore {shlex.quote(','.join(leaks))}"
        )


def _tells(column: Floats, positive: Flags) -> bool:
    known = ~np.isnan(column)
    if _flags_failure(known, positive) or _flags_failure(~known, positive):
        return True  # whether the cell is filled in at all
    values, counts = np.unique(column[known], return_counts=True)
    if len(values) and _flags_failure(known & (column != values[counts.argmax()]), positive):
        return True
    if len(values) <= MOST_CODES or positive[known].sum() < _FEWEST_TELLING:
        return False
    truth = positive[known], np.ones(known.sum())
    return max(average_precision(sign * column[known], *truth) for sign in (1, -1)) >= 0.99


def _flags_failure(marked: Flags, positive: Flags) -> bool:
    count = int(positive.sum())
    if count < _FEWEST_TELLING and (marked == positive).all():
        return math.comb(len(positive), count) > _BEYOND_CHANCE
    enough = marked.sum() >= max(_FEWEST_TELLING, 0.05 * count) and not marked.all()
    return bool(enough and positive[marked].mean() >= 0.98)
