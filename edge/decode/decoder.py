"""Sorts a batch of messages into readings, events and rejects. A bad one costs no good one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, count, repeat
from operator import is_
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from edge.assemble.buffer import Arrivals
from edge.config.config import Config
from edge.core import topics
from edge.core.clock import Clock
from edge.core.events import Event, parse_event
from edge.core.readings import Readings
from edge.decode.batch import Heard
from edge.decode.json_parse import parse_document
from edge.decode.mapping import Mapping
from edge.decode.plain import Plain
from edge.decode.rejects import Cause, Refused, Reject
from edge.decode.schema_inference import for_readings, parse_flat
from edge.decode.source_rules import Context
from edge.decode.to_readings import Expected, Tabulator
from edge.decode.typed_records import Fields, Parser, Record, Row
from edge.mqtt.inbox import Withheld

_MAX_REF_CHARS = 100
_MAX_MAPPED_TOPICS = 200_000  # that are remembered; then they are matched anew


class Report(NamedTuple):
    machine: str
    ref: str | None  # the sender wants a receipt that quotes this
    event: Event | None
    problem: str | None = None


class Decoder:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        expected: Expected,
        on_reject: Callable[[Reject], None],
        fallbacks: Counter[str],
    ) -> None:
        self._config, self._clock = config, clock
        self._on_reject, self._fallbacks = on_reject, fallbacks
        self.context = Context(clock, config.limits, expected, on_reject, fallbacks)
        self._tabulator = Tabulator(clock, config.limits.signals, expected, fallbacks)
        self._mappings = [Mapping(s, self.context) for s in config.sources if not s.sparkplug]
        self._mapped: dict[bytes, tuple[Mapping, Heard]] = {}
        self._machines: dict[bytes, str] = {}  # by topic of readings
        self._parser, self._plain = (
            Parser(parse_flat, partial(for_readings, config.limits.signals)),
            Plain(),
        )

    def decode(
        self, heard_on: Sequence[bytes], payloads: Sequence[bytes | Withheld], now: float
    ) -> tuple[Iterator[Readings | Arrivals], list[Report]]:
        if self._mappings:
            heard_on, payloads = self._pass_to_sources(heard_on, payloads)
        self._plain = plain = Plain(heard_on, payloads)
        machines, rows = plain.machines, plain.rows
        reports: list[Report] = []
        known: list[Any] = list(map(self._machines.get, heard_on))
        parsed, failed = self._parser.parse(payloads)
        # No Python runs for a message that is one flat object, on a topic heard before.
        done = 0
        for place in sorted(
            {*failed, *_places(None, known), *_places(list, list(map(type, parsed)))}
        ):
            machines += known[done:place]
            rows += parsed[done:place]
            topic, payload, start, done = heard_on[place], payloads[place], len(rows), place + 1
            if (found := parsed[place]) and (machine := self._machines.get(topic)):
                rows += found if type(found) is list else [found]
                machines += [machine] * (len(rows) - start)
            else:
                try:
                    self._examine(topic, payload, machines, rows, reports)
                except Refused as refused:
                    shown = payload if isinstance(payload, bytes) else b""
                    self._on_reject(Reject.of(topic, shown, refused.cause, refused.detail))
            plain.sizes[place] = len(rows) - start
        machines += known[done:]
        rows += parsed[done:]
        tables = self._tabulator.tabulate(machines, rows, now, self.refuse)
        return chain(tables, *(m.decode(now) for m in self._mappings if m.payloads)), reports

    def refuse(self, machine: str, fields: Any, cause: Cause, detail: str) -> None:
        """Reports one item of a message, which has been parsed already."""
        if cause is Cause.BAD_EVENT:
            topic = topics.fill(self._config.topics.events, machine=machine).encode()
        elif (message := self._plain.message(machine, fields)) is None:
            topic = self.context.origins.get(machine, b"")
        else:
            topic = self._plain.topics[message]
            if isinstance(fields, Record):
                fields = self._plain.as_sent(fields)
        self._on_reject(Reject.of(topic, msgspec.json.encode(fields), cause, detail))

    def _examine(
        self,
        topic: bytes,
        payload: bytes | Withheld,
        machines: list[str],
        rows: list[Row],
        reports: list[Report],
    ) -> None:
        if payload is Withheld.RETAINED:
            self._fallbacks["retained"] += 1
            return
        if payload is Withheld.TOO_LARGE:
            raise Refused.too_large(self._config.limits.payload_bytes)
        machine, is_event = self._route(topic)
        for item in parse_document(payload):
            if not isinstance(item, dict):
                detail = "expected an object, or an array of objects"
                self._on_reject(Reject.of(topic, payload, Cause.NOT_AN_OBJECT, detail))
            elif is_event:
                reports.append(self._report(machine, item))
            else:
                machines.append(machine)
                rows.append(item)

    def _pass_to_sources(
        self, heard_on: Sequence[bytes], payloads: Sequence[bytes | Withheld]
    ) -> tuple[list[bytes], list[bytes | Withheld]]:
        """Returns the messages that no source takes."""
        left: tuple[list[bytes], list[bytes | Withheld]] = [], []
        mapped, plain = self._mapped, self._machines
        for topic, payload in zip(heard_on, payloads, strict=True):
            route = mapped.get(topic) or (topic not in plain and self._source_of(topic))
            if route and type(payload) is bytes:
                route[0].heard.append(route[1])
                route[0].payloads.append(payload)
            else:
                left[0].append(topic)
                left[1].append(payload)
        return left

    def _source_of(self, topic: bytes) -> tuple[Mapping, Heard] | None:
        for mapping in self._mappings:
            captures = mapping.pattern.match(topic.decode(errors="replace"))
            if captures is not None:
                if len(self._mapped) >= _MAX_MAPPED_TOPICS:
                    self._mapped.clear()
                heard = topic, {name: unquote(text) for name, text in captures.items()}
                return self._mapped.setdefault(topic, (mapping, heard))
        return None

    def _report(self, machine: str, fields: Fields) -> Report:
        ref = None if fields.get("ref") is None else str(fields["ref"])[:_MAX_REF_CHARS]
        try:
            return Report(machine, ref, parse_event(machine, fields, self._clock))
        except ValueError as error:
            self.refuse(machine, fields, Cause.BAD_EVENT, str(error))
            return Report(machine, ref, None, str(error))

    def _route(self, topic: bytes) -> tuple[str, bool]:
        if machine := self._machines.get(topic):
            return machine, False
        patterns = self._config.topics
        for pattern in (*patterns.reading_patterns, patterns.events):
            try:
                machine = topics.machine_in(pattern, topic.decode())
            except UnicodeDecodeError:
                raise Refused(Cause.BAD_TOPIC, "the machine id is not UTF-8") from None
            if machine is None:
                continue
            if not 0 < len(machine) <= topics.MAX_ID_CHARS:
                detail = f"a machine id has 1 to {topics.MAX_ID_CHARS} characters"
                raise Refused(Cause.BAD_TOPIC, detail)
            is_event = pattern == patterns.events
            if not is_event and len(topic) < 4 * topics.MAX_ID_CHARS:
                if len(self._machines) >= 2 * self._config.limits.machines:
                    self._machines.clear()
                self._machines[topic] = machine
            return machine, is_event
        raise Refused(Cause.BAD_TOPIC, "it fits no configured topic")


def _places(odd: object, column: list[Any]) -> Iterable[int]:
    return compress(count(), map(is_, column, repeat(odd))) if odd in set(column) else ()
