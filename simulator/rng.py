"""Counter-based random numbers: a draw is a hash of the seed, machine, purpose and a counter.

Nothing depends on what was drawn before, so the plant is the same however it is sampled.
The text of a purpose is hashed, so rewording one changes every simulated plant.
"""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Floats, Ints

Bits = NDArray[np.uint64]
Counter = Floats | Ints | int  # whole numbers, broadcast against the machines

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, slots=True)
class CounterRng:
    keys: Bits  # one per machine

    @classmethod
    def of(cls, seed: int, machine: Ints) -> Self:
        plant = _mix(np.array([seed], np.uint64) + _GAMMA)
        return cls(_mix(plant + machine.astype(np.uint64) * _GAMMA))

    def uniform(self, purpose: str, counter: Counter = 0) -> Floats:
        return (self._bits(purpose, counter) >> np.uint64(11)).astype(np.float64) * 2.0**-53

    def between(
        self, low: float | Floats, high: float | Floats, purpose: str, counter: Counter = 0
    ) -> Floats:
        return low + (high - low) * self.uniform(purpose, counter)

    def normal(self, purpose: str, counter: Counter = 0) -> Floats:
        # Box-Muller on the two halves of one hash. Single precision is ample, and much faster.
        bits = self._bits(purpose, counter)
        uniform = ((bits >> np.uint64(32)).astype(np.uint32).astype(np.float32) + 1) * 2.0**-32
        angle = bits.astype(np.uint32).astype(np.float32) * (2 * np.pi * 2.0**-32)
        draws: Floats = (np.sqrt(-2 * np.log(uniform)) * np.cos(angle)).astype(np.float64)
        return draws

    def smooth_noise(self, purpose: str, time_s: Floats, correlation_s: float) -> Floats:
        """Standard normal at every moment: a blend of independent draws `correlation_s` apart."""
        position = time_s / correlation_s + self.uniform(f"{purpose} phase")
        knot = np.floor(position)
        after = position - knot
        after *= after * (3 - 2 * after)
        before = 1 - after
        blend = before * self.normal(purpose, knot) + after * self.normal(purpose, knot + 1)
        curve: Floats = blend / np.sqrt(before**2 + after**2)
        return curve

    def _bits(self, purpose: str, counter: Counter) -> Bits:
        stream = _mix(self.keys ^ np.uint64(zlib.crc32(purpose.encode())))
        return _mix(stream + np.atleast_1d(counter).astype(np.int64).view(np.uint64) * _GAMMA)


def _mix(bits: Bits) -> Bits:
    """The output function of SplitMix64."""
    bits = bits ^ (bits >> np.uint64(30))
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
