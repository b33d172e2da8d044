"""A history's events: from a list, from a column, or from where each machine's rows end."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge.arrays import Flags, Ints
from edge.clock import Clock
from edge.errors import UserError
from edge.events import FIELDS, Event, parse_event
from edge.readings import Readings
from trainer.csv_out import from_text
from trainer.history.table import Table

log = logging.getLogger("forewarn")


def read_event_rows(
    path: Path, machine_column: str = "machine"
) -> list[tuple[str, dict[str, str]]]:
    """Each row's machine, and its other fields as written."""
    table = Table([path])
    found = {field: table.find(field) for field in FIELDS}
    machine = table.find("machine") or table.find(machine_column)
    if not (machine and found["time"] and found["kind"]):
        raise UserError(
            f"{path} needs the columns machine, time and kind; it has {', '.join(table.columns)}"
        )
    return [
        (
            from_text(row[machine] or ""),
            {
                field: from_text(cell)
                for field, name in found.items()
                if name and (cell := row[name])
            },
        )
        for row in table.records()
    ]


def listed_events(
    path: Path, machine_column: str, readings: Readings, laps: Ints, clock: Clock
) -> list[Event]:
    events: dict[str, list[Event]] = defaultdict(list)
    for number, (machine, fields) in enumerate(read_event_rows(path, machine_column), 1):
        try:
            events[machine].append(parse_event(machine, fields, clock))
        except ValueError as error:
            raise UserError(f"{path}, event {number}: {error}") from None
    if strangers := sorted(events.keys() - set(readings.names)):
        count = sum(len(events.pop(name)) for name in strangers)
        log.warning("%d events are left out: no readings of %s", count, repr(strangers)[1:-1])
    lap_ends: dict[str, list[float]] = defaultdict(list)
    for row in np.flatnonzero(_last_of_lap(readings, laps)):
        lap_ends[readings.names[readings.machine[row]]].append(float(readings.time[row]))
    return [event for name in events for event in _in_laps(events[name], lap_ends[name])]


def marked_failures(broken: Flags, readings: Readings, laps: Ints) -> list[Event]:
    """Several marked rows running are one failure, and the rest of them its downtime."""
    last = _last_of_lap(readings, laps)
    goes_on = broken & np.append(broken[1:], False) & ~last
    starts = np.flatnonzero(broken & ~np.append(False, goes_on[:-1]))
    ends = np.flatnonzero(broken & ~goes_on)
    return [
        Event(
            readings.names[readings.machine[start]],
            "failure",
            float(readings.time[start]),
            end=float(readings.time[end]) if end > start else None,
            lap=int(laps[start]),
        )
        for start, end in zip(starts, ends, strict=True)
    ]


def final_failures(readings: Readings, laps: Ints) -> list[Event]:
    events = marked_failures(_last_of_lap(readings, laps), readings, laps)
    log.info("--run-to-failure: assuming %d failures, each at a last row", len(events))
    return events


def _last_of_lap(readings: Readings, laps: Ints) -> Flags:
    return np.append((np.diff(readings.machine) != 0) | (np.diff(laps) != 0), True)


def _in_laps(events: list[Event], lap_ends: list[float]) -> list[Event]:
    """Where a counter restarts, a list in time order goes with the laps that end nearest."""
    placed: list[Event] = []
    for event in events:
        time, first = event.time or 0.0, 0
        if placed:
            before = placed[-1]
            again = time == before.time and event.kind == before.kind and not event.id
            first = min((before.lap or 0) + (time < (before.time or 0) or again), len(lap_ends) - 1)
        if event.kind == "inspection":
            lap = next((k for k in range(first, len(lap_ends)) if lap_ends[k] >= time), first)
        else:
            lap = min(range(first, len(lap_ends)), key=lambda k: abs(lap_ends[k] - time))
        placed.append(replace(event, lap=lap))
    return placed
