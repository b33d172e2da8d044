"""Follows births, data and deaths, and turns them into single values. It does no I/O."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from edge.assemble.buffer import Arrivals
from edge.config.sources import Source
from edge.core.errors import UserError
from edge.core.patterns import MAX_MATCHED_CHARS
from edge.decode.rejects import Cause, Refused, Reject
from edge.decode.source_rules import Context, Rules
from edge.mqtt.inbox import Withheld
from edge.sparkplug import payload as wire
from edge.sparkplug.bulk_parse import Columns, parse_group
from edge.sparkplug.devices import Registry
from edge.sparkplug.metrics import Message, Metrics

_KINDS = ("BIRTH", "DATA", "DEATH")
_GROUP = 64  # payloads that are read together, unless one of them is unlike the rest


class Host:
    def __init__(self, source: Source, context: Context) -> None:
        if not context.clock.wall:
            raise UserError(
                f"the source {source.topic} is Sparkplug, which has wall time, but the model's "
                "clock is a counter; train on dated history"
            )
        self.source, self.pattern, self._context = source, source.pattern, context
        rules = Rules(source, context)
        self._registry = Registry(source, rules, 2 * context.limits.machines)
        self._metrics = Metrics(self._registry, rules, context)
        self.lost: dict[tuple[str, str], None] = {}  # nodes that a rebirth would mend, oldest first

    def decode(
        self, messages: Iterable[tuple[bytes, bytes | Withheld]], now: float
    ) -> Iterator[Arrivals]:
        rest, now_ms = iter(messages), now * 1000
        while group := list(islice(rest, _GROUP)):
            topics, contents = zip(*group, strict=True)
            each = zip(topics, contents, *parse_group(contents), strict=True)
            for topic, content, payload, columns in each:
                try:
                    self._hear(topic, content, payload, columns, now_ms)
                except Refused as why:
                    shown = content[:100].hex().encode() if isinstance(content, bytes) else b""
                    self._context.on_reject(Reject.of(topic, shown, why.cause, why.detail))
        if arrivals := self._metrics.take():
            yield arrivals

    def _hear(
        self,
        topic: bytes,
        content: bytes | Withheld,
        payload: Any,
        columns: Columns | None,
        now_ms: float,
    ) -> None:
        """Takes what it can of a message, and then raises Refused if that was not all."""
        if not (address := _address(topic)):
            return
        if not isinstance(content, bytes):
            if content is Withheld.TOO_LARGE:
                raise Refused.too_large(self._context.limits.payload_bytes)
            self._context.fallbacks["retained"] += 1
            return
        if payload is None:
            raise Refused(Cause.NOT_SPARKPLUG, "it is not a Sparkplug B payload")
        if (sent := payload.timestamp or now_ms) > wire.LAST_MS:
            raise Refused(Cause.BAD_TIME, self._context.clock.complaint(sent))
        key, kind, name = address
        seq = payload.seq or (0 if payload.HasField("seq") else None)
        if kind == "DATA" or name is not None:
            self._check_order(key, seq)
        if kind == "DEATH":
            return self._bury(key, name, payload)
        if birth := kind == "BIRTH":
            self._metrics.void(self._registry.remove(key, name), before_ms=sent)
        node, device = self._registry.device(key, name)
        node.seq, device.life_start = seq, device.life_start or birth
        if birth and name is None:
            node.session = _session(payload)
            self.lost.pop(key, None)
        rated = wire.QUALITY in content
        usual = not (birth or rated)
        if usual and columns and self._metrics.read_columns(device, sent, columns, payload):
            return
        message = Message(topic, device, sent, birth, rated)
        self._metrics.read(message, payload.metrics)
        if message.strange:
            self._lose(key)
        if message.problem:
            raise message.problem

    def _check_order(self, key: tuple[str, str], seq: int | None) -> None:
        if node := self._registry.nodes.get(key):
            if node.seq is not None and seq is not None and (seq - node.seq) % 256 > 1:
                # The lost message may have changed any value, so none can be held any longer.
                self._context.fallbacks["sequence_gap"] += 1
                self._metrics.void(node.devices.values())
                self._lose(key)
            node.seq = seq

    def _bury(self, key: tuple[str, str], name: str | None, payload: Any) -> None:
        if name is None:
            # The will of an old connection may come after the birth of a new one.
            node = self._registry.nodes.get(key)
            if node and node.session is not None and _session(payload) not in (None, node.session):
                return
            self.lost.pop(key, None)
        self._metrics.void(self._registry.remove(key, name))

    def _lose(self, key: tuple[str, str]) -> None:
        if self.source.rebirth and len(self.lost) < self._context.limits.machines:
            self.lost[key] = None


@lru_cache(maxsize=65_536)
def _address(topic: bytes) -> tuple[tuple[str, str], str, str | None] | None:
    """The node, the kind of message and the device. None for commands and hosts' states."""
    _, *levels = topic.decode(errors="replace").split("/")
    if len(topic) > MAX_MATCHED_CHARS:
        raise Refused(Cause.BAD_TOPIC, f"it is over {MAX_MATCHED_CHARS} bytes")
    if levels[:1] == ["STATE"] or levels[1:2] in (["NCMD"], ["DCMD"]):
        return None
    if len(levels) in (3, 4):
        group, kind, node, *device = levels
        if kind[:1] == ("D" if device else "N") and kind[1:] in _KINDS:
            return (group, node), kind[1:], device[0] if device else None
    raise Refused(Cause.BAD_TOPIC, "expected spBv1.0/GROUP/TYPE/NODE, and /DEVICE for a D type")


def _session(payload: Any) -> float | None:
    return next((wire.any_number(m) for m in payload.metrics if m.name == b"bdSeq"), None)
