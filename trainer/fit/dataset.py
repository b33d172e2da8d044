"""A history made ready for fitting: its lives and folds, features, and rows drawn from them."""

import logging

import numpy as np

from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.core.event_time import TimeBase
from edge.model.features import Features
from trainer.fit import augmentation as examples
from trainer.fit.candidates import Jury
from trainer.fit.feature_fit import fit_recipe
from trainer.fit.folds import deal, lives_of, require_failures
from trainer.fit.reference_model import Scaling
from trainer.fit.scales import ordinary_range
from trainer.fit.settings import Settings
from trainer.fit.subsample import refuse_countdowns, survey
from trainer.history.history import History

_DEFAULT_CAP = 4  # horizons
_MOST_CAP = 3  # times the longest life

log = logging.getLogger("forewarn")


class Study:
    def __init__(self, history: History, settings: Settings, rng: np.random.Generator) -> None:
        assert settings.horizon
        self.history, self.settings, self.horizon = history, settings, settings.horizon.amount
        self.time_base = TimeBase(history.clock.wall, self.horizon, history.interval)
        self.lives = lives = lives_of(history)
        self.folds, self.split_by = deal(lives, self.horizon, rng)
        self.max_life = self._max_life()
        self.cap = cap = self.max_life / self.horizon

        given = history.readings.signals
        context = [name for name in given if name in history.columns.context]
        if len(context) == len(given):
            raise UserError("every signal is named in --context; leave out those that show wear")
        signals = [*context, *(name for name in given if name not in context)]
        self.order = np.array([given.index(name) for name in signals])
        sample = survey(lives, self.order, self.horizon, self.max_life)
        refuse_countdowns(sample, lives, signals)
        low, high = ordinary_range(sample)
        self.ranges = {name: (float(low[n]), float(high[n])) for n, name in enumerate(signals)}
        spec, by_fold = fit_recipe(sample, signals, len(context), self.horizon, self.folds)
        self.features, self.blind = Features(spec), [Features(each) for each in by_fold]

        own = [self.blind[fold] for fold in self.folds]
        judged = examples.unaltered(lives, own, self.order, cap, rng)
        self.judged = judged = judged.take(judged.known)
        self._require_both_kinds()
        by_life = np.split(judged.row, np.searchsorted(judged.life, np.arange(1, len(lives))))
        values = [life.values[rows] for life, rows in zip(lives, by_life, strict=True)]
        self.judged_values = np.concatenate(values)[:, self.order]

        self.examples = examples.altered(lives, self.features, self.order, cap, rng)
        self.scaling = Scaling.of(self.examples.inputs)
        self.trends = self.scaling(self.examples.inputs)[:, self.features.trends].copy()

    def jury(self) -> Jury:
        judged = self.judged
        inputs, fold = self.scaling(judged.inputs), self.folds[judged.life]
        return Jury(inputs, judged.positive, judged.weight, fold, judged.life)

    def _max_life(self) -> float:
        """The networks learn a share of the cap, so one far beyond every life drowns the answer."""
        if not (asked := self.settings.max_life):
            return _DEFAULT_CAP * self.horizon
        longest = max(self.horizon, *(float(life.end - life.time[0]) for life in self.lives))
        if asked.amount <= _MOST_CAP * longest:
            return asked.amount
        log.warning(
            "--max-life is %s, but the longest life in this history is %s; capping it there",
            asked,
            Duration(longest, asked.wall),
        )
        return longest

    def _require_both_kinds(self) -> None:
        positive, life = self.judged.positive, self.judged.life
        what = "failures with running readings in the horizon before them"
        require_failures(len(np.unique(life[positive])), what)
        if len(np.unique(self.folds[life[~positive]])) < 2:
            raise UserError(
                f"nearly every reading is within {self.settings.horizon} of a failure, so there "
                "is no healthy running to learn from; give a shorter --horizon"
            )
