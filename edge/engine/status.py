"""One word for how each machine stands. Only a machine that was judged just now is `ok`."""

import numpy as np

from edge.alerting.staleness import HEARD
from edge.core.alerts import ANOMALY, FAILURE_RISK, LIMIT, SENSOR
from edge.core.arrays import Ints
from edge.engine.engine import Engine

# The first that fits is the machine's status.
STATUSES = ("retired", "alert", "down", "silent", "sensor", "stopped", "learning", "unknown", "ok")


def in_service(engine: Engine) -> Ints:
    """The machines that have sent a reading, and are not retired."""
    state, count = engine.state, len(engine.state.fleet)
    return np.flatnonzero((state.timeline.clock[:count] > -np.inf) & ~state.retired[:count])


def statuses(engine: Engine, machines: Ints) -> Ints:
    """Indices into STATUSES."""
    state, boards = engine.state, engine.state.boards
    kinds = [{d.kind for d in group.detectors} for group in engine.groups.all] + [set()]
    group = engine.groups.numbers(machines)
    by_model = np.array([FAILURE_RISK in found for found in kinds])[group]
    by_normal = np.array([ANOMALY in found for found in kinds])[group] & ~by_model
    fits = [
        state.retired[machines],
        sum(boards[kind].told[machines] for kind in (FAILURE_RISK, ANOMALY, LIMIT)) > 0,
        engine.scorecard.down(machines),
        state.silence.stands[machines] != HEARD,
        boards[SENSOR].told[machines] > 0,
        state.stopped[machines],
        by_normal & boards[ANOMALY].learning[machines],
        (by_model & np.isnan(boards[FAILURE_RISK].score[machines]))
        | (by_normal & np.isnan(boards[ANOMALY].score[machines])),
        np.ones(len(machines), bool),
    ]
    return np.asarray(np.array(fits).argmax(axis=0))
