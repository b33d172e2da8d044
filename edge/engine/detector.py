"""What the engine asks of a detector: turn rows into evidence, and put evidence into words."""

from dataclasses import dataclass
from typing import Protocol

from edge.alerts import Reason, RemainingLife
from edge.arrays import Floats, Ints, Singles
from edge.engine.alarm import Rule
from edge.engine.rows import Rows
from edge.engine.runs import Runs


@dataclass(frozen=True, slots=True)
class Evidence:
    score: Floats  # from 0 to 1; NaN where a row could not be judged
    life: Floats | None = None  # remaining: estimate, low and high, in hours or counts
    inputs: Singles | None = None  # whatever the detector needs to explain a row


@dataclass(frozen=True, slots=True)
class Explanation:
    text: str
    reasons: list[Reason]
    remaining_life: RemainingLife | None = None


class Detector(Protocol):
    kind: str  # of the alerts it raises
    model: str | None
    rule: Rule
    memory_width: int

    def assess(self, rows: Rows, runs: Runs, memory: Floats) -> Evidence:
        """`memory` is all the detector's state, to update: a row per machine, at first zeros."""
        ...

    def remember(self, rows: Rows, runs: Runs, memory: Floats) -> None:
        """Updates `memory` as `assess` does, and judges nothing."""
        ...

    def explain(self, rows: Rows, evidence: Evidence, which: Ints) -> list[Explanation]: ...
