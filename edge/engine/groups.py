"""Machines that are watched alike, chosen by a pattern on their ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge.core.arrays import Floats, Ints, grown
from edge.core.machine_index import matcher
from edge.detectors.base import Detector, Screen
from edge.engine.run_state import RunRule

NO_GROUP = -1


@dataclass(frozen=True, slots=True)
class Group:
    detectors: Sequence[Detector]  # in order: one may discard values before the next sees them
    horizon: float
    machines: str = "*"
    run_rule: RunRule = field(default_factory=RunRule)
    screen: Screen | None = field(init=False)

    def __post_init__(self) -> None:
        screens = (detector for detector in self.detectors if isinstance(detector, Screen))
        object.__setattr__(self, "screen", next(screens, None))

    def state_key(self, kind: str) -> object:
        """All that the notes of this kind depend on."""
        return self.run_rule, [d.state_key for d in self.detectors if d.kind == kind]


class Groups:
    """A machine belongs to the first group whose pattern it fits."""

    def __init__(self, groups: Sequence[Group], names: list[str]) -> None:
        self.all, self._names = groups, names
        self._fits = [matcher(group.machines) for group in groups]
        self._horizons = np.array([*(group.horizon for group in groups), np.inf])
        self._numbers, self._known = np.empty(0, np.int64), 0
        self.kinds = list(dict.fromkeys(d.kind for group in groups for d in group.detectors))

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

    def horizons(self, machines: Ints) -> Floats:
        return self._horizons[self.numbers(machines)]

    def split(self, machines: Ints) -> Iterator[tuple[Group, Ints | slice]]:
        """Each group that has any of these machines, and their places."""
        numbers = self.numbers(machines)
        for number, group in enumerate(self.all):
            if (ours := numbers == number).any():
                yield group, slice(None) if ours.all() else np.flatnonzero(ours)
