"""Reads a maintenance system's event list, mapping its columns and words to our events."""

import json
import logging
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge.config.config import Config
from edge.config.history import EventList
from edge.config.section import several
from edge.core.arrays import Flags, Floats
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.events import COMMANDS, parse_event
from edge.core.wording import counted, short_list
from edge.model.manifest import Columns
from trainer.history.asset_ids import AssetIds
from trainer.history.event_words import KindWords, UnmappedError, fits
from trainer.history.files.staging import events_fit
from trainer.history.files.table import Table
from trainer.history.history import History
from trainer.history.parse.timestamps import read_stamps, stamp_text
from trainer.history.schema.time_column import time_columns
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import bare, find_named, fold
from trainer.history.spelling.dates import DAY_S

FIELD_NAMES = {
    "kind": (*column_names.KIND, "type"),
    "id": ("id",),
    "end": ("end", "endtime", "enddate"),
    "fault_found": ("faultfound",),
    "note": ("note", "notes", "description", "comment", "comments"),
    "alert": ("alert",),
    "mode": ("mode", "failuremode", "faultmode"),
    "by": ("by", "reportedby", "doneby", "performedby", "completedby", "technician"),
}
CANCELLED = (
    *("*cancel*", "can", "canc", "cncl", "void*", "reject*", "deleted", "duplicate"),
    *("storn*", "abgebrochen", "annul*", "anula*", "geannuleerd"),
)
_COMMAND_FIELDS = ("kind", "time", "id", "alert", "until", "to", "note", "by")
_STATUS_NAMES = ("status", "orderstatus", "workorderstatus", "wostatus", "systemstatus", "state")
_STATUS_WORD = re.compile("status|statut|estado|stato|state$")
_YES_OR_NO = {"": ""} | dict.fromkeys(("true", "yes", "y", "1", "1.0"), "true")
_YES_OR_NO |= dict.fromkeys(("false", "no", "n", "0", "0.0"), "false")
_INSTANT_S = 1e-6
_NEVER_S = 3650 * DAY_S  # an end this far off, such as in 2099, stands for none

log = logging.getLogger("forewarn")

EventRow = tuple[str, dict[str, str]]


def open_events(path: Path, config: Config) -> Table:
    history, listed = config.history, config.history.events
    settings = replace(
        history,
        encoding=listed.encoding or history.encoding,
        sheet=listed.sheet,
        date_order=listed.date_order or history.date_order,
        time_format=listed.time_format,
    )
    return Table([path], settings, events_fit)


def read_event_rows(paths: Sequence[Path], config: Config) -> list[EventRow]:
    """Each row's machine and fields, to send. As in training, a bad cell costs only itself, or its
    row if it is the machine, time or kind, and is reported."""
    found, tables = [], [open_events(path, config) for path in dict.fromkeys(paths)]
    for table in tables:
        rows, invalid = _command_rows(table) or event_rows(table, tables, config), []
        for row, (machine, fields) in rows.items():
            try:
                parse_event(machine, fields, Clock(wall=True))
                found.append((machine, fields))
            except ValueError as error:
                invalid.append((row, "not a valid event", str(error)))
        table.omit(invalid)
        if table.omissions.warn() and len(rows) == len(invalid):
            raise UserError(f"{table.name} has no event that can be sent")
    return found


def _command_rows(table: Table) -> dict[int, EventRow]:
    """A list of nothing but commands, such as `retire`. Its columns are the events' own fields."""
    machines, kinds = (table.texts(table.find(name)) for name in ("machine", "kind"))
    if not (all(machines) and all(fold(kind) in COMMANDS for kind in kinds)):
        return {}
    cells = {field: table.texts(table.find(field)) for field in _COMMAND_FIELDS}
    return {
        row: (machine, {field: texts[row] for field, texts in cells.items() if texts[row]})
        for row, machine in enumerate(machines)
    }


def for_one_list(listed: EventList, table: Table, tables: Sequence[Table]) -> EventList:
    """Less the columns that only others of the `tables` have. One that none has is a mistake."""

    def ours(name: str) -> bool:
        name = name if any(other.find(name) for other in tables) else name.partition(",")[0]
        return bool(table.find(name)) or not any(other.find(name) for other in tables)

    single = (field for field in ("machine", "time", *FIELD_NAMES) if field != "kind")
    return replace(
        listed,
        **{field: None for field in single if not ours(getattr(listed, field) or "")},
        kind=tuple(filter(ours, several(listed.kind or ()))),
        keep={name: words for name, words in listed.keep.items() if ours(name)},
        drop={name: words for name, words in listed.drop.items() if ours(name)},
    )


def status_column(table: Table) -> str | None:
    """Of several, the one that says that orders were cancelled."""
    usual = find_named(table.columns, _STATUS_NAMES)
    found = [n for n in (usual, *table.columns) if n and _STATUS_WORD.search(bare(n))]
    cancelling = (n for n in found if any(fits(text, CANCELLED) for text in set(table.texts(n))))
    return next(cancelling, found[0] if found else None)


def wanted_rows(table: Table, listed: EventList, report: bool = True) -> Flags:
    """Those that `keep` and `drop` leave. Cancelled orders go, unless either names the status."""
    rules = [
        (table.require(name, f"{key} in [history.events]"), several(words), key == "keep")
        for key, by_column in {"keep": listed.keep, "drop": listed.drop}.items()
        for name, words in by_column.items()
    ]
    if (status := status_column(table)) and status not in (column for column, _, _ in rules):
        rules.append((status, CANCELLED, False))
    wanted = np.ones(len(table), bool)
    for column, words, keep in rules if len(table) else ():
        texts, codes = table.categories(column)
        dropped = wanted & np.array([fits(text, words) != keep for text in texts])[codes]
        if report and dropped.any():
            which = short_list((repr(texts[code]) for code in np.unique(codes[dropped])), 5)
            log.info("%s dropped for %s %s", counted(int(dropped.sum()), "event"), column, which)
        wanted &= ~dropped
    if report and len(table) and not wanted.any():
        log.warning("no row of %s is left; see keep and drop in [history.events]", table.name)
    return wanted


def event_rows(
    table: Table, tables: Sequence[Table], config: Config, history: History | None = None
) -> dict[int, EventRow]:
    """Each usable row's machine and fields, by its index in this one of the `tables`. The list may
    use the `history`'s column names, and needs no machine column if that has only one machine."""
    shared, wall = (history.columns, history.clock.wall) if history else (None, None)
    only_machine = history.readings.names[0] if history and len(history.readings.names) == 1 else ""
    listed = for_one_list(config.history.events, table, tables)
    kinds = [table.require(name, "kind in [history.events]") for name in several(listed.kind or ())]
    kinds = kinds or list(filter(None, [find_named(table.columns, FIELD_NAMES["kind"])]))
    found = {f: _column(table, listed, f, usual) for f, usual in FIELD_NAMES.items() if f != "kind"}
    found["of"] = table.find("of")
    machine = _column(table, listed, "machine", column_names.MACHINE)
    if shared and shared.counter:
        table.settings = replace(table.settings, time_format="counter")
    if not (shared and any(part.layout.header_line for part in table.parts)):
        shared = Columns()
    machine = machine or table.find(shared.machine or "")
    lacks = {"machine": machine or only_machine, "kind": kinds or listed.default_kind}
    if field := next((field for field, there in lacks.items() if not there), None):
        raise UnmappedError(
            f"{table.name} has no column for the {field}; in the config, under [history.events], "
            f"set {field} to one of: {short_list(table.columns, 40)}"
            + ' (or set default_kind = "failure")'
            * (field == "kind")
        )
    skip = [name for name in (machine, *kinds, *found.values()) if name]
    counter = table.find(shared.time or "") if wall is False else None
    start = find_named(table.columns, (*column_names.TIME, "start", "startdate", "starttime"))
    start = start if start and bare(start).startswith("start") else None
    given = listed.time or counter or start
    try:
        time = time_columns(table, given, "time in [history.events]", skip)
    except UserError as error:
        raise (UserError if given else UnmappedError)(str(error)) from None
    taken = {"machine": machine, "time": " and ".join(time), "kind": " or ".join(kinds), **found}
    roles = (name if name == role else f"{name} as {role}" for role, name in taken.items() if name)
    log.info("the event list's columns: %s", ", ".join(roles))
    if not len(table):
        return {}

    cells = {field: table.texts(name) for field, name in found.items()}
    cells["kind"] = _kinds(table, kinds, wanted_rows(table, listed), listed)
    machine_of = cache(AssetIds(config.history).machine_of)
    machines = (
        list(map(machine_of, table.texts(machine))) if machine else [only_machine] * len(table)
    )
    end = [name for name in [found["end"]] if name and table.filled(name)]
    if end and len(time) == 2:
        end = list(time_columns(table, end[0], skip=time))
    first, last, wall = _first_and_last(table, list(time), config, wall)
    if np.isnan(first).all() and table.filled(time[0]):
        raise UserError(
            f"{table.cite(0, stamp_text(table, time))} is no time, nor is any other; in the "
            "config, under [history.events], set time to its column or time_format to its spelling"
        )
    until = _first_and_last(table, end, config, wall)[1] if end else np.full(len(table), np.nan)
    if wall:
        until = np.where(until - first > _NEVER_S, np.nan, until)
    unread, early = np.not_equal(cells["end"], "") & np.isnan(until), until < first
    until = np.where(until >= first, until, np.where(last > first, last, np.nan))
    for field, times in {"time": first, "end": until}.items():
        cells[field] = ["" if np.isnan(t) else str(Clock(wall).show(t)) for t in times.tolist()]
    answers = [_YES_OR_NO.get(fold(text)) for text in cells["fault_found"]]
    cells["fault_found"] = [answer or "" for answer in answers]
    kind = np.array(cells["kind"])
    kept = kind != "ignore"
    for bad, reason, text in [
        (np.equal(machines, ""), "no machine", "NULL"),
        (kind == "", "no kind", "NULL"),
        (np.isnan(first) & (kind != "withdraw"), "no readable time", stamp_text(table, time)),
    ]:
        table.omissions.add(bad & kept, reason, text)
        kept &= ~bad
    # A doubtful detail costs only its cell: the failure happened all the same.
    for bad, reason, column in [
        (unread, "no readable time", found["end"]),
        (early, "the end is before the start", found["end"]),
        (np.array([a is None for a in answers]), "neither yes nor no", found["fault_found"]),
    ]:
        if column:
            table.omissions.add(bad & kept, reason, table.text(column), column)
    return {
        row: (machines[row], {field: texts[row] for field, texts in cells.items() if texts[row]})
        for row in np.flatnonzero(kept).tolist()
    }


def _column(table: Table, listed: EventList, field: str, usual: tuple[str, ...]) -> str | None:
    if given := getattr(listed, field):
        return table.require(given, f"{field} in [history.events]")
    return find_named(table.columns, usual)


def _kinds(table: Table, columns: list[str], wanted: Flags, listed: EventList) -> list[str]:
    """Each row's kind; `ignore` if it is not wanted, and empty if it names none."""
    kind_of = cache(KindWords(listed).kind_of)
    rows = list(zip(*map(table.texts, columns or [""]), strict=True))
    kinds = [
        next(filter(None, map(kind_of, words)), listed.default_kind or "") if keep else "ignore"
        for words, keep in zip(rows, wanted.tolist(), strict=True)
    ]
    # To guess that a word means no failure would teach the model that the machine was healthy.
    if unknown := [row for row, words in enumerate(rows) if any(words) and not kinds[row]]:
        written = [next(filter(None, reversed(rows[row]))) for row in unknown]
        raise UnmappedError(
            f"{table.place(unknown[0])}: not a kind of event: "
            f"{short_list(dict.fromkeys(map(repr, written)))}; in the config, under "
            "[history.events], list each word as a failure, repair, inspection, service or ignore, "
            f"such as failure = {json.dumps(written[:1], ensure_ascii=False)} (`forewarn inspect "
            "--events` drafts that table)"
        )
    if ignored := kinds.count("ignore") - int((~wanted).sum()):
        log.info("%d events are of a kind that the config ignores", ignored)
    return kinds


def _first_and_last(
    table: Table, columns: list[str], config: Config, wall: bool | None
) -> tuple[Floats, Floats, bool]:
    """Each stamp's first and last instant, and whether they are wall time. A date alone takes in
    that whole day: downtime starts after an event's time, and runs up to and including its end."""
    stamps = read_stamps(table, columns, wall)
    first = last = stamps.in_zone(config.zone)
    if stamps.whole_day is not None:
        midnight = stamps.in_zone(config.zone, shift_s=DAY_S)
        first, last = (np.where(stamps.whole_day, t - _INSTANT_S, first) for t in (first, midnight))
    # A spreadsheet or a database shows an empty date as 1900-01-01, or earlier.
    empty = stamps.wall & (first < -_NEVER_S)
    return np.where(empty, np.nan, first), np.where(empty, np.nan, last), stamps.wall
