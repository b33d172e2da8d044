"""The `sensor` alert. It runs first, and hides broken values from the other detectors."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from edge.config.monitoring import Sensors, delay_of
from edge.config.section import several
from edge.core.alerts import SENSOR, Explanation, Reason
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Duration
from edge.core.hysteresis import AlarmRule
from edge.core.machine_index import matcher
from edge.core.readings import signal_key
from edge.core.wording import amount, sentence
from edge.detectors.base import Detector, DetectorState, Evidence, StartCause
from edge.detectors.batch import Batch
from edge.detectors.channels import MAX_SLOTS
from edge.detectors.running_stats import MAX_MAGNITUDE, RunningStats, cells
from edge.detectors.sensor import faults
from edge.detectors.sensor.faults import HEALTHY, MISSING, OUT_OF_RANGE, PLACEHOLDER
from edge.detectors.sensor.peers import never_moved
from edge.detectors.sensor.signal_stats import (
    EXCUSED,
    FROZEN,
    SIGNAL_WIDTH,
    SignalStats,
    end_pauses,
    update_stats,
)

_ROW_COUNT, _STATE_WIDTH = range(2)  # a machine's state columns
_GRACE = 1 / 336  # of the learning period: an hour in two weeks
_MAX_DEFAULT_DELAY_S = 300.0
_CLEAR_DELAYS = 6  # clearing takes this many times as long as raising
_NEVER_SENT_ROWS = 30
_MAX_MACHINES_ALERTED = 5  # about a signal that the whole fleet lacks


class SensorDetector(Detector):
    id = kind = SENSOR
    state_width, signal_width = _STATE_WIDTH, SIGNAL_WIDTH
    relearns = spans_lives = True
    group_text = (
        "many machines have lost the same sensors: {signals}. Check what they share, such as a PLC."
    )

    def __init__(
        self, settings: Sensors, learn: Duration, expected: Sequence[str], units: Mapping[str, str]
    ) -> None:
        """`expected` are the signals that the machines' model needs."""
        self._grace = _GRACE * learn.amount
        if (delay := delay_of(settings, "sensors", learn.wall)) is None:
            delay = min(self._grace, _MAX_DEFAULT_DELAY_S) if learn.wall else self._grace
        self.rule = AlarmRule(0.5, 0.25, delay, _CLEAR_DELAYS * delay)
        ignored = [matcher(pattern) for pattern in several(settings.ignore)]
        self._checked = cache(lambda name: not any(fits(name) for fits in ignored))
        self._ignores, self._ranges, self._units = bool(ignored), settings.ranges, units
        self._expected = [name for name in expected if self._checked(name)]

    def score(self, batch: Batch, state: DetectorState) -> Evidence:
        counter = RunningStats(batch.segments, state.machine[:, None])
        rows = counter.total(_ROW_COUNT, np.ones((len(batch), 1))).ravel()
        values = np.clip(batch.values.T, -MAX_MAGNITUDE, MAX_MAGNITUDE, order="C")
        # Once a rule has told a stop from running, no row that it lets through is a stop.
        may_stop = np.isinf(batch.uptime)
        stats = update_stats(RunningStats(batch.segments, state.signals), values, rows, may_stop)
        fault, single = faults.find_faults(stats, rows, self._valid_ranges(batch))
        if (frozen := never_moved(batch, state, stats, rows)) is not None:
            fault[frozen & (fault <= HEALTHY)] = faults.NEVER_MOVED
        batch.held = faults.frozen_together(stats)
        if self._ignores:
            fault *= (batch.by_slot(self._checked).T == 1) | (fault == OUT_OF_RANGE)
        if batch.suspect is not None:  # a machine that stands may well read flat
            fault *= ~batch.suspect[:, None] | (fault == PLACEHOLDER) | (fault == OUT_OF_RANGE)
        unsent = self._never_sent(batch, stats.received, rows)
        score, causes = np.zeros(len(batch)), np.zeros(len(batch), np.int64)
        if fault.any():
            broken = fault > HEALTHY
            batch.discard(fault.T != HEALTHY)
            score[cells(broken)[0]] = 1
            # One wild value is not enough to announce a second broken sensor.
            causes += np.bincount(cells(broken & ~single)[0], minlength=len(batch))
        if batch.suspect is not None:
            batch.discard(np.broadcast_to(batch.suspect, batch.values.shape))
        if unsent is not None:
            score[unsent.any(axis=1)] = 1
            causes += unsent.sum(axis=1)
        return Evidence(score, details=(stats, fault, unsent), causes=causes)

    def carry_over(self, state: DetectorState, cause: StartCause) -> None:
        """A sensor moves after a repair as it did before; `relearn` accepts how it reads now."""
        if cause is StartCause.RELEARN:
            excused = state.signals[..., [FROZEN, EXCUSED]].any(axis=2)
            super().carry_over(state, cause)
            state.signals[..., EXCUSED] = excused
        else:
            end_pauses(state.signals)

    def impossible(self, signal: str, values: Floats) -> Flags:
        low, high = self._bound(signal, "low"), self._bound(signal, "high")
        found = (values < low) | (values > high)
        if self._checked(signal) and (np.isnan(low) or np.isnan(high)):
            found |= faults.is_placeholder(values)
        return found

    def explain(self, batch: Batch, evidence: Evidence, rows: Ints) -> list[Explanation]:
        return [self._explain(batch, evidence, row) for row in rows.tolist()]

    def clear_reason(self, score: float) -> str:
        return "its sensors read soundly again"

    def _bound(self, signal: str, side: str) -> float:
        """The `low` or `high` of a signal's configured range; NaN if it has none."""
        bound = getattr(self._ranges.get(signal), side, None)
        return np.nan if bound is None else float(bound)

    def _valid_ranges(self, batch: Batch) -> tuple[Floats, Floats] | None:
        if not self._ranges:
            return None
        low = batch.by_slot(lambda name: self._bound(name, "low"))
        return low.T, batch.by_slot(lambda name: self._bound(name, "high")).T

    def _never_sent(self, batch: Batch, received: Floats, rows: Floats) -> Flags | None:
        """Row by expected signal: those that a machine has yet to send, long after it should."""
        if not self._expected:
            return None
        keys, signal = list(map(signal_key, batch.signals)), batch.signal
        known = {key: number for number, key in enumerate(keys)}
        if len(known) < len(keys):  # one number for all the spellings of a signal
            signal = np.array([*map(known.get, keys), -1])[signal]
        numbers = np.array([known.get(signal_key(n), -2) for n in self._expected])  # -2: no slot
        if received.all() and (signal == numbers[:, None, None]).any(axis=2).all():
            return None
        slots = signal[batch.segments.key] if len(signal) > 1 else signal
        sent = np.where(received > 0, slots, -1)
        unsent = np.column_stack([(sent != number).all(axis=1) for number in numbers])
        overdue = (rows >= _NEVER_SENT_ROWS) & (batch.running_time >= self._grace)
        unsent &= (overdue & (np.count_nonzero(received, axis=1) < MAX_SLOTS))[:, None]
        for name in np.compress((numbers < 0) & unsent.any(axis=0), self._expected).tolist():
            batch.warn(f"no machine has sent {name}, which a model needs")
        unsent &= (numbers >= 0) | (batch.rows.machine < _MAX_MACHINES_ALERTED)[:, None]
        return unsent

    def _explain(self, batch: Batch, evidence: Evidence, row: int) -> Explanation:
        (stats, fault, unsent), names = evidence.details, batch.signals_of(row)
        broken: dict[str, tuple[float | None, str]] = {
            names[slot]: self._describe(names[slot], fault[row, slot], stats, (row, slot))
            for slot in np.flatnonzero(fault[row] > HEALTHY).tolist()
        }
        for name in () if unsent is None else np.compress(unsent[row], self._expected).tolist():
            who = "it has not" if name in batch.signals else "no machine has"
            broken[name] = None, f"is missing: the model needs it, and {who} sent it"
        reasons, clauses = [], []
        for name, (value, words) in sorted(broken.items()):
            reasons.append(Reason(name, value, None, self._units.get(name), 1 / len(broken)))
            clauses.append(f"{name} {words}")
        advice = f"Check the sensor{'s' * (len(broken) > 1)}."
        return Explanation(f"{sentence(clauses)} {advice}", reasons)

    def _describe(
        self, name: str, fault: int, stats: SignalStats, at: tuple[int, int]
    ) -> tuple[float | None, str]:
        if fault == MISSING:
            return None, f"is missing from the last {stats.absent[at]:,.0f} readings"
        value, unit = float(stats.last[at]), self._units.get(name)
        shown = amount(value, unit)
        if fault == OUT_OF_RANGE:
            low, high = self._bound(name, "low"), self._bound(name, "high")
            side, bound = ("below", low) if value < low else ("above", high)
            return value, f"is out of range at {shown}, {side} {amount(bound or 0, unit)}"
        return value, {
            PLACEHOLDER: f"is out of range at {amount(value, None)}, which stands for no value",
            faults.STUCK_AFTER_JUMP: f"jumped to {shown} and is stuck there",
            faults.NEVER_MOVED: f"is stuck at {shown}, and has never moved as on other machines",
            faults.STUCK: f"is stuck at {shown}, for {stats.repeats[at] + 1:,.0f} readings",
        }[fault]
