import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.segments import Segments


@given(st.integers(0, 200), st.integers(1, 5), st.integers(0, 1000))
def test_the_scan_equals_a_plain_loop(rows, machines, seed):
    rng = np.random.default_rng(seed)
    machine, fresh = np.sort(rng.integers(machines, size=rows)), rng.random(rows) < 0.05
    decay, inputs = rng.random((rows, 1)), rng.normal(size=(rows, 3))
    stored = rng.normal(size=(machines, 3))
    expected, ends = np.empty((rows, 3)), stored.copy()
    for row, m in enumerate(machine):
        expected[row] = ends[m] = inputs[row] + (0 if fresh[row] else decay[row] * ends[m])

    assert Segments(machine, fresh).accumulate(decay, inputs, stored) == pytest.approx(expected)
    assert stored == pytest.approx(ends)
