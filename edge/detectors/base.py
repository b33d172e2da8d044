"""What the engine asks of a detector: turn rows into evidence, and put evidence into words."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from edge.core.alerts import Explanation
from edge.core.arrays import Flags, Floats, Ints
from edge.core.hysteresis import Rule
from edge.detectors.batch import Batch


@dataclass(frozen=True, slots=True)
class Notes:
    """All of a detector's state, to update in place. A life begins with zeros.

    `batch.runs.machine` gives each row's place in both tables.
    """

    own: Floats  # life by `memory_width`
    signals: Floats  # life by slot by `signal_width`


@dataclass(frozen=True, slots=True)
class Evidence:
    score: Floats  # from 0 to 1; NaN where a row could not be judged
    life: Floats | None = None  # remaining: estimate, low and high, in hours or counts
    inputs: Any = None  # whatever the detector needs to explain a row
    learning: Flags | None = None  # has no score yet, and will have
    causes: Ints | None = None  # how many things are wrong; one more is announced anew


@runtime_checkable
class Screen(Protocol):
    """A detector that can tell some broken values at sight, before the running rule trusts them."""

    def impossible(self, signal: str, values: Floats) -> Flags: ...


class Detector(Protocol):
    kind: str  # of the alerts it raises
    model: str | None
    rule: Rule
    critical_at: float  # the score from which an alert is critical
    memory_width: int
    signal_width: int
    basis: object  # what its notes depend on: they are rebuilt when this changes

    def assess(self, batch: Batch, notes: Notes) -> Evidence: ...

    def remember(self, batch: Batch, notes: Notes) -> None:
        """Updates the notes, and discards values, as `assess` does. Judges nothing."""
        ...

    def explain(self, batch: Batch, evidence: Evidence, which: Ints) -> list[Explanation]: ...

    def eased(self, score: float) -> str:
        """Completes "cleared, as ..."."""
        ...
