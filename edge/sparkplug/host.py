"""Follows Sparkplug's births, data and deaths, and what a lost message leaves in doubt."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from edge.assemble.buffer import MAX_WAITING, Arrivals
from edge.config.sources import Source
from edge.core.errors import UserError
from edge.core.patterns import MAX_MATCHED_CHARS
from edge.core.readings import Readings
from edge.decode.rejects import Cause, Reject, RejectError
from edge.decode.source_rules import DecodeContext, SourceRules
from edge.mqtt.inbox import Withheld
from edge.sparkplug import wire_format
from edge.sparkplug.devices import Device, DeviceRegistry, MetricSlot
from edge.sparkplug.metric_reader import MessageState, MetricReader
from edge.sparkplug.missing_births import MissingBirths
from edge.sparkplug.sequence import NodeKey, NodeMessage, Sequencer, Turn
from edge.sparkplug.wire_format import COMPRESSED, LAST_MS, QUALITY, MetricColumns, parse_group

Address = tuple[NodeKey, str, str | None]  # the node, the kind of message and the device

_KINDS = ("BIRTH", "DATA", "DEATH")
_GROUP_SIZE = 64  # payloads that are parsed in one call


class Host:
    def __init__(self, source: Source, context: DecodeContext) -> None:
        if not context.clock.wall:
            raise UserError(
                f"the source {source.topic} is Sparkplug, which has wall time, but the model's "
                "clock is a counter; train on dated history"
            )
        self.source, self.pattern, self._context = source, source.pattern, context
        rules, machines = SourceRules(source, context), context.limits.machines
        self._registry = DeviceRegistry(source, rules, 2 * machines)
        self._metrics = MetricReader(self._registry, rules, context)
        self._sequencer = Sequencer(source.wait_s, 2 * machines)
        self.births = MissingBirths(source, self._registry, machines)
        # The values that this batch's gaps have ended.
        self._ended: list[tuple[Device, set[MetricSlot]]] = []

    @property
    def due_at(self) -> float:
        """When `decode` has work even with no messages, on the clock of its `now`; or infinite."""
        return min(self._sequencer.due_at, self.births.due_at)

    def decode(
        self, messages: Iterable[tuple[bytes, bytes | Withheld]], now: float
    ) -> Iterator[Arrivals | Readings]:
        """Readings have no rows, and say which machines cannot be read."""
        rest = iter(messages)
        while group := list(islice(rest, _GROUP_SIZE)):
            topics, contents = zip(*group, strict=True)
            each = zip(topics, contents, *parse_group(contents), strict=True)
            for topic, content, payload, columns in each:
                try:
                    usual = self._receive(topic, content, payload, columns, now)
                except RejectError as why:
                    self._reject(topic, content, why)
                    continue
                # Compressed messages can hold far more than their batch's size suggests.
                if not usual and len(self._metrics) > MAX_WAITING:
                    yield from self._values()
        self._read_in_turn(self._sequencer.expire(now))
        yield from self._values()
        if (news := self.births.take(now)) is not None:
            yield news

    def flush(self) -> Iterator[Arrivals]:
        """For when no more will come: reads the messages that wait for a missing one."""
        self._read_in_turn(self._sequencer.expire(math.inf))
        yield from self._values()

    def _values(self) -> Iterator[Arrivals]:
        for device, ended in self._ended:
            if self._registry.has(device):
                self.births.ask(device.node, needed=not ended <= device.held_stamps().keys())
        self._ended.clear()
        if arrivals := self._metrics.take():
            yield arrivals

    def _receive(
        self,
        topic: bytes,
        content: bytes | Withheld,
        payload: Any,
        columns: MetricColumns | None,
        now: float,
    ) -> bool:
        """Returns whether it was the usual message: data that is in order and not compressed."""
        if not (address := _parse_topic(topic)):
            return False
        if not isinstance(content, bytes):
            if content is Withheld.TOO_LARGE:
                raise RejectError.too_large(self._context.limits.payload_bytes)
            self._context.fallbacks["retained"] += 1
            return False
        if payload is None:
            raise RejectError(Cause.NOT_SPARKPLUG, "it is not a Sparkplug B payload")
        if compressed := payload.uuid == COMPRESSED:
            payload = wire_format.inflate(payload, self._context.limits.payload_bytes)
            content, columns = payload.SerializeToString(), None
        if (sent := payload.timestamp or now * 1000) > LAST_MS:
            raise RejectError(Cause.BAD_TIME, self._context.clock.complaint(sent))
        key, kind, name = address
        seq = payload.seq or (0 if payload.HasField("seq") else None)
        if kind == "DATA" and self._sequencer.take_if_next(key, seq, sent):
            device = self._registry.device(key, name)
            if not (
                columns
                and QUALITY not in content
                and self._metrics.read_columns(device, sent, columns, payload)
            ):
                self._read(device, NodeMessage(topic, content, seq, sent, now), payload)
            return not compressed
        if kind == "DATA" or name is not None:
            self._read_in_turn(
                self._sequencer.add(key, NodeMessage(topic, content, seq, sent, now))
            )
        elif kind == "BIRTH" or not self._is_old_will(key, payload):
            message = NodeMessage(topic, content, seq if kind == "BIRTH" else None, sent, now)
            self._read_in_turn(self._sequencer.restart(key, message))
        return False

    def _is_old_will(self, key: NodeKey, payload: Any) -> bool:
        """The will of an old connection may come after the birth of a new one."""
        node = self._registry.nodes.get(key)
        return bool(
            node and node.bd_seq is not None and _bd_seq(payload) not in (None, node.bd_seq)
        )

    def _read_in_turn(self, messages: Iterable[tuple[NodeMessage, Turn]]) -> None:
        for message, turn in messages:
            try:
                self._apply(message, turn)
            except RejectError as why:
                self._reject(message.topic, message.content, why)

    def _apply(self, message: NodeMessage, turn: Turn) -> None:
        address = _parse_topic(message.topic)
        assert address
        (key, kind, name), sent = address, message.sent_ms
        if turn is Turn.AFTER_GAP:
            self._on_gap(key)
        elif turn is Turn.STRAGGLER:
            # A birth since then may have given its aliases to other metrics.
            born_ms = self._registry.device(key, name).born_ms or 0
            if kind != "DATA" or sent < born_ms:
                self._context.fallbacks["outdated_message"] += 1
                return
        if kind != "DATA":
            gone = self._registry.remove(key, name)
            self._metrics.invalidate(gone, sent if kind == "BIRTH" else math.inf)
            self.births.forget(gone)
            if name is None:
                self.births.to_ask.pop(key, None)
        if kind == "DEATH":
            return
        device = self._registry.device(key, name)
        payload = wire_format.payload_class().FromString(message.content)
        if turn is Turn.STRAGGLER:  # it takes its place in time, and changes nothing that is held
            for metric in payload.metrics:
                metric.timestamp, metric.is_historical = metric.timestamp or int(sent), True
            message = message._replace(sent_ms=max(sent, device.last_ms))
        if kind == "BIRTH":
            device.born_ms = sent
            if name is None:
                self._registry.nodes[key].bd_seq = _bd_seq(payload)
        self._read(device, message, payload, birth=kind == "BIRTH")

    def _read(
        self, device: Device, message: NodeMessage, payload: Any, birth: bool = False
    ) -> None:
        """Reads what it can of a message, and then raises if any of it was unusable."""
        has_quality = QUALITY in message.content
        state = MessageState(message.topic, device, message.sent_ms, birth, has_quality)
        self._metrics.read(state, payload.metrics)
        if birth:
            self.births.born(device)
        elif state.has_undefined:
            self.births.ask(device.node, needed=bool(state.unreadable))
        if state.unreadable:
            if not (birth or device.held_stamps()):
                self.births.unreadable(device, message.arrived)
            known = device.born_ms is not None and not device.lost_aliases
            since = " since a message was lost" * device.lost_aliases
            detail = f"no birth that we heard{since} defines {state.unreadable}"
            cause = Cause.UNKNOWN_METRIC if known else Cause.NO_BIRTH
            raise RejectError(cause, f"{detail}. {self.births.remedy(device.node)}")
        if state.problem:
            raise state.problem

    def _on_gap(self, key: NodeKey) -> None:
        """What was lost may have changed any value. If it was a birth, then any alias too."""
        self._context.fallbacks["sequence_gap"] += 1
        if node := self._registry.nodes.get(key):
            for device in node.devices.values():
                if held := set(device.held_stamps()):
                    self._ended.append((device, held))
                self._registry.forget_aliases(device)
            self._metrics.invalidate(node.devices.values())

    def _reject(self, topic: bytes, content: bytes | Withheld, why: RejectError) -> None:
        shown = content[:100].hex().encode() if isinstance(content, bytes) else b""
        self._context.on_reject(Reject.of(topic, shown, why.cause, why.detail))


@lru_cache(maxsize=65_536)
def _parse_topic(topic: bytes) -> Address | None:
    """None for commands and hosts' states."""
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
