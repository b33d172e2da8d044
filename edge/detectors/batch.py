"""What detectors see: the rows of running machines, each life's together and in time order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.readings import align
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.detectors.channels import EMPTY


@dataclass(slots=True)
class Batch:
    rows: Rows
    segments: Segments  # numbers the lives in this batch, where `rows` numbers machines
    step: Floats  # running time since the life's previous row
    worked: Floats  # running time since the life began, or since it was told to learn again
    uptime: Floats  # since the machine last started; inf if it has not been seen to stop
    began: Floats  # per life: the stamp of that repair or order; -inf if there was none
    values: Floats  # slot by row; NaN where missing. A machine's signal keeps its slot for good
    signal: Ints  # life by slot, into `signals`, or EMPTY; a single row if all lives are alike
    signals: Sequence[str]
    machines: Sequence[str]  # by the numbers in `rows`
    warn: Callable[[str], None]  # tells the operator, once for each text
    suspect: Flags | None = None  # may be of a stop: for the sensor check, which discards them

    def __len__(self) -> int:
        return len(self.rows)

    def columns(self, names: Sequence[str]) -> Floats:
        """Row by name. Not to be changed."""
        return align(self.rows.values, self.rows.signals, names)

    def signals_of(self, row: int) -> list[str]:
        """By slot."""
        numbers = self.signal[self.segments.key[row] if len(self.signal) > 1 else 0]
        return [self.signals[number] for number in numbers.tolist() if number != EMPTY]

    def by_slot(self, setting: Callable[[str], float]) -> Floats:
        """Each signal's setting, shaped to broadcast against `values`; NaN in an empty slot."""
        numbers, place = np.unique(self.signal, return_inverse=True)
        found = [np.nan if n == EMPTY else setting(self.signals[n]) for n in numbers.tolist()]
        table: Floats = np.array(found, float)[place.reshape(self.signal.shape)].T
        return table if len(self.signal) == 1 else table[:, self.segments.key]

    def discard(self, broken: Flags) -> None:
        """Hides these of `values` from the detectors that follow. Changes no array in place."""
        slots, rows = np.nonzero(broken & ~np.isnan(self.values))
        if not len(rows):
            return
        numbers = self.signal[self.segments.key[rows] if len(self.signal) > 1 else 0, slots]
        distinct, place = np.unique(numbers, return_inverse=True)
        columns = np.array([self.rows.signals.index(self.signals[n]) for n in distinct.tolist()])
        cells = self.rows.values.copy()
        cells[rows, columns[place]] = np.nan
        self.rows = replace(self.rows, values=cells)
        self.values = np.where(broken, np.nan, self.values)
