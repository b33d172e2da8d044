"""The `anomaly` alert: learns a machine's baseline for one period, then scores it against that."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge.core.alerts import ANOMALY, Explanation, Reason
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Duration
from edge.core.hysteresis import AlarmRule
from edge.detectors.anomaly import layout
from edge.detectors.anomaly.baseline import add_samples, fit_baseline
from edge.detectors.anomaly.layout import LOADED_SLOTS, PHASE, PRETRAINED, Tables
from edge.detectors.anomaly.sampling import resample
from edge.detectors.anomaly.scoring import CLEAR_SCORE, RAISE_SCORE, score_samples
from edge.detectors.base import Detector, DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.detectors.channels import EMPTY_SLOT
from edge.model.attribution import in_words
from edge.model.inference import NormalModel

_RAISE_AFTER, _CLEAR_AFTER = 1 / 100, 1 / 200  # of the learning period
WARM_UP = 1 / 100  # likewise: the time constant with which a start's effect is taken to fade
_MAX_REASONS, _MAX_REASONS_IN_TEXT = 3, 2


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
        delays = _RAISE_AFTER * learn.amount, _CLEAR_AFTER * learn.amount
        self.rule = AlarmRule(RAISE_SCORE, CLEAR_SCORE, *delays)
        self.state_width, self.signal_width = layout.widths(len(context) + 1)

    def score(self, batch: Batch, state: DetectorState) -> Evidence:
        tables = Tables.of(state, len(self._context) + 1)
        if self._trained:
            _load_pretrained(self._trained, batch, tables)
        machines, segments = tables.machines, batch.segments
        elapsed = self._elapsed(batch, machines)
        samples = resample(batch.values, self.conditions(batch), elapsed, segments, tables)
        if (early := samples.progress < 1).any():
            add_samples(samples.where(early), tables)
        samples, fitted = samples.where(~early), machines[:, PHASE] != layout.LEARNING
        if not fitted[samples.key].all():
            due = np.unique(samples.key[~fitted[samples.key]])
            fit_baseline(tables, due, self._monitored(batch, due))

        score, is_sample = np.full(len(batch), np.nan), np.zeros(len(batch), bool)
        is_sample[samples.row] = True
        stored = tables.signals[..., layout.COMPARISON]
        comparison = before = stored[samples.key]
        if comparison.size:
            score[samples.row], comparison = score_samples(samples, tables, self._guess_stops)
        # A row between samples has the score of the last one.
        learning = ~segments.latest(is_sample, is_sample, fitted, False)
        score = segments.latest(is_sample, score, machines[:, layout.SCORE], np.nan)
        score[learning] = np.nan
        segments.store(score, machines[:, layout.SCORE])
        return Evidence(score, details=(samples, comparison, before, stored), learning=learning)

    def explain(self, batch: Batch, evidence: Evidence, rows: Ints) -> list[Explanation]:
        """A row is explained by its machine's last sample, in this batch or an earlier one."""
        (samples, comparison, before, stored), explanations = evidence.details, []
        for row, key in zip(rows, batch.segments.key[rows], strict=True):
            first, stop = np.searchsorted(samples.key, [key, key + 1])
            last = np.searchsorted(samples.row, row, "right") - 1
            earlier = stored[key] if first == stop else before[first]
            found = comparison[last] if last >= first else earlier
            explanations.append(self._explain(found, batch.signals_of(row)))
        return explanations

    def _explain(self, comparison: Floats, names: Sequence[str]) -> Explanation:
        score, value, expected, given = comparison.T
        # Undoing the score's ceiling tells a signal that is far out from one that is just out.
        weight = np.where(score >= CLEAR_SCORE, score / (1.01 - score), 0)
        reasons, clauses = [], []
        for slot in np.argsort(-weight, kind="stable")[:_MAX_REASONS].tolist():
            if score[slot] >= CLEAR_SCORE:
                name, share = names[slot], round(float(weight[slot] / weight.sum()), 3)
                normal, unit = float(f"{expected[slot]:.6g}"), self._units.get(name)
                reasons.append(Reason(name, float(value[slot]), normal, unit, share))
                partner = f" for this {names[int(given[slot])]}" if given[slot] >= 0 else ""
                clauses.append(in_words(reasons[-1]) + partner)
        text = " and ".join(clauses[:_MAX_REASONS_IN_TEXT])
        return Explanation(f"Not running as normal: {text}.", reasons)

    def conditions(self, batch: Batch) -> Floats:
        """Condition by row: the context, then a term that decays from 1 after each start."""
        cold = np.exp(-np.minimum(batch.uptime / self._warm_up, 30)) - np.exp(-30)
        return np.vstack([batch.columns(self._context).T, cold])

    def _monitored(self, batch: Batch, keys: Ints) -> Flags:
        """Machine by slot. The context explains the other signals, and is not itself judged."""
        context = [number for number, name in enumerate(batch.signals) if name in self._context]
        return ~np.isin(batch.signal[keys if len(batch.signal) > 1 else [0]], context)

    def _elapsed(self, batch: Batch, machines: Floats) -> Floats:
        """The running time, and all the time, since each row's predecessor, in periods."""
        time, segments = batch.rows.time, batch.segments
        passed = time - segments.previous(time, machines[:, layout.LAST_STAMP])
        passed[segments.starts] *= machines[segments.keys, layout.SAMPLED_AT] > 0
        segments.store(time, machines[:, layout.LAST_STAMP])
        return np.column_stack([batch.elapsed, passed]) / self._period


def _load_pretrained(model: NormalModel, batch: Batch, tables: Tables) -> None:
    """Gives a machine that the model knows its baseline: at first sight, and again if it gains a
    signal. One that was repaired, or told to relearn, since its training data began learns live."""
    machines, segments, rows = tables.machines, batch.segments, batch.rows
    slots = (batch.signal != EMPTY_SLOT).sum(axis=1) + 1  # so that 0 is a machine not yet seen
    changed = (machines[:, LOADED_SLOTS] != slots)[segments.keys]
    for row, key in zip(segments.starts[changed], segments.keys[changed], strict=True):
        number = model.machines.get(batch.machines[rows.machine[row]])
        if number is None:
            continue
        valid = not rows.clock_epoch[row] and batch.reset_at[key] <= model.manifest.since[number]
        if valid and not machines[key, LOADED_SLOTS]:
            machines[key, [layout.AGE, PHASE]] = 1, PRETRAINED
        if machines[key, PHASE] == PRETRAINED:
            _copy(model, number, batch.signals_of(row), tables, key)
    machines[segments.keys, LOADED_SLOTS] = np.broadcast_to(slots, len(machines))[segments.keys]


def _copy(model: NormalModel, number: int, names: list[str], tables: Tables, key: int) -> None:
    """The model has its own order of signals, so each, and its partner, is matched by name."""
    of_signal, of_condition = layout.model_columns(tables)
    tables.conditions[key][:, of_condition] = model.conditions[number]
    known, slots = model.manifest.signals, {name: slot for slot, name in enumerate(names)}
    for name, baseline in zip(known, model.signals[number], strict=True):
        if name in slots:
            state = tables.signals[key, slots[name]]
            state[of_signal] = baseline
            partner = known[int(state[layout.PARTNER]) % len(known)]
            state[layout.PARTNER] = slots.get(partner, 0)
            state[layout.CORRELATION] *= partner in slots
