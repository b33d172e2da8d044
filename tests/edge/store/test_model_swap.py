"""A model of normal behaviour gives way to one of failures."""

import numpy as np
import pytest

from edge.config.config import Config
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from simulator.files import write_plant
from simulator.plant import Plant
from tests.trainer.test_train import run


@pytest.mark.parametrize("context", [(), ("ambient", "load", "speed")])
def test_the_normals_are_kept(plant, tmp_path, context):
    simulated, normal = Plant(machines=4, days=12, seed=5), tmp_path / "normal.onnx"
    write_plant(simulated, tmp_path)
    run("train", tmp_path / "readings.csv", "--context", "load,speed,ambient", "--out", normal)
    first, second, *_ = simulated.readings(chunk_rows=400)
    scores = []
    for name in ("kept", "swapped"):
        with open_for_gateway(tmp_path / name) as db:
            durable = DurableEngine(db, Config().recording, load_pipeline(Config(model=normal)))
            durable.step(first, [], 1.8e9)
            if name == "swapped":
                durable.change(load_pipeline(Config(model=plant.model, context=context)))
            while durable.swapping:
                durable.advance_swap()
            scores.append(durable.step(second, [], 1.8e9).scores("anomaly")[:, 0])
            assert not durable.engine.state.latest["anomaly"].learning.any()
    assert np.isfinite(scores[1]).mean() > 0.5 and np.nanmax(scores[1]) < 0.25
    assert np.nanmean(scores[1]) == pytest.approx(np.nanmean(scores[0]), abs=0.05)
