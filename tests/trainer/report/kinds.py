"""Makes each kind of report, from small histories with long names, markup and known mistakes."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import structs

from edge.config.config import Config
from edge.core.clock import Clock, Duration
from edge.core.events import Event
from edge.model.inference import machine_model
from edge.model.tabular_features import Input
from edge.store.model_file import load
from tests.trainer.fleets import HORIZON, SETTINGS, fleet
from trainer.anomaly.train import train_normal
from trainer.commands.train import train
from trainer.fit.compare import run_current
from trainer.fit.settings import Settings
from trainer.fit.tabular_inputs import Cases

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
LONG = "Site4.Hall2.Line7.CoolingWaterPump.DriveEnd.Bearing.Vibration_RMS_Average [mm/s]"
START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
HOURLY = Settings(Duration.parse(f"{HORIZON}h"), hidden=())


class Report(NamedTuple):
    said: str
    path: Path

    @property
    def page(self):
        return self.path.read_text("utf-8")


def on_the_wall(history):
    """With a reading an hour, in Tokyo."""
    readings = history.readings
    names = [*readings.names[:-1], LONG.replace(" [mm/s]", "")]
    renamed = dict(zip(readings.names, names, strict=True))
    events = [
        structs.replace(e, machine=renamed[e.machine], time=START + 3600 * e.time)
        for e in history.events
    ]
    signals, time = (LONG, *readings.signals[1:]), START + 3600 * readings.time
    readings = replace(readings, names=names, time=time, signals=signals)
    clock = Clock(True, ZoneInfo("Asia/Tokyo"))
    return replace(history, readings=readings, events=events, clock=clock, units={LONG: "mm/s"})


def with_mistakes():
    """m00 fails with no sign, and m01 with one in its last reading. m02 looks worn for five
    horizons before it fails, and m03 for one, and then well again."""
    history, healthy = fleet(30), fleet(30, worn=False).readings.values[:, 0]
    wear, rows = history.readings.values[:, 0], [history.readings.machine == n for n in range(4)]
    sudden, late, early, false = map(np.flatnonzero, rows)
    wear[sudden], wear[late[:-1]] = healthy[sudden], healthy[late[:-1]]
    wear[early[-55:]] = healthy[early[-55:]] + 12
    wear[false[-50:-40]] = healthy[false[-50:-40]] + 15
    wear[late[-1]] += 12
    notes = {"m00": MARKUP, "m01": "shaft sheared", "m02": "slow leak"}
    events = [structs.replace(event, note=notes.get(event.machine)) for event in history.events]
    return on_the_wall(replace(history, events=events))


def counter(out):
    history = fleet()
    readings = replace(history.readings, signals=(MARKUP, "heat", "hum", "load"))
    return train(replace(history, readings=readings), replace(SETTINGS, hidden=(8,)), out)


def rows(out):
    """Row 8 is labelled a failure, and is nothing like one."""
    values = np.random.default_rng(0).normal(size=(3000, 2))
    values[7] = -3
    labels = (values.sum(axis=1) + np.random.default_rng(1).normal(size=3000) > 2.5).astype(float)
    labels[7], values = 1, values * [4e5, 10] + [2.5e6, 40]
    inputs = [Input(LONG, None, 1e6, 4e6, 2.5e6, 4e5), Input("torque", None, 0, 80, 40, 10)]
    return train(Cases(inputs, values, labels), Settings(hidden=()), out)


def normal(out):
    history = with_mistakes()
    stopped = history.readings.time % 86_400 < 3 * 3600
    history.readings.values[stopped] = 0
    return train_normal(replace(history, events=[]), Config(learn="36h"), out)


def compared(out):
    current, history = out.with_name("current.onnx"), fleet(6, seed=1)
    train(fleet(4, worn=False), replace(SETTINGS, hidden=()), current)
    serving = run_current(current, load(current, machine_model), history, Config())
    return train(history, replace(SETTINGS, hidden=()), out, serving)


def no_skill(out):
    history, rng = fleet(20, lives=4, worn=False), np.random.default_rng(0)
    events = [
        Event(e.machine, "failure", rng.uniform(1, 280), clock_epoch=0) for e in history.events[::3]
    ]
    return train(replace(history, events=events), replace(SETTINGS, hidden=()), out)


KINDS = {
    "wall time": lambda out: train(with_mistakes(), HOURLY, out),
    "counter": counter,
    "rows": rows,
    "compared": compared,
    "no skill": no_skill,
    "normal": normal,
}
