"""Follows Sparkplug's births, data and deaths, and turns their metrics into single values."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from edge.assemble.buffer import Arrivals
from edge.config.sources import Source
from edge.core.errors import UserError
from edge.core.patterns import MAX_MATCHED_CHARS
from edge.core.values import parse_numbers
from edge.decode.dictionary_column import Column
from edge.decode.rejects import Cause, Reject, RejectError
from edge.decode.source_rules import DecodeContext, SourceRules
from edge.mqtt.inbox import Withheld
from edge.sparkplug import wire_format
from edge.sparkplug.devices import Device, DeviceRegistry, MetricSlot
from edge.sparkplug.wire_format import LAST_MS, QUALITY, Metric, MetricColumns, parse_group

_KINDS = ("BIRTH", "DATA", "DEATH")
_GROUP_SIZE = 64  # payloads that are parsed in one call
_INSTANT_MS = 0.001


class Host:
    def __init__(self, source: Source, context: DecodeContext) -> None:
        if not context.clock.wall:
            raise UserError(
                f"the source {source.topic} is Sparkplug, which has wall time, but the model's "
                "clock is a counter; train on dated history"
            )
        self.source, self.pattern, self._context = source, source.pattern, context
        rules = SourceRules(source, context)
        self._registry = DeviceRegistry(source, rules, 2 * context.limits.machines)
        self._metrics = MetricReader(self._registry, rules, context)
        self.needs_rebirth: dict[tuple[str, str], None] = {}  # nodes, oldest first

    def decode(
        self, messages: Iterable[tuple[bytes, bytes | Withheld]], now: float
    ) -> Iterator[Arrivals]:
        rest, now_ms = iter(messages), now * 1000
        while group := list(islice(rest, _GROUP_SIZE)):
            topics, contents = zip(*group, strict=True)
            each = zip(topics, contents, *parse_group(contents), strict=True)
            for topic, content, payload, columns in each:
                try:
                    self._read_message(topic, content, payload, columns, now_ms)
                except RejectError as why:
                    shown = content[:100].hex().encode() if isinstance(content, bytes) else b""
                    self._context.on_reject(Reject.of(topic, shown, why.cause, why.detail))
        if arrivals := self._metrics.take():
            yield arrivals

    def _read_message(
        self,
        topic: bytes,
        content: bytes | Withheld,
        payload: Any,
        columns: MetricColumns | None,
        now_ms: float,
    ) -> None:
        """Reads what it can of a message, and then raises if any of it was unusable."""
        if not (address := _parse_topic(topic)):
            return
        if not isinstance(content, bytes):
            if content is Withheld.TOO_LARGE:
                raise RejectError.too_large(self._context.limits.payload_bytes)
            self._context.fallbacks["retained"] += 1
            return
        if payload is None:
            raise RejectError(Cause.NOT_SPARKPLUG, "it is not a Sparkplug B payload")
        if (sent := payload.timestamp or now_ms) > LAST_MS:
            raise RejectError(Cause.BAD_TIME, self._context.clock.complaint(sent))
        key, kind, name = address
        seq = payload.seq or (0 if payload.HasField("seq") else None)
        if kind == "DATA" or name is not None:
            self._check_sequence(key, seq)
        if kind == "DEATH":
            return self._on_death(key, name, payload)
        if birth := kind == "BIRTH":
            self._metrics.invalidate(self._registry.remove(key, name), before_ms=sent)
        node, device = self._registry.device(key, name)
        node.seq, device.birth_heard = seq, device.birth_heard or birth
        if birth and name is None:
            node.bd_seq = _bd_seq(payload)
            self.needs_rebirth.pop(key, None)
        has_quality = QUALITY in content
        usual = not (birth or has_quality)
        if usual and columns and self._metrics.read_columns(device, sent, columns, payload):
            return
        message = MessageState(topic, device, sent, birth, has_quality)
        self._metrics.read(message, payload.metrics)
        if message.has_undefined:
            self._flag_for_rebirth(key)
        if message.problem:
            raise message.problem

    def _check_sequence(self, key: tuple[str, str], seq: int | None) -> None:
        if node := self._registry.nodes.get(key):
            if node.seq is not None and seq is not None and (seq - node.seq) % 256 > 1:
                # The lost message may have changed any value, so none can be held any longer.
                self._context.fallbacks["sequence_gap"] += 1
                self._metrics.invalidate(node.devices.values())
                self._flag_for_rebirth(key)
            node.seq = seq

    def _on_death(self, key: tuple[str, str], name: str | None, payload: Any) -> None:
        if name is None:
            # The will of an old connection may come after the birth of a new one.
            node = self._registry.nodes.get(key)
            if node and node.bd_seq is not None and _bd_seq(payload) not in (None, node.bd_seq):
                return
            self.needs_rebirth.pop(key, None)
        self._metrics.invalidate(self._registry.remove(key, name))

    def _flag_for_rebirth(self, key: tuple[str, str]) -> None:
        if self.source.rebirth and len(self.needs_rebirth) < self._context.limits.machines:
            self.needs_rebirth[key] = None


@lru_cache(maxsize=65_536)
def _parse_topic(topic: bytes) -> tuple[tuple[str, str], str, str | None] | None:
    """The node, the kind of message and the device. None for commands and hosts' states."""
    _, *levels = topic.decode(errors="replace").split("/")
    if len(topic) > MAX_MATCHED_CHARS:
        raise RejectError(Cause.BAD_TOPIC, f"it is over {MAX_MATCHED_CHARS} bytes")
    if levels[:1] == ["STATE"] or levels[1:2] in (["NCMD"], ["DCMD"]):
        return None
    if len(levels) in (3, 4):
        group, kind, node, *device = levels
        if kind[:1] == ("D" if device else "N") and kind[1:] in _KINDS:
            return (group, node), kind[1:], device[0] if device else None
    raise RejectError(Cause.BAD_TOPIC, "expected spBv1.0/GROUP/TYPE/NODE, and /DEVICE for a D type")


def _bd_seq(payload: Any) -> float | None:
    return next((wire_format.any_number(m) for m in payload.metrics if m.name == b"bdSeq"), None)


@dataclass(slots=True)
class MessageState:
    """The message being read, and the problems found in it so far."""

    topic: bytes
    device: Device
    sent_ms: float
    birth: bool
    has_quality: bool  # false only if no metric has one
    has_undefined: bool = False  # no birth defined one of its metrics
    problem: RejectError | None = None  # the first


class MetricReader:
    """Gathers the values in messages' metrics, until `take` hands them over as one batch."""

    def __init__(
        self, registry: DeviceRegistry, rules: SourceRules, context: DecodeContext
    ) -> None:
        self._registry, self._rules, self._context = registry, rules, context
        self._is_good = lru_cache(rules.is_good)
        self._machines: set[str] = set()  # heard from since we started
        self._slots: list[MetricSlot] = []
        self._stamps: list[float] = []
        self._values: list[float] = []
        self._historical: list[int] = []

    def read_columns(
        self, device: Device, sent: float, columns: MetricColumns, payload: Any
    ) -> bool:
        """The fast path of `read`, for data with no quality. False unless all are known numbers."""
        keys, stamps, values = columns
        if keys != device.recent_keys:
            slots: list[Any] = list(map(device.slots.get, keys))
            if not (all(slots) and all(map(attrgetter("read"), slots))):
                return False
            device.held_stamps()
            device.recent_keys, device.recent_slots = keys, slots
        device.last_ms, device.recent_stamps = sent, stamps or [sent] * len(keys)
        self._slots += device.recent_slots
        self._stamps += device.recent_stamps
        self._values += values or map(_value, device.recent_slots, payload.metrics)
        return True

    def read(self, message: MessageState, metrics: Iterable[Metric], name: bytes = b"") -> None:
        """`name` is the full name of a template's member."""
        device, sent = message.device, message.sent_ms
        birth, has_quality = message.birth, message.has_quality
        known, held_stamps, device.last_ms = device.slots, device.held_stamps(), sent
        slots, stamps, values = self._slots, self._stamps, self._values
        for metric in metrics:
            slot = known.get(name or metric.name or metric.alias)
            if not (slot or (slot := self._define(message, metric, name))):
                continue
            if not slot.read:
                for member_name, member in wire_format.members(slot.name, metric):
                    self.read(message, [member], member_name)
                continue
            value = _value(slot, metric)
            if has_quality and not self._is_good(wire_format.quality(metric)):
                self._context.fallbacks["bad_quality"] += 1
                value = math.nan
            if (stamp := metric.timestamp or sent) > LAST_MS:
                complaint = RejectError(Cause.BAD_TIME, self._context.clock.complaint(stamp))
                message.problem = message.problem or complaint
                continue
            if metric.is_historical:
                self._historical.append(len(slots))
            else:
                # In a birth, a metric's stamp may be of an old change, but its value is current.
                held_stamps[slot] = stamp = sent if birth else stamp
            slots.append(slot)
            stamps.append(stamp)
            values.append(value)

    def invalidate(self, devices: Iterable[Device], before_ms: float = math.inf) -> None:
        """Makes these devices' held values missing, from just after they were last heard."""
        for device in devices:
            # Values may be stamped by a slower clock than messages, and one may be far ahead.
            held_stamps = device.held_stamps()
            last = min(max(held_stamps.values(), default=0), device.last_ms)
            for slot, stamp in held_stamps.items():
                just_after = max(stamp, last) + _INSTANT_MS
                self._add_missing(slot, min(just_after, before_ms - _INSTANT_MS))
            held_stamps.clear()

    def take(self) -> Arrivals | None:
        """Removes and returns the values read since the last call."""
        if not (count := len(self._slots)):
            return None
        slots, held = Column.numbered(self._slots), np.ones(count, bool)
        held[self._historical] = False
        time = self._context.clock.from_numbers(parse_numbers(self._stamps))
        machine, signal = slots.map(attrgetter("machine")), slots.map(attrgetter("signal"))
        value = parse_numbers(self._values)
        self._slots, self._stamps, self._values, self._historical = [], [], [], []
        return self._rules.arrivals(machine, time, signal, value, held)

    def _define(self, message: MessageState, metric: Metric, name: bytes) -> MetricSlot | None:
        """Registers a new metric. Outside a birth it needs a name, and an integer its type."""
        alias = metric.alias if metric.HasField("alias") and not name else None
        name, device = name or metric.name, message.device
        message.has_undefined = not message.birth
        try:
            if not name or (message.has_undefined and wire_format.sign_is_unknown(metric)):
                cause = Cause.UNKNOWN_METRIC if device.birth_heard else Cause.NO_BIRTH
                shown = f"{name.decode(errors='replace')!r:.80}" if name else f"alias {alias}"
                remedy = "the node must send its birth again, which rebirth = true asks for"
                raise RejectError(cause, f"no birth that we heard defines {shown}; {remedy}")
            datatype = metric.datatype or wire_format.TEMPLATE * metric.HasField("template")
            slot = self._registry.define(device, name, alias, datatype)
        except RejectError as refused:
            message.problem = message.problem or refused
            return None
        if not slot.read:
            return slot
        self._rules.reader.note_unit(str(slot.signal), wire_format.unit(metric))
        self._context.last_topics.remember([(slot.machine, message.topic)])
        if slot.machine not in self._machines:
            # What was held before we started may have changed while we were away.
            if len(self._machines) < self._context.limits.machines:
                self._machines.add(slot.machine)
            sent = message.sent_ms
            current = 0 if message.birth or metric.is_historical else metric.timestamp
            self._add_missing(MetricSlot(b"", slot.machine), min(current or sent, sent))
        return slot

    def _add_missing(self, slot: MetricSlot, stamp: float) -> None:
        self._slots.append(slot)
        self._stamps.append(max(stamp, 0))
        self._values.append(math.nan)


def _value(slot: Any, metric: Metric) -> float:
    return math.nan if metric.is_null else slot.read(metric) or wire_format.any_number(metric)
