"""Single values, as columns: what a long table holds, and what one topic or one tag brings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints

DEATH = -1  # in place of a signal: nothing that the machine said before this stamp holds any more


@dataclass(frozen=True, slots=True)
class Values:
    machine: Ints  # a machine keeps its number from batch to batch
    time: Floats
    signals: tuple[str, ...]
    signal: Ints  # an index into `signals`, or DEATH
    value: Floats  # NaN for bad quality: the signal is missing from here on
    max_age: Floats  # how long past its stamp the value stands, in clock units; may be 0 or inf

    def __len__(self) -> int:
        return len(self.time)

    def take(self, which: Ints | Flags | slice) -> Self:
        return type(self)(
            self.machine[which],
            self.time[which],
            self.signals,
            self.signal[which],
            self.value[which],
            self.max_age[which],
        )


def concatenate(parts: Sequence[Values] = ()) -> Values:
    """In order, with one table of the signals that are in use."""
    number: dict[str, int] = {}
    no_ints, no_floats = np.empty(0, np.int64), np.empty(0)
    signal = [no_ints]
    for part in parts:
        used = np.zeros(len(part.signals) + 1, bool)
        used[part.signal] = True
        used[DEATH] = False
        renumbered = np.full(len(used), DEATH)
        renumbered[used] = [number.setdefault(s, len(number)) for s in compress(part.signals, used)]
        signal.append(renumbered[part.signal])
    return Values(
        np.concatenate([no_ints, *(part.machine for part in parts)]),
        np.concatenate([no_floats, *(part.time for part in parts)]),
        tuple(number),
        np.concatenate(signal),
        np.concatenate([no_floats, *(part.value for part in parts)]),
        np.concatenate([no_floats, *(part.max_age for part in parts)]),
    )
