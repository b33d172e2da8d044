"""What the networks see: each signal's recent averages, set against the machine's own baseline."""

import msgspec
import numpy as np

from edge.arrays import Floats, Singles
from edge.engine.rows import Rows
from edge.engine.runs import Runs
from edge.readings import align

_CLIP = 30.0


class Recipe(msgspec.Struct, frozen=True):
    signals: tuple[str, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]
    half_lives: tuple[float, ...]
    baseline_span: float


class Features:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._rates = np.append(np.log(2) / np.array(recipe.half_lives), 0)
        self._shape = (len(self._rates), 2, len(recipe.signals))
        self.memory_width = 3 + int(np.prod(self._shape))
        self.width = 1 + len(self._rates) * len(recipe.signals)

    def update(self, rows: Rows, runs: Runs, memory: Floats) -> Singles:
        """A row of features per reading; all NaN where it has none of the signals."""
        recipe = self.recipe
        values = align(rows.values, rows.signals, recipe.signals)
        present = ~np.isnan(values)
        with np.errstate(over="ignore"):
            standard = np.clip((values - recipe.centre) / recipe.scale, -_CLIP, _CLIP)
        ones = np.ones(len(rows))
        going = runs.previous(ones, memory[:, 0], 0)
        step = np.where(going, rows.time - runs.previous(rows.time, memory[:, 1]), 0)
        runs.store(ones, memory[:, 0])
        runs.store(rows.time, memory[:, 1])
        age = runs.accumulate(ones, step.copy(), memory[:, 2])

        sums = np.empty((len(rows), *self._shape))
        sums[:, :, 0] = np.where(present, standard, 0)[:, None]
        sums[:, :, 1] = present[:, None]
        sums[age > recipe.baseline_span, -1] = 0
        decay = np.exp(-step[:, None] * self._rates)[:, :, None, None]
        runs.accumulate(decay, sums, memory[:, 3:].reshape(-1, *self._shape))
        means = sums[:, :, 0] / (sums[:, :, 1] + 1e-9)
        means[:, :-1] -= means[:, -1:]
        features = np.empty((len(rows), self.width), np.float32)
        features[:, 0] = np.log1p(age / recipe.baseline_span)
        features[:, 1:] = means.reshape(len(rows), self.width - 1)
        features[~present.any(axis=1)] = np.nan
        return features
