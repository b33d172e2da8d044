"""Sets each reading against what a healthy machine reads under the same conditions.

Arrays here have a row per signal and a column per reading: NumPy is fastest along a long axis.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.model.imputation import filled

Vector = list[float]
Matrix = list[Vector]

LIMIT = 30.0  # healthy standard deviations
_CONTEXT_LIMIT = 5.0  # a quadratic is not to be trusted far from its data


class Scales(msgspec.Struct, frozen=True):
    """Per signal, context first."""

    absurd: Vector  # a larger magnitude is no measurement, and counts as missing
    idle: Vector  # stopped, if every signal that has such a level is within it of zero
    knee: Vector  # above it the scale is logarithmic; 0 for a linear one
    mean: Vector
    spread: Vector


class Conditions(msgspec.Struct, frozen=True):
    """In standardised units. A regime is one of a few distinct operating points, if any."""

    contexts: int
    centres: Matrix  # signal by regime
    precision: Matrix  # of all signals, to infer a missing context by
    response: Matrix  # sensor by quadratic term of the context
    normal: Matrix  # sensor by regime
    noise: Matrix  # sensor by regime


class Expected(NamedTuple):
    regime: Ints | slice  # picks each reading's column of a table by regime
    level: Floats
    noise: Floats


class Scaler:
    def __init__(self, scales: Scales) -> None:
        self._absurd, idle, knee, self._mean, self._spread = (
            np.array(column)[:, None] for column in msgspec.structs.astuple(scales)
        )
        self._logged, self._idlers = np.flatnonzero(knee), np.flatnonzero(idle)
        self._knee, self._idle = knee[self._logged], idle[self._idlers]

    def stopped(self, values: Floats) -> Flags:
        """`values` has a row per reading. One sensor that dies at zero does not stop a machine."""
        size = np.abs(values.T[self._idlers])
        return np.asarray((size < self._idle).any(axis=0) & ~(size >= self._idle).any(axis=0))

    def standardise(self, values: Floats) -> Floats:
        """From a row per reading to a row per signal."""
        standard = np.array(values.T, order="C")
        standard[np.abs(standard) > self._absurd] = np.nan
        # A logarithm that survives zero.
        standard[self._logged] = np.arcsinh(standard[self._logged] / self._knee)
        standard -= self._mean
        standard /= self._spread
        return standard

    def restore(self, standard: Floats) -> Floats:
        values: Floats = standard * self._spread + self._mean
        values[self._logged] = np.sinh(values[self._logged].clip(-50, 50)) * self._knee
        return values.T


class Corrector:
    def __init__(self, conditions: Conditions) -> None:
        self.contexts = conditions.contexts
        self._centres, self._precision, self._response, self._normal, self._noise = map(
            np.array, msgspec.structs.astuple(conditions)[1:]
        )
        self._pairs = np.triu_indices(self.contexts)

    def correct(self, standard: Floats) -> tuple[Floats, Expected]:
        """Each sensor's distance from a healthy reading, in healthy standard deviations."""
        regime, terms = self.situate(standard)
        level = self._response @ terms + self._normal[:, regime]
        expected = Expected(regime, level, self._noise[:, regime])
        return ((standard[self.contexts :] - level) / expected.noise).clip(-LIMIT, LIMIT), expected

    def situate(self, standard: Floats) -> tuple[Ints | slice, Floats]:
        """Each reading's regime, and the quadratic terms of its context within that."""
        contexts, centres = self.contexts, self._centres
        unsure = np.isnan(standard[:contexts]).any(axis=0)
        regime: Ints | slice = slice(1)
        if centres.shape[1] > 1:
            telling = ~np.isnan(standard)
            telling[contexts:] &= unsure  # sensors help only where some context is missing
            distance = centres.T**2 @ telling - 2 * centres.T @ np.where(telling, standard, 0)
            regime = distance.argmin(axis=0)
        offset = standard - centres[:, regime]
        if unsure.any():
            offset[:, unsure] = filled(offset[:, unsure], self._precision)
        context = offset[:contexts].clip(-_CONTEXT_LIMIT, _CONTEXT_LIMIT)
        first, second = self._pairs
        return regime, np.concatenate([context, context[first] * context[second]])
