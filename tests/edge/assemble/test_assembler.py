import math
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.assemble.assembler import DEATH, MAX_CELLS, Assembler, Values, assemble_sorted
from tests.rig.sources import rows_of

NAMES, NAN = ["m", "n", "o"], math.nan


def values(items, max_age=10):
    """Items are (machine, time, signal, value); a signal of None is a death."""
    signals = tuple(dict.fromkeys(item[2] for item in items if item[2]))
    return Values(
        np.array([NAMES.index(item[0]) for item in items], np.int64),
        np.array([item[1] for item in items], float),
        signals,
        np.array([signals.index(item[2]) if item[2] else DEATH for item in items], np.int64),
        np.array([item[3] for item in items], float),
        np.full(len(items), float(max_age)),
    )


def of_m(*items, **options):
    return values([("m", *item) for item in items], **options)


@pytest.mark.parametrize(
    ("items", "rows"),
    [
        pytest.param([(1, "a", 1), (1, "b", 0)], [(1, {"a": 1, "b": 0})], id="one stamp, one row"),
        pytest.param(
            [(0, "a", 1), (10, "b", 2), (11, "b", 3)],
            [(0, {"a": 1}), (10, {"a": 1, "b": 2}), (11, {"b": 3})],
            id="held up to the age limit",
        ),
        pytest.param(
            [(0, "a", 1), (1, "a", NAN), (2, "b", 2)],
            [(0, {"a": 1}), (2, {"b": 2})],
            id="bad quality ends the hold",
        ),
        pytest.param(
            [(0, "a", 1), (1, "b", 2), (1, None, NAN)],
            [(0, {"a": 1}), (1, {"b": 2})],
            id="a death ends what came before its stamp",
        ),
        pytest.param(
            [(1, "a", 1), (1, "a", 2), (1, "b", 3), (1, "b", 4)],
            [(1, {"a": 1, "b": 3}), (1, {"a": 2, "b": 4})],
            id="equal stamps keep their order",
        ),
    ],
)
def test_values_become_rows(items, rows):
    assert rows_of(Assembler().join(of_m(*items), NAMES)) == [("m", *row) for row in rows]


def the_obvious_way(items, max_age):
    rows, held = [], {name: {} for name in NAMES}
    for (machine, time), group in groupby(items, key=lambda item: item[:2]):
        turns = []
        for *_, signal, value in group:
            if signal is None:
                held[machine].clear()
            elif (turn := next((t for t in turns if signal not in t), None)) is not None:
                turn[signal] = time, value
            else:
                turns.append({signal: (time, value)})
        for turn in turns:
            held[machine] |= turn
            row = {s: v for s, (t, v) in held[machine].items() if time - t <= max_age and v == v}
            rows += [(machine, time, row)] * any(v == v for _, v in turn.values())
    return rows


ITEM = st.tuples(
    st.sampled_from(NAMES),
    st.integers(0, 12),
    st.sampled_from([*"aabbcc", None]),
    st.sampled_from([0, 1, 2, 3, NAN]),
)


@given(
    st.lists(ITEM, max_size=40),
    st.lists(st.integers(0, 40), max_size=8),
    st.sampled_from([0, 3, math.inf]),
    st.booleans(),
)
def test_the_rows_are_the_obvious_ones_however_the_chunks_are_cut(items, cuts, max_age, by_time):
    items.sort(key=lambda item: item[1::-1] if by_time else item[:2])
    chunks = [values(items[a:b], max_age) for a, b in pairwise([0, *sorted(cuts), 40])]
    rows = sorted(rows_of(assemble_sorted(chunks, NAMES)), key=lambda row: row[0])
    assert rows == sorted(the_obvious_way(items, max_age), key=lambda row: row[0])


@pytest.mark.parametrize(
    ("stamps", "held"),
    [
        pytest.param([50, 45], 50, id="a late value rewinds nothing"),
        pytest.param([9e9, 50], 50, id="a stamp from the future does not stay"),
    ],
)
def test_a_bad_stamp_does_not_poison_what_is_held(stamps, held):
    assembler = Assembler()
    for stamp in stamps:
        assembler.join(of_m((stamp, "a", stamp)), NAMES, trusted=100)
    assert rows_of(assembler.join(of_m((51, "b", 1)), NAMES)) == [("m", 51, {"a": held, "b": 1})]


def test_a_batch_stays_small_whatever_the_mix_of_signals():
    items = [("m", n, f"s{n % 900}", n) for n in range(3000)]
    batches = list(Assembler().join(values(items, max_age=0), NAMES))
    assert max(batch.values.size for batch in batches) <= MAX_CELLS
    assert rows_of(batches) == [("m", n, {signal: n}) for _, n, signal, _ in items]


def test_a_machine_at_its_limit_of_signals_keeps_those_it_has():
    assembler = Assembler()
    assembler.join(of_m((1, "a", 1)), NAMES)
    items = [("m", 2, s, 1) for s in (None, "x", "y", "a")] + [("n", 2, "y", 1)]
    assert assembler.surplus(values(items), 2).tolist() == [False, False, True, False, False]
