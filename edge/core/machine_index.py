"""The machines that the engine knows, each with the number that indexes every table."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import translate

import numpy as np

from edge.core.arrays import Ints

NO_ROOM = -1


def matcher(pattern: str) -> Callable[[str], object]:
    """`*` stands for any text and `?` for one character. A bracket is only a bracket."""
    return re.compile(translate(pattern.replace("[", "[[]"))).match


@dataclass
class MachineIndex:
    names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def register(self, names: list[str], limit: int) -> Ints:
        """Each name's number. New machines are added up to `limit`; the rest get NO_ROOM."""
        try:
            return np.fromiter(map(self._numbers.__getitem__, names), np.int64, len(names))
        except KeyError:
            for name in names:
                if name not in self._numbers and len(self.names) < limit:
                    self._numbers[name] = len(self.names)
                    self.names.append(name)
            return np.array([self.number(name) for name in names], np.int64)

    def number(self, name: str) -> int:
        return self._numbers.get(name, NO_ROOM)

    def named(self, name: str, patterns: bool) -> Ints:
        """The machine of that very name; or if there is none, those that fit it as a pattern."""
        if name in self._numbers:
            return np.array([self._numbers[name]])
        if not (patterns and {"*", "?"} & set(name)):
            return np.empty(0, np.int64)
        return np.flatnonzero(list(map(bool, map(matcher(name), self.names))))
