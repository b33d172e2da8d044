"""Tells a long table, with a row for each time, tag and value, by its names or else its shape."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from edge.core.wording import short_list
from trainer.history.files.table import Table
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import (
    bare,
    find_named,
    fold,
    is_quality_name,
    is_value_name,
    names_a_quantity,
    names_equipment,
)
from trainer.history.spelling.unit_names import is_known_unit, unit_in_title

_ALTERNATING = 0.2
_SAMPLED_ROWS = 3000
_MOST_CODES = 8
_MOST_NUMERIC = 4  # columns, in a long table whose tags are numbers
_APART = 0.9  # the share of the values' variance that the labels explain, if they are of tags
_PLAINLY_GOOD = re.compile("good|192$|valide?$|gültig$")  # but `ok` may stand beside `alarm`
_FAULT_FLAG = re.compile("(is|has)?(questionable|bad|invalid|stale|error|failed)(flag|code)?")

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class LongColumns:
    tag: str
    value: str
    unit: str | None
    quality: str | None


def long_layout(
    table: Table, free: list[str], time: Floats, known: Collection[str], has_machine: bool
) -> LongColumns | None:
    """`free` columns have no role yet. `known` are the signals and tags expected, folded."""
    settings = table.settings
    tag = settings.tag and table.require(settings.tag, "--tag")
    value = settings.value and table.require(settings.value, "--value")
    unit = find_named(free, column_names.UNIT)
    quality = find_named(free, column_names.QUALITY)
    quality = quality or next((n for n in free if n != value and is_quality_name(n)), None)
    rest = [name for name in free if name not in (tag, value, unit, quality) and table.sample(name)]
    numeric = [name for name in rest if table.is_numeric(name)]
    texts = [name for name in rest if name not in numeric]
    value = value or find_named(numeric, column_names.VALUE)
    tag = tag or next((t for t in texts if any(fold(c) in known for c in table.sample(t))), "")
    tag = tag or find_named(rest if value else texts, column_names.TAG)
    ids = [name for name in numeric if bare(name) in column_names.TAG + column_names.TAG_OR_MACHINE]
    if not (tag and value) and (tag or texts or ids):
        lone = _lone_measurement(table, [n for n in numeric if n not in (tag, *ids)], time)
        value = value or lone or (tag and find_named(numeric, ("avg", "average", "mean")))
        plain = value and (settings.value or is_value_name(value))
        if not tag and plain:
            tag = find_named(rest, column_names.TAG_OR_MACHINE)
            tag = tag or find_named(numeric, column_names.TAG)
        if not tag and value and (settings.value or value == lone):
            tag = _tag_by_shape(table, texts, value, time, bool(plain), has_machine)
    if value and not (tag or has_machine) and len(numeric) <= _MOST_NUMERIC:
        tag = _numbered_tag(table, [name for name in numeric if name != value], time)
    if tag and value:
        others = [name for name in rest if name not in (tag, value)]
        unit = unit or next((name for name in others if _lists_units(table, name)), None)
        quality = quality or next((n for n in others if _marks_failed_reads(table, n, value)), None)
        return LongColumns(tag, value, unit, quality)
    if settings.tag or settings.value:
        raise UserError(f"give both --tag and --value, from: {short_list(table.columns, 40)}")
    return None


def _lone_measurement(table: Table, numeric: list[str], time: Floats) -> str | None:
    """The one numeric column that is no code, row number or second clock, if there is only one."""
    if len(numeric) < 2:
        return next(iter(numeric), None)
    # Rows at random, as every n-th might all be of one tag.
    rows = np.unique(np.random.default_rng(0).integers(len(time), size=_SAMPLED_ROWS))
    found: list[str] = []
    for name in numeric:
        if names_a_quantity(name) or not _is_bookkeeping(table.numbers(name, rows), time[rows]):
            if found:
                return None
            found.append(name)
    return found[0] if found else find_named(numeric, column_names.VALUE)


def _is_bookkeeping(values: Floats, time: Floats) -> bool:
    known = np.isfinite(values + time)
    values, time = values[known], time[known]
    whole = not (values % 1).any()
    if whole and (len(np.unique(values)) <= min(_MOST_CODES, len(values) / 2)):
        return True
    if whole and (np.diff(values) > 0).all():
        return True
    return bool(len(values) > 3 and np.ptp(time) and np.ptp(values)) and bool(
        np.corrcoef(values, time)[0, 1] > 0.99999
    )


def _tag_by_shape(
    table: Table, texts: list[str], value: str, time: Floats, plain: bool, has_machine: bool
) -> str | None:
    """Of the columns whose labels take turns, the one that names signals and not machines."""
    if not plain and (names_a_quantity(value) or unit_in_title(value)):
        return None
    turns = {name: found for name in texts if (found := _taking_turns(table, name, time))}
    if not turns:
        return None
    values = table.numbers(value)

    def evidence(name: str) -> tuple[bool, bool, float]:
        labels, codes = turns[name]
        worded = 2 * sum(map(names_a_quantity, labels[:200])) >= len(labels[:200])
        return not _lists_units(table, name), worded, round(_explained(values, codes), 2)

    ranks = {name: evidence(name) for name in turns}
    tag = max(ranks, key=ranks.__getitem__)
    _, worded, explained = ranks[tag]
    rivals = [other for name, (able, _, other) in ranks.items() if able and name != tag]
    # Beside another column of labels, either might name the machines.
    disputed = bool(rivals) and (max(rivals) > explained or not (worded or explained >= _APART))
    # P1 and P2 are more likely machines of two sizes than two signals.
    numbered = len({re.sub(r"\d+|.$", "", label) for label in turns[tag][0]}) == 1
    if (worded or (plain and (has_machine or not numbered))) and not disputed:
        return tag
    if plain or worded or (explained >= _APART and (has_machine or rivals or not numbered)):
        log.warning(
            "%r is taken to name signals; if it names machines, give --machine %r, or else "
            "--ignore it",
            *(tag, tag),
        )
        return tag
    log.warning("if %r names signals, give --tag %r --value %r", tag, tag, value)
    return None


def _numbered_tag(table: Table, numeric: list[str], time: Floats) -> str | None:
    """The column of numbers, such as channels, that tells apart the rows of each stamp."""
    stamps = np.unique(time, return_inverse=True)[1]
    if stamps.max() > 0.8 * len(time):
        return None
    for name in numeric:
        if names_equipment(name) or not (turns := _taking_turns(table, name, time)):
            continue
        labels, codes = turns
        distinct = len(np.unique(stamps * len(labels) + codes)) > 0.98 * len(time)
        if distinct and all(map(str.isdecimal, filter(None, labels))):
            log.warning(
                "%r is taken to number signals; if it numbers machines, give --machine %r",
                *(name, name),
            )
            return name
    return None


def _taking_turns(table: Table, column: str, time: Floats) -> tuple[list[str], Ints] | None:
    """Tags alternate from row to row in time order, whereas a state or a remark stays."""
    labels, codes = table.categories(column)
    dated = np.isfinite(time)
    if not 1 < len(np.unique(codes[dated])) <= len(time) // 2:
        return None
    if not labels[0] and (codes == 0).mean() > 0.1:
        return None
    changes = np.diff(codes[np.lexsort((codes, time))]) != 0
    return (labels, codes) if changes.mean() > _ALTERNATING else None


def _explained(values: Floats, codes: Ints) -> float:
    known = np.isfinite(values)
    sizes, codes = np.arcsinh(values[known]), codes[known]
    if not len(sizes) or not sizes.var():
        return 0.0
    means = np.bincount(codes, sizes) / np.maximum(np.bincount(codes), 1)
    return float(means[codes].var() / sizes.var())


def _lists_units(table: Table, column: str) -> bool:
    cells = set(table.sample(column))
    return 2 * sum(map(is_known_unit, cells)) > len(cells) and any(len(c) > 1 for c in cells)


def _marks_failed_reads(table: Table, column: str, value: str) -> bool:
    """Whether it is a quality under some other name: it says `Good`, or flags a few errors, or has
    one usual code, and where it has another the value is mostly zero or absent."""
    if table.select(f"approx_count_distinct({table.written(column)})")[0] > 2 * _MOST_CODES:
        return False
    labels, codes = table.categories(column)
    counts = np.bincount(codes)
    if _PLAINLY_GOOD.match(fold(labels[counts.argmax()])):
        return True
    if _FAULT_FLAG.fullmatch(bare(column)) and fold(labels[counts.argmax()]) in (
        "",
        "0",
        "false",
        "no",
    ):
        return True
    if not 0.6 * len(codes) < counts.max() < len(codes):
        return False
    absent, usual = ~(np.abs(table.numbers(value)) > 0), codes == counts.argmax()
    return bool(absent[~usual].mean() > 0.5 > absent[usual].mean())
