"""Where the detector keeps what in its notes. Once a life is learned, its normal takes the place
of the sums that it was made from."""

from dataclasses import dataclass
from typing import Self

from edge.core.arrays import Floats
from edge.detectors.base import DetectorState

PARTS = 8  # of the learning period, summed apart
NEIGHBOURS = 7  # a signal is compared with those this many slots away, at most

# Of a life. CLOCK is running time, and AGE counts stops too; both are in learning periods.
CLOCK, AGE, STAMP, SAMPLED, JUDGED, SCORE, LEARNED, LOADED, WARM_AT = range(9)
COUNTS = slice(9, 9 + PARTS)

# Of a signal or a condition. Sums are of values less the first, which keeps them precise.
LAST, HEARD, ORIGIN, COVERED = range(4)
SUMS = slice(4, 4 + PARTS)

# Of a condition: a context signal, or how lately the machine started.
LOW, HIGH = SUMS.stop, SUMS.stop + 1
GRAM = slice(HIGH + 1, None)
# Once learned. Nothing is judged while one that is NEEDED is missing.
USUAL, NEEDED, MIDDLE, PER_REACH, PRECISION = ORIGIN, COVERED, LOW, HIGH, GRAM

# Of a signal, while learning.
SQUARES = slice(SUMS.stop, SUMS.stop + PARTS)
PREVIOUS, FINENESS, TRAVEL = range(SQUARES.stop, SQUARES.stop + 3)  # FINENESS: 1 / least move
WITH_NEIGHBOURS = slice(TRAVEL + 1, TRAVEL + 1 + NEIGHBOURS)
WITH_CONDITIONS = slice(WITH_NEIGHBOURS.stop, None)

# Of a signal, once learned. A SCATTER of zero means that it is not judged.
MEAN, SCATTER, WIDTH, PARTNER, CORRELATION = range(ORIGIN, ORIGIN + 5)
SHIFT, SPREAD, LEVEL, VALUE, EXPECTED, GIVEN = range(CORRELATION + 1, CORRELATION + 7)
FITTED, SHOWN = slice(MEAN, CORRELATION + 1), slice(LEVEL, GIVEN + 1)
SLOPES = WITH_CONDITIONS


@dataclass(frozen=True, slots=True)
class Tables:
    """Views of the notes."""

    lives: Floats  # life by field
    conditions: Floats  # life by condition by field
    signals: Floats  # life by slot by field

    @classmethod
    def of(cls, notes: DetectorState, conditions: int) -> Self:
        own = notes.machine
        each = own[:, COUNTS.stop :].reshape(len(own), conditions, -1)
        return cls(own[:, : COUNTS.stop], each, notes.signals)


def widths(conditions: int) -> tuple[int, int]:
    """Of the notes of a life, and of a signal."""
    return COUNTS.stop + conditions * (GRAM.start + conditions), SLOPES.start + conditions
