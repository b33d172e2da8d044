"""Puts a sample of messages through the gateway's own decoder and assembler."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from edge.assemble.buffer import Arrivals
from edge.config.config import Config
from edge.config.sources import Source
from edge.core.clock import Clock
from edge.core.event_time import TimeBase
from edge.core.readings import Readings
from edge.decode.decoder import Decoder
from edge.decode.rejects import Reject
from edge.discovery.capture import CapturedMessage
from edge.engine.engine import Engine
from edge.sparkplug.host import Host

_BATCH = 8192


@dataclass
class DryRun:
    source: Source | None  # None for plain payloads
    messages: Sequence[CapturedMessage]
    batches: list[Readings] = field(default_factory=list)
    refused: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Reject] = field(default_factory=dict)  # the first, by reason
    fallbacks: Counter[str] = field(default_factory=Counter)

    @property
    def readings(self) -> int:
        return sum(map(len, self.batches))

    def reject(self, reject: Reject) -> None:
        self.refused[reject.reason] += 1
        self.examples.setdefault(reject.reason, reject)


def dry_run(
    source: Source | None, messages: Sequence[CapturedMessage], config: Config, time_base: TimeBase
) -> DryRun:
    run, engine = DryRun(source, messages), Engine([], time_base)
    config = replace(config, sources=(source,) if source else config.sources)
    clock, signals, now = Clock(time_base.wall, config.zone), config.limits.signals, 0.0
    decoder = Decoder(config, clock, lambda _, last: last or now, run.reject, run.fallbacks)
    host = Host(source, decoder.context) if source and source.sparkplug else None
    for start in range(0, len(messages), _BATCH):
        part = messages[start : start + _BATCH]
        topics, payloads = [m.topic.encode() for m in part], [m.payload for m in part]
        now = part[0].arrived
        batches: Iterable[Readings | Arrivals] = (
            host.decode(zip(topics, payloads, strict=True), now)
            if host
            else decoder.decode(topics, payloads, now)[0]
        )
        for batch in batches:
            if isinstance(batch, Readings):
                run.batches += [batch] if len(batch) else []
            else:
                assembled = engine.assemble(batch, 0, signals, now)
                run.batches += assembled.rows
                run.fallbacks["duplicate_value"] += assembled.duplicates
    run.batches += engine.assemble(None, math.inf, signals, now).rows
    return run
