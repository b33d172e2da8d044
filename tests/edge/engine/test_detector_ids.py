"""State, alerts and scorecards go by a detector's id, whatever its kind."""

import pytest

from edge.core.events import Event
from edge.core.hysteresis import AlarmRule
from edge.core.time_base import TimeBase
from edge.engine.engine import Engine
from edge.engine.groups import Group
from edge.engine.state_store import StateStore
from tests.rig.engine import KIND, Bench, Echo, statuses


def detector(id_, kind=KIND, raise_at=0.8, **attributes):
    made = Echo(AlarmRule(raise_at, raise_at / 2, 0, 0), kind)
    vars(made).update(attributes, id=id_)
    return made


def bench_of(*detectors, placeholders=()):
    bench = Bench()
    bench.engine = Engine([Group(detectors, 10, placeholders=placeholders)], TimeBase(False, 10, 1))
    return bench


def test_a_detector_in_the_shadow_is_graded_and_alerts_nobody():
    bench = bench_of(detector(KIND), detector("shadow", raise_at=0.3, publishes=False))
    bench.send(range(10), risk=0.5)
    assert bench.report("ack") == "it has no open alert"
    assert statuses(bench.engine) == ["ok"] and bench.engine.state.open_alerts() == []
    bench.report("failure", 10)
    totals = {name: bench.engine.scorecard.totals(name)["alert"] for name in (KIND, "shadow")}
    assert (totals[KIND]["missed"], totals["shadow"]["true"]) == (1, 1)
    assert bench.alerts == []


def test_a_new_kind_alerts_and_is_graded_only_if_it_says_so():
    bench = bench_of(detector("bearing", "vibration", graded=False))
    bench.send([0], risk=0.9)
    assert [alert.kind for alert in bench.alerts] == ["vibration"]
    assert statuses(bench.engine) == ["alert"] and bench.engine.state.graded == {}


def test_only_a_detector_that_relearns_is_reset_by_the_command():
    bench = bench_of(detector("a", "a", relearns=True), detector("b", "b"))
    bench.send(range(3), risk=0.9)
    bench.report("relearn")
    assert [(alert.kind, alert.state) for alert in bench.alerts[2:]] == [("a", "cleared")]
    step = bench.send([3])
    assert [step.scores(name)[0, 1] for name in "ab"] == [1, 4]


def test_a_shelved_machine_is_shelved_for_a_detector_that_comes_later():
    bench = bench_of(detector(KIND))
    bench.send([0])
    bench.step(events=[Event("m", "shelve", until=100)])
    state, groups = bench.engine.state, [Group([detector("new", "limit")], 10)]
    state.store = StateStore.blank(groups)
    bench.engine = Engine(groups, bench.engine.time_base, state)
    bench.send([1], risk=0.9)
    assert bench.said == [("shelved", 1)]


def test_two_detectors_cannot_publish_on_one_topic():
    with pytest.raises(ValueError, match="one kind"):
        bench_of(detector("a"), detector("b"))


def test_a_placeholder_is_a_missing_value():
    bench = bench_of(detector(KIND), placeholders=(7.0,))
    bench.send([0], risk=7.0)
    assert bench.alerts == [] and statuses(bench.engine) == ["unknown"]
