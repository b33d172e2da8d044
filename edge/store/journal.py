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
    # Or else the input of `Engine.assemble`. The rows that it made follow in entries of their own.
    assemble: tuple[Arrivals | None, float, int] | None = None


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.count = self.size = 0  # entries and bytes, the unwritten too
        self.unwritten: list[tuple[int, bytearray]] = []

    def read(self) -> Iterator[JournalEntry]:
        """Once, before anything is appended."""
        for number, packed in self._db.execute("SELECT id, entry FROM journal ORDER BY id"):
            if number != self.count + 1:
                raise Damaged("part of its journal is missing")
            self.count, self.size = number, self.size + len(packed)
            yield unpack(packed, JournalEntry)

    def append(self, entry: JournalEntry) -> None:
        packed = pack(entry)
        self.count, self.size = self.count + 1, self.size + len(packed)
        self.unwritten.append((self.count, packed))

    def write(self) -> None:
        """Within a transaction."""
        self._db.executemany("INSERT INTO journal VALUES (?, ?)", self.unwritten)
