"""Joins a file's single values into rows, with the assembler that joins live ones.

Also judges, from how a signal was logged, how long its value is held in rows that lack it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from edge.assemble.assembler import assemble_sorted
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Clock, Duration
from edge.core.readings import Readings, align
from edge.core.tag_values import Values
from trainer.history.files.database import Database
from trainer.history.long_format import Samples
from trainer.history.row_order import time_order

_CHUNK = 200_000
_EVERY_ROW = 0.9
_STEPS_HELD = 3


@dataclass(slots=True)
class Rows:
    """Readings by machine, clock epoch and time."""

    readings: Readings
    clock_epochs: Ints
    marks: Flags  # where the failure column is set
    held: set[str] = field(default_factory=set)  # signals carried into rows that lack them


def join_long(db: Database, samples: Samples, wall: bool, age: float | None) -> Rows:
    """Uses the samples up, so that they need not fit in memory beside the result. `age` is the
    user's limit, if any."""
    machines, signals, columns = samples.machines, samples.signals, samples.columns
    series = columns.pop("machine") * len(signals) + columns.pop("signal")
    order, clock_epochs = time_order(
        np.repeat(machines, len(signals)).tolist(), series, columns["time"], wall
    )
    series = series[order]
    for name in columns:
        columns[name] = columns[name][order]
    del order
    most_laps = int(clock_epochs.max()) + 1
    columns["track"] = series // len(signals) * most_laps + clock_epochs
    columns["signal"] = (series % len(signals)).astype(np.int32)
    starts = np.flatnonzero(np.diff(series, prepend=-1, append=-1))
    twice = int(((np.diff(columns["time"]) == 0) & (np.diff(series) == 0)).sum())
    del series, clock_epochs

    db.register("unsorted", dict(columns))
    db.execute("""
        CREATE OR REPLACE TABLE sorted AS
        SELECT track, time, signal, coalesce(value, 'nan') AS value
        FROM (SELECT *, row_number() OVER () AS place FROM unsorted) ORDER BY track, time, place""")
    db.unregister("unsorted")
    stamps = np.zeros(len(machines), np.int64)
    for series_id, count in db.sql(
        "SELECT track, count(DISTINCT time) FROM sorted GROUP BY 1"
    ).fetchall():
        stamps[series_id // most_laps] += count
    ages = np.full((len(machines), len(signals)), age or 0.0)
    for start, stop in pairwise(starts if age is None else ()):
        machine, signal = columns["track"][start] // most_laps, columns["signal"][start]
        time, value = columns["time"][start:stop], columns["value"][start:stop]
        ages[machine, signal] = max_age(time, value, stamps[machine])
        del time, value
    marked = columns["track"][columns["marked"]] + 1j * columns["time"][columns["marked"]]
    columns.clear()

    def chunks() -> Iterator[Values]:
        for start in range(0, starts[-1], _CHUNK):
            query = f"FROM sorted WHERE rowid >= {start} AND rowid < {start + _CHUNK}"
            series_id, time, signal, value = map(np.asarray, db.sql(query).fetchnumpy().values())
            limit = ages[series_id // most_laps, signal]
            yield Values(series_id, time, signals, signal.astype(np.int64), value, limit)

    room = np.empty((stamps.sum() + twice, len(signals)))
    return _assembled(
        chunks(), Readings(machines, *_blank(len(room)), signals, room), most_laps, marked, ages
    )


def join_wide(rows: Rows, filled: Callable[[int], Flags], age: float | None) -> Rows:
    """For a table with sparse columns, which it overwrites. `filled` gives a column's cells that
    were not empty: one that says `Bad` ends a value, where an empty one lets it stand."""
    readings, signals = rows.readings, rows.readings.signals
    most_laps = int(rows.clock_epochs.max()) + 1
    series_id = readings.machine * most_laps + rows.clock_epochs
    said = np.column_stack([filled(column) for column in range(len(signals))])
    ages = np.full((len(readings.names), len(signals)), age or 0.0)
    starts = np.flatnonzero(np.diff(readings.machine, prepend=-1, append=-1))
    for start, stop in pairwise(starts if age is None else ()):
        time = readings.time[start:stop]
        stamps = 1 + int((np.diff(time) != 0).sum())
        for column, here in enumerate(said[start:stop].T):
            values = readings.values[start:stop, column][here]
            ages[readings.machine[start], column] = max_age(time[here], values, stamps)

    def chunks() -> Iterator[Values]:
        step = _CHUNK // len(signals) + 1
        for start in range(0, len(readings), step):
            row, signal = np.nonzero(said[start : start + step])
            row += start
            value, limit = readings.values[row, signal], ages[readings.machine[row], signal]
            yield Values(series_id[row], readings.time[row], signals, signal, value, limit)

    marked = series_id[rows.marks] + 1j * readings.time[rows.marks]
    # Joining makes no more rows than it has read, so none is overwritten before its turn.
    return _assembled(chunks(), readings, most_laps, marked, ages)


def _blank(rows: int) -> tuple[Ints, Floats]:
    return np.empty(rows, np.int64), np.empty(rows)


def _assembled(
    chunks: Iterable[Values], room: Readings, most_laps: int, marked: np.ndarray, ages: Floats
) -> Rows:
    """To the assembler each clock epoch is a machine, so that nothing is held over a restart."""
    series_ids, count = [str(series_id) for series_id in range(len(room.names) * most_laps)], 0
    for batch in assemble_sorted(chunks, series_ids):
        rows = slice(count, count := count + len(batch))
        room.machine[rows] = np.array(batch.names, np.int64)[batch.machine]
        room.time[rows] = batch.time
        room.values[rows] = align(batch.values, batch.signals, room.signals)
    readings, marks = room.take(slice(count)), np.zeros(count, bool)
    if len(marked) and count:
        # A marked row with no good value makes no reading; then the one before takes the mark.
        before = np.searchsorted(readings.machine + 1j * readings.time, marked, "right") - 1
        marks[before[readings.machine[before] == marked.real]] = True
    clock_epochs = readings.machine % most_laps
    readings.machine[:] //= most_laps
    held = {name for name, limits in zip(room.signals, ages.T, strict=True) if limits.any()}
    return Rows(readings, clock_epochs, marks, held)


def given_max_age(text: str | float | None, clock: Clock) -> float | None:
    return None if text is None else Duration.parse(text).on_clock(clock.wall, "--max-age", text)


def max_age(time: Floats, value: Floats, stamps: int) -> float:
    """For one signal of one machine, in time order. The machine has this many `stamps` in all."""
    few_levels = 2 * len(np.unique(value[:5000])) < len(value[:5000])
    if few_levels and not (value[1:] == value[:-1]).any():
        return math.inf  # it would have repeated by chance, were it not logged only on change
    if len(time) >= _EVERY_ROW * stamps:
        return 0  # logged with every reading, so an absent value is a missing one
    steps = np.diff(time)
    steps = steps[steps > 0]
    usual = float(np.median(steps)) if len(steps) > 1 else math.inf
    regular = (np.abs(steps / usual - 1) < 0.25).sum() >= 0.8 * len(steps)
    return _STEPS_HELD * usual if regular else math.inf


def is_sparse(filled: Flags, machine: Ints) -> bool:
    """Whether a wide table's column is empty as a rule, and not by accident or for one outage."""
    rows = np.bincount(machine)[np.unique(machine[filled])].sum()
    count, followed = filled.sum(), (filled[1:] & filled[:-1]).sum()
    on_and_off = (filled[:-1] & ~filled[1:] & (np.diff(machine) == 0)).sum()
    return bool(rows - count > 2 and count <= 0.55 * rows and on_and_off >= followed)
