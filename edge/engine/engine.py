"""The engine: readings and events in; scores, alerts and a scorecard out.

`serve`, `score`, `evaluate` and `train` all step this, so what history promises is what runs live.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.alerts import Alert
from edge.arrays import Flags, Floats, Ints
from edge.clock import Clock
from edge.engine.detector import Detector, Evidence
from edge.engine.fleet import NO_ROOM
from edge.engine.intake import Arrivals, Gathered
from edge.engine.memory import Memory, present_life
from edge.engine.rows import Rows
from edge.engine.runs import Runs
from edge.engine.state import State
from edge.engine.timeline import Pace, Settled
from edge.engine.watch import Board, Watch
from edge.events import Event
from edge.lives import MAX_MACHINES, track_of
from edge.readings import Readings
from edge.scorecard.scorecard import Marks, Scorecard

_AHEAD_S = 60.0  # a held value stamped further ahead than this gives way to the next

# Given machines and a stamp, yields recorded rows, oldest first: at least those after the stamp.
Recall = Callable[[Ints, float], Iterable[Rows]]


@dataclass(slots=True)
class Step:
    accepted: Readings  # the input less duplicates and refusals: replaying it repeats this step
    duplicates: int
    no_room: Readings  # of machines past the limit
    refusals: list[str | None]  # per event, why it was not taken
    settled: Settled  # the readings whose place in time is now known
    running: Flags  # of those, the ones that were in order and not in downtime
    runs: Runs  # of the running rows, as are these two:
    evidence: dict[str, Evidence] = field(default_factory=dict)
    firing: dict[str, Flags] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)

    def spread(self, column: Floats) -> Floats:
        """A column of the running rows as one of all the settled rows, NaN for the others."""
        full = np.full((len(self.running), *column.shape[1:]), np.nan)
        full[self.running] = column
        return full


class Engine:
    def __init__(
        self,
        detectors: Sequence[Detector],
        pace: Pace,
        state: State | None = None,
        recall: Recall = lambda machines, since: (),
        max_machines: int = MAX_MACHINES,
    ) -> None:
        self.detectors, self.pace = detectors, pace
        self._recall, self._max_machines = recall, max_machines
        self.state = state = state or State(Memory.blank(detectors))
        for detector in detectors:
            state.boards.setdefault(detector.kind, Board())
            state.marks.setdefault(detector.kind, Marks())
        state.grow()
        self.scorecard = Scorecard(state.ledgers, state.marks, state.timeline, pace)
        self.watches = {
            d.kind: Watch(
                d, state.boards[d.kind], self.scorecard, state.fleet.names, Clock(pace.wall)
            )
            for d in detectors
        }

    def step(self, readings: Readings, events: Sequence[Event], now: float) -> Step:
        """Events go first, so that one batch never scores a new life with the old one's memory."""
        state = self.state
        machine = self.enrol(readings.names)[readings.machine]
        refusals, reported = self._report(events)

        refused = machine == NO_ROOM
        no_room = readings.take(refused)
        if len(no_room):
            readings, machine = readings.take(~refused), machine[~refused]
        repeat = state.duplicates.find(machine, readings.time, readings.signals, readings.values)
        if duplicates := int(repeat.sum()):
            readings, machine = readings.take(~repeat), machine[~repeat]
        state.readings += len(readings)

        time = np.where(np.isnan(readings.time), now, readings.time)
        arrived = Rows(machine, np.empty_like(machine), time, readings.signals, readings.values)
        settled = state.timeline.settle(arrived, self.pace, now)
        self.scorecard.restart(settled.restarts)

        running, rows, runs = state.memory.admit(settled.rows, self.scorecard.lives)
        step = Step(readings, duplicates, no_room, refusals, settled, running, runs)
        changed = reported | {restart.machine for restart in settled.restarts}
        for kind, watch in self.watches.items():
            memory = state.memory.tables[kind]
            step.evidence[kind], step.firing[kind] = watch.observe(rows, runs, memory)
            self._announce_ends(watch, reported, settled.rows.machine)
            step.alerts += watch.alerts
            changed |= watch.changed
            watch.alerts, watch.changed = [], set()
        heads = runs.heads
        self.scorecard.regrade(changed, runs.machines, rows.lap[heads], rows.time[heads])
        return step

    def gather(
        self, arrivals: Arrivals | None, tick_s: float, max_signals: int, now: float
    ) -> Gathered:
        """Takes single values, and time. The rows that come of them are for `step`."""
        intake, duplicates, no_room = self.state.intake, 0, []
        if arrivals:
            numbers, values = self.enrol(arrivals.names), arrivals.values
            no_room = [arrivals.names[place] for place in np.flatnonzero(numbers == NO_ROOM)]
            max_age = np.where(np.isnan(values.max_age), self.pace.slack, values.max_age)
            max_age = np.broadcast_to(max_age, len(values))
            values = replace(values, machine=numbers[values.machine], max_age=max_age)
            values = values.take(values.machine != NO_ROOM) if no_room else values
            duplicates = intake.admit(values, arrivals.wait_s, now)
        trusted = now + _AHEAD_S if self.pace.wall else -np.inf  # a counter may restart
        gathered = intake.release(tick_s, self.state.fleet.names, trusted, max_signals)
        return replace(gathered, duplicates=duplicates, no_room=no_room)

    def enrol(self, names: list[str]) -> Ints:
        known = len(self.state.fleet)
        numbers = self.state.fleet.enrol(names, self._max_machines)
        if len(self.state.fleet) > known:
            self.state.grow()
        return numbers

    def clock_of(self, name: str) -> float:
        """A machine's latest stamp; -inf if it has sent no reading."""
        machine = self.state.fleet.number(name)
        return -np.inf if machine == NO_ROOM else float(self.state.timeline.clock[machine])

    def rebuild(self, machines: Ints) -> None:
        """Works these machines' memory out anew from the recording. Raises and counts nothing."""
        if not len(machines):
            return
        state, lives = self.state, self.scorecard.lives
        life = present_life(machines, state.timeline, lives)
        state.memory.forget(machines, life)
        for rows in self._recall(machines, float(life[:, 1].min())):
            state.memory.relive(rows, self.detectors, state.timeline, lives)

    def _report(self, events: Sequence[Event]) -> tuple[list[str | None], set[int]]:
        if not events:
            return [], set()
        numbers = self.enrol([event.machine for event in events]).tolist()
        reported = set(numbers) - {NO_ROOM}
        machines = np.array(sorted(reported), np.int64)
        timeline, lives = self.state.timeline, self.scorecard.lives
        clock, before = timeline.clock, present_life(machines, timeline, lives)
        known = [pair for pair in zip(numbers, events, strict=True) if pair[0] != NO_ROOM]
        answers, full = iter(self.scorecard.enter(known)), "limits.machines is reached"
        refusals = [full if machine == NO_ROOM else next(answers) for machine in numbers]
        # A late or withdrawn report moves the start of the life that a machine is already in.
        self.rebuild(machines[(present_life(machines, timeline, lives) != before).any(axis=1)])
        for watch in self.watches.values():
            for machine in machines[watch.board.alarm.firing[machines]].tolist():
                ending = watch.ending_of(machine)
                if ending.time < clock[machine] if ending else machine not in watch.board.open:
                    watch.stand_down(machine, float(clock[machine]))
        return refusals, reported

    def _announce_ends(self, watch: Watch, reported: set[int], heard: Ints) -> None:
        """Clears alerts whose life is over without waiting for a reading, which may never come."""
        if not watch.board.open:
            return
        timeline, pace = self.state.timeline, self.pace
        heard = heard[watch.board.alarm.firing[heard]]
        clock = timeline.clock[heard]
        place = self.scorecard.lives.locate(track_of(heard, timeline.lap[heard]), clock)
        ending_soon = heard[(place.ends <= clock + pace.slack) | (clock <= place.born)]
        for machine in sorted(reported.union(ending_soon.tolist()) & watch.board.open.keys()):
            ending = watch.ending_of(machine)
            if ending and self.scorecard.has_come(machine, ending.time, ending.failed):
                watch.announce_end(machine, ending)
