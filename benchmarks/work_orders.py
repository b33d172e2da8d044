"""A messy work-order export of the simulated plant, against its clean event list.

The export has other asset ids, free text, local times, greasing rounds and cancelled orders. With
config alone it must train to within 3 points of the clean list's precision and recall.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from simulator.files import write_plant
from simulator.plant import Plant
from tests.rig.programs import forewarn

ZONE, DAY_S, POINTS = "Asia/Tokyo", 86_400, 3
CONFIG = f"""
timezone = "{ZONE}"
[history.events]
machine = "Functional Location"
id = "Order"
time = "Malfunction Start"
end = "Malfunction End"
kind = "Short Text"
fault_found = "Defect Found"
failure = ["*breakdown*", "*tripped*", "*seized*"]
repair = ["*overhaul*", "*replaced*"]
inspection = ["*inspect*"]
service = ["*greas*", "lube *"]
keep = {{ Status = ["TECO*", "CLSD*"] }}
machines = {{ "*-PMP-0{{n}}" = "pump-{{n}}", "*-MTR-0{{n}}" = "motor-{{n}}" }}
"""
TEXTS = {
    "failure": ["BREAKDOWN - {}", "Unit tripped; {}", 'seized, "{}"\nsee shift log'],
    "repair": ["Overhaul ({})", "parts replaced, {}"],
    "inspection": ["Inspected: {}"],
    "service": ["Greasing round {}", "re-grease bearings {}", "Lube route {}"],
}
HEADER = "Order;Functional Location;Created;Short Text;Status;Malfunction Start;Malfunction End"


def write_export(plant, path, seed=0):
    rng, events, orders = random.Random(seed), plant.events(), []
    first, last = min(e.time for e in events), max(e.time for e in events)

    def local(time):
        return f"{datetime.fromtimestamp(time, ZoneInfo(ZONE)):%d.%m.%Y %H:%M:%S}"

    def order(machine, kind, status, time, end=None, found=None, note=None):
        sort, number = machine.split("-")
        place = f"PLT1-L{int(number) % 3}-{'PMP' if sort == 'pump' else 'MTR'}-0{number}"
        text = rng.choice(TEXTS[kind]).format(note or rng.randrange(100))
        times = local(time), local(end) if end else "00.00.0000 00:00:00"
        place = rng.choice([place, place.lower(), f"{place} "])
        answer = {True: "Y", False: "N", None: ""}[found]
        orders.append([place, local(time - rng.uniform(0, DAY_S)), text, status, *times, answer])

    for e in events:
        status = rng.choice(["TECO", "TECO CNF", "CLSD"])
        order(e.machine, e.kind, status, e.time, e.end, e.fault_found, e.note)
    for machine in plant.names:
        for day in range(rng.randrange(14), int((last - first) / DAY_S), 14):
            order(machine, "service", "TECO", first + day * DAY_S)
        for kind, status in ("failure", "DLFL"), ("repair", "DLFL"), ("repair", "CRTD"):
            order(machine, kind, status, rng.uniform(first, last))
    order("pump-99", "failure", "TECO", first)  # which has no sensors
    rng.shuffle(orders)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        title = [["Order list"], ["Plant", "PLT1"], [], [*HEADER.split(";"), "Defect Found"]]
        numbered = [[4_000_000 + n, *cells] for n, cells in enumerate(orders)]
        csv.writer(file, delimiter=";").writerows(title + numbered)


def compare(folder, machines, days):
    """Trains on each list, and grades both models on another plant's clean one."""
    plant, unseen = (Plant(machines, days, seed, 3600) for seed in (0, 1))
    write_plant(plant, folder)
    write_plant(unseen, folder / "unseen")
    write_export(plant, folder / "orders.csv")
    (folder / "orders.toml").write_text(CONFIG)
    graded = {}
    for name, labels in {
        "clean": ["events.csv"],
        "messy": ["orders.csv", "--config", "orders.toml"],
    }.items():
        model, history = f"{name}.onnx", ("readings.csv", "--events", *labels)
        forewarn("train", *history, "--horizon", "24h", "--out", model, cwd=folder)
        history = "unseen/readings.csv", "--events", "unseen/events.csv"
        done = forewarn("evaluate", model, *history, "--json", cwd=folder)
        graded[name] = found = json.loads(done.stdout)["alert"]
        print(f"{name}: precision {found['precision']:.1%}, recall {found['recall']:.1%}")
    gaps = [abs(graded["clean"][key] - graded["messy"][key]) for key in ("precision", "recall")]
    return 100 * max(gaps) <= POINTS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=30)
    parser.add_argument("--days", type=int, default=180)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return compare(Path(folder), options.machines, options.days)


if __name__ == "__main__":
    sys.exit(not main())
