"""Captures a sample of a broker's messages, and tries the gateway's own decoder on it."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edge.assemble.buffer import Arrivals
from edge.config.config import Config
from edge.config.sources import Source
from edge.core import topics
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.readings import Readings
from edge.core.time_base import TimeBase
from edge.decode.decoder import Decoder
from edge.decode.field_reader import FieldNotes
from edge.decode.rejects import Reject
from edge.engine.engine import Engine
from edge.mqtt.blocking_client import BlockingClient
from edge.mqtt.inbox import Inbox, Withheld
from edge.sparkplug.host import Host

MAX_MESSAGES, MAX_BYTES = 200_000, 64 << 20  # listening ends early at either
_BATCH = 8192


class CapturedMessage(NamedTuple):
    topic: str
    payload: bytes
    arrived: float


@dataclass
class Capture:
    messages: list[CapturedMessage] = field(default_factory=list)
    retained: int = 0
    too_large: int = 0
    size: int = 0
    filters: list[str] = field(default_factory=lambda: ["#"])

    @property
    def full(self) -> bool:
        return len(self.messages) >= MAX_MESSAGES or self.size >= MAX_BYTES

    def add(self, inbox: Inbox, config: Config) -> None:
        now, names = time.time(), {t: t.decode(errors="replace") for t in set(inbox.topics)}
        ours = {topic for topic, name in names.items() if config.topics.is_own(name)}
        for topic, payload in zip(inbox.topics, inbox.payloads, strict=True):
            if topic in ours:
                continue
            self.retained += payload is Withheld.RETAINED
            self.too_large += payload is Withheld.TOO_LARGE
            if isinstance(payload, bytes):
                self.messages.append(CapturedMessage(names[topic], payload, now))
                self.size += len(topic) + len(payload)


def listen(config: Config, seconds: float) -> Capture:
    """Listens on a clean session of its own, and publishes nothing."""
    try:
        return _listen(config, seconds, ["#"])
    except UserError as error:
        if "refused the subscription" not in str(error):
            raise
    # Many brokers forbid #. What the config names may still be allowed.
    sources = [source.pattern.subscription for source in config.sources]
    plain = map(topics.subscription, config.topics.reading_patterns)
    return _listen(config, seconds, topics.fewest([*sources, *plain]))


def _listen(config: Config, seconds: float, filters: list[str]) -> Capture:
    capture = Capture(filters=filters)

    def is_full() -> bool:
        capture.add(client.inbox, config)
        client.acknowledge()
        return capture.full

    with BlockingClient(config.broker, filters, config.limits.payload_bytes) as client:
        client.wait(seconds, until=is_full)
    return capture


@dataclass
class DryRun:
    source: Source | None  # None for plain payloads
    messages: Sequence[CapturedMessage]
    batches: list[Readings] = field(default_factory=list)
    refused: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Reject] = field(default_factory=dict)  # the first, by reason
    fallbacks: Counter[str] = field(default_factory=Counter)
    notes: FieldNotes = field(default_factory=FieldNotes)
    clashes: int = 0  # values of one machine, signal and stamp that differ

    @property
    def machines(self) -> set[str]:
        return {name for batch in self.batches for name in batch.names}

    @property
    def interval(self) -> float:
        """The usual time between two values of the slowest signal; 0 if none came twice."""
        times = defaultdict(list)
        for batch in self.batches:
            for row, column in np.argwhere(~np.isnan(batch.values[:_BATCH])).tolist():
                times[batch.names[batch.machine[row]], batch.signals[column]].append(
                    batch.time[row]
                )
        gaps = [np.median(np.diff(np.sort(own))) for own in times.values() if len(own) > 1]
        heard = defaultdict(list)
        for message in self.messages:
            heard[message.topic].append(message.arrived)
        gaps += [np.ptp(own) / (len(own) - 1) for own in heard.values() if len(own) > 1]
        return float(np.nanmax([0, *gaps]))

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
    run.notes = decoder.context.notes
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
        if host and start + _BATCH >= len(messages):
            batches = chain(batches, host.flush())
        for batch in batches:
            run.clashes += _clashes(batch)
            if isinstance(batch, Readings):
                run.batches += [batch] if len(batch) else []
            else:
                assembled = engine.assemble(batch, 0, signals, now)
                run.batches += assembled.rows
                run.fallbacks["duplicate_value"] += assembled.duplicates
    run.batches += engine.assemble(None, math.inf, signals, now).rows
    return run


def _clashes(batch: Readings | Arrivals) -> int:
    """Several devices or tags that are read as one give it several values at one moment."""
    if isinstance(batch, Readings):
        row, signal = np.nonzero(~np.isnan(batch.values))
        columns = batch.values[row, signal], batch.time[row], signal, batch.machine[row]
    else:
        columns = batch.values.value, batch.values.time, batch.values.signal, batch.values.machine
    value, *keys = np.array(columns)[:, np.lexsort(columns)]
    same = (np.diff(keys, axis=1) == 0).all(axis=0)
    return int((same & (np.abs(np.diff(value)) > 0)).sum())
