from itertools import permutations

import pytest

from edge.core.errors import UserError
from tests.trainer.history.tables import ROWS, SIGNALS, left_out, rows

VALUES = [
    (machine, time, signal, value)
    for machine, time, *values in ROWS
    for signal, value in zip(SIGNALS, values, strict=True)
]
TAGGED = "Timestamp,TagName,Value\n" + "".join(f"{t},N.{m}.{s},{v}\n" for m, t, s, v in VALUES)
TAGS = "Tag;Machine;Signal;Unit\n" + "".join(
    f"n.{machine}.{signal};{machine};{signal};{unit}\n"
    for machine in ("007", "fan")
    for signal, unit in zip(SIGNALS, ("°C", "rpm"), strict=True)
)


def test_a_long_table_equals_the_wide_one(load):
    long = "machine,time,tag,value\n" + "".join(f"{m},{t},{s},{v}\n" for m, t, s, v in VALUES)
    assert rows(load(long), SIGNALS) == ROWS


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_long_table_is_recognised_in_any_order_and_language(load, order):
    cells = [("Zeit", "Messstelle", "Wert"), *(row[1:] for row in VALUES[:6])]
    history = load("".join(",".join(str(row[n]) for n in order) + "\n" for row in cells))
    assert [row[1:] for row in rows(history, SIGNALS)] == [row[1:] for row in ROWS[:3]]


def test_a_column_of_states_makes_no_table_long(load):
    lines = [f"2026-01-{day},{'run' if day < 16 else 'idle'},{day}\n" for day in range(10, 22)]
    assert load("time,mode,value\n" + "".join(lines)).readings.signals == ("value",)


def test_one_named_signal_of_several_machines_is_no_long_table(load):
    history = load("time,sensor,heat\n" + "".join(f"{t},{m},5\n" for t in range(4) for m in "ab"))
    assert (history.readings.names, history.readings.signals) == (["a", "b"], ("heat",))


def test_a_tag_table_gives_machine_signal_and_unit(load):
    history = load(TAGGED + "2026-01-13T00:00:00Z,Spare,1\n", tags=TAGS)
    assert rows(history, SIGNALS) == ROWS
    assert history.units == {"temperature": "°C", "speed": "rpm"}
    assert left_out(history) == [("", "the tag table or pattern lacks its tag", "line 10 'Spare'")]


def test_a_pattern_splits_tags(load):
    assert rows(load(TAGGED, tag_pattern="*.{machine}.{signal}"), SIGNALS) == ROWS


def test_tags_may_head_the_columns_of_a_wide_table(load):
    wide = "time,N.007.speed,N.fan.speed,other\n2026-01-13 00:00:00,1,2,3\n"
    history = load(wide, tags=TAGS)
    assert rows(history) == [("007", ROWS[1][1], 1), ("fan", ROWS[1][1], 2)]
    assert "other (not in the tag table" in history.read_summary.roles["ignored"]


def test_a_tag_table_with_no_machines_mixes_none_up(load):
    with pytest.raises(UserError, match="several tags stand for speed, temperature"):
        load(TAGGED, tags=TAGS.replace(";007;", ";;").replace(";fan;", ";;"))


def test_a_tag_with_two_meanings_is_refused(load):
    with pytest.raises(UserError, match=r"line 6: 'n.fan.speed' is listed again"):
        load(TAGGED, tags=TAGS + "n.fan.speed;007;speed;\n")


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad_NotConnected"), (192, 0), (0, 2**31)])
def test_bad_quality_means_missing(load, good, bad):
    history = load(f"time,tag,value,quality,unit\n1,x,5,{good},A\n2,x,0,{bad},A\n3,x,7,{good},A\n")
    extent = history.read_summary.extents["x"]
    assert (extent.count, extent.min, history.units) == (2, 5, {"x": "A"})


def test_tags_take_the_roles_that_columns_do(load):
    lines = [
        f"{time},{tag},{value}\n"
        for time in (1, 2, 3)
        for tag, value in {"x": 5, "load": 6, "id": 7, "door": "shut", "broke": time == 3}.items()
    ]
    table = "time,tag,value\n" + "".join(lines)
    history = load(table, context="LOAD", ignore="id", failure_column="broke")
    assert (history.readings.signals, history.columns.context) == (("load", "x"), ("load",))
    assert [event.time for event in history.events] == [3]


def column(history, name):
    return [row[2] for row in rows(history, [name])]


def test_a_slower_signal_is_held_for_three_of_its_steps(load):
    fast = [f"{t},fast,{t}\n" for t in range(22)]
    slow = [f"{t},slow,{t}\n" for t in range(0, 12, 2)]
    history = load("time,tag,value\n" + "".join(slow + fast))
    assert column(history, "slow") == [0, 0, 2, 2, 4, 4, 6, 6, 8, 8, *[10] * 7, *[None] * 5]
    assert (history.read_summary.extents["slow"].count, history.read_summary.roles["held"]) == (
        6,
        "slow",
    )


def test_a_signal_logged_on_change_stands_until_it_changes_or_goes_bad(load):
    changes = {1: 5, 2: 6, 7: "Bad", 9: 8}
    wide = "time,x,set\n" + "".join(f"{t},{t},{changes.get(t, '')}\n" for t in range(11))
    long = "time,tag,value\n" + "".join(f"{t},x,{t}\n" for t in range(11))
    long += "".join(f"{t},set,{value}\n" for t, value in changes.items())
    for table in wide, long:
        assert column(load(table), "set") == [None, 5, 6, 6, 6, 6, 6, None, None, 8, 8]
        assert column(load(table, max_age="1"), "set")[:6] == [None, 5, 6, 6, None, None]


def test_an_occasional_hole_or_an_outage_stays_missing(load):
    cells = [None if t == 4 else t for t in range(20)]
    long = "".join(f"{t},x,{t}\n" + f"{t},y,{y}\n" * (y is not None) for t, y in enumerate(cells))
    assert column(load("time,tag,value\n" + long), "y") == cells
    cells[8:] = [None] * 12
    wide = "".join(f"{t},{t},{'' if y is None else y}\n" for t, y in enumerate(cells))
    assert column(load("time,x,y\n" + wide), "y") == cells


def test_files_of_different_signals_are_joined_with_their_failures(load, write, tmp_path):
    days = {n: f"2026-01-0{n}T00:00:00Z" for n in range(1, 7)}
    write("in/a.csv", "machine,time,x,broke" + "".join(f"\nm,{days[n]},{n},{n == 4}" for n in days))
    write("in/b.csv", "machine,time,y" + "".join(f"\nm,{days[n]},{-n}" for n in days))
    history = load(tmp_path / "in", failure_column="broke")
    assert rows(history) == [("m", days[n], n, -n) for n in days]
    assert [history.clock.show(event.time) for event in history.events] == [days[4]]


def test_clock_epochs_of_a_long_table_stay_apart(load):
    lines = [
        f"{t},{tag},{clock_epoch}\n" for tag in "xy" for clock_epoch in (0, 1) for t in range(1, 21)
    ]
    history = load("time,tag,value\n" + "".join(lines))
    assert [row[1:] for row in rows(history)] == [(t, n, n) for n in (0, 1) for t in range(1, 21)]
    assert history.clock_epochs.tolist() == [0] * 20 + [1] * 20


def test_ignoring_a_tag_that_is_not_there_is_a_mistake(load):
    with pytest.raises(UserError, match="--ignore names 'sped'"):
        load(TAGGED, tag_pattern="N.{machine}.{signal}", ignore="sped")
