"""Remembers what a model was trained on, and finds those readings in another history.

An id and a stamp are not enough: a counter's stamps come again in other lives and other files, and
machines get new ids. So a few values are kept too.
"""

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.readings import align
from edge.model.manifest import Fingerprint, SeriesFingerprint
from trainer.history.history import History, clock_epochs_of
from trainer.history.spelling.column_names import fold

_SIGNALS = 4
_SAMPLE = 10_000
_ROUNDING = 0.02  # of a signal's spread: another export of the same data may keep fewer digits
_PROOF = 3  # values that must agree, to know a machine under another id

Spans = dict[tuple[int, int], list[tuple[float, float]]]  # by machine and clock epoch


def fingerprint_of(history: History) -> Fingerprint:
    readings = history.readings
    variety = [len(np.unique(column)) for column in _sample(readings.values).T]
    chosen = np.argsort(-np.array(variety), kind="stable")[:_SIGNALS]
    series = []
    for start, stop in clock_epochs_of(history):
        rows = [start, (start + stop) // 2, stop - 1]
        first, middle, last = readings.time[rows].tolist()
        values = tuple(
            tuple(float(f"{value:.9g}") if np.isfinite(value) else None for value in row)
            for row in readings.values[rows][:, chosen]
        )
        name = readings.names[readings.machine[start]]
        series.append(SeriesFingerprint(name, (first, middle, last), values))
    return Fingerprint(tuple(readings.signals[column] for column in chosen), tuple(series))


def find_seen(fingerprint: Fingerprint, history: History) -> Spans:
    """The first and last stamp of each part of this history that was trained on."""
    readings = history.readings
    ours, theirs = ([*map(fold, each.signals)] for each in (readings, fingerprint))
    values = align(readings.values, ours, theirs)
    tolerance = _ROUNDING * np.array([_spread(column) for column in _sample(values).T])
    names = np.array([series.machine for series in fingerprint.series])
    stamps = np.array([series.stamps for series in fingerprint.series])
    known = np.array([series.values for series in fingerprint.series], float)
    proven, presumed = {}, {}
    for start, stop in clock_epochs_of(history):
        machine, time = int(readings.machine[start]), readings.time[start:stop]
        agree, differ = _count_matches(time, values[start:stop], stamps, known, tolerance)
        key, same_id = (machine, int(history.clock_epochs[start])), names == readings.names[machine]
        likely = same_id & (history.clock.wall | (agree > differ))
        proven[key] = np.flatnonzero(likely | ((agree >= _PROOF) & (differ == 0))).tolist()
        presumed[key] = np.flatnonzero(same_id & (agree == differ)).tolist()
    # With no evidence either way, the same id at the same stamps is seen, unless found elsewhere.
    found = set().union(*proven.values())
    return {
        key: [(a, b) for a, _, b in stamps[[*sure, *set(presumed[key]) - found]].tolist()]
        for key, sure in proven.items()
    }


def _count_matches(
    time: Floats, values: Floats, stamps: Floats, known: Floats, tolerance: Floats
) -> tuple[Ints, Ints]:
    """Per stored series: how many of its values this clock epoch repeats, and contradicts."""
    # A slow counter gives several readings one stamp, and those cannot be told apart.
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
