"""Which column tells the machines apart, and whether the table is long: time, tag and value."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from trainer.history import column_names as names
from trainer.history.files.table import Table

_MANY_REPEATS = 0.2
_PLAIN = r"value|^(column\d+|avg|average|mean|data|result|state|measurement)$"
_EQUIPMENT = re.compile(
    r"(pump|motor|engine|bearing|turbine|compressor|fan|unit)(id|no|nr|number|name)?"
)

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Long:
    tag: str
    value: str
    unit: str | None
    quality: str | None


def long_layout(table: Table, free: list[str], time: Floats, known: Collection[str]) -> Long | None:
    """`free` columns have no role yet. `known` are the signals and tags expected, folded."""
    settings = table.settings
    tag = settings.tag and table.require(settings.tag, "--tag")
    value = settings.value and table.require(settings.value, "--value")
    unit, quality = names.usual(free, names.UNIT), names.usual(free, names.QUALITY)
    rest = [name for name in free if name not in (tag, value, unit, quality) and table.sample(name)]
    numeric = [name for name in rest if table.is_numeric(name)]
    texts = [name for name in rest if name not in numeric]
    value = value or names.usual(numeric, names.VALUE)
    tag = tag or next(
        (t for t in texts if any(names.fold(c) in known for c in table.sample(t))), ""
    )
    lone = numeric[0] if len(numeric) == 1 else None
    tag = tag or names.usual(rest if value else texts, names.TAG)
    # A column named for what it measures, such as `temperature`, holds one signal only.
    plain = lone and (value or re.search(_PLAIN, names.bare(lone)))
    if not tag and (value or plain):
        tag = names.usual(rest, names.TAG_OR_MACHINE)
    if not tag and (settings.value or plain):
        tag = next((name for name in texts if _takes_turns(table, name, time)), None)
    value = value or lone
    if tag and value:
        return Long(tag, value, unit, quality)
    if settings.tag or settings.value:
        raise UserError(f"give both --tag and --value, from: {names.some(table.columns, 40)}")
    return None


def lone_quality(table: Table, free: list[str], signals: Sequence[str]) -> str | None:
    """The quality column in an export of one tag: time, value and quality."""
    quality = names.usual(free, ("quality", "opcquality"))
    others = [name for name in signals if name != quality]
    if len(others) != 1 or not quality:
        return None
    return quality if names.usual(others, names.VALUE) or not table.is_numeric(quality) else None


def machine_column(table: Table, free: list[str], time: Floats, series: Ints) -> str | None:
    """Where stamps repeat within a series, the column that accounts for it. Else one that is
    plainly a list of equipment."""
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
    named = [column for column in found if _EQUIPMENT.fullmatch(names.bare(column))]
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
    if not ((name := _EQUIPMENT.fullmatch(names.bare(column))) and (ids := table.sample(column))):
        return False
    numbered = all(re.fullmatch(r"\D.*\d\w?", text) for text in ids)
    return bool(name[2]) or (numbered and name[1] != "unit" and not table.is_numeric(column))


def _repeats(time: Floats, series: Ints) -> float:
    order = np.lexsort((time, series))
    return float(((np.diff(time[order]) == 0) & (np.diff(series[order]) == 0)).sum() / len(time))


def _takes_turns(table: Table, column: str, time: Floats) -> bool:
    """Tags alternate as time goes on, where a state or a remark stays."""
    tags, codes = table.categories(column)
    if not 1 < len(tags) <= len(time) // 2 or table.filled(column) < 0.9 * len(time):
        return False
    return bool((np.diff(codes[np.lexsort((codes, time))]) != 0).mean() > _MANY_REPEATS)
