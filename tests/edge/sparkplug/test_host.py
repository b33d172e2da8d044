"""Every payload here is encoded by Eclipse Tahu's package."""

import gzip
import math
import random
import zlib
from collections import Counter

import pytest

from edge.config.config import LimitsConfig
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.readings import Readings
from edge.core.time_base import TimeBase
from edge.decode.source_rules import DecodeContext
from edge.engine.engine import Engine
from edge.sparkplug import sequence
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
    rows, trial = hear(*BIRTH, say("DDATA", 5, 1, named("a", 3)))
    assert (rows[1:], trial.fallbacks["sequence_gap"]) == ([(5, {"a": 3})], 1)


def test_a_value_sent_after_a_gap_stands_though_its_clock_lags_the_nodes():
    def lagging(second, seq, name, value):
        return say("DDATA", second + 60, seq, named(name, value, timestamp=(T + second) * 1000))

    rows, _ = hear(*BIRTH, lagging(5, 0, "a", 3), lagging(6, 2, "b", 4), lagging(99, 3, "a", 5))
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
            if not isinstance(arrivals, Readings):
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


class Live:
    """A host that is told the time, and what it has said so far."""

    def __init__(self, toml=""):
        self.rejects, self.fallbacks, self.values, self.news = [], Counter(), [], {}
        context = DecodeContext(
            Clock(True), LimitsConfig(), min, self.rejects.append, self.fallbacks
        )
        self.host = Host(source_of(f"{PRESET}\n{toml}"), context)

    def hear(self, *story, at=0):
        for batch in self.host.decode(tahu.encode(story) if story else [], NOW + at):
            if isinstance(batch, Readings):
                self.news |= batch.unreadable
            else:
                self.values += [value for value in batch.values.value if not math.isnan(value)]
        return self

    @property
    def asks(self):
        return list(self.host.births.to_ask) == [("works", "edge1")]


@pytest.mark.parametrize("seq", [2, 3, 4, 7, 200], ids="seq {}".format)
def test_an_alias_is_not_trusted_after_a_gap_that_may_hide_a_birth(seq):
    before = [say("DDATA", 1 + n, n, aliased(0, 1)) for n in range(4)]
    after = [say("DDATA", 9 + n, (seq + n) % 256, aliased(1, 70)) for n in range(300)]
    rows, trial = hear(*BIRTH, *before, *after)
    trusted = seq == 4  # nothing was lost
    assert any(values["b"] == 70 for _, values in rows) == trusted
    assert trial.refused == ({} if trusted else {"no_birth": 300})


def test_messages_in_any_nearby_order_give_the_rows_of_the_right_order():
    story = [*BIRTH, *(say("DDATA", 1 + n, n % 256, aliased(n % 2, n)) for n in range(600))]
    story[300] = say("DBIRTH", 299, 298 % 256, named("b", 1, alias=0), named("a", 2, alias=1))
    first, *sent = tahu.encode(story)
    expected, _ = decode(PRESET, [first, *sent])
    assert len(expected) == 601
    for rng in map(random.Random, range(10)):
        order = sorted(range(len(sent)), key=lambda n: n + rng.uniform(0, 6))
        order = [again for n in order for again in [n] * (1 + (n > 9 and n % 99 == 0))]
        rows, trial = decode(PRESET, [first, *(sent[n] for n in order)])
        assert (rows, trial.refused, trial.fallbacks["sequence_gap"]) == (expected, {}, 0)


def test_a_missing_message_is_waited_for_until_the_time_that_the_host_gives():
    live = Live().hear(*BIRTH)
    assert live.host.due_at == math.inf
    live.hear(say("DDATA", 2, 1, named("a", 4)), at=10).hear(at=11.9)
    assert (live.values, live.host.due_at) == ([1, 2], NOW + 12)
    live.hear(say("DDATA", 1, 0, named("a", 3)), at=12.5)
    assert (live.values, live.host.due_at, live.asks) == ([1, 2, 3, 4], math.inf, False)
    live.hear(say("DDATA", 4, 3, named("a", 6)), at=20).hear(at=22)
    assert (live.values[4:], live.fallbacks["sequence_gap"], live.asks) == ([6], 1, True)
    live.hear(say("DDATA", 3, 2, named("a", 5)), say("DDATA", 5, 4, named("a", 7)), at=23)
    assert (live.values[4:], live.fallbacks["sequence_gap"]) == ([6, 5, 7], 1)


def test_past_the_limit_an_early_message_does_not_wait(monkeypatch):
    monkeypatch.setattr(sequence, "MAX_EARLY_BYTES", 1)
    live = Live().hear(*BIRTH, *(say("DDATA", n, n, named("a", 2 + n)) for n in (1, 2)))
    assert (live.values, live.host.due_at) == ([1, 2, 3, 4], math.inf)


def test_messages_that_cross_a_new_birth_keep_to_their_own_session():
    rows, trial = hear(
        *BIRTH,
        say("DBIRTH", 5, 1, named("b", 3, alias=0)),
        say("NBIRTH", 5, 0, session(5)),
        say("DDATA", 4, 250, aliased(0, 70)),
        say("DDATA", 6, 2, aliased(0, 4)),
    )
    assert rows[1:] == [(5, {"b": 3}), (6, {"b": 4})]
    assert +trial.fallbacks == {"outdated_message": 1}


@pytest.mark.parametrize("seq", [0, None])
def test_a_node_that_does_not_count_is_read(seq):
    story = [(topic, body | {"seq": 0}) for topic, body in BIRTH]
    rows, _ = hear(*story, *(say("DDATA", n, seq, aliased(0, n)) for n in (1, 2)))
    assert rows[-1] == (2, {"a": 2, "b": 2})


@pytest.mark.parametrize(
    ("story", "needed"),
    [
        pytest.param([say("DDATA", 1, 0, aliased(0, 3))], True, id="an alias, and no birth"),
        pytest.param([*BIRTH, say("DDATA", 1, 0, aliased(9, 3))], True, id="a new alias"),
        pytest.param([*BIRTH, say("DDATA", 1, 1, named("a", 3))], True, id="a gap cost a value"),
        pytest.param([say("DDATA", 1, 0, named("a", 3))], False, id="a name, and no birth"),
        pytest.param(
            [*BIRTH, say("DDATA", 1, 1, named("a", 3), named("b", 4))], False, id="all sent again"
        ),
    ],
)
def test_by_default_a_rebirth_is_asked_for_only_when_nothing_else_will_do(story, needed):
    settings = "", "rebirth = true", "rebirth = false"
    assert [Live(toml).hear(*story).hear(at=2).asks for toml in settings] == [needed, True, False]


@pytest.mark.parametrize(
    ("toml", "wait_s", "remedy"),
    [("rebirth = false", 5, "remove rebirth = false"), ("", 65.1, "spBv1.0/works/NCMD/edge1")],
)
def test_a_machine_is_unreadable_until_its_birth_and_in_time_overdue(toml, wait_s, remedy):
    live = Live(f"{toml}\nmachines.m = 'kiln'").hear(say("DDATA", 1, 0, aliased(0, 3)))
    assert live.host.due_at == pytest.approx(NOW + wait_s, abs=1e-3)
    assert not live.hear(at=wait_s - 0.1).news["kiln"].overdue
    assert live.hear(at=wait_s + 0.1).news["kiln"].overdue and live.host.due_at == math.inf
    assert remedy in live.news["kiln"].why and remedy in live.rejects[0].detail
    assert not any(live.hear(*BIRTH, at=99).news.values()) and not live.asks


def test_after_a_gap_the_machines_that_a_devices_metrics_named_are_unreadable():
    birth = say("DBIRTH", 0, 0, named("p1/a", 1, alias=0), named("p2/a", 2, alias=1))
    live = Live("tag_pattern = '{machine}/{signal}'")
    live.hear(birth, say("DDATA", 1, 2, aliased(0, 3))).hear(at=2)
    assert [name for name, why in live.news.items() if why] == ["p1", "p2"]


def compressed(message, pack, **outer):
    topic, content = message
    algorithm = {"name": b"algorithm", "datatype": 12, "string_value": b"GZIP"}
    outer |= {"uuid": b"SPBV1.0_COMPRESSED", "metrics": [algorithm] * (pack is gzip.compress)}
    return topic, payload_class()(body=pack(content), **outer).SerializeToString()


@pytest.mark.parametrize("pack", [zlib.compress, gzip.compress])
def test_compressed_payloads_are_read_with_their_seq_inside_or_out(pack):
    stale = {"properties": {"Quality": {"type": "Int32", "value": 500}}}
    data = say("DDATA", 1, None, aliased(0, 3), aliased(1, 9, **stale))
    *births, first, last = tahu.encode([*BIRTH, data, say("DDATA", 2, 1, aliased(0, 4))])
    sent = [*(compressed(birth, pack) for birth in births), last, compressed(first, pack, seq=0)]
    rows, trial = decode(PRESET, sent)
    assert [values for *_, values in rows] == [{"a": 1, "b": 2}, {"a": 3}, {"a": 4}]
    assert (trial.refused, +trial.fallbacks) == ({}, {"bad_quality": 1})


@pytest.mark.parametrize(
    ("pack", "reason"),
    [
        pytest.param(lambda _: zlib.compress(bytes(9 << 20)), "too_large", id="a bomb"),
        pytest.param(lambda body: zlib.compress(body)[:-4], "not_sparkplug", id="cut short"),
        pytest.param(lambda body: body, "not_sparkplug", id="not compressed"),
        pytest.param(lambda _: zlib.compress(b"\xff"), "not_sparkplug", id="not a payload"),
        pytest.param(
            lambda body: zlib.compress(compressed((b"", body), zlib.compress)[1]),
            "not_sparkplug",
            id="twice",
        ),
    ],
)
def test_what_cannot_be_inflated_is_refused(pack, reason):
    rows, trial = decode(PRESET, [compressed(tahu.encode(BIRTH)[1], pack)])
    assert (rows, trial.refused) == ([], {reason: 1})


def test_members_of_templates_are_read_by_alias():
    def template(alias, *members, **name):
        members = [{"type": "Double"} | member for member in members]
        return {"alias": alias, "type": "Template", "value": {"metrics": members}, **name}

    def instance(name, alias):
        motor = template(11, named("amps", 2, alias=12), name="motor")
        return template(alias, named("heat", 1, alias=10), motor, name=name)

    rows, trial = hear(
        say("DBIRTH", 0, 0, instance("pump", 1), instance("fan", 2)),
        say("DDATA", 1, 1, template(1, aliased(10, 3)), template(2, template(11, aliased(12, 4)))),
        say("DDATA", 2, 2, template(1, aliased(99, 5))),
        say("DDATA", 3, 4, {"name": "pump"} | template(1, aliased(10, 6))),
    )
    changed = {"pump/heat": 3, "pump/motor/amps": 2, "fan/heat": 1, "fan/motor/amps": 4}
    assert (rows[1:], trial.refused) == ([(1, changed)], {"unknown_metric": 1, "no_birth": 1})
