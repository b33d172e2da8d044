"""Running sums, streaks and maxima over a batch's rows, continued from a detector's state."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints
from edge.core.segments import Segments

MAX_MAGNITUDE = 1e150  # clip values to this, so that no product of two overflows
_SEGMENT_OFFSET = 2.0**32  # above any count of rows, so a running maximum restarts with a segment

Cells = tuple[Ints, Ints]  # indices of rows and of series, which broadcast
Lookup = Callable[[Cells], Floats]  # some state columns (the first axis), as of those cells


def cells(flags: Flags) -> Cells:
    rows, series = np.divmod(np.flatnonzero(flags), flags.shape[1])
    return rows, series


def rows_with(flags: Flags) -> Ints:
    return np.flatnonzero(np.bincount(cells(flags)[0])) if flags.any() else np.empty(0, np.int64)


class RunningStats:
    """`state` is segment by series (such as a slot) by column; other arrays are row by series.
    A method gives a statistic for every row, and leaves each segment's last in `column`."""

    def __init__(self, segments: Segments, state: Floats) -> None:
        self._segments, self._state = segments, state
        # The usual live batch has one row for each segment, and needs no scan.
        self._one_row_each = len(segments.key) == len(segments.starts) == len(state)

    def stored(self, column: int) -> Floats:
        """The column as it now stands, for each row's segment. Do not change the array."""
        stored = self._state[..., column]
        return stored if self._one_row_each else stored.take(self._segments.key, axis=0)

    def total(self, column: int, add: NDArray[Any], keep: NDArray[Any] | None = None) -> Floats:
        """A running sum: the previous row's * `keep` + `add`."""
        stored = self._state[..., column]
        if not self._one_row_each:
            decay = np.ones((len(add), 1)) if keep is None else keep.astype(float)
            return self._segments.accumulate(decay, add.astype(float), stored)
        if keep is not None:
            stored *= keep
        stored += add
        return stored

    def latest(self, column: int, marked: Flags, values: Floats) -> tuple[Floats, Floats]:
        """The value at the last marked row: as it was before each row, and after it."""
        before = self._state[..., column].copy()
        if self._one_row_each:
            after = self._state[..., column] = np.where(marked, values, before)
            return before, after
        after, (at, first, _, opens) = values.copy(), self._stretches(~marked)
        stored = before[self._segments.key[first], at[1]]
        after[at] = np.where(opens, stored, values[first - 1, at[1]])
        return self._store(column, before, after)

    def streak(self, column: int, add: Any, ends: Flags) -> tuple[Floats, Floats]:
        """The sum of `add` since the last row that `ends` it: before each row, and after it."""
        before = self._state[..., column].copy()
        if self._one_row_each:
            after = self._state[..., column] = np.where(ends, 0.0, before + add)
            return before, after
        after, (at, first, start, opens) = np.zeros(ends.shape), self._stretches(~ends)
        total = np.append(0.0, np.broadcast_to(add, ends.shape)[at]).cumsum()
        after[at] = total[1:] - total[start] + opens * before[self._segments.key[first], at[1]]
        return self._store(column, before, after)

    def total_at(self, rows: Ints, column: int, add: Floats, keep: Flags | None = None) -> Lookup:
        """As `total`, for adjacent columns (the last axis of `add`) that change only at `rows`."""

        def update(segments: Segments, stored: Floats) -> Floats:
            decay = np.ones((len(rows), 1, 1)) if keep is None else keep[..., None].astype(float)
            return segments.accumulate(decay, add, stored)

        return self._update(rows, slice(column, column + add.shape[-1]), update)

    def two_largest(self, column: int, counts: Floats, marked: Flags) -> Lookup:
        """The largest of the few marked `counts` so far, and in the next column the second."""
        rows = rows_with(marked)

        def update(segments: Segments, stored: Floats) -> Floats:
            new, old = counts[rows] * marked[rows], stored[segments.key]
            offset = _SEGMENT_OFFSET * segments.key[:, None]
            first = np.maximum.accumulate(np.maximum(new, old[..., 0]) + offset) - offset
            beaten = np.minimum(new, segments.previous(first, stored[..., 0]))
            second = np.maximum.accumulate(np.maximum(beaten, old[..., 1]) + offset) - offset
            segments.store(both := np.stack([first, second], axis=-1), stored)
            return both

        return self._update(rows, slice(column, column + 2), update)

    def unchanged(self, columns: slice) -> Lookup:
        return lambda at: self._state[self._segments.key[at[0]], at[1], columns].T

    def _stretches(self, flags: Flags) -> tuple[Cells, Ints, Ints, Flags]:
        """The flagged cells, which are usually few. Of the unbroken stretch that each is in: its
        first row, where it starts among these cells, and whether it opens its segment."""
        series, row = np.divmod(order := np.flatnonzero(flags.T), len(flags))
        begins = self._segments.first[row]
        begins[1:] |= order[1:] - order[:-1] > 1
        start = np.maximum.accumulate(begins * np.arange(len(row)))
        return (row, series), row[start], start, self._segments.first[row[start]]

    def _store(self, column: int, stored: Floats, after: Floats) -> tuple[Floats, Floats]:
        self._segments.store(after, self._state[..., column])
        return self._segments.previous(after, stored), after

    def _update(
        self, rows: Ints, columns: slice, update: Callable[[Segments, Floats], Floats]
    ) -> Lookup:
        """Runs `update` on `rows` alone. Any other row reads what the last of them left."""
        if not len(rows):
            return self.unchanged(columns)
        stored, key = self._state[..., columns], self._segments.key
        before = stored if self._one_row_each else stored.copy()
        after = update(Segments(key[rows]), stored)
        if self._one_row_each:
            return lambda at: stored[at].T

        def look_up(at: Cells) -> Floats:
            place = np.searchsorted(rows, at[0], "right") - 1
            changed = (place >= 0) & (key[rows[place]] == key[at[0]])
            return np.where(changed[..., None], after[place, at[1]], before[key[at[0]], at[1]]).T

        return look_up
