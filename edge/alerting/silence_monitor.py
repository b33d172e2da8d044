"""Raises and clears `silent` alerts, for machines that have stopped reporting."""

import numpy as np

from edge.alerting.grouping import FEW, AlertGrouper, GroupingState, SummaryId, first_few
from edge.alerting.lifecycle import AlertLifecycle, Finding
from edge.alerting.staleness import GROUPED, HEARD, MIN_TIMEOUT_S, QUIET, Staleness
from edge.core.alerts import SILENT, Explanation
from edge.core.arrays import Ints
from edge.core.clock import Duration
from edge.core.rows import Rows
from edge.core.segments import Segments

_OUTAGE = 5  # this many machines that go quiet together get no alerts of their own
_NEARLY_DUE = 0.6  # of its timeout: a machine that has been quiet this long is part of the outage
_CHECK_EVERY_S = 1.0


class SilenceMonitor:
    def __init__(
        self,
        staleness: Staleness,
        alerts: AlertLifecycle,
        grouping: GroupingState,
        summary_id: SummaryId,
    ) -> None:
        self._staleness, self._alerts = staleness, alerts
        self._grouper = AlertGrouper(alerts, grouping, summary_id, singles=FEW, linger_s=0.0)
        self._names, self._timeline, self._scorecard = (
            alerts.names,
            alerts.timeline,
            alerts.scorecard,
        )

    def is_due(self, more_s: float = 0.0) -> bool:
        return self._staleness.listened_s + more_s >= self._staleness.check_at

    def check_soon(self) -> None:
        staleness = self._staleness
        staleness.check_at = min(staleness.check_at, staleness.listened_s + _CHECK_EVERY_S)

    def observe(self, rows: Rows) -> None:
        """Notes who has reported. Call it before the rows move their machines' clocks."""
        segments = Segments(rows.machine)
        machines, last = segments.keys, segments.ends
        gaps = np.full(len(machines), np.nan)
        if self._alerts.clock.wall:
            before = self._timeline.clock[machines]
            before = np.where(last > segments.starts, rows.time[last - 1], before)
            gaps = np.where(np.isfinite(before), rows.time[last] - before, np.nan)
        self._staleness.update(machines, gaps)
        self.check_soon()
        if self._alerts.state.open:
            self._clear(machines, "it is reporting again")

    def check(self) -> Ints:
        """Raises what is due. Returns the machines that have just gone quiet."""
        staleness, count, now = self._staleness, len(self._names), self._staleness.listened_s
        clock, status = self._timeline.clock[:count], staleness.status[:count]
        timeout, waited = staleness.timeouts(clock), now - staleness.heard_at[:count]

        late = np.flatnonzero((waited >= _NEARLY_DUE * timeout) | (status != HEARD))
        down = self._scorecard.down(late)
        self._clear(late[down], "it is known to be down")
        status[late[down]] = HEARD
        late = late[~down & (status[late] != GROUPED) & (self._alerts.state.rank[late] == 0)]
        overdue = waited[late] >= timeout[late]
        newly: Ints = late[overdue & (status[late] == HEARD)]
        status[newly] = QUIET

        shelved = self._alerts.state.shelved(late, clock[late], self._timeline.now)
        due = late[overdue & ~shelved]
        nearly = late[~shelved & (waited[late] >= _NEARLY_DUE * timeout[late])]
        if len(due) and len(nearly) >= _OUTAGE:
            status[nearly], newly = GROUPED, np.union1d(newly, nearly)
            self._grouper.note_joined(now)
        else:
            for machine in due.tolist():
                self._raise(machine, float(timeout[machine]))
        members = np.flatnonzero(status == GROUPED)
        self._grouper.update(
            len(members), now, lambda: self._summary(members), lambda: self._release(members)
        )

        left = timeout - (now - staleness.heard_at[:count])
        soonest = float(left[left > 0].min(initial=np.inf))
        if shelved.any() or len(members):
            soonest = min(soonest, MIN_TIMEOUT_S)
        staleness.check_at = now + max(soonest, _CHECK_EVERY_S)
        return newly

    def _raise(self, machine: int, timeout: float) -> None:
        staleness, alerts, now = self._staleness, self._alerts, self._staleness.listened_s
        # A slow reporter's last word came within one of its intervals of the others'.
        others = staleness.heard_at[staleness.status == GROUPED]
        same_outage = (np.abs(others - staleness.heard_at[machine]) < timeout / 4).any()
        if same_outage or self._grouper.admits(machine, [SILENT], now):
            staleness.status[machine] = GROUPED
            self._grouper.note_joined(now)
            return
        arrivals, stamps = staleness.intervals[machine].tolist()
        usual = Duration(stamps if stamps > 0 else arrivals, wall=True)
        last, clock_epoch = alerts.time_of(machine), int(self._timeline.clock_epoch[machine])
        text = f"no reading since {alerts.clock.show(last)}; it usually reports every {usual}."
        alerts.raise_alert(machine, clock_epoch, last, Finding(Explanation(text, [])))

    def _clear(self, machines: Ints, why: str) -> None:
        for machine in machines[self._alerts.state.rank[machines] > 0].tolist():
            self._alerts.cancel(machine, why)

    def _summary(self, members: Ints) -> Explanation:
        names = first_few([self._names[machine] for machine in members[:FEW]], len(members))
        return Explanation(f"several machines have stopped reporting: {names}.", [])

    def _release(self, members: Ints) -> None:
        """They get one more timeout, and then alerts of their own."""
        staleness = self._staleness
        staleness.status[members], staleness.heard_at[members] = QUIET, staleness.listened_s
