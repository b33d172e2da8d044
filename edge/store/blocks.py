"""The recording's table: blocks of rows, each behind a checksum, and an index of what they hold.

A block's id is its segment's number, then its place in the segment. Read in the order of their
ids, blocks give each machine's rows in the order they came.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Clock
from edge.core.rows import OUT_OF_ORDER, Rows, join
from edge.core.wording import short_list
from edge.store.codec import Damaged, pack, unpack
from edge.store.database import is_malformed

PLACES = 1 << 20  # in a segment
UNSORTED, IN_FULL = -1, 0  # levels; any higher one is thinned
CHUNK_CELLS = 100_000  # so many are written, or read and worked through, without a pause

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Scored:
    rows: Rows
    scores: dict[str, NDArray[Any]]  # by detector id, one a row; NaN where there was none
    rank: NDArray[np.uint8] | None = None  # for thinning; unsorted rows have none yet

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints | Flags | slice) -> Scored:
        scores = {name: column[rows] for name, column in self.scores.items()}
        return Scored(self.rows.take(rows), scores, None if self.rank is None else self.rank[rows])

    def of(self, machine: int) -> Scored:
        return self.take(np.flatnonzero(self.rows.machine == machine))

    def thinned(self, level: int | Ints) -> Scored:
        return self if self.rank is None else self.take(self.rank >= level)

    def narrowed(self) -> Scored:
        """Without the signals that none of its rows has."""
        rows = self.rows
        if not np.isnan(rows.values[:1]).any():
            return self
        sent = np.flatnonzero(~np.isnan(rows.values).all(axis=0))
        signals = tuple(rows.signals[column] for column in sent.tolist())
        return replace(self, rows=replace(rows, signals=signals, values=rows.values[:, sent]))


def join_scored(parts: Sequence[Scored]) -> Scored:
    scores = {}
    for name in dict.fromkeys(name for part in parts for name in part.scores):
        pieces = [p.scores[name] if name in p.scores else np.full(len(p), np.nan) for p in parts]
        scores[name] = np.concatenate(pieces, dtype=np.float32)
    ranks = [part.rank for part in parts if part.rank is not None]
    rank = np.concatenate(ranks) if ranks and len(ranks) == len(parts) else None
    return Scored(join([part.rows for part in parts]), scores, rank)


def in_chunks(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Joins small parts, as the engine and numpy have a fixed cost for each."""
    held: list[Rows] = []
    signals: set[str] = set()
    length = 0
    for rows in filter(len, parts):
        if held and (length + len(rows)) * len(signals.union(rows.signals)) > CHUNK_CELLS:
            yield join(held)
            held, signals, length = [], set(), 0
        held.append(rows)
        signals.update(rows.signals)
        length += len(rows)
    if held:
        yield join(held)


class Block(NamedTuple):
    """What the index says of one. These are the table's columns, but for the rows themselves."""

    id: int
    level: int
    recorded_at: float  # by the recording's own clock
    first_machine: int
    last_machine: int
    first_stamp: float  # of the typical machine
    last_stamp: float
    length: int
    width: int
    size: int  # in bytes

    @property
    def segment(self) -> int:
        return self.id // PLACES


class _StoredRows(NamedTuple):
    """It is stored without its field names, so that no renaming in the code can change it."""

    machine: NDArray[Any]
    clock_epoch: NDArray[Any]
    time: Floats
    signals: tuple[str, ...]
    values: Floats
    scores: dict[str, NDArray[Any]]
    rank: Any


Packed = tuple[Block, bytearray]


def pack_block(id_: int, level: int, recorded_at: float, scored: Scored) -> Packed:
    rows = scored.rows
    numbers = _narrowest(rows.machine), _narrowest(rows.clock_epoch)
    packed = pack(
        _StoredRows(*numbers, rows.time, rows.signals, rows.values, scored.scores, scored.rank)
    )
    machines = int(rows.machine.min()), int(rows.machine.max())
    stamps = first_stamp(rows), float(rows.time.max())
    shape = len(rows), len(rows.signals), len(packed)
    return Block(id_, level, recorded_at, *machines, *stamps, *shape), packed


def unpack_block(packed: bytes | bytearray) -> Scored:
    machine, clock_epoch, time, signals, values, scores, rank = unpack(packed, _StoredRows)
    rows = Rows(machine.astype(np.int64), clock_epoch.astype(np.int64), time, signals, values)
    return Scored(rows, scores, rank)


def first_stamp(rows: Rows) -> float:
    """The median of the machines' first stamps, so that one wrong clock does not move it."""
    timely = rows.clock_epoch != OUT_OF_ORDER
    machine, time = rows.machine[timely], rows.time[timely]
    firsts = np.sort(time[np.unique(machine, return_index=True)[1]] if len(time) else rows.time)
    return float(firsts[len(firsts) // 2])


def _narrowest(numbers: Ints) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(-int(numbers.max(initial=0)) - 1))


class BlockTable:
    """Old readings are no reason to stop scoring new ones, so damage here is passed over."""

    def __init__(self, db: sqlite3.Connection, losses: Losses) -> None:
        self.db, self.losses, self._indexed = db, losses, True

    def check_index(self) -> None:
        """SQLite may take zeroed entries for empty ones, and then search past good ones without a
        word. So a damaged index is not used at all: the table holds the same."""
        query = "SELECT count(*) - count(size + 0) FROM recording INDEXED BY recording_index"
        try:
            self._indexed = self.db.execute(query).fetchone()[0] == 0
        except sqlite3.DatabaseError as error:
            if not is_malformed(error):
                raise
            self._indexed = False

    def find(self, where: str = "1", *values: float, limit: int = -1) -> list[Block]:
        """In the order of their ids."""
        query = f"SELECT {', '.join(Block._fields)} FROM recording {{}} WHERE {where} ORDER BY id"
        query += f" LIMIT {limit}"
        source = "INDEXED BY recording_index" if self._indexed else "NOT INDEXED"
        try:
            found = self.db.execute(query.format(source), values).fetchall()
        except sqlite3.DatabaseError as error:
            if not (self._indexed and is_malformed(error)):
                raise
            self._indexed = False
            return self.find(where, *values, limit=limit)
        return list(map(Block._make, found))

    def read(self, block: Block) -> Scored | None:
        query = "SELECT rows FROM recording NOT INDEXED WHERE id = ?"
        try:
            (packed,) = self.db.execute(query, [block.id]).fetchone() or (b"",)
            return unpack_block(packed if isinstance(packed, bytes) else b"")
        except (Damaged, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.DatabaseError) and not is_malformed(error):
                raise
            self.losses.note(block)
            return None

    def write(self, blocks: Iterable[Packed]) -> None:
        """Within a transaction."""
        marks = ", ".join("?" * (len(Block._fields) + 1))
        rows = ((*block, packed) for block, packed in blocks)
        self.db.executemany(f"REPLACE INTO recording VALUES ({marks})", rows)

    def used_bytes(self) -> int:
        """Of the whole database."""
        query = """SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return int(self.db.execute(query).fetchone()[0])

    def delete(self, first_segment: int, last_segment: int) -> None:
        ids = first_segment * PLACES, (last_segment + 1) * PLACES
        self.db.execute("DELETE FROM recording WHERE id >= ? AND id < ?", ids)


class Losses:
    """The blocks that were found damaged. Each is logged once."""

    def __init__(self) -> None:
        self.blocks: set[Block] = set()
        # For the message. The engine's own, once there is one.
        self.names: list[str] = []
        self.clock = Clock(wall=True)

    @property
    def readings(self) -> int:
        return sum(block.length for block in self.blocks.copy())

    def note(self, block: Block) -> None:
        if block not in self.blocks:
            self.blocks.add(block)
            names = short_list(self.names[block.first_machine : block.last_machine + 1], 5)
            first, last = map(self.clock.show, (block.first_stamp, block.last_stamp))
            lost = f"{block.length:,} readings of {names}, from about {first} to {last}"
            lost = lost if block.length else f"a chunk of readings from after {first}"
            log.error("part of the recording is damaged, and is skipped; lost: %s", lost)
