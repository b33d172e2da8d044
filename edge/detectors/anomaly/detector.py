"""The detector that needs no failures: it learns each life's normal, then judges it by that."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge.core.alerts import ANOMALY, Explanation
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Duration
from edge.core.hysteresis import AlarmRule
from edge.detectors.anomaly import state_layout as at
from edge.detectors.anomaly.baseline import fit
from edge.detectors.anomaly.pretrained import lend
from edge.detectors.anomaly.reasons import explanation
from edge.detectors.anomaly.sampling import Samples, sample
from edge.detectors.anomaly.scoring import CLEAR_AT, RAISE_AT, judge
from edge.detectors.anomaly.sums import add_up
from edge.detectors.base import Detector, DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.model.inference import NormalModel

# As shares of the learning period.
_RAISE_AFTER, _CLEAR_AFTER, WARM_UP = 1 / 100, 1 / 200, 1 / 100


class _Shown(NamedTuple):
    """What stood at any row is what its life's latest sample left, in this batch or before."""

    samples: Samples
    at_samples: Floats
    before_samples: Floats  # what the notes held for each sample's life as the batch began
    notes: Floats  # by life, for those with no sample in this batch

    def at(self, row: int, life: int) -> Floats:
        first, stop = np.searchsorted(self.samples.life, [life, life + 1])
        latest = np.searchsorted(self.samples.row, row, "right") - 1
        if first == stop:
            return np.asarray(self.notes[life])
        return np.asarray(
            self.at_samples[latest] if latest >= first else self.before_samples[first]
        )


class AnomalyDetector(Detector):
    id = kind = ANOMALY
    critical_at = 0.8
    graded = charted = relearns = True

    def __init__(
        self,
        learn: Duration,
        context: Sequence[str],
        units: Mapping[str, str],
        guess_stops: bool = True,
        trained: NormalModel | None = None,
    ) -> None:
        """`guess_stops` is for when no rule says whether a machine runs."""
        self._period, self._context, self._units = learn.amount, tuple(context), units
        self._guess_stops, self._trained = guess_stops, trained
        self._warm_up = (trained.manifest.warm_up if trained else WARM_UP) * learn.amount
        self.model = trained.id if trained else None
        self.state_key = learn, self._context, self.model
        self.rule = AlarmRule(
            RAISE_AT, CLEAR_AT, _RAISE_AFTER * learn.amount, _CLEAR_AFTER * learn.amount
        )
        self.state_width, self.signal_width = at.widths(len(context) + 1)

    def score(self, batch: Batch, notes: DetectorState) -> Evidence:
        tables = at.Tables.of(notes, len(self._context) + 1)
        if self._trained:
            lend(self._trained, batch, tables)
        lives, segments = tables.lives, batch.segments
        samples = sample(
            batch.values, self.conditions(batch), self._spent(batch, lives), segments, tables
        )
        early = samples.progress < 1
        if early.any():
            add_up(samples.where(early), tables)
        samples = samples.where(~early)
        learned = lives[:, at.LEARNED] > 0
        if not learned[samples.life].all():
            ripe = np.unique(samples.life[~learned[samples.life]])
            fit(tables, ripe, self.watched(batch, ripe))

        score, is_sample = np.full(len(batch), np.nan), np.zeros(len(batch), bool)
        is_sample[samples.row] = True
        stored = tables.signals[..., at.SHOWN]
        shown = before = stored[samples.life]
        if shown.size:
            score[samples.row], shown = judge(samples, tables, self._guess_stops)
        learning = ~segments.latest(is_sample, is_sample, learned, False)
        score = segments.latest(is_sample, score, lives[:, at.SCORE], np.nan)
        score[learning] = np.nan
        segments.store(score, lives[:, at.SCORE])
        return Evidence(score, details=_Shown(samples, shown, before, stored), learning=learning)

    def explain(self, batch: Batch, evidence: Evidence, which: Ints) -> list[Explanation]:
        return [
            explanation(evidence.details.at(row, life), batch.signals_of(row), self._units)
            for row, life in zip(which, batch.segments.key[which], strict=True)
        ]

    def conditions(self, batch: Batch) -> Floats:
        """Condition by row: the context, then how lately the machine started."""
        cold = np.exp(-np.minimum(batch.uptime / self._warm_up, 30)) - np.exp(-30)
        return np.vstack([batch.columns(self._context).T, cold])

    def watched(self, batch: Batch, lives: Ints) -> Flags:
        """Life by slot. The context explains, and is not itself judged."""
        context = [number for number, name in enumerate(batch.signals) if name in self._context]
        return ~np.isin(batch.signal[lives if len(batch.signal) > 1 else [0]], context)

    def _spent(self, batch: Batch, lives: Floats) -> Floats:
        time, segments = batch.rows.time, batch.segments
        passed = time - segments.previous(time, lives[:, at.STAMP])
        passed[segments.starts] *= lives[segments.keys, at.SAMPLED] > 0
        segments.store(time, lives[:, at.STAMP])
        return np.column_stack([batch.step, passed]) / self._period
