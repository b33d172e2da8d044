"""The `unwatched` alert: a machine goes on reporting, but nothing is judging it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from edge.alerting.grouping import FEW, AlertGrouper, GroupingState, SummaryId
from edge.alerting.lifecycle import AlertLifecycle, Finding
from edge.core.alerts import Explanation
from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.readings import Unreadable
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.core.wording import short_list

_MIN_READINGS = 12
_LATE_FOR_S = 600.0  # on our clock: a backlog is over sooner
_STALLED_FOR_S = 2 * 3600.0  # likewise; some devices stamp only the hour


class Coverage(IntEnum):
    """Whether a reading was judged, or why not."""

    JUDGED = 0
    # The machine's status tells of these.
    LEARNING, STOPPED, DOWN = 1, 2, 3
    # These are blind spots.
    LATE, STALLED, UNSCORED, RUN_UNKNOWN = 4, 5, 6, 7
    UNREADABLE = 8  # of messages, which never became readings


WHY_UNJUDGED = {
    Coverage.LEARNING: "the machine was learning its normal",
    Coverage.STOPPED: "the machine was stopped or starting",
    Coverage.DOWN: "the machine was in reported downtime",
    Coverage.LATE: "the stamp was out of order",
    Coverage.UNSCORED: "the signals could not be scored",
    Coverage.RUN_UNKNOWN: "the signal that tells a stop from running was missing",
}
_REMEDIES = {
    Coverage.LATE: "its stamps are behind its own earlier ones. Check its clock, and that no other "
    "device uses its name",
    Coverage.STALLED: "its stamps no longer move on. Check its clock",
    Coverage.RUN_UNKNOWN: "it was last seen stopped, and has since lacked the signal that the rule "
    "for running names. Check that signal",
}


@dataclass
class BlindSpots:
    """Per machine, its latest unbroken run of readings that were not judged."""

    readings: Floats = field(default_factory=lambda: np.empty(0))
    first_stamp: Floats = field(default_factory=lambda: np.empty(0))
    first_heard: Floats = field(default_factory=lambda: np.empty(0))  # on our clock
    cause: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def grow(self, machines: int) -> None:
        self.readings, self.cause = grown(self.readings, machines), grown(self.cause, machines)
        self.first_stamp = grown(self.first_stamp, machines)
        self.first_heard = grown(self.first_heard, machines)

    def outdated(self, machines: Ints) -> Flags:
        """Whether their latest scores are too far back to speak for them."""
        late: Flags = self.cause[machines] == Coverage.LATE
        return late & (self.readings[machines] >= _MIN_READINGS) | self.unreadable(machines)

    def unreadable(self, machines: Ints) -> Flags:
        unreadable: Flags = self.cause[machines] == Coverage.UNREADABLE
        return unreadable & (self.readings[machines] > 0)


class UnwatchedMonitor:
    def __init__(
        self,
        spots: BlindSpots,
        alerts: AlertLifecycle,
        grouping: GroupingState,
        summary_id: SummaryId | None,
        patience: Callable[[Ints], Floats],
        why_unscored: Callable[[int], str],
    ) -> None:
        """`patience` gives how long machines may go unscored on their own clocks; NaN for those
        that have another alert which says why."""
        self._spots, self._alerts = spots, alerts
        self._patience, self._why_unscored = patience, why_unscored
        self._grouper = AlertGrouper(alerts, grouping, summary_id) if summary_id else None
        if self._grouper:
            alerts.admit_to_group = self._grouper.admits

    def observe(self, rows: Rows, coverage: Ints, now: float) -> None:
        spots, alerts = self._spots, self._alerts
        if (coverage >= Coverage.LATE).any() or spots.readings[rows.machine].any():
            # A stop or a downtime neither ends a blind spot nor adds to it.
            telling = (coverage != Coverage.STOPPED) & (coverage != Coverage.DOWN)
            self._follow(rows.where(telling), coverage[telling], now)
        if self._grouper:
            self._grouper.update(len(alerts.state.grouped), now, self._summary, alerts.ungroup)

    def observe_unreadable(self, news: Mapping[int, Unreadable | None]) -> list[int]:
        """Returns the machines that have become unreadable, or have ceased to be."""
        spots, alerts, changed = self._spots, self._alerts, []
        before = spots.unreadable(np.fromiter(news, np.int64)).tolist()
        for (machine, unreadable), was in zip(news.items(), before, strict=True):
            if bool(unreadable) != was:
                changed.append(machine)
                spots.cause[machine], spots.readings[machine] = Coverage.UNREADABLE, not was
                spots.first_stamp[machine] = alerts.time_of(machine)
                spots.first_heard[machine] = alerts.timeline.now
            if was and not unreadable:
                alerts.cancel(machine, "its messages can be read again")
            elif unreadable and unreadable.overdue and not alerts.state.rank[machine]:
                why = Explanation(f"its messages cannot be read, as {unreadable.why}.", [])
                finding = Finding(why, causes=[Coverage.UNREADABLE.name])
                clock_epoch = int(alerts.timeline.clock_epoch[machine])
                alerts.raise_alert(machine, clock_epoch, alerts.time_of(machine), finding)
        return changed

    def _follow(self, rows: Rows, cause: Ints, now: float) -> None:
        spots, alerts, segments = self._spots, self._alerts, Segments(rows.machine)
        blind = cause >= Coverage.LATE
        was_blind = segments.previous(blind, spots.readings > 0)
        count = segments.accumulate(blind.astype(float), blind.astype(float), spots.readings)
        first_stamp = segments.latest(~was_blind, rows.time, spots.first_stamp, 0)
        first_heard = segments.latest(~was_blind, np.full(len(rows), now), spots.first_heard, 0)
        for column, stored in zip(
            (first_stamp, first_heard, cause),
            (spots.first_stamp, spots.first_heard, spots.cause),
            strict=True,
        ):
            segments.store(column, stored)
        long_enough = np.select(
            [cause == Coverage.LATE, cause == Coverage.STALLED],
            [now - first_heard >= _LATE_FOR_S, now - first_heard >= _STALLED_FOR_S],
            rows.time - first_stamp >= self._patience(rows.machine),
        )
        due, is_open = (count >= _MIN_READINGS) & long_enough, alerts.state.rank > 0
        news = (due & ~segments.previous(due, is_open)) | (was_blind & ~blind)
        for row in np.flatnonzero(news).tolist():
            machine, time = int(rows.machine[row]), float(rows.time[row])
            if not blind[row]:
                alerts.cancel(machine, "it is being judged again", time)
            elif not alerts.state.rank[machine]:
                self._raise(machine, time, Coverage(cause[row]), int(count[row]))

    def _raise(self, machine: int, time: float, cause: Coverage, count: int) -> None:
        alerts = self._alerts
        time = alerts.time_of(machine) if cause == Coverage.LATE else time
        remedy = _REMEDIES.get(cause) or self._why_unscored(machine)
        why = Explanation(f"its last {count:,} readings were not judged, as {remedy}.", [])
        clock_epoch = int(alerts.timeline.clock_epoch[machine])
        alerts.raise_alert(machine, clock_epoch, time, Finding(why, causes=[remedy]))

    def _summary(self) -> Explanation:
        grouped = self._alerts.state.grouped.values()
        names, example = short_list((a.machine for a in grouped), FEW), next(iter(grouped)).text
        return Explanation(f"many machines are not being judged: {names}. For one, {example}", [])
