import csv
import json

import numpy as np
import pytest

from forewarn.commands.history import HistorySource
from tests.rig.programs import forewarn
from trainer.commands.inspect import describe, describe_rows, summary


@pytest.fixture
def export(tmp_path):
    """Hourly, with ten hours lost, a stuck sensor, a constant, placeholders and a bad cell."""
    heat, flow = np.random.default_rng(0).uniform(50, 60, (2, 100)).round(2).tolist()
    heat[20:60], flow[3:6], flow[7] = [55.0] * 40, [-200] * 3, "=Bad"
    hours = np.datetime64("2026-01-01T00:00") + np.r_[0:80, 90:110] * np.timedelta64(1, "h")
    lines = [f"{t},{h},{f},4\n" for t, h, f in zip(hours, heat, flow, strict=True)]
    path = tmp_path / "pump.csv"
    path.write_text("when,heat,flow,poles\n" + "".join(lines))
    return path


def test_json_is_one_document_and_the_roles_go_to_stderr(export):
    done = forewarn("inspect", export, "--json", "--missing", "-200")
    report = json.loads(done.stdout)
    assert (report["readings"], report["machines"]) == (100, 1)
    assert (report["start"], report["end"]) == ("2026-01-01T00:00:00Z", "2026-01-05T13:00:00Z")
    assert [signal["count"] for signal in report["signals"].values()] == [100, 96, 100]
    assert 50 < report["signals"]["flow"]["min"] < report["signals"]["flow"]["max"] < 60
    assert "time:    when (wall clock, taken as UTC)" in done.stderr


def test_what_deserves_a_look_is_named_and_nothing_else(export):
    text = summary(describe(HistorySource([export]).load()))
    assert text[text.index("Worth a look") :].splitlines() == [
        "Worth a look",
        "  heat is stuck at 55 for 40 readings of pump, "
        "from 2026-01-01T20:00:00Z to 2026-01-03T11:00:00Z",
        "  flow: -200 looks like a placeholder; give --missing -200",
        "  poles is constant at 4",
        "  1 gap of over 5 usual steps; the longest:",
        "    pump: 2026-01-04T07:00:00Z to 2026-01-04T18:00:00Z",
        "",
        "Left out",
        "  1 cell of flow: not a number (line 9 '=Bad')",
    ]


def test_everything_left_out_is_listed_as_text(export, tmp_path):
    forewarn("inspect", export, "--missing=-200", "--left-out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        listed = [(row["line"], row["column"], row["text"]) for row in csv.DictReader(file)]
    assert listed == [*((line, "flow", "'-200") for line in "567"), ("9", "flow", "'=Bad")]


def test_rows_with_no_clock_are_described_too(tmp_path):
    (tmp_path / "rows.csv").write_text("type,torque,failed\nL,40,0\nH,45.5,1\n")
    report = describe_rows(HistorySource([tmp_path / "rows.csv"]).cells(), "failed")
    assert (report["readings"], report["start"], list(report["signals"])) == (2, None, ["torque"])
    assert "45.5" in summary(report)


def test_it_needs_files_or_a_broker():
    assert "--broker" in forewarn("inspect", status=2).stderr


def test_it_listens_to_a_broker(broker):
    done = forewarn(
        "inspect", "--broker", f"mqtt://127.0.0.1:{broker.port}", "--seconds", 0.3, "--json"
    )
    assert isinstance(json.loads(done.stdout), dict)
