"""Small files in the manner of real exports, each with its right result in `cases/cases.json`."""

import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from forewarn.cli import app
from tests.rig.gateway import Gateway
from tests.rig.programs import forewarn

CASES = Path(__file__).parent.parent / "cases"
FILES = [
    case
    for case in json.loads((CASES / "cases.json").read_text())
    if case["args"][0] == "inspect" and "--broker" not in case["args"]
]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("case", FILES, ids=lambda case: " ".join(case["args"][1:-1]))
def test_a_file_gives_its_right_result(case, monkeypatch):
    monkeypatch.chdir(CASES)
    report = json.loads(run(*case["args"]))
    signals = report["signals"]
    found = report | {
        "machines": report["machine_names"],
        "signals": {
            name: {k: s[k] for k in ("count", "min", "max")} for name, s in signals.items()
        },
        "unit": next(iter(signals.values()))["unit"],
    }
    right = dict(case["right"])
    if "no clock" in right.pop("note", ""):  # its times count from a date in the preamble
        right |= {"start": None, "end": None}
    assert {key: found[key] for key in right} == right


def test_inspect_drafts_the_config_for_words_that_it_does_not_know(tmp_path):
    (tmp_path / "orders.csv").write_text("asset,date,type\nP-001,2026-03-14,Breakdown\n")
    inspect = "inspect", CASES / "readings.csv", "--events", tmp_path / "orders.csv"
    text = run(*inspect)
    assert "No event was read" in text
    (tmp_path / "draft.toml").write_text(text[text.index("# A draft") :])
    report = json.loads(run(*inspect, "--config", tmp_path / "draft.toml", "--json"))
    assert (report["events"], report["events_draft"]) == ({"failure": 1}, None)


def test_a_dry_run_says_what_old_events_would_do_and_needs_no_broker():
    files = "--file", CASES / "failures.csv", "--file", CASES / "repairs.csv"
    text = run("event", *files, "--dry-run")
    assert "1 machine: 1 failure, 1 repair" in text
    assert "pump-01: repair at 2026-03-16T09:00:00Z\nNothing was sent." in text


def test_a_bad_cell_does_not_keep_a_list_from_the_gateway(plant, broker, tmp_path):
    to_broker = "--broker", broker.url
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        run("replay", CASES / "readings.csv", *to_broker)
        gateway.await_readings(6)
        done = forewarn("event", "--file", CASES / "open_order.csv", *to_broker)
        event, at = ("event", "pump-01"), ("--at", "2026-03-17T00:00:00Z")
        run(*event, "repair", *at, *to_broker)
        run(*event, "withdraw", "--of", "repair", *at, *to_broker)
        run(*event, "service", *at, "--by", "shift 2", "--mode", "seal", *to_broker)
        assert gateway.stop() == 0
    assert "1 cell of end: no readable time" in done.stderr
    assert done.stdout.index("ends its machine's life") < done.stdout.index("confirmed 2 events")
    run("export", "--state", gateway.state, "--out", tmp_path / "out")
    with (tmp_path / "out" / "events.csv").open(newline="") as file:
        events = [(e["kind"], e["time"], e["by"], e["mode"]) for e in csv.DictReader(file)]
    assert events == [
        ("failure", "2026-03-15T00:00:00Z", "", ""),
        ("failure", "2026-03-16T09:00:00Z", "", ""),
        ("service", "2026-03-17T00:00:00Z", "shift 2", "seal"),
    ]
