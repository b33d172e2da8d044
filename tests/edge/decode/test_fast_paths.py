"""Each quick way to read a batch gives what the general way gives."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge.config.config import Config, LimitsConfig
from edge.core.clock import Clock
from edge.decode import mapping, typed_records
from edge.decode.decoder import Decoder
from edge.decode.json_parse import MAX_DEPTH, parse_batch, parse_document, parse_each
from edge.decode.rejects import RejectError
from edge.decode.schema_inference import items_parser
from edge.decode.source_rules import DecodeContext
from edge.mqtt.inbox import Withheld
from edge.sparkplug import host
from edge.sparkplug.wire_format import parse_group, payload_class
from tests.rig.layouts import LAYOUTS
from tests.rig.payloads import START
from tests.rig.sources import source_of

ODD_CELLS = [None, True, 7, 10**30, "1.5", "Bad", "", [1], {"x": 1}, float("nan"), float("inf")]
ODD_PAYLOADS = [b"", b"[]", b"{}", b"null", b"[1]", b'{"a":1', b'{"a":1}{"a":2}', b'{"a":"\xff"}']
ODD_PAYLOADS += [b'{"a":1,"a":2}', b'{"\\u0061":3}', b'{"a":1e999}', *Withheld]


def plain_message(rng, oddness):
    def reading():
        fields = {"time": START + rng.randrange(99), "a": rng.random(), "b": 2, "é": rng.random()}
        while rng.random() < oddness:
            fields[rng.choice([*fields, 'q"', "", f"n{rng.randrange(9)}"])] = rng.choice(ODD_CELLS)
            if rng.random() < 0.5:
                del fields[rng.choice(list(fields))]
                break
        return dict(rng.sample(list(fields.items()), len(fields)))

    topic = f"sensors/m{rng.randrange(20)}".encode()
    if rng.random() >= oddness:
        return topic, json.dumps(reading()).encode()
    topic = rng.choice([topic] * 6 + [b"elsewhere", b"forewarn/events/m1"])
    array = json.dumps([reading() for _ in range(rng.randrange(4))]).encode()
    return topic, rng.choice([array, rng.choice(ODD_PAYLOADS)])


def decoded(batches, max_signals):
    rejects, fallbacks, found = [], Counter(), []
    config = Config(limits=LimitsConfig(signals=max_signals))
    decoder = Decoder(config, Clock(True), lambda *_: 0, rejects.append, fallbacks)
    for messages in batches:
        tables, reports = decoder.decode(*zip(*messages, strict=True), START)
        for t in tables:
            found.append((t.names, t.machine.tolist(), t.signals, t.time.tobytes()))
            found.append(t.values.tobytes())
        found.append(repr(reports))
    return (found, rejects, +fallbacks), any(type(r) is not dict for r in decoder._plain.rows)


@pytest.mark.parametrize("seed", range(24))
def test_records_give_the_readings_and_refusals_that_dicts_give(seed, monkeypatch):
    rng = random.Random(seed)
    oddness, max_signals = rng.choice([0, 0.01, 0.3]), rng.choice([5, 100])
    first = oddness if max_signals == 100 else 0
    batches = [[plain_message(rng, odd) for _ in range(200)] for odd in (first, oddness, oddness)]
    quick, had_records = decoded(batches, max_signals)
    monkeypatch.setattr(typed_records, "_SAMPLE", 10**9)
    assert had_records
    assert (quick, False) == decoded(batches, max_signals)


@pytest.mark.parametrize("seed", range(10))
def test_a_batch_of_documents_is_each_document_alone(seed):
    rng = random.Random(seed)
    deep = [b'{"a":' * n + b"1" + b"}" * n for n in (MAX_DEPTH, MAX_DEPTH + 1)]
    deep += [b"[" * n + b"1" + b"]" * n for n in (MAX_DEPTH, MAX_DEPTH + 1, 5000)]
    wide = [json.dumps([{"a": text}] * 40).encode() for text in ("x", "]", '"')]
    choices = [*deep, *wide, *(p for p in ODD_PAYLOADS if isinstance(p, bytes)), b'{"a":NaN}']
    payloads = rng.choices(choices, k=40) if seed else deep[:2]
    expected, refused, refusals = [], [], []
    for place, payload in enumerate(payloads):
        try:
            expected += [(document, place) for document in parse_document(payload)]
        except RejectError as why:
            refused.append((place, why.cause))
    found, places = parse_batch(payloads, lambda n, why: refusals.append((n, why.cause)))
    assert (list(zip(found, places.tolist(), strict=True)), refusals) == (expected, refused)


@pytest.mark.parametrize("seed", range(80))
def test_stamps_that_are_alike_or_repeat_are_read_as_one_by_one(seed):
    rng = random.Random(seed)
    clock = Clock(True, rng.choice([UTC, ZoneInfo("Europe/Berlin")]))
    start = datetime.fromisoformat(rng.choice(["2026-10-25", "2026-03-29", "2026-06-01"]))
    moments = [start + timedelta(hours=4 * rng.random()) for _ in range(rng.choice([5, 500]))]
    spell = rng.choice(["{}", "{}", "{}Z", "{}+02:00", "{:%Y%m%d}"])
    stamps = [spell.format(moment) for moment in rng.choices(moments, k=150)]
    stamps += rng.choice([[], [], [None], [1, True], [[1]], ["2026-01-01T00:00Z"], ["bad"]])
    np.testing.assert_equal(tuple(clock.parse_all(stamps)), tuple(clock._parse_each(stamps)))


def sparkplug_story(rng, oddness):
    kinds = rng.choice([[10] * 4, [9] * 4, [10, 3, 11, 12]])
    field = {10: "double_value", 9: "float_value", 3: "int_value", 11: "boolean_value"}
    key, stamped = rng.choice(["alias", "name"]), rng.random() < 0.7
    odd = [{"is_null": True}, {"is_historical": True}, {"timestamp": 0}, {"timestamp": 10**15}]
    odd += [{"alias": 99}, {"name": b"new"}, {"long_value": 5}, {"is_null": False}]
    for n in range(600):
        kind, sent = "DBIRTH" if n < 3 else "DDATA", (START + n) * 1000
        if rng.random() < oddness:
            kind = rng.choice(["DBIRTH", "DDEATH"])
        metrics = []
        for alias in range(4) if n < 3 or rng.random() < 0.8 else rng.sample(range(4), 2):
            names = {"alias": alias, "name": b"s%d" % alias}
            metric = names | {"datatype": kinds[alias]} if kind == "DBIRTH" else {key: names[key]}
            number = rng.choice([0, 1, 2**32 - 1])
            metric |= {field[kinds[alias]]: number} if kinds[alias] in field else {}
            metric |= {"timestamp": sent - rng.randrange(9)} if stamped else {}
            metrics.append(metric | (rng.choice(odd) if rng.random() < oddness else {}))
        seq = (n + 5 * (n % 190 == 189)) % 256
        content = payload_class()(timestamp=sent, seq=seq, metrics=metrics).SerializeToString()
        if n % 250 == 249:  # one metric with two aliases, and its neighbour with none
            twice, never = b"\x12\x04\x10\x01\x10\x02", b"\x12\x00"
            content = rng.choice([content + twice + never, b"\xff", Withheld.RETAINED])
        yield f"spBv1.0/works/{kind}/edge1/m{n % 3}".encode(), content


def columns(arrivals):
    v = arrivals.values
    arrays = v.machine, v.time, v.signal, v.value, v.max_age
    return arrivals.names, v.signals, [array.tobytes() for array in arrays]


def heard(story):
    rejects, fallbacks = [], Counter()
    context = DecodeContext(Clock(True), LimitsConfig(), lambda *_: 0, rejects.append, fallbacks)
    arrivals, news = host.Host(source_of("preset = 'sparkplug'"), context).decode(story, START)
    return columns(arrivals), news.unreadable, rejects, fallbacks


@pytest.mark.parametrize("seed", range(30))
def test_sparkplug_by_column_is_sparkplug_by_metric(seed, monkeypatch):
    rng = random.Random(seed)
    story = list(sparkplug_story(rng, rng.choice([0, 0.002])))
    found = []
    monkeypatch.setattr(host, "parse_group", lambda c: found.append(parse_group(c)) or found[-1])
    quick = heard(story)

    def one_by_one(contents):
        return parse_each(payload_class().FromString, contents, (Exception,))[0], [None] * len(
            contents
        )

    monkeypatch.setattr(host, "parse_group", one_by_one)
    assert any(any(alike) for _, alike in found)
    assert quick == heard(story)


def spoiled(rng, node, oddness):
    if rng.random() < oddness:
        return rng.choice([*ODD_CELLS, {}, [], {"Value": None}, {"Code": 2**31}])
    if isinstance(node, list):
        return [spoiled(rng, item, oddness) for item in node]
    if not isinstance(node, dict):
        return node
    extra = {rng.choice(["Status", "x", "Payload"]): 2**31} if rng.random() < oddness else {}
    return {k: spoiled(rng, v, oddness) for k, v in node.items() if rng.random() >= oddness} | extra


def mapped(preset, batches):
    rejects, fallbacks = [], Counter()
    config = Config(sources=(source_of(f"preset = '{preset}'"),))
    decoder = Decoder(config, Clock(True), lambda *_: 0, rejects.append, fallbacks)
    found = [
        list(map(columns, decoder.decode(*zip(*messages, strict=True), START)[0]))
        for messages in batches
    ]
    return found, rejects, fallbacks


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("preset", ["kepware", "opcua", "neuron-tags"])
def test_items_as_records_give_the_values_and_refusals_that_dicts_give(preset, seed, monkeypatch):
    rng = random.Random(seed)

    def message(n, oddness):
        values = {name: rng.choice([None, *range(30)]) for name in "abc"}
        ((topic, body),) = LAYOUTS[preset](f"m{n % 7}", START + n, values)
        payload = json.dumps(spoiled(rng, body, oddness)).encode()
        if oddness == 0.1 and n % 50 == 0:  # in a field that nobody wants
            unwanted = rng.choice([b'"\xff"', b"[" * 40 + b"]" * 40, b'"\\ud800"', b"1e999"])
            payload = b'{"z":' + unwanted + b"," + payload[1:]
        return topic.encode(), payload

    batches = [[message(n, oddness) for n in range(150)] for oddness in (0, 0.02, 0.1)]
    designed = []
    monkeypatch.setattr(
        mapping, "items_parser", lambda *a: designed.append(items_parser(*a)) or designed[0]
    )
    quick = mapped(preset, batches)
    monkeypatch.setattr(typed_records, "_SAMPLE", 10**9)
    assert designed[0]
    assert quick == mapped(preset, batches)
