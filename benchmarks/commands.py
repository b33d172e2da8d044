"""The commands other than the gateway, each as a process: wall time with start-up, and peak memory.

The input is the simulated plant. Each command also runs on a tenth of it, with a tenth of the
machines.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.table import Row, show
from edge.config.config import Config
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from simulator.plant import Plant
from tests.rig.broker import Mosquitto
from tests.rig.programs import command

LIMIT_MB = 2000
MOST_GROWTH = 12
TRAINED, SCORED, REPLAYED = 10_000_000, 2_000_000, 200_000  # rows
PER_DAY = 143  # readings of a machine, less dropouts
FEWEST_DAYS = 30  # to have failures to train on


class Cost(NamedTuple):
    seconds: float
    mb: float


class Past(NamedTuple):
    plant: Plant
    folder: Path
    rows: int
    cost: Cost  # of simulating it

    @property
    def readings(self):
        return self.folder / "readings.csv"

    @property
    def labelled(self):
        return self.readings, "--events", self.folder / "events.csv"


def run(*arguments):
    began = time.monotonic()
    with subprocess.Popen(
        command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        notes = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, notes
    return Cost(time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6)


def rows_in(path):
    with path.open("rb") as file:
        return sum(piece.count(b"\n") for piece in iter(lambda: file.read(1 << 20), b"")) - 1


def simulated(folder, rows, machines, fewest_days=0):
    """A history of about a tenth of these rows, and one of them all."""
    days, pasts = max(rows / machines / PER_DAY, fewest_days), []
    for count in (machines // 10, machines):
        out = folder / f"{count}-machines"
        cost = run("simulate", "--out", out, "--machines", count, "--days", days)
        pasts.append(Past(Plant(count, days), out, rows_in(out / "readings.csv"), cost))
    return pasts


def recorded(past, model):
    """The state folder of a gateway that has been sent this history."""
    state, config, now = past.folder / "state", Config(model=model), time.time()
    with open_for_gateway(state) as db:
        durable = DurableEngine(db, config.recording, load_pipeline(config))
        events = past.plant.events()
        for readings in past.plant.readings():
            durable.step(readings, events, now)
            durable.commit(now)
            events = []
        durable.commit(now, checkpoint=True)
    return state


def growth(name, pasts, costs):
    (few, many), (short, long) = (past.rows for past in pasts), (cost.seconds for cost in costs)
    figure = f"{long / short:.1f} times the time ({short:.1f} s, then {long:.1f} s)"
    case = f"`{name}`, from {few:,} rows to {many:,}"
    return Row(case, figure, f"at most {MOST_GROWTH} times", long <= MOST_GROWTH * short)


def rate(name, pasts, costs, target=None):
    rows = pasts[-1].rows
    found = rows / costs[-1].seconds
    aim, met = (f"{target:,} rows/s", found >= target) if target else ("", None)
    yield Row(f"`{name}`, {rows:,} rows", f"{found:,.0f} rows/s", aim, met)
    yield growth(name, pasts, costs)


def train(past):
    options = "--horizon", "24h", "--context", "load,speed,ambient"
    return run("train", *past.labelled, *options, "--out", past.folder / "model.onnx")


def train_fd001(folder, data):
    columns = "--machine", 1, "--time", 2, "--context", "3,4,5"
    labels = "--run-to-failure", "--horizon", 30, "--max-life", 125
    history = data / "cmapss/train_FD001.txt.gz"
    seconds, _ = run("train", history, *columns, *labels, "--out", folder / "fd001.onnx")
    return Row("`train`, FD001", f"{seconds:.1f} s", "30 s", seconds <= 30)


def measure(folder: Path, data: Path | None, scale: float) -> Iterator[Row]:
    seconds = statistics.median(run("--help").seconds for _ in range(5))
    yield Row("`forewarn --help`", f"{seconds:.2f} s", "0.3 s", seconds <= 0.3)

    pasts = simulated(folder / "trained", scale * TRAINED, 400, FEWEST_DAYS)
    yield from rate("simulate --out", pasts, [past.cost for past in pasts], 500_000)
    if data:
        yield train_fd001(folder, data)
    costs = list(map(train, pasts))
    (seconds, mb), rows = costs[-1], pasts[-1].rows
    met = seconds <= 300 and mb <= LIMIT_MB if rows >= TRAINED else None
    figure = f"{seconds:.0f} s and {mb:,.0f} MB"
    yield Row(f"`train`, {rows:,} rows", figure, "10M rows in 5 minutes and 2 GB", met)
    yield growth("train", pasts, costs)
    model = pasts[0].folder / "model.onnx"

    pasts = simulated(folder / "scored", scale * SCORED, 100)
    for name, arguments in {
        "inspect": lambda past: [past.readings],
        "score": lambda past: [model, past.readings, "--out", past.folder / "scores.csv"],
        "evaluate": lambda past: [model, *past.labelled],
        "export": lambda past: ["--state", recorded(past, model), "--out", past.folder / "export"],
    }.items():
        yield from rate(name, pasts, [run(name, *arguments(past)) for past in pasts], 200_000)
    assert rows_in(pasts[-1].folder / "export/readings.csv") == pasts[-1].rows

    pasts = simulated(folder / "replayed", scale * REPLAYED, 100)
    with Mosquitto(folder) as broker:
        costs = [run("replay", *past.labelled, "--broker", broker.url) for past in pasts]
    yield from rate("replay", pasts, costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds cmapss/")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        show(measure(Path(folder), options.data, options.scale))


if __name__ == "__main__":
    main()
