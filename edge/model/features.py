"""What the networks see: how a machine has moved from its own baseline, in the ways that wear does.

Corrected readings are projected on a few directions. Each direction gives its early baseline,
time-decayed means at three half-lives, two slopes and a variance. Times are in horizons.
"""

import msgspec
import numpy as np

from edge.core.arrays import Flags, Floats, Ints, Singles
from edge.core.readings import align
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.model.imputation import filled
from edge.model.normalisation import Conditions, Corrector, Matrix, Scaler, Scales

_FAST, _MIDDLE, _SLOW = 0.125, 0.4, 1.2  # half-lives
_BASELINE_HALF_LIFE = 0.8  # of a reading's weight in the baseline, by the age at which it came
_SLOPE_PRIOR = 0.03  # keeps a slope near zero until the readings span some time
_LONGEST_GAP = 50.0  # all is forgotten by then, and sums of squared ages stay exact enough
_MAX_AGE = 20.0
_SQUASH = 8.0  # changes beyond this many standard deviations are compressed
_PER_DIRECTION = 7


class FeatureSpec(msgspec.Struct, frozen=True):
    signals: tuple[str, ...]  # context, then sensors
    horizon: float
    scales: Scales
    conditions: Conditions
    directions: list[Matrix]  # regime, direction, then each sensor's weight and a constant
    level_precision: Matrix  # of corrected readings
    change_precision: Matrix  # of their change within a life


class Features:
    """A row holds the trends (by direction, baselines first; the age; how much of each direction
    is guessed), then per sensor its corrected reading, then per sensor its baseline."""

    def __init__(self, recipe: FeatureSpec) -> None:
        self.recipe = recipe
        self.scaler, self.corrector = Scaler(recipe.scales), Corrector(recipe.conditions)
        self.sensors = recipe.signals[recipe.conditions.contexts :]
        self.directions = np.array(recipe.directions)
        self._weights = self.directions[:, :, :-1].mean(axis=0)
        self._level, self._change = map(np.array, (recipe.level_precision, recipe.change_precision))
        sensors, self.count = len(self.sensors), self.directions.shape[1]
        self.age = _PER_DIRECTION * self.count
        self.variances = slice(self.age - self.count, self.age)
        self._guessed = slice(self.age + 1, self.age + 1 + self.count)
        self.trends = slice(self._guessed.stop)
        self.readings = slice(self.trends.stop, self.trends.stop + sensors)
        self.baselines = slice(self.readings.stop, self.readings.stop + sensors)
        self.width: int = self.baselines.stop

        # Each average keeps only as many of the terms in `_averages` as it needs.
        sizes = [1 + self.count, 1 + self.count, 3 + 3 * self.count, 3 + 2 * self.count]
        ends = np.cumsum(sizes).tolist()
        self._sums = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self._rates = -1 / np.array([[np.inf], [_FAST], [_MIDDLE], [_SLOW]])
        self._rate_of_sum = np.repeat(np.arange(len(sizes)), sizes)
        self._own = slice(3, 3 + 2 * sensors)
        self._held = slice(self._own.stop, self._own.stop + sensors)
        self.state_width: int = self._held.stop + ends[-1]

    def update(self, rows: Rows, segments: Segments, memory: Floats) -> Singles:
        """A row of features per reading; all NaN if it has no sensor.

        A stopped machine neither wears nor shows its wear, so its features stay as they were.
        """
        time, values = rows.time, align(rows.values, rows.signals, self.recipe.signals)
        corrected, expected = self.corrector.correct(self.scaler.standardise(values))
        present, running = ~np.isnan(corrected), ~self.scaler.stopped(values)
        heard = np.asarray(present.any(axis=0))
        usable = heard & running
        present &= running
        step, age = self._ages(time, usable, running, segments, memory)
        # The floor gives a baseline to a sensor that first speaks late in life.
        early = np.exp2(np.maximum(age / -_BASELINE_HALF_LIFE, -100))
        readings, own, unheard = self._complete(corrected, present, usable, early, segments, memory)
        along = self._project(readings, expected.regime)
        means = self._averages(along, step, age, usable, early, segments, memory)
        segments.accumulate(np.where(usable, 0.0, 1.0)[:, None], readings.T, memory[:, self._held])

        count = self.count
        features = np.empty((self.width, len(time)), np.float32)
        trends = features[: self.age].reshape(_PER_DIRECTION, count, len(time))
        trends[0] = baseline = means[0]
        for place, mean in enumerate(means[1:], 1):
            trends[place] = mean[:count] - baseline
        for place, mean, half_life in ((4, means[2], _MIDDLE), (5, means[3], _SLOW)):
            when, when_squared = mean[count], mean[count + 1]
            covariance = mean[count + 2 : 2 * count + 2] - mean[:count] * when
            trends[place] = covariance * (half_life / (when_squared - when**2 + _SLOPE_PRIOR))
        trends[1:6] = _SQUASH * np.arcsinh(trends[1:6] / _SQUASH)
        trends[6] = np.log1p(np.maximum(means[2][-count:] - means[2][:count] ** 2, 0))
        features[self.age] = np.log1p(np.minimum(age, _MAX_AGE))
        features[self._guessed] = self._weights @ unheard
        features[self.readings], features[self.baselines] = readings, own
        by_reading = np.ascontiguousarray(features.T)
        by_reading[~heard] = np.nan
        return by_reading

    def _ages(
        self, time: Floats, usable: Flags, running: Flags, segments: Segments, memory: Floats
    ) -> tuple[Floats, Floats]:
        """The step to each reading, and the running time since its life's first usable one."""
        seen = segments.accumulate(np.ones(len(time)), usable.astype(float), memory[:, 0])
        step = (time - segments.previous(time, memory[:, 1])) / self.recipe.horizon
        step = step.clip(0, _LONGEST_GAP) * (running & (seen > usable))
        segments.store(time, memory[:, 1])
        return step, segments.accumulate(np.ones(len(time)), step.copy(), memory[:, 2])

    def _complete(
        self,
        corrected: Floats,
        present: Flags,
        usable: Flags,
        early: Floats,
        segments: Segments,
        memory: Floats,
    ) -> tuple[Floats, Floats, Flags]:
        """Readings, baselines, and the sensors not yet heard in a life that others have been. A
        missing sensor reads its baseline, plus the change that the others imply."""
        readings, sensors = np.where(present, corrected, 0), len(corrected)
        sums = np.concatenate([readings, present]) * early
        segments.accumulate(np.ones((len(early), 1)), sums.T, memory[:, self._own])
        own = sums[:sensors] / (sums[sensors:] + 1e-300)
        unheard = sums[sensors:] == 0
        unheard &= ~unheard.all(axis=0)
        gappy = np.flatnonzero(usable & ~present.all(axis=0))
        if len(gappy):
            change = filled(corrected[:, gappy] - own[:, gappy], self._change)
            if unheard.any():
                known = np.where(unheard[:, gappy], np.nan, own[:, gappy])
                own[:, gappy] = filled(known, self._level)
            readings[:, gappy] = own[:, gappy] + change
        return readings, own, unheard

    def _project(self, readings: Floats, regime: Ints | slice) -> Floats:
        along: Floats = self.directions[:, :, :-1] @ readings + self.directions[:, :, -1:]
        if isinstance(regime, slice):
            return along.squeeze(axis=0)
        return along[regime, :, np.arange(len(regime))].T

    def _averages(
        self,
        along: Floats,
        step: Floats,
        age: Floats,
        usable: Flags,
        early: Floats,
        segments: Segments,
        memory: Floats,
    ) -> list[Floats]:
        """The weighted means of the terms: for the baseline, then at each half-life."""
        terms = np.vstack([usable, along, age, age * age, along * age, along * along]) * usable
        sums = np.concatenate([terms[: part.stop - part.start] for part in self._sums])
        sums[self._sums[0]] *= early
        decay = np.exp2(self._rates * step)[self._rate_of_sum]
        segments.accumulate(decay.T, sums.T, memory[:, self._held.stop :])
        parts = (sums[part] for part in self._sums)
        return [part[1:] * (1 / (part[0] + 1e-300)) for part in parts]
