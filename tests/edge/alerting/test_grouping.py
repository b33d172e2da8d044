import numpy as np

from edge.core.events import Event
from edge.core.readings import Readings
from edge.engine.engine import Engine
from tests.edge.detectors.plant import Plant
from tests.rig.engine import NOW, statuses

NAMES = [f"m{number}" for number in range(200)]


class Hall:
    def __init__(self):
        self.engine, self.turn, self.rng = Plant().engine, 0, np.random.default_rng(0)
        self.restart("@here")
        self.run(40)

    def restart(self, summary_name):
        old = self.engine
        self.engine = Engine(old.groups.all, old.time_base, old.state, summary_name=summary_name)

    def run(self, turns, no_air=(), no_hum=(), events=()):
        """A reading a minute. Returns what was said."""
        said = []
        for _ in range(turns):
            self.turn += 1
            now, values = NOW + 60 * self.turn, self.rng.normal(20, 1, (len(NAMES), 2))
            values[list(no_air), 0] = values[list(no_hum), 1] = -9999
            machine = np.arange(len(NAMES))
            readings = Readings(NAMES, machine, np.full(len(NAMES), now), ("air", "hum"), values)
            said += self.engine.step(readings, events, now).alerts
            events = ()
        return [(alert.machine, alert.state) for alert in said if alert.kind == "sensor"]

    def unwell(self):
        return [n for n, status in enumerate(statuses(self.engine)) if status == "sensor"]


def each(state, *names):
    return [(name, state) for name in names]


def test_a_shared_sensor_is_a_handful_of_alerts_and_hides_no_other():
    hall, most = Hall(), range(150)
    assert hall.run(10, no_air=most) == each("raised", *NAMES[:5], "@here")
    assert hall.unwell() == list(most)
    assert hall.run(10, no_air=most, no_hum=[160]) == each("raised", "m160")
    assert hall.run(60, no_air=[77]) == [
        *each("cleared", *NAMES[:5], "m160"),
        ("m77", "raised"),
        ("@here", "cleared"),
    ]
    assert hall.unwell() == [77]
    assert hall.run(40) == each("cleared", "m77")


def test_a_later_fault_of_the_same_signal_is_told_by_itself():
    hall = Hall()
    hall.run(30, no_air=range(20))
    assert hall.run(10, no_air=[*range(20), 99]) == each("raised", "m99")


def test_the_summary_alert_follows_the_gateways_name():
    hall, most = Hall(), range(20)
    hall.run(10, no_air=most)
    hall.restart("@there")
    assert hall.run(1, no_air=most) == [("@here", "cleared"), ("@there", "raised")]


def test_machines_that_are_out_leave_the_summary_alert():
    hall = Hall()
    hall.run(10, no_air=range(7))
    out = [Event("m5", "retire"), Event("m6", "failure", NOW + 60 * hall.turn, end=NOW + 1e6)]
    assert hall.run(1, no_air=range(7), events=out) == each("cleared", "@here")
