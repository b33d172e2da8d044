"""Reads a time column, or a date and a time column, as epoch seconds or a counter."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

import duckdb
import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Clock
from edge.core.errors import UserError
from trainer.history.files.sql import literal
from trainer.history.files.table import Table
from trainer.history.spelling import dates
from trainer.history.spelling.column_names import bare
from trainer.history.spelling.dates import DAY_S, read_days

_FIRST_LIKELY_EPOCH = 6e8  # 1989
_SERIAL_1970 = 25_569  # spreadsheets count days from 1899
_LIKELY_SERIALS = 32_874, 54_789  # 1990 to 2050
_YEARS_S = -5e9, 1e11
_ISO = r"\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?"
_ISO_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_RUNNING_TIME = r"(run|running|up|operating|elapsed|life)time|hours"
_STEP_S = 900  # clocks change on a quarter of an hour

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class TimeColumn:
    written: Floats  # epoch seconds or the counter; NaN where unreadable
    wall: bool
    local: Flags | None = None  # rows that name no zone, and are held as if it were UTC
    whole_day: Flags | None = None  # rows that give a date alone
    titles: str = ""  # which may name a zone

    def take(self, rows: Ints) -> TimeColumn:
        local = None if self.local is None else self.local[rows]
        return TimeColumn(self.written[rows], self.wall, local, titles=self.titles)

    def in_zone(self, zone: tzinfo, series: Ints | None = None, shift_s: float = 0) -> Floats:
        """The times, with the stamps that name no zone taken as local to `zone`, unless the
        column's title names another."""
        zone = dates.zone_in_title(self.titles, zone)
        time = self.written + shift_s
        if self.local is not None and (rows := self.local & np.isfinite(time)).any():
            series = None if series is None else series[rows]
            time[rows], skipped = to_instants(time[rows], zone, series)
            if skipped.any() and series is not None:
                log.warning(
                    "%d stamps fall in an hour that clocks in %s skip; is the timezone right?",
                    *(skipped.sum(), zone),
                )
        return np.round(time * 1e6) / 1e6 if self.wall else time


def stamp_text(table: Table, columns: Sequence[str]) -> str:
    """SQL for the stamp as written."""
    if len(columns) == 1:
        return table.text(columns[0])
    day, time = map(table.text, columns)
    # A spreadsheet may pad the date with a midnight.
    return f"concat_ws(' ', regexp_replace({day}, '[T ]0?0:00(:00)?$', ''), {time})"


def read_stamps(table: Table, columns: Sequence[str], wall: bool | None = None) -> TimeColumn:
    """`wall` is the clock that the caller expects, which settles what numbers stand for."""
    stamps = _read_cells(table, columns, wall)
    return replace(stamps, titles=_titles(table, columns))


def named_zone(table: Table, columns: Sequence[str]) -> tzinfo:
    """The offset of the last stamp, or else the zone in the column's title, or else UTC."""
    text = f"upper(trim({stamp_text(table, columns)}))"
    last = table.select(f"coalesce({text}, '')", f"cells WHERE rowid = {len(table) - 1}")
    stamp = re.fullmatch(dates.STAMP, "".join(last))
    if stamp and 0 < abs(seconds := dates.offset_s(stamp.groups("")[-1])) < DAY_S:
        return timezone(timedelta(seconds=seconds))
    return dates.zone_in_title(_titles(table, columns), UTC)


def _titles(table: Table, columns: Sequence[str]) -> str:
    return " ".join(f"{name} {table.units.get(name, '')}" for name in columns)


def _read_cells(table: Table, columns: Sequence[str], wall: bool | None) -> TimeColumn:
    text, pattern = stamp_text(table, columns), table.settings.time_format
    if pattern and pattern not in ("excel", "counter"):
        return _parse_with_format(table, text, pattern)
    cells = [] if pattern else table.sample(columns[0])
    if sum(bool(re.fullmatch(dates.COMPACT, cell)) for cell in cells) > 0.9 * len(cells):
        spelt = rf"regexp_replace({text}, '^{dates.COMPACT}$', '\1-\2-\3 \4:\5:\6\7')"
        return _parse_dates(table, f"rtrim(replace({spelt}, ':Z', 'Z'), ': ')")
    if len(columns) > 1 or 2 * sum(map(dates.looks_dated, cells)) > len(cells):
        return _parse_dates(table, text)
    numbers, _ = table.as_written(columns[0])
    known = np.isfinite(numbers)
    if not known.any():
        return _parse_dates(table, text)
    if pattern == "counter":
        return TimeColumn(Clock(False).from_numbers(numbers), False)
    if pattern == "excel" or (wall is not False and _are_serials(columns[0], numbers[known], wall)):
        log.info(
            "%s is read as a spreadsheet's day numbers; else give --time-format counter", *columns
        )
        # A day number is exact to a millisecond at best, and is often saved with fewer digits.
        seconds = np.round((numbers - _SERIAL_1970) * DAY_S, 1)
        return TimeColumn(_in_range(seconds), True, known, numbers % 1 == 0)
    counts = wall is False and not re.search("time|date|stamp|epoch|^ts$", bare(columns[0]))
    clock = Clock(bool(np.median(numbers[known]) >= _FIRST_LIKELY_EPOCH) and not counts)
    if clock.wall:
        numbers[numbers < _FIRST_LIKELY_EPOCH / 2] = np.nan
    return TimeColumn(clock.from_numbers(numbers), clock.wall)


def _are_serials(column: str, numbers: Floats, wall: bool | None) -> bool:
    low, high = np.quantile(numbers, [0.01, 0.99])
    if not _LIKELY_SERIALS[0] < low <= high < _LIKELY_SERIALS[1]:
        return False
    name = bare(column)
    if re.search(_RUNNING_TIME, name):
        return False
    if "date" in name or "stamp" in name:
        return True
    hints = re.search("time|zeit|start|begin|end|finish", name), (numbers % 1).any(), wall
    return sum(map(bool, hints)) > 1


def _parse_with_format(table: Table, text: str, pattern: str) -> TimeColumn:
    zoned, timed = "%z" in pattern.lower(), any(f"%{code}" in pattern for code in "HIcXT-")
    try:
        seconds = table.select(f"coalesce(epoch(try_strptime({text}, {literal(pattern)})), 'nan')")
    except duckdb.Error as error:
        raise UserError(f"--time-format is {pattern!r}: {error}") from None
    rows = len(seconds)
    return TimeColumn(_in_range(seconds), True, np.full(rows, not zoned), np.full(rows, not timed))


def _parse_dates(table: Table, text: str) -> TimeColumn:
    """Nearly all large files are ISO 8601, which DuckDB reads. Other rows take the slow path."""

    def iso(pattern: str, kind: str) -> Any:
        cast = f"if(regexp_full_match(text, '{pattern}'), epoch(try_cast(text AS {kind})), NULL)"
        return table.select(f"coalesce({cast}, 'nan')", f"(SELECT {text} AS text FROM cells)")

    seconds = iso(_ISO + _ISO_ZONE, "TIMESTAMPTZ")
    local, whole_day = np.isnan(seconds), np.zeros(len(seconds), bool)
    if local.any():
        np.fmax(seconds, iso(_ISO, "TIMESTAMP"), out=seconds)
    if (rest := np.isnan(seconds)).any():
        rows = np.flatnonzero(rest)
        seconds[rows], local[rows], whole_day[rows] = _parse_spelled(table, text, rows)
    return TimeColumn(_in_range(seconds), True, local, whole_day)


def _parse_spelled(table: Table, text: str, rows: Ints) -> tuple[Floats, Flags, Flags]:
    """Reads any spelling: the seconds, the rows with no zone, and those with no time."""
    where = "WHERE rowid IN (FROM chosen) ORDER BY rowid" if len(rows) < len(table) else ""
    table.db.register("chosen", {"row": rows})
    table.db.execute(rf"""
        CREATE OR REPLACE TABLE stamps AS
        SELECT cut.day AS day, cut.zone AS zone,
            CASE WHEN cut.hour = '' THEN -1
                WHEN cut.hour::INT <= if(cut.half = '', 24, 12) AND cut.minute::INT < 60 THEN
                    3600 * if(cut.half = '', cut.hour::INT, cut.hour::INT % 12)
                    + if(cut.half = 'P', 43200, 0) + 60 * cut.minute::INT
                    + coalesce(try_cast(translate(cut.second, ',:', '..') AS DOUBLE), 0)
            END AS seconds
        FROM (
            SELECT regexp_extract(
                upper(regexp_replace({text}, '[\s\x{{a0}}\x{{202f}}]+', ' ', 'g')),
                '^{dates.STAMP}$', ['day', 'hour', 'minute', 'second', 'half', 'zone']) AS cut
            FROM cells {where})""")
    table.db.unregister("chosen")
    seconds = table.select("coalesce(seconds, 'nan')", "stamps")
    whole_day = seconds < 0
    seconds[whole_day] = 0

    parts, order = table.select("part")[rows], table.settings.date_order
    days = read_days(
        *table.distinct("day", "stamps"), seconds, parts, order, lambda n: table.cite(rows[n], text)
    )
    zones, zone = table.distinct("zone", "stamps")
    table.db.execute("DROP TABLE stamps")
    seconds += days * DAY_S - np.array(list(map(dates.offset_s, zones)))[zone]
    return seconds, np.array([not z for z in zones])[zone], whole_day


def _in_range(seconds: Floats) -> Floats:
    seconds[~((seconds > _YEARS_S[0]) & (seconds < _YEARS_S[1]))] = np.nan
    return seconds


def to_instants(local: Floats, zone: tzinfo, series: Ints | None = None) -> tuple[Floats, Flags]:
    """Local times as epoch seconds, and the rows in an hour that daylight saving skips. The order
    of a series' rows settles an hour that happens twice; with no series, the first is taken."""
    if isinstance(zone, timezone) or not len(local):
        return local - (zone.utcoffset(None) or timedelta()).total_seconds(), np.zeros(
            len(local), bool
        )
    steps = np.unique(local // _STEP_S)
    moments = [datetime.fromtimestamp(s * _STEP_S, UTC).replace(tzinfo=zone) for s in steps]
    instants = np.array([[m.replace(fold=fold).timestamp() for m in moments] for fold in (0, 1)])
    first, second = steps * _STEP_S - instants  # the offsets, which differ where clocks change
    step = np.searchsorted(steps, local // _STEP_S)
    time = local - first[step]
    twice = np.flatnonzero((first > second)[step])
    if series is not None and len(twice):
        gaps: Floats = np.diff(local[series == series[0]])
        newest_first = np.count_nonzero(gaps < 0) > np.count_nonzero(gaps > 0)
        month: Floats = local[twice] // (30 * DAY_S)
        nights = series[twice] + 1j * month
        order = np.argsort(nights, kind="stable")
        for rows in np.split(twice[order], np.flatnonzero(np.diff(nights[order])) + 1):
            rows = rows[::-1] if newest_first else rows
            again = rows[_in_repeated_hour(local[rows])]
            time[again] = local[again] - second[step[again]]
    return time, (first < second)[step]


def _in_repeated_hour(local: Floats) -> Flags:
    falls = np.diff(local, prepend=local[0]) < 0
    if falls.sum() == 1:
        return np.cumsum(falls) > 0
    # Hourly rows, or rows sorted by local time: a stamp seen before is the later one.
    again = np.ones(len(local), bool)
    again[np.unique(local, return_index=True)[1]] = False
    return again
