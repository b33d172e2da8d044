"""Splits a source's tags by its `tag_pattern`, into captures such as the machine and signal."""

from operator import methodcaller

import numpy as np

from edge.config.sources import Source
from edge.core.arrays import Flags
from edge.core.patterns import Pattern
from edge.decode.batch import Batch
from edge.decode.json_path import Items
from edge.decode.rejects import Cause
from edge.decode.source_rules import Rules

_MAX_TAGS = 100_000  # that are remembered; then they are split anew


class Tags:
    def __init__(self, source: Source, rules: Rules) -> None:
        self._field, self._rules = source.fields("tag"), rules
        self._pattern, self._text = source.tags, source.tag_pattern
        self._split = _Splits(self._pattern).__getitem__

    def split(self, items: Items, batch: Batch) -> Flags:
        """Adds what the tag pattern captures. Marks the items that are still wanted."""
        if not self._pattern:
            return np.ones(len(items.nodes), bool)
        tag = items.labels(self._field)
        parts = tag.map(self._split)
        items.captures |= {
            name: parts.map(methodcaller("get", name)) for name in self._pattern.names
        }

        def detail(item: int) -> str:
            return f"the tag {tag.cells[tag.at[item]]!r:.80} does not fit {self._text}"

        wanted = self._rules.keeps(tag)
        return batch.require(items, wanted, parts.map(bool).array(bool), Cause.BAD_TAG, detail)


class _Splits(dict[object, dict[str, str]]):
    """What the pattern captures of each tag. Nothing, if it does not fit."""

    def __init__(self, pattern: Pattern | None) -> None:
        self._pattern = pattern

    def __missing__(self, tag: object) -> dict[str, str]:
        if len(self) >= _MAX_TAGS:
            self.clear()
        parts = self._pattern.match(tag) if self._pattern else None
        return self.setdefault(tag, parts) if parts else {}
