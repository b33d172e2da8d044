"""The columns of the anomaly detector's state, in stored order. Moving one is a new `version`.

A condition is an input of the regression: a context signal, or how recently the machine started.
The normal that judges is kept apart from the sums of the one that is being learned.
"""

from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple, Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.detectors.base import DetectorState

PARTS = 8  # of the learning period, each with its own sums
NEIGHBOURS = 7  # a signal is correlated with those this many slots away, at most

# The values of PHASE. From SETTLED on there is a normal, and from EXTENDING on sums beside it.
LEARNING, SETTLED = range(2)
EXTENDING = 2  # the normal is to take in new conditions or signals
REPLACING, REPAIRED, ACCEPTING = range(3, 6)  # after a change of settings, a repair, a `relearn`


def _block(numbers: Iterator[int], width: int) -> slice:
    first, *_, last = islice(numbers, width)
    return slice(first, last + 1)


_machine = count()
RUNNING_TIME, AGE = islice(_machine, 2)  # in learning periods; the age counts stops too
LAST_STAMP, SAMPLED_AT, JUDGED_AT = islice(_machine, 3)  # an _AT is a RUNNING_TIME, or 0 for never
SCORE, PHASE, LOADED_SLOTS, WARM_AT = islice(_machine, 4)
COUNTS = _block(_machine, PARTS)  # of samples
# Of the period that is being learned: its first AGE, highest score, and samples in new conditions.
BEGAN, PEAK, NOVEL = islice(_machine, 3)
CUT_SHORT = NOVEL  # while there is no normal: the lives that ended before one was learned
FROM_MODEL, _OWN = islice(_machine, 2)  # whether the normal is still a model file's

LAST, RECEIVED_AT, _SHARED = range(3)  # every signal and condition begins with these two
_sums = count(_SHARED)  # and goes on with these
ORIGIN = next(_sums)  # its first value; sums are of the difference, which keeps them precise
COVERED = next(_sums)  # samples at which it had a recent value
SUMS = _block(_sums, PARTS)

_condition_sums = count(SUMS.stop)
LOW, HIGH = islice(_condition_sums, 2)
GRAM = slice(next(_condition_sums), None)  # sums of products with each condition

_signal_sums = count(SUMS.stop)
SQUARES = _block(_signal_sums, PARTS)
PREVIOUS, PER_RESOLUTION, DISTANCE = islice(_signal_sums, 3)  # 1 / its least step; all its steps
WITH_NEIGHBOURS = _block(_signal_sums, NEIGHBOURS)  # sums of products, as are the next
WITH_CONDITIONS = slice(next(_signal_sums), None)

# A normal's columns. Those of a condition are as in a model file.
USUAL, REQUIRED = range(2)  # its mean; whether nothing is judged without it
MIDDLE, PER_HALF_RANGE = range(2, 4)  # of the range that was seen; 0 if it was never sent
PRECISION = slice(4, None)  # its row of the inverse covariance

_signal_fit = count()
# The band is in sigmas. A sigma of 0 is not judged, and a band of 0 is yet to be learned.
MEAN, SIGMA, BAND = islice(_signal_fit, 3)
PARTNER, CORRELATION = islice(_signal_fit, 2)  # the slot that it moves with most closely
SHIFT, WIDENING = islice(_signal_fit, 2)  # of the band, since the fit
SIGNAL_SCORE = next(_signal_fit)
VALUE, EXPECTED, GIVEN = islice(_signal_fit, 3)  # when last abnormal. GIVEN: a partner, or -1
FAULT = next(_signal_fit)  # how far out it was when the present period of learning began
ACCEPTED = next(_signal_fit)  # how far out it has been just after a `relearn`
BASELINE, COMPARISON = slice(MEAN, CORRELATION + 1), slice(SIGNAL_SCORE, GIVEN + 1)
SLOPES = slice(next(_signal_fit), None)  # on each condition


class Normal(NamedTuple):
    """Some machines' baselines. A machine indexes the first axis, and a column the last."""

    conditions: Floats  # by condition in between
    signals: Floats  # by slot in between

    @classmethod
    def blank(cls, machines: int, slots: int, conditions: int) -> Self:
        of_conditions = np.zeros((machines, conditions, PRECISION.start + conditions))
        return cls(of_conditions, np.zeros((machines, slots, SLOPES.start + conditions)))

    def take(self, keys: Ints | Flags) -> Normal:
        return Normal(self.conditions[keys], self.signals[keys])

    def put(self, keys: Ints | Flags, other: Normal) -> None:
        self.conditions[keys], self.signals[keys] = other


class Tables(NamedTuple):
    """Views of the state. A segment's key indexes the first axis, and a column the last."""

    machines: Floats
    conditions: Floats  # latest values and sums, by condition in between
    signals: Floats  # likewise, by slot in between
    normal: Normal

    @classmethod
    def of(cls, state: DetectorState, conditions: int) -> Self:
        machines, sums = state.machine, WITH_CONDITIONS.start + conditions
        of_conditions = machines[:, _OWN:].reshape(len(machines), conditions, -1)
        fitted = GRAM.start + conditions
        normal = Normal(of_conditions[..., fitted:], state.signals[..., sums:])
        return cls(
            machines[:, :_OWN], of_conditions[..., :fitted], state.signals[..., :sums], normal
        )


def widths(conditions: int) -> tuple[int, int]:
    """Of a machine's state, and of a signal's."""
    of_condition = GRAM.start + PRECISION.start + 2 * conditions
    return _OWN + conditions * of_condition, WITH_CONDITIONS.start + SLOPES.start + 2 * conditions


def sparse_from(conditions: int) -> tuple[int, int]:
    """A signal has sums only while it is being learned, and a normal only once it has been."""
    return SUMS.start, WITH_CONDITIONS.start + conditions


def model_columns(normal: Normal) -> Ints:
    """The columns of a signal that a model file holds."""
    columns = np.arange(normal.signals.shape[2])
    return np.append(columns[BASELINE], columns[SLOPES])
