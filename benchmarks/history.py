"""Reading history files.

`--data DIR` compares `inspect` on public files with a calculation that shares none of its code.
`--scale` reports the peak memory of `inspect` and `score` on large files, wide and long.
`--layouts` reports the CPU that each layout costs to read, as a ratio to a plain table's.
"""

import argparse
import csv
import gzip
import json
import logging
import sys
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from benchmarks.commands import LIMIT_MB, run
from forewarn.commands.history import HistorySource
from tests.rig.programs import forewarn

LEVELS = {"temperature": 45, "vibration": 2, "current": 30, "pressure": 4}
LEVELS |= {"speed": 2000, "load": 55, "ambient": 20}


def dated(column, pattern=None):
    def stamp(row):
        text = " ".join(row[name] for name in column.split(","))
        moment = datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text)  # noqa: DTZ007
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    return stamp


def counter(column, unit=1):
    return lambda row: float(row[column]) / unit


# Files, the flags that `inspect` gets, and what the plain calculation must be told.
CASES = [
    ("ai4i2020.csv", [], {"stamp": None}),
    ("nab_*.csv", [], {"stamp": dated("timestamp")}),
    ("skab/*/*.csv", [], {"stamp": dated("datetime"), "separator": ";"}),
    ("bearings/ims_*.csv", [], {"stamp": dated("")}),
    (
        "bearings/femto.csv",
        ["--machine", "bearing", "--time", "elapsed_s"],
        {"stamp": counter("elapsed_s"), "machine": "bearing", "skip": ["elapsed_s"]},
    ),
    (
        "cmapss/t*.txt.gz",
        ["--machine", "1", "--time", "2"],
        {"stamp": counter("column2"), "machine": "column1", "skip": ["column2"], "separator": " "},
    ),
    (
        "exports/campbell_toa5.csv",
        [],
        {"stamp": dated("Timestamp", "%d/%m/%Y %H:%M:%S%z"), "header": 1, "first": 4},
    ),
    (
        "exports/european_*.csv",
        [],
        {"stamp": dated("Date,Time", "%d/%m/%Y %H.%M.%S"), "separator": ";"},
    ),
    ("exports/grafana_*.csv", [], {"stamp": counter("Time", 1000), "skip": ["Time"]}),
    (
        "exports/influxdb_*.csv",
        [],
        {"stamp": dated("_time"), "header": 3, "first": 4, "long": ("_field", "_value")},
    ),
    ("exports/pi_*.csv", [], {"stamp": dated("timestamp", "%m/%d/%Y %H:%M")}),
]


def calculate(path, stamp, separator=",", header=0, first=1, machine=None, skip=(), long=None):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        lines = list(csv.reader(file, delimiter=separator))
    names = lines[header]
    if separator == " ":
        names, first = [f"column{n + 1}" for n in range(len(names))], 0
    rows = [dict(zip(names, line, strict=True)) for line in lines[first:] if any(line)]
    values = defaultdict(list)
    for row in rows:
        for name, cell in [(row[long[0]], row[long[1]])] if long else row.items():
            if name not in (machine, *skip) and cell.lstrip("-")[:1].isdigit():
                try:
                    number = float(cell.replace(",", "."))
                except ValueError:
                    continue
                values[name].append(number)
    stamps = [stamp(row) for row in rows] if stamp else [None]
    return {
        "readings": len(rows),
        "machines": len({row.get(machine) for row in rows}),
        "signals": {name: (len(found), min(found), max(found)) for name, found in values.items()},
        "start": min(stamps),
        "end": max(stamps),
    }


def inspected(path, flags):
    report = json.loads(forewarn("inspect", path, *flags, "--json").stdout)
    signals = {name: (s["count"], s["min"], s["max"]) for name, s in report["signals"].items()}
    for end in ("start", "end"):
        if isinstance(report[end], str):
            report[end] = datetime.fromisoformat(report[end]).timestamp()
    return report | {"signals": signals}


def compare(data):
    agreed = []
    for pattern, flags, told in CASES:
        for path in sorted(data.glob(pattern)):
            found, wanted = inspected(path, flags), calculate(path, **told)
            wrong = [key for key in wanted if found[key] != wanted[key]]
            agreed.append(not wrong)
            verdict = f"DIFFERS in {', '.join(wrong)}" if wrong else "agrees"
            print(f"{path.relative_to(data)} {' '.join(flags)}: {verdict}", flush=True)
    print(f"{sum(agreed)} of {len(agreed)} files agree")
    return bool(agreed) and all(agreed)


def write_large(path, shape, rows, signals):
    """100 machines, a reading a minute. In `staggered`, each value has a stamp of its own."""
    names = [*LEVELS, *(f"other_{n}" for n in range(signals))][:signals]
    levels = [LEVELS.get(name, 50) for name in names]
    each = 1 if shape == "wide" else len(names)
    late = f"i % {each}" if shape == "staggered" else 0
    moment = f"TIMESTAMP '2024-01-01' + to_seconds(i // {100 * each} * 60 + {late})"
    columns = [f"'pump-' || i // {each} % 100 AS machine", f"strftime({moment}, '%xT%XZ') AS time"]
    if shape == "wide":
        for name, level in zip(names, levels, strict=True):
            columns.append(f"round({level} * (1 + hash(i, '{name}') % 1000 / 1e4), 2) AS {name}")
    else:
        columns.append(f"{names}[i % {each} + 1] AS tag")
        columns.append(f"round({levels}[i % {each} + 1] * (1 + hash(i) % 1000 / 1e4), 2) AS value")
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute("SET enable_progress_bar = false")
        db.sql(f"SELECT {', '.join(columns)} FROM range({rows}) AS t(i)").to_csv(str(path))


def scale(folder, rows, signals, shapes):
    model, large, peaks = folder / "model.onnx", folder / "large.csv", []
    forewarn("simulate", "--out", folder, "--days", 120, "--interval", "1h")
    labels = "--events", folder / "events.csv", "--horizon", "24h"
    forewarn("train", folder / "readings.csv", *labels, "--out", model)
    for shape in shapes:
        write_large(large, shape, rows, signals)
        for task in (["inspect", large], ["score", model, large, "--out", folder / "scores.csv"]):
            seconds, mb = run(*task)
            peaks.append(mb)
            print(
                f"{task[0]}, {rows:,} {shape}: {mb:,.0f} MB, {rows / seconds:,.0f} rows/s",
                flush=True,
            )
    return max(peaks) <= LIMIT_MB


def layouts(rows):
    """Each one's lines. They all hold the same values, and a long one is set against `long`."""
    names, units = list(LEVELS), ["°C", "mm/s", "A", "bar", "rpm", "%", "°C"]
    stamps = [f"{datetime.fromtimestamp(1.7e9 + 60 * n, UTC):%F %T}" for n in range(rows + 1)]
    table = [
        [f"{level * (1 + (n * 7919 + level) % 1000 / 1e4):.2f}" for level in LEVELS.values()]
        for n in range(rows)
    ]

    def wide(cell, separator=",", titles=("time", *names), first="{time}"):
        yield separator.join(titles)
        for n, values in enumerate(table):
            cells = (cell(value, unit, n) for value, unit in zip(values, units, strict=True))
            yield separator.join([first.format(time=stamps[n]), *cells][not first :])

    def long(header, line):
        yield header
        for stamp, values in zip(stamps, table, strict=False):
            yield from map(line.format, [stamp] * len(names), names, values, strict=False)

    def same(value, *_):
        return value

    trends = [f"{name} time,{name} value" for name in names]
    as_html = (f"<tr><td>{line}</td></tr>" for line in wide(same, "</td><td>"))
    return {
        "plain": wide(same),
        "tabs, decimal commas": wide(lambda value, *_: value.replace(".", ","), "\t"),
        "preamble": [*(f"Setting {n},{n}.5" for n in range(500)), *wide(same)],
        "thousands points": wide(lambda value, *_: f"{float(value):_.0f}".replace("_", "."), ";"),
        "a unit in each cell": wide(lambda value, unit, _: f"{value} {unit}"),
        "a time for each signal": wide(lambda v, _, n: f"{stamps[n]},{v}", ",", trends, ""),
        "HTML": ["<html><table>", *as_html, "</table></html>"],
        "long": long("time,tag,value", "{},{},{}"),
        "long, by its shape": long("When,What,How much,Check", "{},{},{},1"),
        "long, side by side": wide(
            lambda v, unit, n: f"{stamps[n + (unit == 'A')]},{v}", ",", trends, ""
        ),
    }


def compare_layouts(folder, rows):
    logging.disable(logging.WARNING)
    path, ratios, plain = folder / "table.csv", [], 1
    for name, lines in layouts(rows).items():
        path.write_text("\n".join(lines), "utf-8")
        costs = []
        for _ in range(3):
            started = time.process_time()
            extents = HistorySource([path]).load().read_summary.extents
            costs.append(time.process_time() - started)
        assert [extent.count for extent in extents.values()] == [rows] * len(LEVELS), name
        plain = min(costs) if name in ("plain", "long") else plain
        ratios.append(min(costs) / plain)
        print(f"{name}: {min(costs):.2f} s, {ratios[-1]:.1f} times", flush=True)
    return max(ratios) <= 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--data", type=Path, metavar="DIR")
    task.add_argument("--scale", action="store_true")
    task.add_argument("--layouts", action="store_true")
    parser.add_argument("--rows", type=int, help="10 million; or for --layouts 200,000")
    parser.add_argument("--signals", type=int, default=len(LEVELS))
    parser.add_argument("--shapes", nargs="+", default=["wide", "long", "staggered"])
    options = parser.parse_args()
    if options.data:
        return compare(options.data)
    with tempfile.TemporaryDirectory() as folder:
        if options.layouts:
            return compare_layouts(Path(folder), options.rows or 200_000)
        return scale(Path(folder), options.rows or 10**7, options.signals, options.shapes)


if __name__ == "__main__":
    sys.exit(not main())
