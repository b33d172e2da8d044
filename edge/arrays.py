"""Array types, and growth of the tables that hold one row per machine."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

Table = TypeVar("Table", bound=NDArray[Any])


def grown(table: Table, rows: int, fill: float = 0) -> Table:
    """The table with room for `rows`. It grows by half, so a growing fleet costs linear time."""
    if rows <= len(table):
        return table
    larger = np.full_like(table, fill, shape=(max(rows, len(table) * 3 // 2), *table.shape[1:]))
    larger[: len(table)] = table
    return cast(Table, larger)


def stretch(table: NDArray[Any], rows: int) -> None:
    """Adds zeros in place, so that a large table never stands twice. No view of it may be alive."""
    if rows > len(table):
        table.resize((max(rows, len(table) * 17 // 16), *table.shape[1:]), refcheck=False)
