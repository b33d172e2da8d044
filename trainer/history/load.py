"""From files to a History: which column is what, which clock it runs on, and its labels."""

import logging
from collections.abc import Sequence
from datetime import UTC, tzinfo
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.clock import Clock
from edge.errors import UserError
from edge.events import Event
from edge.model.manifest import Columns
from edge.readings import Readings
from trainer.csv_out import from_text
from trainer.history.history import History, Labels
from trainer.history.labels import final_failures, listed_events, marked_failures
from trainer.history.order import time_order
from trainer.history.table import Table

_FIRST_LIKELY_EPOCH = 6e8  # 1989

log = logging.getLogger("forewarn")


def load_history(
    paths: Sequence[Path],
    columns: Columns,
    labels: Labels,
    wall: bool | None = None,
    zone: tzinfo = UTC,
    remembered: Columns = Columns(),  # noqa: B008 (frozen)
) -> History:
    """`wall` is the clock that the caller needs, if any. `remembered` roles are a model's: they
    apply where no flag is given and the column exists."""
    table = Table(paths)
    if not len(table):
        raise UserError(f"{table.name} has no readings")
    roles = _roles(table, columns, remembered)
    assert roles.time
    failure = labels.failure_column and table.require(labels.failure_column, "--failure-column")
    taken = {roles.machine, roles.time, failure, *roles.ignore}
    cells = {name: table.numbers(name) for name in table.columns if name not in taken}
    signals = tuple(
        name for name in cells if 2 * np.isfinite(cells[name]).sum() > table.filled(name)
    )
    if not signals:
        raise UserError(f"{table.name} has no numeric column to take as a signal")
    if text := [name for name in roles.context if name not in signals]:
        raise UserError(f"--context names {', '.join(text)}, which is not a numeric signal")
    names, machine = (
        table.categories(roles.machine)
        if roles.machine
        else ([paths[0].stem], np.zeros(len(table), np.int64))
    )
    names = list(map(from_text, names))
    if "" in names:
        row = int(np.argmax(machine == 0)) + 1
        raise UserError(f"{table.name}: reading {row} has no {roles.machine}")
    clock, time = _stamps(table, roles.time, wall, zone)
    order, laps = time_order(names, machine, time, clock.wall)
    values = np.column_stack([cells.pop(name)[order] for name in signals])
    readings = Readings(names, machine[order], time[order], signals, values)
    _describe(roles, clock, readings, not_numeric=list(cells))

    events: list[Event] = []
    if labels.events:
        events = listed_events(labels.events, roles.machine or "", readings, laps, clock)
    elif failure:
        events = marked_failures(np.nan_to_num(table.numbers(failure))[order] != 0, readings, laps)
    elif labels.run_to_failure:
        events = final_failures(readings, laps)
    return History(readings, laps, events, clock, roles)


def _roles(table: Table, given: Columns, remembered: Columns) -> Columns:
    def one(flag: str, column: str | None, *defaults: str | None) -> str | None:
        known = (table.find(name) for name in defaults if name)
        return table.require(column, flag) if column else next(filter(None, known), None)

    def several(flag: str, columns: tuple[str, ...], defaults: tuple[str, ...]) -> tuple[str, ...]:
        asked = tuple(table.require(column, flag) for column in columns)
        return asked or tuple(filter(None, map(table.find, defaults)))

    return Columns(
        one("--machine", given.machine, remembered.machine, "machine"),
        one("--time", given.time, remembered.time, "time") or table.require("time", "--time"),
        several("--context", given.context, remembered.context),
        several("--ignore", given.ignore, remembered.ignore),
    )


def _stamps(table: Table, column: str, wall: bool | None, zone: tzinfo) -> tuple[Clock, Floats]:
    texts, codes = table.categories(column)
    numbers = Clock(wall=False).parse_all(texts).time
    dated = 2 * np.isnan(numbers).sum() > len(texts)
    epochs = not dated and np.nanmedian(numbers) >= _FIRST_LIKELY_EPOCH
    if dated and wall is False:
        raise UserError(
            f"column {column!r} holds dates, but the horizon is a bare number, which means a "
            "counter; give it a unit, such as --horizon 24h"
        )
    if wall and not (dated or epochs):
        raise UserError(
            f"column {column!r} holds a counter, but the horizon is in wall time; give a bare "
            "number in the column's own units, such as --horizon 30"
        )
    clock = Clock(bool(dated or epochs) if wall is None else wall, zone)
    time = clock.parse_all(texts).time[codes]
    if np.isnan(time).any():
        row = int(np.argmax(np.isnan(time)))
        raise UserError(f"{table.name}, reading {row + 1}: {clock.complaint(texts[codes[row]])}")
    return clock, time


def _describe(roles: Columns, clock: Clock, readings: Readings, not_numeric: list[str]) -> None:
    lines = {
        "machine": roles.machine or f"none, so all rows are of {readings.names[0]!r}",
        "time": f"{roles.time} ({'wall clock' if clock.wall else 'a counter'})",
        "signals": ", ".join(name for name in readings.signals if name not in roles.context),
        "context": ", ".join(roles.context),
        "ignored": ", ".join([*roles.ignore, *(f"{name} (not numeric)" for name in not_numeric)]),
    }
    log.info("%s readings of %d machines", f"{len(readings):,}", len(readings.names))
    for role, text in lines.items():
        if text:
            log.info("  %-8s %s", f"{role}:", text)
