import numpy as np

from edge.core.clock import Clock
from edge.core.events import Event
from edge.core.readings import Readings
from simulator.plant import Plant
from simulator.publish import history_stream, plant_stream
from tests.rig.broker import Client
from tests.rig.programs import forewarn, until


def flat(stream):
    return [
        entry
        for item, _ in stream
        for entry in (
            [(item.machine, item.time, item.kind)]
            if isinstance(item, Event)
            else [(item.names[m], t, "") for m, t in zip(item.machine, item.time, strict=True)]
        )
    ]


def test_a_plant_s_events_come_after_readings_of_their_stamp_and_before_later_ones():
    plant = Plant(machines=30, days=40, interval_s=3600)
    sent = [(time, bool(kind)) for _, time, kind in flat(plant_stream(plant))]
    assert sent == sorted(sent)
    assert sum(is_event for _, is_event in sent) == len(plant.events()) > 5


def test_machines_on_counters_run_side_by_side_and_a_failure_precedes_the_counter_s_restart():
    time, clock_epochs = np.array([1.0, 2, 1, 2, 50, 51, 52]), np.array([0, 0, 1, 1, 0, 0, 0])
    readings = Readings(["a", "b"], np.array([0, 0, 0, 0, 1, 1, 1]), time, ("x",), time[:, None])
    events = [Event("a", "failure", 9, clock_epoch=0), Event("b", "repair", 50.5, clock_epoch=0)]
    assert flat(history_stream(readings, clock_epochs, events, Clock(wall=False))) == [
        *[("a", 1, ""), ("b", 50, ""), ("b", 50.5, "repair"), ("a", 2, ""), ("b", 51, "")],
        *[("a", 9, "failure"), ("a", 1, ""), ("b", 52, ""), ("a", 2, "")],
    ]


def test_simulate_publishes_what_it_would_write(broker):
    plant = Plant(machines=2, days=1, seed=4)
    count = sum(map(len, plant.readings()))
    with Client(broker.port, "sensors/#") as client:
        flags = "--machines", 2, "--days", 1, "--seed", 4, "--speed", "max"
        assert f"{count} readings" in forewarn("simulate", "--broker", broker.url, *flags).stdout
        until(lambda: len(client.heard) == count)
    first = next(plant.readings())
    fields = dict(zip(first.signals, first.values[0].tolist(), strict=True))
    assert client.heard[0] == ("sensors/pump-01", fields | {"time": "2026-01-05T00:00:00Z"})
