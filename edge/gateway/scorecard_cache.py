"""The scorecard's totals, counted from a copy so that scoring need not wait for them."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from threading import Lock

import numpy as np

from edge.engine.engine import Engine
from edge.scorecard.scorecard import Counts, Marks, Scorecard
from edge.store.journal import DurableEngine

Totals = dict[str, dict[str, Counts]]  # by kind, then level

_QUICK = 500_000  # entries of the tallies; more take too long to count while scoring waits
_FRESH_S = 90.0


class ScorecardCache:
    def __init__(self, durable: DurableEngine, lock: Lock) -> None:
        self._durable, self._lock = durable, lock
        self._counter = ThreadPoolExecutor(1)
        self._latest: tuple[float, Future[Totals]] | None = None

    def totals(self) -> Totals:
        """As of now; or, for a large fleet that is asked often, as of the last asking."""
        marks = list(self._durable.engine.scorecard.marks.values())
        if sum(each.tally.size for each in marks) <= _QUICK:
            with self._lock:
                return _totals(self._durable.engine.scorecard)
        now, before = time.monotonic(), self._latest
        totals = before[1].result() if before and now - before[0] < _FRESH_S else None
        self._latest = now, self._counter.submit(self._count)
        return totals or self._latest[1].result()

    def _count(self) -> Totals:
        with self._lock:
            scorecard = _frozen(self._durable.engine)
        return _totals(scorecard)


def _totals(scorecard: Scorecard) -> Totals:
    return {kind: scorecard.totals(kind) for kind in scorecard.marks}


def _frozen(engine: Engine) -> Scorecard:
    state = engine.state
    marks = {kind: _copied(each) for kind, each in state.marks.items()}
    timeline = replace(state.timeline, clock=state.timeline.clock.copy())
    horizons = engine.groups.horizons(np.arange(len(state.fleet)))
    scorecard = Scorecard({}, marks, timeline, engine.time_base, horizons.__getitem__)
    scorecard.lives = copy(engine.scorecard.lives)  # its arrays are replaced, never changed
    return scorecard


def _copied(marks: Marks) -> Marks:
    tally, used = marks.tally, slice(marks.tally.size)
    tally = replace(
        tally,
        series_id=tally.series_id[used].copy(),
        time=tally.time[used].copy(),
        votes=tally.votes[used].copy(),
        frozen=tally.frozen.copy(),
    )
    return replace(marks, tally=tally, counts=marks.counts.copy())
