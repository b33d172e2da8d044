"""The gateway's loop. Each turn keeps this order, and a crash anywhere in it loses nothing:

1. collect messages,
2. decode and score them,
3. commit the input, and the alerts that it caused,
4. acknowledge the messages,
5. publish.

Before 3, the broker sends the messages again. Between 3 and 4 it does so too, and they are known
for duplicates. Alerts stay in the stored outbox until the broker confirms them.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable

import numpy as np

from edge.alerts import FAILURE_RISK
from edge.clock import Clock
from edge.config.config import Config
from edge.decode.decoder import Decoder, Report
from edge.decode.rejects import Cause, Reject
from edge.engine.engine import Step
from edge.events import event_fields
from edge.gateway.joining import Joiner
from edge.gateway.publisher import Publisher, status_message
from edge.gateway.reload import ModelFile
from edge.gateway.vitals import Vitals
from edge.mqtt.connection import STOCK_WINDOW, Connection
from edge.mqtt.link import Link
from edge.readings import Readings, align, no_readings
from edge.store.database import cannot_write
from edge.store.durable import DurableEngine

_COLLECT_S, _NAP_S, _IDLE_S = 0.025, 0.005, 0.25
_BATCH_MESSAGES, _BATCH_BYTES = 8192, 2 << 20
_INBOX_BYTES = 64 << 20
_RETRY_COMMIT_S = 1.0
_FAREWELL_S = 3.0

log = logging.getLogger("forewarn")


class Gateway:
    def __init__(
        self,
        config: Config,
        link: Link,
        durable: DurableEngine,
        model_file: ModelFile,
        vitals: Vitals,
    ) -> None:
        self.config, self.link, self.durable, self.vitals = config, link, durable, vitals
        self.publisher = Publisher(config, link, durable)
        self.lock = threading.Lock()  # held while the engine changes, against HTTP's threads
        self.stopping = False
        self._model_file = model_file
        self._clock = Clock(durable.engine.pace.wall, config.zone)
        self._decoder = Decoder(config, self._clock, self._expected, self._reject, vitals.fallbacks)
        self.joiner = Joiner(config, link, durable, self._decoder, vitals)
        self._scored = 0  # messages at the head of the inbox that await their commit
        self._retry_at = 0.0
        self._greeted: Connection | None = None
        vitals.readings = durable.engine.state.readings

    def run(self) -> None:
        while not self.stopping:
            self.vitals.last_turn = time.monotonic()
            self._collect()
            if not self.vitals.disk_error:
                with self.lock:
                    self._score()
                    self._swap_model()
            self._greet()
            if self._commit():
                self._acknowledge()
                self._publish()
        self._say_farewell()

    def _collect(self) -> None:
        link, inbox = self.link, self.link.inbox
        idle_s = self.joiner.poll(_IDLE_S)
        busy = (inbox or self.durable.swapping) and not self.vitals.disk_error
        if inbox.size > 2 * _INBOX_BYTES:
            # The disk has stayed full, and each reconnection brings the same messages again.
            link.close()
            inbox.truncate(self._scored)
        link.poll(0 if busy else idle_s, read=inbox.size < _INBOX_BYTES)
        deadline = time.monotonic() + _COLLECT_S
        while 0 < len(inbox) < _BATCH_MESSAGES and inbox.size < _BATCH_BYTES and link.connection:
            left_s, before, v5 = deadline - time.monotonic(), len(inbox), link.connection.v5
            if left_s <= 0 or (not v5 and before >= STOCK_WINDOW):
                break
            self.publisher.pump(with_health=False)
            if not v5:
                link.poll(left_s)
                continue
            # Waking for each message costs more than scoring it.
            time.sleep(min(left_s, _NAP_S / 10 if self.publisher.backed_up else _NAP_S))
            link.poll(0)
            if len(inbox) == before >= STOCK_WINDOW:
                break  # the broker may be waiting for acknowledgements

    def _score(self) -> None:
        inbox, now = self.link.inbox, time.time()
        if (count := inbox.batch(_BATCH_MESSAGES, _BATCH_BYTES)) or self.joiner.has_work:
            batches, reports = self._decoder.decode(
                inbox.topics[:count], inbox.payloads[:count], now
            )
            self._step(self.joiner.rows(batches, count == len(inbox), now), reports, now)
            self._scored = count
            self.vitals.log_fallbacks()

    def _step(self, batches: Iterable[Readings], reports: list[Report], now: float) -> None:
        events = [report.event for report in reports if report.event]
        batches = iter(batches)
        if (first := next(batches, None)) is None and not reports:
            return
        step = self.durable.step(first or no_readings(), events, now)
        self._account(step)
        for readings in batches:
            self._account(self.durable.step(readings, [], now))
        refusals = iter(step.refusals)
        for machine, ref, event, problem in reports:
            if event and (problem := next(refusals)):
                fields = event_fields(event, self._clock)
                self._decoder.refuse(machine, fields, Cause.BAD_EVENT, problem)
            elif event and self.durable.engine.clock_of(machine) == -np.inf:
                problem = f"no reading has come from a machine named {machine!r}"
                self.vitals.log_seldom(logging.INFO, "stranger", f"keeping an event, but {problem}")
            if ref:
                self.publisher.prepare_receipt(machine, ref, problem)
        self.publisher.news_of([event.machine for event in events])

    def _account(self, step: Step) -> None:
        self.publisher.prepare(step)
        for machine in step.no_room.machine.tolist():
            detail = f"limits.machines is {self.config.limits.machines}"
            self._decoder.refuse(step.no_room.names[machine], {}, Cause.TOO_MANY_MACHINES, detail)
        rows, signals = step.settled.rows, self.durable.model.manifest.features.signals
        missing = np.isnan(align(rows.values, rows.signals, signals))
        self.vitals.fallbacks.update(
            duplicate=step.duplicates,
            late=step.settled.late,
            time_glitch=step.settled.glitches,
            clock_restart=len(step.settled.restarts),
            missing_signal=int(missing.any(axis=1).sum()) if missing.any() else 0,
            unscored=int(np.isnan(step.evidence[FAILURE_RISK].score).sum()),
        )

    def _swap_model(self) -> None:
        self._model_file.check(self.config, self.durable, self.vitals)
        if self.durable.swapping:
            self.durable.advance_swap()
            if not self.durable.swapping:
                self.vitals.reloads["swapped"] += 1
                log.info("model %s is now serving", self.durable.model.id)
                self._announce_model()

    def _announce_model(self) -> None:
        self.link.session.will = status_message(self.config, "offline", self.durable.model.id)
        self.publisher.status("online")

    def _greet(self) -> None:
        connection = self.link.connection
        if connection and self.link.subscribed and connection is not self._greeted:
            self._greeted = connection
            log.info("subscribed at %s, on MQTT %s", connection.address, connection.protocol)
            self.vitals.connected()
            self.durable.note_filters(self.link.session.filters)
            self.publisher.greet(connection.resumed)

    def _commit(self, snapshot: bool = False) -> bool:
        vitals = self.vitals
        try:
            if time.monotonic() >= self._retry_at:
                self.durable.commit(time.time(), snapshot)
                if vitals.disk_error:
                    log.info("the state folder can be written again")
                vitals.disk_error, vitals.readings = None, self.durable.engine.state.readings
                return True
        except sqlite3.Error as error:
            if not cannot_write(error):
                raise
            if not vitals.disk_error:
                log.error("cannot write the state (%s); readings wait, unacknowledged", error)
            vitals.disk_error, self._retry_at = str(error), time.monotonic() + _RETRY_COMMIT_S
        self.publisher.pump(with_health=False)
        return False

    def _acknowledge(self) -> None:
        self.link.acknowledge(self._scored)
        self._scored = 0

    def _publish(self) -> None:
        self.publisher.release()
        self.publisher.pump(with_health=True)

    def _say_farewell(self) -> None:
        """What is unacknowledged stays with the broker, and what is unsent stays in the outbox."""
        if not self.vitals.disk_error:
            # At QoS 0 nothing comes again, so what has arrived is scored first.
            while self.link.inbox or self.joiner.backlog:
                with self.lock:
                    self._score()
                if not self._commit():
                    break
                self._acknowledge()
                self._publish()
        self.publisher.status("offline")
        deadline = time.monotonic() + _FAREWELL_S
        while self.link.connection and self.publisher.sending and time.monotonic() < deadline:
            self.publisher.pump(with_health=False)
            self.link.poll(_NAP_S)
        self.link.close()
        self.joiner.close()
        self._commit(snapshot=True)

    def _expected(self, machine: str, last: float | None) -> float:
        engine = self.durable.engine
        return (engine.clock_of(machine) if last is None else last) + engine.pace.interval

    def _reject(self, reject: Reject) -> None:
        self.vitals.rejected[reject.reason] += 1
        self.publisher.reject(reject)
        text = f"refused a message on {reject.topic!r}: {reject.reason}: {reject.detail!r}"
        self.vitals.log_seldom(logging.WARNING, reject.reason, text)
