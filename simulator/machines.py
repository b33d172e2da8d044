"""The true state of pumps and motors, as a function of time. Arrays are moments by machines."""

import numpy as np

from edge.core.arrays import Flags, Floats
from simulator.dice import Dice
from simulator.faults import damage, decoupling
from simulator.lives import Lives, is_pump
from simulator.schedule import DAY_S, HOUR_S, demand, heating

_DENSITY_SPREAD = 0.035  # of what the pumps move; no sensor measures it
_FLOOR_VIBRATION_MM_S = 0.08  # from the neighbours
_CASING_DELAY_S = 0.6 * HOUR_S  # by which a casing trails the air


def true_state(dice: Dice, weather: Dice, life: Lives, time_s: Floats) -> dict[str, Floats]:
    """What perfect sensors would read."""
    pump = is_pump(life.machine)
    # A fault gets no worse, and no heat is made, once the machine is out of service.
    served_s = np.minimum(time_s, life.stop_s)
    progress = life.progress(served_s)
    harm = damage(life.mode, progress, life.size)

    load = demand(dice, time_s) * (time_s <= life.stop_s)
    load *= 1 + 0.015 * dice.wander("load", time_s, HOUR_S / 2)
    running = load > 0
    # Pumps have variable-speed drives. Motors run off the mains, and slip a little under load.
    pace = running * np.where(pump, 0.6 + 0.4 * load, 1 - 0.02 * load)
    top_rpm = np.where(pump, dice.between(2900, 2980, "top speed"), 1500)

    heat = _heat(dice, life, time_s, served_s)
    rise_c = dice.between(32, 48, "rise") * (1 + 0.02 * dice.wander("airflow", time_s, DAY_S))
    spot_c = dice.between(-2, 2, "spot in the hall")

    on_pressure, on_current = _process(dice, pump, time_s, decoupling(life.mode, progress))
    head_bar = dice.between(5, 9, "head") * pace**2
    oil_bar = dice.between(2.8, 3.8, "oil pressure") * pace * (1 - 0.12 * heat)  # warm oil is thin
    current_a = dice.between(25, 70, "rated current") * running * (0.3 + 0.7 * load)

    vibration = dice.between(1.4, 2.8, "vibration") * pace * (0.8 + 0.2 * load)
    vibration *= dice.between(0.95, 1.05, "alignment", life.number)  # no two rebuilds are alike
    vibration *= 1 + 0.04 * dice.wander("roughness", time_s, DAY_S / 2)

    casing_c = _hall_c(weather, time_s - _CASING_DELAY_S) + spot_c
    return {
        "temperature": casing_c + rise_c * heat * harm["temperature"],
        "vibration": _FLOOR_VIBRATION_MM_S + vibration * harm["vibration"],
        "current": current_a * on_current * harm["current"],
        "pressure": np.where(pump, head_bar, oil_bar) * on_pressure * harm["pressure"],
        "speed": top_rpm * pace,
        "load": 100 * load,
        "ambient": _hall_c(weather, time_s) + spot_c,
    }


def _hall_c(weather: Dice, time_s: Floats) -> Floats:
    daily = np.cos(2 * np.pi * (time_s - 15 * HOUR_S) / DAY_S)
    air: Floats = 21 + 4 * daily + 2.5 * weather.wander("weather", time_s, 3 * DAY_S)
    return air


def _heat(dice: Dice, life: Lives, time_s: Floats, served_s: Floats) -> Floats:
    lag_s = HOUR_S * dice.between(0.4, 0.75, "thermal lag")
    warmed_since_repair = -np.expm1((life.born_s - served_s) / lag_s)
    left_since_stop = np.exp((served_s - time_s) / lag_s)
    heat: Floats = heating(dice, served_s, lag_s) * warmed_since_repair * left_since_stop
    return heat


def _process(dice: Dice, pump: Flags, time_s: Floats, parted: Floats) -> tuple[Floats, Floats]:
    """The factors that the process puts on pressure and on current.

    A denser product raises both. A valve that sticks, now too open and now too shut, slides the
    pump along its curve instead, so one rises as the other falls. The second motion replaces the
    first at equal variance: neither signal alone changes its mean or spread.
    """
    density = dice.wander("density", time_s, 8 * HOUR_S)
    valve = np.tanh(5 * dice.wander("valve", time_s, 6 * HOUR_S)) / 0.92  # unit variance
    together, apart = np.sqrt(1 - parted**2) * density, parted * valve
    # A motor's current sees a little of the process, and its oil none.
    on_pressure = 1 + _DENSITY_SPREAD * pump * (together + apart)
    on_current = 1 + _DENSITY_SPREAD * np.where(pump, 1, 0.3) * (together - apart)
    return on_pressure, on_current
