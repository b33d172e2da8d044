"""Remembers what a model was trained on, and finds those readings in another history.

An id and a stamp are not enough: a counter's stamps come again in other lives and other files, and
machines get new ids. So a few values are kept too.
"""

import numpy as np

from edge.core.arrays import Floats
from edge.core.readings import align
from edge.model.manifest import Fingerprint, SeriesFingerprint
from trainer.fit.folds import clock_epochs_of
from trainer.history.history import History
from trainer.history.spelling.column_names import fold

_SIGNALS = 4
_SAMPLE = 10_000
_ROUNDING = 0.02  # of a signal's spread: another export of the same data may keep fewer digits
_PROOF = 3  # values that must agree, to know a machine under another id

Spans = dict[tuple[int, int], list[tuple[float, float]]]  # by machine and clock epoch


def fingerprint_of(history: History) -> Fingerprint:
    readings = history.readings
    variety = [len(np.unique(column)) for column in _sample(readings.values).T]
    telling = np.argsort(-np.array(variety), kind="stable")[:_SIGNALS]
    stretches = []
    for start, stop in clock_epochs_of(history):
        rows = [start, (start + stop) // 2, stop - 1]
        first, middle, last = readings.time[rows].tolist()
        values = tuple(
            tuple(float(f"{value:.9g}") if np.isfinite(value) else None for value in row)
            for row in readings.values[rows][:, telling]
        )
        name = readings.names[readings.machine[start]]
        stretches.append(SeriesFingerprint(name, (first, middle, last), values))
    return Fingerprint(tuple(readings.signals[column] for column in telling), tuple(stretches))


def find_seen(seen: Fingerprint, history: History) -> Spans:
    """The first and last stamp of each stretch of this history that was trained on."""
    readings = history.readings
    values = align(readings.values, [*map(fold, readings.signals)], [*map(fold, seen.signals)])
    tolerance = _ROUNDING * np.array([_spread(column) for column in _sample(values).T])
    names = np.array([stretch.machine for stretch in seen.series])
    stamps = np.array([stretch.stamps for stretch in seen.series])
    known = np.array([stretch.values for stretch in seen.series], float)
    proven, presumed = {}, {}
    for start, stop in clock_epochs_of(history):
        machine, time = int(readings.machine[start]), readings.time[start:stop]
        agree, differ = _witnesses(time, values[start:stop], stamps, known, tolerance)
        clock_epoch, itself = (
            (machine, int(history.clock_epochs[start])),
            names == readings.names[machine],
        )
        likely = itself & (history.clock.wall | (agree > differ))
        proven[clock_epoch] = np.flatnonzero(likely | ((agree >= _PROOF) & (differ == 0))).tolist()
        presumed[clock_epoch] = np.flatnonzero(itself & (agree == differ)).tolist()
    # With no evidence either way, the same id at the same stamps is seen, unless found elsewhere.
    found = set().union(*proven.values())
    return {
        clock_epoch: [
            (a, b) for a, _, b in stamps[[*sure, *set(presumed[clock_epoch]) - found]].tolist()
        ]
        for clock_epoch, sure in proven.items()
    }


def _witnesses(
    time: Floats, values: Floats, stamps: Floats, known: Floats, tolerance: Floats
) -> tuple[Floats, Floats]:
    """Per stretch, how many of its values this clock epoch repeats, and how many it contradicts."""
    # A slow counter gives several readings one stamp, and only a stamp's only reading is sure.
    rows, after = np.searchsorted(time, stamps), np.searchsorted(time, stamps, "right")
    found = values[np.minimum(rows, len(time) - 1)]
    gap = np.where((after - rows == 1)[..., None], np.abs(found - known), np.nan)
    tolerance = tolerance + 1e-8 * np.abs(known)  # as they were stored
    return (gap <= tolerance).sum(axis=(1, 2)), (gap > tolerance).sum(axis=(1, 2))


def _spread(column: Floats) -> float:
    present = column[np.isfinite(column)]
    return float(np.ptp(np.quantile(present, [0.25, 0.75]))) if len(present) else 0.0


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLE + 1]
