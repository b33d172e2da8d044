"""The networks' inputs for independent rows: numbers, one-hot categories and soft thresholds."""

from collections.abc import Sequence

import msgspec
import numpy as np

from edge.core.arrays import Floats, Singles
from edge.model.normalisation import Positive


class Input(msgspec.Struct, frozen=True):
    column: str
    category: str | None  # 1 where the column holds this text; None for a numeric column
    low: float
    high: float
    mean: float  # stands in for a missing value
    spread: float


class Cut(msgspec.Struct, frozen=True, array_like=True):
    """A threshold on one input, or on the difference or product of two."""

    first: int
    operator: str  # "", "-" or "*"
    second: int
    at: float = 0.0
    spread: float = 1.0

    def measure(self, values: Floats) -> Floats:
        first, second = values[:, self.first], values[:, self.second]
        if not self.operator:
            return first
        return first - second if self.operator == "-" else first * second


class TabularSpec(msgspec.Struct, frozen=True):
    inputs: list[Input]
    cuts: list[Cut]
    steepness: Positive  # the slope of a cut's tanh, per standard deviation

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item.column for item in self.inputs))

    @property
    def width(self) -> int:
        return len(self.inputs) + len(self.cuts)

    def features(self, values: Floats) -> Singles:
        """`values` has a column per input. A row with nothing in it is all NaN."""
        full = clip_and_fill(values, self.inputs)
        mean, spread = np.array([(item.mean, item.spread) for item in self.inputs]).T
        cuts = [
            np.tanh((cut.measure(full) - cut.at) * self.steepness / cut.spread) for cut in self.cuts
        ]
        features = np.column_stack([(full - mean) / spread, *cuts]).astype(np.float32)
        features[np.isnan(values).all(axis=1)] = np.nan
        return features


def clip_and_fill(values: Floats, inputs: Sequence[Input]) -> Floats:
    low, high, mean = np.array([(item.low, item.high, item.mean) for item in inputs]).T
    return np.where(np.isnan(values), mean, values.clip(low, high))
