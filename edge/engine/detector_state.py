"""The detectors' memory of each machine's present life, and rebuilding it from a recording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge.core.alerts import ANOMALY, SENSOR
from edge.core.arrays import Flags, Floats, Ints, grown, stretch
from edge.core.event_time import Timeline
from edge.core.lives import Lives, series_id_of
from edge.core.rows import OUT_OF_ORDER, Rows
from edge.core.segments import Segments
from edge.engine import run_state as duty
from edge.engine.groups import Group

DUTY = "duty"
_LEARNED = (ANOMALY, SENSOR)


@dataclass
class Memory:
    own: dict[str, Floats]  # by kind of alert, and DUTY; a row per machine
    signals: dict[str, Floats]  # by kind of alert; a row per channel
    life: Floats = field(
        default_factory=lambda: np.empty((0, 2))
    )  # its clock epoch, and when it was born

    @classmethod
    def blank(cls, groups: Sequence[Group]) -> "Memory":
        # Where groups differ in what they keep of one kind, the widest sets the table's width.
        detectors = [detector for group in groups for detector in group.detectors]
        by_own = sorted(detectors, key=lambda detector: detector.state_width)
        by_signal = sorted(detectors, key=lambda detector: detector.signal_width)
        own = {d.kind: np.empty((0, d.state_width)) for d in by_own}
        signals = {d.kind: np.empty((0, d.signal_width)) for d in by_signal}
        return cls(own | {DUTY: np.empty((0, duty.WIDTH))}, signals)

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in (*self.own.values(), *self.signals.values()))

    def grow(self, machines: int, channels: int) -> None:
        self.life = grown(self.life, machines, np.nan)
        for tables, rows in ((self.own, machines), (self.signals, channels)):
            for table in tables.values():
                stretch(table, rows)

    def forget(self, machines: Ints, channels: Ints, life: Floats) -> None:
        """Begins these machines' `life` again, knowing nothing of it."""
        self.life[machines] = life
        self._wipe(self.own, machines, channels)

    def unlearn(self, machines: Ints, channels: Ints) -> None:
        """Forgets what is normal for them. A model's features go on."""
        self._wipe(self.own.keys() & _LEARNED, machines, channels)
        self.own[DUTY][machines, duty.WORKED] = 0

    def copy(self, other: "Memory", kind: str, machines: Ints, channels: Ints) -> None:
        for ours, theirs, rows in (
            (self.own, other.own, machines),
            (self.signals, other.signals, channels),
        ):
            if kind in theirs:
                width = min(ours[kind].shape[1], theirs[kind].shape[1])
                ours[kind][rows, :width] = theirs[kind][rows, :width]

    def admit(self, rows: Rows, lives: Lives) -> tuple[Flags, Rows, Flags, Floats]:
        """Leaves out what is late or in downtime. Of the rest, finds which begin a new life, and
        when each one's life was born."""
        life_start = lives.life_start(rows.series_id, rows.time)
        alive = (rows.time > life_start) & (rows.clock_epoch != OUT_OF_ORDER)
        rows = rows.where(alive)
        life = np.column_stack([rows.clock_epoch, life_start[alive]])
        machines = Segments(rows.machine)
        differs = life != machines.previous(life, self.life)
        machines.store(life, self.life)
        return alive, rows, differs[:, 0] | differs[:, 1], life[:, 1]

    def _wipe(self, kinds: Iterable[str], machines: Ints, channels: Ints) -> None:
        for kind in kinds:
            self.own[kind][machines] = 0
            if kind in self.signals:
                self.signals[kind][channels] = 0


def present_life(machines: Ints, timeline: Timeline, lives: Lives) -> Floats:
    clock_epoch = timeline.clock_epoch[machines]
    # A machine with no reading yet has a clock of -inf, which has no place in a complex key.
    life_start = lives.life_start(
        series_id_of(machines, clock_epoch), np.nan_to_num(timeline.clock[machines])
    )
    return np.column_stack([clock_epoch, life_start])
