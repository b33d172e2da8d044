"""C-MAPSS FD001, end to end: train on 80 engines, replay 20 through Mosquitto, ask Prometheus."""

import argparse
import csv
import gzip
import json
import tempfile
from pathlib import Path

from tests.rig.broker import Client, Mosquitto
from tests.rig.gateway import Gateway, Prometheus, outcomes_of
from tests.rig.programs import forewarn, until

SETTINGS = [f"setting_{n}" for n in (1, 2, 3)]
HEADER = ["machine", "time", *SETTINGS, *(f"sensor_{n}" for n in range(1, 22))]


def convert(data, folder):
    with gzip.open(data / "cmapss/train_FD001.txt.gz", "rt") as file:
        rows = [line.split() for line in file]
    for name, engines in {"past": range(1, 81), "live": range(81, 101)}.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, *(row for row in rows if int(row[0]) in engines)])


def largest_difference(path, batches):
    live = {
        (machine, str(time)): scores
        for batch in batches
        for machine, time, *scores, _ in zip(*batch.values(), strict=True)
    }
    with path.open() as file:
        return max(
            abs(float(row[column]) - score)
            for row in csv.DictReader(file)
            for column, score in zip(
                ("risk", "remaining_life"), live[row["machine"], row["time"]], strict=True
            )
        )


def run(data, folder):
    convert(data, folder)
    model, history = folder / "model.onnx", (folder / "live.csv", "--run-to-failure")
    flags = "--run-to-failure", "--horizon", 30, "--context", ",".join(SETTINGS)
    forewarn("train", folder / "past.csv", *flags, "--out", model)
    forewarn("score", model, *history, "--out", folder / "scores.csv")
    evaluation = forewarn("evaluate", model, *history, "--json").stdout
    count = len((folder / "live.csv").read_text().splitlines()) - 1
    with (
        Mosquitto(folder) as broker,
        Client(broker.port, "forewarn/scores") as client,
        Gateway(folder, model, broker.url, "--scores") as gateway,
        Prometheus(folder, gateway.address) as prometheus,
    ):
        forewarn("replay", *history, "--broker", broker.url)
        gateway.await_readings(count)
        failures = (
            'sum(forewarn_outcomes{kind="failure_risk",level="alert",outcome=~"true|early|missed"})'
        )
        until(lambda: prometheus.query(failures) == [20], "Prometheus to see all 20 failures")
        until(lambda: sum(len(batch["risk"]) for batch in client.on("#")) == count)
        for ratio in ("precision", "recall"):
            (value,) = prometheus.query(
                f'forewarn_{ratio}_ratio{{kind="failure_risk",level="alert"}}'
            )
            print(f"alert {ratio}, from Prometheus: {value:.3f}")
        (value,) = prometheus.query('forewarn_time_in_alarm_ratio{kind="failure_risk"}')
        print(f"time in alarm, from Prometheus: {value:.3f}")
        print(f"median lead: {json.loads(evaluation)['alert']['median_lead']} cycles")
        print(f"live outcomes: {gateway.outcomes()}")
        print(f"equal to evaluate's: {gateway.outcomes() == outcomes_of(evaluation)}")
    difference = largest_difference(folder / "scores.csv", client.on("#"))
    print(f"largest difference from score, over {count} readings: {difference:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    with tempfile.TemporaryDirectory() as scratch:
        run(parser.parse_args().data, Path(scratch))
