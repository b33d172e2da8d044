"""Each machine's latest risk and status, published within a budget for the whole fleet."""

import math
import time
from typing import Any

import msgspec
import numpy as np

from edge.config.config import Config
from edge.core import topics
from edge.core.alerts import ANOMALY, FAILURE_RISK, RemainingLife
from edge.core.arrays import Ints, grown
from edge.core.clock import Clock
from edge.detectors.failure_risk import remaining_lives
from edge.engine.status import STATUSES, MachineStatus
from edge.model.inference import Model
from edge.mqtt.connection import Message
from edge.mqtt.outbox import Outbox
from edge.store.durable_engine import DurableEngine

_ROUND_S = 0.25


class HealthPublisher:
    def __init__(self, config: Config, durable: DurableEngine) -> None:
        self._config, self._durable = config, durable
        self._stale = np.empty(0, bool)
        self._sent_at = np.empty(0)
        self._round_at = -math.inf

    def touch(self, machines: Ints, urgent: bool = False) -> None:
        """Marks these machines as due. An `urgent` one, whose status changed, is sent first."""
        known = len(self._durable.engine.state.fleet)
        self._stale = grown(self._stale, known)
        self._sent_at = grown(self._sent_at, known, -np.inf)
        self._stale[machines] = True
        if urgent:
            self._sent_at[machines] = -np.inf

    def publish(self, outbox: Outbox) -> None:
        now, settings = time.monotonic(), self._config.health
        if outbox.waiting or now - self._round_at < max(_ROUND_S, 1 / max(settings.per_second, 1)):
            return
        saved_up_s = min(now - self._round_at, max(self._config.max_delay_s, 1.0))
        budget = int(saved_up_s * settings.per_second)
        self._round_at = now
        due = np.flatnonzero(self._stale & (self._sent_at <= now - settings.every_s))
        if len(due) > budget:
            due = due[np.argpartition(self._sent_at[due], budget)[:budget]]
        self._stale[due], self._sent_at[due] = False, now
        for report in self._reports(due):
            topic = topics.fill(self._config.topics.health, machine=report["machine"])
            outbox.add(Message(topic, msgspec.json.encode(report), retain=True, qos=0))
        outbox.pump()

    def _reports(self, machines: Ints) -> list[dict[str, Any]]:
        """None of a machine that is retired, or has been reported on but has sent no reading."""
        if not len(machines):
            return []
        engine, models = self._durable.engine, self._durable.pipeline.models
        now, unscored = MachineStatus(engine, machines), np.full(len(machines), np.nan)
        stamps = Clock(engine.time_base.wall).show_all(np.where(now.in_service, now.stamp, 0))
        down = now.status == STATUSES.index("down")
        risk = np.where(down, np.nan, now.scores.get(FAILURE_RISK, unscored)).round(6).tolist()
        anomaly = np.where(down, np.nan, now.scores.get(ANOMALY, unscored)).round(4).tolist()
        alerts: list[list[str]] = [[] for _ in stamps]
        for kind, is_open in now.alerting.items():
            for at in np.flatnonzero(is_open).tolist():
                alerts[at].append(kind)
        left: dict[int, RemainingLife | None] = {}
        for number, model in enumerate(models):
            if isinstance(model, Model):
                own = np.flatnonzero((now.group == number) & ~np.isnan(risk))
                lives = remaining_lives(now.remaining_life[own], model.manifest)
                left.update(zip(own.tolist(), lives, strict=True))
        names, ids = engine.state.fleet.names, [model.id if model else None for model in models]
        numbers, status, group = machines.tolist(), now.status.tolist(), now.group.tolist()
        return [
            {
                "machine": names[numbers[at]],
                "time": stamps[at],
                "status": STATUSES[status[at]],
                "alerts": alerts[at],
                "risk": risk[at],  # NaN is written as null
                "remaining_life": left.get(at),
                "anomaly": anomaly[at],
                "model": ids[group[at]],
            }
            for at in np.flatnonzero(now.in_service).tolist()
        ]
