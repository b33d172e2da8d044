"""Runs one detector on one group's rows, and turns its alarm's changes into episodes."""

from dataclasses import dataclass, replace

import numpy as np

from edge.alerting.lifecycle import CRITICAL, Episodes, Finding
from edge.core.arrays import Flags, Floats, Ints, spread
from edge.core.hysteresis import Changes
from edge.detectors.base import Detector, Evidence
from edge.engine.group_batch import Visit


@dataclass(frozen=True, slots=True)
class Outcome:
    """Per row, the stopped ones too."""

    score: Floats
    life: Floats | None
    high: Flags  # at or above the threshold
    firing: Flags


def watch(detector: Detector, visit: Visit, episodes: Episodes) -> Outcome:
    board, segments, working = episodes.board, visit.segments, visit.shift.working
    with visit.notes(detector) as notes:
        evidence = detector.score(visit.batch, notes) if working.any() else Evidence(np.empty(0))
    score = spread(evidence.score, working)
    life = None if evidence.remaining_life is None else spread(evidence.remaining_life, working)
    segments.store(score, board.score)
    if life is not None:
        segments.store(life, board.life)
    if evidence.learning is not None:
        heard = visit.batch.segments.ends
        board.learning[visit.batch.rows.machine[heard]] = evidence.learning[heard]
        if board.open:
            _end_groundless(visit, evidence.learning, episodes)

    changes = board.alarm.advance(segments, visit.shift.clock, score, detector.rule, ~working)
    if (changes.firing | changes.cleared | changes.outlived).any():
        _announce(detector, visit, evidence, score, changes, episodes)
    return Outcome(score, life, score >= detector.rule.raise_at, changes.firing)


def merged(parts: list[tuple[Outcome, Ints | slice]], rows: int) -> Outcome:
    """The groups' outcomes as one. A row that none of them has was not judged."""
    if len(parts) == 1 and len(parts[0][0].score) == rows:
        return parts[0][0]
    whole = Outcome(np.full(rows, np.nan), None, np.zeros(rows, bool), np.zeros(rows, bool))
    life = np.full((rows, 3), np.nan)
    for outcome, part in parts:
        whole.score[part], whole.high[part] = outcome.score, outcome.high
        whole.firing[part] = outcome.firing
        if outcome.life is not None:
            life[part], whole = outcome.life, replace(whole, life=life)
    return whole


def _end_groundless(visit: Visit, learning: Flags, episodes: Episodes) -> None:
    """A late report or a new config took away the normal that these were judged by, and no score
    will come to clear them."""
    rows, heads = visit.batch.rows, visit.batch.segments.starts
    heads = heads[learning[heads] & episodes.board.alarm.firing[rows.machine[heads]]]
    for row in heads.tolist():
        if (machine := int(rows.machine[row])) not in visit.rows.machine[visit.segments.fresh]:
            episodes.withdraw(machine, "it is learning its normal again", float(rows.time[row]))


def _announce(
    detector: Detector,
    visit: Visit,
    evidence: Evidence,
    score: Floats,
    changes: Changes,
    episodes: Episodes,
) -> None:
    rows, working, told = visit.rows, visit.shift.working, episodes.board.told
    gravity = np.ones(len(rows), np.int64)
    if evidence.causes is not None:
        gravity[working] = np.maximum(evidence.causes, 1)
    gravity += CRITICAL * (score >= detector.critical_at)
    grave = changes.firing & (score >= detector.rule.raise_at)
    news = _news(gravity * grave, changes.raised, visit, told)

    which = (np.cumsum(working) - 1)[news]
    explanations = iter(detector.explain(visit.batch, evidence, which) if len(which) else ())
    for row in np.flatnonzero(news | changes.cleared | changes.outlived).tolist():
        machine, time, level = int(rows.machine[row]), float(rows.time[row]), float(score[row])
        if changes.outlived[row]:
            episodes.outlive(machine, time)
        if changes.cleared[row]:
            episodes.close(machine, time, detector.clear_reason(level), level)
        if news[row]:
            finding = Finding(next(explanations), int(gravity[row]), level, detector.model)
            if changes.raised[row]:
                episodes.open(machine, int(rows.clock_epoch[row]), time, finding)
            else:
                episodes.announce(machine, time, finding)


def _news(gravity: Ints, raised: Flags, visit: Visit, told: Ints) -> Flags:
    """The raises, and the rows that are graver than anything yet said of their episode."""
    machine, news = visit.rows.machine, raised.copy()
    rising = ~raised & (gravity > 0) & (gravity != visit.segments.previous(gravity, told))
    if rising.any():
        said: dict[int, int] = {}
        for row in np.flatnonzero(rising | raised).tolist():
            one, now = int(machine[row]), int(gravity[row])
            before = 0 if raised[row] else said.get(one, int(told[one]))
            news[row] |= before > 0 and (now > before or now % CRITICAL > before % CRITICAL)
            if news[row]:
                said[one] = now % CRITICAL + CRITICAL * (max(now, before) >= CRITICAL)
    return news
