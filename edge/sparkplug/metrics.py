"""Reads Sparkplug metrics into columns of single values."""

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
from edge.decode.rejects import Cause, Refused
from edge.decode.source_rules import Context, Rules
from edge.sparkplug import payload as wire
from edge.sparkplug.bulk_parse import Columns
from edge.sparkplug.devices import Device, Registry, Slot

_INSTANT_MS = 0.001


@dataclass(slots=True)
class Message:
    """The one in hand, and what reading it has shown."""

    topic: bytes
    device: Device
    sent_ms: float
    birth: bool
    rated: bool  # whether any metric may have a quality
    strange: bool = False  # it has a metric that no birth defined
    problem: Refused | None = None  # the first


class Metrics:
    def __init__(self, registry: Registry, rules: Rules, context: Context) -> None:
        self._registry, self._rules, self._context = registry, rules, context
        self._is_good = lru_cache(rules.is_good)
        self._machines: set[str] = set()  # heard from since we started
        self._slots: list[Slot] = []
        self._stamps: list[float] = []
        self._values: list[float] = []
        self._historical: list[int] = []

    def read_columns(self, device: Device, sent: float, columns: Columns, payload: Any) -> bool:
        """Does what `read` would with unrated data, if each metric is known to hold a number."""
        keys, stamps, values = columns
        if keys != device.recent_keys:
            slots: list[Any] = list(map(device.slots.get, keys))
            if not (all(slots) and all(map(attrgetter("read"), slots))):
                return False
            device.standing()
            device.recent_keys, device.recent_slots = keys, slots
        device.last_ms, device.recent_stamps = sent, stamps or [sent] * len(keys)
        self._slots += device.recent_slots
        self._stamps += device.recent_stamps
        self._values += values or map(_value, device.recent_slots, payload.metrics)
        return True

    def read(self, message: Message, metrics: Iterable[wire.Metric], name: bytes = b"") -> None:
        """`name` is the full name of a template's member."""
        device, sent, birth, rated = message.device, message.sent_ms, message.birth, message.rated
        known, standing, device.last_ms = device.slots, device.standing(), sent
        slots, stamps, values = self._slots, self._stamps, self._values
        for metric in metrics:
            slot = known.get(name or metric.name or metric.alias)
            if not (slot or (slot := self._meet(message, metric, name))):
                continue
            if not slot.read:
                for member_name, member in wire.members(slot.name, metric):
                    self.read(message, [member], member_name)
                continue
            value = _value(slot, metric)
            if rated and not self._is_good(wire.quality(metric)):
                self._context.fallbacks["bad_quality"] += 1
                value = math.nan
            if (stamp := metric.timestamp or sent) > wire.LAST_MS:
                complaint = Refused(Cause.BAD_TIME, self._context.clock.complaint(stamp))
                message.problem = message.problem or complaint
                continue
            if metric.is_historical:
                self._historical.append(len(slots))
            else:
                # In a birth its own may be of a change long ago, but the value is current.
                standing[slot] = stamp = sent if birth else stamp
            slots.append(slot)
            stamps.append(stamp)
            values.append(value)

    def void(self, devices: Iterable[Device], before_ms: float = math.inf) -> None:
        """Ends what these devices' values say, just after they were last heard."""
        for device in devices:
            # Values may be stamped by a slower clock than messages, and one may be far ahead.
            standing = device.standing()
            last = min(max(standing.values(), default=0), device.last_ms)
            for slot, stamp in standing.items():
                self._blank(slot, min(max(stamp, last) + _INSTANT_MS, before_ms - _INSTANT_MS))
            standing.clear()

    def take(self) -> Arrivals | None:
        """All that has been read since the last time."""
        if not (count := len(self._slots)):
            return None
        slots, held = Column.numbered(self._slots), np.ones(count, bool)
        held[self._historical] = False
        time = self._context.clock.from_numbers(parse_numbers(self._stamps))
        machine, signal = slots.map(attrgetter("machine")), slots.map(attrgetter("signal"))
        value = parse_numbers(self._values)
        self._slots, self._stamps, self._values, self._historical = [], [], [], []
        return self._rules.arrivals(machine, time, signal, value, held)

    def _meet(self, message: Message, metric: wire.Metric, name: bytes) -> Slot | None:
        """A metric for the first time. Outside a birth, it must say enough of itself."""
        alias = metric.alias if metric.HasField("alias") and not name else None
        name, device = name or metric.name, message.device
        message.strange = not message.birth
        try:
            if not name or (message.strange and wire.sign_is_unknown(metric)):
                cause = Cause.UNKNOWN_METRIC if device.life_start else Cause.NO_BIRTH
                shown = f"{name.decode(errors='replace')!r:.80}" if name else f"alias {alias}"
                remedy = "the node must send its birth again, which rebirth = true asks for"
                raise Refused(cause, f"no birth that we heard defines {shown}; {remedy}")
            datatype = metric.datatype or wire.TEMPLATE * metric.HasField("template")
            slot = self._registry.define(device, name, alias, datatype)
        except Refused as refused:
            message.problem = message.problem or refused
            return None
        if not slot.read:
            return slot
        self._context.origins.note([(slot.machine, message.topic)])
        if slot.machine not in self._machines:
            # What was held before we started may have changed while we were away.
            if len(self._machines) < self._context.limits.machines:
                self._machines.add(slot.machine)
            sent = message.sent_ms
            current = 0 if message.birth or metric.is_historical else metric.timestamp
            self._blank(Slot(b"", slot.machine), min(current or sent, sent))
        return slot

    def _blank(self, slot: Slot, stamp: float) -> None:
        self._slots.append(slot)
        self._stamps.append(max(stamp, 0))
        self._values.append(math.nan)


def _value(slot: Any, metric: wire.Metric) -> float:
    return math.nan if metric.is_null else slot.read(metric) or wire.any_number(metric)
