import pytest

from edge.config.config import Config
from edge.store.model_file import load_model
from forewarn.commands.history import HistorySource
from trainer.backtest.evaluate import evaluate, narrowed
from trainer.backtest.replay import engine_for


@pytest.mark.parametrize("kind", ["failure_risk", "anomaly"])
def test_the_other_detectors_do_not_bear_on_a_kind_s_results(plant, kind):
    model = load_model(plant.model)
    history = HistorySource([plant.readings], events=plant.events).load(model=model.manifest)
    history.readings.values[500:900, 0] = 61.5  # a stuck sensor, whose values are hidden
    whole = engine_for(model, history, Config())
    narrow = narrowed(whole, kind)
    assert list(narrow.state.graded) == [kind] and len(whole.state.graded) > 1
    results = evaluate(narrow, history, kind)
    assert results == evaluate(whole, history, kind) and results["alert"]["true"]
