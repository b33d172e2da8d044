"""From a table to readings: each row's time and machine, then its signals, wide or long."""

from collections.abc import Collection, Sequence
from datetime import tzinfo

import numpy as np

from edge.core.arrays import Flags, Ints
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.readings import Readings
from edge.model.manifest import Columns
from trainer.history.files.paths import machine_names
from trainer.history.files.table import Table
from trainer.history.long_format import Cells, as_samples, long_cells, mark_failures, wide_cells
from trainer.history.parse.signals import Extent, extent_of, extents_by, read_signal
from trainer.history.pivot import Rows, given_max_age, is_sparse, join_long, join_wide
from trainer.history.row_order import time_order
from trainer.history.schema import roles
from trainer.history.schema.from_manifest import recall_settings, recall_tags, remember
from trainer.history.schema.roles import check_one_table
from trainer.history.schema.tags import check_distinct, read_tags
from trainer.history.schema.time_column import checked_stamps, time_columns
from trainer.history.spelling.column_names import (
    MACHINE_NAMES,
    find_named,
    fold,
)
from trainer.support.wording import short_list

_ROWS_AT_ONCE = 100_000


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
        given = table.settings = recall_settings(table, remembered)
        self._table = table
        self._tags = read_tags(given) or recall_tags(table, remembered, expected)
        self.units, self.taken = dict(table.units), dict[str, str]()
        self.extents: dict[str, Extent] = {}  # of the values as written, before any is held
        self.machine = given.machine and table.require(given.machine, "--machine")
        if not (self.machine or given.machine_name):
            self.machine = table.find(remembered.machine or "machine")
        self.ignore = tuple(table.find(name) or name for name in given.ignore or remembered.ignore)
        known = remembered.time and all(map(table.find, remembered.time.split(",")))
        self.time = time_columns(
            table, given.time or (remembered.time if known else None), skip=self.ignore
        )
        self._stamps = checked_stamps(table, self.time, wall)
        self._kept = np.isfinite(self._stamps.written)
        check_one_table(table, self.time, self.ignore, bool(self._kept.all()))

        self._label = label
        spoken = {self.machine, label and table.find(label), *self.time, *self.ignore}
        self._free = [name for name in table.columns if name not in spoken]
        if not (self.machine or given.machine_name):
            self._take_as_machine(find_named(self._free, MACHINE_NAMES))
        tags = {*map(fold, expected), *self._tags.listed}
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

    def columns(self, context: tuple[str, ...] = ()) -> Columns:
        """For a model to remember."""
        found = Columns(self.machine, ",".join(self.time), context, self.ignore)
        return remember(found, self._table.settings, self._tags, self._long)

    def read(self, zone: tzinfo, marks: Flags) -> tuple[Rows, Clock]:
        """Works once. `marks` are the rows of the table where the failure column is set."""
        table, clock = self._table, Clock(self._stamps.wall, zone)
        local = self._stamps.local is not None and self._stamps.local.any()
        kind = f"wall clock{f', taken as {zone}' * bool(local)}" if clock.wall else "a counter"
        self.taken["time"] = f"{' and '.join(self.time)} ({kind})"
        age = given_max_age(table.settings.max_age, clock)
        rows = (self._tagged if self._long or self._tags else self._wide)(clock, marks, age)
        self.taken["header"] = str(table.parts[0].layout)
        self.taken["held"] = short_list(sorted(rows.held), 100)
        return rows, clock

    def _wide(self, clock: Clock, marks: Flags, age: float | None) -> Rows:
        table, (machines, machine) = self._table, self._machines()
        signals = tuple(n for n in self._free if n not in table.unnamed and table.is_numeric(n))
        quality = roles.lone_quality(table, self._free, signals)
        self._free = [name for name in self._free if name != quality]
        signals, self.taken["quality"] = tuple(n for n in signals if n != quality), quality or ""
        self._note_unused(signals)
        self._need(signals)
        kept, time = np.flatnonzero(self._kept), self._stamps.in_zone(clock.zone, machine)
        del self._stamps
        order, clock_epochs = time_order(machines, machine[kept], time[kept], clock.wall)
        order = kept[order]
        del kept
        machine, time, marks = machine[order], time[order], marks[order]
        order = order.astype(np.min_scalar_type(len(table)))
        values, sparse = np.empty((len(order), len(signals))), age is not None
        for column, name in enumerate(signals):
            found = read_signal(table, name, self._kept, quality)
            found[~self._kept] = np.nan
            for start in range(0, len(order), _ROWS_AT_ONCE):  # with no second copy of the column
                part = slice(start, start + _ROWS_AT_ONCE)
                values[part, column] = found[order[part]]
            self.extents[name] = extent_of(found)
            del found
            if not sparse and self.extents[name].count < 0.6 * len(order):
                sparse = is_sparse(table.said(name)[order], machine)
        rows = Rows(Readings(machines, machine, time, signals, values), clock_epochs, marks)
        if not sparse:
            return rows
        return join_wide(rows, lambda column: table.said(signals[column])[order], age)

    def _tagged(self, clock: Clock, marks: Flags, age: float | None) -> Rows:
        machines, machine = self._machines()
        cells = self._tagged_cells()
        if len(machines) == 1 and not (self.machine or self._table.settings.machine_name):
            check_distinct(cells.meanings)
        self.units = {meaning.signal: meaning.unit for meaning in cells.meanings if meaning.unit}
        if any(meaning.machine for meaning in cells.meanings):
            self.taken["machine"] = "from each tag"
        found = as_samples(cells, machines, machine, self._stamps, marks, clock.zone)
        del cells, machine, self._stamps
        self._need(found.signals)
        if self._label and not self._table.find(self._label):
            mark_failures(found, self._label)
        self.taken["no numbers"] = short_list(found.wordy)
        self.extents = extents_by(found.columns["signal"], found.columns["value"], found.signals)
        return join_long(self._table.db, found, clock.wall, age)

    def _tagged_cells(self) -> Cells:
        if long := self._long:
            self.taken["tags"] = f"{long.tag}, with values in {long.value}"
            self.taken["quality"] = long.quality or ""
            self._note_unused((), "the table is long")
            ignored = set(map(fold, self.ignore))
            return long_cells(self._table, long, self._tags, ignored, self._kept)
        mapped = {name: meaning for name in self._free if (meaning := self._tags.meaning(name))}
        if not mapped:
            raise UserError(f"the tag table or pattern fits none of: {short_list(self._free)}")
        self._tags.warn_of_ambiguity(mapped)
        self._note_unused(mapped, "not in the tag table or pattern")
        return wide_cells(self._table, mapped, self._kept)

    def _need(self, signals: Sequence[str]) -> None:
        if not signals:
            raise UserError(
                f"{self._table.name} has no numeric column to take as a signal; it has "
                f"{self.taken['ignored'] or short_list(self._table.columns)}"
            )

    def _machines(self) -> tuple[list[str], Ints]:
        table = self._table
        own = machine_names([(part.path, part.sheet) for part in table.parts])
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
            table.omissions.add(self._kept & (machine == 0), f"no {self.machine}", "NULL")
            self._kept &= machine != 0
            if not self._kept.any():
                raise UserError(
                    f"{table.name}: column {self.machine!r} is empty; name another with --machine, "
                    "or give --machine-name NAME"
                )
        return machines, machine

    def _take_as_machine(self, column: str | None) -> None:
        self.machine, self._free = column, [name for name in self._free if name != column]

    def _note_unused(self, used: Collection[str], reason: str = "") -> None:
        table, unused = self._table, list(self.ignore)
        for name in self._free:
            if name in used or not ((cells := table.sample(name)) or name not in table.unnamed):
                continue
            held = f"not numeric: {cells[0][:30]!r}" if cells else "empty"
            unused.append(f"{name} ({reason or ('no name' if name in table.unnamed else held)})")
        self.taken["ignored"] = ", ".join(unused)
