"""The engine's whole state on disk. Large arrays go in pieces, so that no second copy is made."""

import sqlite3
import zlib
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from edge.engine.pipeline import PipelineSpec
from edge.engine.state import State
from edge.store.codec import Damaged, T, pack, unpack

_PIECE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Checkpoint:
    spec: PipelineSpec
    state: State
    last_chunk: int  # of the recording


def write_checkpoint(db: sqlite3.Connection, checkpoint: Checkpoint) -> int:
    """Within a transaction. Returns its size."""
    arrays: list[NDArray[Any]] = []
    packed = pack(checkpoint, arrays.append)
    pieces = [memoryview(packed), *(piece for array in arrays for piece in _pieces(array))]
    db.execute("DELETE FROM checkpoint")
    rows = ((number, zlib.crc32(piece), piece) for number, piece in enumerate(pieces))
    db.executemany("INSERT INTO checkpoint VALUES (?, ?, ?)", rows)
    return sum(map(len, pieces))


def read_checkpoint(db: sqlite3.Connection) -> Checkpoint | None:
    return read_pieces(db.execute("SELECT checksum, piece FROM checkpoint ORDER BY id"), Checkpoint)


def read_pieces(rows: sqlite3.Cursor, kind: type[T]) -> T | None:
    if not (head := rows.fetchone()):
        return None
    arrays: list[NDArray[Any]] = []
    checkpoint = unpack(head[1], kind, arrays.append)
    for place in (piece for array in arrays for piece in _pieces(array)):
        checksum, piece = rows.fetchone() or (0, b"")
        if len(piece) != len(place) or zlib.crc32(piece) != checksum:
            raise Damaged("a checksum does not match")
        place[:] = piece
    rows.close()
    return checkpoint


def _pieces(array: NDArray[Any]) -> list[memoryview]:
    whole = array.ravel().data.cast("B")
    return [whole[at : at + _PIECE_BYTES] for at in range(0, len(whole), _PIECE_BYTES)]
