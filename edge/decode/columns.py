"""Turns parsed objects into a batch of readings, a column at a time."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import Any

import numpy as np

from edge.arrays import Floats
from edge.clock import Clock, Stamps
from edge.decode.items import Column
from edge.decode.patterns import MAX_NAME_CHARS
from edge.decode.rejects import Cause
from edge.engine.assembler import MAX_CELLS
from edge.readings import Readings

TIME = "time"
_HALF_HOUR_S = 1800.0

Fields = dict[str, Any]
# The stamp that a machine should send next, given its last one if that is still in the batch.
Expected = Callable[[str, float | None], float]
Refuse = Callable[[str, Fields, Cause, str], None]


class Tabulator:
    def __init__(
        self, clock: Clock, max_signals: int, expected: Expected, fallbacks: Counter[str]
    ) -> None:
        self._clock, self._max_signals = clock, max_signals
        self._expected, self._fallbacks = expected, fallbacks

    def tabulate(
        self, machines: list[str], rows: list[Fields], now: float, refuse: Refuse
    ) -> Iterator[Readings]:
        names: set[str] = set().union(*rows)
        if len(rows) > 1 and len(rows) * len(names) > MAX_CELLS:
            half = len(rows) // 2
            yield from self.tabulate(machines[:half], rows[:half], now, refuse)
            yield from self.tabulate(machines[half:], rows[half:], now, refuse)
        elif len(names) > self._max_signals and max(map(len, rows)) > self._max_signals:
            for machine, row in zip(machines, rows, strict=True):
                if len(row) > self._max_signals:
                    detail = f"{len(row)} fields, and limits.signals is {self._max_signals}"
                    refuse(machine, row, Cause.TOO_MANY_SIGNALS, detail)
            fit = [i for i, row in enumerate(rows) if len(row) <= self._max_signals]
            machines, rows = [machines[i] for i in fit], [rows[i] for i in fit]
            yield from self.tabulate(machines, rows, now, refuse)
        elif rows:
            signals = sorted(name for name in names - {TIME} if len(name) <= MAX_NAME_CHARS)
            yield self._batch(machines, rows, signals, now, refuse)

    def stamps(self, given: Column, machine: Column, now: float) -> Floats:
        """The times of single values, many of which share a stamp. NaN where there is none."""
        stamps = self._clock.parse_all(given.cells)
        self._fallbacks["zoneless_time"] += stamps.zoneless
        if not stamps.repeated:
            return stamps.time[given.at]
        stamps = self._clock.parse_all(given.tolist())
        self._choose_hours(stamps, machine.tolist(), now)
        return stamps.time

    def _batch(
        self,
        machines: list[str],
        rows: list[Fields],
        signals: list[str],
        now: float,
        refuse: Refuse,
    ) -> Readings:
        values = np.empty((len(rows), len(signals)))
        for column, signal in enumerate(signals):
            values[:, column] = numbers(list(map(dict.get, rows, repeat(signal))))
        present = np.isfinite(values)
        given = list(map(dict.get, rows, repeat(TIME)))
        stamps = self._clock.parse_all(given)
        self._fallbacks["zoneless_time"] += stamps.zoneless
        if stamps.repeated:
            self._choose_hours(stamps, machines, now)
        place = dict(zip(dict.fromkeys(machines), count()))
        machine = np.fromiter(map(place.__getitem__, machines), np.int64, len(machines))
        unstamped = np.isnan(stamps.time)
        if signals and present.all() and not unstamped.any():
            return Readings(list(place), machine, stamps.time, tuple(signals), values)

        values[~present] = np.nan
        good = np.asarray(present.any(axis=1))
        for row in np.flatnonzero(unstamped | ~good).tolist():
            if unstamped[row] and (given[row] is not None or not self._clock.wall):
                good[row] = False
                complaint = self._clock.complaint(given[row])
                refuse(machines[row], rows[row], Cause.BAD_TIME, complaint)
            elif not good[row]:
                refuse(machines[row], rows[row], Cause.NO_SIGNALS, "no field is a number")
        self._fallbacks["no_stamp"] += int((unstamped & good).sum())
        numeric = np.asarray(present[good].any(axis=0))
        heard, machine = np.unique(machine[good], return_inverse=True)
        names = list(place)
        return Readings(
            [names[index] for index in heard.tolist()],
            machine,
            stamps.time[good],
            tuple(signal for signal, kept in zip(signals, numeric, strict=True) if kept),
            np.ascontiguousarray(values[good][:, numeric]),
        )

    def _choose_hours(self, stamps: Stamps, machines: list[str], now: float) -> None:
        """When clocks go back an hour happens twice. Our own clock says which one a live reading
        is from; for an old one, it is the one that follows on from the machine's last."""
        self._fallbacks["repeated_hour"] += len(stamps.repeated)
        last: dict[str, float] = {}
        for row, machine in enumerate(machines):
            if row in stamps.repeated:
                meanings = stamps.time[row], stamps.repeated[row]
                live = min(abs(now - time) for time in meanings) < _HALF_HOUR_S
                near = now if live else self._expected(machine, last.get(machine))
                stamps.time[row] = min(meanings, key=lambda time: abs(time - near))
            last[machine] = stamps.time[row]


def numbers(cells: list[Any]) -> Floats:
    """A number sent as a string is a number; whatever else is not one is NaN."""
    try:
        return np.fromiter(cells, np.float64, len(cells))
    except (TypeError, ValueError, OverflowError):
        return np.array([number(cell) for cell in cells])


def number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return math.nan
