"""An engine whose state survives a crash: a snapshot, and a journal of the steps since.

The engine is deterministic, so recovery is replaying the journal. Its alerts are not sent again
from there: each went into the outbox in the same transaction as the input that caused it.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from edge.assemble.buffer import Arrivals, Assembled
from edge.config.config import RecordingConfig
from edge.core.alerts import ANOMALY, FAILURE_RISK
from edge.core.arrays import spread
from edge.core.events import Event
from edge.core.readings import Readings, no_readings
from edge.engine.engine import Engine
from edge.engine.pipeline import Pipeline, build_pipeline
from edge.engine.state import State
from edge.engine.step import Step
from edge.model.inference import MachineModel
from edge.store.backfill import Backfill
from edge.store.checkpoint import Snapshot, read_snapshot, write_snapshot
from edge.store.codec import Damaged, pack, unpack
from edge.store.database import WAL_BYTES
from edge.store.recording import Recording
from edge.store.session import StoredSession

# A snapshot is taken when any of these is reached. The first two bound the time to restart.
_JOURNAL_BLOCKS = 1200
_JOURNAL_BYTES = 24 << 20  # or a third of the notes, as a large snapshot is dear to write
_JOURNAL_AGE_S = 3600.0


@dataclass(frozen=True, slots=True)
class Block:
    now: float
    readings: Readings
    events: list[Event]
    listened_s: float = 0.0
    # Or else the input of `gather`. The rows that it made follow in blocks of their own.
    gather: tuple[Arrivals | None, float, int] | None = None


class DurableEngine:
    def __init__(
        self, db: sqlite3.Connection, retention: RecordingConfig, first: Pipeline | None = None
    ) -> None:
        """Recovers what is stored. `first` is used only if nothing is."""
        self._db, self._retention = db, retention
        self._unsaved: list[bytearray] = []
        self._swap: Backfill | None = None
        self.observers: list[Callable[[Step], None]] = []  # shown each new step
        self._journal_blocks = self._journal_bytes = 0
        self._snapshot_at = 0.0
        self.session = StoredSession(db)
        snapshot = read_snapshot(db)
        self.recording = Recording(db, snapshot.last_chunk if snapshot else 0)
        if snapshot:
            same = first and first.spec == snapshot.spec
            self._start(first if first and same else build_pipeline(snapshot.spec), snapshot.state)
        elif first:
            self._start(first, None)
        else:
            raise Damaged("it holds no snapshot")
        for number, packed in db.execute("SELECT id, block FROM journal ORDER BY id"):
            if number != self._journal_blocks + 1 or not snapshot:
                raise Damaged("part of its journal is missing")
            block = unpack(packed, Block)
            if block.gather:
                self.engine.gather(*block.gather, block.now)
            else:
                self._apply(block.readings, block.events, block.now, block.listened_s)
            self._journal_blocks, self._journal_bytes = number, self._journal_bytes + len(packed)
        self._snapshot_due = not snapshot

    def step(
        self, readings: Readings, events: list[Event], now: float, listened_s: float = 0.0
    ) -> Step:
        step = self._apply(readings, events, now, listened_s)
        if self._swap:
            self._swap.reported.update(step.touched if events else ())
        self._unsaved.append(pack(Block(now, step.accepted, events, listened_s)))
        for observer in self.observers:
            observer(step)
        return step

    def gather(
        self, arrivals: Arrivals | None, tick_s: float, max_signals: int, now: float
    ) -> Assembled:
        """The caller must `step` every row of the result before the next commit."""
        given = arrivals and arrivals.compact(), tick_s, max_signals
        self._unsaved.append(pack(Block(now, no_readings(), [], gather=given)))
        return self.engine.gather(*given, now)

    def commit(self, now: float, snapshot: bool = False) -> None:
        """Saves everything since the last commit, or raises and can be called again."""
        unsaved, db = self._unsaved, self._db
        self._snapshot_at = self._snapshot_at or now
        size = self._journal_bytes + sum(map(len, unsaved))
        count = self._journal_blocks + len(unsaved)
        snapshot = (
            (snapshot and count > 0)
            or self._snapshot_due
            or count >= _JOURNAL_BLOCKS
            or size >= self._journal_room
            or abs(now - self._snapshot_at) >= _JOURNAL_AGE_S
        )
        if not (snapshot or unsaved or self.session.changed):
            return
        with db:
            if snapshot:
                self._write_snapshot(now)
            else:
                numbered = enumerate(unsaved, self._journal_blocks + 1)
                db.executemany("INSERT INTO journal VALUES (?, ?)", numbered)
                self.recording.write()
            self.session.write()
        self._unsaved, self._snapshot_due = [], False
        self.session.written()
        self._journal_blocks, self._journal_bytes = (0, 0) if snapshot else (count, size)
        self.recording.written()
        if snapshot:
            self._snapshot_at = now

    def change(self, pipeline: Pipeline) -> None:
        """It takes over once `advance_swap` has brought it up to date."""
        self._swap = (
            None if pipeline.spec == self.pipeline.spec else Backfill(pipeline, self.engine)
        )

    @property
    def models(self) -> list[MachineModel]:
        """Each once; first the one for machines in no group."""
        return list({model.id: model for model in reversed(self.pipeline.served) if model}.values())

    @property
    def swapping(self) -> bool:
        return self._swap is not None

    def advance_swap(self) -> None:
        if (swap := self._swap) and swap.catch_up(self.recording):
            self._swap = None
            self._start(swap.pipeline, self.engine.state)

    @property
    def _max_bytes(self) -> int:
        return self._retention.max_size_mb * 1_000_000

    @property
    def _journal_room(self) -> int:
        return min(max(_JOURNAL_BYTES, self.engine.state.memory.nbytes // 3), self._max_bytes // 16)

    def _start(self, pipeline: Pipeline, state: State | None) -> None:
        self.pipeline, spec, recall = pipeline, pipeline.spec, self.recording.recall
        self.engine = Engine(
            pipeline.groups, spec.time_base, state, recall, spec.max_machines, spec.listener
        )
        self._snapshot_due = True  # a journal is only ever replayed under its own setup

    def _apply(
        self, readings: Readings, events: list[Event], now: float, listened_s: float
    ) -> Step:
        step = self.engine.step(readings, events, now, listened_s)
        kinds = filter(step.outcomes.__contains__, (FAILURE_RISK, ANOMALY))
        scores = {kind: spread(step.outcomes[kind].score, step.admitted) for kind in kinds}
        self.recording.append(step.placed.rows, scores, now)
        return step

    def _write_snapshot(self, now: float) -> None:
        self._db.execute("DELETE FROM journal")
        self.recording.seal()
        snapshot = Snapshot(self.pipeline.spec, self.engine.state, self.recording.last_id)
        size = write_snapshot(self._db, snapshot)
        self.recording.write()
        # Room for the next journal, and for the next snapshot's passage through the WAL.
        reserve = WAL_BYTES + 2 * size + 4 * self._journal_room
        self.recording.prune(self._max_bytes - reserve, now - self._retention.max_age_days * 86_400)
        if self._db.execute("PRAGMA freelist_count").fetchone()[0] * 8192 > reserve:
            self._db.execute("PRAGMA incremental_vacuum").fetchall()  # the cap has been lowered
