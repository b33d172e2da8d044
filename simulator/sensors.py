"""What a pump's or motor's sensors read: the physics, then noise, rounding and dropouts.

Arrays are moments by machines.
"""

from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats
from simulator.faults import LifeTable, decoupling, fault_factors, is_pump
from simulator.rng import CounterRng
from simulator.schedule import DAY_S, HOUR_S, demand, heating

_DENSITY_SPREAD = 0.035  # of what the pumps move; no sensor measures it
_FLOOR_VIBRATION_MM_S = 0.08  # from neighbouring machines
_CASING_DELAY_S = 0.6 * HOUR_S  # how far a casing's temperature lags the air's
_LOST_VALUE_CHANCE = 0.002
_LOST_ROW_CHANCE = 0.003
_OUTAGE_CHANCE = 0.001  # that a machine's network is down for a given hour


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


def true_state(
    rng: CounterRng, weather: CounterRng, life: LifeTable, time_s: Floats
) -> dict[str, Floats]:
    """What perfect sensors would read."""
    pump = is_pump(life.machine)
    # A fault gets no worse, and no heat is made, once the machine is out of service.
    in_service_s = np.minimum(time_s, life.stop_s)
    progress = life.progress(in_service_s)
    factors = fault_factors(life.mode, progress, life.size)

    load = demand(rng, time_s) * (time_s <= life.stop_s)
    load *= 1 + 0.015 * rng.smooth_noise("load", time_s, HOUR_S / 2)
    running = load > 0
    # Pumps have variable-speed drives. Motors run off the mains, and slip a little under load.
    speed_ratio = running * np.where(pump, 0.6 + 0.4 * load, 1 - 0.02 * load)
    top_rpm = np.where(pump, rng.between(2900, 2980, "top speed"), 1500)

    heat = _heat(rng, life, time_s, in_service_s)
    rise_c = rng.between(32, 48, "rise") * (1 + 0.02 * rng.smooth_noise("airflow", time_s, DAY_S))
    offset_c = rng.between(-2, 2, "spot in the hall")

    pressure_factor, current_factor = _process(rng, pump, time_s, decoupling(life.mode, progress))
    head_bar = rng.between(5, 9, "head") * speed_ratio**2
    # Warm oil is thin.
    oil_bar = rng.between(2.8, 3.8, "oil pressure") * speed_ratio * (1 - 0.12 * heat)
    current_a = rng.between(25, 70, "rated current") * running * (0.3 + 0.7 * load)

    vibration = rng.between(1.4, 2.8, "vibration") * speed_ratio * (0.8 + 0.2 * load)
    vibration *= rng.between(0.95, 1.05, "alignment", life.number)  # no two rebuilds are alike
    vibration *= 1 + 0.04 * rng.smooth_noise("roughness", time_s, DAY_S / 2)

    casing_c = _ambient_c(weather, time_s - _CASING_DELAY_S) + offset_c
    return {
        "temperature": casing_c + rise_c * heat * factors["temperature"],
        "vibration": _FLOOR_VIBRATION_MM_S + vibration * factors["vibration"],
        "current": current_a * current_factor * factors["current"],
        "pressure": np.where(pump, head_bar, oil_bar) * pressure_factor * factors["pressure"],
        "speed": top_rpm * speed_ratio,
        "load": 100 * load,
        "ambient": _ambient_c(weather, time_s) + offset_c,
    }


def measure(rng: CounterRng, truth: dict[str, Floats], time_s: Floats) -> Floats:
    """Values by moment, machine and signal. NaN where one was lost."""
    columns = []
    for name, sensor in SENSORS.items():
        spread = sensor.noise + sensor.noise_share * truth[name]
        value = truth[name] + spread * rng.normal(f"{name} noise", time_s)
        value[rng.uniform(f"{name} lost", time_s) < _LOST_VALUE_CHANCE] = np.nan
        columns.append(value.round(sensor.decimals))
    return np.stack(columns, axis=-1)


def delivered(rng: CounterRng, time_s: Floats) -> Flags:
    """Which readings arrive, by moment and machine."""
    online = rng.uniform("outage", time_s // HOUR_S) >= _OUTAGE_CHANCE
    return online & (rng.uniform("row lost", time_s) >= _LOST_ROW_CHANCE)


def _ambient_c(weather: CounterRng, time_s: Floats) -> Floats:
    daily = np.cos(2 * np.pi * (time_s - 15 * HOUR_S) / DAY_S)
    air: Floats = 21 + 4 * daily + 2.5 * weather.smooth_noise("weather", time_s, 3 * DAY_S)
    return air


def _heat(rng: CounterRng, life: LifeTable, time_s: Floats, in_service_s: Floats) -> Floats:
    lag_s = HOUR_S * rng.between(0.4, 0.75, "thermal lag")
    warmed_since_repair = -np.expm1((life.start_s - in_service_s) / lag_s)
    left_since_stop = np.exp((in_service_s - time_s) / lag_s)
    heat: Floats = heating(rng, in_service_s, lag_s) * warmed_since_repair * left_since_stop
    return heat


def _process(
    rng: CounterRng, pump: Flags, time_s: Floats, decoupled: Floats
) -> tuple[Floats, Floats]:
    """The factors that the process puts on pressure and on current.

    A denser product raises both. A valve that sticks, now too open and now too shut, slides the
    pump along its curve instead, so one rises as the other falls. The second motion replaces the
    first at equal variance: neither signal alone changes its mean or spread.
    """
    density = rng.smooth_noise("density", time_s, 8 * HOUR_S)
    valve = np.tanh(5 * rng.smooth_noise("valve", time_s, 6 * HOUR_S)) / 0.92  # unit variance
    together, apart = np.sqrt(1 - decoupled**2) * density, decoupled * valve
    # A motor's current sees a little of the process, and its oil none.
    pressure_factor = 1 + _DENSITY_SPREAD * pump * (together + apart)
    current_factor = 1 + _DENSITY_SPREAD * np.where(pump, 1, 0.3) * (together - apart)
    return pressure_factor, current_factor
