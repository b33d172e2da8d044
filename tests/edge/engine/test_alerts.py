import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.events import Event
from tests.rig.engine import KIND, NOW, Bench


@pytest.mark.parametrize(
    ("scores", "timeline"),
    [
        pytest.param([0.9, 0.1, 0.9, 0.1], "....", id="lone spikes"),
        pytest.param([0.8, 0.8], ".F", id="at the threshold"),
        pytest.param([0.9, 0.9, 0.6, 0.6, 0.6, 0.6], ".FFFFF", id="between thresholds"),
        pytest.param([0.9, 0.9, 0.4, 0.4, 0.4], ".FFF.", id="recovery takes longer"),
        pytest.param([0.9, 0.9, 0.4, 0.4, 0.6, 0.4, 0.4], ".FFFFFF", id="recovery interrupted"),
        pytest.param([0.9, 0.9, *[math.nan] * 4], ".FFFFF", id="no score is not health"),
    ],
)
def test_an_alarm_changes_only_on_sustained_evidence(scores, timeline):
    step = Bench(raise_after=1, clear_after=2).step([("m", *row) for row in enumerate(scores)])
    assert "".join(".F"[firing] for firing in step.detections[KIND].firing.tolist()) == timeline


def test_delays_are_in_time_and_not_in_readings():
    bench = Bench(raise_after=1)
    bench.send([tick / 8 for tick in range(20)], 0.9)
    assert bench.said == [("raised", 1)]


def test_an_episode_keeps_its_id_and_the_next_gets_another():
    bench = Bench()
    bench.step([("m", *row) for row in enumerate([0.9, 0.9, 0.1, 0.9])])
    first, cleared, second = bench.alerts
    assert bench.said == [("raised", 0), ("cleared", 2), ("raised", 3)]
    assert first.id == cleared.id != second.id


def test_a_failure_clears_at_once_and_stragglers_raise_nothing_new():
    bench = Bench()
    bench.send([1, 2], 0.9)
    bench.report("failure", 5, end=7)
    assert bench.said == [("raised", 1), ("cleared", 5)]
    bench.send(range(3, 9), 0.9)
    assert bench.said[2:] == [("raised", 8)]
    assert bench.ages[2:] == [(3, 3), (4, 4), (5, 5), (6, None), (7, None), (8, 1)]


def test_an_alert_raised_by_stragglers_is_cleared_with_no_further_reading():
    bench = Bench()
    bench.send([1])
    bench.report("failure", 5)
    bench.send([2, 3], 0.9)
    assert (bench.said, bench.totals()) == ([("raised", 2), ("cleared", 5)], {"true": 1})


def test_a_repair_planned_for_next_week_clears_nothing_today():
    bench = Bench(horizon=86_400, wall=True, interval=600)
    bench.send([NOW], 0.9)
    bench.report("repair", NOW + 7 * 86_400)
    assert [alert.state for alert in bench.alerts] == ["raised"]


def test_a_late_report_rebuilds_the_life_from_the_recording_and_withdrawing_it_restores_it():
    bench = Bench()
    bench.send(range(10), 0.9)
    bench.report("repair", 4, id="a", end=6)
    bench.send([10])
    bench.report("withdraw", id="a")
    bench.send([11])
    assert bench.ages[-2:] == [(10, 4), (11, 12)]
    assert bench.said == [("raised", 0), ("cleared", 4)]


def test_withdrawing_a_failure_lets_the_alert_return():
    bench = Bench()
    bench.send([1], 0.9)
    bench.report("failure", 2, id="a")
    bench.report("withdraw", id="a")
    bench.send([3], 0.9)
    assert bench.said == [("raised", 1), ("cleared", 2), ("raised", 3)]


def test_machines_past_the_limit_are_refused_and_the_others_go_on():
    bench = Bench(max_machines=2)
    step = bench.step([(name, 1, 0.9) for name in "abc"])
    assert [step.no_room.names[machine] for machine in step.no_room.machine] == ["c"]
    assert [alert.machine for alert in bench.alerts] == ["a", "b"]
    refusals = [bench.report("failure", 1, machine=name) for name in "def"]
    assert refusals == [None, None, "limits.machines is reached"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.sampled_from([1, 1, 1, 2, 0, -1, -30, 500]),
            st.sampled_from([0.1, 0.6, 0.9, 0.9]),
        ),
        max_size=60,
    ),
    st.sets(st.integers(0, 60)),
)
def test_how_batches_are_cut_changes_nothing_even_with_bad_stamps(moves, cuts):
    clocks, rows = {"a": 40, "b": 40}, []
    for machine, move, risk in moves:
        clocks[machine] += move
        rows.append((machine, clocks[machine], risk))
    results = []
    for edges in ([0, 61], sorted({0, 61, *cuts})):
        bench = Bench(raise_after=1, clear_after=1)
        bench.step(events=[Event("a", "failure", 50, end=52)])
        for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            bench.step(rows[start:stop])
        raised = sorted(alert.id for alert in bench.alerts if alert.state == "raised")
        ages = sorted(bench.ages, key=repr)
        results.append((raised, ages, bench.totals(), bench.totals("reading")))
    assert results[0] == results[1]


def test_a_repair_planned_for_a_later_count_clears_nothing_yet():
    bench = Bench()
    bench.send([1], 0.9)
    bench.report("repair", 100)
    bench.send(range(2, 50), 0.9)
    assert bench.said == [("raised", 1)]


@pytest.mark.parametrize("kind", ["repair", "inspection"])
def test_work_planned_for_a_later_day_is_graded_when_it_draws_near(kind):
    bench = Bench(wall=True, horizon=100, interval=100)
    bench.send([NOW], 0.9)
    bench.report(kind, NOW + 1000, fault_found=True)
    assert bench.totals() == {"pending": 1}
    bench.send(range(int(NOW) + 100, int(NOW) + 1001, 100), 0.9)
    assert bench.totals() == {"true": 1}


def test_two_episodes_at_one_stamp_have_two_ids():
    bench = Bench()
    bench.step([("m", 1, 0.9), ("m", 1, 0.1), ("m", 1, 0.95)])
    assert len({alert.id for alert in bench.alerts}) == 2
