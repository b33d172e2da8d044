"""Finds the stops in a history that has no rule for running, so as to suggest one."""

import re
import shlex
from typing import NamedTuple

import numpy as np

from trainer.history.history import History

_ROWS = 200_000
# Shares of a signal's high level. A stop is under the first, and few readings lie between them.
_STOPPED, _RUNNING = 0.05, 0.15
_LEAST_SHARE, _MOST_BETWEEN = 0.01, 0.25  # of all readings; and of the stopped ones


class Stops(NamedTuple):
    signal: str
    level: float  # above which a machine runs
    share: float  # of the readings

    @property
    def flag(self) -> str:
        name = self.signal if re.fullmatch(r"\w+", self.signal) else f'"{self.signal}"'
        return f"--running {shlex.quote(f'{name} > {self.level:g}')}"


def find_stops(history: History) -> Stops | None:
    """The signal that most cleanly drops to about zero; a context signal, if one does."""
    readings, found = history.readings, []
    rows = np.random.default_rng(0).integers(len(readings), size=min(len(readings), _ROWS))
    for name, column in zip(readings.signals, readings.values[rows].T, strict=True):
        values = column[~np.isnan(column)]
        if len(values) < len(column) / 2 or (high := np.quantile(values, 0.95)) <= 0:
            continue
        stopped = np.mean(np.abs(values) <= _STOPPED * high)
        between = np.mean(values < _RUNNING * high) - stopped
        if stopped >= _LEAST_SHARE and between <= _MOST_BETWEEN * stopped:
            stops = Stops(name, float(f"{_STOPPED * high:.1g}"), float(stopped))
            found.append((name not in history.columns.context, between / stopped, stops))
    return min(found)[-1] if found else None
