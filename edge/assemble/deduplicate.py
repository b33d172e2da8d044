"""Recognises a reading that was seen before: the same machine, stamp and values."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints, grown

# Several times the 65,535 messages that a broker can have unacknowledged and send again.
REMEMBERED = 500_000
_BLOCK = 16_384

Prints = NDArray[np.uint64]


@dataclass
class Deduplicator:
    highest: Floats = field(default_factory=lambda: np.empty(0))  # stamp, per machine
    recent: Prints = field(default_factory=lambda: np.empty(0, np.uint64))
    blocks: list[Prints] = field(default_factory=list)  # each sorted, the oldest first

    def grow(self, machines: int) -> None:
        self.highest = grown(self.highest, machines, -np.inf)

    def find(self, machine: Ints, time: Floats, signals: tuple[str, ...], values: Floats) -> Flags:
        """Marks the repeats and remembers the rest. A reading with no stamp is never a repeat."""
        prints = _fingerprints(machine, time, signals, values)
        repeat = np.zeros(len(time), bool)
        ordered = np.sort(prints)
        if (ordered[1:] == ordered[:-1]).any():
            repeat[:] = True
            repeat[np.unique(prints, return_index=True)[1]] = False
        # A stamp above all earlier ones is new, so a healthy stream looks nothing up.
        doubtful = np.flatnonzero(time <= self.highest[machine])
        if len(doubtful):
            wanted = prints[doubtful]
            for block in (*self.blocks, np.sort(self.recent)):
                if len(block):
                    nearest = block.take(np.searchsorted(block, wanted), mode="clip")
                    repeat[doubtful[nearest == wanted]] = True
        stamped = ~np.isnan(time)
        new = stamped & ~repeat
        np.maximum.at(self.highest, machine[new], time[new])
        self._remember(prints[new])
        return repeat & stamped

    def _remember(self, prints: Prints) -> None:
        self.recent = np.concatenate([self.recent, prints])
        if len(self.recent) >= _BLOCK:
            self.blocks.append(np.sort(self.recent))
            self.recent = np.empty(0, np.uint64)
            while sum(map(len, self.blocks[1:])) >= REMEMBERED:
                del self.blocks[0]


def _fingerprints(machine: Ints, time: Floats, signals: tuple[str, ...], values: Floats) -> Prints:
    # Salted by name and summed, so that it does not matter which columns a batch happens to have.
    cells = _mix(values.view(np.uint64) ^ _salts(signals))
    cells[np.isnan(values)] = 0
    stamp = _mix(time.view(np.uint64) ^ _mix(machine.astype(np.uint64)))
    prints: Prints = stamp + np.einsum("ij->i", cells)
    return prints


def _mix(bits: Prints) -> Prints:
    """Scrambles in place. Each multiplication carries bits up, and each shift brings them down."""
    for odd in (0x9E3779B97F4A7C15, 0xD1342543DE82EF95):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(odd)
    bits ^= bits >> np.uint64(32)
    return bits


@lru_cache(maxsize=64)
def _salts(signals: tuple[str, ...]) -> Prints:
    digests = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in signals)
    return np.frombuffer(digests, "<u8")
