"""Every payload here is encoded by Eclipse Tahu's package."""

import random
from collections import Counter

import pytest

from edge.config.config import LimitsConfig
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.time_base import TimeBase
from edge.decode.source_rules import DecodeContext
from edge.engine.engine import Engine
from edge.sparkplug.host import Host
from edge.sparkplug.wire_format import payload_class
from tests.rig import tahu
from tests.rig.payloads import START as T
from tests.rig.sources import NOW, decode, rows_of, source_of

PRESET = "preset = 'sparkplug'"


def say(kind, second, seq, *metrics, device="m"):
    topic = f"spBv1.0/works/{kind}/edge1" + f"/{device}" * kind.startswith("D")
    body = {"timestamp": (T + second) * 1000, "metrics": list(metrics)}
    return topic, body | ({} if seq is None else {"seq": seq})


def named(name, value, **fields):
    return {"name": name, "value": value, **fields}


def aliased(alias, value, **fields):
    return {"alias": alias, "value": value, **fields}


def session(number):
    return named("bdSeq", number, type="UInt64")


BIRTH = [
    say("NBIRTH", 0, 254, session(4), named("Node Control/Rebirth", False, type="Boolean")),
    say("DBIRTH", 0, 255, named("a", 1, alias=0), named("b", 2, alias=1, timestamp=1e12)),
]


def hear(*story, toml=PRESET):
    rows, trial = decode(toml, tahu.encode(story))
    return [(round(time - T), values) for _, time, values in rows], trial


def test_a_value_stands_however_long_until_it_changes_or_goes_bad():
    def quality(code):
        return {"properties": {"Quality": {"type": "Int32", "value": code}}}

    rows, trial = hear(
        *BIRTH,
        say("DDATA", 999_000, 0, aliased(0, 0)),
        ("spBv1.0/works/NCMD/edge1", {}),
        ("spBv1.0/STATE/scada", {}),
        say("DDATA", 999_001, 1, aliased(0, 3), aliased(1, None)),
        say("DDATA", 999_002, 2, aliased(0, 4, **quality(500)), aliased(1, 5, **quality(192))),
    )
    assert [values for _, values in rows] == [
        {"a": 1, "b": 2},
        {"a": 0, "b": 2},
        {"a": 3},
        {"b": 5},
    ]
    assert (trial.refused, +trial.fallbacks) == ({}, {"bad_quality": 1})


def test_every_type_of_number_is_read_with_its_sign():
    values = {"Int8": -128, "Int16": -300, "Int32": -70_000, "Int64": -(2**40), "UInt8": 255}
    values |= {"UInt32": 2**32 - 1, "UInt64": 2**50, "Float": -0.5, "Boolean": True}
    metrics = [named(kind, value, type=kind) for kind, value in values.items()]
    texts = named("text", "6.5", type="String"), named("when", T * 1000, type="DateTime")
    rows, _ = hear(say("DBIRTH", 0, 0, *metrics, *texts))
    assert rows == [(0, values | {"text": 6.5})]


def test_data_takes_its_type_from_the_birth():
    birth = tahu.encode([say("DBIRTH", 0, 0, named("a", 0, alias=7, type="Int16"))])
    data = payload_class()(timestamp=T * 1000 + 1000, metrics=[{"alias": 7, "int_value": 65_535}])
    rows, _ = decode(PRESET, [*birth, ("spBv1.0/works/DDATA/edge1/m", data.SerializeToString())])
    assert [values for *_, values in rows] == [{"a": 0}, {"a": -1}]


@pytest.mark.parametrize(
    ("death", "last", "refused"),
    [
        pytest.param(say("DDEATH", 1, 0), {"a": 7}, {"no_birth": 1}, id="of the device"),
        pytest.param(
            say("NDEATH", -9, None, session(4)), {"a": 7}, {"no_birth": 1}, id="of the node"
        ),
        pytest.param(say("NDEATH", -9, None, session(3)), {"a": 7, "b": 6}, {}, id="an old will"),
    ],
)
def test_a_death_ends_values_and_aliases(death, last, refused):
    later = say("DDATA", 2, None, aliased(1, 6)), say("DDATA", 3, None, named("a", 7))
    rows, trial = hear(*BIRTH, death, *later)
    assert (rows[0], rows[-1], trial.refused) == ((0, {"a": 1, "b": 2}), (3, last), refused)


def test_a_new_birth_replaces_the_old_one():
    again = say("DBIRTH", 1, 0, named("c", 3, alias=0))
    rows, trial = hear(*BIRTH, again, say("DDATA", 2, 1, aliased(0, 4), aliased(1, 5)))
    assert rows[1:] == [(1, {"c": 3}), (2, {"c": 4})]
    assert trial.refused == {"unknown_metric": 1}


def test_after_a_lost_message_no_old_value_is_trusted():
    rows, trial = hear(*BIRTH, say("DDATA", 5, 1, aliased(0, 3)))
    assert (rows[1:], trial.fallbacks["sequence_gap"]) == ([(5, {"a": 3})], 1)


def test_a_value_sent_after_a_gap_stands_though_its_clock_lags_the_nodes():
    def lagging(second, seq, alias, value):
        return say("DDATA", second + 60, seq, aliased(alias, value, timestamp=(T + second) * 1000))

    rows, _ = hear(*BIRTH, lagging(5, 0, 0, 3), lagging(6, 2, 1, 4), lagging(99, 3, 0, 5))
    assert rows[-2:] == [(6, {"b": 4}), (99, {"a": 5, "b": 4})]


def test_a_death_ends_values_though_the_last_message_was_an_old_one():
    stored = say("DDATA", -60, 0, aliased(0, 9, isHistorical=True))
    rows, _ = hear(*BIRTH, stored, say("DDEATH", 1, 1), say("DBIRTH", 2, 2, named("c", 3)))
    assert rows[-1] == (2, {"c": 3})


def test_the_first_birth_ends_what_was_held_before_a_restart():
    engine, rows = Engine([], TimeBase(True, 86_400, 600)), []
    for story in (BIRTH, [say("DBIRTH", 9, 0, named("c", 3, timestamp=1e12))]):
        host = Host(
            source_of(PRESET), DecodeContext(Clock(True), LimitsConfig(), min, print, Counter())
        )
        for arrivals in host.decode(tahu.encode(story), NOW):
            rows += rows_of(engine.assemble(arrivals, 9, 9, NOW).rows)
        rows += rows_of(engine.assemble(None, 9, 9, NOW).rows)
    assert rows[-1] == ("m", T + 9, {"c": 3})


def test_a_historical_value_keeps_its_stamp_and_is_not_current():
    old = aliased(1, 9, timestamp=(T - 60) * 1000, isHistorical=True)
    rows, _ = hear(*BIRTH, say("DDATA", 5, 0, aliased(0, 3), old))
    assert rows == [(-60, {"b": 9}), (0, {"a": 1, "b": 2}), (5, {"a": 3, "b": 2})]


def test_templates_and_folders_can_name_the_machine():
    def pump(*members, definition=False):
        members = [member | {"type": "Double"} for member in members]
        return {"type": "Template", "value": {"isDefinition": definition, "metrics": members}}

    story = [
        say(
            *("NBIRTH", 0, 0),
            {"name": "Pump", **pump(named("a", 0), definition=True)},
            {"name": "hall/p1", "alias": 1, **pump(named("a", 1), named("b", 2))},
        ),
        say("NDATA", 1, 1, {"alias": 1, **pump(named("b", 3))}),
    ]
    toml = f"{PRESET}\ntag_pattern = 'hall/{{machine}}/{{signal}}'\nsignals.a.scale = 10"
    rows, trial = decode(toml, tahu.encode(story))
    assert rows == [("p1", T, {"a": 10, "b": 2}), ("p1", T + 1, {"a": 10, "b": 3})]
    assert not trial.refused


def test_damaged_payloads_cost_no_other_node_a_reading():
    rng, sent = random.Random(0), tahu.encode(BIRTH)
    topic, whole = sent[1][0].replace(b"edge1/m", b"edge2/n"), sent[1][1]
    bad = [
        (topic, bytes(rng.randrange(256) if rng.random() < 0.05 else byte for byte in whole))
        for _ in range(2000)
    ]
    rows, trial = decode(PRESET, [sent[0], *bad, (b"spBv1.0/works/DDATA", b""), sent[1]])
    assert [row for row in rows if row[0] == "m"] == [("m", T, {"a": 1, "b": 2})]
    assert trial.refused["not_sparkplug"] > 100 and trial.refused["bad_topic"] == 1


def test_it_needs_a_model_on_wall_time():
    with pytest.raises(UserError, match="train on dated history"):
        decode(PRESET, [], wall=False)
