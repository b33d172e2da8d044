"""Reports and commands that are mistyped, repeated, or about a name."""

import numpy as np
import pytest

from edge.core.clock import Clock
from edge.core.events import Event, parse_event
from edge.core.run_condition import RunCondition
from edge.engine.run_state import RunRule
from tests.rig.engine import KIND, NOW, Bench, statuses

HOUR, DAY = 3600, 86_400


def on_the_wall(**options):
    return Bench(wall=True, horizon=DAY, interval=600, **options)


def live(bench, hours, risk=0.0, machine="m", speed=900, lag=0):
    for hour in hours:
        bench.step([(machine, NOW + hour * HOUR - lag, risk, speed)], now=NOW + hour * HOUR)


def states(bench):
    return [alert.state for alert in bench.alerts]


def test_an_end_in_the_wrong_year_is_refused_and_judging_goes_on():
    bench = on_the_wall()
    live(bench, [0])
    assert "check the year" in bench.report("repair", NOW, end=NOW + 365 * DAY)
    live(bench, [1], 0.9)
    assert states(bench) == ["raised"] and bench.engine.state.logs == {}


def test_a_long_downtime_that_is_over_is_history():
    bench = on_the_wall()
    live(bench, [0])
    assert bench.report("failure", NOW - 400 * DAY, end=NOW - 100 * DAY) is None


@pytest.mark.parametrize("kind", ["repair", "service"])
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    ("rule", "days", "speeds", "raised_at"),
    [
        pytest.param("speed > 100", 5, [0] * 9 + [900] * 40, 21, id="running again"),
        pytest.param("speed > 100", 5, ([900] * 5 + [0] * 5) * 5, None, id="trial runs"),
        pytest.param(None, 60, [900] * 40, 25, id="no rule, and months to go"),
        pytest.param(None, 5, [900] * 40, None, id="no rule, and days to go"),
        pytest.param(None, 10, [900] * 99, 97, id="no rule, and days of readings"),
    ],
)
def test_a_machine_that_plainly_runs_is_judged(kind, at_once, rule, days, speeds, raised_at):
    bench = on_the_wall(run_rule=rule and RunRule(RunCondition.parse(rule)))
    live(bench, [0])
    bench.report(kind, NOW, end=NOW + days * DAY)
    rows = [("m", NOW + hour * HOUR, 0.9, speed) for hour, speed in enumerate(speeds, 1)]
    for batch in [rows] if at_once else [[row] for row in rows]:
        bench.step(batch, now=NOW + 5 * DAY - 1)
    wanted = [("raised", Clock(True).show(NOW + raised_at * HOUR))] if raised_at else []
    assert bench.said == wanted
    assert statuses(bench.engine) == ["alert" if raised_at else "down"]


def test_a_failure_within_a_downtime_that_was_cut_short_counts():
    bench = on_the_wall()
    live(bench, [0])
    bench.report("repair", NOW, end=NOW + 60 * DAY)
    live(bench, range(1, 40), 0.9)
    bench.step(events=[Event("m", "failure", NOW + 39 * HOUR)], now=NOW + 39 * HOUR)
    assert (states(bench), bench.totals()) == (["raised", "cleared"], {"true": 1})


def test_running_in_one_downtime_does_not_count_towards_the_next():
    bench = on_the_wall(run_rule=RunRule(RunCondition.parse("speed > 100")))
    for start in (NOW - 9 * DAY, NOW - DAY):
        bench.report("service", start, end=start + HOUR)
        bench.step([("m", start + minute * 60, 0.9, 900) for minute in range(1, 60)])
    assert states(bench) == []


def test_a_clock_that_freezes_within_a_downtime_does_not_make_it_endless():
    bench = on_the_wall()
    bench.report("service", NOW, end=NOW + HOUR)
    for hour in range(100):
        bench.send([NOW + 60], 0.9 + hour / 1e4, now=NOW + hour * HOUR)
    assert statuses(bench.engine) == ["alert"]


def test_a_clock_that_is_a_year_ahead_vouches_for_no_end():
    bench = on_the_wall()
    bench.send([NOW + 365 * DAY])
    assert "check the year" in bench.report("repair", NOW, end=NOW + 365 * DAY)


def test_a_repair_far_ahead_of_a_machine_that_goes_on_reporting_has_not_happened_to_it():
    bench, lag = on_the_wall(), 30 * DAY
    live(bench, [0], 0.9, lag=lag)
    bench.step(events=[Event("m", "repair", NOW + 1)], now=NOW + 1)
    assert statuses(bench.engine) == ["down"]
    live(bench, [1, 2], 0.9, lag=lag)
    assert (states(bench), statuses(bench.engine)) == (["raised", "cleared", "raised"], ["alert"])
    live(bench, [3], 0.1, lag=lag)
    assert statuses(bench.engine) == ["ok"]


def test_a_service_leaves_out_its_downtime_and_clears_nothing():
    bench = on_the_wall()
    live(bench, range(3), 0.9)
    bench.report("service", NOW + 2.5 * HOUR, end=NOW + 4.5 * HOUR)
    live(bench, [3, 4], 0.0)
    live(bench, [5], 0.9)
    assert states(bench) == ["raised"]
    assert [age for _, age in bench.ages] == [1, 2, 3, None, None, 4]


@pytest.mark.parametrize(
    "marks", [{"ref": "r1"}, {"id": "c1"}, {"time": 1.0}, {"redelivered": True}]
)
def test_an_ack_that_comes_again_does_not_answer_a_graver_alert(marks):
    bench = Bench()
    bench.send([1], 0.9)
    bench.report("ack", **{name: mark for name, mark in marks.items() if name != "redelivered"})
    bench.send([2], 0.99)
    assert bench.report("ack", **marks) is None
    assert states(bench) == ["raised", "acknowledged", "raised"]
    assert [len(step.actions) for step in bench.steps] == [0, 1, 0, 0]
    bench.report("ack")
    assert states(bench)[-1] == "acknowledged"


def test_a_refused_report_leaves_no_trace():
    bench = Bench()
    bench.send([1], 0.9, machine="line2-a")
    assert "pattern" in bench.report("repair", 1, machine="line2-*")
    assert "no reading" in bench.report("repair", 1, machine="typo", ref="r")
    assert bench.engine.state.fleet.names == ["line2-a"]
    bench.report("shelve", machine="line2-*", until=50)
    assert states(bench) == ["raised", "shelved"]


def test_a_pattern_that_an_earlier_release_took_for_a_machine_is_a_pattern():
    bench = Bench()
    bench.engine.state.add_names(["m*"], 10)
    bench.send([1], 0.9)
    bench.report("shelve", machine="m*", until=50)
    assert states(bench) == ["raised", "shelved"]


def test_a_report_with_no_id_is_withdrawn_by_its_kind_and_time():
    def withdraw(**fields):
        event = parse_event("m", {"kind": "withdraw", **fields}, Clock(False))
        return bench.step(events=[event]).refusals[0]

    bench = Bench()
    bench.send(range(20))
    bench.report("failure", 10)
    assert "no repair at that time" in withdraw(of="repair", time=10)
    assert (bench.totals(), withdraw(of="failure", time=10)) == ({"missed": 1}, None)
    assert bench.totals() == {}
    with pytest.raises(ValueError, match="`id`, or else `of` and `time`"):
        withdraw(time=10)


def test_retired_and_event_only_names_hold_no_place():
    bench = Bench(max_machines=2)
    bench.report("failure", 1, machine="never")
    assert not len(bench.step([("a", 1, 0), ("b", 1, 0)]).no_room)
    assert len(bench.send([1], machine="c").no_room) == 1
    bench.report("retire", machine="a")
    assert not len(bench.send([2], machine="c").no_room)
    assert len(bench.send([2], machine="a").no_room) == 1


def test_a_renamed_machine_keeps_its_life_its_events_and_its_alert():
    bench = on_the_wall()
    live(bench, range(3), 0.9)
    bench.report("inspection", NOW + HOUR, fault_found=True)
    assert bench.report("rename", to="pump") is None
    assert bench.steps[-1].vacated == ["m"]
    live(bench, [3], 0.9, machine="pump")
    first, again = bench.alerts
    assert (again.id, again.machine, again.text) == (first.id, "pump", "pump: high.")
    assert bench.ages[-1][1] == 4 and bench.totals() == {"true": 1}
    assert "no machine" in bench.report("ack")


def test_a_rename_may_come_after_the_first_readings_under_the_new_name():
    bench = on_the_wall()
    live(bench, range(5))
    live(bench, [5, 6], 0.9, machine="pump")
    bench.report("inspection", NOW + 6 * HOUR, machine="pump", fault_found=True)
    assert bench.report("rename", to="pump") is None
    live(bench, [7], machine="pump")
    assert bench.ages[-1][1] == 6 and statuses(bench.engine) == ["ok"]
    assert bench.engine.state.fleet.names == ["pump", "pump"] and bench.totals() == {"true": 1}
    assert [len(raised) for raised in bench.engine.scorecard.episodes(KIND).values()] == [0, 1]


@pytest.mark.parametrize("to", [" ", "a\n", "other", "m", "line-*", "@here", "x" * 300])
def test_a_rename_takes_no_other_machines_name(to):
    bench = on_the_wall()
    for name in ("m", "other"):
        live(bench, np.arange(3), machine=name)
    assert bench.report("rename", to=to) and bench.engine.state.fleet.names == ["m", "other"]
