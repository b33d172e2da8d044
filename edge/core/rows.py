"""Readings inside the engine: numbered by the fleet's table, and each machine's side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.lives import series_id_of
from edge.core.readings import align

OUT_OF_ORDER = -1


@dataclass(frozen=True, slots=True)
class Rows:
    machine: Ints
    clock_epoch: Ints  # or OUT_OF_ORDER: counted and recorded, but not scored
    time: Floats
    signals: tuple[str, ...]
    values: Floats

    def __len__(self) -> int:
        return len(self.time)

    @property
    def series_id(self) -> Ints:
        return series_id_of(self.machine, self.clock_epoch)

    def take(self, rows: Ints | Flags | slice) -> Self:
        index = self.machine[rows], self.clock_epoch[rows], self.time[rows]
        return type(self)(*index, self.signals, self.values[rows])

    def single(self, row: int) -> Self:
        """One row, with only the signals that it has."""
        rows, present = np.array([row]), np.flatnonzero(~np.isnan(self.values[row]))
        signals = tuple(self.signals[column] for column in present)
        values = self.values[row, present][None]
        return replace(self.take(rows), signals=signals, values=values)

    def where(self, keep: Flags) -> Self:
        return self if keep.all() else self.take(keep)

    def by_machine(self) -> Self:
        """Each machine's rows together, in the order they came."""
        if (self.machine[1:] >= self.machine[:-1]).all():
            return self
        return self.take(np.argsort(self.machine, kind="stable"))


def join(parts: Sequence[Rows]) -> Rows:
    signals = tuple(dict.fromkeys(name for part in parts if len(part) for name in part.signals))
    no_rows = np.empty(0, np.int64)
    return Rows(
        np.concatenate([no_rows, *(part.machine for part in parts)]),
        np.concatenate([no_rows, *(part.clock_epoch for part in parts)]),
        np.concatenate([np.empty(0), *(part.time for part in parts)]),
        signals,
        np.concatenate(
            [np.empty((0, len(signals))), *(align(p.values, p.signals, signals) for p in parts)]
        ),
    )
