"""Finds the machine column, tells a long table from a wide one, and refuses a file that holds
several tables."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from edge.core.wording import short_list
from trainer.history.files.sql import literal
from trainer.history.files.table import Table
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import bare, find_named, fold

_MANY_REPEATS = 0.2
_PLAIN = r"value|^(column\d+|avg|average|mean|data|result|state|measurement)$"
_EQUIPMENT = re.compile(
    r"(pump|motor|engine|bearing|turbine|compressor|fan|unit)(id|no|nr|number|name)?"
)
_MOST_HEADERS = 1000

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class LongColumns:
    """The columns of a long table, which has a row for each time, tag and value."""

    tag: str
    value: str
    unit: str | None
    quality: str | None


def long_layout(
    table: Table, free: list[str], time: Floats, known: Collection[str]
) -> LongColumns | None:
    """`free` columns have no role yet. `known` are the signals and tags expected, folded."""
    settings = table.settings
    tag = settings.tag and table.require(settings.tag, "--tag")
    value = settings.value and table.require(settings.value, "--value")
    unit, quality = find_named(free, column_names.UNIT), find_named(free, column_names.QUALITY)
    rest = [name for name in free if name not in (tag, value, unit, quality) and table.sample(name)]
    numeric = [name for name in rest if table.is_numeric(name)]
    texts = [name for name in rest if name not in numeric]
    value = value or find_named(numeric, column_names.VALUE)
    tag = tag or next((t for t in texts if any(fold(c) in known for c in table.sample(t))), "")
    lone = numeric[0] if len(numeric) == 1 else None
    tag = tag or find_named(rest if value else texts, column_names.TAG)
    # A column named for what it measures, such as `temperature`, holds one signal only.
    plain = lone and (value or re.search(_PLAIN, bare(lone)))
    if not tag and (value or plain):
        tag = find_named(rest, column_names.TAG_OR_MACHINE)
    if not tag and (settings.value or plain):
        tag = next((name for name in texts if _alternates(table, name, time)), None)
    value = value or lone
    if tag and value:
        return LongColumns(tag, value, unit, quality)
    if settings.tag or settings.value:
        raise UserError(f"give both --tag and --value, from: {short_list(table.columns, 40)}")
    return None


def tag_quality(table: Table, free: list[str], signals: Sequence[str]) -> str | None:
    """The quality column in an export of one tag: time, value and quality."""
    quality = find_named(free, ("quality", "opcquality"))
    others = [name for name in signals if name != quality]
    if len(others) != 1 or not quality:
        return None
    is_quality = find_named(others, column_names.VALUE) or not table.is_numeric(quality)
    return quality if is_quality else None


def machine_column(table: Table, free: list[str], time: Floats, series: Ints) -> str | None:
    """Guesses the machine column: the one that explains why stamps repeat within a series, or
    else one that plainly lists equipment."""
    repeats = _repeats(time, series)
    if repeats < _MANY_REPEATS:
        return next((column for column in free if _lists_equipment(table, column)), None)
    most = int(np.unique(time[np.isfinite(time)], return_counts=True)[1].max())
    found = {}
    for column in free:
        numeric = table.is_numeric(column)
        limit = min(2 * most if numeric else len(time), len(time) // 2)
        if table.select(f"count(DISTINCT {table.text(column)})")[0] <= limit:
            ids, codes = table.categories(column)
            if _repeats(time, series * len(ids) + codes) < repeats / 10:
                found[column] = numeric
    texts = [column for column, numeric in found.items() if not numeric]
    named = [column for column in found if _EQUIPMENT.fullmatch(bare(column))]
    for likely in (texts, named):
        if len(likely) == 1:
            return likely[0]
    if found:
        raise UserError(
            f"{table.name}: {repeats:.0%} of the stamps repeat, as if of several machines; give "
            f"{' or '.join(f'--machine {column!r}' for column in found)}, or, if it is all one "
            "machine, --machine-name NAME"
        )
    log.warning("%.0f%% of the stamps repeat; for several machines give --machine", 100 * repeats)
    return None


def _lists_equipment(table: Table, column: str) -> bool:
    """`pump_id`, or `pump` over P1 and P2; but not over Running and Stopped, or over a speed."""
    if not ((name := _EQUIPMENT.fullmatch(bare(column))) and (ids := table.sample(column))):
        return False
    numbered = all(re.fullmatch(r"\D.*\d\w?", text) for text in ids)
    return bool(name[2]) or (numbered and name[1] != "unit" and not table.is_numeric(column))


def _repeats(time: Floats, series: Ints) -> float:
    order = np.lexsort((time, series))
    return float(((np.diff(time[order]) == 0) & (np.diff(series[order]) == 0)).sum() / len(time))


def _alternates(table: Table, column: str, time: Floats) -> bool:
    """Tags alternate from row to row in time order, whereas a state or a remark stays."""
    tags, codes = table.categories(column)
    if not 1 < len(tags) <= len(time) // 2 or table.filled(column) < 0.9 * len(time):
        return False
    return bool((np.diff(codes[np.lexsort((codes, time))]) != 0).mean() > _MANY_REPEATS)


def check_not_stacked(table: Table, time: str) -> None:
    """Refuses a second header with other names, as a logger that restarts may write."""
    names = ", ".join(literal(name.lower()) for name in table.columns)
    again = table.db.sql(f"""
        SELECT rowid, {", ".join(map(table.text, table.columns))} FROM cells
        WHERE lower({table.text(time)}) IN ({names}) LIMIT {_MOST_HEADERS}""")
    for row, *titles in again.fetchall():
        if fold(time) not in (fold(title or "") for title in titles):
            continue
        for name, title in zip(table.columns, titles, strict=True):
            if title and fold(" ".join(title.split())) not in fold(name):
                raise UserError(
                    f"{table.place(row)} is a second header, with {title!r} where the first has "
                    f"{name!r}; split the file there, and give both parts"
                )


def check_not_side_by_side(table: Table, time: str, ignored: Collection[str]) -> None:
    """Refuses a time column for each signal, as some trend exports have."""
    for other in table.columns[table.columns.index(time) + 2 : -1]:
        if other in ignored or bare(other).rstrip("0123456789") != bare(time).rstrip("0123456789"):
            continue
        differ = table.select(f"coalesce(({table.text(time)}) <> ({table.text(other)}), false)")
        before = table.columns[table.columns.index(other) - 1]
        if differ.any() and table.is_numeric(before) and not table.is_numeric(other):
            raise UserError(
                f"{table.place(int(differ.argmax()))}: {time!r} and {other!r} differ, as if each "
                "signal had stamps of its own; export one time column, or a row for each time, "
                f"tag and value (or give --ignore {other!r} to use {time!r} for all)"
            )
