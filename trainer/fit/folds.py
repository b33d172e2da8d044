"""A history cut into lives, by the same endings that the engine goes by, and dealt into folds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.errors import UserError
from edge.core.events import Event
from edge.core.lives import LifeEnd
from edge.scorecard.event_log import EventLog
from trainer.fit.settings import FOLDS, MIN_FAILURES
from trainer.history.history import History


@dataclass(frozen=True, slots=True)
class Life:
    machine: int
    time: Floats
    values: Floats  # a view of the history's, in its order of signals
    ending: LifeEnd | None  # none if the data ends first
    inspections: list[Event]
    clock_epoch: int = 0
    life_start: float = -np.inf  # when the downtime before it ended

    @property
    def failed(self) -> bool:
        return bool(self.ending and self.ending.failed)

    @property
    def faulty(self) -> bool:
        """It failed, or was repaired in time."""
        return self.failed or bool(self.ending and self.ending.fault_found)

    @property
    def end(self) -> float:
        return self.ending.time if self.ending else float(self.time[-1])

    def teaches(self, horizon: float) -> bool:
        return self.faulty and self.end - self.time[-1] <= horizon


def clock_epochs_of(history: History) -> Iterator[tuple[int, int]]:
    """Where the rows of each run of a machine's clock start and stop."""
    changes = (np.diff(history.readings.machine) != 0) | (np.diff(history.clock_epochs) != 0)
    return pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(history.readings)])


def lives_of(history: History) -> list[Life]:
    readings = history.readings
    ledgers: dict[str, EventLog] = defaultdict(EventLog)
    for event in history.events:
        ledgers[event.machine].add(event, -np.inf)
    lives: list[Life] = []
    for start, stop in clock_epochs_of(history):
        machine, clock_epoch = int(readings.machine[start]), int(history.clock_epochs[start])
        ledger = ledgers[readings.names[machine]]
        if stop < len(readings) and readings.machine[stop] == machine:
            ledger.last_stamps.append(float(readings.time[stop - 1]))
        time, values = _without_repeats(readings.time[start:stop], readings.values[start:stop])
        lives += _lives_in_lap(machine, time, values, ledger, clock_epoch)
    return lives


def _without_repeats(time: Floats, values: Floats) -> tuple[Floats, Floats]:
    again = np.flatnonzero(time[1:] == time[:-1]) + 1
    this, last = values[again], values[again - 1]
    again = again[((this == last) | (np.isnan(this) & np.isnan(last))).all(axis=1)]
    if not len(again):
        return time, values
    return np.delete(time, again), np.delete(values, again, axis=0)


def _lives_in_lap(
    machine: int, time: Floats, values: Floats, ledger: EventLog, clock_epoch: int
) -> Iterator[Life]:
    inspections = [event for event in ledger.reports(clock_epoch) if event.kind == "inspection"]
    life_start = -np.inf
    for ending in (*ledger.life_ends(clock_epoch), None):
        end = ending.time if ending else np.inf
        start, stop = np.searchsorted(time, [life_start, end], "right")
        if start < stop:
            looks = [event for event in inspections if life_start < (event.time or 0) <= end]
            yield Life(
                machine,
                time[start:stop],
                values[start:stop],
                ending,
                looks,
                clock_epoch,
                life_start,
            )
        life_start = ending.until if ending else life_start


def risk_labels(left: Floats, faulty: Flags, horizon: float) -> tuple[Flags, Flags]:
    """Which readings are positive, and which are known: a censored life's last horizon is not."""
    return faulty & (left <= horizon), faulty | (left > horizon)


def deal(lives: Sequence[Life], horizon: float, rng: np.random.Generator) -> tuple[Ints, str]:
    """Each life's fold, with failures in every fold; and what the split goes by."""
    failures = np.array([life.teaches(horizon) for life in lives], int)
    require_failures(int(failures.sum()), "failures with readings in the horizon before them")
    machine = np.unique([life.machine for life in lives], return_inverse=True)[1]
    counts = np.bincount(machine, failures)
    if (failing := int(np.count_nonzero(counts))) >= MIN_FAILURES:
        rank = np.argsort(np.argsort(-counts - rng.random(len(counts))))
        return rank[machine] % min(FOLDS, failing), "machine"
    # Whole lives, in blocks of time that each end with a failure.
    order = np.argsort([life.end for life in lives], kind="stable")
    total, fold = int(failures.sum()), np.empty(len(lives), np.int64)
    earlier = np.minimum(np.cumsum(failures[order]) - failures[order], total - 1)
    fold[order] = earlier * min(FOLDS, total) // total
    return fold, "time"


def require_failures(count: int, what: str) -> None:
    if count < MIN_FAILURES:
        raise UserError(
            f"too few failures: training needs at least {MIN_FAILURES} {what}, so that some can "
            f"be held out to check it, and there are {count}; add history, or check the labels"
        )
