"""Sets samples against their normal. A signal's level is a running average of how far out it is:
0 at its normal, RAISE_AT at the edge of its band, and towards 1 far beyond."""

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.segments import Segments
from edge.detectors.anomaly import state_layout as at
from edge.detectors.anomaly.sampling import Samples, is_recent

RAISE_AT, CLEAR_AT = 0.25, 0.1875
_SMOOTHING = 1 / 15  # of the learning period
_MOST_WEIGHT = 0.1  # of one value, where they are few: no lone one, however wild, raises an alert
_CURRENT = _MOST_WEIGHT * _SMOOTHING  # nor does one that is held, which counts for this long
_MOST_SHIFT, _MOST_SPREAD = 1.5, 3.0
_LEVERAGE = 0.05  # a fitted line is least sure far from the usual conditions
_FURTHEST = 2.0  # in half ranges from the middle of what was seen; nothing is judged beyond
_PAIR_SLACK = 0.05  # variance allowed between two signals, however closely they agreed
_USUAL_SIZE = 0.8  # of a standard normal value
_NEARLY_ZERO = 0.05
_COLD = 1 / 30  # of the learning period, after a stop that was only guessed


def judge(samples: Samples, tables: at.Tables, guess_stops: bool) -> tuple[Floats, Floats]:
    """Each sample's score, and what is SHOWN of each of its signals."""
    segments, life, notes = Segments(samples.life), samples.life, tables.signals
    mean, scatter, width, partner, correlation = np.moveaxis(notes[life, :, at.FITTED], 2, 0).copy()
    offset, excess, doubt, beyond = _conditions(samples, tables.conditions[life])
    slopes = notes[life, :, at.SLOPES]
    expected = mean + np.einsum("isc,ic->is", slopes, offset)

    usable = is_recent(samples.ages) & (scatter > 0)
    judged = beyond <= _FURTHEST
    if guess_stops:
        still, stored = _stands_still(samples.values, mean, scatter, usable), tables.lives
        usual = np.abs(tables.conditions[life, :, at.USUAL])
        still |= ~judged & (np.abs(samples.conditions) < _NEARLY_ZERO * usual).any(axis=1)
        warm_at = segments.latest(still, samples.clock + _COLD, stored[:, at.WARM_AT], 0)
        segments.store(warm_at, stored[:, at.WARM_AT])
        judged &= samples.clock > warm_at
    strange = np.clip(beyond, 1, _FURTHEST) ** 2
    current = usable & (samples.ages < _CURRENT)
    trust = current * (judged / strange)[:, None]

    unit = np.where(usable, scatter, np.inf)
    off = (samples.values - expected) / unit
    # Beyond the conditions that were seen, the truth may bend away from the line by as much again.
    band = np.einsum("isc,ic->is", np.abs(slopes), excess) / unit
    band += np.maximum(width, 1) * (doubt * strange)[:, None]  # a later slot holds zeros
    shift, spread = _settle(off, band, trust * samples.step[:, None], segments, notes)
    off, band = off - shift, band * spread

    # Two signals may each stay in their band, and yet stop moving together.
    other = (partner + np.arange(0, off.size, off.shape[1])[:, None]).astype(np.int64)
    implied = correlation * off.take(other)
    apart = (off - implied) ** 2 / (1 + _PAIR_SLACK - correlation**2)
    apart *= (current.take(other) & (correlation != 0)) / np.maximum(band, band.take(other)) ** 2
    alone = (off / band) ** 2
    out = np.maximum(alone, apart)

    weight = trust * np.minimum(samples.step / _SMOOTHING, _MOST_WEIGHT)[:, None]
    level = _average(out / (out + 1 / RAISE_AT - 1), weight, segments, notes[..., at.LEVEL])
    paired = (apart > alone) & (alone < 1)
    expected += scatter * (shift + paired * implied)
    shown = np.stack([level, samples.values, expected, np.where(paired, partner, -1)], axis=2)
    segments.store(shown, notes[..., at.SHOWN])
    return _score(level, usable, judged, samples, segments, tables.lives), shown


def _conditions(samples: Samples, notes: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """How far each is from the usual, and outside its learned range; how much less sure that makes
    the normal; and how far the strangest is from the middle of its range, in half ranges."""
    conditions = samples.conditions
    offset = conditions - notes[..., at.USUAL]
    distance = np.einsum("ic,icd,id->i", offset, notes[..., at.PRECISION], offset)
    from_middle = np.abs(conditions - notes[..., at.MIDDLE])
    beyond = from_middle * notes[..., at.PER_REACH]
    excess = from_middle * (1 - 1 / np.maximum(beyond, 1))
    beyond[(samples.condition_ages >= _CURRENT) & (notes[..., at.NEEDED] > 0)] = np.inf
    return offset, excess, np.sqrt(1 + _LEVERAGE * np.abs(distance)), beyond.max(axis=1)


def _stands_still(values: Floats, mean: Floats, scatter: Floats, usable: Flags) -> Flags:
    """Several signals that are never near zero, all there at once."""
    size = np.abs(mean)
    dead = (usable & (np.abs(values) < _NEARLY_ZERO * size) & (size > scatter)).sum(axis=1)
    return np.asarray((dead > 1) & (3 * dead > usable.sum(axis=1)))


def _settle(
    off: Floats, band: Floats, weight: Floats, segments: Segments, notes: Floats
) -> tuple[Floats, Floats]:
    """One period gives a rough normal, so readings inside the band go on refining it. They can
    shift it and spread its band only so far, and a fault outgrows that."""
    inside = np.abs(off) < band
    shift = _average(
        inside * off.clip(-_MOST_SHIFT, _MOST_SHIFT), weight, segments, notes[..., at.SHIFT]
    )
    size = np.abs(off - shift)
    excess = (size < band) * (np.minimum(size / _USUAL_SIZE, _MOST_SPREAD) - 1)
    return shift, 1 + np.maximum(_average(excess, weight, segments, notes[..., at.SPREAD]), 0)


def _average(terms: Floats, weight: Floats, segments: Segments, stored: Floats) -> Floats:
    return segments.accumulate(1 - weight, weight * terms, stored)


def _score(
    level: Floats, usable: Flags, judged: Flags, samples: Samples, segments: Segments, lives: Floats
) -> Floats:
    score = np.where(usable, level, -1).max(axis=1)
    last_judged = segments.latest(judged, samples.clock, lives[:, at.JUDGED], 0)
    segments.store(last_judged, lives[:, at.JUDGED])
    # A signal that went missing while it was out has not come back to normal.
    unheard = (score < RAISE_AT) & (~usable & (level >= RAISE_AT)).any(axis=1)
    stale = (last_judged == 0) | ~is_recent(samples.clock - last_judged)
    return np.where((score < 0) | unheard | stale, np.nan, score)
