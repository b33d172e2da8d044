"""The alert level: one clock epoch's episodes graded against its events.

A raise opens a window of two horizons, and another opens each time one ends with the alert still
open. Windows outlive a clear, end with the life, and never overlap.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from edge.core.events import Event
from edge.core.lives import LifeEnd

OUTCOMES = ("true", "false", "missed", "unverified", "pending")
Outcome = Literal["true", "false", "unverified", "pending", "too_late"]


class Episode(msgspec.Struct, array_like=True):
    """One alert, from its raise to its clear."""

    id: str
    clock_epoch: int
    raised: float
    cleared: float | None = None


@dataclass(slots=True)
class Verdict:
    """On the windows that one episode opened, which follow each other with no gap."""

    episode: Episode
    start: float
    end: float
    earlier: int  # windows before the last one, all of them false
    outcome: Outcome = "pending"  # of the last one
    lead: float | None = None  # where it caught a failure
    covered: list[Episode] = field(default_factory=list)  # raised and over within these windows


@dataclass(slots=True)
class Grades:
    verdicts: list[Verdict] = field(default_factory=list)
    missed: list[float] = field(default_factory=list)  # the failures' times
    due: float = math.inf  # once the clock passes this, the grades change by themselves

    def counts(self) -> list[int]:
        """In the order of OUTCOMES."""
        counts = dict.fromkeys((*OUTCOMES, "too_late"), 0) | {"missed": len(self.missed)}
        for verdict in self.verdicts:
            counts["false"] += verdict.earlier
            counts[verdict.outcome] += 1
        return [counts[outcome] for outcome in OUTCOMES]


def grade(
    episodes: Sequence[Episode],
    life_ends: Sequence[LifeEnd],
    inspections: Sequence[Event],
    clock: float,
    horizon: float,
    watched_since: float = -math.inf,
) -> Grades:
    """Both lists are in time order. A failure that nobody was watching for is no miss."""
    grades = Grades()
    findings = [(e.time, e.fault_found, e.alert) for e in inspections if e.time is not None]
    now = max([clock, *(time for time, _, _ in findings)])
    life_start, upcoming = -math.inf, 0
    for life_end in (*life_ends, None):
        life = []
        while upcoming < len(episodes) and (
            not life_end or episodes[upcoming].raised <= life_end.time
        ):
            if episodes[upcoming].raised > life_start:
                life.append(episodes[upcoming])
            upcoming += 1
        verdicts = list(_windows(life, life_end.time if life_end else now, 2 * horizon))
        grades.verdicts += verdicts
        last = verdicts[-1] if verdicts and verdicts[-1].outcome == "pending" else None
        if life_end is None:
            grades.due = last.end if last else math.inf
            break
        life_start = life_end.until
        if last:
            last.end = life_end.time
            _cut_short(last, life_end, horizon)
        if not life_end.failed:
            findings.append((life_end.time, life_end.fault_found, life_end.alert))
        elif not (last and last.outcome == "true") and life_end.time >= watched_since:
            grades.missed.append(life_end.time)
    for time, found, alert in findings:
        if found is not None:
            _apply_finding(grades.verdicts, time, found, alert, 2 * horizon)
    return grades


def _windows(episodes: Iterable[Episode], limit: float, span: float) -> Iterator[Verdict]:
    last: Verdict | None = None
    for episode in episodes:
        open_to = limit if episode.cleared is None else min(episode.cleared, limit)
        if last and episode.raised <= last.end and open_to <= last.end:
            last.covered.append(episode)
            continue
        start = max(episode.raised, last.end) if last else episode.raised
        windows = max(1, math.ceil((open_to - start) / span))
        end = start + windows * span
        last = Verdict(episode, start, end, windows - 1, "false" if end < limit else "pending")
        yield last


def _cut_short(verdict: Verdict, life_end: LifeEnd, horizon: float) -> None:
    lead = life_end.time - verdict.episode.raised
    if not life_end.failed:
        verdict.outcome = "unverified"
    elif lead >= horizon / 10:
        verdict.outcome, verdict.lead = "true", lead
    else:
        verdict.outcome = "too_late"


def _apply_finding(
    verdicts: list[Verdict], time: float, found: bool, alert: str | None, span: float
) -> None:
    """What someone saw grades the alert that they name, or else the window they looked in."""
    named = (v for v in verdicts if any(e.id == alert for e in (v.episode, *v.covered)))
    verdict = next(named, None) if alert else None
    in_last_window = verdict is not None
    verdict = verdict or next((v for v in verdicts if v.start <= time <= v.end), None)
    if verdict is None:
        return
    in_last_window |= not verdict.earlier or time > verdict.start + verdict.earlier * span
    if found:
        verdict.outcome, verdict.earlier = "true", 0
    elif in_last_window and verdict.outcome != "true":
        verdict.outcome = "false"
