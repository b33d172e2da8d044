"""Evens out a history that has been thinned more in some stretches than in others.

A gateway's recording keeps more rows before each failure. Features average over rows, so a model
would learn that closer rows mean failure, which is never so live.
"""

import logging
from dataclasses import replace

import numpy as np

from edge.core.arrays import Flags, Floats
from trainer.history.history import History

_MIN_ROWS_IN_HORIZON = 12  # a longer step is a gap
_SPARSE_SHARE = 0.25  # of the time, with one row in each span
_DENSE_ROWS, _DENSE_SHARE = 8, 0.1  # in a span; of all rows, in such spans
_TOLERANCE = 0.01

log = logging.getLogger("forewarn")


def evenly_spaced(history: History, horizon: float) -> History:
    readings = history.readings
    if not history.clock.wall:
        return history
    by_machine = np.split(readings.time, np.flatnonzero(np.diff(readings.machine)) + 1)
    if (keep := np.concatenate([rows_to_keep(time, horizon) for time in by_machine])).all():
        return history
    log.info(
        "the history is unevenly thinned; training on %s evenly spaced rows", f"{keep.sum():,}"
    )
    return replace(history, readings=readings.take(keep), clock_epochs=history.clock_epochs[keep])


def rows_to_keep(time: Floats, horizon: float) -> Flags:
    """Of one machine: the first in each span of its sparse stretches, or all if it has none."""
    steps, every = np.sort(np.diff(time)), np.ones(len(time), bool)
    if not len(steps := steps[(steps > 0) & (steps <= horizon / _MIN_ROWS_IN_HORIZON)]):
        return every
    elapsed = np.cumsum(steps)
    sparse = steps[np.searchsorted(elapsed, (1 - _SPARSE_SHARE) * elapsed[-1])]
    # A recording's spans are powers of two, which tells it from a logger that slows down at times.
    width = 2 ** np.round(np.log2(sparse))
    near = steps[np.abs(steps / width - 1) < 0.25]
    if not len(near) or abs(near.mean() / width - 1) > _TOLERANCE:
        return every
    span = time // width
    first = np.append(True, span[1:] != span[:-1])
    rows = np.diff(np.flatnonzero(first), append=len(time))
    has_dense = rows[rows >= _DENSE_ROWS].sum() >= _DENSE_SHARE * len(time)
    return first if has_dense and (rows == 1).mean() >= _SPARSE_SHARE else every
