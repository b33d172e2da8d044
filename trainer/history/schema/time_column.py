"""Finds the column that holds the time, or the two that hold the date and the time of day."""

import math
import re
from collections.abc import Collection

import numpy as np

from edge.core.errors import UserError
from edge.core.wording import short_list
from trainer.history.files.table import Table
from trainer.history.parse.timestamps import TimeColumn, read_stamps, stamp_text
from trainer.history.spelling import column_names, dates
from trainer.history.spelling.column_names import find_named

_TIME_OF_DAY = re.compile(
    r"\d\d?(:\d\d[:.,\d]*|[.-]\d\d[.-]\d\d)(\s*[AP]\.? ?M\.?)?\s*(Z|[A-Z]{3,4}|[-+][\d:]+)?"
)
_NUMBER = re.compile(r"[-+]?[\d.,]+(E[-+]?\d+)?")
_EPOCH = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")


class NoTimeError(UserError):
    """The table has no time column. It may still be read as independent rows."""


def time_columns(
    table: Table, given: str | None, flag: str = "--time", skip: Collection[str] = ()
) -> tuple[str, ...]:
    shapes = {name: shape_of(table, name) for name in table.columns if name not in skip}
    if given and "," in given and not table.find(given):
        day, _, time = given.partition(",")
        return table.require(day, flag), table.require(time, flag)
    column = table.require(given, flag) if given else _likeliest(table, shapes, flag)
    shape = shapes.get(column)
    if shape not in ("day", "time of day"):
        return (column,)
    place = table.columns.index(column)
    others = [name for name, s in shapes.items() if {s, shape} == {"day", "time of day"}]
    other = min(others, key=lambda name: abs(table.columns.index(name) - place - 0.1), default=None)
    if other:
        return (column, other) if shape == "day" else (other, column)
    if shape == "time of day" and not table.settings.time_format:
        raise UserError(
            f"{table.name}: column {column!r} holds times of day with no date; add a column of "
            "dates, or give --time-format, such as --time-format %H:%M:%S"
        )
    return (column,)


def checked_stamps(table: Table, columns: tuple[str, ...], wall: bool | None) -> TimeColumn:
    """A history's stamps, if they can be read and are on the clock that the caller needs."""
    stamps, column = read_stamps(table, columns, wall), " and ".join(columns)
    kept, text = np.isfinite(stamps.written), stamp_text(table, columns)
    part = table.select("part")
    lost = (2 * np.bincount(part, kept) < np.bincount(part))[part] & ~kept
    if lost.any() and table.select(f"count({text})", f"cells WHERE part = {part[lost][0]}")[0] == 0:
        raise UserError(
            f"{table.parts[part[lost][0]]} has nothing under {column!r}; the time needs a column "
            "of the same name in every file, which --time may name"
        )
    if lost.any():
        raise UserError(
            f"{table.cite(int(np.argmax(lost)), text)} is no time, nor is most of {column!r} "
            "there; name the column with --time, or its spelling with --time-format, such as "
            "--time-format '%d.%m.%Y %H:%M'"
        )
    if wall is False and stamps.wall:
        raise UserError(
            f"column {column!r} holds dates, but the horizon is a bare number, which means a "
            "counter; give it a unit, such as --horizon 24h (or, if it does count "
            "something, give --time-format counter)"
        )
    if wall and not stamps.wall:
        raise UserError(
            f"column {column!r} holds a counter, but the horizon is in wall time; give a bare "
            "number in the column's own units, such as --horizon 30 (or, for a spreadsheet's "
            "day numbers, --time-format excel)"
        )
    table.omissions.add(~kept, "no readable time", text)
    return stamps


def shape_of(table: Table, column: str) -> str:
    """What most of its first cells are: a moment, day, time of day, epoch, number, or text."""
    cells = [cell.upper() for cell in table.sample(column)]
    # 18.05.00 might be a day, but not among the likes of 18.35.00.
    clocks = [cell for cell in cells if _TIME_OF_DAY.fullmatch(cell)]
    if 2 * len(clocks) > len(cells) and 5 * sum(map(_is_no_day, clocks)) > len(clocks):
        return "time of day"
    shapes = list(map(_shape, cells))
    if "moment" in shapes:
        shapes = ["moment" if shape == "day" else shape for shape in shapes]
    return max(sorted(set(shapes)), key=shapes.count, default="empty")


def _is_no_day(cell: str) -> bool:
    days = (dates.day_number(cell, order) for order in dates.DATE_ORDERS[: 1 if "." in cell else 3])
    return ":" in cell or all(map(math.isnan, days))


def _shape(cell: str) -> str:
    if stamp := re.fullmatch(dates.STAMP, cell):
        midnight = not stamp[6] and re.search(r"[T ]0?0:00(:00)?$", cell)
        return "moment" if stamp[2] and not midnight else "day"
    return "epoch" if _EPOCH.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _likeliest(table: Table, shapes: dict[str, str], flag: str) -> str:
    def having(*wanted: str) -> list[str]:
        return [name for name, shape in shapes.items() if shape in wanted]

    dated, plain = having("moment", "day"), table.find("time")
    if len(dated) > 1 or plain:
        # The bounds of a query, or the date of installation, are no clock.
        changing = [name for name in dated if len(set(table.sample(name))) > 1]
        dated = changing if changing or plain else dated
    moments = [name for name in dated if shapes[name] == "moment"]
    if plain and plain in shapes and not (shapes[plain] in ("number", "text") and moments):
        return plain
    if len(dated) == 1:
        return dated[0]
    if named := find_named(dated or shapes, column_names.TIME):
        return named
    if dated:
        raise UserError(
            f"{table.name} has several columns of dates ({short_list(dated)}); name one with {flag}"
        )
    for name in having("epoch"):
        if name == table.columns[0] or re.search("time|date|stamp", name.lower()):
            return name
    raise NoTimeError(
        f"{table.name} has no column of dates; give {flag} the column with the time or a counter, "
        f"by position from 1 or as one of: {short_list(table.columns, 40)}"
    )
