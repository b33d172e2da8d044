"""The sensor check against the same rules, applied to one value at a time."""

import numpy as np
import pytest

from edge.core.events import Event
from tests.edge.detectors.plant import Plant, in_cuts

ROWS, REPAIRED = 700, 450


class Signal:
    def __init__(self):
        self.last = self.step = self.held = self.absent = self.sent = self.stopped = 0
        self.wiggles = self.changes = self.pauses = self.travel = self.crossings = 0
        self.holds, self.gaps = [0, 0], [0, 0]

    def take(self, value, weight):
        self.before, self.earlier, self.was_held = self.last, self.step, self.held
        if np.isnan(value):
            self.absent += 1
            return
        if self.sent and self.absent > 3:
            self.gaps.append(self.absent)
        self.sent, self.absent, self.last = self.sent + 1, 0, value
        before, step = self.before, value - self.before
        self.step, self.held = (step, 0) if step else (self.step, self.held + 1)
        if step and value == 0:
            self.stopped = False
        if weight:
            bound = min(abs(value), abs(before))
            self.wiggles += step * self.earlier < 0 and step != -self.earlier and bound > 0
            self.changes += weight * (step != 0)
            self.pauses += weight * (self.held == 1)
            self.travel += weight * min(abs(step), bound)
            crossed = any(min(value, before) < end < max(value, before) for end in (0, 100))
            left_zero = before == 0 and step != 0 and self.was_held <= 3 and self.sent > 1
            self.crossings += weight * (crossed or left_zero)

    def jumped(self, step):
        return abs(step) * self.changes > 3 * self.travel

    def centred(self):
        return self.crossings > 0.15 * self.changes

    def new_zero(self):
        return self.last == 0 and self.held <= 3 and self.step != 0

    def fell(self):
        plunged = 4 * abs(self.last) < abs(self.before) != 1 and self.jumped(
            self.last - self.before
        )
        return (plunged or (self.new_zero() and self.travel > 0)) and not self.centred()

    def rests(self, value, step, stands):
        gently = not self.jumped(step) or abs(step) <= 0.1 * value
        if value in (0, 100) and gently and not self.centred():
            return True
        if value == 0:
            return self.stopped
        return stands and (not self.jumped(value) or abs(value) < abs(step))

    def broken(self, rows, stands):
        if self.last == -9999:
            return True
        busy = self.sent >= 0.7 * (rows - self.absent - max(self.gaps))
        period = (rows - self.absent) / max(self.sent, 1)
        if self.sent >= 8 and self.absent >= too_long(12, busy, period, self.gaps):
            return True
        if self.wiggles < 8 or self.rests(self.last, self.step, stands):
            return False
        busy, second = self.pauses <= (1 - 0.7) * self.changes, sorted(self.holds)[-2]
        far = abs(self.step) >= max(abs(self.last), abs(self.last - self.step)) / 2
        if busy and far and self.jumped(self.step):
            never_zero = self.changes >= 50 and self.crossings <= 1 + self.changes / 1000
            if self.last == 0 and second < 10 and never_zero:
                return True
            if self.held >= 3 + max(2 * second, 20 * self.pauses // self.changes):
                return True
        return self.held >= too_long(20, busy, (self.sent - self.held) / self.changes, self.holds)

    def doubted(self, stands):
        odd = self.held >= 3 and self.pauses <= 0.02 * self.changes and not self.jumped(self.step)
        return odd and self.wiggles >= 8 and not self.rests(self.last, self.step, stands)


def too_long(least, busy, period, pauses):
    second, longest = sorted(pauses)[-2:]
    if busy:
        return max(least, 6 * second)
    spread = (second + 1) / max(period, 1)
    erratic = max(spread ** (2 if period > 4 else 1) / 2, 1)
    return max(8 * least, 2 * longest, 10 * (second + 1) * erratic)


def by_hand(life):
    signals = [Signal() for _ in life[0]]
    for rows, values in enumerate(life.tolist(), 1):
        weight = min(max(rows / 128, 1), 32)
        sampled = rows * ((5**0.5 - 1) / 2) % 1 * weight < 1
        for signal, value in zip(signals, values, strict=True):
            signal.take(value, weight * sampled)
        for signal in signals:
            if signal.new_zero() and any(s.fell() for s in signals if s is not signal):
                signal.stopped = True
        stood = any(s.before == 0 and s.stopped for s in signals)
        for s in signals:
            if s.last != s.before and s.was_held > 3 and not s.rests(s.before, s.earlier, stood):
                s.holds.append(s.was_held)
        stands = any(s.last == 0 and s.stopped for s in signals)
        yield [(signal.broken(rows, stands), signal.doubted(stands)) for signal in signals]


def troubled(rng):
    values = rng.normal([60, 3, 0, 20, 95], [1, 0.2, 1, 0.6, 4], (ROWS, 5)).round(1)
    values[:, 3], values[:, 4] = values[:, 3].round(), np.minimum(values[:, 4], 100)
    for _ in range(12):
        start, signal = rng.integers(1, ROWS), rng.integers(5)
        span = slice(start, start + rng.choice([1, 3, 8, 30, 120]))
        values[span, signal] = rng.choice([np.nan, 0, -9999, 850, values[start - 1, signal]])
        if rng.random() < 0.2:
            values[span, :2] = 0, rng.choice([0, 0.08])
    values[rng.random(values.shape) < 0.02] = np.nan
    return values


@pytest.mark.parametrize("seed", range(6))
def test_any_batches_give_what_one_value_at_a_time_does(seed):
    rng, plant = np.random.default_rng(seed), Plant()
    values = np.array([troubled(rng) for _ in range(4)])
    repair = Event("m0", "repair", plant.start + (REPAIRED - 0.5) * plant.interval)
    scores = in_cuts(plant, "sensor", tuple("abcde"), values, rng, [repair])

    lives = values[0, :REPAIRED], values[0, REPAIRED:], *values[1:]
    found = np.array([row for life in lives for row in by_hand(life)]).reshape(*values.shape, 2)
    broken, hidden = found[..., 0], found.any(axis=-1)
    assert 0.1 < scores.mean() < 0.9
    np.testing.assert_array_equal(scores, broken.any(axis=2))
    order = np.argsort(np.concatenate([r.machine for r in plant.witness.shown]), kind="stable")
    shown = np.column_stack([plant.shown(name) for name in "abcde"])[order]
    np.testing.assert_array_equal(shown.reshape(values.shape), np.where(hidden, np.nan, values))
