"""Sorts a batch of messages into readings, events and rejects. A bad one costs no good one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from edge.clock import Clock
from edge.config.config import Config
from edge.decode.batch import Heard
from edge.decode.columns import Expected, Fields, Tabulator
from edge.decode.documents import parse_document
from edge.decode.mapping import Mapping
from edge.decode.rejects import Cause, Refused, Reject
from edge.decode.rules import Context
from edge.engine.intake import Arrivals
from edge.events import Event, parse_event
from edge.mqtt import topics
from edge.mqtt.inbox import Withheld
from edge.readings import Readings

_Flat = dict[str, float | str | bool | None]
_decode_flat: Callable[[Any], Any] = msgspec.json.Decoder(_Flat | list[_Flat]).decode
_MAX_REF_CHARS = 100
_MAX_MAPPED_TOPICS = 200_000  # that are remembered; then they are matched anew


class Report(NamedTuple):
    machine: str
    ref: str | None  # the sender wants a receipt that quotes this
    event: Event | None
    problem: str | None = None


@dataclass(slots=True)
class _Plain:
    """A batch's plain readings. Which topic each came on is worked out only for a refusal."""

    topics: Sequence[bytes] = ()
    machines: list[str] = field(default_factory=list)
    rows: list[Fields] = field(default_factory=list)
    # A message is one row. For each that may not be, this has where its rows start and end.
    spans: list[tuple[int, int]] = field(default_factory=list)
    topic_of_row: dict[int, bytes] = field(default_factory=dict)
    topic_of_machine: dict[str, bytes] = field(default_factory=dict)

    def traced(self) -> "_Plain":
        if self.rows and not self.topic_of_row:
            sizes, done = list[int](), 0
            for start, end in (*self.spans, (len(self.rows), len(self.rows))):
                sizes += [1] * (start - done) + [end - start]
                done = end
            each = [t for t, size in zip(self.topics, sizes, strict=False) for _ in range(size)]
            self.topic_of_row = dict(zip(map(id, self.rows), each, strict=True))
            self.topic_of_machine = dict(zip(self.machines, each, strict=True))
        return self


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
        self._plain = _Plain()

    def decode(
        self, heard_on: Sequence[bytes], payloads: Sequence[bytes | Withheld], now: float
    ) -> tuple[Iterator[Readings | Arrivals], list[Report]]:
        self._plain = _Plain(heard_on)
        machines, rows, spans = self._plain.machines, self._plain.rows, self._plain.spans
        reports: list[Report] = []
        known, mapped = self._machines, self._mapped
        # The only Python that runs per message. Anything unusual falls to `_examine`.
        for topic, payload in zip(heard_on, payloads, strict=True):
            try:
                machine, row = known[topic], _decode_flat(payload)
            except (KeyError, TypeError, ValueError, msgspec.DecodeError):
                row = None
            if type(row) is dict:
                machines.append(machine)
                rows.append(row)
                continue
            start = len(rows)
            if row:
                machines += [machine] * len(row)
                rows += row
            elif (route := mapped.get(topic)) and type(payload) is bytes:
                route[0].heard.append(route[1])
                route[0].payloads.append(payload)
            else:
                try:
                    self._examine(topic, payload, machines, rows, reports)
                except Refused as refused:
                    shown = payload if isinstance(payload, bytes) else b""
                    self._on_reject(Reject.of(topic, shown, refused.cause, refused.detail))
            spans.append((start, len(rows)))
        plain = self._tabulator.tabulate(machines, rows, now, self.refuse)
        return chain(plain, *(m.decode(now) for m in self._mappings if m.payloads)), reports

    def refuse(self, machine: str, fields: Any, cause: Cause, detail: str) -> None:
        """Reports one item of a message, which has been parsed already."""
        if cause is Cause.BAD_EVENT:
            topic = topics.fill(self._config.topics.events, machine=machine).encode()
        else:
            plain = self._plain.traced()
            topic = (
                plain.topic_of_row.get(id(fields))
                or plain.topic_of_machine.get(machine)
                or self.context.origins.get(machine, b"")
            )
        self._on_reject(Reject.of(topic, msgspec.json.encode(fields), cause, detail))

    def _examine(
        self,
        topic: bytes,
        payload: bytes | Withheld,
        machines: list[str],
        rows: list[Fields],
        reports: list[Report],
    ) -> None:
        if payload is Withheld.RETAINED:
            self._fallbacks["retained"] += 1
            return
        if payload is Withheld.TOO_LARGE:
            raise Refused.too_large(self._config.limits.payload_bytes)
        if self._pass_to_a_source(topic, payload):
            return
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

    def _pass_to_a_source(self, topic: bytes, payload: bytes) -> bool:
        for mapping in self._mappings:
            captures = mapping.pattern.match(topic.decode(errors="replace"))
            if captures is not None:
                if len(self._mapped) >= _MAX_MAPPED_TOPICS:
                    self._mapped.clear()
                heard = topic, {name: unquote(text) for name, text in captures.items()}
                self._mapped[topic] = mapping, heard
                mapping.heard.append(heard)
                mapping.payloads.append(payload)
                return True
        return False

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
