"""The engine's whole state on disk, as a run of pieces, so that no second copy of it is made.

The detectors' tables are most of it. They are written over many commits if they are large, so that
scoring goes on; until the last of those, the checkpoint before stays in force.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from edge.engine.pipeline import PipelineSpec
from edge.engine.row_table import Piece, Snapshot
from edge.engine.state import State
from edge.store.codec import Damaged, pack, unpack

_PIECE_BYTES = 1 << 20
_BYTES_A_COMMIT = 4 << 20
_DELETIONS_A_COMMIT = 32


@dataclass(frozen=True, slots=True)
class Checkpoint:
    spec: PipelineSpec
    state: State
    last_chunk: int  # of the recording
    last_entry: int = 0  # of the journal


class CheckpointWriter:
    """Its methods run within transactions. If one is rolled back, `close` it and begin anew."""

    def __init__(self, db: sqlite3.Connection, checkpoint: Checkpoint, at_once: bool) -> None:
        self._db, self.checkpoint, self.size = db, checkpoint, 0
        self._at_once = at_once or checkpoint.state.store.nbytes <= _BYTES_A_COMMIT
        if self._at_once:
            db.execute("DELETE FROM checkpoint")
        (self._first,) = db.execute("SELECT ifnull(max(id) + 1, 0) FROM checkpoint").fetchone()
        self._next, self.complete = self._first, False
        arrays: list[NDArray[Any]] = []
        self._insert(pack(checkpoint, arrays.append))
        for piece in (piece for array in arrays for piece in _pieces(array)):
            self._insert(piece, zlib.crc32(piece))
        tables = checkpoint.state.store.row_tables()
        self._snapshots = {key: Snapshot(table) for key, table in tables.items()}

    def advance(self) -> None:
        """Writes some more. With the last of it, this checkpoint comes into force."""
        enough = self.size + _BYTES_A_COMMIT
        for key, snapshot in self._snapshots.items():
            while not snapshot.done:
                for piece in snapshot.take(_PIECE_BYTES):
                    self._insert(pack((key, piece)))
                if self.size >= enough and not self._at_once:
                    break
        if all(snapshot.done for snapshot in self._snapshots.values()):
            self._db.execute("DELETE FROM checkpoint_in_force")
            span = self._first, self._next - 1
            self._db.execute("INSERT INTO checkpoint_in_force VALUES (?, ?)", span)
            self.complete = True

    def close(self) -> None:
        for snapshot in self._snapshots.values():
            snapshot.close()

    def _insert(self, piece: bytearray | memoryview, checksum: int = 0) -> None:
        """What is packed has a checksum of its own."""
        self._db.execute("INSERT INTO checkpoint VALUES (?, ?, ?)", (self._next, checksum, piece))
        self._next, self.size = self._next + 1, self.size + len(piece)


def delete_some_superseded(db: sqlite3.Connection) -> bool:
    """Within a transaction, and while none is being written. Returns whether there may be more."""
    superseded = (
        "SELECT id FROM checkpoint, checkpoint_in_force WHERE id NOT BETWEEN first AND last"
    )
    deleted = db.execute(
        f"DELETE FROM checkpoint WHERE id IN ({superseded} LIMIT {_DELETIONS_A_COMMIT})"
    )
    return deleted.rowcount == _DELETIONS_A_COMMIT


def read_checkpoint(db: sqlite3.Connection) -> Checkpoint | None:
    if not (span := db.execute("SELECT first, last FROM checkpoint_in_force").fetchone()):
        return None
    in_force = "FROM checkpoint WHERE id BETWEEN ? AND ?"
    (count,) = db.execute(f"SELECT count(*) {in_force}", span).fetchone()
    rows = db.execute(f"SELECT checksum, piece {in_force} ORDER BY id", span)
    if count != span[1] - span[0] + 1 or not (checkpoint := read_pieces(rows, Checkpoint)):
        raise Damaged("part of its checkpoint is missing")
    state, tables = checkpoint.state, checkpoint.state.store.row_tables()
    state.store.grow(len(state.fleet), state.channels.count)
    for _, packed in rows:
        key, piece = unpack(packed, tuple[str, Piece])
        tables[key].restore(piece)
    return checkpoint


def read_pieces[T](rows: Iterator[tuple[int, bytes]], kind: type[T]) -> T | None:
    """An object, and the large arrays that follow it."""
    if not (head := next(rows, None)):
        return None
    arrays: list[NDArray[Any]] = []
    found = unpack(head[1], kind, arrays.append)
    for place in (piece for array in arrays for piece in _pieces(array)):
        checksum, piece = next(rows, (0, b""))
        if len(piece) != len(place) or zlib.crc32(piece) != checksum:
            raise Damaged("a checksum does not match")
        place[:] = piece
    return found


def _pieces(array: NDArray[Any]) -> list[memoryview]:
    whole = array.ravel().data.cast("B")
    return [whole[at : at + _PIECE_BYTES] for at in range(0, len(whole), _PIECE_BYTES)]
