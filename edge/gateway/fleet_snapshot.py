"""The fleet at one moment: copied under the gateway's lock, and worked on outside it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from edge.core.alerts import ANOMALY, FAILURE_RISK, Alert
from edge.core.arrays import Ints
from edge.core.clock import Clock
from edge.detectors.failure_risk import remaining_life
from edge.engine.status import STATUSES, statuses
from edge.gateway.loop import Gateway
from edge.scorecard.alert_level import OUTCOMES

SCORES = {FAILURE_RISK: 1000, ANOMALY: 100}  # and the steps from 0 to 1 in which each is shown

_UNSCORED = [STATUSES.index(status) for status in ("down", "stopped", "retired")]
_URGENCY = [
    (state, severity)
    for state in ("raised", "acknowledged", "shelved")
    for severity in ("critical", "warning")
]


class FleetSnapshot:
    def __init__(self, gateway: Gateway) -> None:
        with gateway.lock:
            engine = gateway.durable.engine
            state, count = engine.state, len(engine.state.fleet)
            self.fleet = state.fleet  # which only grows
            self.status = statuses(engine, np.arange(count))
            self.pipeline, self.group = (
                gateway.durable.pipeline,
                engine.groups.numbers(np.arange(count)),
            )
            self.stamps = state.timeline.clock[:count].copy()
            self.scores = {
                kind: state.boards[kind].score[:count].copy()
                for kind in SCORES
                if kind in engine.groups.kinds
            }
            self._life = state.boards[FAILURE_RISK].life[:count].copy()
            self.open = {kind: board.open.copy() for kind, board in state.boards.items()}
            counts = {kind: marks.counts.copy() for kind, marks in engine.scorecard.marks.items()}
        self.clock = Clock(engine.time_base.wall)
        self.listed = self.stamps > -np.inf  # a name may be known only from an event
        for score in self.scores.values():
            score[np.isin(self.status, _UNSCORED)] = np.nan
        self.alerts = _by_urgency(reversed(alerts.values()) for alerts in self.open.values())
        self.outcomes = {
            kind: dict(zip(OUTCOMES, table.sum(axis=0).tolist(), strict=True))
            for kind, table in counts.items()
        }

    def rows(self, machines: Ints) -> list[dict[str, Any]]:
        return [self.row(machine) for machine in machines.tolist()]

    def row(self, machine: int) -> dict[str, Any]:
        scores = {kind: float(score[machine]) for kind, score in self.scores.items()}
        model = (
            self.pipeline.models[self.group[machine]] if scores.get(FAILURE_RISK, -1) >= 0 else None
        )
        return {
            "name": self.fleet.names[machine],
            "status": STATUSES[self.status[machine]],
            "time": self.clock.show(self.stamps[machine]),
            "scores": scores,
            "remaining_life": model and remaining_life(self._life[machine], model.manifest),
        }

    def alert_rows(self, alerts: list[Alert]) -> list[dict[str, Any]]:
        """An alert's words are from when it was announced, so the present score goes with them."""
        return [
            msgspec.structs.asdict(alert)
            | {"now": None if score is None else float(score[self.fleet.number(alert.machine)])}
            for alert in alerts
            for score in [self.scores.get(alert.kind)]
        ]


def _by_urgency(kinds: Iterable[Iterable[Alert]]) -> list[Alert]:
    """Equals keep their order. Dealt out, not sorted: every machine may have an alert."""
    piles: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alerts in kinds:
        for alert in alerts:
            piles[alert.state, alert.severity].append(alert)
    return [alert for urgency in _URGENCY for alert in piles[urgency]]
