"""What the page shows of the fleet: a page of machines, one of open alerts, and the scorecard."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import Any

import msgspec
import numpy as np

from edge.core.alerts import ANOMALY, FAILURE_RISK, Alert
from edge.core.arrays import Ints
from edge.core.machine_index import MachineIndex
from edge.detectors.failure_risk import remaining_lives
from edge.engine.status import STATUSES
from edge.gateway.fleet_snapshot import FleetSnapshot
from edge.scorecard.scorecard import recent_period
from edge.web.query import Query, paged

MACHINES_A_PAGE, ALERTS_A_PAGE = 25, 8
SCORES = {FAILURE_RISK: 1000, ANOMALY: 100}  # and the steps from 0 to 1 in which each is shown

_UNSCORED = [STATUSES.index(status) for status in ("down", "stopped", "retired")]
_URGENCY = list(product(("raised", "acknowledged", "shelved"), ("critical", "warning")))


class NameIndex:
    """The fleet's names, sorted and searchable. Until one changes, each is worked on once."""

    def __init__(self) -> None:
        self._folded: list[str] = []
        self._sorted: list[int] = []
        self._renames = 0
        self._order: Ints = np.empty(0, np.int64)

    def extend(self, fleet: MachineIndex, count: int) -> None:
        if fleet.renames != self._renames:
            self._folded, self._sorted, self._renames = [], [], fleet.renames
        if count > (known := len(self._folded)):
            self._folded += map(str.casefold, fleet.names[known:count])
            self._sorted += range(known, count)
            self._sorted.sort(key=self._folded.__getitem__)
            self._order = np.array(self._sorted, np.int64)

    def matching(self, search: str) -> Ints:
        """The machines whose names hold this text in any case, in order of name."""
        if not (wanted := search.strip().casefold()):
            return self._order
        found = np.array([wanted in name for name in self._folded], bool)
        return np.extract(found[self._order], self._order)


class FleetView:
    def __init__(self, snapshot: FleetSnapshot) -> None:
        self.snapshot, machines = snapshot, snapshot.machines
        self.listed = machines.stamp > -np.inf  # a name may be known only from an event
        hidden, scores = np.isin(machines.status, _UNSCORED), machines.scores
        self._scores = {k: np.where(hidden, np.nan, scores[k]) for k in SCORES if k in scores}
        self._alerts = _by_urgency(reversed(alerts.values()) for alerts in snapshot.open.values())

    def document(self, names: NameIndex, query: Query, problem: str | None) -> dict[str, Any]:
        now, status = self.snapshot, self.snapshot.machines.status
        names.extend(now.fleet, len(status))
        counts = np.bincount(status[self.listed], minlength=len(STATUSES)).tolist()
        wanted = status == STATUSES.index(query.status) if query.status else now.machines.in_service
        machines = names.matching(query.search)
        machines = self._ranked(np.extract((wanted & self.listed)[machines], machines), query.sort)
        scored = [kind for kind, score in self._scores.items() if not np.isnan(score).all()]
        return {
            "scores": scored or list(self._scores)[:1],
            "statuses": dict(zip(STATUSES, counts, strict=True)),
            "machines": paged(machines, query.page, MACHINES_A_PAGE, self.machine_row),
            "alerts": paged(self._alerts, query.alerts_page, ALERTS_A_PAGE, self.alert_row),
            "scorecard": {
                kind: {**figures, "recent": now.recent_figures[kind]}
                for kind, figures in now.alert_figures.items()
            },
            "recent": recent_period(now.clock.wall),
            "gateway": {
                "name": now.config.name,
                "topics": now.config.filters,
                "readings": now.counters.readings,
                "models": now.pipeline.model_ids,
                "wall": now.clock.wall,
                "problem": problem,
            },
        }

    def machine_row(self, machine: int) -> dict[str, Any]:
        now, machines = self.snapshot, self.snapshot.machines
        scores = {kind: float(score[machine]) for kind, score in self._scores.items()}
        scored, left = scores.get(FAILURE_RISK, -1) >= 0, machines.remaining_life[machine]
        model = now.pipeline.risk_models[machines.group[machine]] if scored else None
        return {
            "name": now.fleet.names[machine],
            "status": STATUSES[machines.status[machine]],
            "time": now.clock.show(machines.stamp[machine]),
            "scores": scores,
            "remaining_life": model and remaining_lives(left[None], model.manifest)[0],
        }

    def alert_row(self, alert: Alert) -> dict[str, Any]:
        """An alert's words are from when it was announced, so the present score goes with them."""
        score, machine = self._scores.get(alert.kind), self.snapshot.fleet.number(alert.machine)
        now = None if score is None else float(score[machine])
        return msgspec.structs.asdict(alert) | {"now": now}

    def _ranked(self, machines: Ints, sort: str) -> Ints:
        """Highest first; then those that have only the other score, and last those with none."""
        if sort == "name":
            return machines
        # Only as finely as scores are shown, so that the list does not shuffle for no reason.
        rank = np.zeros(len(machines), np.int16)
        for kind in sorted(self._scores, key=sort.__eq__):
            score = self._scores[kind][machines]
            scored = ~np.isnan(score)
            rank[scored] = -1 - np.round(score[scored] * SCORES[kind]) - 2000 * (kind == sort)
        return machines.take(np.argsort(rank, kind="stable"))


def _by_urgency(kinds: Iterable[Iterable[Alert]]) -> list[Alert]:
    """Equals keep their order. Bucketed, not sorted: every machine may have an alert."""
    buckets: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alerts in kinds:
        for alert in alerts:
            buckets[alert.state, alert.severity].append(alert)
    return [alert for urgency in _URGENCY for alert in buckets[urgency]]
