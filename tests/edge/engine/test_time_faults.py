import math

import numpy as np
import pytest

from edge.assemble import deduplicate as duplicates
from edge.assemble.deduplicate import Deduplicator
from tests.rig.engine import NOW, Bench

DAY, YEAR = 86_400, 365 * 86_400
Y2K = 946_684_800 - NOW


def ages(stamps, one_by_one, **options):
    """What each stamp became: its number within its life, or None if it was not scored."""
    bench = Bench(**options)
    rows = [("m", stamp, n / 1000) for n, stamp in enumerate(stamps)]
    for batch in [[row] for row in rows] if one_by_one else [rows]:
        bench.step(batch)
    assert bench.engine.state.readings == len(stamps)
    return [age for _, age in bench.ages]


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        pytest.param([-9, -7, -8, -6], [1, 2, None, 3], id="late"),
        pytest.param([-3, -900, -899, -898, -2], [1, None, None, None, 2], id="backfill"),
        pytest.param([-9, -9, -8], [1, 2, 3], id="equal stamps"),
        pytest.param([-9, YEAR, -8, -7], [1, None, 2, 3], id="one from next year"),
        pytest.param([-9, 3600, -8, -7], [1, None, 2, 3], id="one an hour ahead"),
        pytest.param([-9, -NOW, -8], [1, None, 2], id="one from 1970"),
        pytest.param([YEAR, -9, -8, -7], [1, 2, 3, 4], id="the first is from next year"),
        pytest.param([-NOW, -9, -8, -7], [1, 2, 3, 4], id="the first is from 1970"),
        pytest.param([-YEAR, -1], [1, 2], id="back after a year"),
        pytest.param([-2 * YEAR, -YEAR, 1 - 2 * YEAR], [1, None, 2], id="a leap in old data"),
        pytest.param([-2 * YEAR, -YEAR, 1 - YEAR], [1, 2, 3], id="a gap in old data"),
        pytest.param([0, 600, 1200, 1800], [1, 2, 3, 4], id="faster than life"),
        pytest.param([-9000, -8999, -7500, -8998, -8997], [1, 2, 3, 4, 5], id="one 25 min ahead"),
        pytest.param(
            [-9, -8, DAY, DAY + 1, -5, -4, -3, -2],
            [1, 2, 3, 4, None, None, 5, 6],
            id="two a day ahead",
        ),
        pytest.param(
            [7198, 7199, -900, -899, 7200], [1, 2, None, None, 3], id="stored, from two zones east"
        ),
        pytest.param(
            [-5000, -4999, -1, -4998, -4997, -4996, 0],
            [1, 2, 3, None, None, None, 4],
            id="a backlog that was overtaken",
        ),
        pytest.param(
            [-9, Y2K, Y2K + 1, Y2K + 2, -5, -4], [1, None, 2, 3, 4, 5], id="reset to 2000, then set"
        ),
    ],
)
def test_wall_stamps(seconds, expected, one_by_one):
    stamps = [NOW + second for second in seconds]
    assert ages(stamps, one_by_one, wall=True, horizon=86_400, interval=600) == expected


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param([90, 91, 1, 2, 3], [1, 2, 1, 2, 3], id="restart"),
        pytest.param([90, 91, 0, 92], [1, 2, None, 3], id="one zero"),
        pytest.param([90, 94, 91, 92, 95], [1, 2, None, None, 3], id="reordered"),
        pytest.param([90, 1e9, 91], [1, None, 2], id="one spike"),
        pytest.param([90, 140, 91, 92], [1, None, 2, 3], id="one modest spike"),
        pytest.param([90, 5000, 5001], [1, 2, 3], id="a gap"),
    ],
)
def test_counters(counts, expected, one_by_one):
    assert ages(counts, one_by_one) == expected


def test_a_report_can_follow_the_restart_of_its_counter():
    bench = Bench()
    bench.send(range(80, 91), 0.9)
    bench.send([1, 2, 3])
    assert (bench.said, bench.totals()) == ([("raised", 80), ("cleared", 90)], {"unverified": 1})
    bench.report("failure", 90)
    assert bench.totals() == {"true": 1}


def test_readings_sent_again_across_a_restart_are_duplicates():
    bench, stamps = Bench(), [88, 89, 90, 1, 2]
    bench.send(stamps)
    assert bench.send([*stamps, 3, 3]).duplicates == 6
    assert bench.ages[-1] == (3, 3)


def test_readings_with_no_stamp_take_the_time_of_arrival_and_are_never_duplicates():
    bench = Bench(wall=True)
    bench.send([math.nan, math.nan])
    assert bench.ages == [(NOW, 1), (NOW, 2)]


def test_a_duplicate_is_known_whatever_other_columns_its_batch_has():
    seen, machine, time = Deduplicator(), np.zeros(1, np.int64), np.ones(1)
    seen.grow(1)
    assert not seen.find(machine, time, ("a", "b"), np.array([[1.0, 2.0]]))
    assert seen.find(machine, time, ("b", "c", "a"), np.array([[2.0, np.nan, 1.0]]))
    assert not seen.find(machine, time, ("a", "b"), np.array([[2.0, 1.0]]))


def test_the_stated_number_of_readings_is_remembered_and_not_many_more():
    seen, size = Deduplicator(), 10_000
    seen.grow(1)

    def repeats(start):
        time = np.arange(start, start + size, dtype=float)
        return seen.find(np.zeros(size, np.int64), time, ("a",), np.ones((size, 1))).sum()

    assert sum(repeats(start) for start in range(0, 700_000, size)) == 0
    assert repeats(700_000 - duplicates.REMEMBERED) == size
    assert repeats(0) == 0


def test_a_clock_that_is_a_little_fast_delays_no_score():
    bench = Bench(wall=True, horizon=86_400, interval=600)
    for now in range(int(NOW), int(NOW) + 7200, 3600):
        assert len(bench.send([now + 120], now=now).placed.rows) == 1


def test_a_clock_s_trip_to_the_future_clears_nothing_and_misplaces_no_report():
    bench = Bench(wall=True, horizon=86_400, interval=600)
    bench.send([NOW - 20_000, NOW - 9000], 0.9)
    bench.send([NOW + 10 * YEAR, NOW + 10 * YEAR + 600], 0.9)
    bench.send([NOW - 1200, NOW - 600, NOW], 0.9)
    assert (len(bench.alerts), bench.totals()) == (1, {"pending": 1})
    bench.report("failure", NOW)
    assert bench.totals() == {"true": 1}


@pytest.mark.parametrize(
    ("was_off_by", "is_off_by", "shown_off_by"),
    [
        pytest.param(0, Y2K, 0, id="reset to 2000"),
        pytest.param(0, -3 * DAY, 0, id="three days back"),
        pytest.param(7200, 3600, 7200, id="summer time ends, with no zone"),
        pytest.param(7200, 0, 0, id="put right"),
    ],
)
def test_a_clock_that_steps_back_and_runs_on_is_followed(was_off_by, is_off_by, shown_off_by):
    bench = Bench(wall=True, horizon=DAY, interval=600, raise_after=30)
    bench.report("repair", NOW - DAY)
    for second in range(0, 600, 10):
        stepped = second >= 300
        stamp = NOW + second + (is_off_by if stepped else was_off_by)
        bench.send([stamp], 0.9 * stepped, now=NOW + second)
    (alert,) = bench.alerts
    assert alert.state == "raised" and bench.ages[-1][0] == NOW + 590 + shown_off_by
    assert bench.ages[-1][1] >= 60 - 7, "the life went on, less a minute of readings"


@pytest.mark.parametrize("wild", [2, 30])
def test_a_clock_s_leap_does_not_carry_out_a_planned_repair(wild):
    bench = Bench(wall=True, horizon=DAY, interval=600)
    bench.report("repair", NOW + DAY / 2)
    for turn in range(40):
        now = NOW + 600 * turn
        bench.send([now + DAY * (3 <= turn < 3 + wild)], 0.9, now=now)
    assert len(bench.alerts) == 1 and bench.ages[-1][0] == now
    bench.send([NOW + DAY], now=NOW + DAY)
    assert bench.alerts[-1].text == "m: cleared, as it was repaired."


def test_a_long_run_in_a_replay_is_followed_as_it_is_stamped():
    bench, start = Bench(wall=True, horizon=DAY, interval=600), NOW - 30 * DAY
    bench.send(start + 600 * np.arange(1000))
    bench.send(start + 1 + 600 * np.arange(300), 0.9)
    assert len(bench.alerts) == 1 and bench.ages[-1] == (start + 1 + 600 * 299, 1300 - 144)


def test_a_row_from_1970_at_the_head_of_a_history_changes_no_grade():
    bench = Bench(wall=True, horizon=86_400, interval=600)
    bench.report("failure", NOW - 600, clock_epoch=0)
    bench.send([5])
    bench.send([NOW - 20_000, NOW - 19_400], 0.9)
    assert bench.totals() == {"true": 1}


def test_lives_of_the_same_length_each_keep_their_failure_also_when_it_comes_twice():
    bench = Bench()
    for life in range(3):
        bench.send(range(1, 80), life / 100)
        bench.send(range(80, 91), 0.9 + life / 100)
        bench.report("failure", 91)
    bench.send([1, 2], 0.3)
    bench.report("failure", 91)
    assert bench.totals() == {"true": 3}
