"""What a detector is given: the newest rows of a group's running machines.

A segment is one machine's rows within one life, together and in time order. `segments.key[row]`
is its index into the detector's state. `Segments` and `RunningStats` carry that state through
many rows at once, so that no detector loops over them.

Read signals by name with `columns`. To watch whatever a machine sends, read `values` by slot: a
signal's place among its machine's signals, which never changes and also indexes `state.signals`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.readings import align_any_case
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.detectors.channels import EMPTY_SLOT


@dataclass(slots=True)
class Batch:
    rows: Rows  # each row's machine and stamp. Times are in seconds, or counts on a counter
    segments: Segments
    elapsed: Floats  # per row: running time since the machine's previous row
    running_time: Floats  # per row: since the last failure, repair or `relearn`
    uptime: Floats  # per row: since the machine last started; inf if it has not been seen to stop
    reset_at: Floats  # per segment: the stamp of that failure, repair or `relearn`; else -inf
    values: Floats  # slot by row; NaN where missing
    signal: Ints  # segment by slot: an index into `signals`, or EMPTY_SLOT. One row if all agree
    signals: Sequence[str]  # the names of all the fleet's signals
    machines: Sequence[str]  # the names of all its machines, which `rows.machine` indexes
    warn: Callable[[str], None]  # logs a warning for the operator, once for each distinct text
    suspect: Flags | None = None  # rows that may be of a stop, here for the sensor check alone
    # Rows and slots whose values may only be a frozen PLC's copies. They are no new evidence.
    held: tuple[Ints, Ints] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def columns(self, names: Sequence[str]) -> Floats:
        """These signals' values, row by name; NaN where missing. Do not change the array."""
        return align_any_case(self.rows.values, self.rows.signals, names)

    def fresh_values(self) -> Floats:
        """`values`, with those that are `held` missing."""
        if self.held is None:
            return self.values
        values = self.values.copy()
        values[self.held[::-1]] = np.nan
        return values

    def signals_of(self, row: int) -> list[str]:
        """The names of the signals of this row's machine, in the order of their slots."""
        numbers = self.signal[self.segments.key[row] if len(self.signal) > 1 else 0]
        return [self.signals[number] for number in numbers.tolist() if number != EMPTY_SLOT]

    def by_slot(self, setting: Callable[[str], float]) -> Floats:
        """`setting(name)` for each slot, to broadcast against `values`; NaN in an empty slot."""
        numbers, place = np.unique(self.signal, return_inverse=True)
        found = [np.nan if n == EMPTY_SLOT else setting(self.signals[n]) for n in numbers.tolist()]
        table: Floats = np.array(found, float)[place.reshape(self.signal.shape)].T
        return table if len(self.signal) == 1 else table[:, self.segments.key]

    def discard(self, broken: Flags) -> None:
        """Makes the flagged `values` missing for later detectors. The recording keeps them."""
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
