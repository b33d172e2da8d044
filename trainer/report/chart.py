"""Charts as plain geometry, which the page's template draws as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edge.core.arrays import Floats

LEFT, TOP, RIGHT, BOTTOM = 56, 10, 16, 42
_MOST_POINTS = 300


@dataclass(frozen=True, slots=True)
class Axis:
    label: str
    low: float
    high: float

    def share(self, values: Any) -> Floats:
        shares: Floats = (np.asarray(values, float) - self.low) / (self.high - self.low or 1)
        return shares.clip(0, 1)

    def ticks(self, most: int) -> list[float]:
        span = self.high - self.low or 1
        power = 10.0 ** math.floor(math.log10(span / most))
        step = next(n * power for n in (1, 2, 5, 10) if n * power * most >= span)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [n * step for n in range(first, last + 1)]


@dataclass(slots=True)
class Chart:
    """A `style` names a class in the page's style sheet."""

    title: str
    caption: str
    x: Axis
    y: Axis
    width: int = 460
    height: int = 300
    boxes: list[tuple[str, float, float, float, float, float]] = field(default_factory=list)
    paths: list[tuple[str, str]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    @property
    def frame(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the plotting area."""
        return LEFT, TOP, self.width - RIGHT, self.height - BOTTOM

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(float(self._across(at)), f"{at:,.8g}") for at in self.x.ticks(self.width // 70)]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(float(self._down(at)), f"{at:,.8g}") for at in self.y.ticks(self.height // 50)]

    def line(self, x: Any, y: Any, style: str, name: str = "") -> None:
        self._path(f"line {style}", "M" + " ".join(self._points(x, y)), name)

    def dots(self, x: Any, y: Any, style: str, name: str = "") -> None:
        self._path(f"dots {style}", "".join(f"M{at}h0" for at in self._points(x, y)), name)

    def band(self, x: Floats, low: Floats, high: Floats, style: str, name: str = "") -> None:
        outline = self._points(x, low) + self._points(x, high)[::-1]
        self._path(f"area {style}", "M" + " ".join(outline) + "Z", name)

    def box(
        self, x: Sequence[float], y: Sequence[float], style: str, opacity: float, name: str = ""
    ) -> None:
        (left, right), (bottom, top) = self._across(x).tolist(), self._down(y).tolist()
        size = round(max(right - left, 1), 1), round(bottom - top, 1)
        self.boxes.append((style, left, top, *size, round(opacity, 2)))
        if name:
            self.legend[name] = f"area {style}"

    def _path(self, style: str, outline: str, name: str) -> None:
        self.paths.append((style, outline))
        if name:
            self.legend[name] = style

    def _points(self, x: Any, y: Any) -> list[str]:
        points = np.column_stack([self._across(x), self._down(y)])
        points = points[~np.isnan(points).any(axis=1)]
        kept = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)
        return [f"{across:g},{down:g}" for across, down in points[kept].tolist()]

    def _across(self, x: Any) -> Floats:
        left, _, right, _ = self.frame
        return np.round(left + self.x.share(x) * (right - left), 1)

    def _down(self, y: Any) -> Floats:
        _, top, _, bottom = self.frame
        return np.round(bottom - self.y.share(y) * (bottom - top), 1)
