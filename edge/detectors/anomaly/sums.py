"""Adds the samples of a learning period to the sums that a normal is fitted from."""

import numpy as np

from edge.core.arrays import Floats
from edge.core.segments import Segments
from edge.detectors.anomaly import state_layout as at
from edge.detectors.anomaly.sampling import Samples, is_recent


def add_up(samples: Samples, tables: at.Tables) -> None:
    segments, signals, conditions = Segments(samples.life), tables.signals, tables.conditions
    x = _less_first(samples.values, samples.ages, segments, signals)
    c = _less_first(samples.conditions, samples.condition_ages, segments, conditions)

    parts = Segments(samples.life * at.PARTS + (samples.progress * at.PARTS).astype(np.int64))
    life, part = np.divmod(parts.keys, at.PARTS)
    tables.lives[life, at.COUNTS.start + part] += parts.ends - parts.starts + 1
    signals[life, :, at.SUMS.start + part] += _totals(x, parts)
    signals[life, :, at.SQUARES.start + part] += _totals(x * x, parts)
    conditions[life, :, at.SUMS.start + part] += _totals(c, parts)

    move = np.abs(x - segments.previous(x, signals[..., at.PREVIOUS]))
    segments.store(x, signals[..., at.PREVIOUS])
    # In the order of the notes, from TRAVEL on.
    terms = np.zeros((signals.shape[2] - at.TRAVEL, x.shape[1], len(x)))
    terms[0] = move.T
    by_slot = np.ascontiguousarray(x.T)
    for away in range(1, min(at.NEIGHBOURS + 1, len(by_slot))):
        np.multiply(by_slot[:-away], by_slot[away:], out=terms[away, :-away])
    np.multiply(c.T[:, None], by_slot, out=terms[1 + at.NEIGHBOURS :])
    life = segments.keys
    signals[life, :, at.TRAVEL :] += _totals(terms.T, segments)

    conditions[life, :, at.GRAM] += _totals(c[:, :, None] * c[:, None], segments)
    for notes, seen, extreme in (
        (conditions[..., at.LOW], c, np.minimum),
        (conditions[..., at.HIGH], c, np.maximum),
        (signals[..., at.FINENESS], (move > 0) / np.maximum(move, 1e-50), np.maximum),
    ):
        notes[life] = extreme(notes[life], _totals(seen, segments, extreme))


def _less_first(values: Floats, ages: Floats, segments: Segments, notes: Floats) -> Floats:
    """Zero before a series begins, as if it had read its first value all along. Also counts the
    samples that each covers."""
    begun = ages < np.inf
    rows, series = np.nonzero(begun & ~segments.previous(begun, notes[..., at.COVERED] > 0))
    notes[segments.key[rows], series, at.ORIGIN] = values[rows, series]
    notes[segments.keys, :, at.COVERED] += _totals(is_recent(ages).astype(float), segments)
    return (values - notes[segments.key, :, at.ORIGIN]) * begun


def _totals(terms: Floats, segments: Segments, combine: np.ufunc = np.add) -> Floats:
    return terms if len(segments.starts) == len(terms) else combine.reduceat(terms, segments.starts)
