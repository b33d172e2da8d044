"""A batch of sensor readings, as columns. Live messages and history files both become this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A machine has sent something that cannot be decoded until its sender does more."""

    why: str  # the cause and the remedy
    overdue: bool  # it has had the time to come right by itself


@dataclass(frozen=True, slots=True)
class Readings:
    names: list[str]
    machine: Ints  # per row, an index into `names`
    time: Floats  # epoch seconds or the counter; NaN where the sender gave none
    signals: tuple[str, ...]
    values: Floats  # a row per reading and a column per signal; NaN where missing
    units: dict[str, str] | None = None  # by signal, where payloads have newly given one
    unreadable: dict[str, Unreadable | None] | None = None  # by machine; None once it is over
    arrived: Floats | None = None  # per row, on our clock, if some row has no time

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Ints | Flags | slice) -> Self:
        machine, time, values = self.machine[rows], self.time[rows], self.values[rows]
        arrived = None if self.arrived is None else self.arrived[rows]
        return replace(self, machine=machine, time=time, values=values, arrived=arrived)


def no_readings() -> Readings:
    return Readings([], np.empty(0, np.int64), np.empty(0), (), np.empty((0, 0)))


def align(values: Floats, signals: Sequence[str], wanted: Sequence[str]) -> Floats:
    """Columns in the order of `wanted`. A signal that is not there is missing, never 0."""
    if signals == wanted:
        return values
    place = {name: column for column, name in enumerate(signals)}
    aligned = np.full((len(values), len(wanted)), np.nan)
    for column, name in enumerate(wanted):
        if name in place:
            aligned[:, column] = values[:, place[name]]
    return aligned


def signal_key(name: str) -> str:
    """Equal for the spellings of one signal, which may differ in case; but `T` is not `t`."""
    return name.casefold() if len(name) > 1 else name


def align_any_case(values: Floats, signals: Sequence[str], wanted: Sequence[str]) -> Floats:
    """As `align`, for whatever reads signals by name: where a row lacks a wanted signal, another
    spelling of it stands in, as it does when a history is read."""
    aligned = align(values, signals, wanted)
    for source, target in () if aligned is values else _respellings(tuple(signals), tuple(wanted)):
        np.copyto(aligned[:, target], values[:, source], where=np.isnan(aligned[:, target]))
    return aligned


@lru_cache(256)
def _respellings(signals: tuple[str, ...], wanted: tuple[str, ...]) -> list[tuple[int, int]]:
    place = {signal_key(name): column for column, name in enumerate(wanted)}
    others = sorted((name, column) for column, name in enumerate(signals) if name not in wanted)
    return [
        (column, place[signal_key(name)]) for name, column in others if signal_key(name) in place
    ]
