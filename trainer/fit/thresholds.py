"""Grades held-out risks as alerts, with the gateway's own alarm and scorecard, and picks a rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats, Ints, Singles
from edge.core.hysteresis import Alarm, AlarmRule
from edge.core.segments import Segments
from edge.scorecard.alert_level import OUTCOMES, Episode, Grades, grade
from edge.scorecard.scorecard import Counts
from trainer.fit.folds import Life
from trainer.fit.levels import cheapest, levels_for
from trainer.fit.settings import Settings

MONTH_S = 30.44 * 86_400
_FALSE, _MISSED = map(OUTCOMES.index, ("false", "missed"))
_RAISE_AFTER, _CLEAR_AFTER = 1 / 24, 1 / 4  # horizons
_CLEARLY = 0.8
_ROWS_PER_BLOCK = 200_000


@dataclass(frozen=True, slots=True)
class Graded:
    rule: AlarmRule
    outcomes: Ints  # a row per life, in the order of OUTCOMES
    leads: list[float]
    episodes: dict[int, list[Episode]]  # by life

    @property
    def counts(self) -> Counts:
        return dict(zip(OUTCOMES, self.outcomes.sum(axis=0).tolist(), strict=True))

    def costs(self, miss_cost: float) -> Floats:
        """By life."""
        return self.outcomes[:, _FALSE] + float(miss_cost) * self.outcomes[:, _MISSED]


def grade_life(life: Life, episodes: Sequence[Episode], horizon: float) -> Grades:
    endings = [life.ending] if life.ending else []
    return grade(episodes, endings, life.inspections, life.time[-1], horizon)


class Grader:
    """Risks are given for every reading, life after life."""

    def __init__(self, lives: Sequence[Life], horizon: float, settings: Settings) -> None:
        self._lives, self._horizon, self._settings = lives, horizon, settings
        self._time = np.concatenate([life.time for life in lives])
        self.starts = np.cumsum([0] + [len(life.time) for life in lives])
        self.watched = float(sum(life.time[-1] - life.time[0] for life in lives))
        life = np.repeat(np.arange(len(lives)), np.diff(self.starts))
        parts = (slice(at, at + _ROWS_PER_BLOCK) for at in range(0, len(life), _ROWS_PER_BLOCK))
        self._blocks = [(part, Segments(life[part])) for part in parts]

    def tune(self, risk: Singles, base_rate: float) -> Graded:
        """The rule that costs least, or that catches most within the allowance of false alerts."""
        levels = levels_for(base_rate)
        at_once, hasty = self._descend(risk, levels, 0.0)
        delayed, patient = self._descend(risk, levels, _RAISE_AFTER * self._horizon)
        # A delay also guards against blips that this history lacks, as at another sampling rate.
        margin = _CLEARLY if self._settings.false_alerts_per_month is None else 1
        return hasty if at_once <= margin * delayed else patient

    def loss(self, graded: Graded) -> float:
        if (rate := self._settings.false_alerts_per_month) is None:
            return float(graded.costs(self._settings.miss_cost).sum())
        counts = graded.counts
        excess = max(counts["false"] - rate * self.watched / MONTH_S, 0)
        # Any excess outweighs every miss, and a miss outweighs every false alert allowed.
        over = len(self._lives) + 1 + excess if excess else 0
        return over + counts["missed"] + counts["false"] / (counts["false"] + 1)

    def grade(self, risk: Singles, rule: AlarmRule) -> Graded:
        episodes = self._episodes(risk, rule)
        outcomes, leads = np.zeros((len(self._lives), len(OUTCOMES)), np.int64), []
        outcomes[:, _MISSED] = [life.failed for life in self._lives]
        for number, raised in episodes.items():
            grades = grade_life(self._lives[number], raised, self._horizon)
            outcomes[number] = grades.counts()
            leads += [verdict.lead for verdict in grades.verdicts if verdict.lead is not None]
        return Graded(rule, outcomes, leads, episodes)

    def _descend(self, risk: Singles, levels: Floats, delay: float) -> tuple[float, Graded]:
        tried: list[Graded] = []
        losses: list[float] = []
        for level in levels.tolist():
            tried.append(
                self.grade(risk, AlarmRule(level, level / 2, delay, _CLEAR_AFTER * self._horizon))
            )
            losses.append(self.loss(tried[-1]))
            if tried[-1].counts["false"] > 2 * min(losses) + 10 and losses[-1] > min(losses):
                break  # lower levels only add false alerts
        best, loss = cheapest(levels, losses, self._settings.false_alerts_per_month is None)
        return loss, tried[best]

    def _episodes(self, risk: Singles, rule: AlarmRule) -> dict[int, list[Episode]]:
        alarm, episodes = Alarm(), dict[int, list[Episode]]()
        alarm.grow(len(self._lives))
        for part, block in self._blocks:
            time, score = self._time[part], risk[part].astype(float)
            rows = _telling(block, time, score, rule)
            segments, time = Segments(block.key[rows]), time[rows]
            changes = alarm.advance(segments, time, score[rows], rule)
            for row in np.flatnonzero(changes.raised | changes.cleared).tolist():
                raised = episodes.setdefault(int(segments.key[row]), [])
                if changes.raised[row]:
                    raised.append(Episode("", 0, float(time[row])))
                else:
                    raised[-1].cleared = float(time[row])
        return episodes


def _telling(segments: Segments, time: Floats, score: Floats, rule: AlarmRule) -> Ints:
    """The rows that an alarm need see: once low scores have cleared it, more of them do nothing."""
    low = score < rule.clear_at
    goes_on = low & np.roll(low, 1) & ~segments.first
    starts = np.flatnonzero(~goes_on)
    since = np.repeat(time[starts], np.diff(starts, append=len(time)))
    return np.flatnonzero(~(goes_on & np.roll(time - since >= rule.clear_after, 1)))
