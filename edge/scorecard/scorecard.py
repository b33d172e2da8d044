"""Keeps both levels of the scorecard current as readings, alerts and reports come in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.event_time import Restart, TimeBase, Timeline
from edge.core.events import Event
from edge.core.lives import Lives, machine_of, series_id_of
from edge.core.rows import Rows
from edge.scorecard import alert_level as alerts
from edge.scorecard import reading_level as readings
from edge.scorecard.event_log import EventLog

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

    tally: readings.PendingPredictions = field(default_factory=readings.PendingPredictions)
    counts: Ints = field(default_factory=lambda: np.empty((0, len(alerts.OUTCOMES)), np.int64))
    due: Floats = field(default_factory=lambda: np.empty(0))
    since: Floats = field(
        default_factory=lambda: np.empty((0, 2))
    )  # clock epoch and stamp first scored

    def grow(self, machines: int) -> None:
        self.counts = grown(self.counts, machines)
        self.due = grown(self.due, machines, np.inf)
        self.since = grown(self.since, machines, np.inf)


class Scorecard:
    def __init__(
        self,
        ledgers: dict[int, EventLog],
        marks: dict[str, Marks],
        timeline: Timeline,
        time_base: TimeBase,
        horizons: readings.Horizons,
    ) -> None:
        self.ledgers, self.marks, self._horizons = ledgers, marks, horizons
        self._timeline, self._time_base = timeline, time_base
        self.lives = Lives()
        self._redraw(
            {
                m: {*book.by_clock_epoch(), *range(len(book.last_stamps))}
                for m, book in ledgers.items()
            }
        )

    def ledger(self, machine: int) -> EventLog:
        return self.ledgers.get(machine) or self.ledgers.setdefault(machine, EventLog())

    def episodes(self, detector: str) -> dict[int, list[alerts.Episode]]:
        """By machine, in time order."""
        return {
            m: log.episodes[detector] for m, log in self.ledgers.items() if detector in log.episodes
        }

    def enter(self, reports: Sequence[tuple[int, Event]]) -> list[str | None]:
        """Files each machine's event. Returns, for each, why it could not be."""
        clock_epochs = {
            machine: set(self.ledger(machine).by_clock_epoch()) for machine in dict(reports)
        }
        clock, slack = self._timeline.clock, self._time_base.slack
        refusals = [self.ledgers[m].enter(event, clock[m] + slack) for m, event in reports]
        self._redraw(
            {
                m: before.union(self.ledgers[m].by_clock_epoch())
                for m, before in clock_epochs.items()
            }
        )
        return refusals

    def restart(self, restarts: Sequence[Restart]) -> None:
        clock_epochs: dict[int, set[int]] = {}
        for restart in restarts:
            self.ledger(restart.machine).restart(restart, self._time_base)
            clock_epochs.setdefault(restart.machine, set()).update(
                (restart.clock_epoch, restart.clock_epoch + 1)
            )
        self._redraw(clock_epochs)

    def has_come(self, machine: int, time: float, failure: bool) -> bool:
        """Whether an event has happened, or is only planned. A stopped machine's counter stands
        still, and so says nothing of that; but nobody plans a failure."""
        return bool(self._have_come(np.array([machine]), np.array(time), np.array(failure))[0])

    def down(self, machines: Ints) -> Flags:
        """Whether a failure or repair has come, and no reading from after it."""
        timeline = self._timeline
        clock = np.nan_to_num(timeline.clock[machines])
        place = self.lives.locate(series_id_of(machines, timeline.clock_epoch[machines]), clock)
        ended = (place.ends < np.inf) & self._have_come(machines, place.ends, place.failed)
        return ended | (clock <= place.life_start)

    def count(self, kind: str, rows: Rows, score: Floats, predicted: Flags) -> None:
        """A failure is no miss until the machine has once been judged."""
        marks, judged = self.marks[kind], ~np.isnan(score)
        machine, clock_epoch, time = rows.machine, rows.clock_epoch, rows.time
        if not judged.all():
            machine, clock_epoch, time = machine[judged], clock_epoch[judged], time[judged]
        if len(new := np.flatnonzero(np.isinf(marks.since[machine, 0]))):
            new = new[np.unique(machine[new], return_index=True)[1]]
            marks.since[machine[new]] = np.column_stack([clock_epoch[new], time[new]])
            marks.due[machine[new]] = -np.inf
        marks.tally.add(series_id_of(machine, clock_epoch), time, predicted[judged])
        if marks.tally.size > marks.tally.room:
            timeline = self._timeline
            marks.tally.compact(self.labels, timeline.clock, timeline.clock_epoch, self._horizons)

    def regrade(self, changed: Mapping[str, set[int]], heard: Ints) -> None:
        """Grades machines whose ledgers changed, and those `heard` whose windows have run out."""
        for kind, marks in self.marks.items():
            due = heard[self._timeline.clock[heard] > marks.due[heard]]
            marks.due[due] = np.inf
            for machine in changed[kind].union(due.tolist()) & self.ledgers.keys():
                grades = list(self.grades(kind, machine))
                marks.counts[machine] = np.sum([g.counts() for g in grades], axis=0)
                marks.due[machine] = min(g.due for g in grades)

    def grades(self, kind: str, machine: int, retired: bool = False) -> Iterator[alerts.Grades]:
        """Lap by clock epoch, the present one always. `retired` includes earlier models' episodes."""
        ledger, clock = self.ledgers[machine], float(self._timeline.clock[machine])
        first_epoch, first_stamp = self.marks[kind].since[machine]
        reports, horizon = ledger.by_clock_epoch(), float(self._horizons(np.array([machine]))[0])
        episodes: dict[int, list[alerts.Episode]] = {len(ledger.last_stamps): []}
        for episode in ledger.episodes.get(kind, ()):
            if retired or not episode.retired:
                episodes.setdefault(episode.clock_epoch, []).append(episode)
        for clock_epoch in sorted({*episodes, *reports}):
            happened, planned = [], [np.inf]
            for event in reports.get(clock_epoch, ()):
                time = event.time or 0
                failed = event.kind == "failure"
                if (
                    not self._time_base.wall
                    or time <= clock
                    or self.has_come(machine, time, failed)
                ):
                    happened.append(event)
                else:
                    planned.append(np.nextafter(time - 2 * horizon, -np.inf))
            grades = alerts.grade(
                episodes.get(clock_epoch, ()),
                ledger.endings(clock_epoch, happened),
                [event for event in happened if event.kind == "inspection"],
                clock,
                horizon,
                first_stamp
                if clock_epoch == first_epoch
                else np.copysign(np.inf, first_epoch - clock_epoch),
            )
            grades.due = min(grades.due, *planned)
            yield grades

    def labels(self, series_id: Ints, time: Floats) -> Ints:
        machine = machine_of(series_id)
        clock, horizon = self._timeline.clock[machine], self._horizons(machine)
        return readings.label(self.lives.locate(series_id, time), time, clock, horizon)

    def totals(self, kind: str) -> dict[str, Counts]:
        """Outcome counts, by level."""
        marks = self.marks[kind]
        return {
            "alert": dict(zip(alerts.OUTCOMES, marks.counts.sum(axis=0).tolist(), strict=True)),
            "reading": dict(zip(readings.OUTCOMES, marks.tally.counts(self.labels), strict=True)),
        }

    def _have_come(self, machines: Ints, times: Floats, failures: Flags) -> Flags:
        timeline = self._timeline
        clock = timeline.clock[machines]
        near = times - 2 * self._horizons(machines) <= clock
        if not self._time_base.wall:
            return near | failures
        # Our own clock can tell, unless the machine's runs ahead of it, as in a quickened replay.
        soon = timeline.now + self._time_base.slack
        ahead = clock > self._time_base.soon(timeline.now)
        return (times <= timeline.now) | (near & (failures | ahead | (times <= soon)))

    def _redraw(self, clock_epochs: dict[int, set[int]]) -> None:
        series_ids = {}
        for machine, numbers in clock_epochs.items():
            ledger = self.ledgers[machine]
            reports = ledger.by_clock_epoch()
            for clock_epoch in numbers:
                series_ids[series_id_of(machine, clock_epoch)] = ledger.endings(
                    clock_epoch, reports.get(clock_epoch, [])
                )
        if series_ids:
            self.lives.update(series_ids)
