"""One machine sends `temperature` and another `Temperature`. A model watches both."""

from dataclasses import replace

import numpy as np
import pytest

from edge.config.config import Config
from edge.core.readings import align_any_case
from edge.model.inference import any_model
from edge.store.model_file import load
from forewarn.commands.history import HistorySource
from trainer.anomaly.train import train_normal
from trainer.backtest.replay import engine_for, play


def respelt(history):
    """As a gateway hears it, if every other machine writes its signals with a capital."""
    readings = history.readings
    odd = (readings.machine % 2 == 1)[:, None]
    values = [np.where(odd, np.nan, readings.values), np.where(odd, readings.values, np.nan)]
    signals = (*readings.signals, *map(str.capitalize, readings.signals))
    return replace(history, readings=replace(readings, signals=signals, values=np.hstack(values)))


def results(engine, history):
    steps = list(play(engine, history, "scoring"))
    scores = {
        name: np.concatenate([step.detections[name].score for step in steps])
        for name in steps[0].detections
    }
    return scores, [(a.machine, a.kind, a.state, a.time) for step in steps for a in step.alerts]


@pytest.mark.parametrize("normal", [False, True], ids=["failure risk", "normal behaviour"])
def test_a_served_model_scores_either_spelling_alike(plant, tmp_path, normal):
    history, path = HistorySource([plant.readings], context=["load"]).load(), plant.model
    rows = history.readings.machine < 4
    readings = replace(history.readings.take(rows), names=history.readings.names[:4])
    history = replace(history, readings=readings, clock_epochs=history.clock_epochs[rows])
    if normal:
        train_normal(history, Config(), path := tmp_path / "normal.onnx")
    model = load(path, any_model)
    (scores, alerts), (mixed_scores, mixed_alerts) = (
        results(engine_for(model, history, Config()), heard)
        for heard in (history, respelt(history))
    )
    assert np.isfinite(scores["anomaly" if normal else "failure_risk"]).mean() > 0.5
    for name, expected in scores.items():
        np.testing.assert_allclose(mixed_scores[name], expected, atol=1e-6)
    assert sorted(mixed_alerts) == sorted(alerts)


def test_a_wanted_spelling_wins_and_a_single_letter_keeps_its_case():
    values = np.array([[1, 2, 3], [np.nan, 2, 3]])
    aligned = align_any_case(values, ("heat", "Heat", "t"), ("heat", "T"))
    np.testing.assert_array_equal(aligned, [[1, np.nan], [2, np.nan]])
