"""Running counts and records for the cells of a batch, carried on from a detector's notes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints
from edge.core.segments import Segments

LARGEST = 1e150  # values are held within this, so that no product of two overflows
_APART = 2.0**32  # more than any count of rows

Cells = tuple[Ints, Ints]  # rows and columns, which broadcast
Lookup = Callable[[Cells], Floats]  # some fields, first, as they stood after those cells


def cells(flags: Flags) -> Cells:
    return np.divmod(np.flatnonzero(flags), flags.shape[1])


def rows_with(flags: Flags) -> Ints:
    return np.flatnonzero(np.bincount(cells(flags)[0])) if flags.any() else np.empty(0, np.int64)


class Trails:
    """`notes` is life by column by field, and other arrays are row by column. Each method leaves
    the last row of each life in the fields that it is given."""

    def __init__(self, segments: Segments, notes: Floats) -> None:
        self._segments, self._notes = segments, notes
        # The usual live batch has one row for each life, and needs no scan.
        self._flat = len(segments.key) == len(segments.starts) == len(notes)

    def stored(self, field: int) -> Floats:
        """The field as it now stands, for each row's life. Not to be changed."""
        stored = self._notes[..., field]
        return stored if self._flat else stored.take(self._segments.key, axis=0)

    def carry(self, field: int, add: NDArray[Any], keep: NDArray[Any] | None = None) -> Floats:
        """Solves: this row's = the previous row's * `keep` + `add`."""
        stored = self._notes[..., field]
        if not self._flat:
            decay = np.ones((len(add), 1)) if keep is None else keep.astype(float)
            return self._segments.accumulate(decay, add.astype(float), stored)
        if keep is not None:
            stored *= keep
        stored += add
        return stored

    def latest(self, field: int, marked: Flags, values: Floats) -> tuple[Floats, Floats]:
        """The value at the last marked row: as it was before each row, and after it."""
        before = self._notes[..., field].copy()
        if self._flat:
            after = self._notes[..., field] = np.where(marked, values, before)
            return before, after
        after, (at, first, _, opens) = values.copy(), self._stretches(~marked)
        stored = before[self._segments.key[first], at[1]]
        after[at] = np.where(opens, stored, values[first - 1, at[1]])
        return self._pair(field, before, after)

    def streak(self, field: int, grows: Any, ends: Flags) -> tuple[Floats, Floats]:
        """The sum of `grows` since the last row that `ends` it: before each row, and after it."""
        before = self._notes[..., field].copy()
        if self._flat:
            after = self._notes[..., field] = np.where(ends, 0.0, before + grows)
            return before, after
        after, (at, first, start, opens) = np.zeros(ends.shape), self._stretches(~ends)
        total = np.append(0.0, np.broadcast_to(grows, ends.shape)[at]).cumsum()
        after[at] = total[1:] - total[start] + opens * before[self._segments.key[first], at[1]]
        return self._pair(field, before, after)

    def carry_at(self, rows: Ints, field: int, add: Floats, keep: Flags | None = None) -> Lookup:
        """As `carry`, for fields that change at only a few rows. `add` has the fields last."""

        def update(segments: Segments, stored: Floats) -> Floats:
            decay = np.ones((len(rows), 1, 1)) if keep is None else keep[..., None].astype(float)
            return segments.accumulate(decay, add, stored)

        if not len(rows):
            return self.unchanged(field, add.shape[-1])
        return self._update(rows, slice(field, field + add.shape[-1]), update)

    def records(self, field: int, lengths: Floats, marked: Flags) -> Lookup:
        """The largest of the few marked whole numbers so far, and in the next field the second."""
        if not len(rows := rows_with(marked)):
            return self.unchanged(field, 2)
        counts = lengths[rows] * marked[rows]

        def update(segments: Segments, stored: Floats) -> Floats:
            lift, known = _APART * segments.key[:, None], stored[segments.key]
            first = np.maximum.accumulate(np.maximum(counts, known[..., 0]) + lift) - lift
            beaten = np.minimum(counts, segments.previous(first, stored[..., 0]))
            second = np.maximum.accumulate(np.maximum(beaten, known[..., 1]) + lift) - lift
            segments.store(both := np.stack([first, second], axis=-1), stored)
            return both

        return self._update(rows, slice(field, field + 2), update)

    def unchanged(self, field: int, count: int) -> Lookup:
        return lambda at: self._notes[self._segments.key[at[0]], at[1], field : field + count].T

    def _stretches(self, flags: Flags) -> tuple[Cells, Ints, Ints, Flags]:
        """The flagged cells, which are usually few. Of the unbroken stretch that each is in: its
        first row, where it starts among these cells, and whether it opens its life's rows."""
        column, row = np.divmod(order := np.flatnonzero(flags.T), len(flags))
        begins = self._segments.first[row]
        begins[1:] |= order[1:] - order[:-1] > 1
        start = np.maximum.accumulate(begins * np.arange(len(row)))
        return (row, column), row[start], start, self._segments.first[row[start]]

    def _pair(self, field: int, stored: Floats, after: Floats) -> tuple[Floats, Floats]:
        self._segments.store(after, self._notes[..., field])
        return self._segments.previous(after, stored), after

    def _update(
        self, rows: Ints, fields: slice, update: Callable[[Segments, Floats], Floats]
    ) -> Lookup:
        stored, life = self._notes[..., fields], self._segments.key
        before = stored if self._flat else stored.copy()
        after = update(Segments(life[rows]), stored)
        if self._flat:
            return lambda at: stored[at].T

        def look_up(at: Cells) -> Floats:
            place = np.searchsorted(rows, at[0], "right") - 1
            changed = (place >= 0) & (life[rows[place]] == life[at[0]])
            return np.where(changed[..., None], after[place, at[1]], before[life[at[0]], at[1]]).T

        return look_up
