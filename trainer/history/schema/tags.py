"""A historian's tags as machine, signal and unit: by a table, or by a pattern in their names."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from edge.config.history import HistoryConfig
from edge.core.errors import UserError
from edge.core.patterns import Pattern
from edge.core.wording import short_list
from edge.model.manifest import Columns
from trainer.history.files.staging import tag_table_fit
from trainer.history.files.table import Table
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import find_named, fold

log = logging.getLogger("forewarn")


class TagMeaning(NamedTuple):
    machine: str  # empty where the table of readings says
    signal: str
    unit: str = ""


class TagMap:
    """Looks a tag up in the tag table, or else splits it by the tag pattern."""

    def __init__(self, listed: dict[str, TagMeaning], pattern: str | None) -> None:
        self.listed, self.pattern = listed, pattern  # `listed` is by folded tag
        self._compiled = Pattern.of_tag(_as_in_release_0_1(pattern)) if pattern else None

    def __bool__(self) -> bool:
        return bool(self.listed or self.pattern)

    def meaning(self, tag: str) -> TagMeaning | None:
        """With neither table nor pattern, a tag is a signal's name."""
        if not self:
            return TagMeaning("", tag) if tag else None
        parts = self._compiled and self._compiled.match(tag)
        split = TagMeaning(parts.get("machine", ""), parts["signal"]) if parts else None
        return self.listed.get(fold(tag), split)

    def warn_of_ambiguity(self, tags: Iterable[str]) -> None:
        """Warns if a live source with the same pattern would split one of the tags elsewhere."""
        if self.pattern and self._compiled:
            live = Pattern.of_tag(self.pattern)
            if tag := next((t for t in tags if live.match(t) != self._compiled.match(t)), None):
                log.warning(
                    "%r fits the tag pattern in two ways, and is read with the longer signal; "
                    "write %s, which a live source reads that way too",
                    *(tag, _as_in_release_0_1(self.pattern)),
                )


def check_distinct(meanings: Iterable[TagMeaning]) -> None:
    """For one file with no machine column, where only its tags can tell machines apart."""
    signals = Counter(m.signal for m in meanings if m.signal and not m.machine)
    if shared := [signal for signal, tags in signals.items() if tags > 1]:
        raise UserError(
            f"several tags stand for {short_list(shared)}, and none has a machine; fill the tag "
            "table's machine column, or, if it is all one machine, give --machine-name NAME"
        )


def read_tags(table: Table, model: Columns, signals: Sequence[str]) -> TagMap:
    """The tag table and pattern that were given, or else those of a model with these `signals`."""
    given = table.settings
    if tags := TagMap(_listed(given.tags, given.encoding) if given.tags else {}, given.tag_pattern):
        return tags
    tags = TagMap({tag: TagMeaning(*meant) for tag, meant in model.tags.items()}, model.tag_pattern)
    wanted = set(map(fold, signals))
    cells = (cell for name in table.columns for cell in table.sample(name))
    for text in (*table.columns, *cells) if tags else ():
        meaning = tags.meaning(text)
        if meaning and fold(meaning.signal) in wanted and fold(text) not in wanted:
            log.info("tags are read as in training")
            return tags
    return TagMap({}, None)  # this table names its signals directly


def _as_in_release_0_1(pattern: str) -> str:
    """Release 0.1 gave a file's {signal} as much as it could take, even before {machine}. Its
    configs and models must still name the same machines."""
    if Pattern.of_tag(pattern).names == {"machine", "signal"} and "...}" not in pattern:
        return re.sub(r"\{signal\}(?=.*\{machine\})", "{signal...}", pattern)
    return pattern


def _listed(path: Path, encoding: str) -> dict[str, TagMeaning]:
    if path.is_dir():
        raise UserError(f"the tag table is {path}, a folder; name its file")
    table = Table([path], HistoryConfig(encoding=encoding), tag_table_fit)
    signal = find_named(table.columns, ("signal", "signalname"))
    others = [name for name in table.columns if name != signal]
    tag = find_named(others, (*column_names.TAG, *column_names.TAG_OR_MACHINE, "name"))
    if not (tag and signal):
        raise UserError(
            f"the tag table {table.name} needs the columns tag and signal, and may have machine "
            f"and unit; it has {short_list(table.columns)}"
        )
    machine = find_named(table.columns, column_names.MACHINE)
    unit = find_named(table.columns, column_names.UNIT)
    listed: dict[str, TagMeaning] = {}
    rows = zip(*map(table.texts, (tag, machine, signal, unit)), strict=True)
    for row, (name, *given) in enumerate(rows):
        meaning = TagMeaning(*given)
        if name and meaning.signal and listed.setdefault(fold(name), meaning) != meaning:
            raise UserError(f"{table.place(row)}: {name!r} is listed again with another meaning")
    if not listed:
        raise UserError(f"the tag table {table.name} gives no tag a signal")
    table.omissions.warn()
    return listed
