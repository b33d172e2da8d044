from dataclasses import replace

import numpy as np
import pytest

from edge.clock import Duration
from edge.lives import Ending
from trainer.fit.alerts import MONTH_S, Grader
from trainer.fit.lives import Life
from trainer.fit.settings import Settings

DAY = 86_400.0


def tuned(**choices):
    """Five failures are announced loudly and five faintly, and each life has two faint scares."""
    time = np.arange(1, 721) * MONTH_S / 720
    lives = [Life(n, time, time, Ending(time[-1], time[-1], True), []) for n in range(10)]
    risk = np.full((10, 720), 0.001, np.float32)
    risk[:, 100:110] = risk[:, 300:310] = risk[:, -20:] = 0.2
    risk[:5, -20:] = 0.9
    settings = replace(Settings(Duration(DAY, True)), **choices)
    counts = Grader(lives, DAY, settings).tune(risk.ravel(), 0.01).counts
    return counts["true"], counts["false"]


@pytest.mark.parametrize(
    ("choices", "caught_and_false"),
    [
        ({}, (10, 20)),
        ({"miss_cost": 2}, (5, 0)),
        ({"false_alerts_per_month": 2.1}, (10, 20)),
        ({"false_alerts_per_month": 1.9}, (5, 0)),
    ],
)
def test_the_threshold_follows_the_costs(choices, caught_and_false):
    assert tuned(**choices) == caught_and_false
