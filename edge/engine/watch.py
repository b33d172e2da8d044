"""The life cycle of one kind of alert: from the alarm's changes to episodes and announcements."""

import hashlib
from dataclasses import dataclass, field
from itertools import takewhile

import msgspec
import numpy as np

from edge.alerts import Alert
from edge.arrays import Flags, Floats, grown
from edge.clock import Clock
from edge.engine.alarm import Alarm
from edge.engine.detector import Detector, Evidence, Explanation
from edge.engine.rows import Rows
from edge.engine.runs import Runs
from edge.lives import Ending
from edge.scorecard.alerts import Episode
from edge.scorecard.scorecard import Scorecard

_CRITICAL_RISK = 0.8


@dataclass
class Board:
    """What a watch keeps between batches."""

    alarm: Alarm = field(default_factory=Alarm)
    # What subscribers were last told is open. When a failure is reported its alert leaves here at
    # once, while the alarm fires on until a later reading: stragglers then raise nothing new.
    open: dict[int, Alert] = field(default_factory=dict)
    raised: int = 0
    score: Floats = field(default_factory=lambda: np.empty(0))  # each machine's latest
    life: Floats = field(default_factory=lambda: np.empty((0, 3)))

    def grow(self, machines: int) -> None:
        self.alarm.grow(machines)
        self.score = grown(self.score, machines, np.nan)
        self.life = grown(self.life, machines, np.nan)


class Watch:
    def __init__(
        self, detector: Detector, board: Board, scorecard: Scorecard, names: list[str], clock: Clock
    ) -> None:
        self.detector, self.board = detector, board
        self._scorecard, self._names, self._clock = scorecard, names, clock
        self.alerts: list[Alert] = []  # the engine collects these two after each step
        self.changed: set[int] = set()

    def observe(self, rows: Rows, runs: Runs, memory: Floats) -> tuple[Evidence, Flags]:
        """Scores rows, and says at which of them the alarm is firing."""
        detector, board = self.detector, self.board
        evidence = detector.assess(rows, runs, memory)
        score = evidence.score
        runs.store(score, board.score)
        if evidence.life is not None:
            runs.store(evidence.life, board.life)
        judged = ~np.isnan(score)
        predicted = score[judged] >= detector.rule.raise_at
        self._scorecard.count(detector.kind, rows.track[judged], rows.time[judged], predicted)

        changes = board.alarm.advance(runs, rows.time, score, detector.rule)
        turns = np.flatnonzero(changes.raised | changes.cleared | changes.outlived)
        raises = turns[changes.raised[turns]]
        explanations = iter(detector.explain(rows, evidence, raises) if len(raises) else ())
        for row in turns.tolist():
            machine, time = int(rows.machine[row]), float(rows.time[row])
            if changes.outlived[row]:
                self._close(machine, time)
            if changes.cleared[row]:
                self._close(machine, time, float(score[row]))
            if changes.raised[row]:
                self._open(machine, int(rows.lap[row]), time, float(score[row]), next(explanations))
        return evidence, changes.firing

    def ending_of(self, machine: int) -> Ending | None:
        """The failure or repair, if one is reported, that ends the machine's latest episode."""
        episode = self._episodes(machine)[-1]
        endings = self._scorecard.ledger(machine).endings(episode.lap)
        return next((ending for ending in endings if ending.until >= episode.raised), None)

    def announce_end(self, machine: int, ending: Ending) -> None:
        what = "a failure was reported" if ending.failed else "it was repaired"
        what = what if ending.reported else "its clock restarted"
        self._announce_clear(machine, max(ending.time, self._episodes(machine)[-1].raised), what)

    def stand_down(self, machine: int, time: float) -> None:
        """Ends the episode now, so that the next high score is a new one."""
        self._close(machine, time)
        self.board.alarm.reset(machine)

    def _open(self, machine: int, lap: int, time: float, risk: float, why: Explanation) -> None:
        kind, name = self.detector.kind, self._names[machine]
        life = sum(e.time < time for e in self._scorecard.ledger(machine).endings(lap))
        # Readings may share a stamp, and so may the episodes that they raise.
        latest = reversed(self._episodes(machine))
        twins = sum(1 for _ in takewhile(lambda e: (e.lap, e.raised) == (lap, time), latest))
        identity = msgspec.json.encode([name, kind, lap, life, time, twins])
        episode = Episode(hashlib.blake2b(identity, digest_size=8).hexdigest(), lap, time)
        self._episodes(machine).append(episode)
        self.changed.add(machine)
        self.board.raised += 1
        self.board.open[machine] = Alert(
            id=episode.id,
            machine=name,
            kind=kind,
            state="raised",
            severity="critical" if risk >= _CRITICAL_RISK else "warning",
            time=self._clock.show(time),
            risk=round(risk, 6),
            remaining_life=why.remaining_life,
            reasons=why.reasons,
            text=f"{name}: {why.text}",
            model=self.detector.model,
        )
        self.alerts.append(self.board.open[machine])

    def _close(self, machine: int, time: float, risk: float | None = None) -> None:
        """By a low `risk`, or else because the episode's life is over."""
        episode = self._episodes(machine)[-1]
        if risk is not None:
            self._announce_clear(machine, time, f"the risk has fallen to {risk:.0%}", risk)
        elif ending := self.ending_of(machine):
            self.announce_end(machine, ending)
            time = max(ending.time, episode.raised)
        else:
            self._announce_clear(machine, time, "its history was corrected")
        episode.cleared = time
        self.changed.add(machine)

    def _announce_clear(
        self, machine: int, time: float, why: str, risk: float | None = None
    ) -> None:
        if alert := self.board.open.pop(machine, None):
            self.alerts.append(
                msgspec.structs.replace(
                    alert,
                    state="cleared",
                    time=self._clock.show(time),
                    risk=alert.risk if risk is None else round(risk, 6),
                    remaining_life=None,
                    text=f"{alert.machine}: cleared, as {why}.",
                )
            )

    def _episodes(self, machine: int) -> list[Episode]:
        return self._scorecard.ledger(machine).episodes.setdefault(self.detector.kind, [])
