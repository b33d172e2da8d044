"""A dictionary-encoded column: a list of cells, and each item's index into it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from edge.core.arrays import Flags, Ints


class Column(NamedTuple):
    """Item i has `cells[at[i]]`, so a cell that many items share is processed once."""

    cells: list[Any]
    at: Ints

    @classmethod
    def of(cls, cells: list[Any]) -> Column:
        return cls(cells, np.arange(len(cells)))

    @classmethod
    def numbered(cls, cells: Iterable[Any]) -> Column:
        """Encodes the cells, storing each distinct one once."""
        number: dict[Any, int] = defaultdict(count().__next__)
        given = tuple(cells)
        # Both are markedly quicker than `np.fromiter` over a `map`. One key gives no tuple.
        at = itemgetter(*given)(number) if len(given) > 1 else [number[cell] for cell in given]
        packed = bytearray(Struct(f"{len(given)}q").pack(*at))
        return cls(list(number), np.frombuffer(packed, np.int64))

    @classmethod
    def constant(cls, cell: Any, length: int) -> Column:
        return cls([cell], np.zeros(length, np.int64))

    def take(self, items: Ints | Flags) -> Column:
        return Column(self.cells, self.at[items])

    def distinct(self) -> Column:
        cells, at = Column.numbered(self.cells)
        return Column(cells, at[self.at])

    def used(self) -> Column:
        """Without the cells that no item has."""
        used = np.bincount(self.at, minlength=len(self.cells)) > 0
        if used.all():
            return self
        cells = list(map(self.cells.__getitem__, np.flatnonzero(used).tolist()))
        return Column(cells, (np.cumsum(used) - 1)[self.at])

    def pairs(self, other: Column, items: Flags) -> Iterator[tuple[Any, Any]]:
        """Each pair of our cell and the other's that these items have, once."""
        for pair in np.unique((self.at * len(other.cells) + other.at)[items]).tolist():
            place, other_place = divmod(pair, len(other.cells))
            yield self.cells[place], other.cells[other_place]

    def map(self, function: Callable[[Any], Any]) -> Column:
        return Column(list(map(function, self.cells)), self.at)

    def array(self, dtype: DTypeLike) -> NDArray[Any]:
        items: NDArray[Any] = np.fromiter(self.cells, dtype, len(self.cells))[self.at]
        return items

    def tolist(self) -> list[Any]:
        return list(map(self.cells.__getitem__, self.at.tolist()))
