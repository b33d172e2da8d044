import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.run_condition import RunCondition
from edge.engine.run_state import RunRule
from tests.rig.engine import KIND, Bench

RULE = RunCondition.parse("speed > 100")


def run(speeds, risk=0.9, startup=0, **options):
    bench = Bench(run_rule=RunRule(RULE, startup), **options)
    return bench, bench.step([("m", time, risk, speed) for time, speed in enumerate(speeds)])


def judged(step):
    return "".join("x."[math.isnan(score)] for score in step.scores(KIND)[:, 0])


def test_stopped_and_starting_rows_are_neither_scored_nor_remembered():
    _, step = run([900, 0, np.nan, 900, 900, 900, np.nan], startup=2)
    assert judged(step) == "x....xx"
    assert step.scores(KIND)[-1, 1] == 3 and step.running_unknown == 2


def test_a_machine_that_runs_in_short_bursts_is_still_judged():
    assert judged(run([0, *[900] * 4] * 2, startup=50)[1]) == ".......xxx"


def test_a_delay_counts_running_time_across_a_stop():
    bench, _ = run([900, 900, 0, 0, 0, 0, 900, 900, 900], raise_after=3)
    assert bench.said == [("raised", 8)]


def test_a_stop_does_not_clear_an_alert():
    bench = Bench(run_rule=RunRule(RULE))
    step = bench.step([("m", 0, 0.9, 900), ("m", 1, 0.0, 0), ("m", 2, 0.0, 0)])
    assert step.detections[KIND].firing.all() and bench.said == [("raised", 0)]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.sampled_from([0.1, 0.9, 0.9]),
            st.sampled_from([0, 900, 900, 900, np.nan]),
        ),
        max_size=40,
    ),
    st.integers(0, 40),
)
def test_batches_do_not_matter(script, repaired):
    rows = [(machine, time, *values) for time, (machine, *values) in enumerate(script)]
    whole, each = (Bench(run_rule=RunRule(RULE, 3), raise_after=2, clear_after=1) for _ in range(2))
    for bench, batches in ((whole, [rows]), (each, [[row] for row in rows])):
        bench.report("repair", repaired, machine="a", end=repaired + 0.5)
        for batch in batches:
            bench.step(batch)
    assert sorted(whole.ages) == sorted(each.ages)
    # A clear by a repair is announced ahead of it, as soon as it is known to be near.
    raises = [sorted(time for state, time in b.said if state == "raised") for b in (whole, each)]
    assert raises[0] == raises[1]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("speed>100", "y?n?"),
        ("'motor speed' >= 1e2 and on = true", "y?nn"),
        ("speed > 100 or on != 0", "yyy?"),
    ],
)
def test_rules(rule, expected):
    running = RunCondition.parse(rule)
    values = np.array([[900, 1], [np.nan, 1], [0, 1], [np.nan, 0]])[:, : len(running.signals)]
    answers = zip(*running.holds(values), strict=True)
    assert "".join("ny"[bool(runs)] if known else "?" for runs, known in answers) == expected


@pytest.mark.parametrize(
    "rule", ["", "speed", "speed > fast", "a > 1 and", "a > 1 and b > 1 or c > 1", "a > nan"]
)
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(ValueError, match="compare a signal with a number"):
        RunCondition.parse(rule)
