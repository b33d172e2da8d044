"""The life cycle of one kind of alert: raised, graver, acknowledged, shelved, cleared."""

import hashlib
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edge.alerting.board import Board
from edge.core.alerts import FAILURE_RISK, Alert, Explanation, Reason
from edge.core.clock import Clock
from edge.core.event_time import Timeline
from edge.core.lives import LifeEnd
from edge.scorecard.alert_level import Episode
from edge.scorecard.scorecard import Scorecard

# How grave an alert is: the number of its causes, plus this if it is critical.
CRITICAL = 1 << 20


class Finding(NamedTuple):
    why: Explanation
    gravity: int = 1
    score: float | None = None
    model: str | None = None


class Episodes:
    def __init__(
        self,
        kind: str,
        board: Board,
        scorecard: Scorecard,
        names: list[str],
        timeline: Timeline,
        clock: Clock,
    ) -> None:
        self.kind, self.board = kind, board
        self._scorecard, self._names, self._timeline = scorecard, names, timeline
        self._clock = clock
        self._on_shelf = {m for m, alert in board.open.items() if alert.state == "shelved"}
        self.alerts: list[Alert] = []  # the engine collects these two after each step
        self.changed: set[int] = set()
        # Whether a new alert is one of many, which are told as one.
        self.folds: Callable[[int, list[Reason]], bool] = lambda machine, reasons: False

    def open(self, machine: int, clock_epoch: int, time: float, finding: Finding) -> None:
        name, episodes = self._names[machine], self._of(machine)
        life = sum(e.time < time for e in self._scorecard.ledger(machine).endings(clock_epoch))
        # Readings may share a stamp, and so may the episodes that they raise.
        twins = sum(
            1
            for _ in takewhile(
                lambda e: (e.clock_epoch, e.raised) == (clock_epoch, time), reversed(episodes)
            )
        )
        identity = msgspec.json.encode([name, self.kind, clock_epoch, life, time, twins])
        episodes.append(
            Episode(hashlib.blake2b(identity, digest_size=8).hexdigest(), clock_epoch, time)
        )
        self.changed.add(machine)
        self.board.told[machine] = 0
        calls = self._attention(machine, time)["state"] == "raised"
        is_machine = self._timeline.clock[machine] > -np.inf
        folded = bool(calls and is_machine and self.folds(machine, finding.why.reasons))
        self.board.raised += not folded
        self.announce(machine, time, finding, folded)

    def proclaim(self, stand_in: int, finding: Finding) -> None:
        """Raises the alert that stands for many machines, or tells it again."""
        if stand_in in self.board.open:
            self.announce(stand_in, self.now_for(stand_in), finding)
        else:
            self.open(stand_in, 0, self.now_for(stand_in), finding)

    def unfold(self) -> None:
        """Each folded alert is told by itself after all."""
        for machine in sorted(self.board.folded):
            self.board.open[machine] = self.board.folded.pop(machine)
            self.board.raised += 1
            self._tell(machine, **self._attention(machine, self.now_for(machine)))

    def announce(self, machine: int, time: float, finding: Finding, folded: bool = False) -> None:
        """News calls for attention again, also after an acknowledgement. Severity never falls."""
        board, name, episode = self.board, self._names[machine], self._of(machine)[-1]
        critical = max(finding.gravity, int(board.told[machine])) >= CRITICAL
        board.told[machine] = finding.gravity % CRITICAL + CRITICAL * critical
        shown = self._clock.show(time)
        (board.folded if folded else board.holding(machine))[machine] = Alert(
            id=episode.id,
            machine=name,
            kind=self.kind,
            state="raised",
            severity="critical" if critical else "warning",
            time=shown,
            raised=shown if time == episode.raised else self._clock.show(episode.raised),
            until=None,
            risk=self._risk(finding.score),
            remaining_life=finding.why.remaining_life,
            reasons=finding.why.reasons,
            text=f"{name}: {finding.why.text}",
            model=finding.model,
        )
        self._tell(machine, **self._attention(machine, time))

    def close(self, machine: int, time: float, why: str, score: float | None = None) -> None:
        self.announce_clear(machine, time, why, score)
        self._of(machine)[-1].cleared = time
        self.changed.add(machine)

    def announce_clear(
        self, machine: int, time: float, why: str, score: float | None = None
    ) -> None:
        if alert := self.board.holding(machine).get(machine):
            self._tell(
                machine,
                state="cleared",
                time=self._clock.show(time),
                until=None,
                risk=alert.risk if score is None else self._risk(score),
                remaining_life=None,
                text=f"{alert.machine}: cleared, as {why}.",
            )
            del self.board.holding(machine)[machine]
            self.board.told[machine] = 0

    def ending_of(self, machine: int) -> LifeEnd | None:
        """The failure or repair, if one is reported, that ends the machine's latest episode."""
        episode = self._of(machine)[-1]
        endings = self._scorecard.ledger(machine).endings(episode.clock_epoch)
        return next((ending for ending in endings if ending.until >= episode.raised), None)

    def announce_end(self, machine: int, ending: LifeEnd) -> None:
        what = "a failure was reported" if ending.failed else "it was repaired"
        what = what if ending.reported else "its clock restarted"
        self.announce_clear(machine, max(ending.time, self._of(machine)[-1].raised), what)

    def outlive(self, machine: int, time: float) -> None:
        """Closes an episode whose life is over."""
        if ending := self.ending_of(machine):
            self.announce_end(machine, ending)
            time = max(ending.time, self._of(machine)[-1].raised)
        self.close(machine, time, "its history was corrected")

    def withdraw(self, machine: int, why: str, time: float | None = None) -> None:
        """Ends whatever is open now, so that the next high score is a new episode."""
        time = self.now_for(machine) if time is None else time
        if self.board.told[machine]:
            self.close(machine, time, why)
        elif self.board.alarm.firing[machine]:
            self.outlive(machine, time)
        self.board.alarm.reset(machine)

    def acknowledge(self, machine: int) -> None:
        if self.board.open[machine].state == "raised":
            self._tell(machine, state="acknowledged", time=self._clock.show(self.now_for(machine)))

    def shelve(self, machine: int, stamp: float, wall: float) -> None:
        """Also whatever is raised before then. A time that has passed ends a shelf."""
        self.board.shelf[machine] = stamp, wall
        if alert := self.board.open.get(machine):
            time = self.now_for(machine)
            attention = self._attention(machine, time)
            if attention["until"] != alert.until:
                self._tell(machine, time=self._clock.show(time), **attention)

    def off_shelf(self, now: float) -> list[int]:
        """The machines whose open alerts have been shelved long enough."""
        if not self._on_shelf:
            return []
        machines = np.fromiter(self._on_shelf, np.int64)
        still = self.board.shelved(machines, self._timeline.clock[machines], now)
        return sorted(machines[~still].tolist())

    def now_for(self, machine: int) -> float:
        """Its latest stamp; or our own time, for a name that stands for many machines."""
        clock = float(self._timeline.clock[machine])
        return clock if clock > -np.inf else self._timeline.now * self._clock.wall

    def _attention(self, machine: int, time: float) -> dict[str, Any]:
        stamp, wall = self.board.shelf[machine].tolist()
        if time >= stamp or self._timeline.now >= wall:
            return {"state": "raised", "until": None}
        until = self._clock.show(stamp) if stamp < np.inf else Clock(wall=True).show(wall)
        return {"state": "shelved", "until": until}

    def _tell(self, machine: int, **changes: Any) -> None:
        if machine in self.board.folded:
            return
        self.board.open[machine] = msgspec.structs.replace(self.board.open[machine], **changes)
        self.alerts.append(self.board.open[machine])
        (self._on_shelf.add if changes["state"] == "shelved" else self._on_shelf.discard)(machine)

    def _risk(self, score: float | None) -> float | None:
        return round(score, 6) if self.kind == FAILURE_RISK and score is not None else None

    def _of(self, machine: int) -> list[Episode]:
        return self._scorecard.ledger(machine).episodes.setdefault(self.kind, [])
