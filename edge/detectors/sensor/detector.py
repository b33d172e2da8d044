"""The `sensor` alert: a signal that is stuck, out of range or missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from edge.config.checks import Sensors, delay_of
from edge.config.section import several
from edge.core.alerts import SENSOR, Explanation, Reason
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Duration
from edge.core.hysteresis import AlarmRule
from edge.core.machine_index import matcher
from edge.detectors.base import Detector, DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.detectors.channels import MAX_SLOTS
from edge.detectors.running_stats import LARGEST, Trails, cells
from edge.detectors.sensor import faults
from edge.detectors.sensor import signal_stats as habits
from edge.detectors.sensor.faults import FLAT, MISSING, OUT_OF_RANGE, PLACEHOLDER, SOUND, STUCK
from edge.detectors.wording import amount, sentence

_PATIENCE = 1 / 336  # of the learning period: an hour in two weeks
_MOST_DELAY_S = 300.0
_CLEAR_DELAYS = 6
_NEVER_SENT = 30  # rows
_SPOKESMEN = 5  # machines that tell of a signal that the whole fleet lacks


@dataclass(frozen=True, slots=True)
class _Findings:
    habits: habits.Habits
    fault: faults.Faults
    unsent: Flags | None  # row by expected signal


class SensorDetector(Detector):
    id = kind = SENSOR
    state_width, signal_width, relearns = 1, habits.WIDTH, True
    group_text = (
        "many machines have lost the same sensors: {signals}. Check what they share, such as a PLC."
    )

    def __init__(
        self, settings: Sensors, learn: Duration, expected: Sequence[str], units: Mapping[str, str]
    ) -> None:
        """`expected` are the signals of the machines' model."""
        self._patience = _PATIENCE * learn.amount
        if (delay := delay_of(settings, "sensors", learn.wall)) is None:
            delay = min(self._patience, _MOST_DELAY_S) if learn.wall else self._patience
        self.rule = AlarmRule(0.5, 0.25, delay, _CLEAR_DELAYS * delay)
        ignored = [matcher(pattern) for pattern in several(settings.ignore)]
        self._watched = cache(lambda name: not any(fits(name) for fits in ignored))
        self._ignores, self._ranges, self._units = bool(ignored), settings.ranges, units
        self._expected = [name for name in expected if self._watched(name)]

    def score(self, batch: Batch, notes: DetectorState) -> Evidence:
        rows = Trails(batch.segments, notes.machine[:, None]).carry(0, np.ones((len(batch), 1)))[
            :, 0
        ]
        values = np.clip(batch.values.T, -LARGEST, LARGEST, order="C")
        # Once a rule has told a stop from running, no row that it lets through is a stop.
        may_stop = np.isinf(batch.uptime)
        found = habits.follow(Trails(batch.segments, notes.signals), values, rows, may_stop)
        fault, fresh = faults.find(found, rows, self._bounds(batch))
        if self._ignores:
            fault *= (batch.by_slot(self._watched).T == 1) | (fault == OUT_OF_RANGE)
        if batch.suspect is not None:  # a machine that stands may well read flat
            fault *= ~batch.suspect[:, None] | (fault == PLACEHOLDER) | (fault == OUT_OF_RANGE)
        unsent = self._unsent(batch, found.sent, rows)
        score, causes = np.zeros(len(batch)), np.zeros(len(batch), np.int64)
        if fault.any():
            broken = fault > SOUND
            batch.discard(fault.T != SOUND)
            score[cells(broken)[0]] = 1
            # One wild value is no news of a second broken sensor.
            causes += np.bincount(cells(broken & ~fresh)[0], minlength=len(batch))
        if batch.suspect is not None:
            batch.discard(np.broadcast_to(batch.suspect, batch.values.shape))
        if unsent is not None:
            score[unsent.any(axis=1)] = 1
            causes += unsent.sum(axis=1)
        return Evidence(score, details=_Findings(found, fault, unsent), causes=causes)

    def impossible(self, signal: str, values: Floats) -> Flags:
        valid = self._ranges.get(signal)
        low, high = (valid.low, valid.high) if valid else (None, None)
        found = values < (-np.inf if low is None else low)
        found |= values > (np.inf if high is None else high)
        if self._watched(signal) and None in (low, high):
            found |= faults.placeholders(values)
        return found

    def explain(self, batch: Batch, evidence: Evidence, which: Ints) -> list[Explanation]:
        return [self._explain(batch, evidence.details, row) for row in which.tolist()]

    def clear_reason(self, score: float) -> str:
        return "its sensors read soundly again"

    def _bounds(self, batch: Batch) -> tuple[Floats, Floats] | None:
        """Row by slot; NaN where there is none."""

        def bound(side: str) -> Floats:
            given = {name: getattr(valid, side) for name, valid in self._ranges.items()}
            return batch.by_slot(lambda name: np.nan if given.get(name) is None else given[name]).T

        return (bound("low"), bound("high")) if self._ranges else None

    def _unsent(self, batch: Batch, sent: Floats, rows: Floats) -> Flags | None:
        """Which of the model's signals a life has yet to send, long after it should have."""
        if not self._expected:
            return None
        known = {name: number for number, name in enumerate(batch.signals)}
        numbers = np.array([known.get(name, -2) for name in self._expected])
        if sent.all() and (batch.signal == numbers[:, None, None]).any(axis=2).all():
            return None
        slots = batch.signal[batch.segments.key] if len(batch.signal) > 1 else batch.signal
        has = np.where(sent > 0, slots, -1)
        unsent = np.column_stack([(has != number).all(axis=1) for number in numbers])
        overdue = (rows >= _NEVER_SENT) & (batch.worked >= self._patience)
        unsent &= (overdue & (np.count_nonzero(sent, axis=1) < MAX_SLOTS))[:, None]
        for name in np.compress((numbers < 0) & unsent.any(axis=0), self._expected).tolist():
            batch.warn(f"no machine has sent {name}, which a model needs")
        unsent &= (numbers >= 0) | (batch.rows.machine < _SPOKESMEN)[:, None]
        return unsent

    def _explain(self, batch: Batch, found: _Findings, row: int) -> Explanation:
        names = batch.signals_of(row)
        said = [
            (names[slot], *self._in_words(names[slot], found, (row, slot)))
            for slot in np.flatnonzero(found.fault[row] > SOUND).tolist()
        ]
        for name in () if found.unsent is None else np.compress(found.unsent[row], self._expected):
            who = "it has not" if name in batch.signals else "no machine has"
            said.append((str(name), None, f"is missing: the model needs it, and {who} sent it"))
        said.sort(key=lambda each: each[0])
        reasons = [
            Reason(name, value, None, self._units.get(name), 1 / len(said))
            for name, value, _ in said
        ]
        text = sentence([f"{name} {words}" for name, _, words in said])
        return Explanation(f"{text} Check the sensor{'s' * (len(said) > 1)}.", reasons)

    def _in_words(
        self, name: str, found: _Findings, at: tuple[int, int]
    ) -> tuple[float | None, str]:
        value, unit, fault = float(found.habits.last[at]), self._units.get(name), found.fault[at]
        if fault == MISSING:
            return None, f"is missing from the last {found.habits.absent[at]:,.0f} readings"
        shown, held = amount(value, unit), found.habits.held[at] + 1
        if fault == OUT_OF_RANGE:
            low, high = self._ranges[name].low, self._ranges[name].high
            side, bound = ("below", low) if low is not None and value < low else ("above", high)
            return value, f"is out of range at {shown}, {side} {amount(bound or 0, unit)}"
        return value, {
            PLACEHOLDER: f"is out of range at {amount(value, None)}, which stands for no value",
            FLAT: f"jumped to {shown} and is stuck there",
            STUCK: f"is stuck at {shown}, for {held:,.0f} readings",
        }[fault]
