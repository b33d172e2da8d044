"""The fleet's document: one page of machines, one of open alerts, and the scorecard."""

from typing import Any

import numpy as np

from edge.core.arrays import Ints
from edge.engine.status import STATUSES
from edge.gateway.fleet_snapshot import SCORES, FleetSnapshot
from edge.scorecard.scorecard import precision, recall
from edge.web.names import Names
from edge.web.paging import paged
from edge.web.query import Query

MACHINES_A_PAGE, ALERTS_A_PAGE = 25, 8


def fleet_document(glance: FleetSnapshot, names: Names, query: Query) -> dict[str, Any]:
    names.learn(glance.fleet.names, len(glance.status))
    statuses = np.bincount(glance.status[glance.listed], minlength=len(STATUSES)).tolist()
    machines = _ranked(glance, _chosen(glance, names, query), query.sort)
    scored = [kind for kind, score in glance.scores.items() if not np.isnan(score).all()]
    return {
        "scores": scored or list(glance.scores)[:1],
        "statuses": dict(zip(STATUSES, statuses, strict=True)),
        "machines": paged(machines, query.page, MACHINES_A_PAGE, glance.rows),
        "alerts": paged(glance.alerts, query.alerts_page, ALERTS_A_PAGE, glance.alert_rows),
        "scorecard": {
            kind: counts | {"precision": precision(counts), "recall": recall(counts)}
            for kind, counts in glance.outcomes.items()
        },
    }


def _chosen(glance: FleetSnapshot, names: Names, query: Query) -> Ints:
    if query.status:
        wanted = glance.status == STATUSES.index(query.status)
    else:
        wanted = glance.status != STATUSES.index("retired")
    machines = names.matching(query.search)
    return np.extract((wanted & glance.listed)[machines], machines)


def _ranked(glance: FleetSnapshot, machines: Ints, sort: str) -> Ints:
    """Highest first; then those that have only the other score, and last those with none."""
    if sort == "name":
        return machines
    # Only as finely as scores are shown, so that the list does not shuffle for no visible reason.
    rank = np.zeros(len(machines), np.int16)
    for kind in sorted(glance.scores, key=sort.__eq__):
        score = glance.scores[kind][machines]
        scored = ~np.isnan(score)
        rank[scored] = -1 - np.round(score[scored] * SCORES[kind]) - 2000 * (kind == sort)
    return machines.take(np.argsort(rank, kind="stable"))
