import json
import math
from collections import Counter
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.config.broker import Topics
from edge.config.config import Config
from edge.core.clock import Clock
from edge.decode.decoder import Decoder
from edge.decode.rejects import Cause
from edge.decode.to_readings import MAX_CELLS
from edge.mqtt.inbox import Withheld
from edge.sparkplug.host import Host
from tests.rig.layouts import sparkplug_messages
from tests.rig.payloads import bad_payloads
from tests.rig.sources import source_of

EIGHT = 1_772_438_400  # 2026-03-02T08:00:00Z


def decode(*payloads, topic=b"sensors/m", wall=True, zone=UTC, now=0.0):
    """Readings as (machine, time, values), reports, and rejects."""
    rejects = []
    expected = lambda _, last: (last or 0) + 600  # noqa: E731
    decoder = Decoder(Config(), Clock(wall, zone), expected, rejects.append, Counter())
    encoded = [p if isinstance(p, bytes | Withheld) else json.dumps(p).encode() for p in payloads]
    batches, reports = decoder.decode([topic] * len(payloads), encoded, now)
    rows = []
    for batch in batches:
        assert batch.values.size <= MAX_CELLS
        for machine, time, values in zip(batch.machine, batch.time, batch.values, strict=True):
            pairs = zip(batch.signals, values.tolist(), strict=True)
            rows.append((batch.names[machine], time, {k: v for k, v in pairs if not math.isnan(v)}))
    return rows, reports, rejects


@pytest.mark.parametrize(
    "stamp",
    [
        *(EIGHT * unit for unit in (1, 10**3, 10**6, 10**9)),
        *(str(EIGHT), "2026-03-02T08:00:00Z", "2026-03-02T09:00:00+01:00", "2026-03-02 08:00"),
        *("2026-03-02t08:00:00z", "2026-03-02T08:00:00.000000123Z", "2026-03-02_08:00"),
    ],
)
@pytest.mark.parametrize("neighbour", [None, 5, "2026-01-01T00:00:00Z", "bad"])
def test_every_spelling_of_a_stamp_is_the_same_moment(stamp, neighbour):
    rows, _, _ = decode({"time": stamp, "a": 1}, {"time": neighbour or stamp, "a": 1})
    assert rows[0] == ("m", EIGHT, {"a": 1})


def test_zoneless_stamps_follow_the_zone_through_the_hour_that_happens_twice():
    local = ["01:50", *(f"02:{minute}0" for _ in range(2) for minute in range(6)), "03:00"]
    payloads = [{"time": f"2026-10-25T{time}:00", "a": 1} for time in local]
    times = [time for _, time, _ in decode(*payloads, zone=ZoneInfo("Europe/Berlin"))[0]]
    assert times == [1_792_885_800 + 600 * n for n in range(14)]
    alone = decode(payloads[8], zone=ZoneInfo("Europe/Berlin"), now=times[8] + 2)[0]
    assert alone[0][1] == times[8]


@pytest.mark.parametrize(
    "value",
    [
        b"null",
        b"nan",
        b"NaN",
        b"-nan",
        b"Infinity",
        b"-inf",
        b"1e999",
        b'"Bad"',
        b'"nan"',
        b"[1]",
        b"{}",
    ],
)
def test_a_bad_value_costs_only_its_signal(value):
    bad = b'{"time": 1, "nan inf": 2, "b": %s}' % value
    rows, _, rejects = decode(bad, bad, {"time": 2, "b": "61.5"})
    assert [values for *_, values in rows] == [{"nan inf": 2}, {"nan inf": 2}, {"b": 61.5}]
    assert rejects == []


def test_one_bad_item_of_an_array_costs_no_other():
    array = [{"time": 1, "a": 1}, 7, {"time": "soon", "a": 2}, {"time": 3, "a": 3}]
    rows, _, rejects = decode(array)
    assert [time for _, time, _ in rows] == [1, 3]
    assert [reject.reason for reject in rejects] == ["not_an_object", "bad_time"]


@pytest.mark.parametrize(
    ("payload", "options", "reason", "detail"),
    [
        (b"{", {}, "not_json", "truncated"),
        (b"[" * 40 + b"]" * 40, {}, "too_deep", "32"),
        (Withheld.TOO_LARGE, {}, "too_large", "limits.payload_bytes"),
        ({"time": 1, "state": "idle"}, {}, "no_signals", "number"),
        ({"a": 1}, {"wall": False}, "bad_time", "counter"),
        ({"time": "1_2", "a": 1}, {"wall": False}, "bad_time", "'1_2'"),
        ({"time": "1_2", "a": 1}, {}, "bad_time", "'1_2'"),
        ({"time": "2026-03-02T08:00:00Z", "a": 1}, {"wall": False}, "bad_time", "counter"),
        ({"a": 1}, {"topic": b"sensors/"}, "bad_topic", "1 to 256"),
        ({"a": 1}, {"topic": b"sensors/%FF"}, "bad_topic", "UTF-8"),
        ({"kind": "fire"}, {"topic": b"forewarn/events/m"}, "bad_event", "failure, repair"),
        ({"kind": "failure"}, {"topic": b"forewarn/events/m"}, "bad_event", "`time`"),
        (
            {"kind": "repair", "time": 5, "end": 4},
            {"topic": b"forewarn/events/m"},
            "bad_event",
            "end",
        ),
    ],
)
def test_a_refusal_names_its_cause(payload, options, reason, detail):
    rows, _, (reject,) = decode(payload, **options)
    assert (rows, reject.reason) == ([], reason)
    assert detail in reject.detail


def test_generated_bad_payloads_are_each_refused_and_cost_no_good_one():
    bad = bad_payloads(2000)
    bad = [Withheld.TOO_LARGE if len(payload) > 1 << 20 else payload for payload in bad]
    mixed = [p for n, payload in enumerate(bad) for p in (payload, {"time": n, "a": n})]
    rows, _, rejects = decode(*mixed)
    assert rows == [("m", n, {"a": n}) for n in range(2000)]
    assert len(rejects) == 2000


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["time", "kind", "id", "end", "ref", "a"]), inner)
    ),
    max_leaves=8,
)


@given(JSON | st.binary())
def test_no_document_disturbs_its_neighbours(document):
    good = {"time": 1, "kind": "failure", "b": 1}
    rows, _, _ = decode(good, document, good)
    assert rows[0] == rows[-1] == ("m", 1, {"b": 1})
    _, reports, _ = decode(good, document, good, topic=b"forewarn/events/m")
    assert reports[0].event.time == reports[-1].event.time == 1


def test_a_reject_names_the_topic_that_the_message_came_on():
    mapped, sparkplug = source_of("topic = 'p/+'\nmachine = 'id'"), source_of("preset='sparkplug'")
    config = Config(topics=Topics(("sensors/{machine}", "hall/{machine}/+")), sources=(mapped,))
    rejects = []
    decoder = Decoder(config, Clock(True), min, rejects.append, Counter())
    sent = {
        b"hall/m/a": b'[{"a": 1}, {"a": 2}]',
        b"hall/m/b": b'{"time": "soon", "a": 1}',
        b"p/7": b'{"id": "n", "a": 1}',
        b"hall/m/c": b"{",
        b"hall/m/d": b'[{"a": 1}, {"a": "text"}]',
        b"hall/o/a": b'{"a": 1}',
    }
    list(Host(sparkplug, decoder.context).decode(sparkplug_messages([("s", 9, {"a": 1})]), 0))
    for _ in ("new topics", "known topics"):
        rejects.clear()
        list(decoder.decode(list(sent), list(sent.values()), 0)[0])
        for machine in "nos":
            decoder.refuse(machine, {}, Cause.TOO_MANY_MACHINES, "")
        assert [reject.topic for reject in rejects] == [
            *("hall/m/c", "hall/m/b", "hall/m/d", "p/7", "hall/o/a", "spBv1.0/works/DBIRTH/edge1/s")
        ]
