"""The corners of OPC UA PubSub in JSON, through its preset."""

import random

import pytest

from tests.rig.layouts import iso
from tests.rig.payloads import START as T
from tests.rig.sources import decode

PRESET = "preset = 'opcua'\n"
BAD, UNCERTAIN = 0x8031_0000, 0x4095_0000
SPELT = {"Code": BAD, "Symbol": "BadNoCommunication"}


def frame(second, payload, **header):
    return {"DataSetWriterId": 1, "Timestamp": iso(T + second), "Payload": payload} | header


def at(second, value):
    return {"Value": value, "SourceTimestamp": iso(T + second)}


NETWORK = {
    "an array": lambda frame, head: head | {"Messages": [frame]},
    "a single message": lambda frame, head: head | {"Messages": frame},
    "no network header": lambda frame, head: head | frame,
}


@pytest.fixture(params=NETWORK)
def read(request):
    def read(*frames):
        wrap = NETWORK[request.param]
        rows, trial = decode(PRESET, [("opcua/json/data/plc/g", wrap(f, {})) for f in frames])
        assert not (trial.refused or trial.fallbacks["dropped_field"])
        return [(time - T, values) for _, time, values in rows]

    return read


@pytest.mark.parametrize("header", [{}, {"Status": UNCERTAIN}, {"Status": SPELT}])
@pytest.mark.parametrize(
    "bad",
    [
        {"Type": 19, "Body": BAD},
        {"UaType": 19, "Value": BAD},
        {"UaType": 19, "Value": SPELT},
        {"Value": {"Type": 19, "Body": BAD}},
        {"Value": SPELT},
        SPELT,
        {"Value": 0, "StatusCode": SPELT},
        {"Status": BAD},
        {"Type": 23, "Body": {"Value": {"Type": 11, "Body": 5}, "Status": UNCERTAIN}},
    ],
    ids=str,
)
def test_a_bad_field_is_missing_and_costs_no_other(read, bad, header):
    count = {"Type": 7, "Body": BAD}  # a UInt32 may be any number
    rows = read(frame(0, {"a": 1, "b": 2}), frame(1, {"a": bad, "b": 3, "c": count}, **header))
    assert rows == [(0, {"a": 1, "b": 2}), (1, {"b": 3, "c": BAD})]


def test_a_bad_header_that_no_field_accounts_for_stands_for_all(read):
    vouched = {"Value": 3, "Status": 0}
    frames = frame(0, {"a": 1, "b": 2}, Status=BAD), frame(1, {"a": 1, "b": vouched}, Status=BAD)
    assert read(*frames, frame(2, {"a": SPELT}, Status=BAD)) == [(1, {"b": 3})]


def test_a_steady_value_stands_while_keyframes_carry_it(read):
    times = range(0, 18_000, 600)
    rows = read(*(frame(t + 1, {"a": at(t, t), "b": at(-999_999, 2)}) for t in times))
    assert rows == [(t, {"a": t, "b": 2}) for t in times]


@pytest.mark.parametrize("lag", [0, 3600])
def test_a_keyframe_with_nothing_new_is_a_reading_on_the_clock_of_the_stamps(read, lag):
    changes = {t: max(c for c in (0, 600, 9000) if c <= t) for t in range(0, 18_000, 600)}
    rows = read(*(frame(t + lag, {"a": at(c, c), "b": at(0, 2)}) for t, c in changes.items()))
    assert rows == [(t, {"a": c, "b": 2}) for t, c in changes.items()]


def test_a_delta_keeps_its_stamps_and_a_keyframe_renews_what_deltas_leave_out(read):
    delta = {"MessageType": "ua-deltaframe"}
    rows = read(
        frame(0, {"a": at(0, 1), "b": at(0, 2), "c": at(0, 3)}),
        frame(20, {"a": at(10, 4), "b": at(20, 5)}, **delta),
        frame(5000, {"a": at(10, 4), "b": at(20, 5), "c": at(0, 3)}, MessageType="ua-keyframe"),
        frame(9000, {"a": at(9000, 6)}, **delta),
    )
    assert [time for time, _ in rows] == [0, 10, 20, 5000, 9000]
    assert rows[-1][1] == {"a": 6, "b": 5, "c": 3}


def test_one_stamp_from_the_future_moves_no_keyframe(read):
    rows = read(*(frame(t, {"a": at(t, t), "b": at(9e7, 2)}) for t in (0, 1)))
    assert rows == [(t, {"a": t, "b": 2}) for t in (0, 1)]


def test_keyframes_that_come_again_count_once(read):
    rng, frames, changed = random.Random(0), [], 0
    for second in range(0, 2000, 10):
        changed = second - rng.randrange(5) if rng.random() < 0.4 else changed
        frames.append(frame(second, {"a": at(changed, changed), "b": at(-99, 2)}))
    again = [f for n in range(len(frames)) for f in frames[n - n % 7 : n + 1]]
    assert read(*again) == read(*frames) and len(read(*frames)) == len(frames)


def machines(toml, *messages):
    rows, trial = decode(PRESET + toml, messages)
    return [name for name, *_ in rows], trial.notes.warnings


@pytest.mark.parametrize("wrap", NETWORK.values(), ids=NETWORK)
def test_a_writers_id_is_within_its_publisher(wrap):
    stated = [("opcua/json/data/all", wrap(frame(0, {"a": 1}), {"PublisherId": p})) for p in "xy"]
    in_topic = [(f"opcua/json/data/{p}/g", wrap(frame(0, {"a": 1}), {})) for p in "xy"]
    assert machines("", *stated) == machines("", *in_topic) == (["x-1", "y-1"], [])


@pytest.mark.parametrize(
    ("toml", "name"),
    [
        ("machines = { 1 = 'kiln' }", "kiln"),
        ("machines = { plc-1 = 'kiln' }", "kiln"),
        ("machine = ['^DataSetWriterName', '^DataSetWriterId']", "1"),
        ("topic = 'opcua/#'", "1"),
        ("topic = 'opcua/+/+/+/{publisher}/{writer}'\nmachine = '{publisher}-{writer}'", "g-w"),
        ("each = 'Payload.{signal}'\ntime = false\ncaptures.no = '^DataSetWriterId'", "plc-1"),
    ],
)
def test_a_source_can_name_the_machine_its_own_way(toml, name):
    assert machines(toml, ("opcua/json/data/plc/g/w", frame(0, {"a": 1}))) == ([name], [])


def test_one_name_from_two_publishers_is_warned_of_and_can_be_told_apart():
    sent = [(f"opcua/json/data/{p}", frame(0, {p: 1}, DataSetWriterName="fan")) for p in "xyx"]
    names, (warning,) = machines("", *sent)
    assert names == ["fan"] and "'fan' comes from both 'x' and 'y'" in warning
    assert machines("machine = '{publisher}-{writer}'", *sent) == (["x-fan", "y-fan"], [])
