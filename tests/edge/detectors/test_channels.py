import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.core.hysteresis import AlarmRule
from edge.core.readings import Readings
from edge.core.time_base import TimeBase
from edge.detectors.base import Detector, Evidence
from edge.detectors.channels import MAX_SLOTS
from edge.engine.engine import Engine
from edge.engine.groups import Group


class Adder(Detector):
    """Keeps each signal's sum, and shows the latest by machine and name."""

    id = kind = "anomaly"
    signal_width = 1
    rule = AlarmRule(2, 1, 0, 0)

    def __init__(self):
        self.sums = {}

    def score(self, batch, state):
        values = np.nan_to_num(batch.values.T)
        sums = batch.segments.accumulate(np.ones((len(batch), 1)), values, state.signals[:, :, 0])
        for row, machine in enumerate(batch.rows.machine):
            for name, total in zip(batch.signals_of(row), sums[row], strict=False):
                self.sums[batch.machines[machine], name] = total
        return Evidence(np.zeros(len(batch)))

    def explain(self, batch, evidence, rows):
        return []


def engine_of(*groups):
    return Engine(
        [Group([adder], 10, pattern) for pattern, adder in groups], TimeBase(False, 10, 1)
    )


readings = st.tuples(
    st.sampled_from(["pump1", "pump2", "fan"]),
    st.dictionaries(st.sampled_from("wxyz"), st.integers(1, 9), min_size=1),
)


@given(st.lists(st.lists(readings, min_size=1, max_size=4), max_size=5))
def test_each_machines_signals_keep_their_own_state_in_its_own_group(batches):
    pumps, others, expected, time = Adder(), Adder(), {}, 0
    engine = engine_of(("pump*", pumps), ("*", others))
    for batch in batches:
        signals = tuple(dict.fromkeys(name for _, row in batch for name in row))
        values = np.array([[row.get(name, np.nan) for name in signals] for _, row in batch], float)
        times = time + np.arange(len(batch)) / 100
        names, time = [machine for machine, _ in batch], time + 1
        engine.step(Readings(names, np.arange(len(batch)), times, signals, values), [], 0)
        for machine, row in batch:
            for name, value in row.items():
                expected[machine, name] = expected.get((machine, name), 0) + value
    assert pumps.sums | others.sums == expected
    assert {machine for machine, _ in others.sums} <= {"fan"}


def test_signals_past_the_limit_get_no_state():
    adder, signals = Adder(), tuple(map(str, range(MAX_SLOTS + 5)))
    engine = engine_of(("*", adder))
    for time in range(2):
        one = np.zeros(1, np.int64), np.array([time], float), signals, np.ones((1, len(signals)))
        engine.step(Readings(["m"], *one), [], 0)
    assert list(adder.sums.values()) == [2] * MAX_SLOTS
