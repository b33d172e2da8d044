"""A gateway is killed, and comes back as a release whose detectors differ."""

import copy
import tomllib

import msgspec
import numpy as np
import pytest

from edge.alerting import silence
from edge.config.config import Config
from edge.core.events import Event
from edge.core.readings import Readings, no_readings
from edge.detectors import limits
from edge.detectors.anomaly import detector as anomaly
from edge.detectors.sensor import detector as sensor
from edge.scorecard import event_log
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from tests.rig.engine import NOW, statuses

NAMES = [f"m{number}" for number in range(9)]
CONFIG = """
name = "here"
learn = "2000s"
sensors.delay = "40s"
alerts.limits = [{ signal = "heat", high = 70, delay = "40s" }]
"""


class Plant:
    """Keeps what a subscriber would: every id, and the last word on each topic."""

    def __init__(self, db):
        self.db, self.rng = db, np.random.default_rng(0)
        self.turn, self.ids, self.retained = 0, set(), {}
        self.restart()

    def restart(self):
        config = msgspec.convert(tomllib.loads(CONFIG), Config)
        self.durable = DurableEngine(self.db, config.recording, load_pipeline(config))
        self.state = self.durable.engine.state

    def run(self, turns, hot=(), broken=(), events=()):
        for _ in range(turns):
            self.turn += 1
            now, values = NOW + 20 * self.turn, self.rng.normal([60, 3], [0.5, 0.1], (9, 2))
            values[list(hot), 0], values[list(broken), 1] = values[list(hot), 0] + 20, -9999
            readings = Readings(NAMES, np.arange(9), np.full(9, now), ("heat", "hum"), values)
            step, events = self.durable.step(readings, list(events), now), ()
            self.durable.commit(NOW)
            self.ids |= {alert.id for alert in step.alerts}
            self.retained |= {(alert.machine, alert.kind): alert for alert in step.alerts}

    def assert_subscribers_are_right(self):
        told = {key: alert for key, alert in self.retained.items() if alert.state != "cleared"}
        assert {(alert.machine, alert.kind): alert for alert in self.state.open_alerts()} == told

    def episodes(self):
        found = self.state.alerts.items()
        return {(d, m): copy.deepcopy(e) for d, own in found for m, e in own.episodes.items() if e}


@pytest.fixture
def plant(tmp_path):
    with open_for_gateway(tmp_path) as db:
        plant = Plant(db)
        plant.run(130)
        plant.durable.commit(NOW, checkpoint=True)
        yield plant


@pytest.mark.parametrize(
    ("module", "constant", "value"),
    [
        pytest.param(anomaly, "_RAISE_AFTER", 0, id="anomalies come sooner"),
        pytest.param(anomaly, "_RAISE_AFTER", 1 / 20, id="anomalies come later"),
        pytest.param(anomaly, "_CLEAR_AFTER", 1, id="anomalies stay"),
        pytest.param(limits, "_ROUNDING", 0, id="limits come sooner"),
        pytest.param(limits, "_ROUNDING", 100, id="limits never come"),
        pytest.param(sensor, "_CLEAR_DELAYS", 0, id="sensors clear sooner"),
        pytest.param(event_log, "MAX_EVENTS", 0, id="events are refused"),
    ],
)
def test_what_was_published_stands(plant, monkeypatch, module, constant, value):
    plant.run(8, hot=[0, 1, 2], broken=range(2, 9))
    events = [Event("m1", "ack"), Event("m2", "failure", NOW + 20 * plant.turn)]
    plant.run(50, hot=[1], broken=range(2, 9), events=events)
    plant.run(2, hot=[1, 3])
    plant.run(1, hot=[1, 3, 4])
    episodes, ids = plant.episodes(), set(plant.ids)
    totals = plant.durable.engine.scorecard.totals("limit")["alert"]
    assert {kind for _, kind in plant.retained} == {"anomaly", "limit", "sensor"}

    monkeypatch.setattr(module, constant, value)
    replayed = DurableEngine(plant.db, Config().recording, replayed=[])
    assert replayed.facts.restore(replayed.engine), "the constant made no difference"
    plant.restart()
    plant.assert_subscribers_are_right()
    assert plant.episodes() == episodes
    assert plant.durable.engine.scorecard.totals("limit")["alert"] == totals

    # From here on the new code decides, and each of its alerts is published.
    for turns, hot in ((10, [1, 3, 4]), (400, [])):
        plant.run(turns, hot)
        plant.assert_subscribers_are_right()
    monkeypatch.undo()
    plant.restart()
    plant.run(100)
    assert plant.state.open_alerts() == [] and ids <= plant.ids
    plant.assert_subscribers_are_right()


def test_state_of_another_version_is_rebuilt_from_the_recording(plant, monkeypatch):
    plant.run(8, hot=[0])
    before = plant.durable.engine.scorecard.totals("anomaly")
    # The stored numbers now mean something else.
    plant.state.store.tables["anomaly"].machines[np.arange(len(plant.state.fleet))] = 0
    plant.durable.commit(NOW, checkpoint=True)
    plant.run(1, hot=[0])
    assert "learning" in statuses(plant.durable.engine)

    monkeypatch.setattr(anomaly.AnomalyDetector, "version", 2)
    plant.restart()
    plant.run(1, hot=[0])
    assert statuses(plant.durable.engine) == ["alert", *["ok"] * 8]
    assert plant.state.store.tables["anomaly"].version == 2
    after = plant.durable.engine.scorecard.totals("anomaly")
    assert sum(after["reading"].values()) == sum(before["reading"].values()) + 2 * 9


def test_a_shelf_by_id_holds_though_the_replay_has_another_id(plant, monkeypatch):
    plant.run(8, hot=[0])
    shelve = Event("m0", "shelve", alert=plant.retained["m0", "limit"].id, until=NOW + 86_400)
    plant.run(1, hot=[0], events=[shelve])
    monkeypatch.setattr(limits, "_ROUNDING", 0)
    plant.restart()
    plant.run(3, hot=[0])
    assert plant.retained["m0", "limit"].state == "shelved"


def test_the_alerts_of_a_detector_that_is_gone_are_cleared(plant, monkeypatch):
    plant.run(8, hot=[0])
    monkeypatch.setattr(limits.LimitDetector, "id", "another")
    plant.restart()
    plant.run(1)
    assert plant.retained["m0", "limit"].text == "m0: cleared, as this is no longer watched."


def test_a_silence_that_only_the_replay_found_is_raised_afterwards(plant, monkeypatch):
    def listen(seconds):
        step = plant.durable.step(no_readings(), [], NOW + 20 * plant.turn, seconds)
        plant.durable.commit(NOW)
        return [alert.machine for alert in step.alerts]

    assert listen(80) == []
    monkeypatch.setattr(silence, "_MISSED_INTERVALS", 3)
    plant.restart()
    assert listen(1) == ["@here"]
