"""Anomaly detection on SKAB, IMS, NAB and the simulated plant, through `score` and `evaluate`.

Only the columns, the learning period and the rule for running differ between them.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.table import Row, show
from simulator.files import write_plant
from simulator.plant import Plant

HOUR_S, DAY_S = 3600, 86_400
SKAB_LEARNED_ROWS = 400
# NAB's own windows around each label.
NAB_SHUTDOWN = "2013-12-10T06:25", "2013-12-12T05:35"
NAB_LABELS = {
    "first anomaly": ("2013-12-15T17:50", "2013-12-17T17:00"),
    "second anomaly": ("2014-01-27T14:20", "2014-01-29T13:30"),
    "failure": ("2014-02-07T14:55", "2014-02-09T14:05"),
}
MIN_LEAD_S = DAY_S / 10  # as on the scorecard


def rows_of(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def table_from(command, *args):
    """The rows of the file that the last of `args`, a flag, asks for."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.csv"
        line = [sys.executable, "-m", "forewarn", command, "none", *map(str, args), str(out)]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        return rows_of(out)


def flagged(files, *options):
    """For each machine: its rows' stamps, and which of them list `anomaly`."""
    machines = defaultdict(list)
    for row in table_from("score", *files, *options, "--out"):
        machines[row["machine"]].append((row["time"].rstrip("Z"), "anomaly" in row["alerts"]))
    return {
        name: (np.array([t for t, _ in rows], "datetime64[s]"), np.array([f for _, f in rows]))
        for name, rows in machines.items()
    }


def skab(data):
    runs = []
    for folder in sorted(path for path in (data / "skab").iterdir() if path.is_dir()):
        files = sorted(folder.glob("*.csv"), key=lambda path: int(path.stem))
        options = "--time", "datetime", "--ignore", "anomaly,changepoint", "--learn", "400s"
        found = flagged(files, *options)
        for path in files:
            truth = np.array([float(row["anomaly"]) > 0 for row in rows_of(path, ";")])
            runs.append(np.stack([found[path.stem][1], truth])[:, SKAB_LEARNED_ROWS:])
    for name, part in (("all", runs), ("1st, 3rd, ...", runs[::2]), ("2nd, 4th, ...", runs[1::2])):
        alarm, truth = np.hstack(part)
        f1, false = 2 * (alarm & truth).sum() / (alarm.sum() + truth.sum()), alarm[~truth].mean()
        figure = f"F1 {f1:.3f}, {false:.1%} false alarms"
        target = ("at least 0.80; at most 15%", f1 >= 0.8 and false <= 0.15)
        yield Row(
            f"SKAB, {len(part)} runs: {name}", figure, *(target if part is runs else ("", None))
        )


def ims(data):
    files = sorted((data / "bearings").glob("ims_test2_*.csv"))
    found = flagged(files, "--time", 1, "--learn", "24h")
    runs = [found[path.stem] for path in files]
    hours = (runs[0][0] - runs[0][0][0]).astype(float) / HOUR_S
    first = [hours[alarm.argmax()] if alarm.any() else np.inf for _, alarm in runs]
    figure = ", ".join(f"{hour:.0f} h" for hour in first)
    met = 80 <= first[0] < min(first[1:])
    yield Row("IMS: bearings 1-4 first alert at", figure, "none before 80 h; 1 first", met)
    in_alarm = hours[-1] - hours[~runs[0][1]][-1]
    yield Row("IMS: bearing 1 in alarm for the last", f"{in_alarm:.0f} h", "48 h", in_alarm >= 48)


def nab(data):
    options = "--time", "timestamp", "--learn", "7d"
    ((time, alarm),) = flagged([data / "nab_machine_temperature.csv"], *options).values()

    def within(start, end):
        return (time >= np.datetime64(start)) & (time <= np.datetime64(end))

    unlabelled = (time >= time[0] + np.timedelta64(7, "D")) & ~within(*NAB_SHUTDOWN)
    for name, window in NAB_LABELS.items():
        unlabelled &= ~within(*window)
        share = alarm[within(*window)].mean()
        yield Row(f"NAB: {name}", f"{share:.0%} of its window", "flagged", share > 0)
    share = alarm[unlabelled].mean()
    yield Row("NAB: unlabelled time in alarm", f"{share:.1%}", "under 10%", share < 0.1)


def simulated(seed, learn, flags):
    plant = Plant(machines=100, days=153, seed=seed)
    with tempfile.TemporaryDirectory() as name:
        write_plant(plant, folder := Path(name))
        episodes = table_from(
            *("evaluate", folder / "readings.csv", "--events", folder / "events.csv"),
            *(*flags, "--learn", learn, "--alerts"),
        )
    raises = [
        (row["machine"], datetime.fromisoformat(row["raised"]).timestamp())
        for row in episodes
        if row["kind"] == "anomaly"
    ]
    faults, end = plant.faults(), plant.start + plant.days * DAY_S

    def during(fault, lead=0):
        return {
            r for r in raises if r[0] == fault.machine and fault.onset <= r[1] <= fault.end - lead
        }

    false = len(set(raises).difference(*map(during, faults)))
    months = plant.machines * plant.days / 30.44
    warned = [f for f in faults if f.failed and f.onset < f.end < end]
    caught = sum(bool(during(fault, MIN_LEAD_S)) for fault in warned)
    case, rate, share = f"Plant {seed}, learning for {learn}", false / months, caught / len(warned)
    figure = f"{rate:.3f} ({false} in {months:.0f})"
    yield Row(f"{case}: false alerts a machine-month", figure, "under 0.02", rate < 0.02)
    figure = f"{share:.1%} ({caught} of {len(warned)})"
    yield Row(f"{case}: failures with a warning caught", figure, "80%", share >= 0.8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds skab/, bearings/ and NAB's file")
    parser.add_argument("--seeds", type=int, nargs="*", default=range(10))
    parser.add_argument("--learn", nargs="+", default=["14d"], help="on the simulated plant")
    parser.add_argument("--bare", action="store_true", help="no context or rule on the plant")
    args = parser.parse_args()
    flags = [] if args.bare else ["--context", "load,speed,ambient", "--running", "speed > 100"]
    cases = [case(args.data) for case in (skab, ims, nab) if args.data]
    cases += [simulated(seed, learn, flags) for learn in args.learn for seed in args.seeds]
    show(row for case in cases for row in case)


if __name__ == "__main__":
    main()
