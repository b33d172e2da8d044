"""The real engine around a detector so plain that a test can say what each score will be."""

import numpy as np

from edge.engine.alarm import Rule
from edge.engine.detector import Evidence, Explanation
from edge.engine.engine import Engine
from edge.engine.timeline import Pace
from edge.events import Event
from edge.readings import Readings, align

KIND = "failure_risk"
NOW = 1.8e9


class Echo:
    """The score is the signal `risk`. Remaining life is how many readings this life has had."""

    kind, model, memory_width = KIND, "echo", 1

    def __init__(self, rule):
        self.rule = rule

    def assess(self, rows, runs, memory):
        count = self.remember(rows, runs, memory)
        return Evidence(align(rows.values, rows.signals, ("risk",))[:, 0], np.tile(count, (1, 3)))

    def remember(self, rows, runs, memory):
        return runs.accumulate(np.ones((len(rows), 1)), np.ones((len(rows), 1)), memory)

    def explain(self, rows, evidence, which):
        return [Explanation("high.", []) for _ in which]


class Bench:
    def __init__(self, horizon=10, wall=False, interval=1, raise_after=0, clear_after=0, **options):
        self.recorded, self.alerts, self.steps = [], [], []
        detector, pace = (
            Echo(Rule(0.8, 0.5, raise_after, clear_after)),
            Pace(wall, horizon, interval),
        )
        self.engine = Engine([detector], pace, recall=self._recall, **options)

    def _recall(self, machines, since):
        return [rows.take(np.isin(rows.machine, machines)) for rows in self.recorded]

    def step(self, rows=(), events=(), now=NOW):
        """Rows are (machine, time, risk)."""
        names = list(dict.fromkeys(row[0] for row in rows))
        machine = np.array([names.index(row[0]) for row in rows], np.int64)
        time, risk = np.array([row[1:] for row in rows], float).reshape(-1, 2).T.copy()
        step = self.engine.step(
            Readings(names, machine, time, ("risk",), risk[:, None]), events, now
        )
        self.recorded.append(step.settled.rows)
        self.alerts += step.alerts
        self.steps.append(step)
        return step

    def send(self, times, risk=0.0, machine="m", **options):
        return self.step([(machine, time, risk) for time in times], **options)

    def report(self, kind, time=None, machine="m", **fields):
        return self.step(events=[Event(machine, kind, time, **fields)]).refusals[0]

    def totals(self, level="alert"):
        return {k: v for k, v in self.engine.scorecard.totals(KIND)[level].items() if v}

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
                step.settled.rows.time.tolist(),
                step.spread(step.evidence[KIND].life[:, 0]),
                strict=True,
            )
        ]
