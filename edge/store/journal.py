"""The engine's input since the last checkpoint. Replaying it brings the engine up to date."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from edge.assemble.buffer import Arrivals
from edge.core.events import Event
from edge.core.readings import Readings
from edge.store.codec import Damaged, pack, unpack


@dataclass(frozen=True, slots=True)
class JournalEntry:
    now: float
    readings: Readings
    events: list[Event]
    listened_s: float = 0.0
    more_heard: bool = False
    # Or else the input of `Engine.assemble`. The rows that it made follow in entries of their own.
    assemble: tuple[Arrivals | None, float, int] | None = None


class Journal:
    def __init__(self, db: sqlite3.Connection, after: int) -> None:
        """`after` is the last entry that the checkpoint takes in."""
        self._db, self.last = db, after
        self.count = self.size = 0  # entries and bytes since the last `restart`, the unwritten too
        self.unwritten: list[tuple[int, bytearray]] = []

    def read(self) -> Iterator[JournalEntry]:
        """Once, before anything is appended."""
        for number, packed in self._db.execute("SELECT id, entry FROM journal ORDER BY id"):
            if number != self.last + 1:
                raise Damaged("part of its journal is missing")
            self._count(packed)
            yield unpack(packed, JournalEntry)

    def append(self, entry: JournalEntry) -> None:
        self._count(packed := pack(entry))
        self.unwritten.append((self.last, packed))

    def write(self, after: int | None = None) -> None:
        """Within a transaction. With `after`, that entry and those before it are dropped."""
        if after is not None:
            self._db.execute("DELETE FROM journal WHERE id <= ?", [after])
        wanted = (row for row in self.unwritten if row[0] > (after or 0))
        self._db.executemany("INSERT INTO journal VALUES (?, ?)", wanted)

    def restart(self) -> None:
        """As a checkpoint begins."""
        self.count = self.size = 0

    def _count(self, packed: bytes | bytearray) -> None:
        self.last, self.count, self.size = self.last + 1, self.count + 1, self.size + len(packed)
