import numpy as np
import pytest

from edge.config.load import load_config
from edge.core.errors import UserError
from edge.core.lives import Lives, life_ends_of
from tests.trainer.history.tables import CLEAN, left_out
from trainer.history.event_list import read_event_rows

WORK_ORDERS = """\
Work orders, January

WO;Functional Location;Created;Reported;Order Type
11;FAN;02.01.2026;13.01.2026 06:00;Breakdown
12;007;03.01.2026;13.01.2026 07:00;pm
13;007;04.01.2026;13.01.2026 08:00;Cleaning
"""
CONFIG = """
timezone = "Europe/Berlin"
[history.events]
machine = "functional location"
time = "Reported"
failure = ["breakdown"]
repair = ["PM"]
ignore = ["Cleaning"]
"""


def events(history):
    return [(e.machine, e.kind, history.clock.show(e.time)) for e in history.events]


def test_a_maintenance_export_is_read_through_the_config(load):
    assert events(load(CLEAN, CONFIG, events=WORK_ORDERS)) == [
        ("fan", "failure", "2026-01-13T05:00:00Z"),
        ("007", "repair", "2026-01-13T06:00:00Z"),
    ]


def test_a_word_of_unknown_meaning_stops_with_the_remedy(load):
    with pytest.raises(UserError, match=r"line 6: .*'Cleaning'.*\[history.events\]"):
        load(CLEAN, CONFIG.replace('"Cleaning"', ""), events=WORK_ORDERS)


def test_a_list_of_failures_alone_needs_no_kind_and_one_machine_no_name(load):
    history = load(
        "time,x\n2026-01-13 00:00,1\n",
        'history.events.default_kind = "failure"',
        events="When\n2026-01-13 05:00\n",
    )
    assert events(history) == [("plant", "failure", "2026-01-13T05:00:00Z")]


def test_an_events_time_and_end_may_be_spreadsheet_day_numbers(load):
    history = load(CLEAN, events="machine,time,kind,end\nfan,46035.25,failure,46035.5\n")
    assert events(history) == [("fan", "failure", "2026-01-13T06:00:00Z")]
    assert history.clock.show(history.events[0].end) == "2026-01-13T12:00:00Z"


def test_each_event_left_out_is_reported(load):
    listed = "machine,time,kind\n" + "fan,2026-01-13 05:00,failure\n" * 2
    history = load(CLEAN, events=listed + "7,2026-01-13 05:00,repair\nfan,later,repair\n")
    assert events(history) == [("fan", "failure", "2026-01-13T05:00:00Z")]
    assert [omission[1:] for omission in left_out(history)] == [
        ("no readable time", "line 5 'later'"),
        ("no readings of machine '7', only of '007'", "line 4"),
        ("repeats an earlier event", "line 3 'fan'"),
    ]


def test_a_date_alone_leaves_that_whole_local_day_unlabelled(load):
    stamps = "24 23:00", "25 00:00", "25 23:30", "26 00:00"
    history = load(
        "time,x\n" + "".join(f"2026-10-{stamp},1\n" for stamp in stamps),
        'timezone = "Europe/Berlin"',
        events="date,kind\n25 Oct 2026,failure\n",
    )
    lives, time = Lives(), history.readings.time
    lives.update({0: life_ends_of(history.events)})
    place = lives.locate(np.zeros(4, int), time)
    assert place.failed.tolist() == [True, False, False, False]
    assert (time <= place.life_start).tolist() == [False, True, True, False]


def test_a_list_to_send_loses_only_what_training_would(write, caplog):
    config = load_config(write("config.toml", CONFIG))
    sent = [
        ("FAN", {"kind": "failure", "time": "2026-01-13T05:00:00Z"}),
        ("007", {"kind": "repair", "time": "2026-01-13T06:00:00Z"}),
    ]
    assert read_event_rows([write("a.csv", WORK_ORDERS)], config) == sent
    undated = WORK_ORDERS.replace("13.01.2026 07:00", "")
    assert read_event_rows([write("b.csv", undated)], config) == sent[:1]
    assert "no readable time (line 5" in caplog.text


@pytest.mark.parametrize(("unset", "set_"), [(0, 1), ("no", "Yes"), ("", "x"), ("OK", "BROKEN")])
def test_a_failure_column_may_hold_words(load, unset, set_):
    marks = unset, set_, set_, unset
    table = "time,x,broke\n" + "".join(f"{n},5,{mark}\n" for n, mark in enumerate(marks))
    history = load(table, failure_column="broke")
    assert [(event.time, event.end) for event in history.events] == [(1, 2)]
    assert history.readings.signals == ("x",)


@pytest.mark.parametrize(
    ("last_rows", "failure"),
    [
        pytest.param([(9, 9), (0.01, 0), (0, 0.02)], (30, 32), id="stopped"),
        pytest.param([(9, 9), (12, 12)], (31, None), id="running to the end"),
        pytest.param([(0.5, 0.5), (0.2, 0.2), (0.05, 0.05)], (32, None), id="wearing down"),
    ],
)
def test_a_run_to_failure_ends_at_its_last_running_row(load, last_rows, failure):
    cells = enumerate([(1, 1)] * 30 + last_rows)
    table = "time,a,b,heat\n" + "".join(f"{n},{a},{b},60\n" for n, (a, b) in cells)
    assert [(e.time, e.end) for e in load(table, run_to_failure=True).events] == [failure]


def test_a_doubtful_detail_does_not_cost_the_event(load):
    history = load(
        CLEAN,
        events="machine,time,kind,end,fault_found\n"
        "fan,2026-01-13 01:00,failure,2026-01-12 01:00,unknown\n"
        "fan,2026-01-13 02:00,inspection,,N\n",
    )
    found = [(event.kind, event.end, event.fault_found) for event in history.events]
    assert found == [("failure", None, None), ("inspection", None, False)]
    assert [omission[0] for omission in left_out(history)] == ["end", "fault_found"]


def test_the_same_id_replaces_as_it_does_live(load):
    listed = "id,machine,time,kind\n1,fan,2026-01-13 01:00,failure\n1,fan,2026-01-13 02:00,repair\n"
    history = load(CLEAN, events=listed)
    assert events(history) == [("fan", "repair", "2026-01-13T02:00:00Z")]
    assert left_out(history) == [("", "a later event has the same id", "line 2 '1'")]


def test_an_event_that_fits_two_machines_goes_to_neither(load):
    table = "machine,time,x\nFan,1,1\nFAN,1,2\n"
    history = load(table, events="machine,time,kind\nfan,1,failure\nFan,1,repair\n")
    assert events(history) == [("Fan", "repair", 1)]
    assert left_out(history) == [
        ("", "no readings of machine 'fan', only of 'FAN' or 'Fan'", "line 2")
    ]


def test_an_event_list_may_name_its_counter_as_the_readings_do(load):
    history = load("hours,x\n1,1\n2,2\n", time="hours", events="hours,kind\n2,failure\n")
    assert events(history) == [("plant", "failure", 2)]


def test_a_list_whose_dates_are_all_wrong_is_pointed_out(load, caplog):
    with pytest.raises(UserError, match="time_format"):
        load(CLEAN, events="machine,time,kind\nfan,13012026 0200,failure\n")
    load(CLEAN, events="machine,time,kind\nfan,2025-01-13 02:00,failure\n")
    assert "no listed event lies near" in caplog.text


@pytest.mark.parametrize(
    ("logged", "failures"),
    [
        pytest.param({3: 1, 8: 1}, [(3, None), (8, None)], id="only when it breaks"),
        pytest.param({0: 0, 3: 1, 8: 0}, [(3, 7)], id="as a state"),
    ],
)
def test_a_failure_tag_is_held_only_if_it_is_ever_cleared(load, logged, failures):
    lines = [f"{n},x,{n}\n" + f"{n},broke,{logged.get(n)}\n" * (n in logged) for n in range(12)]
    history = load("time,tag,value\n" + "".join(lines), failure_column="broke")
    assert [(event.time, event.end) for event in history.events] == failures


def test_a_start_and_an_end_may_each_be_two_columns(load):
    listed = "machine,Start Date,Start Time,End Date,End Time,kind\n"
    history = load(CLEAN, events=listed + "fan,2026-01-13,02:00,2026-01-14,04:00,failure\n")
    assert events(history) == [("fan", "failure", "2026-01-13T02:00:00Z")]
    assert history.clock.show(history.events[0].end) == "2026-01-14T04:00:00Z"


def test_a_withdrawn_failure_is_no_label(load):
    listed = "machine,time,kind,id\nfan,2026-01-13 02:00,failure,1\nfan,,withdraw,1\n"
    assert load(CLEAN, events=listed).events == []
