"""One machine's recent signals and scores, gathered from the recording a little at each request."""

import math
import time
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Floats
from edge.core.rows import OUT_OF_ORDER
from edge.store.blocks import Block, Scored
from edge.store.recording import RecordingView

BUCKETS = 400  # at most; each keeps two points
_REQUEST_S = 0.04
_REACH_BYTES = 500_000_000  # of the recording, for one machine


class Series(NamedTuple):
    time: Floats
    values: Floats


class Lines(NamedTuple):
    scores: dict[str, Series]
    signals: dict[str, Series]


class ChartData:
    def __init__(self, machine: int, clock_epoch: int) -> None:
        self._machine, self._clock_epoch = machine, clock_epoch
        self._lines = Lines({}, {})
        # The blocks that are in the lines, and whether each is from before all that is wanted.
        self._taken: dict[Block, bool] = {}

    def read(self, view: RecordingView, since: float) -> tuple[Lines, bool]:
        """What is known from `since` on, and whether another request would find more."""
        unfinished = self._gather(view, since)
        return self._with(view.open_rows(self._machine), since), unfinished

    def _gather(self, view: RecordingView, since: float) -> bool:
        deadline, taken, spent = math.inf, {}, 0
        for block in view.blocks(self._machine, since):
            if block not in self._taken:
                if time.monotonic() >= deadline:
                    return True
                deadline = min(deadline, time.monotonic() + _REQUEST_S)
                self._taken[block] = self._take(view, block, since)
            taken[block], spent = self._taken[block], spent + block.size
            if taken[block] or spent >= _REACH_BYTES:
                break
        self._taken = taken
        return False

    def _take(self, view: RecordingView, block: Block, since: float) -> bool:
        if not (scored := view.read(block, self._machine)):
            return False
        self._lines = self._with(scored, since)
        rows = scored.rows.where(scored.rows.clock_epoch != OUT_OF_ORDER)
        earlier = (rows.clock_epoch == self._clock_epoch) & (rows.time < since)
        return bool(len(rows) and (earlier | (rows.clock_epoch < self._clock_epoch)).all())

    def _with(self, scored: Scored, since: float) -> Lines:
        rows = scored.rows
        # Stamps compare only within a clock epoch.
        stamps = np.where(rows.clock_epoch == self._clock_epoch, rows.time, np.nan)
        signals = dict(zip(rows.signals, rows.values.T, strict=True))
        return Lines(
            _merged(self._lines.scores, stamps, scored.scores, since),
            _merged(self._lines.signals, stamps, signals, since),
        )


def _merged(
    known: dict[str, Series], stamps: Floats, columns: dict[str, Floats], since: float
) -> dict[str, Series]:
    merged = {}
    for name in known | columns:
        at, values = known.get(name, (stamps[:0], stamps[:0]))
        if name in columns:
            at, values = np.append(at, stamps), np.append(values, columns[name])
        kept = np.flatnonzero((at >= since) & np.isfinite(values))
        if len(kept):
            # Rows come again when their block has been rewritten.
            kept = kept[np.unique(at[kept] + 1j * values[kept], return_index=True)[1]]
            merged[name] = thinned(Series(at[kept], values[kept]))
    return merged


def thinned(series: Series) -> Series:
    """Keeps the two ends, and each bucket's lowest and highest point: no spike is lost."""
    at, values = series
    # A power of two: buckets then nest as a series grows, and the line holds still.
    width = 2.0 ** math.ceil(math.log2((at[-1] - at[0]) / BUCKETS or 1))
    _, starts, bucket = np.unique(np.floor(at / width), return_index=True, return_inverse=True)
    kept = np.zeros(len(at), bool)
    kept[[0, -1]] = True
    for extreme in (np.minimum, np.maximum):
        reached = np.flatnonzero(values == extreme.reduceat(values, starts)[bucket])
        kept[reached[np.searchsorted(reached, starts)]] = True
    return Series(at[kept], values[kept])
