"""Every command does its work once on a small plant, so a broken dependency or Python shows."""

import csv
import json

import pytest

from forewarn.cli import app
from tests.rig.gateway import Gateway
from tests.rig.programs import forewarn

COMMANDS = [command.name for command in app.registered_commands]


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_shows_its_help(command):
    assert forewarn(command, "--help").stdout.startswith(f"Usage: forewarn {command} ")


def test_the_version_needs_no_command():
    assert forewarn("--version").stdout.startswith("forewarn ")


def test_a_history_is_inspected_scored_and_evaluated(plant, tmp_path):
    history = plant.readings, "--events", plant.events
    assert "vibration" in forewarn("inspect", *history).stdout
    forewarn("score", plant.model, *history, "--out", tmp_path / "scores.csv")
    assert len(rows(tmp_path / "scores.csv")) == len(rows(plant.readings))
    graded = json.loads(forewarn("evaluate", plant.model, *history, "--json").stdout)
    assert graded["alert"]["true"] > 0


def test_a_history_is_replayed_to_a_gateway_and_exported_with_its_event(plant, broker, tmp_path):
    forewarn("simulate", "--out", tmp_path, "--machines", 2, "--days", 1)
    sent, to_broker = rows(tmp_path / "readings.csv"), ("--broker", broker.url)
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        forewarn("replay", tmp_path / "readings.csv", *to_broker)
        gateway.await_readings(len(sent))
        forewarn("event", "pump-01", "failure", "--at", sent[-1]["time"], *to_broker)
        assert gateway.stop() == 0
    forewarn("export", "--state", gateway.state, "--out", tmp_path / "out")
    assert len(rows(tmp_path / "out" / "readings.csv")) == len(sent)
    assert [event["kind"] for event in rows(tmp_path / "out" / "events.csv")] == ["failure"]
