"""Brings new detectors up to date from the recording, while the old ones score on."""

import numpy as np

from edge.core.alerts import ANOMALY
from edge.core.arrays import Flags
from edge.engine.detector_state import DUTY, Memory, present_life
from edge.engine.engine import Engine
from edge.engine.group_batch import recollect, relive
from edge.engine.groups import Groups
from edge.engine.pipeline import Pipeline
from edge.store.recording import Recording


class Backfill:
    def __init__(self, pipeline: Pipeline, engine: Engine) -> None:
        self.pipeline, self._engine = pipeline, engine
        self._groups = Groups(pipeline.groups, engine.state.fleet.names)
        self._memory, self._chunk_id = Memory.blank(pipeline.groups), 0
        # A report that comes meanwhile may move the start of a life behind what has been read.
        self.reported: set[int] = set()

    def catch_up(self, recording: Recording) -> bool:
        """Works through one more chunk. After the last, changes the state and returns True."""
        state, lives, memory = self._engine.state, self._engine.scorecard.lives, self._memory
        memory.grow(len(state.fleet), state.channels.count)
        changed = {kind: self._changed(kind) for kind in memory.own}
        if (rebuilt := np.any(list(changed.values()), axis=0)).any():
            chunk = recording.chunk_after(self._chunk_id)
            self._chunk_id, rows = chunk or (self._chunk_id, recording.open_rows())
            relive(rows.where(rebuilt[rows.machine]), self._groups, state, memory, lives)
            if chunk:
                return False
            reported = np.array(sorted(self.reported), np.int64)
            recollect(reported, recording.recall, self._groups, state, memory, lives)
        self._take_over(changed)
        return True

    def _changed(self, kind: str) -> Flags:
        """Per machine: whether its notes of this kind no longer mean the same."""
        old, new = self._engine.groups, self._groups
        kind = ANOMALY if kind == DUTY else kind  # which holds how long it has been learning
        differs = np.array(
            [[a.state_key(kind) != b.state_key(kind) for b in new.all] for a in old.all]
        )
        machines = np.arange(len(self._engine.state.fleet))
        changed: Flags = differs[old.numbers(machines), new.numbers(machines)]
        return changed

    def _take_over(self, changed: dict[str, Flags]) -> None:
        state, memory = self._engine.state, self._memory
        # Where the recording has nothing left of a life, it goes on from empty memory.
        machines = np.arange(len(state.fleet))
        life = present_life(machines, state.timeline, self._engine.scorecard.lives)
        stale = machines[(memory.life[machines] != life).any(axis=1)]
        memory.forget(stale, state.channels.of(stale), life[stale])
        for kind, differs in changed.items():
            # Notes that still hold are kept, as they may reach further back than the recording.
            kept = machines[~differs]
            memory.copy(state.memory, kind, kept, state.channels.of(kept))
            if kind != DUTY and differs.any():
                state.clear_scorecard(kind)
        for board in state.boards.values():
            board.alarm.side[machines[changed[DUTY]]] = 0
        memory.life, state.memory = state.memory.life, memory
