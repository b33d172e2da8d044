"""The machines that the engine knows, each with the number that indexes every table."""

from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Ints

NO_ROOM = -1


@dataclass
class Fleet:
    names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def enrol(self, names: list[str], limit: int) -> Ints:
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
