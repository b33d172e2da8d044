"""Keeps both levels of the scorecard current as readings, alerts and reports come in."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.lives import machine_of, series_id_of
from edge.core.rows import Rows
from edge.scorecard import alert_level, reading_level
from edge.scorecard.alert_level import Episode, Grades
from edge.scorecard.event_log import EventLog, MaintenanceLog
from edge.scorecard.reading_level import PendingPredictions

Counts = dict[str, int]


def precision(counts: Counts) -> float | None:
    return _share(counts, "true", "false") if "true" in counts else _share(counts, "tp", "fp")


def recall(counts: Counts) -> float | None:
    return _share(counts, "true", "missed") if "true" in counts else _share(counts, "tp", "fn")


def _share(counts: Counts, right: str, wrong: str) -> float | None:
    cases = counts[right] + counts[wrong]
    return counts[right] / cases if cases else None


@dataclass
class DetectorGrades:
    """The scorecard of one detector."""

    predictions: PendingPredictions = field(default_factory=PendingPredictions)
    # By machine: how many of its episodes were over before the present model took over.
    superseded: dict[int, int] = field(default_factory=dict)
    # Per machine: its count of each alert outcome, and the stamp past which that must be redone.
    counts: Ints = field(default_factory=lambda: np.empty((0, len(alert_level.OUTCOMES)), np.int64))
    due: Floats = field(default_factory=lambda: np.empty(0))
    # The clock epoch and stamp at which it was first scored.
    since: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def grow(self, machines: int) -> None:
        self.counts = grown(self.counts, machines)
        self.due = grown(self.due, machines, np.inf)
        self.since = grown(self.since, machines, np.inf)

    def alert_counts(self) -> Counts:
        return dict(zip(alert_level.OUTCOMES, self.counts.sum(axis=0).tolist(), strict=True))


class Scorecard:
    def __init__(
        self,
        maintenance: MaintenanceLog,
        graded: dict[str, DetectorGrades],
        episodes: Mapping[str, Mapping[int, list[Episode]]],
    ) -> None:
        """`graded` and `episodes` are by detector id."""
        self.maintenance, self.graded, self._episodes = maintenance, graded, episodes
        self._timeline, self._horizons = maintenance.timeline, maintenance.horizons
        self.logs, self.lives = maintenance.logs, maintenance.lives

    def episodes(self, detector: str) -> Mapping[int, list[Episode]]:
        """By machine, in time order."""
        return self._episodes[detector]

    def count(self, detector: str, rows: Rows, score: Floats, predicted: Flags) -> None:
        """Notes each row's prediction. A failure is no miss until the machine has been judged."""
        grades, judged, timeline = self.graded[detector], ~np.isnan(score), self._timeline
        machine, epoch, time = rows.machine, rows.clock_epoch, rows.time
        if not judged.all():
            machine, epoch, time = machine[judged], epoch[judged], time[judged]
        if len(new := np.flatnonzero(np.isinf(grades.since[machine, 0]))):
            new = new[np.unique(machine[new], return_index=True)[1]]
            grades.since[machine[new]] = np.column_stack([epoch[new], time[new]])
            grades.due[machine[new]] = -np.inf
        predictions = grades.predictions
        predictions.add(series_id_of(machine, epoch), time, predicted[judged])
        if predictions.size > predictions.room:
            predictions.compact(self.labels, timeline.clock, timeline.clock_epoch, self._horizons)

    def regrade(self, changed: Mapping[str, set[int]], heard: Ints) -> None:
        """Grades the machines whose alerts or events changed, and those whose windows ran out."""
        for detector, kept in self.graded.items():
            due = heard[self._timeline.clock[heard] > kept.due[heard]]
            kept.due[due] = np.inf
            for machine in changed[detector].union(due.tolist()):
                if machine in self.logs or machine in self._episodes[detector]:
                    grades = list(self.grades(detector, machine))
                    kept.counts[machine] = np.sum([each.counts() for each in grades], axis=0)
                    kept.due[machine] = min(each.due for each in grades)

    def grades(self, detector: str, machine: int, superseded: bool = False) -> Iterator[Grades]:
        """For each clock epoch with anything to grade, and the present one. `superseded` takes in
        the episodes of earlier models."""
        log, kept = self.logs.get(machine) or EventLog(), self.graded[detector]
        clock, wall = float(self._timeline.clock[machine]), self.maintenance.time_base.wall
        first_epoch, first_stamp = kept.since[machine]
        reports, horizon = log.by_clock_epoch(), float(self._horizons(np.array([machine]))[0])
        episodes: dict[int, list[Episode]] = {len(log.last_stamps): []}
        first = 0 if superseded else kept.superseded.get(machine, 0)
        for episode in self._episodes[detector].get(machine, [])[first:]:
            episodes.setdefault(episode.clock_epoch, []).append(episode)
        for epoch in sorted({*episodes, *reports}):
            past, planned = [], [np.inf]
            for event in reports.get(epoch, ()):
                time, failed = event.time or 0, event.kind == "failure"
                if (
                    not wall
                    or time <= clock
                    or self.maintenance.has_happened(machine, time, failed)
                ):
                    past.append(event)
                else:
                    planned.append(np.nextafter(time - 2 * horizon, -np.inf))
            inspections = [event for event in past if event.kind == "inspection"]
            since = first_stamp if epoch == first_epoch else (first_epoch - epoch) * np.inf
            ends, raised = log.life_ends(epoch, past), episodes.get(epoch, ())
            grades = alert_level.grade(raised, ends, inspections, clock, horizon, since)
            grades.due = min(grades.due, *planned)
            yield grades

    def labels(self, series_id: Ints, time: Floats) -> Ints:
        machine = machine_of(series_id)
        clock, horizon = self._timeline.clock[machine], self._horizons(machine)
        return reading_level.label(self.lives.locate(series_id, time), time, clock, horizon)

    def totals(self, detector: str) -> dict[str, Counts]:
        """Outcome counts, by level."""
        grades = self.graded[detector]
        readings = zip(reading_level.OUTCOMES, grades.predictions.totals(self.labels), strict=True)
        return {"alert": grades.alert_counts(), "reading": dict(readings)}

    def copy_for_totals(self, machines: int) -> "Scorecard":
        """Shares nothing that `totals` reads and a later step changes."""
        graded = {
            name: DetectorGrades(grades.predictions.copy(), counts=grades.counts.copy())
            for name, grades in self.graded.items()
        }
        timeline = replace(self._timeline, clock=self._timeline.clock.copy())
        horizons = self._horizons(np.arange(machines))
        scorecard = Scorecard(
            MaintenanceLog({}, timeline, self.maintenance.time_base, horizons.__getitem__),
            graded,
            {},
        )
        scorecard.lives = copy(self.lives)  # its arrays are replaced, never changed
        return scorecard
