"""Decodes one source's JSON by its mapping, into whole readings or into single values."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from operator import methodcaller

import numpy as np

from edge.arrays import Flags, Floats
from edge.config.section import zone_named
from edge.config.sources import Source
from edge.decode.batch import Batch, Heard
from edge.decode.columns import TIME, Fields, Tabulator, number, numbers
from edge.decode.documents import flatten, parse_batch
from edge.decode.items import Column, Items
from edge.decode.patterns import MAX_NAME_CHARS, Path, Pattern
from edge.decode.rejects import Cause, Refused
from edge.decode.rules import Context, Rules
from edge.engine.intake import Arrivals
from edge.readings import Readings

_MAX_TAGS = 100_000  # that are remembered; then they are split anew
_FIELDS = ("machine", "time", "values", "signal", "value", "tag", "quality")


class Mapping:
    def __init__(self, source: Source, context: Context) -> None:
        zone = zone_named(source.timezone) if source.timezone else context.clock.zone
        self._context = context = replace(context, clock=replace(context.clock, zone=zone))
        self._source, self._rules = source, Rules(source, context)
        self.pattern, self._routes, self._narrow = source.pattern, source.routes, source.narrow
        self._fields = fields = {key: source.fields(key) for key in _FIELDS}
        self._tags = source.tags
        self._split = _Splits(self._tags).__getitem__
        self._bare = fields["value"] == self._routes == [Path(0, ())]
        # Where the signals are the item itself, these keys of it are something else.
        roles = (f for key in ("machine", "time", "tag", "quality") for f in fields[key])
        self._roles = {f.steps for f in roles if isinstance(f, Path) and not f.up}
        self._tabulator = Tabulator(
            context.clock, context.limits.signals, context.expected, context.fallbacks
        )
        self.heard: list[Heard] = []  # the decoder adds a batch's messages to these two
        self.payloads: list[bytes] = []

    def decode(self, now: float) -> Iterator[Readings | Arrivals]:
        batch = Batch(self.heard, self.payloads, self._context.on_reject)
        self.heard, self.payloads = [], []
        nodes, message = parse_batch(batch.payloads, self._bare, batch.refuse)
        captured = [batch.heard[place][1] for place in message.tolist()]
        captures = {
            name: Column.numbered(map(methodcaller("get", name), captured))
            for name in self.pattern.names
        }
        left = np.arange(len(nodes))
        for route in self._routes:
            taken = {name: column.take(left) for name, column in captures.items()}
            items = Items(Column(nodes, left).tolist(), message[left], taken).each(route)
            if items.nodes:
                yield from self._decode_items(items, batch, now)
            left = left[~np.isin(message[left], items.message)]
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
        wanted = self._split_tags(items, batch)
        machine = items.labels(fields["machine"]).map(rules.machine)
        where = self._source.machine or "{machine}"
        detail = f"no id of 1 to {MAX_NAME_CHARS} characters is at machine = {where!r}"
        wanted = batch.require(items, wanted, machine.array(bool), Cause.NO_MACHINE, detail)
        good = items.labels(fields["quality"]).map(rules.is_good).array(bool)
        self._context.fallbacks["bad_quality"] += int((wanted & ~good).sum())
        if self._narrow:
            yield self._single_values(items, batch, machine, wanted, good, now)
            return
        # With a hold, a reading of bad quality must still end what is held.
        joined = self._source.max_age is not None
        for kept, blank in ((wanted & good, False), (wanted & ~good & joined, True)):
            for readings in self._readings(items, batch, machine, kept, now) if kept.any() else ():
                if blank:
                    readings.values[:] = np.nan
                yield self._scatter(readings) if joined else rules.readings(readings)

    def _split_tags(self, items: Items, batch: Batch) -> Flags:
        """Adds what the tag pattern captures. Marks the items that are still wanted."""
        if not self._tags:
            return np.ones(len(items.nodes), bool)
        tag = items.labels(self._fields["tag"])
        parts = tag.map(self._split)
        items.captures |= {name: parts.map(methodcaller("get", name)) for name in self._tags.names}

        def detail(item: int) -> str:
            pattern = self._source.tag_pattern
            return f"the tag {tag.cells[tag.at[item]]!r:.80} does not fit {pattern}"

        wanted = self._rules.keeps(tag)
        return batch.require(items, wanted, parts.map(bool).array(bool), Cause.BAD_TAG, detail)

    def _readings(
        self, items: Items, batch: Batch, machine: Column, wanted: Flags, now: float
    ) -> Iterator[Readings]:
        found = items.field(self._fields["values"], objects=True)
        present = found.map(lambda cell: cell is not None).array(bool)
        detail = f"no object is at values = {self._source.values or '.'!r}"
        wanted = batch.require(items, wanted, present, Cause.NOT_AN_OBJECT, detail)
        stamps = self._stamps(items).take(wanted).tolist()
        rows: list[Fields] = found.take(wanted).tolist()
        own = Column.of(items.nodes).take(wanted).tolist()
        if dict in set(map(type, chain.from_iterable(map(dict.values, rows)))):
            flat = list(map(flatten, rows))
        else:
            flat = list(map(dict.copy, rows))
        roles = [".".join(map(str, steps)) for steps in self._roles]
        for row, given, item, stamp in zip(flat, rows, own, stamps, strict=True):
            if given is item:
                for role in roles:
                    row.pop(role, None)
            row[TIME] = stamp
        message: dict[int, int] = {}

        def refuse(_: str, row: Fields, cause: Cause, detail: str) -> None:
            if not message:
                message.update(zip(map(id, flat), items.message[wanted].tolist(), strict=True))
            batch.refuse(message[id(row)], Refused(cause, detail))

        return self._tabulator.tabulate(machine.take(wanted).tolist(), flat, now, refuse)

    def _stamps(self, items: Items) -> Column:
        given = items.labels(self._fields["time"])
        return given.map(lambda cell: number(cell) if type(cell) is int else cell)

    def _scatter(self, readings: Readings) -> Arrivals:
        """Readings that are only part of a row. All NaN means that each signal went bad."""
        present = ~np.isnan(readings.values)
        present[~present.any(axis=1)] = True
        present[:, [self._rules.ignores(name) for name in readings.signals]] = False
        row, column = np.nonzero(present)
        machine = Column(readings.names, readings.machine[row])
        signal = Column(list(readings.signals), column)
        return self._rules.arrivals(machine, readings.time[row], signal, readings.values[present])

    def _single_values(
        self, items: Items, batch: Batch, machine: Column, wanted: Flags, good: Flags, now: float
    ) -> Arrivals:
        rules, clock, source = self._rules, self._context.clock, self._source
        signal = items.labels(self._fields["signal"]).map(rules.signal)
        wanted &= rules.keeps(signal)
        detail = f"no name is at signal = {source.signal or '{signal}'!r}"
        wanted = batch.require(items, wanted, signal.array(bool), Cause.BAD_TAG, detail)

        given = self._stamps(items)
        time = self._tabulator.stamps(given, machine, now)
        unstamped = given.map(lambda cell: cell is None).array(bool) & clock.wall

        def complaint(item: int) -> str:
            return clock.complaint(given.cells[given.at[item]])

        timely = unstamped | ~np.isnan(time)
        wanted = batch.require(items, wanted, timely, Cause.BAD_TIME, complaint)

        found = items.field(self._fields["value"])
        value: Floats = np.where(good, numbers(found.cells)[found.at], np.nan)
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


class _Splits(dict[object, dict[str, str]]):
    """What the pattern captures of each tag. Nothing, if it does not fit."""

    def __init__(self, pattern: Pattern | None) -> None:
        self._pattern = pattern

    def __missing__(self, tag: object) -> dict[str, str]:
        if len(self) >= _MAX_TAGS:
            self.clear()
        parts = self._pattern.match(tag) if self._pattern else None
        return self.setdefault(tag, parts) if parts else {}
