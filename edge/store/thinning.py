"""Which rows outlast thinning.

Thinning to a *level* keeps each machine's first row in every span of some power of two in time. A
row's *rank* is the highest level at which it is such a first. So thinning is only a comparison,
its result does not depend on how the rows were cut, and each level is a subset of the one below.
"""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Floats, Ints, grown
from edge.core.lives import Lives
from edge.core.rows import OUT_OF_ORDER, Rows
from edge.core.segments import Segments

DETAIL_LEVELS = 4  # the run-up to a failure keeps 16 times as many rows
_RUN_UP_HORIZONS = 2
_TICKS = 1024  # in a second, or a count: level 1 keeps one row a tick
_TOP = 64
_SLOTS = 1 << 18

Ranks = NDArray[np.uint8]


def level_of(spacing: float) -> int:
    """The highest level that keeps a row at least this often."""
    return max(1, math.frexp(min(spacing * _TICKS, 2.0**60))[1])


def spacing_of(level: int) -> float:
    return 2.0 ** (level - 1) / _TICKS


def run_up_levels(rows: Rows, lives: Lives, horizons: Floats) -> Ints:
    """What is added to each row's rank for being shortly before a failure, or a fault found."""
    life = lives.locate(rows.series_id, rows.time)
    near = life.ends - rows.time <= _RUN_UP_HORIZONS * horizons
    return np.where(near & (life.failed | life.fault_found), DETAIL_LEVELS, 0)


class Ranker:
    """Remembers the last stamps that it saw. Forgetting them costs a row kept for each machine."""

    def __init__(self) -> None:
        self._last = np.empty(0)  # by machine: of its rows in order, then of its late ones
        # By machine and signal. A cache of fixed size, as a device may make up names without end.
        self._keys, self._stamps = np.zeros(_SLOTS, np.int64), np.zeros(_SLOTS)

    def rank(self, rows: Rows) -> Ranks:
        """The rows must be by machine."""
        series = 2 * rows.machine + (rows.clock_epoch == OUT_OF_ORDER)
        order = np.argsort(series, kind="stable")
        segments, time = Segments(series[order]), rows.time[order]
        self._last = grown(self._last, int(series.max()) + 1, np.nan)
        ranks = np.empty(len(rows), np.uint8)
        ranks[order] = _ranks(time, segments.previous(time, self._last), unknown=_TOP)
        segments.store(time, self._last)
        if (missing := np.isnan(rows.values)).any():
            self._raise_for_signals(rows, missing, ranks)
        return ranks

    def _raise_for_signals(self, rows: Rows, missing: NDArray[np.bool_], ranks: Ranks) -> None:
        """A signal that only some of a machine's rows have keeps a row in each span too."""
        gappy = np.flatnonzero(missing.any(axis=0))
        lacks = np.zeros(rows.machine[-1] + 1, bool)
        lacks[rows.machine[np.flatnonzero(missing) // missing.shape[1]]] = True
        own = np.flatnonzero(lacks[rows.machine] & (rows.clock_epoch != OUT_OF_ORDER))
        column, row = np.nonzero(~missing[own][:, gappy].T)
        row = own[row]
        if not len(row):
            return
        names = (rows.signals[n].encode(errors="replace") for n in gappy.tolist())
        key = np.array(list(map(zlib.crc32, names)))[column] * (2**24 + 1) + rows.machine[row] + 1
        time, first = rows.time[row], np.append(True, key[1:] != key[:-1])
        before, last, slot = np.roll(time, 1), np.roll(first, -1), key % _SLOTS
        known = self._keys[slot[first]] == key[first]
        before[first] = np.where(known, self._stamps[slot[first]], np.nan)
        self._keys[slot[last]], self._stamps[slot[last]] = key[last], time[last]
        np.maximum.at(ranks, row, _ranks(time, before, unknown=0))


def _ranks(time: Floats, before: Floats, unknown: int) -> Ranks:
    """The highest bit in which two stamps differ tells the longest span that ends between them."""
    ours, theirs = (np.floor(t * _TICKS).astype(np.int64) for t in (time, np.nan_to_num(before)))
    bits = np.frexp((ours ^ theirs).view(np.uint64).astype(float))[1]
    return np.where(np.isnan(before), unknown, bits).astype(np.uint8)
