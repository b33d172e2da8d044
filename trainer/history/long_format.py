"""Tables of tags, long or wide, as single values, each with its machine, signal and time."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.errors import UserError
from trainer.history.files.table import Table
from trainer.history.parse.signals import read_signal
from trainer.history.parse.timestamps import Stamps
from trainer.history.schema.roles import Long
from trainer.history.schema.tags import Meaning, TagMap
from trainer.history.spelling.column_names import fold
from trainer.support.wording import short_list


@dataclass(slots=True)
class Cells:
    row: Ints  # of the table
    tag: Ints  # an index into `meanings`
    value: Floats
    meanings: list[Meaning]


@dataclass(frozen=True, slots=True)
class Samples:
    machines: list[str]
    signals: tuple[str, ...]
    columns: dict[str, np.ndarray]  # machine, signal, time, value and marked
    wordy: list[str]  # signals left out, as they never hold a number


def long_cells(
    table: Table, long: Long, tags: TagMap, ignored: Collection[str], kept: Flags
) -> Cells:
    written, tag = table.categories(long.tag)
    meanings = [tags.meaning(text) for text in written]
    tags.warn_of_ambiguity(written)
    if not any(meanings):
        raise UserError(f"the tag table or pattern fits none of the tags: {short_list(written)}")
    unknown = np.array([meaning is None for meaning in meanings])[tag]
    reason = "the tag table or pattern lacks its tag" if tags else "no tag"
    table.omissions.add(unknown & kept, reason, table.text(long.tag))
    known_names = {*map(fold, written), *(fold(m.signal) for m in meanings if m)}
    for name in table.settings.ignore:
        if not (table.find(name) or fold(name) in known_names):
            raise UserError(
                f"--ignore names {name!r}, which is no column or tag: {short_list(written)}"
            )
    unwanted = [
        not meaning or fold(text) in ignored or fold(meaning.signal) in ignored
        for text, meaning in zip(written, meanings, strict=True)
    ]
    kept = kept & ~np.array(unwanted)[tag]
    value = read_signal(table, long.value, kept, long.quality)
    known = [meaning or Meaning("", "") for meaning in meanings]
    if long.unit:
        units, unit = table.categories(long.unit)
        for code, which in zip(
            *divmod(np.unique(tag * len(units) + unit), len(units)), strict=True
        ):
            known[code] = known[code]._replace(unit=known[code].unit or units[which])
    return Cells(np.flatnonzero(kept), tag[kept], value[kept], known)


def wide_cells(table: Table, meanings: dict[str, Meaning], kept: Flags) -> Cells:
    """For a table with a tag at the head of each column."""
    rows = {column: np.flatnonzero(kept & table.said(column)) for column in meanings}
    values = np.concatenate([read_signal(table, name, kept)[rows[name]] for name in meanings])
    tag = np.repeat(np.arange(len(meanings)), list(map(len, rows.values())))
    united = [m._replace(unit=m.unit or table.units.get(c, "")) for c, m in meanings.items()]
    return Cells(np.concatenate(list(rows.values())), tag, values, united)


def as_samples(
    cells: Cells, machines: list[str], machine: Ints, stamps: Stamps, marks: Flags, zone: tzinfo
) -> Samples:
    """`machine`, `stamps` and `marks` are by row of the table. A tag's own machine wins."""
    meanings, spelt = cells.meanings, dict[str, str]()
    for code in np.unique(cells.tag[np.isfinite(cells.value)]):
        spelt.setdefault(fold(meanings[code].signal), meanings[code].signal)
    place = {name: column for column, name in enumerate(sorted(spelt))}
    of_tag = np.array([place.get(fold(meaning.signal), -1) for meaning in meanings])
    wordy = {meanings[code].signal for code in np.unique(cells.tag) if of_tag[code] < 0}
    if wordy:
        kept = of_tag[cells.tag] >= 0
        cells = Cells(cells.row[kept], cells.tag[kept], cells.value[kept], meanings)

    everyone = sorted({*machines, *(meaning.machine for meaning in meanings if meaning.machine)})
    number = {name: place for place, name in enumerate(everyone)}
    own = np.array([number[m.machine] if m.machine else -1 for m in meanings])[cells.tag]
    machine = np.where(own < 0, np.array([number[n] for n in machines])[machine[cells.row]], own)
    del own
    time = stamps.take(cells.row).in_zone(zone, machine * len(meanings) + cells.tag)
    columns = {"machine": machine, "signal": of_tag[cells.tag], "time": time}
    columns |= {"value": cells.value, "marked": marks[cells.row]}
    return Samples(everyone, tuple(spelt[name] for name in place), columns, sorted(wordy))


def mark_failures(samples: Samples, tag: str) -> None:
    """Marks the values at which this tag is set."""
    if fold(tag) in map(fold, samples.wordy):
        raise UserError(
            f"the tag {tag!r} holds only words; as --failure-column it needs 1 and 0, or true and "
            "false (or list the failures for --events)"
        )
    is_it, columns = (
        np.array([fold(name) == fold(tag) for name in samples.signals]),
        samples.columns,
    )
    columns["marked"] |= is_it[columns["signal"]] & (np.abs(columns["value"]) > 0)
