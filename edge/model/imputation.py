"""Stands in for missing values with what the values beside them imply."""

import numpy as np

from edge.core.arrays import Floats

_CELLS_PER_SOLVE = 1 << 20


def filled(values: Floats, precision: Floats) -> Floats:
    """Each NaN becomes its expectation given the rest of its column, for a zero-mean Gaussian.

    `values` has a row per signal, and `precision` is the inverse of their covariance.
    """
    gone = np.isnan(values)
    values, counts = np.where(gone, 0.0, values), gone.sum(axis=0)
    pull = precision @ values
    # Readings with equally many gaps are solved together, whichever signals they lack.
    for count in np.flatnonzero(np.bincount(counts)[1 : len(values)]) + 1:
        alike, most = np.flatnonzero(counts == count), _CELLS_PER_SOLVE // count**2 + 1
        for start in range(0, len(alike), most):
            readings = alike[start : start + most, None]
            gaps = np.nonzero(gone.T[readings[:, 0]])[1].reshape(-1, count)
            among, force = precision[gaps[:, :, None], gaps[:, None]], pull[gaps, readings, None]
            solved = force / among if count == 1 else np.linalg.solve(among, force)
            values[gaps, readings] = -solved[:, :, 0]
    return values
