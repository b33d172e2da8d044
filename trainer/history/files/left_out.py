"""Every row and cell that was left out, with its place and the reason."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags
from edge.core.wording import counted, short_list
from trainer.history.files.sql import Database, literal

_EXAMPLES = 3
_WARNINGS = 20

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Omission:
    column: str  # empty for whole rows
    reason: str
    count: int
    examples: list[str]

    def __str__(self) -> str:
        what = counted(self.count, "cell" if self.column else "row")
        where = f" of {self.column}" if self.column else ""
        more = ", ..." * (self.count > len(self.examples))
        return f"{what}{where}: {self.reason} ({', '.join(self.examples)}{more})"


class Omissions:
    def __init__(self, db: Database, sources: list[str]) -> None:
        self._db, self._sources = db, sources
        db.execute("CREATE TABLE omitted (part INT, line BIGINT, col TEXT, reason TEXT, text TEXT)")

    def add_lines(self, lines: Sequence[tuple[int, int, str, str]]) -> None:
        """Whole rows, each as its part, line, reason and text."""
        if lines:
            names, columns = ("part", "line", "reason", "text"), np.array(lines, object).T.copy()
            self._db.register("lines", dict(zip(names, columns, strict=True)))
            self._db.execute("INSERT INTO omitted SELECT part, line, '', reason, text FROM lines")
            self._db.unregister("lines")

    def add(self, rows: Flags, reason: str, text: str, column: str = "") -> None:
        """`rows` marks rows of the table, and `text` is SQL for what to show of each."""
        if rows.any():
            self._db.register("marked", {"row": np.flatnonzero(rows)})
            self.add_where("rowid IN (FROM marked)", literal(reason), text, column)
            self._db.unregister("marked")

    def add_where(self, condition: str, reason: str, text: str, column: str = "") -> None:
        """All but `column` are SQL."""
        self._db.execute(
            f"INSERT INTO omitted SELECT part, line, {literal(column)}, {reason}, {text} "
            f"FROM cells WHERE {condition}"
        )

    def summary(self) -> list[Omission]:
        groups = self._db.sql(
            f"SELECT col, reason, count(*), min((part, line, coalesce(text, '')), {_EXAMPLES}) "
            "FROM omitted GROUP BY ALL ORDER BY ALL"
        )
        return [
            Omission(column, reason, count, [self._example(*example) for example in examples])
            for column, reason, count, examples in groups.fetchall()
        ]

    def warn(self) -> list[Omission]:
        found = self.summary()
        for omission in found[:_WARNINGS]:
            log.warning("left out of %s: %s", short_list(self._sources, 1), omission)
        if len(found) > _WARNINGS:
            log.warning("and more; `forewarn inspect` lists all that was left out")
        return found

    def __iter__(self) -> Iterator[tuple[str, int, str, str, str]]:
        """File, line, column, reason and text."""
        found = self._db.execute("FROM omitted ORDER BY part, line, col")
        while rows := found.fetchmany(10_000):
            for part, line, column, reason, text in rows:
                yield self._sources[part], line, column, reason, text or ""

    def _example(self, part: int, line: int, text: str) -> str:
        source = f"{self._sources[part]} " * (len(self._sources) > 1)
        return f"{source}line {line}" + f" {text[:80]!r}" * bool(text)
