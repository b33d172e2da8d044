from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge.core.errors import UserError
from tests.trainer.history.tables import rows, times

BERLIN = 'timezone = "Europe/Berlin"'


def table(*stamps, name="when"):
    return f"{name};x\n" + "".join(f"{stamp};{n}\n" for n, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    "stamp",
    [
        *("2026-01-13T15:04:00Z", "2026-01-13t15:04:00.000z", "2026-01-13 20:34:00+05:30"),
        *("2026-01-13 10:04 -0500", "2026-01-13 16:04:00 CET", "2026/1/13 15:04"),
        *("13.01.2026 15:04:00,0", "13/01/26 15.04.00", "1/13/2026 3:04 PM"),
        *("13-Jan-26 15:04:00", "Tue, 13 Jan 2026 15:04:00 GMT", "January 13, 2026 3:04\u202fpm"),
        *("20260113150400", "20260113T150400Z", "1768316640", "1768316640000", "46035.627778"),
    ],
)
def test_every_spelling_is_the_same_moment(load, stamp):
    assert times(load(table(stamp, name="Timestamp"))) == ["2026-01-13T15:04:00Z"]


def test_twelve_is_midnight_or_noon(load):
    history = load(table("1/13/2026 12:30 AM", "1/13/2026 12:30 PM", "1/13/2026 24:00"))
    assert [time[8:16] for time in times(history)] == ["13T00:30", "13T12:30", "14T00:00"]


def test_a_spelling_of_its_own_can_be_given(load):
    with pytest.raises(UserError, match=r"line 2: '2026 013 15h'.*--time-format"):
        load(table("2026 013 15h"), time="when")
    history = load(table("2026 013 15h"), time="when", time_format="%Y %j %Hh")
    assert times(history) == ["2026-01-13T15:00:00Z"]


def test_an_ambiguous_date_stops_until_the_flag_settles_it(load):
    ambiguous = table("03/04/2026 10:00", "03/04/2026 11:00")
    with pytest.raises(UserError, match=r"line 2: '03/04/2026 10:00' is ambig.*--date-order dmy"):
        load(ambiguous)
    assert times(load(ambiguous, date_order="dmy"))[0] == "2026-04-03T10:00:00Z"
    assert times(load(ambiguous, date_order="mdy"))[0] == "2026-03-04T10:00:00Z"


@pytest.mark.parametrize(
    ("stamps", "first"),
    [
        pytest.param(["03/04/2026", "03/14/2026"], "2026-03-04", id="by a later date"),
        pytest.param(["03.04.2026"], "2026-04-03", id="by dots"),
        pytest.param(["26-01-05", "26-01-06"], "2026-01-05", id="by the year staying"),
        pytest.param(
            ["03/04/2026 22:00", "03/04/2026 23:00", "04/04/2026 00:00", "04/04/2026 01:00"],
            "2026-04-03",
            id="by running on over midnight",
        ),
    ],
)
def test_the_file_itself_may_settle_the_order(load, stamps, first):
    assert times(load(table(*stamps)))[0][:10] == first


@pytest.mark.parametrize(
    ("stamps", "flags", "complaint"),
    [
        (["01/01/2026", "01/02/2026", "01/03/2026"], {}, "line 3: '01/02/2026' is ambiguous"),
        (["13/01/2026", "01/14/2026"], {}, "line 2.* is day first, but .*line 3"),
        (["13/01/2026", "14/01/2026"], {"date_order": "mdy"}, "is not month first"),
    ],
)
def test_dates_are_never_guessed(load, stamps, flags, complaint):
    with pytest.raises(UserError, match=complaint):
        load(table(*stamps), **flags)


def test_of_several_date_columns_one_must_be_named(load):
    both = "logged,sent,x\n2026-01-01 01:00,2026-01-02 01:00,1\n2026-01-01 02:00,2026-01-02 02:00,2"
    with pytest.raises(UserError, match=r"\(logged, sent\); name one with --time"):
        load(both)
    assert times(load(both, time="Sent"))[0] == "2026-01-02T01:00:00Z"


@pytest.mark.parametrize(
    ("day", "minutes", "direction"),
    [((3, 29), 20, 1), ((10, 25), 20, 1), ((10, 25), 60, 1), ((10, 25), 20, -1)],
)
def test_local_times_come_through_a_change_of_clocks(load, day, minutes, direction):
    start = datetime(2026, *day, tzinfo=UTC) - timedelta(hours=2)
    moments = [start + timedelta(minutes=minutes * n) for n in range(15)]
    lines = [
        f"{name},{moment.astimezone(ZoneInfo('Europe/Berlin')):%F %T},{n}\n"
        for n, moment in enumerate(moments)
        for name in "ab"
    ]
    history = load("machine,time,x\n" + "".join(lines[::direction]), BERLIN)
    assert rows(history) == [
        (name, f"{moment:%FT%TZ}", n) for name in "ab" for n, moment in enumerate(moments)
    ]


def test_a_stamp_that_names_its_zone_keeps_it(load):
    history = load(table("2026-07-01 12:00:00", "2026-07-01 12:00:00Z"), BERLIN)
    assert times(history) == ["2026-07-01T10:00:00Z", "2026-07-01T12:00:00Z"]


def test_a_counter_that_restarts_begins_a_new_clock_epoch(load):
    history = load(table(*range(1, 31), *range(1, 21), name="cycle"), run_to_failure=True)
    assert np.bincount(history.clock_epochs).tolist() == [30, 20]
    assert [(event.time, event.clock_epoch) for event in history.events] == [(30, 0), (20, 1)]


def test_the_horizon_must_suit_the_clock(load):
    with pytest.raises(UserError, match="--horizon 24h"):
        load(table("2026-01-01"), wall=False)
    with pytest.raises(UserError, match="--horizon 30"):
        load(table(1, 2, name="time"), wall=True)


def test_a_bare_horizon_is_refused_on_epochs(load):
    with pytest.raises(UserError, match="--horizon 24h"):
        load(table(1767225600, 1767225660, name="time"), wall=False)


@pytest.mark.parametrize(
    ("title", "stamp", "moment"),
    [
        ("Time (UTC)", "2026-07-21 10:00", "10:00:00"),
        ("timestamp_utc", "2026-07-21 10:00", "10:00:00"),
        ("Date Time GMT-05:00", "07/21/26 10:00:00 AM", "15:00:00"),
        ("Time (UTC)", "2026-07-21 10:00+02:00", "08:00:00"),
        ("Outcome time", "21/07/2026 1:00:00 p.m.", "11:00:00"),
        ("time", "2026-07-21 10:00:00:250", "08:00:00.250000"),
    ],
)
def test_a_zone_in_the_stamp_wins_then_one_in_the_title_then_the_config(load, title, stamp, moment):
    assert times(load(table(stamp, name=title), BERLIN)) == [f"2026-07-21T{moment}Z"]


def test_running_hours_are_not_a_spreadsheets_days(load):
    assert times(load(table(40000, 40000.5, name="runtime_h"), time="1")) == [40000, 40000.5]


@pytest.mark.parametrize(
    ("written", "lives"),
    [
        pytest.param([*range(100, 120), *range(1, 11)], [20, 10], id="joined mid-life"),
        pytest.param([n % 20 + n * 0.013 for n in range(40)], [20, 20], id="fractional hours"),
        pytest.param([1, 2, 3] * 3, [3, 3, 3], id="short lives"),
        pytest.param([*range(20, 0, -1), *range(10, 0, -1)], [10, 20], id="newest first"),
        pytest.param([*range(20, 40), *range(20)], [40], id="halves swapped"),
        pytest.param([*range(0, 40, 2), *range(1, 40, 2)], [40], id="filled in later"),
    ],
)
def test_restarts_are_told_from_unsorted_rows(load, written, lives):
    assert np.bincount(load(table(*written, name="cycle")).clock_epochs).tolist() == lives
