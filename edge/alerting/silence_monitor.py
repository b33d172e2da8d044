"""`silent` alerts. Machines that go quiet together are one alert, under the gateway's own name."""

import numpy as np

from edge.alerting.lifecycle import Episodes, Finding
from edge.alerting.staleness import ALONE, AMONG_MANY, HEARD, LEAST_S, WAITING
from edge.core.alerts import Explanation
from edge.core.arrays import Ints
from edge.core.clock import Clock, Duration
from edge.core.machine_index import NO_ROOM
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.engine.state import State
from edge.scorecard.scorecard import Scorecard

_MANY, _FEW = 5, 3
_NEARLY = 0.6  # of its allowance: a machine that has been quiet this long is going with the rest
_CALM_S = 600.0  # within this, only a few alert alone, and the alert of many is told once
_LOOK_EVERY_S = 1.0


class RollCall:
    def __init__(
        self, name: str, state: State, scorecard: Scorecard, episodes: Episodes, clock: Clock
    ) -> None:
        self._name, self._state, self._scorecard = name, state, scorecard
        self._episodes, self._clock, self._silence = episodes, clock, state.silence

    def hear(self, rows: Rows) -> None:
        """Before the rows have moved their machines' clocks."""
        silence, segments = self._silence, Segments(rows.machine)
        gaps = np.full(len(segments.keys), np.nan)
        if self._clock.wall:
            several = segments.ends > segments.starts
            before = self._state.timeline.clock[segments.keys]
            earlier = np.where(several, rows.time[segments.ends - 1], before)
            gaps = np.where(np.isfinite(earlier), rows.time[segments.ends] - earlier, np.nan)
        silence.hear(segments.keys, gaps)
        self.look_soon()
        if (stands := silence.stands[segments.keys]).any():
            for machine in segments.keys[stands == ALONE].tolist():
                self._episodes.withdraw(machine, "it is reporting again")
            silence.stands[segments.keys] = HEARD

    def look_soon(self) -> None:
        self._silence.look_at = min(self._silence.look_at, self._silence.ticks + _LOOK_EVERY_S)

    def call(self) -> Ints:
        """Raises what is due. Returns the machines that have now gone quiet."""
        silence, state = self._silence, self._state
        count = len(state.fleet)
        clock, stands = state.timeline.clock[:count], silence.stands[:count]
        allowance, waited = silence.allowances(clock), silence.ticks - silence.heard_at[:count]

        unheard = np.flatnonzero((waited >= _NEARLY * allowance) | (stands != HEARD))
        down = self._scorecard.down(unheard)
        for machine in unheard[down & (stands[unheard] == ALONE)].tolist():
            self._episodes.withdraw(machine, "it is known to be down")
        stands[unheard[down]] = HEARD
        unheard = unheard[~down & np.isin(stands[unheard], (HEARD, WAITING))]
        overdue = waited[unheard] >= allowance[unheard]
        newly: Ints = unheard[overdue & (stands[unheard] == HEARD)]
        stands[newly] = WAITING

        shelved = self._episodes.board.shelved(unheard, clock[unheard], state.timeline.now)
        due = unheard[overdue & ~shelved]
        nearly = unheard[~shelved & (waited[unheard] >= _NEARLY * allowance[unheard])]
        if len(due) and len(nearly) >= _MANY:
            stands[nearly], newly = AMONG_MANY, np.union1d(newly, nearly)
        else:
            for machine in due.tolist():
                self._single_out(machine, float(allowance[machine]))
        self._tell_of_many(np.flatnonzero(stands == AMONG_MANY))

        left = allowance - (silence.ticks - silence.heard_at[:count])
        soonest = float(left[left > 0].min(initial=np.inf))
        if shelved.any() or (stands == AMONG_MANY).sum() > silence.many_told:
            soonest = min(soonest, LEAST_S)
        silence.look_at = silence.ticks + max(soonest, _LOOK_EVERY_S)
        return newly

    def _single_out(self, machine: int, allowance: float) -> None:
        silence, timeline = self._silence, self._state.timeline
        silence.singles = [at for at in silence.singles if at > silence.ticks - _CALM_S]
        others = silence.heard_at[silence.stands == AMONG_MANY]
        # A slow reporter's last word came within one of its intervals of the others'.
        went_with_them = (np.abs(others - silence.heard_at[machine]) < allowance / 4).any()
        recent_and_open = min(len(silence.singles), len(self._episodes.board.open))
        if went_with_them or recent_and_open >= _FEW:
            silence.stands[machine] = AMONG_MANY
            return
        silence.stands[machine] = ALONE
        silence.singles.append(silence.ticks)
        arrivals, stamps = silence.usual[machine].tolist()
        usual = Duration(stamps if stamps > 0 else arrivals, wall=True)
        last = self._episodes.now_for(machine)
        text = f"no reading since {self._clock.show(last)}; it usually reports every {usual}."
        finding = Finding(Explanation(text, []))
        self._episodes.open(machine, int(timeline.clock_epoch[machine]), last, finding)

    def _tell_of_many(self, many: Ints) -> None:
        silence, fleet, episodes = self._silence, self._state.fleet, self._episodes
        ours = fleet.number(self._name)
        is_open = ours != NO_ROOM and ours in episodes.board.open
        silence.many_told = min(silence.many_told, len(many))
        silence.many_at_most = max(silence.many_at_most, len(many))
        if len(many) <= min(_FEW, silence.many_at_most // 2):
            # Stragglers get one more allowance, and then alerts of their own.
            silence.stands[many], silence.heard_at[many] = WAITING, silence.ticks
            silence.many_at_most, silence.many_told = 0, 0
            if is_open:
                silence.singles = []
                episodes.withdraw(ours, "the machines are back, or known to be down")
            return
        calm = silence.ticks - silence.many_told_at >= _CALM_S
        if is_open and not (calm and len(many) > silence.many_told):
            return
        silence.many_told, silence.many_told_at = len(many), silence.ticks
        names = ", ".join(fleet.names[machine] for machine in many[:_FEW].tolist())
        rest = f" and {len(many) - _FEW:,} more" if len(many) > _FEW else ""
        text = f"several machines have stopped reporting: {names}{rest}."
        episodes.proclaim(self._state.stand_in(self._name), Finding(Explanation(text, [])))
