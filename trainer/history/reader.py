"""From a table to readings: each row's time and machine, then its signals, wide or long."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from edge.arrays import Flags, Ints
from edge.clock import Clock
from edge.errors import UserError
from edge.model.manifest import Columns
from edge.readings import Readings
from trainer.history import files, names, roles, samples
from trainer.history.order import time_order
from trainer.history.signals import read_signal
from trainer.history.stamps import read_stamps, stamp_text
from trainer.history.table import Table
from trainer.history.tags import read_tags
from trainer.history.time_column import time_columns


class Reader:
    """Settles every column's role when made. `remembered` roles and `expected` signals are a
    model's: they apply where no flag is given and the table has them."""

    def __init__(
        self,
        table: Table,
        label: str | None,
        wall: bool | None,
        remembered: Columns,
        expected: Sequence[str],
    ) -> None:
        self._table, self._tags, given = table, read_tags(table.settings), table.settings
        self.units, self.taken = dict(table.units), dict[str, str]()
        self.machine = given.machine and table.require(given.machine, "--machine")
        if not (self.machine or given.machine_name):
            self.machine = table.find(remembered.machine or "machine")
        self.ignore = tuple(table.find(name) or name for name in given.ignore or remembered.ignore)
        known = remembered.time and all(map(table.find, remembered.time.split(",")))
        self.time = time_columns(
            table, given.time or (remembered.time if known else None), skip=self.ignore
        )
        self._stamps = read_stamps(table, self.time, wall)
        self._kept = np.isfinite(self._stamps.written)
        self._check_clock(wall)

        spoken = {self.machine, label, *self.time, *self.ignore}
        self._free = [name for name in table.columns if name not in spoken]
        if not (self.machine or given.machine_name):
            self._take_as_machine(names.usual(self._free, names.MACHINE))
        tags = {*map(names.fold, expected), *self._tags.listed}
        self._long = roles.long_layout(table, self._free, self._stamps.written, tags)
        if long := self._long:
            spoken |= {long.tag, long.value, long.unit, long.quality}
            self._free = [name for name in self._free if name not in spoken]
        else:
            for name in given.ignore:
                table.require(name, "--ignore")
        if not (self.machine or given.machine_name or self._tags):
            series = table.select("part::BIGINT")
            if long:
                series += len(table.parts) * table.categories(long.tag)[1]
            found = roles.machine_column(table, self._free, self._stamps.written, series)
            self._take_as_machine(found)

    def read(self, zone: tzinfo) -> tuple[Readings, Ints, Ints, Clock]:
        """The readings, and for each its lap and a row of the table that it comes from."""
        clock = Clock(self._stamps.wall, zone)
        machines, machine = self._machines()
        local = self._stamps.local is not None and self._stamps.local.any()
        kind = f"wall clock{f', taken as {zone}' * bool(local)}" if clock.wall else "a counter"
        self.taken["time"] = f"{' and '.join(self.time)} ({kind})"
        read = self._tagged if self._long or self._tags else self._wide
        readings, laps, rows = read(machines, machine, clock)
        if not readings.signals:
            raise UserError(
                f"{self._table.name} has no numeric column to take as a signal; it has "
                f"{self.taken.get('ignored') or names.some(self._table.columns)}"
            )
        return readings, laps, rows, clock

    def _wide(
        self, machines: list[str], machine: Ints, clock: Clock
    ) -> tuple[Readings, Ints, Ints]:
        table, kept = self._table, np.flatnonzero(self._kept)
        signals = [name for name in self._free if name not in table.unnamed]
        signals = list(filter(table.is_numeric, signals))
        self._note_unused(signals)
        time = self._stamps.in_zone(clock.zone, machine)
        del self._stamps
        rows, laps = time_order(machines, machine[kept], time[kept], clock.wall)
        rows, kept = kept[rows], rows[:0].copy()
        machine, time = machine[rows], time[rows]
        values = np.empty((len(rows), len(signals)))
        for column, name in enumerate(signals):
            values[:, column] = read_signal(table, name, self._kept)[rows]
        return Readings(machines, machine, time, tuple(signals), values), laps, rows

    def _tagged(
        self, machines: list[str], machine: Ints, clock: Clock
    ) -> tuple[Readings, Ints, Ints]:
        table, long = self._table, self._long
        if long:
            self.taken["tags"] = f"{long.tag}, with values in {long.value}"
            self.taken["quality"] = long.quality or ""
            ignored = set(map(names.fold, self.ignore))
            found = samples.long_samples(table, long, self._tags, ignored, self._kept)
            self._note_unused([], "the table is long")
        else:
            mapped = {name: m for name in self._free if (m := self._tags.meaning(name))}
            if not mapped:
                raise UserError(f"the tag table or pattern fits none of: {names.some(self._free)}")
            found = samples.wide_samples(table, mapped, self._kept)
            self._note_unused(list(mapped), "not in the tag table or pattern")
        self.units = {meaning.signal: meaning.unit for meaning in found.meanings if meaning.unit}
        of_tags = {meaning.machine for meaning in found.meanings} - {""}
        everyone = sorted({*machines, *of_tags})
        number = {name: place for place, name in enumerate(everyone)}
        machine = np.array([number[name] for name in machines])[machine[found.row]]
        if of_tags:
            self.taken["machine"] = "from each tag"
            of_tag = np.array([number.get(m.machine or "\0", -1) for m in found.meanings])
            machine = np.where(of_tag[found.tag] < 0, machine, of_tag[found.tag])
        series = machine * len(found.meanings) + found.tag
        time = self._stamps.take(found.row).in_zone(clock.zone, series)
        del self._stamps, series
        readings, laps, rows = samples.pivot(found, everyone, machine, time, clock.wall)
        heard = {names.fold(name) for name in readings.signals}
        wordy = {found.meanings[tag].signal for tag in np.flatnonzero(np.bincount(found.tag))}
        self.taken["no numbers"] = names.some(
            sorted(s for s in wordy if names.fold(s) not in heard)
        )
        return readings, laps, rows

    def _machines(self) -> tuple[list[str], Ints]:
        table = self._table
        own = files.machine_names([(part.path, part.sheet) for part in table.parts])
        own = [table.settings.machine_name or name for name in own]
        part = table.select("part")
        if not self.machine:
            machines = sorted(set(own))
            self.taken["machine"] = (
                f"none, so all rows are of {own[0]!r}"
                if len(machines) == 1
                else "none, so each file is a machine (--machine-name makes them one)"
            )
            return machines, np.searchsorted(np.array(machines, object), own)[part]
        self.taken["machine"] = self.machine
        machines, machine = table.categories(self.machine)
        if machines[0] == "":
            self._drop(machine == 0, f"no {self.machine}", "NULL")
            if not self._kept.any():
                raise UserError(
                    f"{table.name}: column {self.machine!r} is empty; name another with --machine, "
                    "or give --machine-name NAME"
                )
        return machines, machine

    def _take_as_machine(self, column: str | None) -> None:
        self.machine, self._free = column, [name for name in self._free if name != column]

    def _drop(self, rows: Flags, reason: str, text: str) -> None:
        self._table.omissions.add(rows, reason, text)
        self._kept &= ~rows

    def _check_clock(self, wall: bool | None) -> None:
        table, column, text = (
            self._table,
            " and ".join(self.time),
            stamp_text(self._table, self.time),
        )
        part = table.select("part")
        lost = (2 * np.bincount(part, self._kept) < np.bincount(part))[part] & ~self._kept
        if lost.any():
            raise UserError(
                f"{table.cite(int(np.argmax(lost)), text)} is no time, nor is most of {column!r} "
                "there; name the column with --time, or its spelling with --time-format, such as "
                "--time-format '%d.%m.%Y %H:%M'"
            )
        if wall is False and self._stamps.wall:
            raise UserError(
                f"column {column!r} holds dates, but the horizon is a bare number, which means a "
                "counter; give it a unit, such as --horizon 24h"
            )
        if wall and not self._stamps.wall:
            raise UserError(
                f"column {column!r} holds a counter, but the horizon is in wall time; give a bare "
                "number in the column's own units, such as --horizon 30 (or, for a spreadsheet's "
                "day numbers, --time-format excel)"
            )
        self._drop(~self._kept, "no readable time", text)

    def _note_unused(self, used: list[str], reason: str = "") -> None:
        table, unused = self._table, list(self.ignore)
        for name in self._free:
            if name in used or not ((cells := table.sample(name)) or name not in table.unnamed):
                continue
            held = f"not numeric: {cells[0][:30]!r}" if cells else "empty"
            unused.append(f"{name} ({reason or ('no name' if name in table.unnamed else held)})")
        self.taken["ignored"] = ", ".join(unused)
