"""The detectors' memory of each machine's present life, and rebuilding it from a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Flags, Floats, Ints, grown
from edge.engine.detector import Detector
from edge.engine.rows import OUT_OF_ORDER, Rows
from edge.engine.runs import Runs
from edge.engine.timeline import Timeline
from edge.lives import Lives, track_of


@dataclass
class Memory:
    tables: dict[str, Floats]  # by kind of alert; a row per machine
    life: Floats = field(default_factory=lambda: np.empty((0, 2)))  # its lap, and when it was born

    @classmethod
    def blank(cls, detectors: Sequence[Detector]) -> "Memory":
        return cls({detector.kind: np.empty((0, detector.memory_width)) for detector in detectors})

    def grow(self, machines: int) -> None:
        self.life = grown(self.life, machines, np.nan)
        self.tables = {kind: grown(table, machines) for kind, table in self.tables.items()}

    def forget(self, machines: Ints, life: Floats) -> None:
        """Begins these machines' `life` again, knowing nothing of it."""
        self.life[machines] = life
        for table in self.tables.values():
            table[machines] = 0

    def admit(self, rows: Rows, lives: Lives) -> tuple[Flags, Rows, Runs]:
        """Leaves out what is late or in downtime, and finds where the rest begin a new life."""
        born = lives.born(rows.track, rows.time)
        running = (rows.time > born) & (rows.lap != OUT_OF_ORDER)
        rows = rows.where(running)
        life = np.column_stack([rows.lap, born[running]])
        machines = Runs(rows.machine)
        differs = life != machines.previous(life, self.life)
        machines.store(life, self.life)
        fresh = differs[:, 0] | differs[:, 1]
        return running, rows, Runs(rows.machine, fresh) if fresh.any() else machines

    def relive(
        self, rows: Rows, detectors: Sequence[Detector], timeline: Timeline, lives: Lives
    ) -> None:
        """Takes in those recorded rows that are of their machine's present life."""
        life = present_life(rows.machine, timeline, lives)
        rows = rows.where((rows.lap == life[:, 0]) & (rows.time > life[:, 1]))
        _, rows, runs = self.admit(rows.by_machine(), lives)
        for detector in detectors:
            detector.remember(rows, runs, self.tables[detector.kind])


def present_life(machines: Ints, timeline: Timeline, lives: Lives) -> Floats:
    lap = timeline.lap[machines]
    # A machine with no reading yet has a clock of -inf, which has no place in a complex key.
    born = lives.born(track_of(machines, lap), np.nan_to_num(timeline.clock[machines]))
    return np.column_stack([lap, born])
