import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.clock import Clock
from edge.core.events import parse_event
from tests.rig.engine import KIND, NOW, Bench, statuses


def states(bench, machine="m"):
    return [alert.state for alert in bench.alerts if alert.machine == machine]


def status(bench, machine="m"):
    number = bench.engine.state.fleet.number(machine)
    return statuses(bench.engine, [number])[0]


def test_severity_rises_once_and_never_falls():
    bench = Bench()
    bench.step([("m", time, risk) for time, risk in enumerate([0.85, 0.96, 0.9, 0.97, 0.1, 0.85])])
    assert [(alert.state, alert.severity, alert.time, alert.raised) for alert in bench.alerts] == [
        ("raised", "warning", 0, 0),
        ("raised", "critical", 1, 0),
        ("cleared", "critical", 4, 0),
        ("raised", "warning", 5, 5),
    ]
    assert len({alert.id for alert in bench.alerts}) == bench.engine.state.alerts[KIND].raised == 2


@given(
    st.lists(st.tuples(st.sampled_from([0.1, 0.6, 0.85, 0.99, np.nan]), st.booleans()), max_size=30)
)
def test_what_is_announced_does_not_depend_on_batches(script):
    whole, cut, waiting = Bench(raise_after=1), Bench(raise_after=1), []
    whole.step([("m", time, risk) for time, (risk, _) in enumerate(script)])
    for time, (risk, ends_batch) in enumerate(script):
        waiting.append(("m", time, risk))
        if ends_batch or time == len(script) - 1:
            cut.step(waiting)
            waiting = []
    assert cut.alerts == whole.alerts


def test_an_acknowledged_alert_calls_again_only_when_it_gets_worse():
    bench = Bench()
    bench.send([0], 0.85)
    assert bench.report("ack") is bench.report("ack") is None
    bench.send([1, 2], 0.9)
    assert states(bench) == ["raised", "acknowledged"]
    bench.send([3], 0.99)
    bench.send([4], 0.1)
    assert states(bench)[2:] == ["raised", "cleared"]


def test_an_order_that_fits_nothing_says_so():
    bench = Bench(kinds=(KIND, "anomaly"))
    bench.send([0])
    assert bench.report("ack") == "it has no open alert"
    assert "no machine is named 'x'" in bench.report("shelve", machine="x", until=5)
    assert "no machine" in bench.report("retire", machine="*")
    bench.send([1], 0.9)
    assert "with the id 'old'" in bench.report("ack", alert="old")
    assert bench.report("ack", alert=bench.alerts[1].id) is None
    assert [(a.kind, a.state) for a in bench.alerts[2:]] == [("anomaly", "acknowledged")]
    assert bench.engine.state.fleet.names == ["m"]


def test_a_shelf_covers_new_alerts_and_ends_by_the_clock_on_the_wall():
    bench = Bench(wall=True, horizon=3600)
    bench.send([NOW])
    assert "bare number" in bench.report("shelve", until=8)
    bench.report("shelve", until=NOW + 100)
    bench.send([NOW + 1], 0.85)
    bench.send([NOW + 2], 0.99)
    assert states(bench) == ["shelved", "shelved"]
    assert bench.alerts[0].until == Clock(wall=True).show(NOW + 100)
    assert not bench.engine.is_due(NOW + 99, 0) and bench.engine.is_due(NOW + 100, 0)
    bench.step(now=NOW + 100)
    assert (bench.alerts[-1].state, bench.alerts[-1].until) == ("raised", None)
    assert bench.totals() == {"pending": 1}


@pytest.mark.parametrize("wall", [True, False], ids=["a replay", "a counter"])
def test_a_shelf_ends_by_the_machines_own_clock(wall):
    bench, start = Bench(wall=wall), 1.7e9 * wall
    bench.send([start], 0.9)
    bench.report("shelve", until=start + 5)
    bench.send([start + 4], 0.9)
    assert states(bench) == ["raised", "shelved"]
    bench.send([start + 5], 0.9)
    assert states(bench)[2:] == ["raised"]


def test_a_counter_can_be_shelved_until_a_date():
    bench, until = Bench(), Clock(wall=True).show(NOW + 50)
    bench.send([0], 0.9)
    bench.step(events=[parse_event("m", {"kind": "shelve", "until": until}, Clock(wall=False))])
    assert bench.alerts[-1].until == until
    bench.step(now=NOW + 50)
    assert states(bench) == ["raised", "shelved", "raised"]


def test_a_pattern_shelves_a_line_and_a_past_time_unshelves_it():
    bench, names = Bench(wall=True), ["line[2]-a", "line[2]-b", "line2-c", "line?"]
    bench.step([(name, NOW - 30, 0.9) for name in names])
    bench.report("shelve", machine="line[2]-*", until=NOW + 99)
    bench.report("shelve", machine="line?", until=NOW + 99)
    bench.report("shelve", machine="*-b", until=NOW)
    last = [states(bench, name)[-1] for name in names]
    assert last == ["shelved", "raised", "raised", "shelved"]


def test_a_repair_planned_for_tomorrow_leaves_todays_alert_open():
    bench = Bench(wall=True, horizon=86_400, interval=60)
    bench.send([NOW], 0.9)
    bench.report("repair", NOW + 80_000)
    bench.send([NOW + 60], 0.9, now=NOW + 60)
    assert (states(bench), bench.totals()) == (["raised"], {"pending": 1})
    bench.send([NOW + 79_900], 0.9, now=NOW + 79_900)
    assert (states(bench), bench.totals()) == (["raised", "cleared"], {"unverified": 1})


def test_relearning_forgets_the_normal_and_keeps_the_models_features():
    bench = Bench(kinds=(KIND, "anomaly"))
    bench.send([0, 1, 2], 0.9)
    bench.report("relearn")
    assert [(a.kind, a.state) for a in bench.alerts[2:]] == [("anomaly", "cleared")]
    # A report that is then withdrawn makes it rebuild everything from the recording.
    bench.send([3, 4])
    bench.report("repair", 3.5, id="wrong")
    bench.report("withdraw", id="wrong")
    step = bench.send([5])
    assert (step.scores(KIND)[0, 1], step.scores("anomaly")[0, 1]) == (6, 3)


def test_a_retired_machine_is_cleared_and_can_come_back():
    bench = Bench()
    bench.send([0], 0.9)
    bench.report("retire")
    assert (states(bench), bench.steps[-1].vacated) == (["raised", "cleared"], ["m"])
    assert status(bench) == "retired"
    assert "retired before that" in bench.report("failure", 100)
    assert "missed" not in bench.totals()
    bench.send([1], 0.9)
    assert (states(bench)[2:], status(bench)) == (["raised"], "alert")


def test_a_shelf_until_a_count_is_over_when_the_counter_restarts():
    bench = Bench()
    bench.send([50])
    bench.report("shelve", until=52)
    bench.send([51, 52, 53, 0, 1])
    bench.send([2], 0.9)
    assert states(bench) == ["raised"]
