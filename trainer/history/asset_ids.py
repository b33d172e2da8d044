"""A maintenance system's asset ids as machines: by the config, or as a suggestion by likeness."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from pathlib import Path

from edge.config.history import HistoryConfig
from edge.core.errors import UserError
from edge.core.patterns import Pattern, Template
from edge.core.wording import short_list
from trainer.history.files.table import Table
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import find_named, fold, words_of

_ALIKE = 0.3  # as M is to motor
_SHORTENED = 0.9  # as COMP is to compressor
_MOST_COMPARED = 200


class AssetIds:
    """An id is looked up in `machines`, then in `machine_file`, and then tried on the patterns."""

    def __init__(self, settings: HistoryConfig) -> None:
        listed = settings.events
        entries = dict(listed.machines)
        if listed.machine_pattern:
            entries[listed.machine_pattern] = "{machine}"
        in_file = _read(listed.machine_file, settings) if listed.machine_file else {}
        self._exact = in_file | {_key(written): name for written, name in entries.items()}
        self._patterns = [
            (re.compile(Pattern.of_tag(written).regex.pattern, re.IGNORECASE), Template.parse(name))
            for written, name in entries.items()
            if {*written} & {"*", "{"}
        ]

    def machine_of(self, written: str) -> str:
        """An id that nothing maps is the machine's own name."""
        if name := self._exact.get(_key(written)):
            return name
        for regex, template in self._patterns if written else ():
            if found := Pattern(regex).match(written):
                return template.fill([found[name] for name in template.names]) or written
        return written


class LikelyMachines:
    """Finds the machines that an id such as PLT1-PMP-0007 may mean, here pump-07."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_number: dict[str | None, list[str]] = defaultdict(list)
        for name in names:
            self._by_number[_last(_numbers(name))].append(name)

    def of(self, written: str) -> list[str]:
        """The best, or all that are equally good. Their last number must be the id's."""
        candidates = self._by_number.get(_last(_numbers(written)), [])[:_MOST_COMPARED]
        scores = {name: _likeness(written, name) for name in candidates}
        best = max(scores.values(), default=0)
        return [name for name, score in scores.items() if score == best > 0]


def _likeness(written: str, name: str) -> float:
    ours, theirs = ([w for w in words_of(text) if not w.isdecimal()] for text in (name, written))
    numbers = len({*_numbers(written)} & {*_numbers(name)}) / 100
    if not (ours and theirs):
        return numbers * (1 + (ours == theirs))

    def nearest(word: str) -> float:
        if any(len(w) > 2 and word.startswith(w) for w in theirs if w != word):
            return _SHORTENED
        ratios = (SequenceMatcher(None, word, w).ratio() for w in theirs if w[0] == word[0])
        return max(ratios, default=0)

    letters = sum(map(nearest, ours)) / len(ours)
    return letters + numbers if letters >= (_ALIKE if numbers else 0.8) else 0


def _numbers(text: str) -> list[str]:
    return [word.lstrip("0") for word in words_of(_key(text)) if word.isdecimal()]


def _last(numbers: list[str]) -> str | None:
    return numbers[-1] if numbers else None


def _key(written: str) -> str:
    """A spreadsheet leaves 007 as 7 or 7.0, and may have done so to only one of two lists."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", fold(written))


def _read(path: Path, settings: HistoryConfig) -> dict[str, str]:
    encoding = settings.events.encoding or settings.encoding
    table = Table([path], HistoryConfig(encoding=encoding), lambda layout: 0)
    named = [name for name in table.columns if name not in table.unnamed]
    machine = find_named(named, ("machine", "machinename", "machineid"))
    others = [name for name in named if name != machine]
    asset = others[0] if len(others) == 1 else None
    usual = (column_names.bare(settings.events.machine or "asset"), *column_names.ASSET, "id")
    asset = asset or find_named(others, usual)
    if not (machine and asset):
        raise UserError(
            f"{path}, the machine_file, needs the columns asset and machine; it has "
            f"{short_list(table.columns)}"
        )
    found: dict[str, str] = {}
    for row, (written, name) in enumerate(zip(*map(table.texts, (asset, machine)), strict=True)):
        if written and name and found.setdefault(_key(written), name) != name:
            raise UserError(f"{table.place(row)}: {written!r} is listed again for another machine")
    table.omissions.warn()
    return found
