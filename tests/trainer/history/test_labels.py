import numpy as np
import pytest

from edge.config.load import load_config
from edge.errors import UserError
from edge.lives import Lives, endings_of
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
        ("no readings of machine '7'", "line 4"),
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
    lives.update({0: endings_of(history.events)})
    place = lives.locate(np.zeros(4, int), time)
    assert place.failed.tolist() == [True, False, False, False]
    assert (time <= place.born).tolist() == [False, True, True, False]


def test_a_list_to_send_is_taken_whole_or_not_at_all(write):
    config = load_config(write("config.toml", CONFIG))
    assert read_event_rows(write("a.csv", WORK_ORDERS), config) == [
        ("FAN", {"kind": "failure", "time": "2026-01-13T05:00:00Z"}),
        ("007", {"kind": "repair", "time": "2026-01-13T06:00:00Z"}),
    ]
    with pytest.raises(UserError, match=r"no readable time \(line 5"):
        read_event_rows(write("b.csv", WORK_ORDERS.replace("13.01.2026 07:00", "")), config)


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
