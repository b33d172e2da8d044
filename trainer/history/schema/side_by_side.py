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
    time: list[str]  # one column, or a date and a time of day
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
    stamps = [" || ' ' || ".join(map(table.written, series.time)) for series in found]
    names = {
        column: series.label if _is_only_a_value(series, column, known) else column
        for series in found
        for column in series.values
    }
    if len(set(map(fold, names.values()))) < len(names):
        names = {column: column for column in names}
    differ = (f"({stamps[0]}) IS DISTINCT FROM ({stamp})" for stamp in stamps)
    disagree = table.db.sql(f"FROM cells WHERE {' OR '.join(differ)} LIMIT 1").fetchall()
    quality = "its quality" if any(series.quality for series in found) else None
    if not (disagree or quality):
        table.rename({name: None for series in found[1:] for name in series.time} | names)
        return first[0], None
    long = LongColumns("each title", "its column", "its unit", quality)
    blocks = [
        {
            first[0]: stamp,
            long.tag: literal(names[column]),
            long.value: table.written(column),
            "its unit": literal(table.units.get(column, "")),
        }
        | ({quality: table.written(series.quality) if series.quality else "''"} if quality else {})
        for series, stamp in zip(found, stamps, strict=True)
        for column in series.values
    ]
    used = {name for series in found for name in (*series.time, series.quality, *series.values)}
    table.stack(blocks, long.value, [name for name in table.columns if name not in used])
    return first[0], long


def _series(table: Table, ignored: Collection[str]) -> list[_Trend]:
    """The times, each with the numeric columns to its right. Their titles must differ only in what
    they share with the next, so that a date of last service is none of them."""
    columns = [name for name in table.columns if name not in ignored]
    kinds = zip(table.columns, table.parts[0].layout.kinds, strict=False)
    dated = {name for name, kind in kinds if kind == "date"} | table.unnamed
    timed = [name for name in columns[:-1] if name in dated or _TIME_WORD.search(bare(name))]
    if len(timed) < 2:
        return []
    shapes = {name: shape_of(table, name) for name in timed}
    alike: dict[tuple[str, int], list[tuple[int, int, str]]] = {}
    for name, shape in shapes.items():
        place = columns.index(name)
        width = 1 + ((shape, shapes.get(columns[place + 1])) == ("day", "time of day"))
        shared = set(words_of(value := columns[place + width]))
        rest = bare("".join(w for w in words_of(name) if w not in shared and not w.isdigit()))
        usual = shape in ("moment", "epoch") and rest in ("", *column_names.TIME)
        second = (shapes.get(columns[place - 1]), shape) == ("day", "time of day")
        if not second and (shape in ("moment", "day", "epoch") or rest in column_names.TIME):
            key = shape if usual else rest, width
            alike.setdefault(key, []).append((place, width, _common_start(name, value)))
    starts = max(alike.values(), key=len, default=[])
    stops = [*(start for start, _, _ in starts[1:]), len(columns)]
    found = []
    for (start, width, label), stop in zip(starts, stops, strict=False):
        own = columns[start + width : stop]
        quality = next((name for name in own[1:] if column_names.is_quality_name(name)), None)
        values = [name for name in own if name != quality and table.is_numeric(name)]
        if values:
            found.append(_Trend(columns[start : start + width], values, quality, label))
        elif not own:  # such as a start and an end
            return []
    return found if len(found) > 1 else []


def _common_start(time: str, value: str) -> str:
    if re.fullmatch(rf"{re.escape(time)} \(\d+\)", value):  # one title over both
        return time
    cuts = [cut.start() for cut in re.finditer(r"[\s._:/\\-]+", value)]
    return max(
        (value[:cut] for cut in cuts if time.startswith(value[: cut + 1])), key=len, default=""
    )


def _is_only_a_value(series: _Trend, column: str, known: Collection[str]) -> bool:
    """`temperature ValueY` beside `temperature Time` is the signal `temperature`."""
    rest = column.removeprefix(series.label)
    plain = is_value_name(rest) or bare(rest) in ("y", "")
    return bool(series.label) and len(series.values) == 1 and plain and fold(column) not in known
