"""Reads a column as a signal: its numbers, less placeholders and bad quality, and their range."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.errors import UserError
from edge.core.values import is_good, is_placeholder, likely_good
from edge.core.wording import short_list
from trainer.history.files.table import Table

_LIMITS = {2**bits + step for bits in (15, 16, 31, 32) for step in (-1, 0)}
# Words, and OPC UA's uncertain and bad codes, unsigned or signed.
_KNOWN_BAD = (
    *("bad*", "uncertain*", "questionable*", "invalid*", "fail*", "error*", "false"),
    *("no data*", "nodata*", "not good*", "notgood*", (2**30, np.inf), (-(2**31), -(2**30))),
)

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Extent:
    count: int
    min: float | None
    max: float | None
    placeholders: dict[float, int]  # numbers that seem to mean no value, with their counts


def read_signal(table: Table, column: str, wanted: Flags, quality: str | None = None) -> Floats:
    """NaN for each unusable cell. Those in `wanted` rows are recorded as left out."""
    values, odd = table.as_written(column)
    text = table.text(column)
    if (absent := odd & wanted).any():
        table.omissions.add(absent & table.non_empty(column), "not a number", text, column)
        table.omissions.add(
            absent & table.cut_short(column), "the row ends before it", "NULL", column
        )
    placeholders = is_placeholder(values, table.settings.missing)
    table.omissions.add(placeholders & wanted, "named by --missing", text, column)
    values[placeholders] = np.nan
    if quality:
        bad = _bad_quality(table, quality) & wanted & np.isfinite(values)
        table.omissions.add(bad, "bad quality", table.text(quality), column)
        values[bad] = np.nan
    return values


def read_all_signals(table: Table, skip: Collection[str | None]) -> dict[str, Extent]:
    """For a table of independent rows, with no time column."""
    every_row = np.ones(len(table), bool)
    signals = [name for name in table.columns if name not in skip and table.is_numeric(name)]
    return {name: extent_of(read_signal(table, name, every_row)) for name in signals}


def extent_of(values: Floats) -> Extent:
    if not (count := int(np.isfinite(values).sum())):
        return Extent(0, None, None, {})
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    found = {end: times for end in (low, high) if (times := _as_placeholder(values, end))}
    return Extent(count, low, high, found)


def warn_of_placeholders(extents: dict[str, Extent]) -> None:
    for number in sorted({number for e in extents.values() for number in e.placeholders}):
        where = short_list((name for name, e in extents.items() if number in e.placeholders), 4)
        log.warning(
            "%.15g in %s looks like a placeholder for no value; if so, give --missing %.15g",
            *(number, where, number),
        )


def _bad_quality(table: Table, column: str) -> Flags:
    """The rows whose quality is not known to be good. A column with no good quality at all is more
    likely a state, such as Running or Stopped, and loses only the rows known to be bad."""
    qualities, codes = table.categories(column)
    good = table.settings.good or likely_good(qualities, np.bincount(codes))
    bad = np.array([not is_good(quality, good) for quality in qualities])
    if not table.settings.good and all(bad[code] for code, text in enumerate(qualities) if text):
        # `is_good` only matches a list, which here is of the bad ones.
        bad &= [is_good(quality, _KNOWN_BAD) for quality in qualities]
    if bad.any():
        problem = (
            f"{column} {short_list(map(repr, compress(qualities, bad)))} is not known to mean "
            "good, so those values are missing; in the config, under [history], `good` lists what "
            f"does (or, if the column is no quality, give --ignore {column!r})"
        )
        if bad.all():
            raise UserError(f"{table.name}: {problem}")
        log.warning("%s", problem)
    rows: Flags = bad[codes]
    return rows


def _as_placeholder(values: Floats, end: float) -> int:
    """How often an extreme occurs, if it is an integer or all nines and far from the rest; or 0."""
    well_known = abs(end) in _LIMITS or set(f"{abs(end):g}") <= {"9", "."}
    if abs(end) < 99 or not (well_known or end.is_integer()):
        return 0
    count = int((values == end).sum())
    rest = values[(values != end) & np.isfinite(values)] if well_known or count > 2 else values[:0]
    if not len(rest) or not (well_known or (count > 2 and len(np.unique(rest[:5000])) > 5)):
        return 0
    low, high = np.quantile(rest[:: len(rest) // 100_000 + 1], [0.01, 0.99])
    gap = min(abs(rest.min() - end), abs(rest.max() - end))
    return count if gap > high - low or (end < 0 and gap > -end / 2) else 0
