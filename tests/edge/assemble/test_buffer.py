import numpy as np

from edge.assemble import buffer as intake
from edge.assemble.assembler import Values
from edge.assemble.buffer import Arrivals
from edge.core.time_base import TimeBase
from edge.engine.engine import Engine
from edge.engine.state import State
from edge.store.codec import pack, unpack
from tests.rig.sources import NOW, rows_of

PACE = TimeBase(True, 100, 1)


def send(engine, *items, machine="m", now=NOW):
    """Items are (time, signal, value)."""
    time, names, value = zip(*items, strict=True)
    signals = tuple(dict.fromkeys(names))
    signal, unset = np.array([signals.index(name) for name in names]), np.full(len(items), np.nan)
    values = Values(
        signal * 0, np.array(time, float), signals, signal, np.array(value, float), unset
    )
    return engine.assemble(Arrivals([machine], values, 2.0), 0, 3, now)


def tick(engine, seconds):
    return [row[1:] for row in rows_of(engine.assemble(None, seconds, 3, NOW).rows)]


def test_a_row_waits_for_its_slower_topics_and_survives_a_checkpoint():
    engine = Engine([], PACE)
    send(engine, (1, "a", 1), (2, "a", 2))
    assert tick(engine, 1.5) == []
    engine = Engine([], PACE, unpack(pack(engine.state), State))
    assert send(engine, (2, "a", 2), (1, "b", 3), (2, "b", 4), (3, "b", 5)).duplicates == 1
    assert tick(engine, 0.5) == [(1, {"a": 1, "b": 3}), (2, {"a": 2, "b": 4})]
    assert tick(engine, 1.5) == [(3, {"a": 2, "b": 5})]
    assert send(engine, (1, "a", 1), (13, "b", 6)).duplicates == 1
    assert tick(engine, 2) == [(13, {"b": 6})]  # ten intervals is the usual age limit


def test_what_waits_can_be_written_straight_from_memory():
    engine, (numbers, ones) = Engine([], PACE), (np.arange(2), np.ones(2))
    values = Values(numbers * 0, ones, ("a", "b"), numbers, ones, ones)
    engine.assemble(Arrivals(["m"], values, 2.0).compact(), 0, 3, NOW)
    (part,) = engine.state.buffer.waiting
    assert part.values.max_age.data.cast("B") == ones.tobytes()


def test_values_with_no_stamp_pair_up_wherever_the_wait_ends():
    engine, rows = Engine([], PACE), []
    for n in range(6):
        for signal in "ab":
            send(engine, (np.nan, signal, n), now=NOW + n)
            rows += tick(engine, 0.4)
    rows += tick(engine, 2)
    assert [values for _, values in rows] == [{"a": n, "b": n} for n in range(6)]
    assert [round(time - NOW, 3) for time, _ in rows] == list(range(6))


def test_too_many_waiting_values_become_rows_early(monkeypatch):
    monkeypatch.setattr(intake, "MAX_WAITING", 10)
    engine = Engine([], PACE)
    monkeypatch.setattr(intake, "_SMALL_PART", 0)
    *_, gathered = (send(engine, (n, "a", n), (n, "b", n)) for n in range(6))
    rows = [row[1:] for row in rows_of(gathered.rows)]
    assert (len(rows), gathered.hurried) == (4, 8)
    assert rows + tick(engine, 2) == [(n, {"a": n, "b": n}) for n in range(6)]


def test_machines_and_signals_past_their_limits_are_named():
    engine = Engine([], PACE, max_machines=1)
    send(engine, *((1, signal, 1) for signal in "abcd"))
    assert send(engine, (1, "a", 1), machine="n").no_room == ["n"]
    gathered = engine.assemble(None, 2, 3, NOW)
    assert (gathered.too_many_signals, rows_of(gathered.rows)) == (
        ["m"],
        [("m", 1, dict.fromkeys("abc", 1))],
    )
