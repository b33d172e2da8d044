"""The sensor and limit detectors inside the real engine, set up from a config's text."""

import logging
import tomllib

import msgspec
import numpy as np

from edge.config.config import Config
from edge.core.clock import Duration
from edge.core.readings import Readings
from edge.core.run_condition import RunCondition
from edge.core.time_base import TimeBase
from edge.detectors.limits import LimitDetector
from edge.detectors.sensor.detector import SensorDetector
from edge.engine.engine import Engine
from edge.engine.groups import Group
from edge.engine.run_state import RunRule
from tests.rig.engine import NOW, AlarmRule, Echo


class InputSpy(Echo):
    """Runs where a model would, and keeps the rows that reach it."""

    def __init__(self):
        super().__init__(AlarmRule(2, 1, 0, 0))
        self.seen = []

    def score(self, batch, state):
        self.seen.append(batch.rows)
        return super().score(batch, state)


class Plant:
    def __init__(self, toml="", interval=600.0, wall=True, expected=(), running=None):
        config = msgspec.convert(tomllib.loads(toml), Config)
        self.interval, self.start = interval, 1.7e9 if wall else 0
        self.spy, self.alerts, self.sent = InputSpy(), [], 0
        learn, units = Duration(14 * 86_400 if wall else 420, wall), {"heat": "°C"}
        detectors = [SensorDetector(config.sensors, learn, expected, units), self.spy]
        if config.alerts.limits:
            detectors.append(LimitDetector(config.alerts.limits, wall, units))
        run_rule = RunRule(RunCondition.parse(running)) if running else RunRule()
        horizon = learn.amount / 14
        self.engine = Engine(
            [Group(detectors, horizon, run_rule=run_rule)],
            TimeBase(wall, horizon, interval),
            warn=logging.warning,
        )

    def step(self, names, machine, row, signals, values, events=()):
        readings = Readings(names, machine, self.start + row * self.interval, signals, values)
        step = self.engine.step(readings, events, NOW)
        self.alerts += step.alerts
        return step

    def send(self, machines=("m",), **signals):
        """The same values from each machine."""
        values = np.column_stack(list(signals.values())).astype(float)
        row = np.tile(self.sent + np.arange(len(values)), len(machines))
        self.sent += len(values)
        machine = np.repeat(np.arange(len(machines)), len(values))
        self.step(list(machines), machine, row, tuple(signals), np.tile(values, (len(machines), 1)))
        return self

    def said(self, kind):
        """Each announcement's state, and the number of its reading."""
        return [(alert.state, self._row(alert.time)) for alert in self.of(kind)]

    def of(self, kind):
        return [alert for alert in self.alerts if alert.kind == kind]

    def passed_on(self, signal):
        """Its values as the detectors after the sensor check get them."""
        return np.concatenate([r.values[:, r.signals.index(signal)] for r in self.spy.seen])

    def _row(self, time):
        stamp = np.datetime64(time[:-1], "ms").astype(float) / 1000 if self.start else time
        return round((stamp - self.start) / self.interval)


def send_in_random_batches(plant, kind, signals, values, rng, events=()):
    """`values` is machine by row by signal. Returns the scores, machine by row."""
    machines, rows, _ = values.shape
    names, done = [f"m{number}" for number in range(machines)], np.zeros(machines, int)
    scores = np.full((machines, rows), np.nan)
    plant.engine.state.register(names, len(names))
    while (done < rows).any():
        most = rng.choice([1, 1, 1, 4, 90])
        counts = np.minimum(rng.integers(0, most + 1, machines), rows - done)
        machine = np.repeat(np.arange(machines), counts)
        row = np.concatenate([np.arange(d, d + c) for d, c in zip(done, counts, strict=True)])
        if len(row):
            step = plant.step(names, machine, row, signals, values[machine, row], events)
            scores[machine, row], done, events = step.scores(kind)[:, 0], done + counts, ()
    return scores
