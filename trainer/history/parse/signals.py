"""Reads a column as a signal: its numbers, less placeholders and bad quality, and their range."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.values import is_placeholder
from edge.core.wording import short_list
from trainer.history.files.table import Table
from trainer.history.parse.quality import bad_quality
from trainer.history.parse.units import in_one_unit

_LIMITS = {2**bits + step for bits in (15, 16, 31, 32) for step in (-1, 0)}

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Extent:
    count: int
    min: float | None
    max: float | None
    placeholders: dict[float, int]  # numbers that seem to mean no value, with their counts


def read_signal(
    table: Table, column: str, wanted: Flags, quality: str | None = None, series: Ints | None = None
) -> tuple[Floats, dict[int, str]]:
    """NaN for each unusable cell. Those in `wanted` rows are recorded as left out. Also the unit
    that the cells give, for each of the `series` in the column, or else as series 0."""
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
        if quality not in table.bad_rows:
            table.bad_rows[quality] = bad_quality(table, quality, wanted)
        bad = table.bad_rows[quality] & np.isfinite(values)
        table.omissions.add(bad, "bad quality", table.text(quality), column)
        values[bad] = np.nan
    return values, in_one_unit(table, column, values, wanted, series)


def read_all_signals(table: Table, skip: Collection[str | None]) -> dict[str, Extent]:
    """For a table of independent rows, with no time column."""
    every_row = np.ones(len(table), bool)
    signals = [name for name in table.columns if name not in skip and table.is_numeric(name)]
    return {name: extent_of(read_signal(table, name, every_row)[0]) for name in signals}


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


def _as_placeholder(values: Floats, end: float) -> int:
    """How often an extreme occurs, if it is an integer or all nines and far from the rest; or 0.
    The values are in order of machine and time."""
    well_known = abs(end) in _LIMITS or set(f"{abs(end):g}") <= {"9", "."}
    if abs(end) < 99 or not (well_known or end.is_integer()):
        return 0
    count = int((values == end).sum())
    rest = values[(values != end) & np.isfinite(values)] if well_known or count > 2 else values[:0]
    if not len(rest) or not (well_known or (count > 2 and len(np.unique(rest[:5000])) > 5)):
        return 0
    low, high = np.quantile(rest[:: len(rest) // 100_000 + 1], [0.01, 0.99])
    gap = min(abs(rest.min() - end), abs(rest.max() - end))
    if end > rest.max() and not (well_known and gap > 10 * max(np.ptp(rest), 1)):
        # A counter climbs to its largest value, where a placeholder interrupts the others.
        steps = np.diff(values[np.isfinite(values)])
        if (steps > 0).sum() > 2 * (steps < 0).sum() or gap <= np.diff(np.unique(rest)).max(
            initial=1
        ):
            return 0
    return count if gap > high - low or (end < 0 and gap > -end / 2) else 0
