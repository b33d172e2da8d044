"""The engine: readings and events in; scores, alerts and a scorecard out.

`serve`, `score`, `evaluate` and `train` all step this, so what history promises is what runs live.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import not_

import numpy as np

from edge.alerting.crowd import Crowd
from edge.alerting.episodes import Episodes
from edge.alerting.orders import Orders
from edge.alerting.roll_call import RollCall
from edge.alerting.watch import Outcome, merged, watch
from edge.alerts import GRADED, SENSOR, SILENT, Alert
from edge.arrays import Flags, Floats, Ints
from edge.clock import Clock
from edge.engine.fleet import NO_ROOM
from edge.engine.group import Group, Groups
from edge.engine.intake import Arrivals, Gathered
from edge.engine.memory import Memory, present_life
from edge.engine.rows import Rows
from edge.engine.state import State
from edge.engine.timeline import Pace, Settled
from edge.engine.visit import Recall, recollect, visits
from edge.events import ORDERS, Event
from edge.lives import MAX_MACHINES, track_of
from edge.readings import Readings
from edge.scorecard.scorecard import Marks, Scorecard

_AHEAD_S = 60.0  # a held value stamped further ahead than this gives way to the next


@dataclass(slots=True)
class Step:
    accepted: Readings  # the input less duplicates and refusals: replaying it repeats this step
    duplicates: int
    no_room: Readings  # of machines past the limit
    refusals: list[str | None]  # per event, why it was not taken
    settled: Settled  # the readings whose place in time is now known
    alive: Flags  # of those, the ones that were in order and not in downtime
    working: Flags  # of the rows alive, as are the outcomes: not stopped or starting
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by kind of alert
    unsure: int = 0  # rows that could not tell whether their machine runs
    alerts: list[Alert] = field(default_factory=list)
    touched: list[int] = field(default_factory=list)  # machines with news, but no reading
    retired: list[str] = field(default_factory=list)

    def spread(self, column: Floats) -> Floats:
        """A column of the rows alive as one of all the settled rows, NaN for the others."""
        full = np.full((len(self.alive), *column.shape[1:]), np.nan)
        full[self.alive] = column
        return full

    def scores(self, kind: str) -> Floats:
        """Per settled row: the score, then remaining life's estimate, low and high."""
        scores = np.full((len(self.alive), 4), np.nan)
        if outcome := self.outcomes.get(kind):
            scores[self.alive, 0] = outcome.score
            scores[self.alive, 1:] = np.nan if outcome.life is None else outcome.life
        return scores


class Engine:
    def __init__(
        self,
        groups: Sequence[Group],
        pace: Pace,
        state: State | None = None,
        recall: Recall = lambda machines, since: (),
        max_machines: int = MAX_MACHINES,
        listener: str | None = None,
    ) -> None:
        """`listener` names the alerts of many machines. Without one, none is silent."""
        self.pace, self._recall, self._max_machines = pace, recall, max_machines
        self.state = state = state or State(Memory.blank(groups))
        self.groups = Groups(groups, state.fleet.names)
        state.marks = {k: state.marks.get(k) or Marks() for k in GRADED if k in self.groups.kinds}
        state.grow()
        self.scorecard = Scorecard(
            state.ledgers, state.marks, state.timeline, pace, self.groups.horizons
        )
        clock = Clock(pace.wall)
        self.episodes = {
            kind: Episodes(kind, board, self.scorecard, state.fleet.names, state.timeline, clock)
            for kind, board in state.boards.items()
        }
        self._orders = Orders(state, self.episodes, pace.wall)
        self._listener, self._roll_call, self._crowd = listener, None, None
        if listener:
            silent = self.episodes[SILENT]
            self._roll_call = RollCall(listener, state, self.scorecard, silent, clock)
            self._crowd = Crowd(listener, state, self.episodes[SENSOR])
        self._reconfigured = True

    def step(
        self, readings: Readings, events: Sequence[Event], now: float, listened_s: float = 0.0
    ) -> Step:
        """Events go first, so that one batch never scores a new life with the old one's memory.

        `listened_s` is how long, since the last step, a reading would have been heard.
        """
        state = self.state
        state.timeline.now = now
        state.silence.ticks += listened_s if self._roll_call else 0
        machine = self.enrol(readings.names)[readings.machine]
        self._end_unwatched()
        refusals, reported = self._take(events)

        refused = machine == NO_ROOM
        no_room = readings.take(refused)
        if len(no_room):
            readings, machine = readings.take(~refused), machine[~refused]
        repeat = state.duplicates.find(machine, readings.time, readings.signals, readings.values)
        if duplicates := int(repeat.sum()):
            readings, machine = readings.take(~repeat), machine[~repeat]
        state.readings += len(readings)
        state.retired[machine] = False

        time = np.where(np.isnan(readings.time), now, readings.time)
        arrived = Rows(machine, np.empty_like(machine), time, readings.signals, readings.values)
        arrived = arrived.by_machine()
        if self._roll_call and len(arrived):
            self._roll_call.hear(arrived)
        settled = state.timeline.settle(arrived, self.pace, now)
        self.scorecard.restart(settled.restarts)
        self._orders.lapse(settled.restarts)

        alive, rows, fresh, born = state.memory.admit(settled.rows, self.scorecard.lives)
        step = Step(
            readings, duplicates, no_room, refusals, settled, alive, np.ones(len(rows), bool)
        )
        self._judge(rows, fresh, born, step)
        self._conclude(step, reported, rows.machine)
        return step

    def is_due(self, now: float, listened_s: float) -> bool:
        """Whether time alone calls for a step."""
        silence = self.state.silence
        return (
            self._reconfigured
            or (self._roll_call is not None and silence.ticks + listened_s >= silence.look_at)
            or any(episodes.off_shelf(now) for episodes in self.episodes.values())
        )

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

    def _judge(self, rows: Rows, fresh: Flags, born: Floats, step: Step) -> None:
        state = self.state
        parts: dict[str, list[tuple[Outcome, Ints | slice]]] = {k: [] for k in self.groups.kinds}
        for visit, part in visits(rows, fresh, born, self.groups, state, state.memory):
            step.working[part] = visit.shift.working
            step.unsure += visit.shift.unsure
            visit.runs.store(~visit.shift.working, state.stopped)
            for detector in visit.group.detectors:
                outcome = watch(detector, visit, self.episodes[detector.kind])
                parts[detector.kind].append((outcome, part))
        for kind, found in parts.items():
            step.outcomes[kind] = outcome = merged(found, len(rows))
            if kind in state.marks:
                self.scorecard.count(kind, rows, outcome.score, outcome.high)

    def _conclude(self, step: Step, reported: set[int], heard: Ints) -> None:
        state, orders = self.state, self._orders
        if self._roll_call and state.silence.ticks >= state.silence.look_at:
            step.touched += self._roll_call.call().tolist()
        changed, restarted = {}, {restart.machine for restart in step.settled.restarts}
        for kind, episodes in self.episodes.items():
            if kind in self.groups.kinds:
                self._announce_ends(episodes, reported, step.settled.rows.machine)
            if kind == SENSOR and self._crowd:
                self._crowd.tell()
            for machine in episodes.off_shelf(state.timeline.now):
                episodes.shelve(machine, -np.inf, -np.inf)
            step.alerts += episodes.alerts
            changed[kind] = episodes.changed | reported | restarted
            episodes.alerts, episodes.changed = [], set()
        self.scorecard.regrade(changed, heard)
        step.touched += [*reported, *orders.touched]
        step.retired, orders.touched, orders.retired = orders.retired, [], []

    def _end_unwatched(self) -> None:
        """After a change of config, no alert may stay open that nothing would ever clear."""
        if not self._reconfigured:
            return
        self._reconfigured = False
        for kind, episodes in self.episodes.items():
            machines = np.flatnonzero(episodes.board.told)
            watched = np.full(len(machines), kind == SILENT and self._roll_call is not None)
            for group, part in self.groups.split(machines):
                watched[part] |= any(detector.kind == kind for detector in group.detectors)
            # An alert of many, from when the gateway had another name.
            ours = self.state.fleet.number(self._listener or "")
            watched &= (self.state.timeline.clock[machines] > -np.inf) | (machines == ours)
            for machine in machines[~watched].tolist():
                episodes.withdraw(machine, "this is no longer watched")
        if not self._listener:
            self.episodes[SENSOR].unfold()
            self.state.silence.stands[:] = 0

    def _take(self, events: Sequence[Event]) -> tuple[list[str | None], set[int]]:
        if not events:
            return [], set()
        answers, reported = self._report([event for event in events if event.kind not in ORDERS])
        if self._roll_call:
            self._roll_call.look_soon()
        reports = iter(answers)
        refusals = [self._orders.obey(e) if e.kind in ORDERS else next(reports) for e in events]
        return refusals, reported

    def _report(self, events: Sequence[Event]) -> tuple[list[str | None], set[int]]:
        numbers = self.enrol([event.machine for event in events]).tolist()
        reported = set(numbers) - {NO_ROOM}
        machines = np.array(sorted(reported), np.int64)
        timeline, lives = self.state.timeline, self.scorecard.lives
        clock, before = timeline.clock, present_life(machines, timeline, lives)
        pairs = list(zip(numbers, events, strict=True))
        objections = [self._objection(*pair) for pair in pairs]
        answers = iter(self.scorecard.enter([*compress(pairs, map(not_, objections))]))
        refusals = [objection or next(answers) for objection in objections]
        # A late or withdrawn report moves the start of the life that a machine is already in.
        moved = machines[(present_life(machines, timeline, lives) != before).any(axis=1)]
        recollect(moved, self._recall, self.groups, self.state, self.state.memory, lives)
        for episodes in self.episodes.values():
            board = episodes.board
            for machine in machines[board.alarm.firing[machines]].tolist():
                ending = episodes.ending_of(machine)
                if ending.time < clock[machine] if ending else not board.told[machine]:
                    episodes.outlive(machine, float(clock[machine]))
                    board.alarm.reset(machine)
        return refusals, reported

    def _objection(self, machine: int, event: Event) -> str | None:
        if machine == NO_ROOM:
            return "limits.machines is reached"
        if not self.state.retired[machine] or event.time is None:
            return None
        reach = self.state.timeline.clock[machine] + 2 * self.groups.horizons(np.array([machine]))
        return "the machine was retired before that" if event.time > reach[0] else None

    def _announce_ends(self, episodes: Episodes, reported: set[int], heard: Ints) -> None:
        """Clears alerts whose life is over without waiting for a reading, which may never come."""
        board = episodes.board
        if not (board.open or board.folded):
            return
        timeline, pace = self.state.timeline, self.pace
        heard = heard[board.alarm.firing[heard]]
        clock = timeline.clock[heard]
        place = self.scorecard.lives.locate(track_of(heard, timeline.lap[heard]), clock)
        ending_soon = heard[(place.ends <= clock + pace.slack) | (clock <= place.born)]
        for machine in sorted(reported.union(ending_soon.tolist())):
            ending = episodes.ending_of(machine) if board.told[machine] else None
            if ending and self.scorecard.has_come(machine, ending.time, ending.failed):
                episodes.announce_end(machine, ending)
