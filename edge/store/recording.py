"""The readings that the gateway has taken, in chunks, capped by size and age."""

import logging
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge.arrays import Ints
from edge.engine.rows import Rows, join
from edge.store.codec import Damaged, pack, unpack

_CHUNK_CELLS = 250_000  # a chunk is read and worked through in a few tens of milliseconds

log = logging.getLogger("forewarn")


class _Chunk(NamedTuple):
    id: int
    recorded_at: float
    last_stamp: float
    machines: bytes
    rows: bytearray


class Recording:
    """New rows wait in memory until they fill a chunk. The journal can restore them."""

    def __init__(self, db: sqlite3.Connection, last_id: int) -> None:
        """Chunks after the snapshot's `last_id` are passed over: recovery makes them again."""
        self._db = db
        self.last_id = self._written_id = last_id
        self._unwritten: list[_Chunk] = []
        self._parts: list[Rows] = []
        self._signals: set[str] = set()
        self._length, self._now = 0, 0.0

    def append(self, rows: Rows, now: float) -> None:
        width = len(self._signals.union(rows.signals))
        if (self._length + len(rows)) * width > _CHUNK_CELLS:
            self.seal()
        if len(rows):
            self._parts.append(rows)
            self._signals.update(rows.signals)
            self._length, self._now = self._length + len(rows), now

    def seal(self) -> None:
        if self._parts:
            rows = join(self._parts)
            machines = np.flatnonzero(np.bincount(rows.machine)).astype("<u4").tobytes()
            self.last_id += 1
            chunk = _Chunk(self.last_id, self._now, float(rows.time.max()), machines, pack(rows))
            self._unwritten.append(chunk)
            self._parts, self._signals, self._length = [], set(), 0

    def write(self) -> None:
        """Within a transaction."""
        self._db.executemany("REPLACE INTO recording VALUES (?, ?, ?, ?, ?)", self._unwritten)

    def written(self) -> None:
        """Once that transaction has committed."""
        self._unwritten.clear()
        self._written_id = self.last_id

    def prune(self, max_bytes: int, recorded_before: float) -> None:
        """Drops the oldest chunks until the whole database fits."""
        db = self._db
        db.execute("DELETE FROM recording WHERE recorded_at < ?", [recorded_before])
        oldest = "DELETE FROM recording WHERE id = (SELECT min(id) FROM recording)"
        used = """SELECT (page_count - freelist_count) * page_size
                  FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        while db.execute(used).fetchone()[0] > max_bytes and db.execute(oldest).rowcount:
            pass

    def chunk_after(self, chunk_id: int) -> tuple[int, Rows] | None:
        """For reading bit by bit while more is appended. `open_rows` come after the last."""
        query = "SELECT id, rows FROM recording WHERE id > ? AND id <= ? ORDER BY id LIMIT 1"
        unwritten = ((c.id, c.rows) for c in self._unwritten if c.id > chunk_id)
        stored = self._db.execute(query, [chunk_id, self._written_id]).fetchone()
        found = stored or next(unwritten, None)
        return found and (found[0], _rows(found[1]))

    def open_rows(self) -> Rows:
        return join(self._parts)

    def __iter__(self) -> Iterator[Rows]:
        chunk_id = 0
        while found := self.chunk_after(chunk_id):
            chunk_id, rows = found
            yield rows
        yield self.open_rows()

    def recall(self, machines: Ints, since: float) -> Iterator[Rows]:
        """These machines' rows, from every chunk that reaches past the stamp."""
        query = "SELECT id, machines FROM recording WHERE last_stamp > ? AND id <= ? ORDER BY id"
        index = self._db.execute(query, [since, self._written_id]).fetchall()
        index += [(c.id, c.machines) for c in self._unwritten if c.last_stamp > since]
        for chunk_id, heard in index:
            if np.isin(np.frombuffer(heard, "<u4"), machines).any():
                _, rows = self.chunk_after(chunk_id - 1) or (0, join([]))
                yield rows.take(np.isin(rows.machine, machines))
        rows = self.open_rows()
        yield rows.take(np.isin(rows.machine, machines))


def _rows(packed: bytes | bytearray) -> Rows:
    try:
        return unpack(packed, Rows)
    except Damaged as error:
        # Old readings are no reason to stop scoring new ones.
        log.error("skipping a damaged part of the recording: %s", error)
        return join([])
