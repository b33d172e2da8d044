"""Usual input takes quicker ways, which must read it as the general ones do."""

from datetime import UTC, datetime

import numpy as np

HEADER = "time,heat,hum\n"


def day(number, bad_hour=None):
    hours = (
        f"2026-03-{number:02}T{h:02}:00:00Z,{'Bad' if h == bad_hour else h},1\n" for h in range(24)
    )
    return "".join(hours)


def test_files_that_share_a_header_keep_their_own_lines_and_layouts(write, load):
    first = write("logs/a.csv", HEADER + day(1, bad_hour=3))
    write("logs/b.csv", HEADER + day(2, bad_hour=8).replace("\n", "\n\n\n", 1))
    write("logs/c.csv", HEADER + day(3, bad_hour=23).rstrip())
    write("logs/d.csv", HEADER + ",degC,mm/s\n" + day(4))
    write("logs/e.csv", HEADER + day(5))
    history = load(first.parent)
    assert np.bincount(history.readings.machine).tolist() == [24] * 5
    assert history.units == {"heat": "degC", "hum": "mm/s"}
    [omission] = history.read_summary.left_out
    assert [example.rpartition("/")[2] for example in omission.examples] == [
        f"{name}.csv line {line} 'Bad'" for name, line in [("a", 5), ("b", 12), ("c", 25)]
    ]


def test_iso_stamps_may_stand_among_others(load):
    stamps = ["2026-03-14T01:00:00+01:00", "14 Mar 2026 01:00", "2026-03-14 02:00:00"]
    stamps += ["2026-02-30T00:00:00Z", "2026-03-14T03:00Z", "2026-03-14T02:30:00.0-0130"]
    history = load(HEADER + "".join(f"{stamp},{n},1\n" for n, stamp in enumerate(stamps)))
    midnight = datetime(2026, 3, 14, tzinfo=UTC).timestamp()
    assert ((history.readings.time - midnight) / 3600).tolist() == [0, 1, 2, 3, 4]
    assert history.readings.values[:, 0].tolist() == [0, 1, 2, 4, 5]
    assert history.read_summary.extents["heat"].count == 5


def test_json_keys_come_in_the_order_first_seen(load, write):
    rows = ['{"time": 1, "z": 1, "in": null}', '{"time": 2, "in": {"b": 2}, "a": 3}'] * 2
    history = load(write("plant.jsonl", "\n".join(rows)), machine_name="m", time="time")
    assert history.readings.signals == ("z", "in.b", "a")
