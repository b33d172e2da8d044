"""Where live single values wait for the rest of their row.

MQTT orders messages only within a topic, so nothing but time shows that a row is whole. Time here
is the sum of the ticks passed in, which stands still while the gateway cannot hear.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.arrays import Flags, Floats, Ints
from edge.engine.assembler import Assembler, occurrence
from edge.engine.duplicates import Duplicates
from edge.engine.values import Values, concatenate
from edge.readings import Readings

MAX_WAITING = 250_000  # past this, the older half of the values become rows without waiting
_MAX_PARTS = 256


@dataclass(frozen=True, slots=True)
class Arrivals:
    names: list[str]  # of the machines that `values` numbers
    values: Values  # a time of NaN is the arrival; a max_age of NaN is the engine's usual one
    wait_s: float


@dataclass(slots=True)
class Gathered:
    rows: Iterator[Readings]
    duplicates: int = 0
    hurried: int = 0  # values that could not wait
    no_room: list[str] = field(default_factory=list)  # machines past the limit
    crowded: list[str] = field(default_factory=list)  # machines past their limit of signals


@dataclass(frozen=True, slots=True)
class _Waiting:
    values: Values
    arrived: Floats  # on the wall
    due: Floats  # in ticks


@dataclass
class Intake:
    ticks: float = 0.0
    waiting: list[_Waiting] = field(default_factory=list)
    duplicates: Duplicates = field(default_factory=Duplicates)
    assembler: Assembler = field(default_factory=Assembler)

    def __len__(self) -> int:
        return sum(len(part.values) for part in self.waiting)

    def admit(self, values: Values, wait_s: float, now: float) -> int:
        """Returns how many were seen before, with the same machine, stamp, signal and value."""
        self.duplicates.grow(int(values.machine.max(initial=0)) + 1)
        codes = np.array([*(zlib.crc32(name.encode()) for name in values.signals), -1], float)
        cells = np.column_stack([codes[values.signal], values.value])
        repeat = self.duplicates.find(values.machine, values.time, ("signal", "value"), cells)
        if repeats := int(repeat.sum()):
            values = values.take(~repeat)
        if count := len(values):
            due = np.full(count, self.ticks + wait_s)
            self.waiting.append(_Waiting(values, np.full(count, now), due))
        return repeats

    def release(
        self, tick_s: float, names: Sequence[str], trusted: float, max_signals: int
    ) -> Gathered:
        """Lets time pass, and joins each row whose first value has waited long enough."""
        self.ticks += tick_s
        parts, count = self.waiting, len(self)
        any_due = tick_s and any(part.due.min() <= self.ticks for part in parts)
        if not (any_due or count > MAX_WAITING or len(parts) > _MAX_PARTS):
            return Gathered(iter(()))
        values = concatenate([part.values for part in parts])
        arrived = np.concatenate([part.arrived for part in parts])
        due = np.concatenate([part.due for part in parts])
        ripe, hurried = due <= self.ticks, 0
        if count > MAX_WAITING:
            hurried = int((~ripe[: -MAX_WAITING // 2]).sum())
            ripe[: -MAX_WAITING // 2] = True

        unstamped = np.isnan(values.time)
        time, whole = values.time, _up_to(values.machine, values.time, ripe & ~unstamped)
        if unstamped.any():
            time = time.copy()
            stamped = _stamp(values.take(unstamped), arrived[unstamped], ripe[unstamped])
            time[unstamped], whole[unstamped] = stamped
        rest = _Waiting(values.take(~whole), arrived[~whole], due[~whole])
        self.waiting = [rest] if len(rest.values) else []

        values = replace(values, time=time).take(whole)
        surplus = self.assembler.surplus(values, max_signals)
        crowded = [names[machine] for machine in np.unique(values.machine[surplus]).tolist()]
        rows = self.assembler.join(values.take(~surplus) if crowded else values, names, trusted)
        return Gathered(rows, hurried=hurried, crowded=crowded)


def _up_to(machine: Ints, place: Floats, ripe: Flags) -> Flags:
    """Marks what is not after the last ripe value of its machine."""
    last = np.full(machine.max() + 1, -np.inf)
    np.maximum.at(last, machine[ripe], place[ripe])
    return place <= last[machine]


def _stamp(values: Values, arrived: Floats, ripe: Flags) -> tuple[Floats, Flags]:
    """With no stamps, a machine's nth row is the nth value of each signal, at its first arrival."""
    turn = occurrence(values.machine * (len(values.signals) + 1) + values.signal)
    keys = values.machine * len(values) + turn
    _, first, row = np.unique(keys, return_index=True, return_inverse=True)
    # A microsecond apart, or equal rows that came in one batch would pass for duplicates.
    return arrived[first[row]] + turn * 1e-6, _up_to(values.machine, turn.astype(float), ripe)
