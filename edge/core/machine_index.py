"""The machines that the engine knows, each with the number that indexes every table."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import translate
from itertools import repeat

import numpy as np

from edge.core.arrays import Ints

NO_ROOM = -1


def matcher(pattern: str) -> Callable[[str], object]:
    """`*` stands for any text and `?` for one character. A bracket is only a bracket."""
    return re.compile(translate(pattern.replace("[", "[[]"))).match


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


@dataclass
class MachineIndex:
    names: list[str] = field(default_factory=list)
    # Numbers that no name leads to: their readings are now those of another machine of that name.
    merged: set[int] = field(default_factory=set)
    renames: int = 0  # for whoever keeps something by name

    def __post_init__(self) -> None:
        self._numbers = {name: n for n, name in enumerate(self.names) if n not in self.merged}

    def __len__(self) -> int:
        return len(self.names)

    def register(self, names: list[str], limit: int) -> Ints:
        """Each name's number. New machines are added up to `limit`; the rest get NO_ROOM."""
        for name in names:
            if name not in self._numbers and len(self.names) < limit:
                self._numbers[name] = len(self.names)
                self.names.append(name)
        return self.numbers(names)

    def numbers(self, names: list[str]) -> Ints:
        return np.fromiter(map(self._numbers.get, names, repeat(NO_ROOM)), np.int64, len(names))

    def number(self, name: str) -> int:
        return self._numbers.get(name, NO_ROOM)

    def matching(self, pattern: str) -> Ints:
        fits = matcher(pattern)
        return np.array(sorted(n for name, n in self._numbers.items() if fits(name)), np.int64)

    def rename(self, machine: int, name: str) -> None:
        """Another machine of that name is merged into this one."""
        old = self.names[machine]
        self.merged |= {self._numbers[name]} if name in self._numbers else set()
        for number in (machine, *(other for other in self.merged if self.names[other] == old)):
            self.names[number] = name
        del self._numbers[old]
        self._numbers[name], self.renames = machine, self.renames + 1
