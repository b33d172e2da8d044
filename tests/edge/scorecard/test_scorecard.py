import numpy as np
import pytest

from edge.core.events import Event
from edge.scorecard import reading_level as readings
from edge.scorecard.scorecard import precision, recall
from tests.rig.engine import KIND, Bench


def ratios(risk):
    bench = Bench()
    bench.step(events=[Event("m", "failure", time) for time in range(999, 5000, 1000)])
    bench.send(range(5000), risk)
    totals = bench.engine.scorecard.totals(KIND)
    return [(precision(counts), recall(counts)) for counts in totals.values()]


def test_an_alarm_that_is_always_on_has_almost_no_precision():
    assert ratios(1.0) == [(5 / 250, 1.0), (55 / 5000, 1.0)]


def test_an_alarm_that_is_never_on_has_no_recall_and_no_precision_to_speak_of():
    assert ratios(0.0) == [(None, 0.0), (None, 0.0)]


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        pytest.param([], {"pending": 1}, id="window still open"),
        pytest.param([("failure", 110, {})], {"true": 1}, id="caught"),
        pytest.param([("failure", 101, {})], {"true": 1}, id="a tenth of the horizon ahead"),
        pytest.param([("failure", 100.5, {})], {"missed": 1}, id="too late"),
        pytest.param([("failure", 145, {})], {"true": 1, "false": 2}, id="two windows early"),
        pytest.param([("repair", 110, {})], {"unverified": 1}, id="repair that does not say"),
        pytest.param([("repair", 110, {"fault_found": False})], {"false": 1}, id="nothing found"),
        pytest.param([("repair", 145, {"fault_found": True})], {"true": 1}, id="fault found"),
        pytest.param(
            [("inspection", 105, {"fault_found": True}), ("failure", 150, {})],
            {"true": 1},
            id="confirmed, then failed",
        ),
        pytest.param(
            [("repair", 110, {"fault_found": False}), ("failure", 110, {})],
            {"true": 1},
            id="a failure with its repair",
        ),
        pytest.param(
            [("failure", 110, {"id": "a", "end": 120}), ("failure", 115, {"id": "b"})],
            {"true": 1},
            id="reported again during its downtime",
        ),
        pytest.param([("failure", 110, {})] * 2, {"true": 1}, id="sent twice"),
        pytest.param(
            [("failure", 110, {"id": "a"}), ("repair", 110, {"id": "a"})],
            {"unverified": 1},
            id="the same id replaces",
        ),
        pytest.param([("failure", 5, {})], {"pending": 1}, id="before the first reading"),
    ],
)
def test_an_alert_raised_at_100_is_graded(reports, expected):
    bench = Bench()
    bench.send(range(90, 100))
    bench.send([100], 0.9)
    for kind, time, fields in reports:
        assert bench.report(kind, time, **fields) is None
    assert bench.totals() == expected


def test_a_finding_can_name_an_alert_whose_window_is_over():
    bench = Bench()
    bench.send([0], 0.9)
    bench.send(range(1, 50))
    assert bench.totals() == {"false": 1}
    bench.report("inspection", 49, fault_found=True, alert=bench.alerts[0].id)
    assert bench.totals() == {"true": 1}


def test_a_withdrawn_report_is_taken_out_again():
    bench = Bench()
    bench.send(range(50))
    before = bench.totals(), bench.totals("reading")
    bench.report("failure", 30, id="wrong")
    assert (bench.totals(), bench.totals("reading")["fn"]) == ({"missed": 1}, 11)
    assert bench.report("withdraw", id="wrong") is None
    assert (bench.totals(), bench.totals("reading")) == before
    assert "no event has the id 'wrong'" in bench.report("withdraw", id="wrong")


@pytest.mark.parametrize(("per_horizon", "error"), [(40, 0), (2000, 2000 / 24)])
def test_a_full_tally_keeps_timely_reports_within_one_bucket(monkeypatch, per_horizon, error):
    monkeypatch.setattr(readings, "_BUDGET", 1000)
    tight, roomy = Bench(per_horizon), Bench(per_horizon)
    tight.engine.state.graded[KIND].predictions.room = 1000
    roomy.engine.state.graded[KIND].predictions.room = 10**9
    risks = np.random.default_rng(0).choice([0.1, 0.9], 30_000).tolist()
    for bench in (tight, roomy):
        for start in range(0, len(risks), 500):
            bench.step([("m", time, risks[time]) for time in range(start, start + 500)])
            if start == 20_000:
                bench.report("failure", start + 499)
    assert tight.engine.state.graded[KIND].predictions.size < 1600
    assert sum(tight.totals("reading").values()) == len(risks)
    assert tight.totals("reading") == pytest.approx(roomy.totals("reading"), abs=error)
