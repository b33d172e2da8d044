"""Local times as instants, through the changes of daylight saving."""

from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from edge.core.arrays import Flags, Floats, Ints

_STEP_S = 900  # clocks change on a quarter of an hour
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (local times have no zone yet)


def to_instants(local: Floats, zone: tzinfo, series: Ints | None = None) -> tuple[Floats, Flags]:
    """Epoch seconds, and the rows whose time the zone skips. An hour that happens twice is
    settled by the order of the rows within each series; with none, it is the first."""
    if zone is UTC or not len(local):
        return local, np.zeros(len(local), bool)
    steps = np.unique(local // _STEP_S)
    moments = [(_EPOCH + timedelta(seconds=s * _STEP_S)).replace(tzinfo=zone) for s in steps]
    first, second = np.array([[_offset_s(m, 0), _offset_s(m, 1)] for m in moments]).T
    step = np.searchsorted(steps, local // _STEP_S)
    time = local - first[step]
    twice = np.flatnonzero((first > second)[step])
    if series is not None and len(twice):
        newest_first = _newest_first(local, series)
        nights = series[twice] + 1j * (local[twice] // (30 * 86_400))
        order = np.argsort(nights, kind="stable")
        for rows in np.split(twice[order], np.flatnonzero(np.diff(nights[order])) + 1):
            rows = rows[::-1] if newest_first else rows
            again = rows[_second_time_round(local[rows])]
            time[again] = local[again] - second[step[again]]
    return time, (first < second)[step]


def _offset_s(moment: datetime, fold: int) -> float:
    return (moment.replace(fold=fold).utcoffset() or timedelta()).total_seconds()


def _newest_first(local: Floats, series: Ints) -> bool:
    steps = np.diff(local[series == series[0]])
    return bool((steps < 0).sum() > (steps > 0).sum())


def _second_time_round(local: Floats) -> Flags:
    falls = np.diff(local, prepend=local[0]) < 0
    if falls.sum() == 1:
        return np.cumsum(falls) > 0
    # Hourly rows, or rows sorted by local time: a stamp seen before is the later one.
    again = np.ones(len(local), bool)
    again[np.unique(local, return_index=True)[1]] = False
    return again
