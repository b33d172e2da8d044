"""Small fleets whose answers are known: `wear` rises before each failure, and nothing else does."""

import csv

import numpy as np

from edge.config.config import Config
from edge.core.clock import Clock, Duration
from edge.core.events import Event
from edge.core.readings import Readings
from edge.model.manifest import Columns
from trainer.backtest.replay import engine_for
from trainer.backtest.score import scores_of
from trainer.fit.settings import Settings
from trainer.history.history import History

HORIZON = 10
SIGNALS = ("wear", "heat", "hum", "load")
SETTINGS = Settings(Duration(HORIZON, wall=False))


def life(length, rng, worn=True):
    """`wear` reads 20 + load / 5 in health, and `heat` follows the load too."""
    load, noise = rng.uniform(40, 100, length), rng.normal(size=(3, length))
    damage = 12 * np.exp(-np.arange(length)[::-1] / HORIZON) * worn
    wear, heat = 20 + load / 5 + damage + 0.3 * noise[0], 30 + load / 2 + noise[1]
    return np.column_stack([wear, heat, noise[2], load])


def fleet(machines=12, lives=1, seed=0, worn=True, kind="failure", **fields):
    rng, names = np.random.default_rng(seed), [f"m{number:02}" for number in range(machines)]
    lengths = rng.integers(70, 130, (machines, lives))
    values = np.vstack([life(length, rng, worn) for length in lengths.ravel()])
    machine = np.repeat(np.arange(machines), lengths.sum(axis=1))
    time = np.concatenate([np.arange(1.0, total + 1) for total in lengths.sum(axis=1)])
    events = [
        Event(name, kind, float(end), clock_epoch=0, **fields)
        for name, ends in zip(names, lengths.cumsum(axis=1), strict=True)
        for end in ends
    ]
    readings, columns = (
        Readings(names, machine, time, SIGNALS, values),
        Columns("machine", "time", ("load",)),
    )
    return History(readings, np.zeros_like(machine), events, Clock(False), columns, {"wear": "mm"})


def time_left(history):
    """For a fleet with one life to each machine."""
    ends = np.array([event.time for event in history.events])
    return ends[history.readings.machine] - history.readings.time


def scored(model, history):
    return scores_of(engine_for(model, history, Config()), history)


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_history(path, history):
    readings = history.readings
    rows = zip(readings.machine, readings.time.astype(int), readings.values.tolist(), strict=True)
    cells = [(readings.names[machine], time, *values) for machine, time, values in rows]
    return write_csv(path, ("machine", "time", *readings.signals), cells)
