"""What people report of a machine: failures, repairs and inspections, and the alerts they end."""

from collections.abc import Mapping, Sequence
from itertools import compress
from operator import not_

import numpy as np

from edge.alerting.lifecycle import Episodes
from edge.core.arrays import Ints
from edge.core.event_time import TimeBase
from edge.core.events import Event
from edge.core.lives import series_id_of
from edge.core.machine_index import NO_ROOM
from edge.engine.detector_state import present_life
from edge.engine.group_batch import Recall, recollect
from edge.engine.groups import Groups
from edge.engine.state import State
from edge.scorecard.scorecard import Scorecard


class Reports:
    def __init__(
        self,
        state: State,
        episodes: Mapping[str, Episodes],
        scorecard: Scorecard,
        groups: Groups,
        time_base: TimeBase,
        recall: Recall,
    ) -> None:
        self._state, self._episodes, self._scorecard = state, episodes, scorecard
        self._groups, self._time_base, self._recall = groups, time_base, recall

    def enter(
        self, numbers: list[int], events: Sequence[Event]
    ) -> tuple[list[str | None], set[int]]:
        """Takes each event's machine number. Returns why each was refused, and the machines."""
        reported = set(numbers) - {NO_ROOM}
        machines = np.array(sorted(reported), np.int64)
        timeline, lives = self._state.timeline, self._scorecard.lives
        clock, before = timeline.clock, present_life(machines, timeline, lives)
        pairs = list(zip(numbers, events, strict=True))
        objections = [self._objection(*pair) for pair in pairs]
        answers = iter(self._scorecard.enter([*compress(pairs, map(not_, objections))]))
        refusals = [objection or next(answers) for objection in objections]
        # A late or withdrawn report moves the start of the life that a machine is already in.
        moved = machines[(present_life(machines, timeline, lives) != before).any(axis=1)]
        recollect(moved, self._recall, self._groups, self._state, self._state.memory, lives)
        for episodes in self._episodes.values():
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
        if not self._state.retired[machine] or event.time is None:
            return None
        reach = self._state.timeline.clock[machine] + 2 * self._groups.horizons(np.array([machine]))
        return "the machine was retired before that" if event.time > reach[0] else None

    def announce_ends(self, episodes: Episodes, reported: set[int], heard: Ints) -> None:
        """Clears alerts whose life is over without waiting for a reading, which may never come."""
        board = episodes.board
        if not (board.open or board.folded):
            return
        timeline, time_base = self._state.timeline, self._time_base
        heard = heard[board.alarm.firing[heard]]
        clock = timeline.clock[heard]
        place = self._scorecard.lives.locate(
            series_id_of(heard, timeline.clock_epoch[heard]), clock
        )
        ending_soon = heard[(place.ends <= clock + time_base.slack) | (clock <= place.life_start)]
        for machine in sorted(reported.union(ending_soon.tolist())):
            ending = episodes.ending_of(machine) if board.told[machine] else None
            if ending and self._scorecard.has_come(machine, ending.time, ending.failed):
                episodes.announce_end(machine, ending)
