from dataclasses import replace

import numpy as np
import pytest

from edge.config.load import load_config
from edge.engine.engine import Engine
from edge.gateway.drift import Drift
from edge.store.model_file import load_pipeline
from simulator.plant import Plant

NOW = 1.8e9


def drift_of(plant, tmp_path, change, config="", batch=400):
    """Each signal's drift after another plant of the same kind, whose values are changed."""
    (tmp_path / "config.toml").write_text(config.format(model=f'model = "{plant.model}"'))
    pipeline, drift = load_pipeline(load_config(tmp_path / "config.toml")), Drift()
    engine = Engine(pipeline.groups, pipeline.spec.time_base)
    for readings in Plant(machines=20, days=10, seed=5, interval_s=3600).readings():
        columns = dict(zip(readings.signals, readings.values.T.copy(), strict=True))
        change(columns, np.char.startswith(readings.names, "pump")[readings.machine])
        readings = replace(readings, values=np.column_stack(list(columns.values())))
        for start in range(0, len(readings), batch):
            step = engine.step(readings.take(slice(start, start + batch)), [], NOW)
            drift.observe(step, pipeline, engine)
    return {signal: share for (_, signal), share in drift.shares().items()}


def hotter_hall(columns, pump):
    columns["ambient"] += 15


def pumps_in_fahrenheit(columns, pump):
    columns["temperature"][pump] = columns["temperature"][pump] * 1.8 + 32


def nonsense_when_stopped(columns, pump):
    columns["pressure"][~(columns["speed"] > 100)] = -999


def test_another_plant_of_the_same_kind_has_not_drifted(plant, tmp_path):
    shares = drift_of(plant, tmp_path, lambda *_: None, "{model}")
    assert len(shares) == 7 and max(shares.values()) < 0.05


@pytest.mark.parametrize("batch", [50, 5000])
def test_a_shifted_signal_has_and_the_others_have_not(plant, tmp_path, batch):
    shares = drift_of(plant, tmp_path, hotter_hall, "{model}", batch)
    assert shares.pop("ambient") > 0.4 and max(shares.values()) < 0.05


def test_a_model_answers_only_for_its_own_machines(plant, tmp_path):
    def share(machines):
        config = f'[[groups]]\nmachines = "{machines}"\n{{model}}'
        return drift_of(plant, tmp_path, pumps_in_fahrenheit, config)["temperature"]

    assert share("pump-*") > 0.6 and share("motor-*") < 0.05


def test_stopped_machines_are_not_drift(plant, tmp_path):
    def share(config):
        config += "\n[sensors]\nenabled = false"
        return drift_of(plant, tmp_path, nonsense_when_stopped, config)["pressure"]

    assert share("{model}") > 0.04 and share('{model}\nrunning = "speed > 100"') < 0.01


def test_with_no_model_there_is_no_drift(plant, tmp_path):
    assert drift_of(plant, tmp_path, hotter_hall) == {}
