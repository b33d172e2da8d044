"""Keeps a fault that many machines share from becoming a flood of alerts.

The first few machines get their own. The rest are covered by one summary alert, which goes out
under the gateway's name and clears once few of them remain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from edge.alerting.lifecycle import AlertLifecycle, Finding
from edge.core.alerts import Explanation, Reason
from edge.core.wording import short_list

FEW = 3
_WINDOW_S = 600.0  # joins alerts into one flood, and spaces the summary's announcements

# Gives the machine number of the gateway's name, and registers that name if told to.
SummaryId = Callable[[bool], int]


@dataclass
class GroupingState:
    # By cause: the machines that lately got their own alert for it, each with the time.
    singles: dict[str, list[tuple[float, int]]] = field(default_factory=dict)
    peak: int = 0  # the most machines that the open summary has covered
    busy_at: float = 0.0  # when it last covered more than a few, or gained one
    announced_at: float = 0.0
    has_news: bool = False  # machines have joined since then


class AlertGrouper:
    """As it stands, for causes that come and go at once, such as an outage."""

    singles = FEW  # machines that get their own alert for one cause
    # For a cause that creeps: each alert extends the window, and the summary clears only once it
    # has been small for a whole one.
    gradual = False

    def __init__(self, lifecycle: AlertLifecycle, state: GroupingState, summary: SummaryId) -> None:
        self.lifecycle, self._state, self._summary_id = lifecycle, state, summary

    def admits(self, machine: int, causes: Sequence[str], now: float) -> bool:
        """Whether the machine joins the summary, as enough recent alerts share a cause with it."""
        joins, is_open = False, self.lifecycle.state.open
        for cause in causes:
            earlier = self._state.singles.get(cause, [])
            recent = [(at, m) for at, m in earlier if now - at < _WINDOW_S and m in is_open]
            joins |= len(recent) >= self.singles
            recent = [(now if self.gradual else at, m) for at, m in [*recent, (now, machine)]]
            self._state.singles[cause] = recent[: self.singles]
        if joins:
            self.note_joined(now)
        return joins

    @property
    def has_news(self) -> bool:
        return self._state.has_news

    def note_joined(self, now: float) -> None:
        self._state.has_news, self._state.busy_at = True, now

    def update(
        self,
        members: int,
        now: float,
        explain: Callable[[], Explanation],
        release: Callable[[], None],
    ) -> None:
        """Raises, repeats or clears the summary. `release` hands back the machines left in it."""
        state, lifecycle = self._state, self.lifecycle
        summary = self._summary_id(members > 0)
        is_open, state.peak = summary in lifecycle.state.open, max(state.peak, members)
        if members > FEW:
            state.busy_at = now
        over = now - state.busy_at >= _WINDOW_S if self.gradual else members <= state.peak // 2
        if not members or (members <= FEW and over):
            if members:
                state.singles.clear()  # or they would only be grouped again
                release()
            state.peak, state.has_news = 0, False
            if is_open:
                lifecycle.cancel(summary, "any machine still affected gets an alert of its own")
        elif not is_open or (state.has_news and now - state.announced_at >= _WINDOW_S):
            state.announced_at, state.has_news = now, False
            time, finding = lifecycle.time_of(summary), Finding(explain())
            if is_open:
                lifecycle.announce(summary, time, finding)
            else:
                lifecycle.raise_alert(summary, 0, time, finding)


class SignalGrouper(AlertGrouper):
    """Groups a detector's alerts by the signals that they blame, which `text` has a place for."""

    singles, gradual = 5, True

    def __init__(
        self, lifecycle: AlertLifecycle, state: GroupingState, summary_id: SummaryId, text: str
    ) -> None:
        super().__init__(lifecycle, state, summary_id)
        self._text, lifecycle.admit_to_group = text, self.admits

    def refresh(self, now: float) -> None:
        self.update(len(self.lifecycle.state.grouped), now, self._explain, self.lifecycle.ungroup)

    def _explain(self) -> Explanation:
        alerts = self.lifecycle.state.grouped.values()
        signals = sorted({reason.signal for alert in alerts for reason in alert.reasons})
        reasons = [Reason(name, None, None, None, 1 / len(signals)) for name in signals[:FEW]]
        return Explanation(self._text.format(signals=short_list(signals, FEW)), reasons)
