"""Where live single values wait for the rest of their row.

MQTT orders messages only within a topic, so nothing but time shows that a row is whole. Time here
is the sum of the ticks passed in, which stands still while the gateway cannot hear.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from edge.assemble.assembler import Assembler, Values, concatenate, occurrence
from edge.assemble.deduplicate import Deduplicator
from edge.core.arrays import Floats
from edge.core.readings import Readings

MAX_WAITING = 250_000  # past this, the older half of the values become rows without waiting
_SMALL_PART = 4096  # smaller ones that fall due together are merged, so that there are few


@dataclass(frozen=True, slots=True)
class Arrivals:
    names: list[str]  # of the machines that `values` numbers
    values: Values  # a time of NaN is the arrival; a max_age of NaN is the engine's usual one
    wait_s: float
    arrived: Floats | None = None  # per value, on our clock, if some value has no time

    def compact(self) -> Arrivals:
        """The same in half the bytes, for the journal. One `max_age` then stands for all."""
        values = self.values
        machine = values.machine.astype(np.min_scalar_type(len(self.names)))
        signal = values.signal.astype(np.min_scalar_type(-1 - len(values.signals)))
        same = np.isnan(values.max_age).all() or (values.max_age == values.max_age[:1]).all()
        max_age = values.max_age[:1] if same else values.max_age
        small = replace(values, machine=machine, signal=signal, max_age=max_age)
        return replace(self, values=small)


@dataclass(slots=True)
class Assembled:
    rows: Iterator[Readings]
    duplicates: int = 0
    hurried: int = 0  # values that could not wait
    no_room: list[str] = field(default_factory=list)  # machines past the limit
    too_many_signals: list[str] = field(default_factory=list)  # machines past that limit


@dataclass(frozen=True, slots=True)
class _Waiting:
    values: Values
    due: float  # in ticks
    stamped: bool  # if not, their time is that of arrival


@dataclass
class ValueBuffer:
    ticks: float = 0.0
    waiting: list[_Waiting] = field(default_factory=list)
    duplicates: Deduplicator = field(default_factory=Deduplicator)
    assembler: Assembler = field(default_factory=Assembler)

    def __len__(self) -> int:
        return sum(len(part.values) for part in self.waiting)

    @property
    def due_in_s(self) -> float:
        return min((part.due for part in self.waiting), default=np.inf) - self.ticks

    def admit(self, values: Values, wait_s: float, arrived: Floats) -> int:
        """Returns how many were seen before, with the same machine, stamp, signal and value."""
        # A snapshot writes what waits straight from memory, which a broadcast array lacks.
        values = replace(values, max_age=np.ascontiguousarray(values.max_age))
        self.duplicates.grow(int(values.machine.max(initial=0)) + 1)
        codes = np.array([*(zlib.crc32(name.encode()) for name in values.signals), -1], float)
        cells = np.column_stack([codes[values.signal], values.value])
        repeat = self.duplicates.find(values.machine, values.time, ("signal", "value"), cells)
        unstamped, due = np.isnan(values.time), self.ticks + wait_s
        if (fresh := ~repeat & ~unstamped).any():
            self._queue(_Waiting(values if fresh.all() else values.take(fresh), due, True))
        if unstamped.any():
            self._queue(_Waiting(replace(values, time=arrived).take(unstamped), due, False))
        return int(repeat.sum())

    def release(
        self, tick_s: float, names: Sequence[str], trusted: float, max_signals: int
    ) -> Assembled:
        """Lets time pass, and joins each row whose first value has waited long enough."""
        self.ticks += tick_s
        sizes = np.array([len(part.values) for part in self.waiting], np.int64)
        ready = due = np.array([part.due <= self.ticks for part in self.waiting], bool)
        if sizes.sum() > MAX_WAITING:
            ready = due | (np.cumsum(sizes[::-1])[::-1] > MAX_WAITING // 2)
        if not ready.any():
            return Assembled(iter(()))
        hurried, parts = int(sizes[ready & ~due].sum()), self.waiting

        # A ready value takes along all of its machine's that belong in the same row, or earlier.
        places, times = _places(parts)
        last = np.full((2, len(names)), -np.inf)
        for part, place in compress(zip(parts, places, strict=True), ready):
            np.maximum.at(last[int(part.stamped)], part.values.machine, place)
        whole, self.waiting = [], []
        for part, place, time in zip(parts, places, times, strict=True):
            goes = place <= last[int(part.stamped)][part.values.machine]
            if goes.any():
                timed = replace(part.values, time=time)
                whole.append(timed if goes.all() else timed.take(goes))
            if not goes.all():
                self._queue(replace(part, values=part.values.take(~goes)) if goes.any() else part)

        values = concatenate(whole)
        surplus = self.assembler.surplus(values, max_signals)
        over = [names[machine] for machine in np.unique(values.machine[surplus]).tolist()]
        rows = self.assembler.join(values.take(~surplus) if over else values, names, trusted)
        return Assembled(rows, hurried=hurried, too_many_signals=over)

    def _queue(self, part: _Waiting) -> None:
        for place in range(len(self.waiting) - 1, -1, -1)[:8]:
            other = self.waiting[place]
            if (other.due, other.stamped) == (part.due, part.stamped):
                if len(other.values) + len(part.values) > _SMALL_PART:
                    break
                self.waiting[place] = replace(part, values=concatenate([other.values, part.values]))
                return
        self.waiting.append(part)


def _places(parts: list[_Waiting]) -> tuple[list[Floats], list[Floats]]:
    """Per part, each value's row among its machine's, and that row's time. Both are the stamp.

    With no stamps, a machine's nth row is the nth value of each signal, at its first arrival.
    """
    places = [part.values.time for part in parts]
    times, bare = list(places), [n for n, part in enumerate(parts) if not part.stamped]
    if bare:
        values = concatenate([parts[n].values for n in bare])
        turn = occurrence(values.machine * (len(values.signals) + 1) + values.signal)
        keys = values.machine * len(values) + turn
        _, first, row = np.unique(keys, return_index=True, return_inverse=True)
        # A microsecond apart, or equal rows that came in one batch would pass for duplicates.
        time = values.time[first[row]] + turn * 1e-6
        cuts = np.cumsum([len(parts[n].values) for n in bare])
        for n, start, end in zip(bare, [0, *cuts], cuts, strict=False):
            places[n], times[n] = turn[start:end].astype(float), time[start:end]
    return places, times
