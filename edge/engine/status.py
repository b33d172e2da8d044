"""How machines stand now. Only a machine that has just been judged is `ok`."""

import numpy as np

from edge.alerting.silence import HEARD
from edge.core.alerts import SENSOR, SILENT, UNWATCHED
from edge.core.arrays import Flags, Floats, Ints
from edge.engine.engine import Engine

# The first that fits is the machine's status.
STATUSES = ("retired", "alert", "down", "silent", "sensor", "stopped", "learning", "unknown", "ok")
_NOT_FAULTS = SENSOR, SILENT, UNWATCHED  # kinds of alert that say nothing of the machine itself


class MachineStatus:
    """A copy of what users are shown of some machines, with an entry for each in every array."""

    def __init__(self, engine: Engine, machines: Ints) -> None:
        state, none = engine.state, np.zeros(len(machines), bool)
        self.stamp, self.group = state.timeline.clock[machines], engine.groups.numbers(machines)
        self.clock_epoch = state.timeline.clock_epoch[machines]
        self.in_service = (self.stamp > -np.inf) & ~state.retired[machines]
        self.alerting: dict[str, Flags] = {}  # by kind of alert
        for alerts in state.alerts.values():
            if alerts.publishes:
                is_open = alerts.rank[machines] > 0
                self.alerting[alerts.kind] = self.alerting.get(alerts.kind, none) | is_open

        self.scores: dict[str, Floats] = {}  # by detector id
        self.remaining_life = np.full((len(machines), 3), np.nan)
        for name, detector in engine.groups.detectors.items():
            if detector.charted and detector.publishes:
                self.scores[name] = state.latest[name].score[machines]
                remaining = state.latest[name].remaining_life[machines]
                self.remaining_life = np.fmin(self.remaining_life, remaining)

        learning, unknown = none.copy(), none.copy()
        for group, part in engine.groups.split(machines):
            if main := group.main:
                learning[part] = state.latest[main.id].learning[machines[part]]
                unknown[part] = np.isnan(self.scores[main.id][part])
        blind = self.alerting[UNWATCHED] | state.blind_spots.outdated(machines)

        self.silent = (state.staleness.status[machines] != HEARD) | self.alerting[SILENT]
        faults = [flags for kind, flags in self.alerting.items() if kind not in _NOT_FAULTS]
        fits = [
            state.retired[machines],
            np.any([none, *faults], axis=0),
            engine.maintenance.down(machines),
            self.silent,
            self.alerting.get(SENSOR, none),
            state.stopped[machines] & ~blind,
            learning & ~blind,
            unknown | blind,
            ~none,
        ]
        self.status: Ints = np.array(fits).argmax(axis=0)  # indices into STATUSES
