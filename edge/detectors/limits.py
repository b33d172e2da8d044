"""The `limit` alert: a signal beyond a fixed limit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.config.checks import Limit, delay_of
from edge.core.alerts import LIMIT, Explanation, Reason
from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.hysteresis import AlarmRule
from edge.core.machine_index import matcher
from edge.detectors.base import Detector, DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.detectors.running_stats import LARGEST, Trails
from edge.detectors.wording import amount, sentence

_LAST, _KNOWN, _NOISE, _OVER, _OVER_FOR, _FIRING, _FIELDS = range(7)
_WARNING, _CRITICAL = 0.75, 1.0
# The default deadband: this many recent steps between readings, within these shares of the limit.
_STEPS, _RECENT, _LEAST_BAND, _MOST_BAND = 3, 16, 0.02, 0.1
_ROUNDING = 1 - 1e-6  # a sum of steps may fall just short of the delay that it equals


class _Bound(NamedTuple):
    """One side of a limit, at one level."""

    signal: int
    sign: float  # 1 for a high limit
    level: float
    least_band: float
    most_band: float
    delay: float
    score: float


_NO_BOUND = _Bound(0, 1, np.inf, 0, 0, 0, 0)


@dataclass(frozen=True, slots=True)
class _Findings:
    """Row by bound of its machine."""

    bound: Ints
    firing: Flags
    last: Floats


class LimitDetector(Detector):
    id = kind = LIMIT
    critical_at, graded = _CRITICAL, True

    def __init__(self, limits: Sequence[Limit], wall: bool, units: Mapping[str, str]) -> None:
        self.rule = AlarmRule(0.5, 0.25, 0, 0)  # each bound has its own delay and deadband
        self.state_key = tuple(limits)
        self._signals, self._units = tuple(dict.fromkeys(limit.signal for limit in limits)), units
        self._bounds, self._patterns = [_NO_BOUND], [""]
        for number, limit in enumerate(limits, 1):
            delay = delay_of(limit, f"alerts.limits[{number}]", wall) or 0
            self._bounds += _bounds_of(limit, self._signals.index(limit.signal), delay)
            self._patterns += [limit.machines] * (len(self._bounds) - len(self._patterns))
        self._table = np.array(self._bounds).T
        self._fits = [matcher(pattern) for pattern in self._patterns]
        # A machine has room for the bounds that could be its own, and not for every other's.
        named = Counter(p for p in self._patterns[1:] if not {"*", "?"} & set(p))
        self._width = len(self._bounds) - 1 - named.total() + max(named.values(), default=0)
        self.state_width = _FIELDS * self._width
        self._of_machine, self._matched = np.empty((0, self._width), np.int64), 0
        self._unheard = set(self._signals)

    def score(self, batch: Batch, notes: DetectorState) -> Evidence:
        bound = self._bounds_for(batch)
        signal, sign, level, least_band, most_band, delay, score = self._table[:, bound]
        values = np.take_along_axis(batch.columns(self._signals), signal.astype(int), 1)
        sent = ~np.isnan(values)
        trails = Trails(
            batch.segments, notes.machine.reshape(len(notes.machine), self._width, _FIELDS)
        )

        before, last = trails.latest(_LAST, sent, values.clip(-LARGEST, LARGEST))
        stepped = sent & (trails.carry(_KNOWN, sent) > 1)
        step = np.minimum(np.abs(last - before), most_band) * stepped
        noise = trails.carry(_NOISE, step / _RECENT, 1 - stepped / _RECENT)
        beyond = sign * (values - level)
        was_over, over = trails.latest(_OVER, sent, 1.0 * (beyond > 0))
        _, over_for = trails.streak(_OVER_FOR, batch.step[:, None], was_over * over == 0)
        raises = (beyond > 0) & (over_for >= delay * _ROUNDING)
        clears = beyond <= -np.clip(_STEPS * noise, least_band, most_band)
        firing = trails.latest(_FIRING, raises | clears, 1.0 * raises)[1] > 0

        self._note_unheard(batch, bound)
        causes = np.count_nonzero(firing & (score == _WARNING), axis=1)
        findings = _Findings(bound, firing, last)
        return Evidence((firing * score).max(axis=1), details=findings, causes=causes)

    def explain(self, batch: Batch, evidence: Evidence, which: Ints) -> list[Explanation]:
        return [self._explain(evidence.details, row) for row in which.tolist()]

    def clear_reason(self, score: float) -> str:
        return "every signal is back within its limits"

    def _bounds_for(self, batch: Batch) -> Ints:
        self._of_machine = grown(self._of_machine, len(batch.machines))
        for machine in range(self._matched, len(batch.machines)):
            name = batch.machines[machine]
            own = [number for number, fits in enumerate(self._fits) if number and fits(name)]
            self._of_machine[machine, : len(own)] = own
        self._matched = len(batch.machines)
        return self._of_machine[batch.rows.machine]

    def _note_unheard(self, batch: Batch, bound: Ints) -> None:
        """A misspelt signal would otherwise be a limit that silently guards nothing."""
        if self._unheard:
            self._unheard -= {*batch.signals, *batch.rows.signals}
            wanted = {self._bounds[n].signal for n in np.unique(bound[batch.step > 0]) if n}
            for name in sorted(self._unheard & {self._signals[n] for n in wanted}):
                self._unheard.remove(name)
                batch.warn(f"alerts.limits names {name!r}, which no machine has sent so far")

    def _explain(self, found: _Findings, row: int) -> Explanation:
        firing = [
            (self._bounds[found.bound[row, column]], float(found.last[row, column]))
            for column in np.flatnonzero(found.firing[row])
        ]
        gravest: dict[int, tuple[_Bound, float]] = {}
        for bound, value in sorted(firing, key=lambda f: (-f[0].score, -f[0].sign * f[0].level)):
            gravest.setdefault(bound.signal, (bound, value))
        clauses, reasons = [], []
        for bound, value in gravest.values():
            name, high = self._signals[bound.signal], bound.sign > 0
            unit, how = self._units.get(name), "above" if high else "below"
            how = how if bound.sign * (value - bound.level) > 0 else "not yet clear of"
            what = f"{'critical ' * (bound.score == _CRITICAL)}{'high' if high else 'low'} limit"
            clauses.append(
                f"{name} is {amount(value, unit)}, {how} its {what} of {amount(bound.level, unit)}"
            )
            reasons.append(Reason(name, value, bound.level, unit, 1 / len(gravest)))
        return Explanation(sentence(clauses), reasons)


def _bounds_of(limit: Limit, signal: int, delay: float) -> list[_Bound]:
    if limit.low is not None and limit.high is not None:
        size = limit.high - limit.low
    else:
        size = abs(limit.low or limit.high or 0)
    band = (_LEAST_BAND * size, _MOST_BAND * size or LARGEST)
    band = band if limit.deadband is None else (limit.deadband, limit.deadband)
    levels = (
        (1, limit.high, _WARNING),
        (-1, limit.low, _WARNING),
        (1, limit.critical_high, _CRITICAL),
        (-1, limit.critical_low, _CRITICAL),
    )
    return [
        _Bound(signal, sign, level, *band, delay, score)
        for sign, level, score in levels
        if level is not None
    ]
