"""Recurrences over many machines' readings at once.

A run is the rows of one life of one machine within a batch. It goes on from that machine's stored
state, unless its life is new. However batches are cut, the results are the same.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints


class Segments:
    def __init__(self, key: Ints, fresh: Flags | None = None) -> None:
        """`machine` has each machine's rows together; `fresh` marks the first row of a life."""
        edge = np.ones(len(key) + 1, bool)
        np.not_equal(key[1:], key[:-1], out=edge[1:-1])
        self.key = key
        self.starts = np.flatnonzero(edge[:-1])
        self.ends = np.flatnonzero(edge[1:])
        self.keys = key[self.starts]
        self.fresh = np.zeros(len(key), bool) if fresh is None else fresh
        self.first = edge[:-1] | self.fresh
        # Slices where they will do, as they usually do: indexing by an array costs far more.
        self._single = len(self.starts) == len(key)
        self._starts = slice(None) if self._single else self.starts
        self._ends = slice(None) if self._single else self.ends
        in_order = np.array_equal(self.keys, np.arange(len(self.starts)))
        self._places = slice(len(self.starts)) if in_order else self.keys

    def previous(
        self, column: NDArray[Any], stored: NDArray[Any], at_birth: float | None = None
    ) -> NDArray[Any]:
        """Each row's predecessor; `at_birth`, if given, for the first row of a life."""
        before = np.empty_like(column)
        if not self._single:
            before[1:] = column[:-1]
        before[self._starts] = stored[self._places]
        if at_birth is not None:
            before[self.fresh] = at_birth
        return before

    def latest(
        self, marked: Flags, column: NDArray[Any], stored: NDArray[Any], at_birth: float
    ) -> NDArray[Any]:
        """Each row's value of `column` at the last marked row of its life."""
        seeds = np.where(marked, column, self.previous(column, stored, at_birth))
        if self._single:
            return seeds
        anchors = np.where(marked | self.first, np.arange(len(column)), 0)
        latest: NDArray[Any] = seeds[np.maximum.accumulate(anchors)]
        return latest

    def accumulate(self, decay: Floats, inputs: Floats, stored: Floats) -> Floats:
        """Solves sum = decay * previous sum + input. Overwrites both arguments, stores the ends.

        `decay` has a row per reading, and broadcasts against `inputs`.
        """
        decay[self.fresh] = 0
        inputs[self._starts] += decay[self._starts] * stored[self._places]
        if not self._single:
            decay[self.starts] = 0
            _scan(decay, inputs)
        self.store(inputs, stored)
        return inputs

    def store(self, column: NDArray[Any], stored: NDArray[Any]) -> None:
        stored[self._places] = column[self._ends]


def _scan(decay: Floats, sums: Floats) -> None:
    # Solving the odd rows is the same problem at half the size, so the work is linear.
    if len(sums) < 2 or not decay.any():
        return
    paired = len(sums) // 2 * 2
    sums[1::2] += decay[1::2] * sums[:paired:2]
    _scan(decay[1::2] * decay[:paired:2], sums[1::2])
    sums[2::2] += decay[2::2] * sums[1:-1:2]
