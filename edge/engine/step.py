"""What one step of the engine did with its input."""

from dataclasses import dataclass, field

import numpy as np

from edge.core.alerts import Alert
from edge.core.arrays import Flags, Floats
from edge.core.event_time import Placed
from edge.core.readings import Readings
from edge.engine.run_detector import Outcome


@dataclass(slots=True)
class Step:
    accepted: Readings  # the input less duplicates and refusals: replaying it repeats this step
    duplicates: int
    no_room: Readings  # of machines past the limit
    refusals: list[str | None]  # per event, why it was not taken
    placed: Placed  # the readings whose place in time is now known
    admitted: Flags  # of those, the ones that were in order and not in downtime
    working: Flags  # of the rows alive, as are the outcomes: not stopped or starting
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by kind of alert
    unsure: int = 0  # rows that could not tell whether their machine runs
    alerts: list[Alert] = field(default_factory=list)
    touched: list[int] = field(default_factory=list)  # machines with news, but no reading
    retired: list[str] = field(default_factory=list)

    def scores(self, kind: str) -> Floats:
        """Per settled row: the score, then remaining life's estimate, low and high."""
        scores = np.full((len(self.admitted), 4), np.nan)
        if outcome := self.outcomes.get(kind):
            scores[self.admitted, 0] = outcome.score
            scores[self.admitted, 1:] = np.nan if outcome.life is None else outcome.life
        return scores
