"""Sets live signals against those that a model was trained on."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from edge.core.arrays import Floats

Ranges = Mapping[str, tuple[float, float]]

# Scale and offset, from what devices often send to what histories often hold.
_CONVERSIONS = {
    "Fahrenheit to Celsius": (5 / 9, -160 / 9),
    "Celsius to Fahrenheit": (1.8, 32.0),
    "kelvin to Celsius": (1.0, -273.15),
    **{f"a factor of {10.0**power:g}": (10.0**power, 0.0) for power in (-1, 1, -2, 2, -3, 3)},
}
_FAR_RATIO = 3


def missing(wanted: Collection[str], heard: Collection[str]) -> Iterator[dict[str, Any]]:
    """Each with the unused signal whose name is most like it, if any is."""
    spare = {name.casefold(): name for name in heard if name not in wanted}
    for name in wanted:
        if name not in heard:
            close = difflib.get_close_matches(name.casefold(), spare, n=1)
            yield {"signal": name, "perhaps": spare[close[0]] if close else None}


def far(ranges: Ranges, heard: Mapping[str, Floats]) -> Iterator[dict[str, Any]]:
    """Signals whose median is far out, each with the conversions that would bring it in."""
    for name, (low, high) in ranges.items():
        if name not in heard:
            continue
        median, margin = float(np.median(heard[name])), (high - low) / 2 or abs(high) / 10
        # A wide range would otherwise hide values that are a thousand times too small.
        if not low - margin <= median <= high + margin or 0 < median < low / _FAR_RATIO:
            fitting = [
                {"conversion": words, "scale": round(scale, 6), "offset": round(offset, 4)}
                for words, (scale, offset) in _CONVERSIONS.items()
                if low <= median * scale + offset <= high
            ]
            yield {"signal": name, "median": median, "low": low, "high": high, "perhaps": fitting}
