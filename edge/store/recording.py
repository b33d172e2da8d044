"""The readings that the gateway has taken, and their scores, in chunks, capped by size and age."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Floats, Ints
from edge.core.rows import Rows, join
from edge.store.codec import Damaged, pack, unpack
from edge.store.database import open_to_read

_CHUNK_CELLS = 100_000  # a chunk is written, or read and worked through, without a pause

log = logging.getLogger("forewarn")


class _StoredRows(NamedTuple):
    """It is stored without its field names, so that no renaming in the code can change it."""

    machine: Ints
    clock_epoch: Ints
    time: Floats
    signals: tuple[str, ...]
    values: Floats
    scores: dict[str, NDArray[Any]]


class Scored(NamedTuple):
    rows: Rows
    scores: dict[str, NDArray[Any]]  # by detector id, one a row; NaN where there was none

    def of(self, machine: int) -> "Scored":
        own = np.flatnonzero(self.rows.machine == machine)
        return Scored(self.rows.take(own), {name: s[own] for name, s in self.scores.items()})


class _Chunk(NamedTuple):
    id: int
    recorded_at: float
    last_stamp: float
    machines: bytes
    rows: bytearray


class Recording:
    """New rows wait in memory until they fill a chunk. The journal can restore them."""

    def __init__(self, db: sqlite3.Connection, last_id: int) -> None:
        """Chunks after the checkpoint's `last_id` are passed over: recovery makes them again."""
        self._db = db
        self.last_id = self._written_id = last_id
        self._unwritten: list[_Chunk] = []
        self._parts: list[Scored] = []
        self._signals: set[str] = set()
        self._length, self._now = 0, 0.0
        self.folder = Path(db.execute("PRAGMA database_list").fetchone()[2]).parent
        self._moving = threading.Lock()  # held while rows move on, so a `view` sees each once

    def append(self, rows: Rows, scores: dict[str, Floats], now: float) -> None:
        width = len(self._signals.union(rows.signals))
        if (self._length + len(rows)) * width > _CHUNK_CELLS:
            self.seal()
        if len(rows):
            self._parts.append(Scored(rows, scores))
            self._signals.update(rows.signals)
            self._length, self._now = self._length + len(rows), now

    def seal(self) -> None:
        if self._parts:
            rows, scores = _join(self._parts)
            machines = np.flatnonzero(np.bincount(rows.machine)).astype("<u4").tobytes()
            self.last_id += 1
            columns = rows.machine, rows.clock_epoch, rows.time, rows.signals, rows.values
            packed = pack(_StoredRows(*columns, scores))
            chunk = _Chunk(self.last_id, self._now, float(rows.time.max()), machines, packed)
            with self._moving:
                self._unwritten.append(chunk)
                self._parts, self._signals, self._length = [], set(), 0

    def write(self) -> None:
        """Within a transaction."""
        self._db.executemany("REPLACE INTO recording VALUES (?, ?, ?, ?, ?)", self._unwritten)

    def written(self) -> None:
        """Once that transaction has committed."""
        with self._moving:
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
        return found and (found[0], _unpack(found[1]).rows)

    def open_rows(self) -> Rows:
        return join([part.rows for part in self._parts])

    def __iter__(self) -> Iterator[Rows]:
        chunk_id = 0
        while found := self.chunk_after(chunk_id):
            chunk_id, rows = found
            yield rows
        yield self.open_rows()

    def rows_of(self, machines: Ints, since: float) -> Iterator[Rows]:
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

    @contextmanager
    def view(self) -> Iterator["RecordingView"]:
        """The one method that another thread may call."""
        with self._moving:
            held = self._written_id, self._unwritten.copy(), self._parts.copy()
        with open_to_read(self.folder) as db:
            yield RecordingView(db, *held)


class RecordingView:
    """The recording at one moment, read a machine and a chunk at a time."""

    def __init__(
        self, db: sqlite3.Connection, written_id: int, unwritten: list[_Chunk], parts: list[Scored]
    ) -> None:
        self._db, self._written_id, self._parts = db, written_id, parts
        self._unwritten = {chunk.id: chunk for chunk in unwritten}

    def open_rows(self, machine: int) -> Scored:
        machines = np.concatenate([np.empty(0, int), *(part.rows.machine for part in self._parts)])
        ends = np.cumsum([len(part.rows) for part in self._parts])
        holding = np.unique(np.searchsorted(ends, np.flatnonzero(machines == machine), "right"))
        return _join([self._parts[place] for place in holding]).of(machine)

    def chunk_ids(self, since: float) -> Iterator[int]:
        """Newest first. Those left out have no stamp from `since` on."""
        yield from reversed(self._unwritten)
        query = "SELECT id FROM recording WHERE last_stamp >= ? AND id <= ? ORDER BY id DESC"
        yield from (row[0] for row in self._db.execute(query, [since, self._written_id]))

    def chunk(self, chunk_id: int, machine: int) -> tuple[Scored | None, int]:
        """The machine's rows in it, if any, and how many bytes had to be read."""
        heard = self._blob(chunk_id, "machines")
        if machine not in np.frombuffer(heard, "<u4"):
            return None, len(heard)
        packed = self._blob(chunk_id, "rows")
        return _unpack(packed).of(machine), len(packed)

    def _blob(self, chunk_id: int, column: str) -> bytes:
        if chunk := self._unwritten.get(chunk_id):
            return bytes(getattr(chunk, column))
        with self._db.blobopen("recording", column, chunk_id, readonly=True) as blob:
            return blob.read()


def _join(parts: Sequence[Scored]) -> Scored:
    scores = {}
    for name in dict.fromkeys(name for part in parts for name in part.scores):
        pieces = [s[name] if name in s else np.full(len(rows), np.nan) for rows, s in parts]
        scores[name] = np.concatenate(pieces, dtype=np.float32)
    return Scored(join([part.rows for part in parts]), scores)


def _unpack(packed: bytes | bytearray) -> Scored:
    try:
        stored = unpack(packed, _StoredRows)
        return Scored(Rows(*stored[:5]), stored.scores)
    except Damaged as error:
        # Old readings are no reason to stop scoring new ones.
        log.error("skipping a damaged part of the recording: %s", error)
        return _join([])
