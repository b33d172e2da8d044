"""A value means the same in a history file as in a live message. Each table runs through both."""

import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.config.config import Config
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.core.values import parse_number, parse_numbers, without_placeholders
from edge.decode.decoder import Decoder
from tests.rig.sources import decode, rows_of
from tests.trainer.history.tables import rows
from trainer.history.files.sql import connect, number_sql

NUMBERS = {
    "12": 12, " -1.5 ": -1.5, "+.5": 0.5, "5.": 5, "1e3": 1000, "1.234": 1.234, "007": 7,
    "ON": 1, "off": 0, "Yes": 1, "no": 0, "TRUE": 1, "   false   ": 0,
    "1,5": 1.5, "-0,125": -0.125, "1234,567": 1234.567, "1,5e3": 1500,
    "1,234.5": 1234.5, "1.234,5": 1234.5, "1,234,567": 1234567, "1.234.567": 1234567,
    "1 234,5": 1234.5, "1\u202f234": 1234, "1'234.5": 1234.5,
    "\u22123": -3, "\uff11\uff12": 12, "\u0661\u0662": 12,
    **dict.fromkeys(["1_2", "1_000.5", "Bad", "online", "", "-", ",", "e5", "nan", "inf", "1e999"]),
    "61.5 °C": 61.5,
    **dict.fromkeys(["0x10", "1,2,3", "1.2.3", "12 34", "12:30", "1/2"]),
}  # fmt: skip
QUALITIES = {
    **dict.fromkeys(["Good", "GOOD", "GoodLocalOverride", "Good (192)", "ok", "Valid", ""], True),
    **dict.fromkeys([192, 216, "192", "0xC0", 1, True, "yes"], True),
    **dict.fromkeys(["Bad", "Bad_NotConnected", "Uncertain", "Not good", "false", "no"], False),
    **dict.fromkeys([0, 24, 64, 500, 2**31, -(2**31), "0x80000000", "E", "Stale"], False),
}
TAGS = [
    ("{machine}.{signal}", "m.motor.heat", ("m", "motor.heat")),
    ("{channel}.{machine}.{signal}", "c.m.heat", ("m", "heat")),
    ("*.{machine}.{signal}", "c.m.motor.heat", ("m", "motor.heat")),
    ("{machine}.{signal}.*", "m.motor.heat.PV", ("m", "motor.heat")),
    ("{machine}.{signal}.{field}", "m.heat.PV.raw", ("m", "heat")),
    ("{signal}_{machine}", "heat_m", ("m", "heat")),
    ("{signal...}_{machine}", "motor_heat_m", ("m", "motor_heat")),
    ("{signal}_{machine...}", "heat_pump_7", ("pump_7", "heat")),
    ("[{1-a}]+{machine}/{signal}", "[{1-a}]+m/heat", ("m", "heat")),
]
SINGLE_VALUES = "topic = 'p/{machine}'\nsignal = 'tag'\nvalue = 'value'\nquality = 'quality'\n"


def from_file(load, cell, **flags):
    history = load(f'time;x;other\n1;"{cell}";1\n2;7;1\n3;8;1\n', **flags)
    return rows(history, ["x"])[0][2]


def from_source(toml, **fields):
    found, _ = decode(toml, [("p/m", {"time": 1, "tag": "x"} | fields)])
    return found[0][2].get("x") if found else None


@pytest.mark.parametrize(("cell", "number"), NUMBERS.items())
def test_numbers(load, cell, number):
    assert from_file(load, cell) == number
    assert from_source(SINGLE_VALUES, value=cell) == number
    assert from_source("topic = 'p/{machine}'\nmax_age = '1m'", x=cell) == number
    # What else is in its column decides which of the decoder's paths a value takes.
    for neighbour in (cell, 7, None, "7", "text"):
        decoder = Decoder(Config(), Clock(True), min, print, Counter())
        payloads = [json.dumps({"time": 1, "x": x, "y": 1}).encode() for x in (cell, neighbour)]
        batches, _ = decoder.decode([b"sensors/m"] * 2, payloads, 0)
        assert rows_of(batches)[0][2].get("x") == number


@pytest.mark.parametrize(
    ("decimal", "cell", "number"),
    [
        *(("point", "1,234", 1234), ("point", "1.234", 1.234), ("point", "1,5", 1.5)),
        *(("comma", "1,234", 1.234), ("comma", "1.234", 1234), ("comma", "1.5", 1.5)),
    ],
)
def test_a_stated_decimal_mark(load, decimal, cell, number):
    assert from_file(load, cell, decimal=decimal) == number
    assert from_source(f"{SINGLE_VALUES}decimal = '{decimal}'", value=cell) == number
    assert from_source(f"topic = 'p/{{machine}}'\ndecimal = '{decimal}'", x=cell) == number


@pytest.mark.parametrize("cell", ["1,234", "-12,500", "1,234e3"])
def test_a_comma_that_may_mark_decimals_or_thousands_is_never_guessed(load, cell):
    with pytest.raises(UserError, match="--decimal comma"):
        from_file(load, cell)
    assert from_source(SINGLE_VALUES, value=cell) is None


def test_an_ip_address_in_a_message_is_no_number():
    assert from_source(SINGLE_VALUES, value="192.168.100.200") is None


def test_the_sql_and_the_decoder_agree_on_any_text(tmp_path):
    db = connect(tmp_path)
    pieces = [*"0123.,,.+-eE_ '\t\xa0\u2212\uff11x", "234", "000", "on", "No"]

    @given(st.lists(st.lists(st.sampled_from(pieces), max_size=6).map("".join), min_size=1))
    def check(cells):
        for decimal, comma_parts in {"point": set(), "comma": {0}}.items():
            query = f"SELECT {number_sql('c', comma_parts)} FROM (SELECT 0 part, unnest(?) c)"
            in_file = [number for (number,) in db.execute(query, [cells]).fetchall()]
            for live in parse_numbers(cells, decimal), [parse_number(c, decimal) for c in cells]:
                np.testing.assert_array_equal(np.array(in_file, float), live)

    check()


def good_in_file(load, qualities, config=None):
    lines = "".join(f"{n},x,5,{quality}\n{n},y,1,\n" for n, quality in enumerate(qualities))
    history = load("time,tag,value,quality\n" + lines, config, max_age="0")
    return [row[2] == 5 for row in rows(history, ["x"])]


@pytest.mark.parametrize(("quality", "good"), QUALITIES.items())
def test_qualities(load, quality, good):
    assert good_in_file(load, [quality, 192]) == [good, True]
    assert (from_source(SINGLE_VALUES, value=5, quality=quality) == 5) == good


def test_both_take_a_list_of_good_qualities(load):
    good, qualities = "good = ['A*', 0, [90, 100]]", ["auto", 0, 95, "Good", 192]
    live = [from_source(SINGLE_VALUES + good, value=5, quality=q) == 5 for q in qualities]
    assert good_in_file(load, qualities, f"[history]\n{good}") == live == [True] * 3 + [False] * 2


@pytest.mark.parametrize(
    ("qualities", "good"),
    [
        pytest.param([0, 0x00D8_0000, 2**30, 2**31], [1, 1, 0, 0], id="OPC UA"),
        pytest.param([0, 0, 216], [0, 0, 1], id="OPC Classic"),
        pytest.param([1, 1, 0], [1, 1, 0], id="a flag for valid"),
        pytest.param([0, 0, 1], [1, 1, 0], id="a flag for an error"),
        pytest.param(["false", "false", "true"], [0, 0, 1], id="words"),
    ],
)
def test_a_files_other_qualities_say_whether_zero_is_good(load, caplog, qualities, good):
    assert good_in_file(load, qualities) == good
    assert "`good` lists what does" in caplog.text


@pytest.mark.parametrize(
    ("states", "kept"),
    [
        (["Running", "Stopped"], [1, 1]),
        (["Running", "", "Stopped"], [1, 1, 1]),
        (["", "", "E"], [1, 1, 0]),
        (["Running", "Running", "Comm lost"], [1, 1, 0]),
        (["Running", "Error 7", "Stopped"], [1, 0, 1]),
    ],
)
def test_a_machines_state_is_no_bad_quality_but_an_unknown_code_is(load, caplog, states, kept):
    assert good_in_file(load, states) == kept
    assert ("not known to mean good" in caplog.text) != all(kept)


@pytest.mark.parametrize(
    ("first", "second", "config"),
    [
        ("Bad", "Uncertain", None),
        ("2", "3", None),
        ("0x80000000", "2147483648", None),
        ("Running", "Stopped", "[history]\ngood = ['Auto']"),
    ],
)
def test_a_file_with_no_good_quality_names_the_remedies(load, first, second, config):
    table = f"time,tag,value,status\n1,x,5,{first}\n2,x,6,{second}\n"
    with pytest.raises(UserError, match=rf"'{first}', '{second}' .*\[history].*--ignore 'status'"):
        load(table, config)
    assert len(load(table, config, ignore="status").readings) == 2


def tag_in_file(load, pattern, tag):
    readings = load(f"time,tag,value\n1,{tag},5\n2,{tag},6\n", tag_pattern=pattern).readings
    return *readings.names, *readings.signals


@pytest.mark.parametrize(("pattern", "tag", "meant"), TAGS)
def test_tag_patterns(load, caplog, pattern, tag, meant):
    assert tag_in_file(load, pattern, tag) == meant
    assert "two ways" not in caplog.text
    toml = f"topic = 'p'\ntag = 'tag'\ntag_pattern = '{pattern}'\nvalue = 'value'"
    [(machine, _, values)], _ = decode(toml, [("p", {"time": 1, "tag": tag, "value": 5})])
    assert (machine, *values) == meant


def test_a_pattern_may_leave_the_machine_to_the_rest_of_the_table(load):
    assert tag_in_file(load, "*.{signal}", "c.heat") == ("plant", "heat")


def test_a_signal_before_the_machine_splits_as_it_did_in_release_0_1(load, caplog):
    assert tag_in_file(load, "{signal}_{machine}", "motor_heat_m") == ("m", "motor_heat")
    assert "write {signal...}_{machine}" in caplog.text


def test_placeholders(load):
    sent = np.array([[-9999, -999.9], [5, -9999.5]])
    table = "time,x,y\n" + "".join(f"{n},{x},{y}\n" for n, (x, y) in enumerate(sent))
    history = load(table, missing=["-9999,-999.9"])
    live = without_placeholders(sent, history.columns.missing)
    np.testing.assert_array_equal(live, history.readings.values)
    np.testing.assert_array_equal(live, [[math.nan, math.nan], [5, -9999.5]])
    assert sent[0, 0] == -9999
