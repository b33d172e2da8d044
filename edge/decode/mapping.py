"""Decodes one source's JSON by its mapping, into whole readings or into single values."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import methodcaller

import numpy as np

from edge.assemble.buffer import Arrivals
from edge.config.section import zone_named
from edge.config.sources import Source
from edge.core.arrays import Flags, Floats, Ints
from edge.core.patterns import MAX_NAME_CHARS, Path
from edge.core.readings import Readings
from edge.core.values import parse_number, parse_numbers
from edge.decode.batch import Batch, Heard
from edge.decode.dictionary_column import Column
from edge.decode.json_parse import flatten, parse_batch, parse_strictly
from edge.decode.json_path import Items
from edge.decode.rejects import Cause, Refused
from edge.decode.schema_inference import for_items
from edge.decode.source_rules import Context, Rules
from edge.decode.tags import Tags
from edge.decode.to_readings import TIME, Tabulator
from edge.decode.typed_records import Fields, Parser, Row

_DOCUMENT = ""  # carried along like a capture, under a name that none can have
_FIELDS = ("machine", "time", "values", "signal", "value", "tag", "quality")


class Mapping:
    def __init__(self, source: Source, context: Context) -> None:
        zone = zone_named(source.timezone) if source.timezone else context.clock.zone
        self._context = context = replace(context, clock=replace(context.clock, zone=zone))
        self._source, self._rules = source, Rules(source, context)
        self.pattern, self._routes, self._narrow = source.pattern, source.routes, source.narrow
        self._fields = fields = {key: source.fields(key) for key in _FIELDS}
        self._tags = Tags(source, self._rules)
        self._bare = fields["value"] == self._routes == [Path(0, ())]
        # Where the signals are the item itself, these keys of it are something else.
        roles = (f for key in ("machine", "time", "tag", "quality") for f in fields[key])
        paths = (f.steps for f in roles if isinstance(f, Path) and not f.up)
        self._roles = {".".join(map(str, steps)) for steps in paths}
        design = partial(for_items, self._routes[0], tuple(chain(*fields.values())))
        self._parse = Parser(parse_strictly, design).parse if self._narrow else None
        self._tabulator = Tabulator(
            context.clock,
            context.limits.signals,
            context.expected,
            context.fallbacks,
            source.decimal,
        )
        self.heard: list[Heard] = []  # the decoder adds a batch's messages to these two
        self.payloads: list[bytes] = []

    def decode(self, now: float) -> Iterator[Readings | Arrivals]:
        batch = Batch(self.heard, self.payloads, self._context.on_reject)
        self.heard, self.payloads = [], []
        nodes, message = parse_batch(batch.payloads, self._bare, batch.refuse, self._parse)
        captured = [batch.heard[at][1] for at in message.tolist()] if self.pattern.names else []
        captures = {
            name: Column.numbered(map(methodcaller("get", name), captured))
            for name in self.pattern.names
        }
        captures[_DOCUMENT], left = Column.of(nodes), np.arange(len(nodes))
        for route in self._routes:
            taken = {name: column.take(left) for name, column in captures.items()}
            items = Items(taken[_DOCUMENT].tolist(), message[left], taken).each(route)
            if items.nodes:
                yield from self._decode_items(items, batch, now)
            left = left[~np.isin(left, items.captures[_DOCUMENT].at)]
            if not len(left):
                return
        beat, text = (self._source.heartbeat or "").encode(), self._source.each
        for place in np.unique(message[left]).tolist():
            if not (beat and beat in batch.payloads[place]):
                batch.refuse(place, Refused(Cause.NO_SIGNALS, f"nothing is at each = {text!r}"))

    def _decode_items(
        self, items: Items, batch: Batch, now: float
    ) -> Iterator[Readings | Arrivals]:
        rules, fields = self._rules, self._fields
        wanted = self._tags.split(items, batch)
        machine = items.labels(fields["machine"]).map(rules.machine)
        where = self._source.machine or "{machine}"
        detail = f"no id of 1 to {MAX_NAME_CHARS} characters is at machine = {where!r}"
        wanted = batch.require(items, wanted, machine.array(bool), Cause.NO_MACHINE, detail)
        good = items.labels(fields["quality"]).map(rules.is_good).array(bool)
        self._context.fallbacks["bad_quality"] += int((wanted & ~good).sum())
        heard = machine.take(wanted)
        last = np.full(len(heard.cells), -1)
        last[heard.at] = items.message[wanted]
        origins = zip(heard.cells, last.tolist(), strict=True)
        self._context.origins.note((name, batch.heard[at][0]) for name, at in origins if at >= 0)
        if self._narrow:
            yield self._single_values(items, batch, machine, wanted, good, now)
        elif self._source.max_age is not None:
            yield self._parts_of_rows(items, batch, machine, wanted, good, now)
        else:
            yield from map(
                rules.readings, self._readings(items, batch, machine, wanted & good, now)
            )

    def _objects(self, items: Items, batch: Batch, wanted: Flags) -> tuple[list[Fields], Flags]:
        """A flat copy of each wanted item's signals, and the items that have such an object."""
        found = items.field(self._fields["values"], objects=True)
        present = found.map(lambda cell: cell is not None).array(bool)
        detail = f"no object is at values = {self._source.values or '.'!r}"
        wanted = batch.require(items, wanted, present, Cause.NOT_AN_OBJECT, detail)
        rows: list[Fields] = found.take(wanted).tolist()
        own = Column.of(items.nodes).take(wanted).tolist()
        if dict in set(map(type, chain.from_iterable(map(dict.values, rows)))):
            flat = list(map(flatten, rows))
        else:
            flat = list(map(dict.copy, rows))
        for row, given, item in zip(flat, rows, own, strict=True):
            if given is item:
                for role in self._roles:
                    row.pop(role, None)
        return flat, wanted

    def _readings(
        self, items: Items, batch: Batch, machine: Column, wanted: Flags, now: float
    ) -> Iterator[Readings]:
        rows, wanted = self._objects(items, batch, wanted)
        for row, stamp in zip(rows, self._stamps(items).take(wanted).tolist(), strict=True):
            row[TIME] = stamp
        message: dict[int, int] = {}

        def refuse(_: str, row: Row, cause: Cause, detail: str) -> None:
            if not message:
                message.update(zip(map(id, rows), items.message[wanted].tolist(), strict=True))
            batch.refuse(message[id(row)], Refused(cause, detail))

        return self._tabulator.tabulate(machine.take(wanted).tolist(), rows, now, refuse)

    def _stamps(self, items: Items) -> Column:
        given = items.labels(self._fields["time"])
        return given.map(lambda cell: parse_number(cell) if type(cell) is int else cell)

    def _times(
        self, items: Items, batch: Batch, machine: Column, wanted: Flags, now: float
    ) -> tuple[Floats, Flags]:
        """Each item's time, NaN for its arrival; and the wanted ones whose stamp is no mistake."""
        clock, given = self._context.clock, self._stamps(items)
        time = self._tabulator.stamps(given, machine, now)
        unstamped = given.map(lambda cell: cell is None).array(bool) & clock.wall

        def complaint(item: int) -> str:
            return clock.complaint(given.cells[given.at[item]])

        timely = unstamped | ~np.isnan(time)
        return time, batch.require(items, wanted, timely, Cause.BAD_TIME, complaint)

    def _parts_of_rows(
        self, items: Items, batch: Batch, machine: Column, wanted: Flags, good: Flags, now: float
    ) -> Arrivals:
        """Readings as single values. A signal that is named with no good number ends its hold."""
        rules = self._rules
        time, wanted = self._times(items, batch, machine, wanted, now)
        rows, wanted = self._objects(items, batch, wanted)
        item: Ints = np.repeat(np.flatnonzero(wanted), np.fromiter(map(len, rows), np.int64))
        signal = Column.numbered(chain.from_iterable(rows)).map(rules.signal)
        cells = list(chain.from_iterable(map(dict.values, rows)))
        value: Floats = np.where(good[item], parse_numbers(cells, self._source.decimal), np.nan)
        named = signal.array(bool)
        telling = ~good
        telling[item[named & np.isfinite(value)]] = True
        batch.require(items, wanted, telling, Cause.NO_SIGNALS, "no field is a number")
        self._context.fallbacks["no_stamp"] += int((wanted & np.isnan(time)).sum())
        kept = named & rules.keeps(signal)
        item = item[kept]
        return rules.arrivals(machine.take(item), time[item], signal.take(kept), value[kept])

    def _single_values(
        self, items: Items, batch: Batch, machine: Column, wanted: Flags, good: Flags, now: float
    ) -> Arrivals:
        rules, source = self._rules, self._source
        signal = items.labels(self._fields["signal"]).map(rules.signal)
        wanted &= rules.keeps(signal)
        detail = f"no name is at signal = {source.signal or '{signal}'!r}"
        wanted = batch.require(items, wanted, signal.array(bool), Cause.BAD_TAG, detail)
        time, wanted = self._times(items, batch, machine, wanted, now)
        unstamped = np.isnan(time)

        found = items.field(self._fields["value"])
        value: Floats = np.where(good, parse_numbers(found.cells, source.decimal)[found.at], np.nan)
        telling = np.isfinite(value) | ~good
        for item in np.flatnonzero(~telling).tolist():  # null is a way to say "missing"
            absent = found.cells[found.at[item]] is None
            telling[item] = absent and batch.says_null(int(items.message[item]))
        telling = np.bincount(items.message, wanted & telling)[items.message] > 0
        detail = f"no number is at value = {source.value or '.'!r}"
        # Text in place of a number ends the signal's hold, unless it is no reading at all.
        stamped = wanted & (~unstamped | self._bare)
        wanted = batch.require(items, wanted, telling, Cause.NO_SIGNALS, detail) | stamped
        self._context.fallbacks["no_stamp"] += int((wanted & unstamped).sum())
        return rules.arrivals(
            machine.take(wanted), time[wanted], signal.take(wanted), value[wanted]
        )
