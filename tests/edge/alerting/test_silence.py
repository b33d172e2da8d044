"""Each test runs a fleet in the engine, a turn at a time, with time passed in."""

import numpy as np
import pytest

from edge.core.events import Event
from edge.core.readings import Readings, no_readings
from edge.core.time_base import TimeBase
from edge.engine.engine import Engine
from edge.engine.groups import Group
from tests.rig.engine import statuses

START = 1.8e9


class Floor:
    def __init__(self, intervals, turn_s=1):
        self.intervals, self.turn_s = np.array(intervals), turn_s
        self.names = [f"m{n}" for n in range(len(intervals))]
        self.phase = np.random.default_rng(0).integers(0, self.intervals // turn_s) * turn_s
        self.engine = Engine([Group([], 86_400)], TimeBase(True, 86_400, 600), summary_name="@here")
        self.passed, self.alerts = 0, []

    def run(self, seconds, quiet=(), connected=True, events=()):
        for _ in range(seconds // self.turn_s):
            self.passed += self.turn_s
            speaks = (self.passed - self.phase) % self.intervals == 0
            speaks[list(quiet)] = False
            machine, now = np.flatnonzero(speaks & connected), START + self.passed
            times, values = np.full(len(machine), now), np.ones((len(machine), 1))
            readings = Readings(self.names, machine, times, ("x",), values)
            step = self.engine.step(readings, events, now, self.turn_s * connected)
            self.alerts, events = self.alerts + step.alerts, ()
        return self

    def restart(self, summary_name):
        old = self.engine
        self.engine = Engine(old.groups.all, old.time_base, old.state, summary_name=summary_name)
        return self

    def said(self):
        said, self.alerts = [(alert.machine, alert.state) for alert in self.alerts], []
        return said

    def status(self, machine):
        return statuses(self.engine, [machine])[0]


def test_each_machine_is_judged_by_its_own_interval():
    floor = Floor([5, 60, 5]).run(180)
    assert floor.run(40, quiet=[0, 1]).alerts[0].text.endswith("it usually reports every 5s.")
    assert floor.said() == [("m0", "raised")]
    assert [floor.status(machine) for machine in range(3)] == ["silent", "ok", "ok"]
    assert floor.run(300, quiet=[0, 1]).said() == [("m1", "raised")]
    assert sorted(floor.run(60).said()) == [("m0", "cleared"), ("m1", "cleared")]


def test_an_outage_of_our_own_is_no_silence():
    assert Floor([5] * 20).run(30).run(500, connected=False).run(30).said() == []


def test_a_plant_that_stops_is_one_alert_and_a_lone_machine_is_still_heard_of():
    floor, line = Floor([2, 5, 30, 60] * 250).run(130), range(900)
    assert floor.run(400, quiet=line).said() == [("@here", "raised")]
    assert {floor.status(machine) for machine in line} == {"silent"}
    assert floor.run(20, quiet=[*line, 900]).said() == [("m900", "raised")]
    assert floor.run(100, quiet=[7]).said() == [("m900", "cleared"), ("@here", "cleared")]
    assert floor.status(7) == "silent"
    assert floor.run(310, quiet=[7]).said() == [("m7", "raised")]


def test_a_shutdown_one_machine_at_a_time_is_a_handful():
    floor = Floor([2] * 30).run(10)
    for stopped in range(1, 31):
        floor.run(16, quiet=range(stopped))
    assert [name for name, _ in floor.said()] == ["m0", "m1", "m2", "@here"]


def test_a_machine_that_is_off_every_night_alerts_only_until_that_is_a_habit():
    floor, nights = Floor([1800], turn_s=1800), []
    for _ in range(5):
        floor.run(10 * 3600).run(14 * 3600, quiet=[0])
        nights.append(floor.said().count(("m0", "raised")))
    assert nights == [1, 1, 0, 0, 0]
    assert floor.run(24 * 3600, quiet=[0]).said() == [("m0", "raised")]


@pytest.mark.parametrize("kind", ["failure", "retire"])
def test_a_machine_known_to_be_out_is_not_silent(kind):
    floor = Floor([2, 2]).run(10)
    told = [Event(name, kind, START + 10) for name in floor.names]
    assert floor.run(30, quiet=[0, 1], events=told[:1]).said() == [("m1", "raised")]
    assert floor.run(30, quiet=[0, 1], events=told[1:]).said() == [("m1", "cleared")]


def test_a_shelved_shutdown_is_quiet_until_it_overruns():
    floor, shelve = Floor([2] * 10).run(10), Event("m*", "shelve", until=START + 100)
    assert floor.run(80, quiet=range(10), events=[shelve]).said() == []
    assert floor.status(0) == "silent"
    assert floor.run(30, quiet=range(10)).said() == [("@here", "raised")]


def test_the_end_of_a_backlog_is_no_silence_unless_the_rest_go_on():
    engine, alerts = Floor([1]).engine, []
    for turn in range(90):
        machine = np.arange(3 if turn < 5 else 0 if turn < 60 else 2)
        times = np.full(len(machine), 1.7e9 + 600 * turn)
        readings = Readings(["a", "b", "c"], machine, times, ("x",), np.ones((len(machine), 1)))
        alerts += [(turn >= 60, a.machine) for a in engine.step(readings, [], START, 1).alerts]
    assert alerts == [(True, "c")]


def test_the_summary_alert_does_not_outlive_the_gateways_name():
    floor = Floor([2] * 10).run(10).run(30, quiet=range(10))
    floor.restart("@there")
    assert floor.run(5).said() == [("@here", "raised"), ("@here", "cleared")]


def test_time_with_the_check_turned_off_is_no_silence():
    floor = Floor([2, 30]).run(100)
    floor.restart(None).run(300).restart("@here")
    assert floor.run(60).said() == []


def test_the_summary_alert_takes_no_shelf_that_could_never_end():
    floor = Floor([2] * 10).run(10).run(30, quiet=range(10)).run(5)
    floor.said()
    floor.run(5, events=[Event("*", "shelve", until=START - 1000)])
    assert floor.engine.step(no_readings(), [Event("@here", "shelve", until=1e9)], START).refusals[
        0
    ]
    assert floor.run(30, quiet=range(10)).said() == [("@here", "raised")]


def test_machines_that_go_quiet_over_a_longer_time_each_get_their_own_alert():
    floor = Floor([5] * 8, turn_s=5).run(30)
    for stopped in range(1, 5):
        floor.run(300, quiet=range(stopped))
    assert [name for name, _ in floor.said()] == ["m0", "m1", "m2", "m3"]


@pytest.mark.parametrize(("heard", "said"), [([1], []), ([], [("m1", "raised")])])
def test_nobody_is_silent_until_all_of_a_long_batch_has_been_heard(heard, said):
    floor = Floor([1, 1]).run(30)
    now, alerts = START + 90, []
    for machines, listened_s, more_heard in (([0], 60, True), (heard, 0, True), ([], 0, False)):
        machine = np.array(machines, np.int64)
        values = np.ones((len(machine), 1))
        readings = Readings(floor.names, machine, np.full(len(machine), now), ("x",), values)
        alerts += floor.engine.step(readings, [], now, listened_s, more_heard).alerts
    assert [(alert.machine, alert.state) for alert in alerts] == said
