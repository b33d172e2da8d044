"""Machines that are watched alike, chosen by a pattern on their ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from edge.core.alerts import kind_order
from edge.core.arrays import Floats, Ints, grown
from edge.core.machine_index import matcher
from edge.core.values import without_placeholders
from edge.detectors.base import Detector, Screen
from edge.engine.run_state import RunRule

NO_GROUP = -1


@dataclass(frozen=True)
class Group:
    detectors: Sequence[Detector]  # in order: one may discard values before the next sees them
    horizon: float
    machines: str = "*"
    run_rule: RunRule = field(default_factory=RunRule)
    placeholders: tuple[float, ...] = ()  # numbers that stand for no value
    payload_units: dict[str, str] = field(default_factory=dict)  # its detectors read this

    def __post_init__(self) -> None:
        topics = [detector.kind for detector in self.detectors if detector.publishes]
        if len(set(topics)) < len(topics):
            raise ValueError("two detectors would publish one kind of alert for the same machines")

    @cached_property
    def main(self) -> Detector | None:
        """The one that says whether a machine is being judged at all."""
        return next((d for d in self.detectors if d.charted and d.publishes), None)

    @property
    def patience(self) -> float:
        """How long a machine may go unscored. A stop that has to be guessed may last a weekend."""
        guessing = self.main and self.main.relearns and not self.run_rule.running
        return self.horizon * (4 if guessing else 1 / 12)

    @cached_property
    def screen(self) -> Screen | None:
        return next((detector for detector in self.detectors if isinstance(detector, Screen)), None)


class Groups:
    """A machine belongs to the first group whose pattern it fits."""

    def __init__(self, groups: Sequence[Group], names: list[str]) -> None:
        self.all, self._names = groups, names
        self._fits = [matcher(group.machines) for group in groups]
        self._horizons = np.array([*(group.horizon for group in groups), np.inf])
        self._numbers, self._known = np.empty(0, np.int64), 0
        # One for each id. Those that share an id differ only in their settings.
        every = sorted((d for g in groups for d in g.detectors), key=lambda d: kind_order(d.kind))
        self.detectors = {detector.id: detector for detector in every}

    def numbers(self, machines: Ints) -> Ints:
        if self._known < len(self._names):
            found = [
                next((number for number, fits in enumerate(self._fits) if fits(name)), NO_GROUP)
                for name in self._names[self._known :]
            ]
            self._numbers = grown(self._numbers, len(self._names))
            self._numbers[self._known : len(self._names)] = found
            self._known = len(self._names)
        return self._numbers[machines]

    def show_units(self, units: dict[str, str]) -> None:
        for group in self.all:
            group.payload_units.update(units)

    def machines_renamed(self) -> None:
        self._known = 0
        for detector in (detector for group in self.all for detector in group.detectors):
            detector.machines_renamed()

    def of(self, machine: int) -> Group:
        return self.all[int(self.numbers(np.array([machine]))[0])]

    def horizons(self, machines: Ints) -> Floats:
        return self._horizons[self.numbers(machines)]

    def split(self, machines: Ints) -> Iterator[tuple[Group, Ints | slice]]:
        """Each group that has any of these machines, and their places."""
        numbers = self.numbers(machines)
        for number, group in enumerate(self.all):
            if (ours := numbers == number).any():
                yield group, slice(None) if ours.all() else np.flatnonzero(ours)

    def without_placeholders(self, machines: Ints, values: Floats) -> Floats:
        """`values` has a row for each of `machines`. It is returned itself if nothing applies."""
        if any(group.placeholders for group in self.all):
            values = values.copy()
            for group, part in self.split(machines):
                values[part] = without_placeholders(values[part], group.placeholders)
        return values
