"""Sensors that a signal's own past cannot show to be frozen, or not soon enough."""

import numpy as np
import pytest

from edge.config.config import Config
from edge.core.events import Event
from edge.core.readings import Readings
from edge.engine.engine import Engine
from edge.store.model_file import load_pipeline
from tests.edge.detectors.plant import Plant

SIGNALS = "heat", "hum", "amps", "odd"


def fleet(machines, rows):
    rng = np.random.default_rng(0)
    return rng.normal([60, 2.5, 30, 5], [0.5, 0.1, 1, 0.3], (machines, rows, 4))


def play(plant, values, rows, events=()):
    row, machine = np.divmod(np.arange(len(rows) * len(values)), len(values))
    names = [f"m{number}" for number in range(len(values))]
    plant.step(names, machine, rows[row], SIGNALS, values[machine, rows[row]], events)
    return [(alert.machine, alert.state) for alert in plant.of("sensor")]


@pytest.mark.parametrize(("batch", "value"), [(1, 2.31), (50, 2.31), (200, 2.31), (50, 0)])
def test_a_sensor_that_never_moved_is_found_by_its_peers(batch, value):
    values, plant = fleet(3, 200), Plant()
    values[1, :150, 1] = value
    for rows in np.arange(200).reshape(-1, batch):
        play(plant, values, rows)
    assert plant.said("sensor") == [("raised", 96), ("cleared", 153)]
    assert plant.of("sensor")[0].text.startswith(
        f"m1: hum is stuck at {value}, and has never moved"
    )


@pytest.mark.parametrize(
    ("own", "others"),
    [
        pytest.param(50, np.full(400, 55), id="a set point"),
        pytest.param(50, np.random.default_rng(0).normal(50, 5, 40).repeat(10), id="often set"),
        pytest.param(1, np.arange(400) % 2, id="a flag"),
        pytest.param(7, np.arange(400), id="a counter"),
        pytest.param(0, np.zeros(400), id="a spare input"),
        pytest.param(100, None, id="an open valve"),
    ],
)
def test_a_constant_is_no_fault(own, others):
    values = fleet(5, 400)
    values[..., 3] = values[..., 3] if others is None else others
    values[0, :, 3] = own
    assert play(Plant(), values, np.arange(400)) == []


def test_nor_is_one_that_most_machines_have_or_a_standby_machine():
    values = fleet(6, 400)
    values[:3, :, 3], values[0] = 4.0, [21, 0.05, 0, 0]
    values[1, :, 1:3] = 0
    assert play(Plant(), values, np.arange(400)) == []


def test_relearn_accepts_a_constant():
    values, plant = fleet(3, 500), Plant()
    values[1, :, 3] = 5
    play(plant, values, np.arange(200))
    said = play(plant, values, np.arange(200, 500), [Event("m1", "relearn")])
    assert said == [("m1", "raised"), ("m1", "cleared")]


def test_a_sensor_that_is_frozen_from_a_repair_on_is_found():
    values, plant = fleet(1, 300), Plant()
    values[0, 200:, 1] = 2.5
    repair = Event("m0", "repair", plant.start + 199.5 * plant.interval)
    assert play(plant, values, np.arange(300), [repair]) == [("m0", "raised")]


@pytest.mark.parametrize(("learn", "decimals"), [(60, 9), (60, 1), (400, 1)])
def test_a_plc_that_freezes_is_a_sensor_fault_and_no_anomaly(learn, decimals):
    values, rows = fleet(300, learn + 120).round(decimals), learn + 120
    values[:, learn + 10 :] = values[:, learn + 10, None]
    machine, time = np.divmod(np.arange(300 * rows), rows)
    names = [f"m{number}" for number in range(300)]
    pipeline = load_pipeline(Config(learn=learn))
    readings = Readings(names, machine, 1.0 * time, SIGNALS, values.reshape(-1, 4))
    alerts = Engine(pipeline.groups, pipeline.spec.time_base).step(readings, [], 0).alerts
    assert {(a.machine, a.kind) for a in alerts} == {(name, "sensor") for name in names}
