"""Everything that the gateway publishes, in order of importance. None of it precedes its commit."""

import time
from collections import deque
from importlib.metadata import version

import msgspec
import numpy as np

from edge.config.config import Config
from edge.core import topics
from edge.core.alerts import ANOMALY, FAILURE_RISK, KINDS, Alert
from edge.core.clock import Clock
from edge.core.events import Receipt
from edge.decode.rejects import Reject
from edge.engine.pipeline import Pipeline
from edge.engine.step import Step
from edge.gateway.alert_audit import AlertAudit
from edge.gateway.machine_health import HealthPublisher
from edge.gateway.shortening import shorten_alert, split_scores
from edge.mqtt.client import MqttClient
from edge.mqtt.connection import Message
from edge.mqtt.outbox import Outbox
from edge.store.durable_engine import DurableEngine

_MAX_ALERTS, _MAX_NOTICES, _MAX_SCORE_BATCHES = 200_000, 20_000, 500
_SCORES_PER_MESSAGE, _SCORE_BYTES = 1200, 100_000  # a size that every stock broker takes
_REJECTS_PER_SECOND, _REJECTS_AT_ONCE = 10, 100
VERSION = version("forewarn")


def status_message(config: Config, status: str, pipeline: Pipeline) -> Message:
    ids = pipeline.model_ids
    payload = {"name": config.name, "status": status, "version": VERSION}
    said = payload | {"model": ids[0] if ids else None, "models": ids}
    topic = topics.fill(config.topics.gateway, name=config.name)
    return Message(topic, msgspec.json.encode(said), retain=True)


class Publisher:
    def __init__(self, config: Config, client: MqttClient, durable: DurableEngine) -> None:
        self._config, self._client, self._durable = config, client, durable
        self.health = HealthPublisher(config, durable)
        self.queues = {
            # Notices are few, and someone is waiting for each receipt.
            "notices": Outbox(client, _MAX_NOTICES),
            "alerts": Outbox(client, _MAX_ALERTS, durable.session.dequeue, shorten_alert),
            "scores": Outbox(
                client, _MAX_SCORE_BATCHES, shorten=split_scores, max_payload=_SCORE_BYTES
            ),
        }
        self._health_outbox = Outbox(client, _MAX_NOTICES)
        self._audit = AlertAudit(config, durable.engine.state, client.on_trouble)
        self.queues["alerts"].on_send = self._audit.note_sent
        self._uncommitted: deque[tuple[str, Message]] = deque()
        self._allowance, self._allowed_at = float(_REJECTS_AT_ONCE), time.monotonic()
        for message in durable.session.queued():
            topic = message.topic or self._topic(**msgspec.json.decode(message.payload))
            self.queues["alerts"].add(Message(topic, message.payload, True, message.id))

    @property
    def sending(self) -> bool:
        return any(queue.sending for queue in self.queues.values())

    @property
    def backed_up(self) -> bool:
        return any(queue.waiting for queue in self.queues.values())

    def prepare(self, step: Step) -> None:
        state, patterns = self._durable.engine.state, self._config.topics
        fleet = state.fleet
        retained = list(map(self._address, step.alerts))
        for name in step.vacated:
            # An empty payload deletes a retained message. A reading may have raised one since.
            reopened = {own.kind for own in state.alerts.values() if fleet.number(name) in own.open}
            kinds = [kind for kind in KINDS if kind not in reopened]
            for pattern, kind in [*((patterns.alerts, k) for k in kinds), (patterns.health, "")]:
                retained.append((topics.fill(pattern, machine=name, kind=kind), b""))
        for topic, payload in retained:
            self._queue_alert(topic, payload)
        self.health.touch(step.placed.rows.machine)
        if news := step.touched + [fleet.number(alert.machine) for alert in step.alerts]:
            self.health.touch(np.array(news), urgent=True)
        if self._config.scores:
            self._prepare_scores(step)

    def prepare_receipt(self, machine: str, ref: str, problem: str | None) -> None:
        topic = topics.fill(self._config.topics.receipts, machine=machine)
        receipt = msgspec.json.encode(Receipt(ref, self._config.name, machine, problem))
        self._uncommitted.append(("notices", Message(topic, receipt)))

    def reject(self, reject: Reject) -> None:
        now = time.monotonic()
        earned = (now - self._allowed_at) * _REJECTS_PER_SECOND
        self._allowance, self._allowed_at = min(self._allowance + earned, _REJECTS_AT_ONCE), now
        if self._allowance >= 1:
            self._allowance -= 1
            message = Message(
                self._config.topics.rejects, msgspec.json.encode(reject.as_published())
            )
            self.queues["notices"].add(message)

    def status(self, status: str) -> None:
        self.queues["notices"].add(status_message(self._config, status, self._durable.pipeline))

    def on_subscribed(self, resumed: bool) -> None:
        """On each connection. A broker that lost our session has lost retained messages too."""
        self.status("online")
        if not (self._client.probe and self._client.probe.displaces_us):
            self._audit.listen()
        state = self._durable.engine.state
        self.health.touch(np.arange(len(state.fleet)))
        # At QoS 0, what we sent last may have gone down with the connection.
        connection = self._client.connection
        if not (resumed and connection and connection.capabilities.qos):
            for alert in state.open_alerts():
                self._queue_alert(*self._address(alert))

    def prepare_corrections(self) -> None:
        if not (self._uncommitted or self.queues["alerts"].sending):
            for alert in self._audit.corrections(self._durable.engine.state):
                self._queue_alert(*self._address(alert))

    def release(self) -> None:
        """After a commit."""
        while self._uncommitted:
            queue, message = self._uncommitted.popleft()
            self.queues[queue].add(message)

    def pump(self, with_health: bool) -> None:
        # A health message that was left over must not follow its machine's retirement.
        self._health_outbox.pump()
        # Each queue takes all the room there is before the next gets any.
        for queue in self.queues.values():
            queue.pump()
        connection = self._client.connection
        if with_health and connection and connection.has_room and not self.backed_up:
            self.health.publish(self._health_outbox)

    def _queue_alert(self, topic: str, payload: bytes) -> None:
        self._uncommitted.append(("alerts", self._durable.session.queue(topic, payload)))

    def _address(self, alert: Alert) -> tuple[str, bytes]:
        return self._topic(alert.machine, alert.kind), msgspec.json.encode(alert)

    def _topic(self, machine: str, kind: str, **_: object) -> str:
        return topics.fill(self._config.topics.alerts, machine=machine, kind=kind)

    def _prepare_scores(self, step: Step) -> None:
        rows, engine = step.placed.rows, self._durable.engine
        names, clock = engine.state.fleet.names, Clock(engine.time_base.wall)
        (risk, left, _, _), anomaly = step.scores(FAILURE_RISK).T, step.scores(ANOMALY)[:, 0]
        for start in range(0, len(rows), _SCORES_PER_MESSAGE):
            part = slice(start, start + _SCORES_PER_MESSAGE)
            batch = {
                "machine": [names[machine] for machine in rows.machine[part].tolist()],
                "time": clock.show_all(rows.time[part]),
                "risk": risk[part].round(7).tolist(),
                "remaining_life": left[part].round(5).tolist(),
                "anomaly": anomaly[part].round(5).tolist(),
            }
            message = Message(self._config.topics.scores, msgspec.json.encode(batch))
            self._uncommitted.append(("scores", message))
