"""Passes single values, from JSON or Sparkplug, to the engine to be assembled into rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from edge.assemble.buffer import Arrivals
from edge.config.config import Config
from edge.core.readings import Readings
from edge.decode.decoder import Decoder
from edge.decode.rejects import Cause
from edge.gateway.counters import Counters
from edge.gateway.poison import guarded
from edge.mqtt.client import MqttClient
from edge.sparkplug.listener import Listener
from edge.store.durable_engine import DurableEngine


class Assembly:
    def __init__(
        self,
        config: Config,
        client: MqttClient,
        durable: DurableEngine,
        decoder: Decoder,
        counters: Counters,
    ) -> None:
        self._limits, self._client, self._durable = config.limits, client, durable
        self._decoder, self._counters = decoder, counters
        self.sparkplug: Listener | None = None
        if any(source.sparkplug for source in config.sources):
            self.sparkplug = Listener(config, decoder.context, counters.trouble)
        self._listened_s = 0.0  # since waiting values were last told of the time

    @property
    def backlog(self) -> int:
        return len(self.sparkplug.client.inbox) if self.sparkplug else 0

    @property
    def subscribed(self) -> bool:
        """On both connections, if there are two."""
        return self._client.subscribed and (not self.sparkplug or self.sparkplug.client.subscribed)

    @property
    def due_in_s(self) -> float:
        """Until a value has waited long enough for the rest of its row."""
        return self._durable.engine.state.buffer.due_in_s if self._client.subscribed else math.inf

    def note_listening(self, passed_s: float) -> None:
        # Sparkplug's connection does not count: what it misses never comes.
        if self._client.subscribed:
            self._listened_s += passed_s

    def poll(self) -> None:
        if self.sparkplug:
            self.sparkplug.poll()

    def close(self) -> None:
        if self.sparkplug:
            self.sparkplug.client.close()

    def rows(
        self, batches: Iterable[Readings | Arrivals], caught_up: bool, now: float
    ) -> Iterator[Readings]:
        """Whole readings as they are, and the rows that single values have now made."""
        heard = self.sparkplug.decode(now) if self.sparkplug else ()
        # The rest of a row may be among what we have not heard yet.
        tick_s = self._listened_s if caught_up else 0.0
        self._listened_s -= tick_s
        for batch in guarded(chain(batches, heard)):
            if isinstance(batch, Readings):
                yield batch
            elif len(batch.values):
                # The time that is about to be told passed before these came.
                yield from self._assemble(replace(batch, wait_s=batch.wait_s + tick_s), 0.0, now)
        if tick_s and self._durable.engine.state.buffer.waiting:
            yield from self._assemble(None, tick_s, now)

    def _assemble(self, arrivals: Arrivals | None, tick_s: float, now: float) -> Iterator[Readings]:
        limits, refuse = self._limits, self._decoder.refuse
        assembled = self._durable.assemble(arrivals, tick_s, limits.signals, now)
        self._counters.fallbacks.update(
            duplicate_value=assembled.duplicates, hurried_value=assembled.hurried
        )
        for name in assembled.no_room:
            detail = f"limits.machines is {limits.machines}"
            refuse(name, {"machine": name}, Cause.TOO_MANY_MACHINES, detail)
        for name in assembled.too_many_signals:
            detail = f"limits.signals is {limits.signals}"
            refuse(name, {"machine": name}, Cause.TOO_MANY_SIGNALS, detail)
        return assembled.rows
