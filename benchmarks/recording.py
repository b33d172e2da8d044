"""What the recording's cap holds, how well its thinned export trains, and how fast `import` is."""

import argparse
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from msgspec import structs

from benchmarks.cmapss_fleets import timed_fit
from benchmarks.plant import HORIZON, KIND
from benchmarks.table import Row, show
from edge.config.config import Alerts, Config, RecordingConfig, Sensors
from edge.core.events import Event
from edge.core.readings import Readings, no_readings
from edge.core.rows import Rows, join
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from forewarn.commands.history import HistorySource
from forewarn.commands.state import export, import_
from simulator.files import write_plant
from simulator.plant import Plant
from trainer.backtest.evaluate import evaluate, narrowed
from trainer.backtest.replay import engine_for
from trainer.fit.settings import Settings

HOUR, DAY, START = 3600.0, 86_400.0, 1.7e9
FLEET, SIGNALS, DAYS = 200, 10, 400
NO_DETECTORS = Config(alerts=Alerts(anomaly=False, silent=False), sensors=Sensors(enabled=False))
CONTEXT = "load,speed,ambient"
RESERVE_MB = 115  # of the default cap, for the journal and the checkpoint


@contextmanager
def gateway(folder, machines):
    """With the room that so many machines have in a fleet of 200 under the default cap."""
    room_mb = (RecordingConfig().max_size_mb - RESERVE_MB) * machines / FLEET

    class WithoutReserve(DurableEngine):
        _reserve = 0

    with open_for_gateway(folder) as db:
        db.execute("PRAGMA synchronous = OFF")
        retention = SimpleNamespace(max_size_mb=room_mb, max_age_days=DAYS)
        yield WithoutReserve(db, retention, load_pipeline(NO_DETECTORS)), room_mb


def record(durable, rows, now):
    """Straight into the recording, with two scores a row as under a model."""
    scores = dict.fromkeys(("failure_risk", "anomaly"), np.zeros(len(rows)))
    durable.recording.append(rows, scores)
    durable.recording.tick(now - HOUR)
    durable.recording.tick(now)


def capacity(folder, machines=4, step_s=16):
    """Rows come 16 times less often than at 1 Hz. That changes nothing in the thinned part, where
    they are further apart still; the part in full reaches 16 times as far back."""
    rng, names = np.random.default_rng(0), [f"m{n}" for n in range(machines)]
    signals, failures = tuple(f"s{n}" for n in range(SIGNALS)), range(50, DAYS, 90)
    with gateway(folder, machines) as (durable, room_mb):
        durable.engine.state.register(names, FLEET)
        began, longest, count = time.process_time(), 0.0, 0
        for day in range(DAYS):
            for hour in range(0, 24, 2):
                now = START + day * DAY + (hour + 2) * HOUR
                stamps = np.tile(np.arange(now - 2 * HOUR, now, step_s), machines)
                machine = np.repeat(np.arange(machines), len(stamps) // machines)
                values, count = rng.random((len(stamps), SIGNALS)), count + len(stamps)
                record(durable, Rows(machine, 0 * machine, stamps, signals, values), now)
            if day - 5 in failures:  # reported five days late
                events = [Event(name, "failure", START + (day - 5) * DAY) for name in names]
                durable.step(no_readings(), events, now)
            before = time.process_time()
            durable.save_whole(now)
            longest = max(longest, time.process_time() - before)
        cost_us = (time.process_time() - began) / count * 1e6
        spans, before = durable.recording.spans(now), time.process_time()
        stamps = join(list(durable.recording.rows_of(np.array([1]), -np.inf))).time
        reading_s = time.process_time() - before
        size_mb = durable.recording.table.used_bytes() / 1e6
    days, gaps = (stamps[1:] - START) / DAY, np.diff(stamps)
    run_up = np.any([(days > day - 2) & (days <= day) for day in failures], axis=0)
    fleet_mb = size_mb * FLEET / machines + RESERVE_MB
    held = f"{spans['all'] / DAY:.0f} days in {size_mb:.1f} MB, of {room_mb:.1f} MB of room"
    yield Row(f"{machines} machines", held, f"{DAYS} days", spans["all"] >= DAYS * DAY)
    in_full = f"{spans['full'] / step_s / HOUR:.1f} h"
    yield Row(
        "so 200 machines at 1 Hz",
        f"{fleet_mb:.0f} MB, with {in_full} in full",
        "2,000 MB",
        fleet_mb <= 2000,
    )
    for case, which in {
        "5 to 14 days old": (days > DAYS - 13) & (days < DAYS - 5),
        "older": (days < DAYS - 20) & ~run_up,
        "run-ups, reported 5 days late": run_up,
    }.items():
        yield Row(f"  {case}", f"a row every {gaps[which].mean():.0f} s", "", None)
    yield Row("recording and thinning", f"{cost_us:.2f} µs of CPU a row", "", None)
    yield Row("the most for one day's rows", f"{longest * 1e3:.0f} ms of CPU", "", None)
    yield Row("reading one machine's 400 days", f"{reading_s * 1e3:.0f} ms of CPU", "", None)


def training(folder, seed, machines=24, days=120, step_s=60):
    """The cap is cut in proportion to the days, so old rows are as far apart as in 400 days."""
    plant = Plant(machines, days, seed, step_s)
    with gateway(folder / "state", machines * days / DAYS) as (durable, _):
        durable.engine.state.register(plant.names, FLEET)
        unreported = plant.events()
        for chunk in plant.readings(int(machines * 2 * HOUR / step_s)):
            now, machine = float(chunk.time[-1]), chunk.machine
            rows = Rows(machine, 0 * machine, chunk.time, chunk.signals, chunk.values)
            record(durable, rows.by_machine(), now)
            if now % DAY < 2 * HOUR:
                due = [event for event in unreported if event.time < now - 3 * DAY]
                unreported = [event for event in unreported if event not in due]
                durable.step(no_readings(), due, now)
                durable.save_whole(now)
        durable.step(no_readings(), unreported, now)
        durable.save_whole(now)
    export(folder, folder / "state")
    source = HistorySource([folder / "readings.csv"], events=folder / "events.csv", context=CONTEXT)
    thinned, results = source.load(), {}
    unseen = whole_history(Plant(40, 120, seed + 100, step_s), thinned)
    for name, history in (("every reading", whole_history(plant, thinned)), ("thinned", thinned)):
        model = timed_fit(history, Settings(horizon=HORIZON, seed=seed))[0].model
        engine = narrowed(engine_for(model, unseen, Config()), KIND)
        results[name] = alert = evaluate(engine, unseen, KIND)["alert"]
        figure = f"precision {alert['precision']:.3f}, recall {alert['recall']:.3f}"
        figure += f", {alert['true'] + alert['early'] + alert['missed']} failures"
        near = all(alert[k] >= results["every reading"][k] - 0.05 for k in ("precision", "recall"))
        verdict = ("within 5 points", near) if name == "thinned" else ("", None)
        yield Row(f"trained on {name}, {len(history.readings):,} rows", figure, *verdict)


def whole_history(plant, like):
    """Straight from the simulator, as millions of rows are slow to pass through files."""
    rows = join(
        [Rows(c.machine, 0 * c.machine, c.time, c.signals, c.values) for c in plant.readings()]
    )
    rows = rows.by_machine()
    readings = Readings(plant.names, rows.machine, rows.time, rows.signals, rows.values)
    events = [structs.replace(event, clock_epoch=0) for event in plant.events()]
    return replace(like, readings=readings, clock_epochs=rows.clock_epoch, events=events)


def importing(folder):
    plant = Plant(machines=200, days=50)
    rows, _ = write_plant(plant, folder)
    began = time.perf_counter()
    source = HistorySource([folder / "readings.csv"], events=folder / "events.csv")
    import_.__wrapped__(source, folder / "state")
    rate = rows / (time.perf_counter() - began)
    yield Row(f"import of {rows:,} rows", f"{rate:,.0f} rows/s", "200,000", rate >= 200_000)
    with open_for_gateway(folder / "state") as db:
        durable = DurableEngine(db, RecordingConfig())
        *_, last = Plant(machines=200, days=50.01).readings(200)
        live = Readings(last.names, last.machine, last.time, last.signals, last.values)
        step = durable.step(live, [], float(last.time[0]))
    scored = int(np.isfinite(step.scores("anomaly")[:, 0]).sum())
    yield Row("first live readings with an anomaly score", f"{scored} of {len(live)}", "", None)


if __name__ == "__main__":
    parts = {"capacity": capacity, "training": training, "import": importing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=1, help="of the plant that is trained on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        seed = [options.seed] if options.part == "training" else []
        show(parts[options.part](Path(name), *seed))
