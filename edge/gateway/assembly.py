"""Passes single values, from JSON or Sparkplug, to the engine to be assembled into rows."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain

from edge.assemble.buffer import Arrivals
from edge.config.config import Config
from edge.core.readings import Readings
from edge.decode.decoder import Decoder
from edge.decode.rejects import Cause
from edge.gateway.counters import Counters
from edge.mqtt.client import MqttClient
from edge.sparkplug.listener import Listener
from edge.store.durable_engine import DurableEngine

_TICK_S = 0.1
_LONGEST_TICK_S = 0.2  # a longer turn was a stall, in which we were not listening
_SPARKPLUG_S = 0.025  # its socket is read between waits on the other one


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
        self._ticked_at = time.monotonic()

    @property
    def backlog(self) -> int:
        return len(self.sparkplug.client.inbox) if self.sparkplug else 0

    @property
    def subscribed(self) -> bool:
        """On both connections, if there are two."""
        return self._client.subscribed and (not self.sparkplug or self.sparkplug.client.subscribed)

    @property
    def has_work(self) -> bool:
        return bool(self.backlog or self._durable.engine.state.buffer.waiting)

    def poll(self, idle_s: float) -> float:
        """Reads Sparkplug's socket. Returns how long the gateway may wait on its own."""
        if self.sparkplug:
            behind = self.backlog and not self._counters.disk_error
            self.sparkplug.poll()
            idle_s = 0 if behind else min(idle_s, _SPARKPLUG_S)
        return min(idle_s, _TICK_S) if self.has_work else idle_s

    def close(self) -> None:
        if self.sparkplug:
            self.sparkplug.client.close()

    def rows(
        self, batches: Iterable[Readings | Arrivals], caught_up: bool, now: float
    ) -> Iterator[Readings]:
        """Whole readings as they are, and the rows that single values have now made."""
        heard = self.sparkplug.decode(now) if self.sparkplug and self.backlog else ()
        for batch in chain(batches, heard):
            if isinstance(batch, Readings):
                yield batch
            elif len(batch.values):
                yield from self._assemble(batch, 0.0, now)
        passed_s = time.monotonic() - self._ticked_at
        if passed_s >= _TICK_S:
            self._ticked_at += passed_s
            # The rest of a row may be among what we have not heard yet.
            if caught_up and self._client.subscribed and not self.backlog and self.has_work:
                yield from self._assemble(None, min(passed_s, _LONGEST_TICK_S), now)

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
