import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.config.load import load_config
from edge.config.presets import presets
from edge.core.errors import UserError
from tests.rig.layouts import LAYOUTS, good, messages
from tests.rig.payloads import START as T
from tests.rig.payloads import bad_payloads
from tests.rig.sources import NOW, decode

READINGS = [
    ("fan-2", T, {"heat": 70.25, "shake": 0}),
    ("fan-2", T + 600, {"heat": None, "shake": -1.5}),
    ("kiln", T, {"heat": 900, "shake": 2}),
]
ROWS = [(machine, time, good(values)) for machine, time, values in READINGS]


def test_every_preset_is_tested():
    assert {*LAYOUTS, "sparkplug"} == set(presets())


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_preset_reads_its_product_and_bad_quality_is_missing(name):
    assert decode(f"preset = '{name}'", messages(LAYOUTS[name], READINGS))[0] == ROWS


@pytest.mark.parametrize(
    ("toml", "topic", "body", "values"),
    [
        (
            "preset = 'telegraf'\nmachine = 'tags.unit'",
            "telegraf/a",
            {"metrics": [{"tags": {"unit": "m"}, "timestamp": T, "fields": {"a": 1}}]},
            {"a": 1},
        ),
        (
            "preset = 'thin-edge'\nignore = ['spare']",
            "te/device/m///m/",
            {"time": T, "a": 1, "phase": {"L1": 2}, "spare": 3, "properties": {"batch": 17}},
            {"a": 1, "phase.L1": 2},
        ),
        (
            "preset = 'opcua'",
            "opcua/json/data/p",
            {
                "DataSetWriterName": "m",
                "Timestamp": "2026-01-05T00:00:00.0000000Z",
                "Payload": {
                    "bare": 1,
                    "variant": {"Type": 11, "Body": 2},
                    "both": {"Value": {"Type": 8, "Body": "3"}},
                    "clamped": {"Value": 4, "StatusCode": 0x0030_0000},
                    "named": {"Value": 5, "Status": {"Symbol": "Good"}},
                    "uncertain": {"Value": 6, "StatusCode": {"Code": 0x4000_0000}},
                },
            },
            {"bare": 1, "variant": 2, "both": 3, "clamped": 4, "named": 5},
        ),
        (
            "preset = 'kepware'\nignore = ['_System.*', 'Spare?']",
            "iotgateway",
            {
                "timestamp": T * 1000,
                "values": [
                    {"id": name, "v": 1} for name in ("c.m.motor.a", "_System._Time", "c.m.Spare1")
                ],
            },
            {"motor.a": 1},
        ),
        (
            "topic = 'p/{line}/{unit}'\nmachine = '{line}-{unit}'\nmachines = { 1-x = 'm' }\n"
            "time = '\"at.local\"'\ntimezone = 'Asia/Tokyo'\nvalues = 'data.0'",
            "p/1/x",
            {"at.local": "2026-01-05T09:00:00", "data": [{"a": "1.5"}]},
            {"a": 1.5},
        ),
        (
            "topic = 'p'\nmachine = 'id'\nmachines = { 7 = 'm' }\ntime = 'ts'\nquality = 'q'",
            "p",
            [{"id": 7, "ts": T, "q": 192, "a": 1}, {"id": 7, "ts": T + 1, "q": 0, "a": 2}],
            {"a": 1},
        ),
        (
            "topic = 'p/{signal}'\nmachine_name = 'm'\nvalue = 'v'\nround_time = '1s'",
            "p/a",
            {"time": T + 0.012, "v": True},
            {"a": 1},
        ),
    ],
)
def test_other_layouts(toml, topic, body, values):
    rows, trial = decode(toml, [(topic, body)])
    assert (rows, trial.refused) == ([("m", T, values)], {})


@pytest.mark.parametrize("name", ["neuron", "kepware"])
def test_signals_are_renamed_scaled_and_kept_within_their_range(name):
    toml = f"""preset = '{name}'
    ignore = ['spare']
    signals.raw = {{ rename = 'heat', scale = 0.1, offset = -40, valid = [-20, 150] }}"""
    sent = [("m", T + n, {"raw": raw, "b": 1, "spare": 2}) for n, raw in enumerate([1000, 32767])]
    rows, trial = decode(toml, messages(LAYOUTS[name], sent))
    assert rows == [("m", T, {"heat": 60, "b": 1}), ("m", T + 1, {"b": 1})]
    assert trial.fallbacks["out_of_range"] == 1


def test_parts_of_a_reading_are_joined_and_held_when_max_age_is_set():
    toml = "topic = 'p/{machine}/+'\nmax_age = '10s'\nquality = 'ok'"
    parts = [{"a": 1}, {"b": 2}, {"b": 3}, {"b": 4}, {"a": 5}, {"a": 5, "ok": False}, {"b": 6}]
    times = [0, 0, 10, 11, 30, 31, 32]
    sent = [("p/m/x", {"time": T + t} | part) for t, part in zip(times, parts, strict=True)]
    assert [values for *_, values in decode(toml, sent)[0]] == [
        *({"a": 1, "b": 2}, {"a": 1, "b": 3}, {"b": 4}, {"a": 5}, {"b": 6})
    ]


@pytest.mark.parametrize(
    "bad", [{"a": None}, {"a": "fault"}, {"a": None, "c": 3}, {"a": 1, "ok": False}]
)
def test_a_bad_value_in_part_of_a_reading_ends_that_signals_hold_alone(bad):
    toml = "topic = 'p/{machine}'\nmax_age = '1h'\nquality = 'ok'"
    parts = [{"a": 1, "b": 2}, bad, {"c": 3}]
    sent = [("p/m", {"time": T + n} | part) for n, part in enumerate(parts)]
    rows, _ = decode(toml, [*sent, ("p/other", {"time": T, "b": 1, "ok": False})])
    assert rows[-1] == ("m", T + 2, {"b": 2, "c": 3})


@pytest.mark.parametrize("note", ["", "[0]", "]" * 40, "[" * 40, '"]"'])
@pytest.mark.parametrize(("depth", "refused"), [(32, {}), (33, {"too_deep": 1})])
def test_nesting_has_the_limit_of_plain_payloads(note, depth, refused):
    nest = json.loads("[" * (depth - 1) + "]" * (depth - 1))
    sent = [("p/m", {"time": T, "note": note, "a": 1, "nest": nest}), ("p/n", {"a": 1})]
    rows, trial = decode("topic = 'p/{machine}'", sent)
    assert (len(rows), trial.refused) == (2 - len(refused), refused)


def test_bare_values_are_joined_in_the_order_that_they_came():
    pairs = [("a", b"1"), ("b", b" +2.5\n"), ("a", b"1"), ("b", b"unavailable"), ("a", b"0")]
    sent = [(f"m/sensor/{signal}/state", body) for signal, body in pairs]
    rows, trial = decode("topic = '{machine}/sensor/{signal}/state'", sent)
    assert [values for *_, values in rows] == [{"a": 1, "b": 2.5}, {"a": 1}, {"a": 0}]
    assert [time for _, time, _ in rows] == pytest.approx([NOW] * 3, abs=1e-3)
    assert trial.refused == {"no_signals": 1}


@pytest.mark.parametrize(
    ("name", "topic", "body", "reason", "detail"),
    [
        ("kepware", "iotgateway", b"{", "not_json", "truncated"),
        ("kepware", "iotgateway", {"rows": []}, "no_signals", "values.*"),
        ("kepware", "iotgateway", {"values": [{"id": "x"}] * 2}, "bad_tag", "'x' does not fit"),
        ("kepware", "iotgateway", {"values": [{"id": "c.m.a", "t": "x"}]}, "bad_time", "'x'"),
        ("telegraf", "telegraf/a", {"fields": {"a": 1}}, "no_machine", "tags.machine"),
        ("neuron", "/neuron/a/b/c", {"node": "m"}, "not_an_object", "values"),
        ("neuron", "/neuron/a/b/c", {"node": "m", "values": {"a": "x"}}, "no_signals", "number"),
        ("umh", "umh/v1/a/m/_raw/s", {"other": 1}, "no_signals", "value"),
        ("umh", "umh/v1/a/m/s", {"value": 1}, "bad_topic", "fits no"),
    ],
)
def test_a_refusal_names_its_cause_and_its_own_topic(name, topic, body, reason, detail):
    rows, trial = decode(f"preset = '{name}'", [(topic, body)])
    assert (rows, trial.refused) == ([], {reason: 1})
    assert detail in trial.examples[reason].detail
    assert trial.examples[reason].topic == topic


def test_each_part_of_an_array_takes_its_own_way_to_the_items():
    first, second = (next(LAYOUTS["telegraf"](*reading))[1] for reading in READINGS[:2])
    rows, _ = decode("preset = 'telegraf'", [("telegraf/a", [{"metrics": [first]}, second])])
    assert rows == ROWS[:2]


def test_a_keep_alive_is_no_mistake():
    beat = {"Messages": [{"DataSetWriterId": 3, "MessageType": "ua-keepalive"}]}
    assert not decode("preset = 'opcua'", [("opcua/json/data/p", beat)])[1].refused


@pytest.mark.parametrize("name", LAYOUTS)
def test_generated_bad_payloads_cost_no_good_reading(name):
    sent = messages(LAYOUTS[name], READINGS)
    bad = [(sent[0][0], payload) for payload in bad_payloads(300, seed=1)]
    rows, trial = decode(f"preset = '{name}'", [*bad[:150], *sent[:1], *bad[150:], *sent[1:]])
    assert [row for row in rows if row[2].keys() & {"heat", "shake"}] == ROWS
    assert trial.refused.total() >= 280


KEYS = "values id v q t Messages Payload Value Status DataSetWriterId tags name node ts fields"
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "c.x.y"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=12,
)


def mutated(document, data):
    if not isinstance(document, dict | list) or not document or not data.draw(st.integers(0, 5)):
        return data.draw(JSON)
    place = data.draw(st.sampled_from(list(document if isinstance(document, dict) else [0])))
    document[place] = mutated(document[place], data)
    return document


@settings(max_examples=250)
@given(st.sampled_from(list(LAYOUTS)), st.data())
def test_a_damaged_message_does_not_disturb_its_neighbours(name, data):
    topic, body = next(LAYOUTS[name]("other", T, {"x": 1, "y": 2}))
    sent = [(topic, mutated(body, data)), *messages(LAYOUTS[name], READINGS)]
    rows, _ = decode(f"preset = '{name}'", sent)
    assert [row for row in rows if row[0] in ("fan-2", "kiln")] == ROWS
    assert all(math.isfinite(value) for *_, values in rows for value in values.values())


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("preset = 'kepwear'", "sources[1]: preset is 'kepwear'; use one of chirpstack, kepware"),
        ("machine = 'id'", "sources[1]: it has no topic; set topic, or preset"),
        ("topic = 'a/+'", "machine is '{machine}'; nothing captures {machine}"),
        ("topic = 'a/{machine'", "topic is 'a/{machine'; write a capture"),
        ("topic = '{machine}/{signal}'", "takes in topics.scores; begin it with fixed levels"),
        ("topic = '$share/g/{machine}'", "shared subscription"),
        ("preset = 'umh'\n[[sources]]\npreset = 'umh'", "as in sources[1]"),
        ("preset = 'umh'\nvalu = 'v'", "unknown key sources[1].valu; did you mean value?"),
        ("preset = 'umh'\nvalue = '$.a[0]'", "value is '$.a[0]'; '$' is no key"),
        ("preset = 'umh'\nvalue = 'a.*'", "only `each` may hold *"),
        ("preset = 'umh'\ntime = '^t'", "time is '^t'; each ^ steps out"),
        ("preset = 'umh'\nvalues = 'v'", "values is 'v', but signal or value is set"),
        ("preset = 'umh'\nmax_age = 'long'", "max_age is 'long'"),
        ("preset = 'umh'\nbad_if = { '^q' = 1 }", "bad_if.^q is 1; each ^ steps out"),
        ("preset = 'umh'\ndelta_if = { kind = 'delta' }", "set keyframe_time too"),
        ("preset = 'neuron'\nkeyframe_time = 't'", "keyframe_time is 't', which is for values"),
        ("preset = 'umh'\nwait_s = 0", "sources[1].wait_s is 0"),
        ("preset = 'umh'\nrebirth = true", 'only preset = "sparkplug"'),
        ("preset = 'umh'\nsignals.a = {}\nsignals.b.scale = 0", "sources[1].signals.b: scale is 0"),
        ("preset = 'umh'\nsignals.a.valid = [5, 1]", "valid is [5.0, 1.0]; write [low, high]"),
        ("preset = 'umh'\nsignals.a.scal = 2", "sources[1].signals.a.scal; did you mean scale?"),
        ("preset = 'sparkplug'\ntopic = 'spBv1.0/+/DDATA/#'", "all of a node's messages"),
        ("preset = 'sparkplug'\ntime = 't'", "Sparkplug has its own"),
    ],
)
def test_a_mistake_in_a_mapping_names_key_value_and_remedy(tmp_path, toml, said):
    (path := tmp_path / "forewarn.toml").write_text(f"[[sources]]\n{toml}")
    with pytest.raises(UserError) as refusal:
        load_config(path)
    assert said in str(refusal.value)


def test_an_age_must_be_on_the_models_clock():
    with pytest.raises(UserError, match=r"max_age is 30 .* add s, m, h or d"):
        decode("preset = 'umh'\nmax_age = 30", [])


def test_no_message_is_subscribed_to_twice(tmp_path):
    text = "[[sources]]\ntopic = 'sensors/{machine}/#'\n[[sources]]\npreset = 'sparkplug'"
    (path := tmp_path / "forewarn.toml").write_text(text)
    assert load_config(path).filters == ["forewarn/events/+", "sensors/+/#"]
