"""Run-to-failure data as histories, and training and scoring them as the commands do."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from edge.config.config import Config
from edge.core.clock import Clock
from edge.core.events import Event
from edge.core.readings import Readings
from edge.model.manifest import Columns
from trainer.backtest.replay import engine_for
from trainer.backtest.score import scores_of
from trainer.fit.timeseries import fit_series
from trainer.history.history import History


def fleet(units, signals, context=()):
    """Each unit is an array: its counter, then the signals. It fails at its last row."""
    names = [f"unit-{number:05}" for number in range(len(units))]
    machine = np.repeat(np.arange(len(units)), [len(unit) for unit in units])
    rows = np.vstack(units)
    readings = Readings(names, machine, rows[:, 0], tuple(signals), rows[:, 1:])
    events = [
        Event(name, "failure", float(unit[-1, 0]), clock_epoch=0)
        for name, unit in zip(names, units, strict=True)
    ]
    columns = Columns("unit", "cycle", tuple(context))
    return History(readings, np.zeros_like(machine), events, Clock(wall=False), columns)


def timed_fit(history, settings):
    started = time.perf_counter()
    with threadpool_limits(1):
        fit = fit_series(history, settings)
    return fit, time.perf_counter() - started


def scored(model, history):
    return scores_of(engine_for(model, history, Config()), history)


def show(runs):
    """Each figure's mean and standard deviation over the runs."""
    for name in runs[0]:
        values = np.array([run[name] for run in runs], float)
        each = ", ".join(f"{value:.3f}" for value in values)
        print(f"  {name:<44}{values.mean():8.3f} ± {values.std():.3f}   ({each})", flush=True)
