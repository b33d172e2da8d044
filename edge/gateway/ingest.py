"""Takes messages from the inbox through the decoder and the engine, and accounts for each."""

import logging
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from edge.config.config import Config
from edge.core.alerts import FAILURE_RISK
from edge.core.clock import Clock
from edge.core.events import COMMANDS, Event, event_fields
from edge.core.readings import Readings, align_any_case, no_readings
from edge.decode.decoder import Decoder, EventMessage
from edge.decode.rejects import Cause, Reject
from edge.engine.step import Step
from edge.gateway.assembly import Assembly
from edge.gateway.counters import Counters
from edge.gateway.publisher import Publisher
from edge.mqtt.client import MqttClient
from edge.store.durable_engine import DurableEngine

BATCH_MESSAGES, BATCH_BYTES = 8192, 2 << 20
_LONGEST_TURN_S = 1.0  # a longer one was a stall, in which we were not listening
_COMMAND = re.compile("|".join(COMMANDS).encode(), re.IGNORECASE)

log = logging.getLogger("forewarn")


class Ingest:
    def __init__(
        self,
        config: Config,
        client: MqttClient,
        durable: DurableEngine,
        publisher: Publisher,
        counters: Counters,
    ) -> None:
        self._config, self._inbox, self._durable = config, client.inbox, durable
        self._publisher, self._counters = publisher, counters
        self._clock = Clock(durable.engine.time_base.wall, config.zone)
        fallbacks = counters.fallbacks
        self._decoder = Decoder(config, self._clock, self._expected, self._reject, fallbacks)
        self._event_mark = max(config.topics.events.split("{machine}"), key=len).encode()
        self.assembly = Assembly(config, client, durable, self._decoder, counters)
        # The time in which a reading would have been heard, and that the engine has yet to be told.
        self._listened_s, self._turned_at = 0.0, time.monotonic()

    def score(self) -> int:
        """Returns how many of the inbox's oldest messages it took."""
        inbox, now = self._inbox, time.time()
        count = inbox.batch(BATCH_MESSAGES, BATCH_BYTES)
        before, self._turned_at = self._turned_at, time.monotonic()
        if self.assembly.subscribed and count == len(inbox) < BATCH_MESSAGES:
            self._listened_s += min(self._turned_at - before, _LONGEST_TURN_S)
        if count or self.assembly.has_work:
            for start, stop in pairwise([0, *self._cuts(count), count]):
                topics, payloads = inbox.topics[start:stop], inbox.payloads[start:stop]
                batches, reports = self._decoder.decode(topics, payloads, now)
                self._take(self.assembly.rows(batches, stop == len(inbox), now), reports, now)
            self._counters.log_fallbacks()
            while warnings := self._decoder.context.notes.warnings:
                log.warning("%s", warnings.pop(0))
        if self._durable.engine.is_due(now, self._listened_s):
            self._step(no_readings(), [], now)
        return count

    def _cuts(self, count: int) -> list[int]:
        """A step takes its events first, so a batch is cut before each that must not overtake
        readings: a command; and on a counter any, as it belongs to the clock epoch it came in."""
        topics, payloads, mark = self._inbox.topics[:count], self._inbox.payloads, self._event_mark
        if mark not in b"".join(topics):
            return []
        places = {place for place, topic in enumerate(topics) if mark in topic}
        if self._clock.wall:
            places = {n for n in places if type(p := payloads[n]) is bytes and _COMMAND.search(p)}
        return sorted(place for place in places if place and place - 1 not in places)

    def _take(self, batches: Iterable[Readings], reports: list[EventMessage], now: float) -> None:
        again = (
            any(self._event_mark in topic for topic in self._inbox.redelivered)
            if reports
            else False
        )
        events = [
            structs.replace(event, redelivered=True) if again and event.kind in COMMANDS else event
            for event in filter(None, (report.event for report in reports))
        ]
        batches = iter(batches)
        if (first := next(batches, None)) is None and not reports:
            return
        step = self._step(first or no_readings(), events, now)
        for readings in batches:
            self._step(readings, [], now)
        refusals = iter(step.refusals)
        for machine, ref, event, problem in reports:
            if event and (problem := next(refusals)):
                fields = event_fields(event, self._clock)
                self._decoder.refuse(machine, fields, Cause.BAD_EVENT, problem)
            if ref:
                self._publisher.prepare_receipt(machine, ref, problem)

    def _step(self, readings: Readings, events: list[Event], now: float) -> Step:
        if (notes := self._decoder.context.notes).new_units:
            # They travel with the readings, so that a replay of the journal words alerts the same.
            readings, notes.new_units = replace(readings, units=notes.new_units), {}
        step, self._listened_s = self._durable.step(readings, events, now, self._listened_s), 0.0
        self._publisher.prepare(step)
        for machine in step.no_room.machine.tolist():
            detail = f"limits.machines is {self._config.limits.machines}"
            self._decoder.refuse(step.no_room.names[machine], {}, Cause.TOO_MANY_MACHINES, detail)
        self._count_gaps(step)
        self._counters.fallbacks.update(
            duplicate=step.duplicates,
            late=step.placed.late,
            time_glitch=step.placed.glitches,
            clock_restart=len(step.placed.restarts),
            clock_step=len(step.placed.stepped),
            running_unknown=step.running_unknown,
        )
        return step

    def _count_gaps(self, step: Step) -> None:
        rows = step.placed.rows
        group = self._durable.engine.groups.numbers(rows.machine)
        for number, model in enumerate(self._durable.pipeline.risk_models):
            if model and (ours := group == number).any():
                missing = np.isnan(
                    align_any_case(rows.values, rows.signals, model.manifest.signals)
                )
                unscored = np.isnan(step.detections[FAILURE_RISK].score) & step.working
                self._counters.fallbacks.update(
                    missing_signal=int(missing[ours].any(axis=1).sum()) if missing.any() else 0,
                    unscored=int((unscored & ours[step.admitted]).sum()),
                )

    def _expected(self, machine: str, last: float | None) -> float:
        engine = self._durable.engine
        return (engine.clock_of(machine) if last is None else last) + engine.time_base.interval

    def _reject(self, reject: Reject) -> None:
        self._counters.rejected[reject.reason] += 1
        self._publisher.reject(reject)
        text = f"refused a message on {reject.topic!r}: {reject.reason}: {reject.detail!r}"
        self._counters.log_seldom(logging.WARNING, reject.reason, text)
