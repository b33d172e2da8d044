"""A history's events: from a list, from a column, or from where each machine's rows end."""

import dataclasses
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from edge.config.config import Config
from edge.core.arrays import Flags, Floats
from edge.core.errors import UserError
from edge.core.events import Event, parse_event
from edge.core.readings import Readings
from edge.core.wording import short_list
from trainer.history.asset_ids import LikelyMachines
from trainer.history.event_list import event_rows
from trainer.history.event_words import KindWords
from trainer.history.files.table import Table
from trainer.history.history import History, Labels
from trainer.history.spelling.column_names import fold

_UNSET = {"", "-", "none", "ok", "normal", "healthy", "n", "f", "n/a", "na", "nan", "null"}
_UNSET |= {"no failure", "no fault", "good", "running"}
_SET = {"failure", "fail", "failed", "fault", "faulty", "broken", "breakdown", "x", "y", "t"}
_STOPPED_BELOW = 0.1  # of a signal's usual level
_RECENT_ROWS = 5000

log = logging.getLogger("forewarn")


def marked_events(history: History, labels: Labels, marks: Flags) -> list[Event]:
    """Those that the readings show. `marks` are the ones at which the failure column is set."""
    if labels.failure_column:
        return _marked_failures(marks, history)
    return _final_failures(history) if labels.run_to_failure else []


def with_listed_events(history: History, tables: Sequence[Table], config: Config) -> History:
    if not tables:
        return history
    events = _listed_events(tables, config, history)
    history.read_summary.left_out.extend(found for t in tables for found in t.omissions.warn())
    return dataclasses.replace(history, events=events)


def _listed_events(tables: Sequence[Table], config: Config, history: History) -> list[Event]:
    """The lists' events for machines that have readings. Each list has its own columns."""
    readings, clock, names = history.readings, history.clock, history.readings.names
    rows = {
        (table, row): found
        for table in tables
        for row, found in event_rows(table, tables, config, history).items()
    }
    known = _match_machines({written for written, _ in rows.values()}, names)
    likely = cache(LikelyMachines(names).of)
    taken: dict[object, tuple[tuple[Table, int], Event]] = {}
    omitted: list[tuple[tuple[Table, int], str, str]] = []
    restarts = history.clock_epochs.any()
    for row, (written, fields) in rows.items():
        try:
            event = parse_event(known.get(written, written), fields, clock)
        except ValueError as error:
            omitted.append((row, "not a valid event", str(error)))
            continue
        # In another clock epoch the same stamp would be another event.
        key = (event.machine, event.id) if event.id else row if restarts else event
        if clock.wall and ":" not in fields.get("time", ":"):
            omitted.append((row, "a counter, where the readings have dates", fields["time"]))
        elif written not in known:
            near = " or ".join(map(repr, likely(written)[:3]))
            hint = f", only of {near}" * bool(near)
            omitted.append((row, f"no readings of machine {written!r}{hint}", ""))
        elif key in taken and taken[key][1] == event:
            omitted.append((row, "repeats an earlier event", event.machine))
        elif event.of:
            meant = event.machine, replace(event, kind=event.of).key
            taken = {k: own for k, own in taken.items() if (own[1].machine, own[1].key) != meant}
        else:
            if key in taken:
                omitted.append((taken.pop(key)[0], "a later event has the same id", event.id or ""))
            taken[key] = row, event
    for table in tables:
        table.omit([(row, why, text) for (own, row), why, text in omitted if own is table])
    events: dict[str, list[Event]] = defaultdict(list)
    for _, event in taken.values():
        if event.kind != "withdraw":  # which has done its work by replacing
            events[event.machine].append(event)
    _check_dates([event for _, event in taken.values()], readings.time)
    epoch_ends: dict[str, list[float]] = defaultdict(list)
    for last in np.flatnonzero(_last_of_epoch(history)):
        epoch_ends[names[readings.machine[last]]].append(float(readings.time[last]))
    return [e for name, own in events.items() for e in _with_clock_epochs(own, epoch_ends[name])]


def failure_marks(table: Table, column: str, config: Config) -> Flags:
    """The rows where a column is set: to a number other than zero, or a word for a failure."""
    numbers = table.numbers(column)
    words, codes = table.distinct(f"if({table.number(column)} IS NULL, {table.text(column)}, '')")
    kinds = dict.fromkeys(_UNSET, "ignore") | dict.fromkeys(_SET, "failure")
    listed, default = KindWords(config.history.events), config.history.events.default_kind
    meant = [listed.kind_of(word) or kinds.get(fold(word), default) for word in words]
    unknown = np.array([kind is None for kind in meant])[codes]
    if unknown.sum() > (numbers != 0).sum() - np.isnan(numbers).sum():
        unlisted = (repr(word) for word, kind in zip(words, meant, strict=True) if not kind)
        raise UserError(
            f"{table.place(int(np.argmax(unknown)))}: {column} holds {short_list(unlisted)}; "
            "in the config, under [history.events], list each word as a failure or ignore"
        )
    table.omissions.add(unknown, "neither set nor unset", table.text(column), column)
    marks: Flags = np.array([kind == "failure" for kind in meant])[codes]
    return marks | (np.abs(numbers) > 0)


def _marked_failures(broken: Flags, history: History) -> list[Event]:
    """Consecutive marked rows are one failure: the first is its time, the rest its downtime."""
    readings, last = history.readings, _last_of_epoch(history)
    goes_on = broken & np.append(broken[1:], False) & ~last
    starts = np.flatnonzero(broken & ~np.append(False, goes_on[:-1]))
    ends = np.flatnonzero(broken & ~goes_on)
    return [
        Event(
            readings.names[readings.machine[start]],
            "failure",
            float(readings.time[start]),
            end=float(readings.time[end]) if end > start else None,
            clock_epoch=int(history.clock_epochs[start]),
        )
        for start, end in zip(starts, ends, strict=True)
    ]


def _final_failures(history: History) -> list[Event]:
    """A failure at each clock epoch's last running row. Any rows after it are downtime."""
    broken = _last_of_epoch(history)
    stops = np.flatnonzero(broken) + 1
    for start, stop in zip(np.append(0, stops[:-1]), stops, strict=True):
        stopped = _rows_stopped(history.readings.values[max(start, stop - _RECENT_ROWS) : stop])
        broken[stop - 1 - stopped : stop] = True
    log.info("--run-to-failure: assuming %d failures, each at a last running row", len(stops))
    if after := broken.sum() - len(stops):
        log.info("%d later rows read as if the machine had stopped, and are downtime", after)
    return _marked_failures(broken, history)


def _check_dates(events: list[Event], time: Floats) -> None:
    times = [at for event in events for at in (event.time, event.end) if at is not None]
    if times and (max(times) < time.min() or min(times) > time.max() + np.ptp(time)):
        log.warning("no listed event lies near the readings in time; are the dates right?")


def _match_machines(written: set[str], names: list[str]) -> dict[str, str]:
    """Maps written ids to machines. Letter case may differ, if only one machine then fits."""
    spellings = Counter(map(fold, names))
    only = {fold(name): name for name in names if spellings[fold(name)] == 1}
    meant = {text: only[fold(text)] for text in written if fold(text) in only}
    return meant | {name: name for name in written.intersection(names)}


def _rows_stopped(values: Floats) -> int:
    """How many last rows are empty, or follow a sudden fall of many signals to about zero."""
    size = np.abs(np.nan_to_num(values))
    low, usual = np.quantile(size[: len(size) // 2 + 1], [0.25, 0.5], axis=0)
    steady = low > usual / 2  # a signal that swings about zero says nothing by being there
    if not steady.any():
        return 0
    level = np.abs(values[:, steady]) / usual[steady]
    down = (level < _STOPPED_BELOW).sum(axis=1) >= 0.4 * np.isfinite(level).sum(axis=1)
    count = int(np.argmin(down[::-1]))
    if not count:
        return 0
    fallen = level[-count] < _STOPPED_BELOW
    # What wears down to zero was nearly there a row earlier.
    gradual = fallen.any() and (level[-count - 1, fallen] < 3 * _STOPPED_BELOW).all()
    return 0 if gradual else count


def _last_of_epoch(history: History) -> Flags:
    machine, clock_epochs = history.readings.machine, history.clock_epochs
    return np.append((np.diff(machine) != 0) | (np.diff(clock_epochs) != 0), True)


def _with_clock_epochs(events: list[Event], epoch_ends: list[float]) -> list[Event]:
    """Where a counter restarts, gives each event, in order, the clock epoch that ends nearest."""
    placed: list[Event] = []
    for event in events:
        time, first = event.time or 0.0, 0
        if placed:
            before = placed[-1]
            again = time == before.time and event.kind == before.kind and not event.id
            restarted = time < (before.time or 0) or again
            first = min((before.clock_epoch or 0) + restarted, len(epoch_ends) - 1)
        possible = range(first, len(epoch_ends))
        if event.kind in ("inspection", "service"):
            clock_epoch = next((k for k in possible if epoch_ends[k] >= time), first)
        else:
            clock_epoch = min(possible, key=lambda k: abs(epoch_ends[k] - time))
        placed.append(replace(event, clock_epoch=clock_epoch))
    return placed


def failure_tag(table: Table, tag: str, readings: Readings, marks: Flags) -> tuple[Readings, Flags]:
    """In a long table the failures are a tag: the readings without it, and where it is set."""
    is_it = np.array([fold(signal) == fold(tag) for signal in readings.signals])
    if not is_it.any():
        table.require(tag, "--failure-column")
    signals = tuple(signal for signal in readings.signals if fold(signal) != fold(tag))
    state = readings.values[:, np.argmax(is_it)]
    # A tag that never returns to zero marks moments, and must not be held as a state.
    marks = np.abs(state) > 0 if (state == 0).any() else marks
    return dataclasses.replace(readings, signals=signals, values=readings.values[:, ~is_it]), marks
