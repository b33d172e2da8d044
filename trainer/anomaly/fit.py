"""Learns each machine's normal from all of its history, but for what was in alarm.

A gateway with no model goes through the history first, so that a fault in it is not learned.
"""

from dataclasses import dataclass, replace

import numpy as np

from edge.core.alerts import ANOMALY
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Duration
from edge.core.segments import Segments
from edge.detectors.anomaly import state_layout as at
from edge.detectors.anomaly.baseline import fit
from edge.detectors.anomaly.detector import AnomalyDetector
from edge.detectors.anomaly.sampling import LONGEST_STEP, sample
from edge.detectors.anomaly.sums import add_up
from edge.detectors.base import DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.engine.engine import Engine
from edge.engine.pipeline import Pipeline
from trainer.backtest.replay import play
from trainer.backtest.running_filter import require_running
from trainer.history.history import History

LEAST_PERIODS = 0.5  # of running time; a machine with less is left to learn live


@dataclass(frozen=True, slots=True)
class Learned:
    machines: Ints
    since: Floats
    periods: Floats  # the running time that each was learned from
    tables: at.Tables  # a life for each, and a slot for each of the history's signals


class _Witness(AnomalyDetector):
    """Keeps what it is shown, as rows of machine, clock epoch, time, step, conditions and signals."""

    def __init__(self, pipeline: Pipeline, history: History) -> None:
        plan = pipeline.spec.groups[-1]
        period = Duration(plan.learn, history.clock.wall)
        super().__init__(period, plan.context, {}, not plan.running)
        self._signals = history.readings.signals
        self.shown = [np.empty((0, 5 + len(plan.context) + len(self._signals)))]

    def score(self, batch: Batch, notes: DetectorState) -> Evidence:
        rows, step = batch.rows, np.minimum(batch.step / self._period, LONGEST_STEP)
        cells = self.conditions(batch).T, batch.columns(self._signals)
        self.shown.append(
            np.column_stack([rows.machine, rows.clock_epoch, rows.time, step, *cells])
        )
        return super().score(batch, notes)


def learn(history: History, pipeline: Pipeline) -> Learned:
    """`kit` has one group, and no model."""
    rows, context = _calm_rows(history, pipeline), history.columns.context
    width, signals = len(context) + 1, history.readings.signals
    own, of_signal = at.widths(width)
    segments = Segments(rows[:, 0].astype(np.int64))
    count = len(history.readings.names)
    tables = at.Tables.of(
        DetectorState(np.zeros((count, own)), np.zeros((count, len(signals), of_signal))), width
    )
    since, periods = np.zeros(count), np.zeros(count)
    for machine, head, tail in zip(segments.keys, segments.starts, segments.ends, strict=True):
        own_rows = rows[head : tail + 1]
        _, _, time, step, *cells = own_rows[own_rows[:, 1] == own_rows[-1, 1]].T
        since[machine], periods[machine] = time[0], step.sum()
        if periods[machine] >= LEAST_PERIODS:
            values, conditions = np.array(cells[width:]), np.array(cells[:width])
            life = Segments(np.full(len(time), machine))
            samples = sample(values, conditions, np.tile(step / step.sum(), (2, 1)).T, life, tables)
            add_up(samples.where(samples.progress < 1), tables)
    known = np.flatnonzero(periods >= LEAST_PERIODS)
    watched: Flags = ~np.isin([signals], context)
    fit(tables, known, watched)
    known = known[tables.signals[known, :, at.SCATTER].any(axis=1)]
    fitted = at.Tables(tables.lives[known], tables.conditions[known], tables.signals[known])
    return Learned(known, since[known], periods[known], fitted)


def _calm_rows(history: History, pipeline: Pipeline) -> Floats:
    group, witness = pipeline.groups[-1], _Witness(pipeline, history)
    detectors = [witness if d.kind == ANOMALY else d for d in group.detectors]
    engine = Engine([replace(group, detectors=detectors)], pipeline.spec.time_base)
    alarmed = [
        (step.outcomes[ANOMALY].firing | step.outcomes[ANOMALY].high)[step.working]
        for step in play(engine, history, "learning")
    ]
    rows = np.vstack(witness.shown)
    require_running(len(rows), pipeline.spec.groups[-1].running)
    rows = rows[~np.concatenate(alarmed)]
    return rows[np.argsort(rows[:, 0], kind="stable")]
