"""How a fleet tells the time, and so which steps between stamps are too large to trust."""

from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats

SKEW_S = 60.0  # by which another clock may honestly differ from ours
_LEAP_HORIZONS = 10
_SLACK_INTERVALS = 10


@dataclass(frozen=True, slots=True)
class TimeBase:
    wall: bool  # or else each machine has a counter, such as cycles
    horizon: float
    interval: float  # the usual step between readings

    @property
    def slack(self) -> float:
        """As much disorder or gap as is ordinary."""
        return _SLACK_INTERVALS * self.interval

    def leaps(self, clock: Floats, time: Floats, now: float) -> Flags:
        step = time - clock
        if not self.wall:
            return (step > self._stride) & (clock > -np.inf)
        soon = self.soon(now)
        # From a machine that keeps our time; or from one that runs ahead of it, by an odd step.
        ahead = (time > soon) & (step > np.where(clock <= soon, 3 * self.interval, self.slack))
        # A stamp that agrees with our own clock needs no second opinion.
        far = (step > _LEAP_HORIZONS * self.horizon) & (time < now - self.horizon)
        leaps: Flags = (ahead | far) & (clock > -np.inf)
        return leaps

    def soon(self, now: float) -> float:
        """As far ahead of ours as a sender's clock may honestly be."""
        return now + max(SKEW_S, self.interval)

    def falls(self, clock: Floats, time: Floats) -> Flags:
        """Whether a count below the clock may be a restart of the counter, and not merely late."""
        return (time < clock) & ((clock - time > self._stride) | (time <= clock / 2))

    @property
    def _stride(self) -> float:
        """One bound for a counter's leaps and falls: a glitch too small to be held is then too
        small to make the return from it look like a restart."""
        return self.slack if self.horizon == np.inf else max(self.slack, self.horizon)
