"""Joins single values into rows: one row for each stamp at which a machine said something.

A signal that is not mentioned at that stamp keeps its last value until that value's `max_age`, or
until a death. After that it is missing (NaN), never 0, and so is a value of bad quality. Only a
good value makes a row. A signal that comes twice with one stamp makes two rows, in order.

For a whole file, number the machines once, sort by machine and time, and pass chunks of any size
(a million values take about 200 MB while they are joined). The rows do not depend on the cuts:

    chunks = (Values(machine, time, signals, signal, value, max_age) for ... in ...)
    for readings in assemble_sorted(chunks, names):
        ...

Each batch of readings has its own `names` and `signals`; `edge.core.readings.align` lines them up.
Live values come in no such order, and wait in `edge.assemble.buffer` until their rows are whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.readings import Readings
from edge.core.segments import Segments

DEATH = -1  # in place of a signal: nothing that the machine said before this stamp holds any more
MAX_CELLS = 500_000  # bounds a batch's memory, whatever mix of signals it holds
MAX_HELD = 2_000_000  # past this, the machines heard from longest ago lose their held values


@dataclass(frozen=True, slots=True)
class Values:
    """Single values, as columns: what a long table holds, or one topic or tag brings."""

    machine: Ints  # a machine keeps its number from batch to batch
    time: Floats
    signals: tuple[str, ...]
    signal: Ints  # an index into `signals`, or DEATH
    value: Floats  # NaN for bad quality: the signal is missing from here on
    max_age: Floats  # how long past its stamp the value stands, in clock units; may be 0 or inf

    def __len__(self) -> int:
        return len(self.time)

    def take(self, which: Ints | Flags | slice) -> Self:
        cells = self.signal[which], self.value[which], self.max_age[which]
        return type(self)(self.machine[which], self.time[which], self.signals, *cells)


def concatenate(parts: Sequence[Values] = ()) -> Values:
    """In order, with one table of the signals that are in use."""
    number: dict[str, int] = {}
    no_ints, no_floats = np.empty(0, np.int64), np.empty(0)
    signal = [no_ints]
    for part in parts:
        used = np.zeros(len(part.signals) + 1, bool)
        used[part.signal] = True
        used[DEATH] = False
        renumbered = np.full(len(used), DEATH)
        renumbered[used] = [number.setdefault(s, len(number)) for s in compress(part.signals, used)]
        signal.append(renumbered[part.signal])
    return Values(
        np.concatenate([no_ints, *(part.machine for part in parts)]),
        np.concatenate([no_floats, *(part.time for part in parts)]),
        tuple(number),
        np.concatenate(signal),
        np.concatenate([no_floats, *(part.value for part in parts)]),
        np.concatenate([no_floats, *(part.max_age for part in parts)]),
    )


def assemble_sorted(chunks: Iterable[Values], names: Sequence[str]) -> Iterator[Readings]:
    """Rows from values that are sorted by machine and time, or by time and machine."""
    assembler, unfinished = Assembler(), concatenate()
    for chunk in filter(len, chunks):
        values = concatenate([unfinished, chunk])
        last = (values.machine == values.machine[-1]) & (values.time == values.time[-1])
        unfinished = values.take(last)
        yield from assembler.join(values.take(~last), names)
    yield from assembler.join(unfinished, names)


@dataclass
class Assembler:
    held: Values = field(default_factory=concatenate)  # the latest of each machine and signal

    def join(
        self, values: Values, names: Sequence[str], trusted: float = np.inf
    ) -> Iterator[Readings]:
        """Rows from whole stamps' values, in any order. What is held moves on at once.

        A late value does not displace a newer one, unless that one is stamped after `trusted`.
        """
        if not len(values):
            return iter(())
        heard = np.isin(self.held.machine, values.machine)
        table = _SortedValues(self.held.take(heard), values)
        held = concatenate([self.held.take(~heard), table.still_standing(trusted)])
        self.held = held.take(slice(-MAX_HELD, None))
        return table.rows(table.ends, names)

    def surplus(self, values: Values, max_signals: int) -> Flags:
        """Marks the values of signals past a machine's limit. Those that it has already stay."""
        if len({*self.held.signals, *values.signals}) <= max_signals:
            return np.zeros(len(values), bool)
        both = concatenate([self.held.take(np.isin(self.held.machine, values.machine)), values])
        pairs = both.machine * (len(both.signals) + 1) + both.signal + 1
        _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
        counted = np.flatnonzero(both.signal[first] != DEATH)
        counted = counted[np.argsort(first[counted])]
        over = np.zeros(len(first), bool)
        over[counted] = occurrence(both.machine[first[counted]]) >= max_signals
        return over[pair[len(both) - len(values) :]]


class _SortedValues:
    """Held and fresh values in the order of machine and time. A place is an index into that."""

    def __init__(self, held: Values, fresh: Values) -> None:
        values = concatenate([held, fresh])
        order = np.lexsort((values.signal != DEATH, values.time, values.machine))
        stamp = np.cumsum(_changes(values.machine[order]) | _changes(values.time[order]))
        cell = stamp * (len(values.signals) + 1) + values.signal[order]
        turn = occurrence(2 * cell + (order < len(held)))
        turn[values.signal[order] == DEATH] = 0
        if turn.any():
            by_turn = np.lexsort((turn, stamp))
            order, turn = order[by_turn], turn[by_turn]
        self._values = values = values.take(order)
        self._fresh, dead = order >= len(held), values.signal == DEATH

        row = Segments(np.cumsum(_changes(stamp) | _changes(turn)))
        news = self._fresh & ~dead & ~np.isnan(values.value)
        self.ends = row.ends[np.logical_or.reduceat(news, row.starts)]
        place = np.arange(len(values))
        # The first place whose value may still stand: of this machine, and since its last death.
        self._floor = np.maximum.accumulate(np.where(_changes(values.machine) | dead, place, 0))
        self._by_signal = _sorted_by(values.signal, len(values.signals))

    def rows(self, ends: Ints, names: Sequence[str]) -> Iterator[Readings]:
        """The rows that end at these places."""
        if not len(ends):
            return
        values, floor = self._values, self._floor[ends]
        mentions = np.bincount(values.signal[floor[0] : ends[-1] + 1] + 1)
        signals = np.flatnonzero(mentions[1:])
        if len(ends) > 1 and len(ends) * len(signals) > MAX_CELLS:
            for half in np.array_split(ends, 2):
                yield from self.rows(half, names)
            return
        base, time = signals[:, None] * len(values), values.time[ends]
        latest = self._by_signal[np.searchsorted(self._by_signal, base + ends, "right") - 1] - base
        stands = (latest >= floor) & (latest <= ends)
        latest[~stands] = 0
        stands &= time - values.time[latest] <= values.max_age[latest]
        cells = np.where(stands, values.value[latest], np.nan)
        present = np.flatnonzero(~np.isnan(cells).all(axis=1))
        heard, machine = np.unique(values.machine[ends], return_inverse=True)
        yield Readings(
            [names[number] for number in heard.tolist()],
            machine,
            time,
            tuple(values.signals[number] for number in signals[present].tolist()),
            np.ascontiguousarray(cells[present].T),
        )

    def still_standing(self, trusted: float) -> Values:
        values = self._values
        signal, place = np.divmod(self._by_signal, len(values))
        pair = Segments(np.cumsum(_changes(signal) | _changes(values.machine[place])))
        last = place[pair.ends]
        # A stamp from the future, or from before a counter's restart, must not stand for ever.
        displaced = ~self._fresh[last] & (values.time[last] > trusted) & (pair.ends > pair.starts)
        last = np.sort(place[pair.ends - displaced])
        end = np.searchsorted(values.machine, values.machine[last], "right") - 1
        age = np.where(values.time[end] > trusted, 0, values.time[end] - values.time[last])
        alive = (last >= self._floor[end]) & (values.signal[last] != DEATH)
        return values.take(last[alive & (age <= values.max_age[last])])


def _sorted_by(signal: Ints, count: int) -> Ints:
    """`signal * len(signal) + place`, in order. NumPy sorts narrow integers in linear time."""
    places = np.argsort(signal.astype(np.min_scalar_type(-1 - count)), kind="stable")
    return signal[places] * len(signal) + places


def _changes(column: np.ndarray) -> Flags:
    return np.append(True, column[1:] != column[:-1])


def occurrence(keys: Ints) -> Ints:
    """How many times each key has come before."""
    order, place = np.argsort(keys, kind="stable"), np.arange(len(keys))
    before = np.empty_like(place)
    before[order] = place - np.maximum.accumulate(np.where(_changes(keys[order]), place, 0))
    return before
