"""Keeps the recording quick to read and within its limits, by rewriting a few segments at a time.

A chunk is first stored as it came, as a segment of one block. Later, chunks are merged into a
segment that is sorted by machine. When the cap is reached, the most detailed segment is thinned.
Each rewrite is one transaction, and touches nothing that a replay of the journal would make again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Ints
from edge.core.rows import Rows
from edge.store.blocks import (
    IN_FULL,
    PLACES,
    UNSORTED,
    Block,
    BlockTable,
    Scored,
    join_scored,
    pack_block,
)
from edge.store.thinning import DETAIL_LEVELS, Ranker

_REWRITE_BYTES = 4 << 20  # at once, and so about the size of a segment
_BLOCK_CELLS = 8192
_SHARE_IN_FULL = 0.25  # of the recording, at least
_LATE_REPORT_S = 14 * 86_400.0  # for so long, any reading may prove to be part of a run-up
_MOST_LEVELS = 3  # at one go
_LONGEST_SEGMENT = 1 / 50  # of the maximum age, as a segment expires whole


@dataclass(frozen=True, slots=True)
class Retention:
    room: int  # bytes, for the whole database
    max_age_s: float
    wall: bool  # whether stamps are times
    top_level: int  # rows further apart than this are of no use, so the oldest are dropped instead
    run_up: Callable[[Rows], Ints]  # levels to add to each row's rank


class StoredSegment(NamedTuple):
    number: int
    level: int
    recorded_from: float
    recorded_at: float
    first_stamp: float
    size: int  # on disk
    bulk: int  # in memory


def summarise(blocks: list[Block]) -> list[StoredSegment]:
    segments = []
    for number, group in groupby(blocks, attrgetter("segment")):
        own = list(group)
        times = own[0].recorded_at, own[-1].recorded_at, median_low(b.first_stamp for b in own)
        sizes = sum(b.size for b in own), sum(8 * b.length * (b.width + 4) for b in own)
        segments.append(StoredSegment(number, own[0].level, *times, *sizes))
    return segments


class Compactor:
    def __init__(self, table: BlockTable, segments: list[StoredSegment]) -> None:
        self._table, self._ranker = table, Ranker()
        self.segments = segments  # those up to the checkpoint, oldest first; replaced, not changed
        self.reading: int | None = None  # a segment that is half read, and so must stay as it is

    def step(self, retention: Retention, now: float, other_bytes: int) -> int:
        """Does the most urgent rewrite, if any is due. Returns about how many bytes it took on."""
        segments = self.segments
        if not segments:
            return 0
        if now - segments[0].recorded_at > retention.max_age_s:
            return self._replace(segments[:1], [])
        unsorted = next((n for n, s in enumerate(segments) if s.level == UNSORTED), None)
        if unsorted is not None:
            run = self._run(unsorted, retention)
            if run[-1] is not segments[-1]:  # or else more may yet join it
                return self._rewrite(run, IN_FULL, self._ranked(run))
        if self._table.used_bytes() - other_bytes <= retention.room:
            return 0
        return self._thin(retention, now)

    def _thin(self, retention: Retention, now: float) -> int:
        segments = self.segments
        # A recent segment counts as thinner than it is, and so keeps more.
        grace = [DETAIL_LEVELS * recent for recent in self._recent(retention, now)]
        thinned = [(s.level + grace[n], n) for n, s in enumerate(segments) if s.level > IN_FULL]
        can_thin = [pair for pair in thinned if segments[pair[1]].level < retention.top_level]
        full = [n for n, s in enumerate(segments) if s.level == IN_FULL]
        in_full = sum(s.size for s in segments if s.level <= IN_FULL)
        if full and in_full > _SHARE_IN_FULL * sum(s.size for s in segments):
            detail, place = 0, full[0]
        elif can_thin:
            detail, place = min(can_thin)
        else:
            return self._replace(segments[:1], [])

        run = self._run(place, retention)
        run = [segment for n, segment in enumerate(run, place) if grace[n] == grace[place]]
        parts = self._read(run)
        ranks = [part.rank for part in parts if part.rank is not None]
        # Below this level there is nothing to drop. Then go as far as the others have been thinned.
        least = max(run[0].level, int(np.quantile(np.concatenate(ranks), 0.25)) if ranks else 0)
        others = min((other for other, _ in thinned if other > detail), default=0) - grace[place]
        level = min(max(others, least + 1), least + _MOST_LEVELS, retention.top_level)
        parts = [part.thinned(level - retention.run_up(part.rows)) for part in parts]
        # Thinned segments are small, so each joins the one before it.
        if place and (before := segments[place - 1]).level == level:
            span = run[-1].recorded_at - before.recorded_from
            if before.bulk < _REWRITE_BYTES / 2 and span <= _LONGEST_SEGMENT * retention.max_age_s:
                run, parts = [before, *run], [*self._read([before]), *parts]
        return self._rewrite(run, level, parts)

    def _recent(self, retention: Retention, now: float) -> list[bool]:
        """Whether each is young enough that a failure after it may yet be reported. A history or a
        backlog is recorded faster than it happened, so the stamps count too."""
        segments, late_s = self.segments, min(_LATE_REPORT_S, retention.max_age_s / 8)
        ends = np.array([s.first_stamp for s in (*segments[1:], segments[-1])])
        age = now - np.array([s.recorded_at for s in segments])
        age = np.maximum(age, (ends[-1] - ends) * retention.wall)
        return list(map(bool, np.minimum.accumulate(age) < late_s))

    def _run(self, start: int, retention: Retention) -> list[StoredSegment]:
        """The segment, and as many of the next ones of its level as one rewrite takes."""
        first, *later = self.segments[start:]
        run, bulk = [first], first.bulk
        for segment in later:
            bulk += segment.bulk
            span = segment.recorded_at - first.recorded_from
            fits = bulk <= _REWRITE_BYTES and span <= _LONGEST_SEGMENT * retention.max_age_s
            if not fits or segment.level != first.level:
                break
            run.append(segment)
        return run

    def _read(self, run: list[StoredSegment]) -> list[Scored]:
        ids = run[0].number * PLACES, (run[-1].number + 1) * PLACES
        blocks = self._table.find("id >= ? AND id < ?", *ids)
        if sum(block.size for block in blocks) != sum(segment.size for segment in run):
            self._table.check_index()  # or what it fails to list would be deleted unread
            blocks = self._table.find("id >= ? AND id < ?", *ids)
        parts = map(self._table.read, blocks)
        return list(_by_machine(list(filter(None, parts))))

    def _ranked(self, run: list[StoredSegment]) -> list[Scored]:
        return [replace(part, rank=self._ranker.rank(part.rows)) for part in self._read(run)]

    def _rewrite(self, run: list[StoredSegment], level: int, parts: list[Scored]) -> int:
        pieces = [piece for part in _by_machine(parts) for piece in _cut(part)]
        return self._replace(run, pieces, level)

    def _replace(self, run: list[StoredSegment], pieces: list[Scored], level: int = 0) -> int:
        first, last = run[0], run[-1]
        if self.reading is not None and first.number <= self.reading <= last.number:
            return 0
        # The first block keeps the time at which the segment began, and the last when it ended.
        times = [first.recorded_from] * (len(pieces) > 1) + [last.recorded_at] * len(pieces)
        blocks = [
            pack_block(first.number * PLACES + 1 + place, level, times[place], piece)
            for place, piece in enumerate(pieces)
        ]
        with self._table.db:
            self._table.delete(first.number, last.number)
            self._table.write(blocks)
        made = summarise([block for block, _ in blocks])
        made = [segment._replace(recorded_from=first.recorded_from) for segment in made]
        start = self.segments.index(first)
        self.segments = [*self.segments[:start], *made, *self.segments[start + len(run) :]]
        return sum(segment.bulk for segment in run)


def _by_machine(parts: list[Scored]) -> Iterator[Scored]:
    """The same rows, sorted. Parts with many different signals are not joined into one table,
    which would be nearly all missing values, but split by machine, and at last by time."""
    parts = list(filter(len, parts))
    width = len({name for part in parts for name in part.rows.signals})
    if len(parts) > 1 and 8 * width * sum(map(len, parts)) > 2 * _REWRITE_BYTES:
        machines = np.unique(np.concatenate([part.rows.machine for part in parts]))
        if len(machines) > 1:
            low = [part.rows.machine < machines[len(machines) // 2] for part in parts]
            for side in (low, [~flags for flags in low]):
                yield from _by_machine(
                    [p.take(s).narrowed() for p, s in zip(parts, side, strict=True)]
                )
        else:
            yield from _by_machine(parts[: len(parts) // 2])
            yield from _by_machine(parts[len(parts) // 2 :])
    elif parts:
        whole = join_scored(parts) if len(parts) > 1 else parts[0]
        machine = whole.rows.machine
        in_order = (machine[1:] >= machine[:-1]).all()
        yield whole if in_order else whole.take(np.argsort(machine, kind="stable"))


def _cut(part: Scored) -> Iterator[Scored]:
    values = part.rows.values
    cells = values.size - np.count_nonzero(np.isnan(values)) + 3 * len(part)
    length = -(-len(part) // -(-cells // _BLOCK_CELLS))
    for start in range(0, len(part), length):
        yield part.take(slice(start, start + length)).narrowed()
