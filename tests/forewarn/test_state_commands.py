"""`import`, `backup`, and what `export` and `simulate` do with folders and odd recordings."""

import csv
import os
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from edge.config.config import Config
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.events import Event
from edge.core.readings import Readings
from edge.store.database import FILE_NAME
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from forewarn.cli import app
from tests.rig.gateway import Gateway

STEP_S, ROWS = 1800, 48 * 20
END = time.time() // STEP_S * STEP_S - 86_400


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def opened(state):
    with open_for_gateway(state) as db:
        yield DurableEngine(db, Config().recording, load_pipeline(Config()))


def send(durable, stamps, heat=50.0, events=()):
    stamps = np.array(stamps, float)
    values = np.random.default_rng(0).normal([heat, 2], [1, 0.1], (len(stamps), 2))
    readings = Readings(["a"], np.zeros(len(stamps), int), stamps, ("heat", "shake"), values)
    step = durable.step(readings, list(events), time.time())
    durable.commit(time.time())
    return step


@pytest.fixture
def history(tmp_path):
    """Twenty days of two machines. For the last two, `b` is far too hot."""
    rng, lines = np.random.default_rng(1), ["machine,time,heat,shake"]
    for name in "ab":
        for row in range(ROWS):
            heat = rng.normal(90 if name == "b" and row > ROWS - 96 else 50)
            lines.append(
                f"{name},{END - (ROWS - row) * STEP_S:.0f},{heat:.2f},{rng.normal(2, 0.1):.3f}"
            )
    (tmp_path / "history.csv").write_text("\n".join(lines))
    return tmp_path / "history.csv"


@pytest.mark.parametrize("flags", [(), ("--learn", "10d")], ids=["same flags", "other flags"])
def test_after_an_import_the_first_reading_is_judged_and_a_lasting_fault_is_published(
    history, broker, client, tmp_path, flags
):
    assert f"{2 * ROWS:,} readings" in run("import", history, "--state", tmp_path / "state", *flags)
    with Gateway(tmp_path, None, broker.url, config="scores = true") as gateway:
        assert gateway.metric("alerts_total") == gateway.metric("alerts_open") == 0
        assert gateway.metric("recording_span_seconds", detail="full") == (ROWS - 1) * STEP_S
        client.publish("sensors/a", {"time": END, "heat": 50, "shake": 2})
        gateway.until(lambda: client.on("forewarn/scores"))
        assert client.on("forewarn/scores")[0]["anomaly"][0] is not None
        hot = [
            {"time": END + n * STEP_S, "heat": 90 + n % 3, "shake": 2 + n % 2 / 9}
            for n in range(40)
        ]
        client.publish("sensors/b", hot)
        gateway.until(lambda: client.on("forewarn/alerts/b/anomaly"))
        with pytest.raises(UserError, match="another gateway is using"):
            run("import", history, "--state", gateway.state)


def test_history_goes_before_a_folder_s_newer_readings_and_only_once(history, tmp_path):
    state, events = tmp_path / "state", tmp_path / "events.csv"
    events.write_text(f"machine,time,kind\nb,{END - 86_400 * 10:.0f},failure\n")
    with opened(state) as durable:
        assert np.isnan(send(durable, [END - STEP_S, END]).scores("anomaly")[:, 0]).all()
    for said in (f"{2 * ROWS - 1:,} readings and 1 events", f"Left out {2 * ROWS:,} readings"):
        assert said in run("import", history, "--events", events, "--state", state)
    with opened(state) as durable:
        assert send(durable, [END + STEP_S]).scores("anomaly")[0, 0] >= 0
        assert durable.engine.scorecard.totals("anomaly")["alert"]["missed"] == 0
        stamps = np.concatenate([r.time for r in durable.recording.rows_of(np.array([0]), 0)])
        assert stamps.tolist() == [END + n * STEP_S for n in range(-ROWS, 2)]


def test_a_mistyped_end_hides_no_history_from_import_or_export(history, tmp_path):
    state, events, at = tmp_path / "state", tmp_path / "events.csv", END - 86_400 * 19
    events.write_text(f"machine,time,kind,end\na,{at:.0f},repair,{at + 86_400 * 60:.0f}\n")
    run("import", history, "--events", events, "--state", state)
    with opened(state) as durable:
        assert send(durable, [END]).scores("anomaly")[0, 0] >= 0
    run("export", "--state", state, "--out", tmp_path / "out")
    (event,) = table(tmp_path / "out/events.csv")
    assert Clock(wall=True).parse(event["end"]) == pytest.approx(at + 86_400 + STEP_S, abs=1)


def test_a_counter_s_history_is_imported_with_its_restarts(tmp_path):
    rng, counts = np.random.default_rng(0), [*range(1, 200), *range(1, 150)]
    rows = "".join(f"a,{count},{rng.normal(50):.2f},{rng.normal(2, 0.1):.2f}\n" for count in counts)
    (tmp_path / "runs.csv").write_text("machine,cycle,heat,shake\n" + rows)
    run("import", tmp_path / "runs.csv", "--state", tmp_path / "state", "--learn", 100)
    with opened(tmp_path / "state") as durable:
        assert send(durable, [150]).scores("anomaly")[0, 0] >= 0
        assert durable.engine.state.timeline.clock_epoch[0] == 1


def test_a_backup_beside_a_gateway_is_a_state_folder_and_replaces_only_a_backup(tmp_path):
    state, copy = tmp_path / "state", tmp_path / "copy"
    with opened(state) as durable:
        for stamp in (END, END + 1):
            send(durable, [stamp])
            run("backup", "--state", state, "--out", copy)
        send(durable, [END + 2])
        with pytest.raises(UserError, match="another gateway is using"):
            run("backup", "--state", copy, "--out", state, "--force")
    with opened(copy) as restored:
        assert restored.engine.state.readings == 2
        send(restored, [END + 3])
    with pytest.raises(UserError, match="--force"):
        run("backup", "--state", state, "--out", copy)


@pytest.mark.parametrize("sides", [(), ("-wal",)], ids=["stopped", "with its log"])
def test_export_reads_a_read_only_copy_and_leaves_it_so(tmp_path, monkeypatch, sides):
    state, copy = tmp_path / "state", tmp_path / "copy"
    copy.mkdir()
    with opened(state) as durable:
        send(durable, [END, END + 1])
        for side in sides:
            shutil.copy(state / FILE_NAME, copy)
            shutil.copy(state / f"{FILE_NAME}{side}", copy)
    if not sides:
        shutil.copy(state / FILE_NAME, copy)
    before = {path: path.read_bytes() for path in copy.iterdir()}
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # as root may
    run("export", "--state", copy, "--out", tmp_path / "out")
    assert len(table(tmp_path / "out/readings.csv")) == 2
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_export_takes_a_period_and_writes_the_actions(tmp_path):
    state, out = tmp_path / "state", tmp_path / "out"
    with opened(state) as durable:
        send(durable, END + np.arange(10))
        reports = [Event("a", "inspection", END + n) for n in (1, 4)]
        send(durable, [], events=[*reports, Event("a", "note", note="=oil", by="ana")])
    run("export", "--state", state, "--out", out)
    (action,) = table(out / "actions.csv")
    assert list(action) == ["time", "machine", "kind", "by", "alert", "note"]
    assert list(action.values())[1:] == ["a", "note", "ana", "", "'=oil"]
    run("export", "--state", state, "--out", out, "--from", END + 3, "--to", END + 7)
    assert [len(table(out / f"{name}.csv")) for name in ("readings", "events", "actions")] == [
        4,
        1,
        0,
    ]
    with pytest.raises(UserError, match="--from: time 'spring'"):
        run("export", "--state", state, "--out", out, "--from", "spring")


def test_export_salvages_the_rest_of_a_damaged_recording_and_fails(tmp_path, caplog):
    with opened(tmp_path) as durable:
        for start in (0, 10, 20):
            send(durable, END + np.arange(start, start + 10))
            durable.commit(time.time(), checkpoint=True)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        db.execute("UPDATE recording SET rows = zeroblob(size) WHERE first_stamp = ?", [END + 10])
    with pytest.raises(UserError, match=r"damaged.*all the rest was written"):
        run("export", "--state", tmp_path, "--out", tmp_path / "out")
    assert len(table(tmp_path / "out/readings.csv")) == 20
    assert caplog.text.count("lost: 10 readings of a, from") == 1


def test_names_that_a_device_makes_up_get_no_columns(history, tmp_path):
    state, out = tmp_path / "state", tmp_path / "out"
    run("import", history, "--state", state)
    with opened(state) as durable:
        for start in range(0, 3000, 100):
            signals = "heat", *(f"order_{n}" for n in range(start, start + 100))
            values = np.column_stack([np.full(100, 50), np.where(np.eye(100), 7.0, np.nan)])
            stamps = END + np.arange(start, start + 100.0)
            durable.step(
                Readings(["tagger"], np.zeros(100, int), stamps, signals, values), [], END + 3000
            )
        durable.commit(END + 3000)
    run("export", "--state", state, "--out", out)
    readings, rare = table(out / "readings.csv"), table(out / "rare_signals.csv")
    assert list(readings[0]) == ["machine", "time", "heat", "shake"]
    assert len(readings) == 2 * ROWS + 3000
    assert [(row["signal"], row["value"]) for row in rare] == [
        (f"order_{n}", "7.0") for n in range(3000)
    ]


@pytest.mark.parametrize("command", ["simulate", "export"])
def test_only_a_command_s_own_files_are_replaced_unless_forced(tmp_path, command):
    with opened(tmp_path / "state") as durable:
        send(durable, [END])
    given = {"simulate": ("--days", 1, "--machines", 2), "export": ("--state", tmp_path / "state")}
    arguments, own = (command, *given[command], "--out", tmp_path), tmp_path / "events.csv"
    for _ in ("the plant's own file", "ours, edited"):
        own.write_text("machine,time,kind\npress,2026-01-01,failure\n")
        with pytest.raises(UserError, match=r"events\.csv is there already.*--force"):
            run(*arguments)
        assert "press" in own.read_text()
        run(*arguments, "--force")
        run(*arguments)
        assert "press" not in own.read_text()
