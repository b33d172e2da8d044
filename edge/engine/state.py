"""Everything that the engine remembers between batches. A snapshot is exactly this."""

from dataclasses import dataclass, field

from edge.engine.duplicates import Duplicates
from edge.engine.fleet import Fleet
from edge.engine.intake import Intake
from edge.engine.memory import Memory
from edge.engine.timeline import Timeline
from edge.engine.watch import Board
from edge.scorecard.ledger import Ledger
from edge.scorecard.scorecard import Marks


@dataclass
class State:
    memory: Memory
    readings: int = 0
    fleet: Fleet = field(default_factory=Fleet)
    duplicates: Duplicates = field(default_factory=Duplicates)
    intake: Intake = field(default_factory=Intake)
    timeline: Timeline = field(default_factory=Timeline)
    ledgers: dict[int, Ledger] = field(default_factory=dict)
    boards: dict[str, Board] = field(default_factory=dict)  # by kind of alert
    marks: dict[str, Marks] = field(default_factory=dict)

    def grow(self) -> None:
        """Makes room in every table for the machines now in the fleet."""
        machines = len(self.fleet)
        self.memory.grow(machines)
        self.duplicates.grow(machines)
        self.timeline.grow(machines)
        for kind, board in self.boards.items():
            board.grow(machines)
            self.marks[kind].grow(machines)

    def clear_scorecard(self) -> None:
        """For a new model, which answers only for the alerts that it takes over still open."""
        self.marks.clear()
        for machine, ledger in self.ledgers.items():
            for kind, episodes in ledger.episodes.items():
                still_open = machine in self.boards[kind].open
                if not still_open:
                    self.boards[kind].alarm.reset(machine)
                for episode in episodes[: len(episodes) - still_open]:
                    episode.retired = True
