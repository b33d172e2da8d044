"""Everything that the engine remembers between batches. A snapshot is exactly this."""

from dataclasses import dataclass, field

import numpy as np

from edge.alerting.board import Board, Waves
from edge.alerting.staleness import Silence
from edge.assemble.buffer import ValueBuffer
from edge.assemble.deduplicate import Deduplicator
from edge.core.alerts import KINDS
from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.event_time import Timeline
from edge.core.lives import MAX_MACHINES
from edge.core.machine_index import Fleet
from edge.detectors.channels import Channels
from edge.engine.detector_state import Memory
from edge.scorecard.event_log import EventLog
from edge.scorecard.scorecard import Marks


@dataclass
class State:
    memory: Memory
    readings: int = 0
    fleet: Fleet = field(default_factory=Fleet)
    channels: Channels = field(default_factory=Channels)
    duplicates: Deduplicator = field(default_factory=Deduplicator)
    intake: ValueBuffer = field(default_factory=ValueBuffer)
    timeline: Timeline = field(default_factory=Timeline)
    silence: Silence = field(default_factory=Silence)
    waves: Waves = field(default_factory=Waves)
    ledgers: dict[int, EventLog] = field(default_factory=dict)
    boards: dict[str, Board] = field(default_factory=lambda: {kind: Board() for kind in KINDS})
    marks: dict[str, Marks] = field(default_factory=dict)  # by kind of alert that is graded
    # Per machine.
    stopped: Flags = field(default_factory=lambda: np.empty(0, bool))  # or still starting
    retired: Flags = field(default_factory=lambda: np.empty(0, bool))
    relearned: Floats = field(
        default_factory=lambda: np.empty((0, 2))
    )  # at this clock epoch and stamp

    def grow(self) -> None:
        """Makes room in every table for the machines now in the fleet."""
        machines = len(self.fleet)
        self.memory.grow(machines, self.channels.count)
        self.stopped, self.retired = grown(self.stopped, machines), grown(self.retired, machines)
        self.relearned = grown(self.relearned, machines, -np.inf)
        for tables in (self.channels, self.duplicates, self.timeline, self.silence):
            tables.grow(machines)
        for board in self.boards.values():
            board.grow(machines)
        for marks in self.marks.values():
            marks.grow(machines)

    def stand_in(self, name: str) -> int:
        """The number of a name that stands for many machines. It has no clock."""
        number = int(self.fleet.register([name], MAX_MACHINES)[0])
        self.grow()
        return number

    def relearned_at(self, machines: Ints, clock_epochs: Ints) -> Floats:
        clock_epoch, stamp = self.relearned.take(machines, axis=0).T
        return np.where(clock_epoch == clock_epochs, stamp, -np.inf)

    def clear_scorecard(self, kind: str) -> None:
        """For a new detector, which answers only for the alerts that it takes over still open."""
        self.marks.pop(kind, None)
        board = self.boards[kind]
        board.alarm.side[:], board.score[:], board.life[:] = 0, np.nan, np.nan
        for machine, ledger in self.ledgers.items():
            episodes, still_open = ledger.episodes.get(kind, []), bool(board.told[machine])
            if not still_open:
                board.alarm.reset(machine)
            for episode in episodes[: len(episodes) - still_open]:
                episode.retired = True
