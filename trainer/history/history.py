"""A recorded history, ready for the engine."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.events import Event
from edge.core.readings import Readings
from edge.model.manifest import Columns
from trainer.history.files.left_out import Omission
from trainer.history.parse.signals import Extent


@dataclass(frozen=True, slots=True)
class Labels:
    """Where the failures are written down. At most one is set."""

    events: Path | None = None
    failure_column: str | None = None
    run_to_failure: bool = False

    def __post_init__(self) -> None:
        if bool(self.events) + bool(self.failure_column) + self.run_to_failure > 1:
            raise UserError("give only one of --events, --failure-column and --run-to-failure")

    def __bool__(self) -> bool:
        return bool(self.events or self.failure_column or self.run_to_failure)


@dataclass(frozen=True, slots=True)
class ReadSummary:
    """How the files were read, for `inspect` to show."""

    roles: dict[str, str] = field(default_factory=dict)  # which columns have each role, in words
    extents: dict[str, Extent] = field(default_factory=dict)  # of each signal's values as written
    left_out: list[Omission] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class History:
    readings: Readings  # by machine, then clock epoch, then time
    clock_epochs: Ints  # per reading: how often its machine's counter had restarted
    events: list[Event]  # each with its clock epoch
    clock: Clock
    columns: Columns  # the roles, by name
    units: dict[str, str] = field(default_factory=dict)  # by signal, where known
    read_summary: ReadSummary = field(default_factory=ReadSummary)

    @property
    def interval(self) -> float:
        """The usual step between one machine's readings."""
        return usual_step(self.readings.machine, self.readings.time)

    @property
    def restarts(self) -> int:
        return int((self.clock_epochs[1:] > self.clock_epochs[:-1]).sum())


def usual_step(machine: Ints, time: Floats) -> float:
    steps = np.diff(time)[(machine[1:] == machine[:-1]) & (time[1:] > time[:-1])]
    return float(np.median(steps, overwrite_input=True)) if len(steps) else 1.0
