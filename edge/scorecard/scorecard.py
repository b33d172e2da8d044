"""Keeps both levels of the scorecard current as readings, alerts and reports come in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Flags, Floats, Ints, grown
from edge.engine.timeline import Timeline
from edge.lives import Lives, machine_of, track_of
from edge.scorecard import alerts, readings
from edge.scorecard.ledger import Ledger

Counts = dict[str, int]


def precision(counts: Counts) -> float | None:
    return _share(counts, "true", "false") if "true" in counts else _share(counts, "tp", "fp")


def recall(counts: Counts) -> float | None:
    return _share(counts, "true", "missed") if "true" in counts else _share(counts, "tp", "fn")


def _share(counts: Counts, right: str, wrong: str) -> float | None:
    cases = counts[right] + counts[wrong]
    return counts[right] / cases if cases else None


@dataclass
class Marks:
    """The scorecard of one kind of alert."""

    tally: readings.Tally = field(default_factory=readings.Tally)
    counts: Ints = field(default_factory=lambda: np.empty((0, len(alerts.OUTCOMES)), np.int64))
    due: Floats = field(default_factory=lambda: np.empty(0))
    since: Floats = field(default_factory=lambda: np.empty((0, 2)))  # lap and stamp first scored

    def grow(self, machines: int) -> None:
        self.counts = grown(self.counts, machines)
        self.due = grown(self.due, machines, -np.inf)
        self.since = grown(self.since, machines, np.inf)


class Scorecard:
    def __init__(
        self,
        ledgers: dict[int, Ledger],
        marks: dict[str, Marks],
        timeline: Timeline,
        horizon: float,
    ) -> None:
        self.ledgers, self.marks, self.horizon = ledgers, marks, horizon
        self._timeline = timeline
        self.lives = Lives()
        self.redraw_lives(ledgers)

    def ledger(self, machine: int) -> Ledger:
        return self.ledgers.get(machine) or self.ledgers.setdefault(machine, Ledger())

    def redraw_lives(self, machines: Iterable[int]) -> None:
        """After their ledgers changed."""
        self.lives.update(
            {
                track_of(machine, lap): self.ledgers[machine].endings(lap)
                for machine in machines
                for lap in self.ledgers[machine].laps()
            }
        )

    def count(self, kind: str, track: Ints, time: Floats, predicted: Flags) -> None:
        tally = self.marks[kind].tally
        tally.add(track, time, predicted)
        if tally.size > tally.room:
            tally.compact(self.labels, self._timeline.clock, self._timeline.lap, self.horizon)

    def regrade(self, changed: set[int], machines: Ints, laps: Ints, times: Floats) -> None:
        """Grades machines whose ledgers changed, and those with a new reading (given by their
        first in the batch) whose windows have run out."""
        for kind, marks in self.marks.items():
            due = self._timeline.clock[machines] > marks.due[machines]
            if due.any():
                new = np.isinf(marks.since[machines, 0])
                marks.since[machines[new]] = np.column_stack([laps[new], times[new]])
                marks.due[machines[due]] = np.inf
            for machine in changed.union(machines[due].tolist()) & self.ledgers.keys():
                grades = list(self.grades(kind, machine))
                marks.counts[machine] = np.sum([g.counts() for g in grades], axis=0)
                marks.due[machine] = min(g.due for g in grades)
                if np.isinf(marks.since[machine, 0]):
                    marks.due[machine] = -np.inf

    def grades(self, kind: str, machine: int) -> Iterator[alerts.Grades]:
        """Lap by lap."""
        ledger = self.ledgers[machine]
        first_lap, first_stamp = self.marks[kind].since[machine]
        for lap in ledger.laps():
            yield alerts.grade(
                [episode for episode in ledger.episodes.get(kind, ()) if episode.lap == lap],
                ledger.endings(lap),
                [event for event in ledger.reports(lap) if event.kind == "inspection"],
                float(self._timeline.clock[machine]),
                self.horizon,
                first_stamp if lap == first_lap else np.copysign(np.inf, first_lap - lap),
            )

    def labels(self, track: Ints, time: Floats) -> Ints:
        clock = self._timeline.clock[machine_of(track)]
        return readings.label(self.lives.locate(track, time), time, clock, self.horizon)

    def totals(self, kind: str) -> dict[str, Counts]:
        """Outcome counts, by level."""
        marks = self.marks[kind]
        return {
            "alert": dict(zip(alerts.OUTCOMES, marks.counts.sum(axis=0).tolist(), strict=True)),
            "reading": dict(zip(readings.OUTCOMES, marks.tally.counts(self.labels), strict=True)),
        }
