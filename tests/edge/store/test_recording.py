"""Sorting, thinning, ageing and damage, at a scale of kilobytes."""

import logging
import sqlite3
from contextlib import closing, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.config.config import Alerts, Config, Sensors
from edge.core.events import Event
from edge.core.readings import Readings, no_readings
from edge.core.rows import Rows, join
from edge.store import blocks, compaction, durable_engine
from edge.store import recording as recording_module
from edge.store.database import FILE_NAME, PAGE_BYTES
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from edge.store.thinning import Ranker, level_of, spacing_of
from edge.web.time_series import ChartData

START, HOUR, DAY = 1.7e9, 3600.0, 86_400.0
NAMES, SIGNALS, STEP_S = [f"m{n}" for n in range(8)], ("heat", "stamp"), 30.0
PLAIN = Config(alerts=Alerts(anomaly=False, silent=False), sensors=Sensors(enabled=False))


@pytest.fixture
def opened(tmp_path, monkeypatch):
    for module in (recording_module, blocks):
        monkeypatch.setattr(module, "CHUNK_CELLS", 4000)
    monkeypatch.setattr(compaction, "_REWRITE_BYTES", 400_000)
    monkeypatch.setattr(compaction, "_BLOCK_CELLS", 4000)
    # The cap is then of the recording alone.
    monkeypatch.setattr(DurableEngine, "_reserve", property(lambda d: -d._checkpoint_bytes))
    monkeypatch.setattr(durable_engine, "_JOURNAL_AGE_S", 6 * HOUR)
    pipeline = load_pipeline(PLAIN)

    @contextmanager
    def open_engine(megabytes=100, days=400, folder=tmp_path):
        with open_for_gateway(folder) as db:
            db.execute("PRAGMA synchronous = OFF")
            retention = SimpleNamespace(max_size_mb=megabytes, max_age_days=days)
            yield DurableEngine(db, retention, pipeline)

    return open_engine


def run(durable, first_hour, last_hour, host_error=0.0, speed=1):
    """Two hours at a time. Each value says whose it is, and from when."""
    for hour in range(first_hour, last_hour, 2):
        stamps = START + np.arange(hour * HOUR, (hour + 2) * HOUR, STEP_S)
        time, machine = np.repeat(stamps, 8), np.tile(np.arange(8), len(stamps))
        values = np.column_stack([machine, time])
        now = START + float(stamps[-1] - START) / speed + host_error
        durable.step(Readings(NAMES, machine, time, SIGNALS, values), [], now)
        durable.commit(now)


def stamps_of(durable, machine=3):
    rows = join(list(durable.recording.rows_of(np.array([machine]), -np.inf)))
    assert (rows.values == np.column_stack([rows.machine, rows.time])).all()
    return rows.time - START


def every_stamp(hours):
    return np.arange(0, hours * HOUR, STEP_S).tolist()


def usual_gap(stamps, first_day, last_day):
    return np.diff(stamps[(stamps >= first_day * DAY) & (stamps < last_day * DAY)]).mean()


def test_what_fits_is_kept_whole_through_kills_and_one_machine_is_a_small_part_to_read(opened):
    for hour in range(0, 240, 10):
        with opened() as durable:
            run(durable, hour, hour + 10)
            durable.step(
                Readings(["m3"], np.zeros(1, int), np.ones(1), SIGNALS, np.ones((1, 2))), [], START
            )
    with opened() as durable:
        assert stamps_of(durable).tolist() == every_stamp(240)
        with durable.recording.view() as view:
            own = sum(block.size for block in view.blocks(3, -np.inf))
        assert own < sum(block.size for block in durable.recording.table.find()) / 3


def test_the_cap_holds_the_whole_age_with_more_of_what_is_recent_or_led_to_a_failure(opened):
    with opened(megabytes=2, days=48) as durable:
        run(durable, 0, 24 * 14)
        durable.step(no_readings(), [Event("m3", "failure", START + 10 * DAY)], START + 14 * DAY)
        run(durable, 24 * 14, 24 * 40)
        stamps, spans = stamps_of(durable), durable.recording.spans(START + 40 * DAY)
        assert (np.diff(stamps) > 0).all() and stamps[0] == 0
        assert np.diff(stamps).max() < 4 * HOUR
        assert usual_gap(stamps, 39.7, 40) == STEP_S
        assert usual_gap(stamps, 8.1, 10) < usual_gap(stamps, 2, 7) / 8  # reported four days late
        assert usual_gap(stamps_of(durable, 4), 8.1, 10) > usual_gap(stamps, 2, 7) / 3
        assert spans["all"] == 40 * DAY and 0.3 * DAY < spans["full"] < 2 * DAY
        assert usual_gap(stamps, 40 - spans["full"] / DAY, 40) == STEP_S
        with durable.recording.view() as view:
            lines, _ = ChartData(3, 0).read(view, START + 39.9 * DAY)
        assert lines.signals["stamp"].time[-1] == START + stamps[-1]
        assert 1e6 < sum(block.size for block in durable.recording.table.find()) < 2e6


def test_a_backlog_keeps_more_of_its_last_days_too(opened, monkeypatch):
    monkeypatch.setattr(durable_engine, "_JOURNAL_ENTRIES", 3)
    with opened(megabytes=2, days=24) as durable:
        run(durable, 0, 24 * 20, speed=10_000)
        assert usual_gap(stamps_of(durable), 17, 19) < usual_gap(stamps_of(durable), 0, 8) / 4


def test_a_reader_that_goes_bit_by_bit_sees_each_row_once_while_it_is_rewritten(
    opened, monkeypatch
):
    monkeypatch.setattr(DurableEngine, "swapping", True)
    with opened(megabytes=1.5) as durable:
        run(durable, 0, 100)
        seen, chunk_id, hour = [], 0, 100
        while found := durable.recording.chunk_after(chunk_id):
            chunk_id, rows = found
            seen.append(rows.time[rows.machine == 3] - START)
            if hour < 200:
                run(durable, hour, hour := hour + 4)
        seen = np.concatenate(seen)
        assert (np.diff(seen) > 0).all() and len(stamps_of(durable)) < len(every_stamp(hour))
        assert set(stamps_of(durable)[stamps_of(durable) <= seen[-1]]) <= set(seen)


@pytest.mark.parametrize("error", [730 * DAY, -START], ids=["two years ahead", "1970"])
def test_a_host_clock_that_is_wrong_for_one_start_loses_nothing(opened, error):
    for hour, host_error in ((0, 0), (40, error), (80, 0)):
        with opened(days=10) as durable:
            run(durable, hour, hour + 40, host_error)
    with opened(days=10) as durable:
        assert stamps_of(durable).tolist() == every_stamp(120)


def test_readings_leave_at_their_age(opened):
    with opened(days=4) as durable:
        run(durable, 0, 240)
        assert 5.5 * DAY < stamps_of(durable)[0] <= 6 * DAY


def test_a_device_that_makes_up_names_is_thinned_like_any_other(opened):
    with opened(megabytes=0.4) as durable:
        for start in range(0, 6000, 50):
            time, names = START + np.arange(start, start + 50.0), range(start, start + 50)
            values = np.column_stack([time, np.where(np.eye(50), 1.0, np.nan)])
            signals = "stamp", *(f"order_{n}" for n in names)
            durable.step(Readings(["m"], np.zeros(50, int), time, signals, values), [], START)
            durable.commit(START, checkpoint=True)
        time = np.concatenate([rows.time for rows in durable.recording]) - START
        assert time[0] == 0 and 500 < len(time) < 5000 and np.diff(time).max() <= 64


def recording_pages(path):
    """The first of each kind that holds the recording, and one from the middle."""
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT name, pagetype, pageno FROM dbstat WHERE name LIKE 'recording%'"
        kinds = {}
        for *kind, page in db.execute(query):
            kinds.setdefault(" ".join(kind), []).append(page)
    return {kind: pages[len(pages) // 2] for kind, pages in kinds.items()}


@pytest.mark.parametrize(
    ("kind", "half"),
    [
        ("recording overflow", 0),
        ("recording overflow", 1),
        ("recording leaf", 0),
        ("recording leaf", 1),
        ("recording_index leaf", 0),
        ("recording_index leaf", 1),
    ],
)
def test_a_zeroed_sector_costs_only_what_was_on_it(opened, tmp_path, caplog, kind, half):
    with opened() as durable:
        run(durable, 0, 100)
        durable.commit(START + 100 * HOUR, checkpoint=True)
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek((recording_pages(tmp_path / FILE_NAME)[kind] - 1) * PAGE_BYTES + half * 4096)
        file.write(bytes(4096))
    with caplog.at_level(logging.ERROR), opened() as durable:
        late = [Event(name, "repair", START + HOUR) for name in NAMES]
        durable.step(no_readings(), late, START + 100 * HOUR)
        kept, lost = sum(map(len, durable.recording)), durable.recording.losses.readings
        assert kept + lost == 8 * len(every_stamp(100)) and lost < kept / 10
        assert bool(lost) == ("index" not in kind) == ("readings of m" in caplog.text)
    with opened(megabytes=1) as durable:  # so that every page has to go
        run(durable, 100, 140)
        assert stamps_of(durable)[0] == 0 and stamps_of(durable)[-1] == every_stamp(140)[-1]
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([0.01, 1, 600]), st.integers(1, 9), st.integers(1, 7))
def test_each_signal_keeps_its_first_row_in_each_span_however_the_rows_are_cut(
    seed, step, cuts, power
):
    rng, level = np.random.default_rng(seed), level_of(step * 2**power)
    time = START + np.cumsum(rng.exponential(step, 2000))
    values = np.column_stack([time, np.where(np.arange(2000) % 37, np.nan, 1)])
    rows = Rows(np.zeros(2000, int), np.zeros(2000, int), time, ("fast", "slow"), values)
    ranker = Ranker()
    kept = np.concatenate(
        [ranker.rank(rows.take(p)) for p in np.array_split(np.arange(2000), cuts)]
    )
    span = np.floor(time / spacing_of(level))
    firsts = [37**n * np.unique(span[:: 37**n], return_index=True)[1] for n in (0, 1)]
    assert np.flatnonzero(kept >= level).tolist() == sorted({*firsts[0], *firsts[1]})
