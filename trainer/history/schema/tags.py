"""A historian's tags as machine, signal and unit: by a table, or by a pattern in their names."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge.config.history import HistoryConfig
from edge.core.errors import UserError
from trainer.history import column_names as names
from trainer.history.files import select_tables as choice
from trainer.history.files.table import Table


class Meaning(NamedTuple):
    machine: str  # empty where the table of readings says
    signal: str
    unit: str = ""


@dataclass(frozen=True, slots=True)
class Tags:
    listed: dict[str, Meaning] = field(default_factory=dict)  # by folded tag
    pattern: str | None = None

    def __bool__(self) -> bool:
        return bool(self.listed or self.pattern)

    def meaning(self, tag: str) -> Meaning | None:
        """With neither table nor pattern, a tag is a signal's name."""
        if not self:
            return Meaning("", tag) if tag else None
        match = self.pattern and re.fullmatch(_as_regex(self.pattern), tag)
        return self.listed.get(names.fold(tag), Meaning(*match.group("m", "s")) if match else None)


def check_distinct(meanings: Iterable[Meaning]) -> None:
    """For one file with no machine column, where only its tags can tell machines apart."""
    signals = Counter(m.signal for m in meanings if m.signal and not m.machine)
    if shared := [signal for signal, tags in signals.items() if tags > 1]:
        raise UserError(
            f"several tags stand for {names.some(shared)}, and none has a machine; fill the tag "
            "table's machine column, or, if it is all one machine, give --machine-name NAME"
        )


def read_tags(settings: HistoryConfig) -> Tags:
    return Tags(_listed(settings) if settings.tags else {}, settings.tag_pattern)


def _as_regex(pattern: str) -> str:
    regex = re.escape(pattern).replace(r"\*", ".*?")
    return regex.replace(r"\{machine\}", "(?P<m>.+?)").replace(r"\{signal\}", "(?P<s>.+)")


def _listed(settings: HistoryConfig) -> dict[str, Meaning]:
    assert settings.tags
    if settings.tags.is_dir():
        raise UserError(f"the tag table is {settings.tags}, a folder; name its file")
    table = Table([settings.tags], HistoryConfig(encoding=settings.encoding), choice.as_tags)
    signal = names.usual(table.columns, ("signal", "signalname"))
    tag = names.usual(
        [name for name in table.columns if name != signal],
        (*names.TAG, *names.TAG_OR_MACHINE, "name"),
    )
    if not (tag and signal):
        raise UserError(
            f"the tag table {table.name} needs the columns tag and signal, and may have machine "
            f"and unit; it has {names.some(table.columns)}"
        )
    machine, unit = (names.usual(table.columns, usual) for usual in (names.MACHINE, names.UNIT))
    listed: dict[str, Meaning] = {}
    rows = zip(*map(table.texts, (tag, machine, signal, unit)), strict=True)
    for row, (name, *given) in enumerate(rows):
        meaning = Meaning(*given)
        if name and meaning.signal and listed.setdefault(names.fold(name), meaning) != meaning:
            raise UserError(f"{table.place(row)}: {name!r} is listed again with another meaning")
    if not listed:
        raise UserError(f"the tag table {table.name} gives no tag a signal")
    table.omissions.warn()
    return listed
