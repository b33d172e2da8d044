"""Turns the metrics in Sparkplug's messages into single values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from edge.assemble.buffer import Arrivals
from edge.core.values import parse_numbers
from edge.decode.dictionary_column import Column
from edge.decode.rejects import Cause, RejectError
from edge.decode.source_rules import DecodeContext, SourceRules
from edge.sparkplug import wire_format
from edge.sparkplug.devices import Device, DeviceRegistry, MetricKey, MetricSlot
from edge.sparkplug.wire_format import LAST_MS, Metric, MetricColumns

_INSTANT_MS = 0.001


@dataclass(slots=True)
class MessageState:
    """The message being read, and the problems found in it so far."""

    topic: bytes
    device: Device
    sent_ms: float
    birth: bool
    has_quality: bool  # false only if no metric has one
    has_undefined: bool = False  # no birth defined one of its metrics
    unreadable: str | None = None  # the first of those that cannot be read without one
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

    def __len__(self) -> int:
        return len(self._slots)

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
        self._values += values or map(_value, device.recent_slots, payload.metrics, strict=False)
        return True

    def read(self, message: MessageState, metrics: Iterable[Metric], within: bytes = b"") -> None:
        """For a template's members, `within` is its name and a slash."""
        device, sent = message.device, message.sent_ms
        birth, has_quality = message.birth, message.has_quality
        known, held_stamps, device.last_ms = device.slots, device.held_stamps(), sent
        slots, stamps, values = self._slots, self._stamps, self._values
        for metric in metrics:
            slot = known.get(_member_key(within, metric) if within else metric.name or metric.alias)
            if not (slot or (slot := self._define(message, metric, within))):
                continue
            if not slot.read:
                if members := wire_format.members(metric):
                    self.read(message, members, slot.name + b"/")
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

    def _define(self, message: MessageState, metric: Metric, within: bytes) -> MetricSlot | None:
        """Registers a new metric. Outside a birth it needs a name, and an integer its type."""
        name, message.has_undefined = metric.name and within + metric.name, not message.birth
        if not name or (message.has_undefined and wire_format.sign_is_unknown(metric)):
            shown = f"{name.decode(errors='replace')!r:.80}" if name else f"alias {metric.alias}"
            message.unreadable = message.unreadable or shown
            return None
        alias = (within, metric.alias) if within else metric.alias
        datatype = metric.datatype or wire_format.TEMPLATE * metric.HasField("template")
        try:
            slot = self._registry.define(
                message.device, name, alias if metric.HasField("alias") else None, datatype
            )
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


def _member_key(within: bytes, member: Metric) -> MetricKey:
    """Instances of one template may give their members the same aliases."""
    return within + member.name if member.name else (within, member.alias)


def _value(slot: Any, metric: Metric) -> float:
    return math.nan if metric.is_null else slot.read(metric) or wire_format.any_number(metric)
