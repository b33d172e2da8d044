"""What is kept of one kind of alert between batches."""

from dataclasses import dataclass, field

import numpy as np

from edge.core.alerts import Alert
from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.hysteresis import Alarm


@dataclass
class Waves:
    """Of `sensor` alerts. Times are the gateway's."""

    # When each signal last broke, and the first few machines on which it did.
    by_signal: dict[str, tuple[float, list[int]]] = field(default_factory=dict)
    crowded_at: float = 0.0
    told_at: float = 0.0


@dataclass
class Board:
    alarm: Alarm = field(default_factory=Alarm)
    # What subscribers were last told is open. When a failure is reported its alert leaves here at
    # once, while the alarm fires on until a later reading: stragglers then raise nothing new.
    open: dict[int, Alert] = field(default_factory=dict)
    folded: dict[int, Alert] = field(default_factory=dict)  # open, but told as one alert of many
    raised: int = 0
    # The rest is per machine. `told` is how grave its open alert was said to be, or 0.
    told: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    score: Floats = field(default_factory=lambda: np.empty(0))  # the latest
    life: Floats = field(default_factory=lambda: np.empty((0, 3)))
    learning: Flags = field(default_factory=lambda: np.empty(0, bool))
    # A shelf ends when the machine's clock reaches the first, or ours the second.
    shelf: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def grow(self, machines: int) -> None:
        self.alarm.grow(machines)
        self.told, self.learning = grown(self.told, machines), grown(self.learning, machines)
        self.score = grown(self.score, machines, np.nan)
        self.life = grown(self.life, machines, np.nan)
        self.shelf = grown(self.shelf, machines)

    def holding(self, machine: int) -> dict[int, Alert]:
        return self.folded if machine in self.folded else self.open

    def shelved(self, machines: Ints, stamps: Floats, now: float) -> Flags:
        stamp, wall = self.shelf[machines].T
        return np.asarray((stamps < stamp) & (now < wall))
