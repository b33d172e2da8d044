"""Every detector's state for each machine. It is a cache, but may outlast the recording."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints, grown, stretch
from edge.core.lives import Lives
from edge.core.rows import OUT_OF_ORDER, Rows
from edge.core.segments import Segments
from edge.detectors.base import Detector, DetectorState
from edge.detectors.channels import SPARE_CHANNEL
from edge.engine import run_state
from edge.engine.groups import Group

RUN_STATE = "run_state"  # is stored like a detector, under this id


@dataclass
class StateTable:
    version: int
    machines: Floats  # a row per machine
    signals: Floats  # a row per channel

    @property
    def layout(self) -> tuple[int, int, int]:
        return self.version, self.machines.shape[1], self.signals.shape[1]


@dataclass
class StateStore:
    tables: dict[str, StateTable]  # by detector id
    # Per machine, the life that its rows are of: the clock epoch, and the stamp that it started at.
    life: Floats = field(default_factory=lambda: np.empty((0, 2)))

    @classmethod
    def blank(cls, groups: Sequence[Group]) -> "StateStore":
        layouts = {RUN_STATE: (run_state.VERSION, run_state.WIDTH, 0)}
        for detector in (detector for group in groups for detector in group.detectors):
            # Where groups differ in what one detector keeps, the widest sets the table's width.
            _, machine, signal = layouts.get(detector.id, (0, 0, 0))
            widths = max(machine, detector.state_width), max(signal, detector.signal_width)
            layouts[detector.id] = detector.version, *widths
        tables = {
            name: StateTable(version, np.empty((0, machine)), np.empty((0, signal)))
            for name, (version, machine, signal) in layouts.items()
        }
        return cls(tables)

    @property
    def nbytes(self) -> int:
        return sum(table.machines.nbytes + table.signals.nbytes for table in self.tables.values())

    def grow(self, machines: int, channels: int) -> None:
        self.life = grown(self.life, machines, np.nan)
        for table in self.tables.values():
            stretch(table.machines, machines)
            stretch(table.signals, channels)

    def state_of(
        self, detector: Detector, machines: Ints, channels: NDArray[np.int32]
    ) -> AbstractContextManager[DetectorState]:
        """`channels` is machine by slot."""
        widths = detector.state_width, channels, detector.signal_width
        return self.checked_out(detector.id, machines, *widths)

    @contextmanager
    def checked_out(
        self,
        name: str,
        machines: Ints,
        width: int,
        channels: NDArray[np.int32] | None = None,
        signal_width: int = 0,
    ) -> Iterator[DetectorState]:
        """Copies out these machines' rows of a table, and writes them back afterwards."""
        table = self.tables[name]
        channels = np.empty((len(machines), 0), np.int32) if channels is None else channels
        own = table.machines.take(machines, axis=0)
        signals = (
            table.signals.take(channels, 0) if signal_width else np.empty((*channels.shape, 0))
        )
        yield DetectorState(own[:, :width], signals[..., :signal_width])
        table.machines[machines] = own
        if signal_width:
            table.signals[channels], table.signals[SPARE_CHANNEL] = signals, 0

    @contextmanager
    def preserving(self, names: Sequence[str], machines: Ints, channels: Ints) -> Iterator[None]:
        """Undoes afterwards whatever is done to these rows of these tables."""
        tables = [self.tables[name] for name in names]
        saved = [(table.machines[machines], table.signals[channels]) for table in tables]
        yield
        for table, rows in zip(tables, saved, strict=True):
            table.machines[machines], table.signals[channels] = rows

    def reset(self, detectors: Iterable[str], machines: Ints, channels: Ints) -> None:
        for table in map(self.tables.__getitem__, detectors):
            table.machines[machines], table.signals[channels] = 0, 0

    def copy(self, other: "StateStore", detector: str, machines: Ints, channels: Ints) -> None:
        ours, theirs = self.tables[detector], other.tables[detector]
        for target, source, rows in (
            (ours.machines, theirs.machines, machines),
            (ours.signals, theirs.signals, channels),
        ):
            width = min(target.shape[1], source.shape[1])
            target[rows, :width] = source[rows, :width]

    def admit(self, rows: Rows, lives: Lives) -> tuple[Flags, Rows, Flags, Floats]:
        """Leaves out the rows that are late or in downtime. Returns which are kept, those rows,
        which of them begin a new life, and when each one's life started."""
        at = rows.series_id, rows.time
        start = lives.with_services(*at, lives.life_start(*at))
        admitted = (rows.time > start) & (rows.clock_epoch != OUT_OF_ORDER)
        rows, start = rows.where(admitted), start[admitted]
        life, segments = np.column_stack([rows.clock_epoch, start]), Segments(rows.machine)
        differs = life != segments.previous(life, self.life)
        segments.store(life, self.life)
        return admitted, rows, differs[:, 0] | differs[:, 1], start
