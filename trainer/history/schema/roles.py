"""Finds the machine column and the quality columns, and refuses a file of several tables."""

import logging
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from trainer.history.files.sql import literal
from trainer.history.files.table import Table
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import (
    bare,
    find_named,
    fold,
    is_value_name,
    names_a_quantity,
    names_equipment,
)

_MANY_REPEATS = 0.2
_QUALITY_WORD = re.compile(r"(quality|qualität|qual|qc|q|validity|valid|flag|status|sts)\d*$")
_NO_FAULT = re.compile("good|ok$|$|stop|idle|standby|off$")  # at rest, zeros are real
_MOST_HEADERS = 1000

log = logging.getLogger("forewarn")


def qualities_of(table: Table, free: list[str], signals: Sequence[str]) -> dict[str, str]:
    """By signal of a wide table, the column with its quality: that of an export of one tag, one
    that is named after the signal, one of several that each follow a signal, or the row's."""
    quality = find_named(free, ("quality", "opcquality", "validity"))
    others = [name for name in signals if name != quality]
    if len(others) == 1 and quality and (is_value_name(others[0]) or quality not in signals):
        return {others[0]: quality}
    named, following = dict[str, str](), dict[str, str]()
    for before, name in pairwise(table.columns):
        if name in free and (word := _QUALITY_WORD.search(bare(name))):
            owner = next((s for s in signals if bare(s) == bare(name)[: word.start()]), None)
            # A numeric `pump status` is more likely a signal, and a `Q` may be a flow.
            coded = name not in signals or "192" in table.sample(name)
            if word[1] in ("q", "flag") and not coded:
                continue
            if owner and (word[1] != "status" or coded):
                named[owner] = name
            elif not word.start() and before in signals and before not in following.values():
                following[before] = name
        elif name in free and before in signals and name.startswith(before):
            named |= {before: name} if _is_mostly_192(table, name) else {}
    own = named | (following if len(following) > 1 else {})
    if own or not (quality := find_named(free, column_names.QUALITY)):
        return own
    others = [name for name in signals if name != quality]
    return dict.fromkeys(others, quality) if _marks_failed_rows(table, quality, others) else {}


def _is_mostly_192(table: Table, column: str) -> bool:
    """That is OPC's code for good."""
    sample = table.sample(column)
    return 2 * sample.count("192") > len(sample) and all(map(str.isdecimal, sample))


def _marks_failed_rows(table: Table, column: str, signals: Sequence[str]) -> bool:
    """A `quality` may be the product's, and a `status` the machine's. It is the reading's if it has
    OPC's code for good, or if every signal is mostly zero or absent where it is not good."""
    if _is_mostly_192(table, column):
        return True
    if table.is_numeric(column):
        return False
    labels, codes = table.categories(column)
    bad = np.array([not _NO_FAULT.match(fold(label)) for label in labels])[codes]
    return 0 < float(bad.mean()) < 0.5 and all(
        (np.abs(table.numbers(name, np.flatnonzero(bad))) > 0).mean() < 0.5 for name in signals
    )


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
    named = [column for column in found if names_equipment(column)]
    for likely in (texts, named):
        if len(likely) == 1:
            labels = set(table.sample(likely[0]))
            if bare(likely[0]) in column_names.TAG or all(map(names_a_quantity, labels)):
                log.warning(
                    "%r is taken to name machines; if it names signals, give --tag %r --value COL",
                    *(likely[0], likely[0]),
                )
            return likely[0]
    if found:
        raise UserError(
            f"{table.name}: {repeats:.0%} of the stamps repeat, as if of several machines; give "
            f"{' or '.join(f'--machine {column!r}' for column in found)}; or, if that column names "
            "signals, --tag COL --value COL; or, if it is all one machine, --machine-name NAME"
        )
    log.warning("%.0f%% of the stamps repeat; for several machines give --machine", 100 * repeats)
    return None


def _lists_equipment(table: Table, column: str) -> bool:
    """`pump_id`, or `pump` over P1 and P2; but not over Running and Stopped, or over a speed."""
    if not ((name := names_equipment(column)) and (ids := table.sample(column))):
        return False
    numbered = all(re.fullmatch(r"\D.*\d\w?", text) for text in ids)
    return bool(name[2]) or (numbered and name[1] != "unit" and not table.is_numeric(column))


def _repeats(time: Floats, series: Ints) -> float:
    order = np.lexsort((time, series))
    return float(((np.diff(time[order]) == 0) & (np.diff(series[order]) == 0)).sum() / len(time))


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
