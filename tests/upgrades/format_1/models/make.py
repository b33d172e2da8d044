"""Makes this folder's files: `python make.py FOREWARN`, the program of a format 1 release."""

import csv
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

HERE = Path(__file__).parent
START = datetime.fromisoformat("2026-01-05T00:00:00Z")
CONTEXT = "--context", "load,speed,ambient"


def forewarn(*arguments):
    command = [sys.argv[1], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def hours(stamp):
    return stamp and round((datetime.fromisoformat(stamp) - START).total_seconds() / 3600, 2)


def spoil(readings):
    """Gaps and outliers, so that the features' limits have a say in the scores."""
    for row in readings[40::23]:
        row["pressure"] = ""
    for row in readings[50::31]:
        row["load"] = ""
    for row in readings[301:303]:
        row["temperature"] = round(5 * float(row["temperature"]), 1)
    readings[400]["ambient"] = 90


def write_forms(readings, events, folder):
    """One history in three forms: on wall time, on an hour counter, and as independent rows."""
    write(folder / "readings.csv", readings)
    write(folder / "events.csv", events)
    write(folder / "counter-readings.csv", [r | {"time": hours(r["time"])} for r in readings])
    timed = [e | {"time": hours(e["time"]), "end": hours(e["end"])} for e in events]
    write(folder / "counter-events.csv", timed)
    failures = [(e["machine"], e["time"]) for e in timed if e["kind"] == "failure"]
    rows = []
    for reading in readings:
        machine, now = reading["machine"], hours(reading["time"])
        fails = any(name == machine and 0 <= time - now <= 24 for name, time in failures)
        cells = {name: reading[name] for name in ("temperature", "vibration", "current", "load")}
        rows.append({"type": machine.split("-")[0], **cells, "fails": int(fails)})
    write(folder / "rows.csv", rows)


def simulate(folder, machines, days, seed):
    size = "--machines", machines, "--days", days, "--interval", "2h"
    forewarn("simulate", "--out", folder, *size, "--seed", seed)
    return read(folder / "readings.csv"), read(folder / "events.csv")


def main(past):
    readings, events = simulate(past, 3, 24, 22)
    spoil(readings)
    write_forms(readings, events, HERE)
    write(past / "healthy.csv", readings[: len(readings) // 3])
    write_forms(*simulate(past, 30, 120, 1), past)

    def labelled(folder):
        wall, counter = (
            (folder / f"{form}readings.csv", "--events", folder / f"{form}events.csv")
            for form in ("", "counter-")
        )
        rows = folder / "rows.csv", "--label-column", "fails"
        return {"wall": wall, "counter": counter, "rows": rows, "normal": wall}

    training = labelled(past) | {"normal": [past / "healthy.csv"]}
    options = {
        "wall": ("--horizon", "24h", *CONTEXT, "--hidden", 8),
        "counter": ("--horizon", 24, *CONTEXT, "--hidden", 8),
        "rows": ("--hidden", 8),
        "normal": (*CONTEXT, "--running", "speed > 100"),
    }
    for name, history in labelled(HERE).items():
        model = HERE / f"{name}.onnx"
        forewarn("train", *training[name], *options[name], "--out", model)
        model.with_suffix(".html").unlink()
        scored = history[:1] if name == "rows" else history
        forewarn("score", model, *scored, "--out", HERE / f"{name}.score.csv")
        (HERE / f"{name}.evaluate.json").write_text(forewarn("evaluate", model, *history, "--json"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
