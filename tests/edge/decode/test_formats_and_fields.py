"""SenML, line protocol, and values that are not bare numbers."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.decode.line_protocol import parse_lines
from tests.rig import tahu
from tests.rig.gateway import Gateway
from tests.rig.payloads import START as T
from tests.rig.payloads import bad_payloads
from tests.rig.programs import until
from tests.rig.sources import NOW, decode

WIDE, BARE = "topic = 'p/{machine}'\n", "topic = 'p/{machine}/{signal}'\n"
SENML, INFLUX = (
    "topic = 'p'\nformat = 'senml'",
    "topic = 'p'\nformat = 'influx'\nmachine = 'tags.m'",
)


def values_of(toml, cells):
    """What signal `a` reads as, which must be the same in each layout."""
    layouts = [
        (WIDE, [("p/m", {"time": T + n, "a": cell, "b": 1}) for n, cell in enumerate(cells)]),
        (
            BARE + "value = 'v'\n",
            [("p/m/a", {"time": T + n, "v": cell}) for n, cell in enumerate(cells)],
        ),
        (BARE, [("p/m/a", cell.encode()) for cell in cells]),
    ]
    runs = [decode(layout + toml, sent) for layout, sent in layouts]
    found = [[values["a"] for *_, values in rows if "a" in values] for rows, _ in runs]
    assert found[0] == found[1] == found[2]
    return found[0], runs[0][1].notes


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        (["1500 RPM", "1501 RPM"], [1500, 1501], "RPM"),
        (["61,5°C", "fault", "-2 °C", "7"], [61.5, -2, 7], "°C"),
        (["99A", "100A", "5A"], [99, 100, 5], "A"),
        (["[61.5]", "[2]"], [61.5, 2], None),
        (["042", "07", "0", "0.25"], [42, 7, 0, 0.25], None),
        (["0042 V", "0043 V"], [42, 43], "V"),
        (["1500", "E001", "1501"], [1500, 1501], None),
        (["65dB", "71dB"], [65, 71], "dB"),
        (["+ 61.5", "- 2.5", "2e3"], [61.5, -2.5, 2000], None),
        (["4711XK", "1.2.3 beta"], [], None),
        (["900 W", "1.2 kW"], [900, 1.2], ""),
    ],
)
def test_a_number_is_read_with_its_unit_or_brackets(cells, numbers, unit):
    found, notes = values_of("", cells)
    assert (found, notes.units.get("a")) == (numbers, unit)
    assert any("comes in both" in text for text in notes.warnings) == (unit == "")


@pytest.mark.parametrize("odd", ["026B", "02E1", "FFFE"])
def test_a_field_that_shows_hexadecimal_is_never_decimal(odd):
    found, notes = values_of("", ["0267", "1234", odd])
    assert found == []
    assert "hex = true" in notes.warnings[0]


def test_padded_digits_are_not_read_until_the_config_gives_their_base():
    found, notes = values_of("", ["0267", "0270", "1234"])
    assert found == [] and "hex = true or hex = false" in notes.warnings[0]
    assert values_of("signals.a.hex = false", ["0267", "0270"])[0] == [267, 270]


def test_padded_digits_are_decimal_once_many_values_have_shown_no_letter():
    cells = [f"{n:04}" for n in range(980, 1020)]
    assert values_of("", cells)[0] == list(range(980, 1020))
    assert values_of("", [*cells, "03FA"])[0] == []


@pytest.mark.parametrize(
    "cells", [["1267", "12e1", "12eb"], ["267", "26B", "2E1"], ["02 67", "02 E1"]]
)
def test_hexadecimal_need_not_have_a_leading_zero_or_whole_bytes(cells):
    assert values_of("", cells)[0] == []
    numbers = [int(cell.replace(" ", ""), 16) for cell in cells]
    assert values_of("signals.a.hex = true", cells)[0] == numbers


@pytest.mark.parametrize(
    ("rule", "cells", "numbers"),
    [
        ("hex = true", ["0267", "02E1", "1234", "12E3", "0xff"], [615, 737, 4660, 4835, 255]),
        ("hex = true, signed = true", ["FFFE", "7F"], [-2, 127]),
        ("hex = true, bits = [18, 31], signed = true", ["FFF8FFFF", "0008FFFF"], [-2, 2]),
        ("hex = true", ["F" * 16, "zz"], []),
        ("hex = false", ["0267", "02E1"], [267, 20]),
    ],
)
def test_hexadecimal_is_read_as_configured(rule, cells, numbers):
    assert values_of(f"signals.a = {{ {rule} }}", cells)[0] == numbers


@pytest.mark.parametrize("array", [[1, 2.5], "[1, 2.5]"])
def test_a_short_array_is_several_signals_and_a_long_one_is_dropped(array):
    expected = {"a.0": 1, "a.1": 2.5}
    rows, trial = decode(WIDE, [("p/m", {"a": array, "wave": [0] * 17})])
    assert (rows[0][2], trial.fallbacks["dropped_field"]) == (expected, 1)
    rows, _ = decode(BARE, [("p/m/a", array), ("p/m/b", [3]), ("p/m/c", 4)])
    assert rows[0][2] == expected | {"b": 3, "c": 4}


def test_a_unit_follows_a_rename_but_not_a_scale():
    toml = BARE + "value = 'v'\nunit = 'u'\nsignals.a.rename = 'heat'\nsignals.b.scale = 10"
    sent = [(f"p/m/{name}", {"v": 1, "u": "°F"}) for name in "ab"]
    assert decode(toml, sent)[1].notes.units == {"heat": "°F"}


def test_sparkplug_gives_its_engineering_unit():
    metric = {
        "name": "a",
        "value": 1,
        "properties": {"engUnit": {"type": "String", "value": "bar"}},
    }
    sent = tahu.encode([("spBv1.0/g/NBIRTH/m", {"timestamp": T * 1000, "metrics": [metric]})])
    assert decode("preset = 'sparkplug'", sent)[1].notes.units == {"a": "bar"}


def test_a_machine_is_made_of_several_fields_and_a_stamp_can_be_refused():
    toml = "topic = 'p/{hall}'\ncaptures.n = 'at.no'\nmachine = '{hall}-{n}'\ntime = false"
    rows, _ = decode(toml, [("p/h", {"at": {"no": 7}, "time": 900, "a": 1})])
    assert [(machine, time != time, values) for machine, time, values in rows] == [
        ("h-7", True, {"a": 1})
    ]


@pytest.mark.parametrize(
    ("pack", "rows"),
    [
        (
            [
                {"bn": "m:", "bt": T, "bv": 10, "n": "a", "v": 1},
                {"n": "a", "t": -5, "v": 2},
                {"bn": "k/", "n": "on", "vb": True},
                {"n": "total", "s": 3},
            ],
            [("k", T, {"on": 1, "total": 3}), ("m", T - 5, {"a": 12}), ("m", T, {"a": 11})],
        ),
        ([{"n": "urn:dev:ow:1a:heat", "t": T, "v": 1}], [("urn:dev:ow:1a", T, {"heat": 1})]),
        (
            [{"bn": "urn:dev:ow:1a", "bt": T}, {"u": "%RH", "v": 1}, {"u": "Cel", "v": 2}],
            [("urn:dev:ow:1a", T, {"%RH": 1, "Cel": 2})],
        ),
        (
            [{"bn": "m:a", "t": -10, "v": 1}, {"v": 2}],
            [("m", NOW - 10, {"a": 1}), ("m", NOW, {"a": 2})],
        ),
        ([{"n": "m:a", "bt": 900, "v": 1}], [("m", NOW, {"a": 1})]),
    ],
)
def test_senml_bases_stand_for_later_records(pack, rows):
    assert decode(SENML, [("p", pack)])[0] == rows


def test_line_protocol_has_types_escapes_comments_and_several_lines():
    lines = rf"""# a comment
        a\ b,m=x\,y,k=v heat=1.5,rev\=s=-2i,n=3u,on=t,note="a, b=\"c\"" {T}000000000

        c,m=z heat=1e3,on=FALSE {T}"""
    assert decode(INFLUX, [("p", lines.encode())])[0] == [
        ("x,y", T, {"heat": 1.5, "rev=s": -2, "n": 3, "on": 1}),
        ("z", T, {"heat": 1000, "on": 0}),
    ]


@given(
    st.dictionaries(
        st.text("aiu_.", min_size=1, max_size=3),
        st.sampled_from(["1", "-2.5", "3i", "4u", "1e3", "true", "f", ".5"]),
        min_size=1,
    ),
    st.sampled_from(["", f" {T}"]),
)
def test_the_quick_way_through_a_line_is_the_same_as_the_full_one(fields, stamp):
    line = f"m,a=i {','.join(map('='.join, fields.items()))}{stamp}".encode()
    assert parse_lines(line) == parse_lines(b"#\n" + line)


@pytest.mark.parametrize(
    ("toml", "good", "reason"),
    [
        (SENML, b'[{"n": "m:a", "t": %d, "v": 1}]' % T, "not_senml"),
        (INFLUX, b"x,m=m a=1 %d" % T, "not_line_protocol"),
    ],
)
def test_bad_payloads_cost_no_good_one(toml, good, reason):
    rng = random.Random(0)
    bad = bad_payloads(300) + [bytes(rng.choices(b' ,=\\"\na1', k=9)) for _ in range(500)]
    rows, trial = decode(toml, [("p", payload) for payload in [*bad, good]])
    assert rows == [("m", T, {"a": 1})]
    assert trial.refused[reason] > 700


def test_an_alert_has_the_payloads_unit_after_a_crash_and_a_dropped_field_is_logged(
    broker, client, tmp_path
):
    config = "[[alerts.limits]]\nsignal = 'heat'\nhigh = 90\ndelay = 0"
    with Gateway(tmp_path, None, broker.url, config=config) as gateway:
        for n in range(4):
            client.publish("sensors/m", {"time": T + n, "heat": "61.5 °F", "state": "idle"})
        gateway.await_readings(4)
        assert gateway.metric("fallbacks_total", reason="dropped_field") == 4
        assert gateway.log.count("dropping the field 'state', which holds text") == 1
        gateway.kill()
        gateway.start()
        for n in range(4, 8):
            client.publish("sensors/m", {"time": T + n, "heat": 120})
        alert = until(lambda: client.on("forewarn/alerts/m/limit"))[0]
    assert "heat is 120 °F, above its high limit of 90 °F" in alert["text"]
