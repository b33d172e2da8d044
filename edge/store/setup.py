"""What the engine runs with, and changing it for a new model while the old one scores on."""

from dataclasses import dataclass

import numpy as np

from edge.engine.alarm import Rule
from edge.engine.engine import Engine
from edge.engine.memory import Memory, present_life
from edge.model.risk import FailureRisk
from edge.model.runtime import Model
from edge.store.recording import Recording


@dataclass(frozen=True, slots=True)
class Setup:
    """All that a step's result depends on, besides the state and the input."""

    model: bytes
    rule: Rule
    max_machines: int


class Swap:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.model = setup, Model(setup.model)
        self._detectors = [FailureRisk(self.model, setup.rule)]
        self._memory, self._chunk_id = Memory.blank(self._detectors), 0
        # A report that comes meanwhile may move the start of a life behind what has been read.
        self.reported: set[str] = set()

    def catch_up(self, engine: Engine, recording: Recording) -> Memory | None:
        """Shows the new model one more chunk. After the last, returns its memory of the fleet."""
        timeline, lives, memory = engine.state.timeline, engine.scorecard.lives, self._memory
        chunk, machines = recording.chunk_after(self._chunk_id), len(engine.state.fleet)
        self._chunk_id, rows = chunk or (self._chunk_id, recording.open_rows())
        memory.grow(machines)
        memory.relive(rows, self._detectors, timeline, lives)
        if chunk:
            return None
        # Where the recording has nothing left of a life, it goes on from empty memory.
        unrecorded = np.flatnonzero(np.isnan(memory.life[:machines, 0]))
        memory.forget(unrecorded, present_life(unrecorded, timeline, lives))
        return memory
