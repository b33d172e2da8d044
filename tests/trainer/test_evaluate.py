import numpy as np
import pytest

from edge.config.config import Config
from edge.core.clock import Clock
from edge.core.events import Event
from edge.core.readings import Readings
from edge.model.manifest import Columns
from edge.store.model_file import load_model
from forewarn.commands.history import HistorySource
from tests.rig.engine import KIND, NOW, Bench
from trainer.backtest.evaluate import evaluate, narrowed, summary
from trainer.backtest.replay import engine_for
from trainer.history.history import History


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


@pytest.mark.parametrize(
    ("wall", "day", "period"), [(True, 86_400, "days"), (False, 8, "horizons")]
)
def test_a_good_year_does_not_hide_a_bad_month(wall, day, period):
    days, start = np.arange(0, 400, 0.5), (NOW - 1000 * day) * wall
    risks = np.where(days < 360, days % 10 >= 8, days % 10 < 5).astype(float)
    events = [Event("m", "failure", start + (d + 9.5) * day) for d in range(0, 400, 10)]
    zeros = np.zeros(len(days), np.int64)
    readings = Readings(["m"], zeros, start + days * day, ("risk",), risks[:, None])
    history = History(readings, zeros, events, Clock(wall), Columns())
    results = evaluate(Bench(day, wall, interval=day / 2).engine, history, KIND)
    said = summary(results, history.clock)
    assert "Alerts    precision 0.900, recall 0.900" in said
    assert f"the last 30 {period}: precision 0.000, recall 0.000, time in alarm " in said
    assert results["alert"]["recent_time_in_alarm"] == pytest.approx(5 / 9.5, abs=0.06)
