"""The real engine around a detector so plain that a test can say what each score will be."""

import numpy as np

from edge.core.alerts import Explanation
from edge.core.events import Event
from edge.core.hysteresis import AlarmRule
from edge.core.readings import Readings
from edge.core.time_base import TimeBase
from edge.detectors.base import Detector, Evidence
from edge.engine.engine import Engine
from edge.engine.groups import Group
from edge.engine.run_state import RunRule
from edge.engine.status import STATUSES, MachineStatus

KIND = "failure_risk"
NOW = 1.8e9


class Echo(Detector):
    """The score is the signal `risk`. Remaining life is how many readings this life has had."""

    model, state_width, critical_at = "echo", 1, 0.95

    def __init__(self, rule, kind=KIND):
        self.rule, self.id, self.kind = rule, kind, kind
        self.graded, self.relearns = kind != "sensor", kind in ("anomaly", "sensor")
        self.charted = kind in ("failure_risk", "anomaly")

    def score(self, batch, state):
        count = self.update(batch, state)
        return Evidence(batch.columns(("risk",))[:, 0], np.tile(count, (1, 3)))

    def update(self, batch, state):
        return batch.segments.accumulate(
            np.ones((len(batch), 1)), np.ones((len(batch), 1)), state.machine
        )

    def explain(self, batch, evidence, which):
        return [Explanation("high.", []) for _ in which]

    def clear_reason(self, score):
        return "it is low"


class Bench:
    def __init__(
        self,
        horizon=10,
        wall=False,
        interval=1,
        raise_after=0,
        clear_after=0,
        kinds=(KIND,),
        run_rule=None,
        **options,
    ):
        self.recorded, self.alerts, self.steps = [], [], []
        detectors = [Echo(AlarmRule(0.8, 0.5, raise_after, clear_after), kind) for kind in kinds]
        group, time_base = (
            Group(detectors, horizon, run_rule=run_rule or RunRule()),
            TimeBase(wall, horizon, interval),
        )
        self.engine = Engine([group], time_base, read_recording=self._read, **options)

    def _read(self, machines, since):
        return [rows.take(np.isin(rows.machine, machines)) for rows in self.recorded]

    def step(self, rows=(), events=(), now=NOW, listened_s=0.0):
        """Rows are (machine, time, risk), and perhaps speed."""
        names = list(dict.fromkeys(row[0] for row in rows))
        machine = np.array([names.index(row[0]) for row in rows], np.int64)
        table = np.array([row[1:] for row in rows] or np.empty((0, 2)), float)
        signals = ("risk", "speed")[: table.shape[1] - 1]
        readings = Readings(names, machine, table[:, 0].copy(), signals, table[:, 1:].copy())
        step = self.engine.step(readings, events, now, listened_s)
        self.recorded.append(step.placed.rows)
        self.alerts += step.alerts
        self.steps.append(step)
        return step

    def send(self, times, risk=0.0, machine="m", **options):
        return self.step([(machine, time, risk) for time in times], **options)

    def report(self, kind, time=None, machine="m", **fields):
        return self.step(events=[Event(machine, kind, time, **fields)]).refusals[0]

    def totals(self, level="alert"):
        return {k: v for k, v in self.engine.scorecard.totals(KIND)[level].items() if v}

    def figures(self, recent=False):
        scorecard, machines = self.engine.scorecard, len(self.engine.state.fleet)
        return scorecard.recent_figures(KIND, machines) if recent else scorecard.figures(KIND)

    @property
    def said(self):
        return [(alert.state, alert.time) for alert in self.alerts]

    @property
    def ages(self):
        """Per settled reading, in order: its time, and its number within its life or None."""
        return [
            (time, None if np.isnan(age) else int(age))
            for step in self.steps
            for time, age in zip(
                step.placed.rows.time.tolist(),
                step.scores(KIND)[:, 1],
                strict=True,
            )
        ]


def statuses(engine, machines=None):
    """In words; by default of every machine in service."""
    found = MachineStatus(engine, np.arange(len(engine.state.fleet)))
    return [STATUSES[n] for n in found.status[found.in_service if machines is None else machines]]
