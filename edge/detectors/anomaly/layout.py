"""The columns of the anomaly detector's state, in stored order. Moving one is a new `version`.

A condition is an input of the regression: a context signal, or how recently the machine started.
To keep the state small, a fitted baseline overwrites the sums that it was fitted from.
"""

from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple, Self

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.detectors.base import DetectorState

PARTS = 8  # of the learning period, each with its own sums
NEIGHBOURS = 7  # a signal is correlated with those this many slots away, at most
LEARNING, FITTED_LIVE, PRETRAINED = range(3)  # the values of PHASE


def _block(numbers: Iterator[int], width: int) -> slice:
    first, *_, last = islice(numbers, width)
    return slice(first, last + 1)


_machine = count()
RUNNING_TIME, AGE = islice(_machine, 2)  # in learning periods; the age counts stops too
LAST_STAMP, SAMPLED_AT, JUDGED_AT = islice(_machine, 3)  # an _AT is a RUNNING_TIME, or 0 for never
SCORE, PHASE, LOADED_SLOTS, WARM_AT = islice(_machine, 4)
COUNTS = _block(_machine, PARTS)  # of samples

LAST, RECEIVED_AT, _SHARED = range(3)  # every signal and condition begins with these two
_sums = count(_SHARED)  # and, while learning, goes on with these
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

_condition_fit = count(_SHARED)
USUAL, REQUIRED = islice(_condition_fit, 2)  # its mean; whether nothing is judged without it
_UNUSED = _block(_condition_fit, PARTS)
MIDDLE, PER_HALF_RANGE = islice(_condition_fit, 2)  # of the range that was seen
PRECISION = slice(next(_condition_fit), None)  # its row of the inverse covariance

_signal_fit = count(_SHARED)
MEAN, SIGMA, BAND = islice(_signal_fit, 3)  # the band is in sigmas; a sigma of 0 is not judged
PARTNER, CORRELATION = islice(_signal_fit, 2)  # the slot that it moves with most closely
SHIFT, WIDENING = islice(_signal_fit, 2)  # of the band, since the fit
SIGNAL_SCORE, VALUE, EXPECTED, GIVEN = islice(_signal_fit, 4)  # GIVEN: its partner if used, or -1
BASELINE, COMPARISON = slice(MEAN, CORRELATION + 1), slice(SIGNAL_SCORE, GIVEN + 1)
SLOPES = slice(WITH_CONDITIONS.start, None)  # on each condition


class Tables(NamedTuple):
    """Views of the state. A segment's key indexes the first axis, and a column the last."""

    machines: Floats
    conditions: Floats  # by condition in between
    signals: Floats  # by slot in between

    @classmethod
    def of(cls, state: DetectorState, conditions: int) -> Self:
        own, rest = state.machine[:, : COUNTS.stop], state.machine[:, COUNTS.stop :]
        return cls(own, rest.reshape(len(own), conditions, -1), state.signals)


def widths(conditions: int) -> tuple[int, int]:
    """Of a machine's state, and of a signal's."""
    return COUNTS.stop + conditions * (GRAM.start + conditions), SLOPES.start + conditions


def model_columns(tables: Tables) -> tuple[Ints, Ints]:
    """The columns of a signal, and of a condition, that a model file holds."""
    signal, condition = np.arange(tables.signals.shape[2]), np.arange(tables.conditions.shape[2])
    scalars = USUAL, REQUIRED, MIDDLE, PER_HALF_RANGE
    of_signal = np.append(signal[BASELINE], signal[SLOPES])
    return of_signal, np.append(scalars, condition[PRECISION])
