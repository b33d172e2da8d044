"""Keeps both levels of the scorecard current as readings, alerts and reports come in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.event_time import Pace, Restart, Timeline
from edge.core.events import Event
from edge.core.lives import Lives, machine_of, track_of
from edge.core.rows import Rows
from edge.scorecard import alert_level as alerts
from edge.scorecard import reading_level as readings
from edge.scorecard.event_log import Ledger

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
        self.due = grown(self.due, machines, np.inf)
        self.since = grown(self.since, machines, np.inf)


class Scorecard:
    def __init__(
        self,
        ledgers: dict[int, Ledger],
        marks: dict[str, Marks],
        timeline: Timeline,
        pace: Pace,
        horizons: readings.Horizons,
    ) -> None:
        self.ledgers, self.marks, self._horizons = ledgers, marks, horizons
        self._timeline, self._pace = timeline, pace
        self.lives = Lives()
        self._redraw(
            {m: {*book.by_lap(), *range(len(book.last_stamps))} for m, book in ledgers.items()}
        )

    def ledger(self, machine: int) -> Ledger:
        return self.ledgers.get(machine) or self.ledgers.setdefault(machine, Ledger())

    def enter(self, reports: Sequence[tuple[int, Event]]) -> list[str | None]:
        """Files each machine's event. Returns, for each, why it could not be."""
        laps = {machine: set(self.ledger(machine).by_lap()) for machine in dict(reports)}
        clock, slack = self._timeline.clock, self._pace.slack
        refusals = [self.ledgers[m].enter(event, clock[m] + slack) for m, event in reports]
        self._redraw({m: before.union(self.ledgers[m].by_lap()) for m, before in laps.items()})
        return refusals

    def restart(self, restarts: Sequence[Restart]) -> None:
        laps: dict[int, set[int]] = {}
        for restart in restarts:
            self.ledger(restart.machine).restart(restart, self._pace)
            laps.setdefault(restart.machine, set()).update((restart.lap, restart.lap + 1))
        self._redraw(laps)

    def has_come(self, machine: int, time: float, failure: bool) -> bool:
        """Whether an event has happened, or is only planned. A stopped machine's counter stands
        still, and so says nothing of that; but nobody plans a failure."""
        return bool(self._have_come(np.array([machine]), np.array(time), np.array(failure))[0])

    def down(self, machines: Ints) -> Flags:
        """Whether a failure or repair has come, and no reading from after it."""
        timeline = self._timeline
        clock = np.nan_to_num(timeline.clock[machines])
        place = self.lives.locate(track_of(machines, timeline.lap[machines]), clock)
        ended = (place.ends < np.inf) & self._have_come(machines, place.ends, place.failed)
        return ended | (clock <= place.born)

    def count(self, kind: str, rows: Rows, score: Floats, predicted: Flags) -> None:
        """A failure is no miss until the machine has once been judged."""
        marks, judged = self.marks[kind], ~np.isnan(score)
        machine, lap, time = rows.machine, rows.lap, rows.time
        if not judged.all():
            machine, lap, time = machine[judged], lap[judged], time[judged]
        if len(new := np.flatnonzero(np.isinf(marks.since[machine, 0]))):
            new = new[np.unique(machine[new], return_index=True)[1]]
            marks.since[machine[new]] = np.column_stack([lap[new], time[new]])
            marks.due[machine[new]] = -np.inf
        marks.tally.add(track_of(machine, lap), time, predicted[judged])
        if marks.tally.size > marks.tally.room:
            timeline = self._timeline
            marks.tally.compact(self.labels, timeline.clock, timeline.lap, self._horizons)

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
        """Lap by lap, the present one always. `retired` includes earlier models' episodes."""
        ledger, clock = self.ledgers[machine], float(self._timeline.clock[machine])
        first_lap, first_stamp = self.marks[kind].since[machine]
        reports, horizon = ledger.by_lap(), float(self._horizons(np.array([machine]))[0])
        episodes: dict[int, list[alerts.Episode]] = {len(ledger.last_stamps): []}
        for episode in ledger.episodes.get(kind, ()):
            if retired or not episode.retired:
                episodes.setdefault(episode.lap, []).append(episode)
        for lap in sorted({*episodes, *reports}):
            happened, planned = [], [np.inf]
            for event in reports.get(lap, ()):
                time = event.time or 0
                failed = event.kind == "failure"
                if not self._pace.wall or time <= clock or self.has_come(machine, time, failed):
                    happened.append(event)
                else:
                    planned.append(np.nextafter(time - 2 * horizon, -np.inf))
            grades = alerts.grade(
                episodes.get(lap, ()),
                ledger.endings(lap, happened),
                [event for event in happened if event.kind == "inspection"],
                clock,
                horizon,
                first_stamp if lap == first_lap else np.copysign(np.inf, first_lap - lap),
            )
            grades.due = min(grades.due, *planned)
            yield grades

    def labels(self, track: Ints, time: Floats) -> Ints:
        machine = machine_of(track)
        clock, horizon = self._timeline.clock[machine], self._horizons(machine)
        return readings.label(self.lives.locate(track, time), time, clock, horizon)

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
        if not self._pace.wall:
            return near | failures
        # Our own clock can tell, unless the machine's runs ahead of it, as in a quickened replay.
        soon = timeline.now + self._pace.slack
        ahead = clock > self._pace.soon(timeline.now)
        return (times <= timeline.now) | (near & (failures | ahead | (times <= soon)))

    def _redraw(self, laps: dict[int, set[int]]) -> None:
        tracks = {}
        for machine, numbers in laps.items():
            ledger = self.ledgers[machine]
            reports = ledger.by_lap()
            for lap in numbers:
                tracks[track_of(machine, lap)] = ledger.endings(lap, reports.get(lap, []))
        if tracks:
            self.lives.update(tracks)
