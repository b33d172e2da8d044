"""Reads a trend export in which each signal has a time column of its own."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from trainer.history.files.sql import literal
from trainer.history.files.table import Table
from trainer.history.schema.long_shape import LongColumns
from trainer.history.schema.time_column import shape_of
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import bare, fold, is_value_name, words_of

_TIME_WORD = re.compile(r"time|date|stamp|zeit|^ts?\d|^x\d?$")


@dataclass(frozen=True, slots=True)
class _Trend:
    time: str
    values: list[str]
    quality: str | None
    label: str  # what its titles have in common, such as the tag


def join_side_by_side(
    table: Table, ignored: Collection[str], known: Collection[str]
) -> tuple[str, LongColumns | None] | None:
    """Leaves the table one time column, and returns it, or None if it had no others. Where the
    stamps differ the table is made long. `known` signals, folded, keep their names."""
    found = _series(table, ignored)
    if not found:
        return None
    first = found[0].time
    names = {
        column: series.label if _is_only_a_value(series, column, known) else column
        for series in found
        for column in series.values
    }
    if len(set(map(fold, names.values()))) < len(names):
        names = {column: column for column in names}
    differ = (f"{table.written(first)} IS DISTINCT FROM {table.written(s.time)}" for s in found)
    disagree = table.db.sql(f"FROM cells WHERE {' OR '.join(differ)} LIMIT 1").fetchall()
    if not (disagree or any(series.quality for series in found)):
        table.rename({series.time: None for series in found[1:]} | names)
        return first, None
    long = LongColumns("each title", "its column", "its unit", "its quality")
    blocks = [
        {
            first: table.written(series.time),
            long.tag: literal(names[column]),
            long.value: table.written(column),
            "its unit": literal(table.units.get(column, "")),
            "its quality": table.written(series.quality) if series.quality else "''",
        }
        for series in found
        for column in series.values
    ]
    used = {name for series in found for name in (series.time, series.quality, *series.values)}
    table.stack(blocks, long.value, [name for name in table.columns if name not in used])
    return first, long


def _series(table: Table, ignored: Collection[str]) -> list[_Trend]:
    """The time columns, each with the numeric columns to its right. Their titles must differ only
    in what they share with the next, so that a date of last service is none of them."""
    columns = [name for name in table.columns if name not in ignored]
    timed = [
        place
        for place, name in enumerate(columns[:-1])
        if name in table.unnamed or _TIME_WORD.search(bare(name))
    ]
    if len(timed) < 2:
        return []
    by_rest: dict[str, list[tuple[int, str]]] = {}
    for place in timed:
        name, shared = columns[place], set(words_of(columns[place + 1]))
        own = [word for word in words_of(name) if word not in shared and not word.isdigit()]
        rest = bare("".join(own))
        if shape_of(table, name) in ("moment", "day", "epoch") or rest in column_names.TIME:
            by_rest.setdefault(rest, []).append((place, _common_start(name, columns[place + 1])))
    starts = max(by_rest.values(), key=len, default=[])
    found = []
    for (start, label), (stop, _) in zip(starts, [*starts[1:], (len(columns), "")], strict=False):
        own = columns[start + 1 : stop]
        quality = next((name for name in own[1:] if column_names.is_quality_name(name)), None)
        values = [name for name in own if name != quality and table.is_numeric(name)]
        if values:
            found.append(_Trend(columns[start], values, quality, label))
        elif not own:  # such as a start and an end
            return []
    return found if len(found) > 1 else []


def _common_start(time: str, value: str) -> str:
    cuts = [cut.start() for cut in re.finditer(r"[\s._:/\\-]+", value)]
    return max(
        (value[:cut] for cut in cuts if time.startswith(value[: cut + 1])), key=len, default=""
    )


def _is_only_a_value(series: _Trend, column: str, known: Collection[str]) -> bool:
    """`temperature ValueY` beside `temperature Time` is the signal `temperature`."""
    rest = column.removeprefix(series.label)
    plain = is_value_name(rest) or bare(rest) == "y"
    return bool(series.label) and len(series.values) == 1 and plain and fold(column) not in known
