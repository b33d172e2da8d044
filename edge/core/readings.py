"""A batch of sensor readings, as columns. Live messages and history files both become this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, slots=True)
class Readings:
    names: list[str]
    machine: Ints  # per row, an index into `names`
    time: Floats  # epoch seconds or the counter; NaN where the sender gave none
    signals: tuple[str, ...]
    values: Floats  # a row per reading and a column per signal; NaN where missing
    units: dict[str, str] | None = None  # by signal, where payloads have newly given one

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Ints | Flags | slice) -> Self:
        return replace(
            self, machine=self.machine[rows], time=self.time[rows], values=self.values[rows]
        )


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
