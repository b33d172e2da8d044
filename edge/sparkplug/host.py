"""Follows births, data and deaths, and turns them into single values. It does no I/O."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from edge.config.sources import Source
from edge.decode.items import Column
from edge.decode.patterns import MAX_MATCHED_CHARS
from edge.decode.rejects import Cause, Refused, Reject
from edge.decode.rules import Context, Rules
from edge.engine.intake import Arrivals
from edge.errors import UserError
from edge.mqtt.inbox import Withheld
from edge.sparkplug import wire
from edge.sparkplug.devices import Device, Node, Registry, Slot

_INSTANT_MS = 0.001
_LAST_MS = 1e14  # the year 5138
_KINDS = ("BIRTH", "DATA", "DEATH")


class Host:
    def __init__(self, source: Source, context: Context) -> None:
        if not context.clock.wall:
            raise UserError(
                f"the source {source.topic} is Sparkplug, which has wall time, but the model's "
                "clock is a counter; train on dated history"
            )
        self.source, self.pattern, self._context = source, source.pattern, context
        self._rules = Rules(source, context)
        self._registry = Registry(source, self._rules, 2 * context.limits.machines)
        self._parse, self._is_good = wire.payload_class().FromString, lru_cache(self._rules.is_good)
        self._machines: set[str] = set()  # heard from since we started
        self.lost: dict[tuple[str, str], None] = {}  # nodes that a rebirth would mend, oldest first
        self._slots: list[Slot] = []
        self._stamps: list[float] = []
        self._values: list[float] = []
        self._historical: list[int] = []
        self._problem: Refused | None = None  # the first, of the message in hand

    def decode(
        self, messages: Iterable[tuple[bytes, bytes | Withheld]], now: float
    ) -> Iterator[Arrivals]:
        for topic, payload in messages:
            self._problem = None
            try:
                self._hear(topic, payload, now * 1000)
            except Refused as refused:
                self._problem = refused
            if why := self._problem:
                shown = payload[:100].hex().encode() if isinstance(payload, bytes) else b""
                self._context.on_reject(Reject.of(topic, shown, why.cause, why.detail))
        if self._slots:
            slots, held = Column.of(self._slots).distinct(), np.ones(len(self._slots), bool)
            held[self._historical] = False
            time = self._context.clock.from_numbers(np.array(self._stamps, float))
            machine, signal = slots.map(attrgetter("machine")), slots.map(attrgetter("signal"))
            value = np.array(self._values, float)
            self._slots, self._stamps, self._values, self._historical = [], [], [], []
            yield self._rules.arrivals(machine, time, signal, value, held)

    def _hear(self, topic: bytes, content: bytes | Withheld, now_ms: float) -> None:
        if not (address := _address(topic[: MAX_MATCHED_CHARS + 1])):
            return
        key, kind, name = address
        if content is Withheld.RETAINED:
            self._context.fallbacks["retained"] += 1
            return
        if content is Withheld.TOO_LARGE:
            raise Refused.too_large(self._context.limits.payload_bytes)
        try:
            payload = self._parse(content)
        except DecodeError:
            raise Refused(Cause.NOT_SPARKPLUG, "it is not a Sparkplug B payload") from None
        if (sent := payload.timestamp or now_ms) > _LAST_MS:
            raise Refused(Cause.BAD_TIME, self._context.clock.complaint(sent))
        node = self._registry.nodes.get(key)
        if name is None and kind == "DEATH":
            # The will of an old connection may come after the birth of a new one.
            if node and (node.session is None or _session(payload) in (None, node.session)):
                self._void(self._registry.remove(key, None))
                self.lost.pop(key, None)
            return
        if node and (name is not None or kind == "DATA"):
            self._check_order(key, node, payload)
        if kind != "DATA":
            self._void(self._registry.remove(key, name), before_ms=sent)
        if kind == "DEATH":
            return
        node, device = self._registry.device(key, name)
        node.seq = payload.seq if payload.HasField("seq") else None
        if kind == "BIRTH":
            device.born = True
            if name is None:
                node.session = _session(payload)
                self.lost.pop(key, None)
        start = len(self._slots)
        self._read(key, device, payload.metrics, sent, kind == "BIRTH")
        device.standing.update(self._slots[start:])
        device.last_ms = max(sent, max(self._stamps[start:], default=0))

    def _check_order(self, key: tuple[str, str], node: Node, payload: Any) -> None:
        last, node.seq = node.seq, payload.seq if payload.HasField("seq") else None
        if last is not None and node.seq is not None and (node.seq - last) % 256 > 1:
            # The lost message may have changed any value, so none can be held any longer.
            self._context.fallbacks["sequence_gap"] += 1
            self._void(node.devices.values())
            self._lose(key)

    def _read(
        self,
        key: tuple[str, str],
        device: Device,
        metrics: Sequence[wire.Metric],
        sent: float,
        birth: bool,
        name: bytes = b"",
    ) -> None:
        known, slots, stamps, values = device.slots, self._slots, self._stamps, self._values
        for metric in metrics:
            slot = known.get(name or metric.name or metric.alias)
            if not (slot or (slot := self._meet(key, device, metric, name, sent, birth))):
                continue
            if not slot.read:
                for member_name, member in wire.members(slot.name, metric):
                    self._read(key, device, [member], sent, birth, member_name)
                continue
            value = math.nan if metric.is_null else slot.read(metric) or wire.any_number(metric)
            if metric.HasField("properties") and not self._is_good(wire.quality(metric)):
                self._context.fallbacks["bad_quality"] += 1
                value = math.nan
            if (stamp := metric.timestamp or sent) > _LAST_MS:
                self._note(Refused(Cause.BAD_TIME, self._context.clock.complaint(stamp)))
                continue
            if metric.is_historical:
                self._historical.append(len(slots))
            elif birth:
                stamp = sent  # its own may be of a change long ago, but the value is current
            slots.append(slot)
            stamps.append(stamp)
            values.append(value)

    def _meet(
        self,
        key: tuple[str, str],
        device: Device,
        metric: wire.Metric,
        name: bytes,
        sent: float,
        birth: bool,
    ) -> Slot | None:
        """A metric for the first time. Outside a birth, it must say enough of itself."""
        alias = metric.alias if metric.HasField("alias") and not name else None
        name = name or metric.name
        try:
            if not birth:
                self._lose(key)
            if not name or (not birth and wire.sign_is_unknown(metric)):
                cause = Cause.UNKNOWN_METRIC if device.born else Cause.NO_BIRTH
                remedy = "" if self.source.rebirth else "; restart the node, or set rebirth = true"
                shown = f"{name.decode(errors='replace')!r:.80}" if name else f"alias {alias}"
                raise Refused(cause, f"no birth that we heard defines {shown}{remedy}")
            datatype = metric.datatype or wire.TEMPLATE * metric.HasField("template")
            slot = self._registry.define(device, name, alias, datatype)
        except Refused as refused:
            self._note(refused)
            return None
        if slot.read and slot.machine not in self._machines:
            # What was held before we started may have changed while we were away.
            if len(self._machines) < self._context.limits.machines:
                self._machines.add(slot.machine)
            self._blank([Slot(b"", slot.machine)], min(metric.timestamp or sent, sent))
        return slot

    def _void(self, devices: Iterable[Device], before_ms: float = math.inf) -> None:
        """Ends what these devices' values say, just after they were last heard."""
        for device in devices:
            standing = sorted((s for s in device.standing if s.read), key=attrgetter("name"))
            self._blank(standing, min(device.last_ms + _INSTANT_MS, before_ms - _INSTANT_MS))
            device.standing.clear()

    def _blank(self, slots: list[Slot], stamp: float) -> None:
        self._slots += slots
        self._stamps += [stamp] * len(slots)
        self._values += [math.nan] * len(slots)

    def _lose(self, key: tuple[str, str]) -> None:
        if self.source.rebirth and len(self.lost) < self._context.limits.machines:
            self.lost[key] = None

    def _note(self, problem: Refused) -> None:
        self._problem = self._problem or problem


@lru_cache(maxsize=65_536)
def _address(topic: bytes) -> tuple[tuple[str, str], str, str | None] | None:
    """The node, the kind of message and the device. None for commands and hosts' states."""
    _, *levels = topic.decode(errors="replace").split("/")
    if levels[:1] == ["STATE"] or levels[1:2] in (["NCMD"], ["DCMD"]):
        return None
    if len(levels) in (3, 4) and len(topic) <= MAX_MATCHED_CHARS:
        group, kind, node, *device = levels
        if kind[:1] == ("D" if device else "N") and kind[1:] in _KINDS:
            return (group, node), kind[1:], device[0] if device else None
    raise Refused(Cause.BAD_TOPIC, "expected spBv1.0/GROUP/TYPE/NODE, and /DEVICE for a D type")


def _session(payload: Any) -> float | None:
    return next((wire.any_number(m) for m in payload.metrics if m.name == b"bdSeq"), None)
