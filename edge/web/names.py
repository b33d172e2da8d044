"""The fleet's names, in order and searchable."""

import numpy as np

from edge.core.arrays import Ints


class Names:
    """A fleet's list of names only ever grows, so the work is done once for each."""

    def __init__(self) -> None:
        self._folded: list[str] = []
        self._sorted: list[int] = []
        self._order: Ints = np.empty(0, np.int64)

    def learn(self, names: list[str], count: int) -> None:
        if count > (known := len(self._folded)):
            self._folded += map(str.casefold, names[known:count])
            self._sorted += range(known, count)
            self._sorted.sort(key=self._folded.__getitem__)
            self._order = np.array(self._sorted, np.int64)

    def matching(self, search: str) -> Ints:
        """The machines whose names hold this text in any case, in order of name."""
        if not (wanted := search.strip().casefold()):
            return self._order
        found = np.array([wanted in name for name in self._folded], bool)
        return np.extract(found[self._order], self._order)
