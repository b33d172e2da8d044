"""Each machine's latest risk and status, published within a budget for the whole fleet."""

import math
import time
from typing import Any

import msgspec
import numpy as np

from edge.config.config import Config
from edge.core import topics
from edge.core.alerts import ANOMALY, FAILURE_RISK
from edge.core.arrays import Ints, grown
from edge.core.clock import Clock
from edge.detectors.failure_risk import remaining_life
from edge.engine.status import STATUSES, statuses
from edge.model.inference import Model
from edge.mqtt.connection import Connection, Message
from edge.store.journal import DurableEngine

_ROUND_S = 0.25


class Health:
    def __init__(self, config: Config, durable: DurableEngine) -> None:
        self._config, self._durable = config, durable
        self._stale = np.empty(0, bool)
        self._sent_at = np.empty(0)
        self._round_at = -math.inf

    def touch(self, machines: Ints, urgent: bool = False) -> None:
        """Notes that there is news of these. A change of status goes to the head of the line."""
        known = len(self._durable.engine.state.fleet)
        self._stale = grown(self._stale, known)
        self._sent_at = grown(self._sent_at, known, -np.inf)
        self._stale[machines] = True
        if urgent:
            self._sent_at[machines] = -np.inf

    def publish(self, connection: Connection) -> None:
        now, settings = time.monotonic(), self._config.health
        if now - self._round_at < max(_ROUND_S, 1 / max(settings.per_second, 1)):
            return
        budget = int(min(now - self._round_at, 1.0) * settings.per_second)
        self._round_at = now
        due = np.flatnonzero(self._stale & (self._sent_at <= now - settings.every_s))
        if len(due) > budget:
            due = due[np.argpartition(self._sent_at[due], budget)[:budget]]
        for machine, report in zip(due.tolist(), self._reports(due), strict=True):
            if not connection.has_room:
                break
            if report:
                topic = topics.fill(self._config.topics.health, machine=report["machine"])
                connection.send(Message(topic, msgspec.json.encode(report), retain=True), None)
            self._stale[machine], self._sent_at[machine] = False, now

    def _reports(self, machines: Ints) -> list[dict[str, Any] | None]:
        """None for a machine that is retired, or has been reported on but has sent no reading."""
        if not len(machines):
            return []
        engine, models = self._durable.engine, self._durable.pipeline.served
        state, clock = engine.state, engine.state.timeline.clock[machines]
        risks, normal = state.boards[FAILURE_RISK], state.boards[ANOMALY]
        rows = zip(
            machines.tolist(),
            (np.isfinite(clock) & ~state.retired[machines]).tolist(),
            Clock(engine.time_base.wall).show_all(np.where(np.isfinite(clock), clock, 0)),
            map(STATUSES.__getitem__, statuses(engine, machines).tolist()),
            map(models.__getitem__, engine.groups.numbers(machines).tolist()),
            risks.score[machines].round(6).tolist(),
            normal.score[machines].round(4).tolist(),
            strict=True,
        )
        reports: list[dict[str, Any] | None] = []
        for machine, heard, stamp, status, model, risk, anomaly in rows:
            scored = status != "down" and not math.isnan(risk)
            life = None
            if scored and isinstance(model, Model):
                life = remaining_life(risks.life[machine], model.manifest)
            report = {
                "machine": state.fleet.names[machine],
                "time": stamp,
                "status": status,
                "alerts": [kind for kind, board in state.boards.items() if board.told[machine]],
                "risk": risk if scored else None,
                "remaining_life": life,
                "anomaly": None if status == "down" else anomaly,  # NaN is written as null
                "model": model.id if model else None,
            }
            reports.append(report if heard else None)
        return reports
