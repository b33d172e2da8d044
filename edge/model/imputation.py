"""Imputes a reading's missing signals from those that it has."""

import numpy as np

from edge.core.arrays import Floats

_CELLS_PER_SOLVE = 1 << 20


def impute(values: Floats, precision: Floats) -> Floats:
    """Each NaN becomes its expectation given the rest of its column, for a zero-mean Gaussian.

    `values` has a row per signal, and `precision` is the inverse of their covariance.
    """
    missing = np.isnan(values)
    values, counts = np.where(missing, 0.0, values), missing.sum(axis=0)
    known = precision @ values
    # Readings with equally many gaps are solved together, whichever signals they lack.
    for count in np.flatnonzero(np.bincount(counts)[1 : len(values)]) + 1:
        same_count, most = np.flatnonzero(counts == count), _CELLS_PER_SOLVE // count**2 + 1
        for start in range(0, len(same_count), most):
            readings = same_count[start : start + most, None]
            gaps = np.nonzero(missing.T[readings[:, 0]])[1].reshape(-1, count)
            matrix, rhs = precision[gaps[:, :, None], gaps[:, None]], known[gaps, readings, None]
            solved = rhs / matrix if count == 1 else np.linalg.solve(matrix, rhs)
            values[gaps, readings] = -solved[:, :, 0]
    return values
