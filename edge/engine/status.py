"""How machines stand now. Only a machine that has just been judged is `ok`."""

import numpy as np

from edge.alerting.silence import HEARD
from edge.core.alerts import SENSOR, SILENT
from edge.core.arrays import Flags, Floats, Ints
from edge.engine.engine import Engine

# The first that fits is the machine's status.
STATUSES = ("retired", "alert", "down", "silent", "sensor", "stopped", "learning", "unknown", "ok")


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

        # Whether a machine is being judged is up to the first of its detectors that has a chart.
        learning, unknown = none.copy(), none.copy()
        for group, part in engine.groups.split(machines):
            if main := next((d.id for d in group.detectors if d.id in self.scores), None):
                learning[part] = state.latest[main].learning[machines[part]]
                unknown[part] = np.isnan(self.scores[main][part])

        faults = [flags for kind, flags in self.alerting.items() if kind not in (SENSOR, SILENT)]
        fits = [
            state.retired[machines],
            np.any([none, *faults], axis=0),
            engine.maintenance.down(machines),
            (state.staleness.status[machines] != HEARD) | self.alerting[SILENT],
            self.alerting.get(SENSOR, none),
            state.stopped[machines],
            learning,
            unknown,
            ~none,
        ]
        self.status: Ints = np.array(fits).argmax(axis=0)  # indices into STATUSES
