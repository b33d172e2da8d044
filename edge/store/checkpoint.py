"""The engine's whole state on disk. Large arrays go in pieces, so that no second copy is made."""

import sqlite3
import zlib
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from edge.engine.pipeline import PipelineSpec
from edge.engine.state import State
from edge.store.codec import Damaged, pack, unpack

_PIECE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Snapshot:
    spec: PipelineSpec
    state: State
    last_chunk: int  # of the recording


def write_snapshot(db: sqlite3.Connection, snapshot: Snapshot) -> int:
    """Within a transaction. Returns its size."""
    arrays: list[NDArray[Any]] = []
    packed = pack(snapshot, arrays.append)
    pieces = [memoryview(packed), *(piece for array in arrays for piece in _pieces(array))]
    db.execute("DELETE FROM snapshot")
    rows = ((number, zlib.crc32(piece), piece) for number, piece in enumerate(pieces))
    db.executemany("INSERT INTO snapshot VALUES (?, ?, ?)", rows)
    return sum(map(len, pieces))


def read_snapshot(db: sqlite3.Connection) -> Snapshot | None:
    rows = db.execute("SELECT checksum, piece FROM snapshot ORDER BY id")
    if not (head := rows.fetchone()):
        return None
    arrays: list[NDArray[Any]] = []
    snapshot = unpack(head[1], Snapshot, arrays.append)
    for place in (piece for array in arrays for piece in _pieces(array)):
        checksum, piece = rows.fetchone() or (0, b"")
        if len(piece) != len(place) or zlib.crc32(piece) != checksum:
            raise Damaged("a checksum does not match")
        place[:] = piece
    rows.close()
    return snapshot


def _pieces(array: NDArray[Any]) -> list[memoryview]:
    whole = array.ravel().data.cast("B")
    return [whole[at : at + _PIECE_BYTES] for at in range(0, len(whole), _PIECE_BYTES)]
