"""Tables of tags, long or wide, as single values; and those values joined into readings."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edge.arrays import Flags, Floats, Ints
from edge.errors import UserError
from edge.readings import Readings
from trainer.history.names import fold, some
from trainer.history.order import time_order
from trainer.history.roles import Long
from trainer.history.signals import read_signal
from trainer.history.table import Table
from trainer.history.tags import Meaning, Tags

_BAD_QUALITY = r"bad|uncertain|questionable|invalid|fail|error|false$|no ?data|not ?good"
_OPC_GOOD = 192


@dataclass(slots=True)
class Samples:
    row: Ints  # of the table
    tag: Ints  # an index into `meanings`
    value: Floats
    meanings: list[Meaning]


def long_samples(
    table: Table, long: Long, tags: Tags, ignored: Collection[str], kept: Flags
) -> Samples:
    written, tag = table.categories(long.tag)
    meanings = [tags.meaning(text) for text in written]
    if not any(meanings):
        raise UserError(f"the tag table or pattern fits none of the tags: {some(written)}")
    unknown = np.array([meaning is None for meaning in meanings])[tag]
    reason = "the tag table or pattern lacks its tag" if tags else "no tag"
    table.omissions.add(unknown & kept, reason, table.text(long.tag))
    unwanted = [
        not meaning or fold(text) in ignored or fold(meaning.signal) in ignored
        for text, meaning in zip(written, meanings, strict=True)
    ]
    kept = kept & ~np.array(unwanted)[tag]
    value = read_signal(table, long.value, kept)
    if long.quality:
        bad = _bad_quality(table, long.quality) & kept & np.isfinite(value)
        table.omissions.add(bad, "bad quality", table.text(long.quality), long.value)
        value[bad] = np.nan
    known = [meaning or Meaning("", "") for meaning in meanings]
    if long.unit:
        units, unit = table.categories(long.unit)
        for code, which in zip(
            *divmod(np.unique(tag * len(units) + unit), len(units)), strict=True
        ):
            known[code] = known[code]._replace(unit=known[code].unit or units[which])
    return Samples(np.flatnonzero(kept), tag[kept], value[kept], known)


def wide_samples(table: Table, meanings: dict[str, Meaning], kept: Flags) -> Samples:
    """For a table with a tag at the head of each column."""
    rows = np.flatnonzero(kept)
    values = np.concatenate([read_signal(table, column, kept)[rows] for column in meanings])
    tag = np.repeat(np.arange(len(meanings)), len(rows))
    united = [m._replace(unit=m.unit or table.units.get(c, "")) for c, m in meanings.items()]
    return Samples(np.tile(rows, len(meanings)), tag, values, united)


def pivot(
    samples: Samples, machines: list[str], machine: Ints, time: Floats, wall: bool
) -> tuple[Readings, Ints, Ints]:
    """A reading for each machine and stamp, its lap, and a row of the table that is in it.
    `machine` and `time` are by sample. A tag written twice at one stamp makes two readings."""
    spelt: dict[str, str] = {}
    numeric = np.bincount(samples.tag[np.isfinite(samples.value)], minlength=len(samples.meanings))
    for code in np.flatnonzero(numeric):
        spelt.setdefault(fold(samples.meanings[code].signal), samples.meanings[code].signal)
    place = {name: column for column, name in enumerate(sorted(spelt))}
    # Tags that hold only words share one more column, which is dropped.
    signal = np.array([place.get(fold(m.signal), len(place)) for m in samples.meanings])
    signal, width = signal[samples.tag], len(place) + 1
    names = [name for name in machines for _ in range(width)]
    order, laps = time_order(names, machine * width + signal, time, wall)
    order, laps = order[signal[order] < len(place)], laps[signal[order] < len(place)]
    turn = _turns(_changes(order, machine, time, signal) | (np.diff(laps, prepend=-1) != 0))
    by_reading = np.lexsort((turn, time[order], laps, machine[order]))
    order, laps, turn = order[by_reading], laps[by_reading], turn[by_reading]
    del by_reading
    first = _changes(order, machine, time) | _changes(np.s_[:], laps, turn)
    heads = order[first]
    values = np.full((len(heads), len(place)), np.nan)
    values[np.cumsum(first) - 1, signal[order]] = samples.value[order]
    signals = tuple(spelt[name] for name in place)
    readings = Readings(machines, machine[heads], time[heads], signals, values)
    return readings, laps[first], samples.row[heads]


def _changes(order: Ints | slice, *keys: Ints | Floats) -> Flags:
    """Where any key differs from the row before."""
    changed: Flags = np.logical_or.reduce([np.diff(key[order], prepend=-1) != 0 for key in keys])
    changed[:1] = True
    return changed


def _turns(starts: Flags) -> Ints:
    """Each row's place in its run, from 0."""
    rows = np.arange(len(starts))
    return rows - np.maximum.accumulate(rows * starts)


def _bad_quality(table: Table, column: str) -> Flags:
    worded = f"coalesce(regexp_matches(lower({table.text(column)}), '^({_BAD_QUALITY})'), false)"
    bad: Flags = table.select(worded)
    codes = table.numbers(column)
    # Classic OPC calls 192 and up good; OPC UA calls 0 good, and sets the top bits otherwise.
    return bad | (codes < _OPC_GOOD if (codes == _OPC_GOOD).any() else codes >= 2**30)
