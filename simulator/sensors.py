"""What the instruments make of the truth: noise, resolution and dropouts."""

from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats
from simulator.dice import Dice
from simulator.schedule import HOUR_S

_LOST_VALUE_CHANCE = 0.002
_LOST_ROW_CHANCE = 0.003
_OUTAGE_CHANCE = 0.001  # that a machine's link is down for a given hour


@dataclass(frozen=True, slots=True)
class Sensor:
    unit: str
    decimals: int
    noise: float = 0.0  # standard deviation, in the unit
    noise_share: float = 0.0  # the same as a share of the value, so a stopped machine reads 0


SENSORS = {
    "temperature": Sensor("°C", 1, noise=0.3),
    "vibration": Sensor("mm/s", 2, noise_share=0.05),
    "current": Sensor("A", 1, noise_share=0.006),
    "pressure": Sensor("bar", 2, noise_share=0.006),
    "speed": Sensor("rpm", 0, noise_share=0.001),
    "load": Sensor("%", 1, noise_share=0.005),
    "ambient": Sensor("°C", 1, noise=0.15),
}


def measure(dice: Dice, truth: dict[str, Floats], time_s: Floats) -> Floats:
    """Values by moment, machine and signal. NaN where one was lost."""
    columns = []
    for name, sensor in SENSORS.items():
        spread = sensor.noise + sensor.noise_share * truth[name]
        value = truth[name] + spread * dice.normal(f"{name} noise", time_s)
        value[dice.uniform(f"{name} lost", time_s) < _LOST_VALUE_CHANCE] = np.nan
        columns.append(value.round(sensor.decimals))
    return np.stack(columns, axis=-1)


def delivered(dice: Dice, time_s: Floats) -> Flags:
    """Which readings arrive, by moment and machine."""
    linked = dice.uniform("outage", time_s // HOUR_S) >= _OUTAGE_CHANCE
    return linked & (dice.uniform("row lost", time_s) >= _LOST_ROW_CHANCE)
