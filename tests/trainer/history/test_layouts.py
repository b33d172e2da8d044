"""Exports that are not a header over a row for each reading."""

import pytest

from edge.core.errors import UserError
from tests.trainer.history.tables import CLEAN, ROWS, left_out, rows

STAMPS = [f"2026-01-13 08:{minute}0:00" for minute in range(6)]
HEAT, SHAKE = [61.5, 61.9, 62.4, 62.1, 63.0, 63.4], [2.31, 2.35, 2.28, 2.44, 2.39, 2.51]


def column(history, name):
    return [row[2] for row in rows(history, [name.lower()])]


def one_column(cells, separator=";"):
    return f"time{separator}x\n" + "".join(f"{n}{separator}{c}\n" for n, c in enumerate(cells))


def long_table(header, line, tags=("TI101", "VX7")):
    cells = [
        line.format(time=time, tag=tag, value=value, row=2 * n + place)
        for n, time in enumerate(STAMPS)
        for place, (tag, value) in enumerate(zip(tags, (HEAT[n], SHAKE[n]), strict=True))
    ]
    return "\n".join([header, *cells, ""])


@pytest.mark.parametrize("separator", ["\t", " ", ";", "|"])
def test_decimal_commas_are_no_separator(load, separator):
    history = load(one_column(["1,204792", "1,304792", "2,5"], separator))
    assert column(history, "x") == [1.204792, 1.304792, 2.5]


@pytest.mark.parametrize("lines", [250, 600])
@pytest.mark.parametrize("line", ["Setting {n},{n}", "{n},channel {n},0,100,mm", "Note {n}: on"])
def test_a_preamble_may_be_longer_than_the_body(load, lines, line):
    preamble = "".join(line.format(n=n) + "\n" for n in range(lines))
    assert rows(load(preamble + CLEAN.replace(",", ";"))) == ROWS


def test_a_body_with_units_in_its_cells_is_found_below_a_preamble(load):
    preamble = "".join(f"Gain {n};1.2;1.2\n" for n in range(100))
    body = "".join(f"{heat} °C;{time}\n" for time, heat in zip(STAMPS, HEAT, strict=True))
    assert column(load(f"{preamble}a;time\n{body}"), "a") == HEAT


def test_titles_may_be_quantities(load):
    assert load("cycle,10 Hz,20 Hz\n1,5,6\n2,5,7\n").readings.signals == ("10 Hz", "20 Hz")


def test_a_property_is_no_header(load):
    table = f"Machine,Pump 7\nZeit,Druck\n{STAMPS[0]},1.5\n{STAMPS[1]},2.5\n"
    assert load(table).readings.signals == ("Druck",)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("Quand,Quoi,Combien", "{time},{tag},{value}"),
        ("No,When,What,PV,Kind", "{row},{time},{tag},{value},2"),
        ("Site,Label,When,Amount", "north,{tag},{time},{value}"),
    ],
)
def test_a_long_table_is_known_by_its_shape(load, header, line):
    history = load(long_table(header, line))
    assert (column(history, "TI101"), column(history, "VX7")) == (HEAT, SHAKE)


def test_of_two_label_columns_the_one_that_explains_the_values_has_the_tags(load):
    first, second = (long_table("Ort,Was,Zeit,Wert", rig + ",{tag},{time},{value}") for rig in "AB")
    history = load(first + second.partition("\n")[2])
    assert (history.readings.names, history.readings.signals) == (["A", "B"], ("TI101", "VX7"))


def test_labels_that_may_be_machines_are_put_to_the_user(load, caplog):
    history = load(long_table("When,Which,Amount", "{time},{tag},{value}", ("R1", "R2")))
    assert history.readings.names == ["R1", "R2"]
    assert "give --tag 'Which' --value 'Amount'" in caplog.text


@pytest.mark.parametrize(("title", "good", "bad"), [("Kz", 1, 0), ("Kz", "", "X"), ("Q", "A", "E")])
def test_a_failed_read_is_not_kept_as_zero(load, title, good, bad):
    table = long_table(f"time,tag,value,{title}", f"{{time}},{{tag}},{{value}},{good}")
    history = load(table.replace(f"2.28,{good}", f"0,{bad}"))
    assert column(history, "VX7") == [None if value == 2.28 else value for value in SHAKE]


@pytest.mark.parametrize("marker", ["$OFF$", "*** restart ***", "<gap>"])
def test_marker_rows_are_left_out(load, marker):
    history = load(long_table("time,tag,value", "{time},{tag},{value}") + f"{STAMPS[5]},{marker},0")
    assert history.readings.signals == ("TI101", "VX7")
    assert left_out(history) == [("", "a marker, not a tag", f"line 14 {marker!r}")]


@pytest.mark.parametrize(
    "header", ["a,Sts_00,b,Sts_01", "a,a Quality,b,b Quality", "a,a Q,b,b_flag"]
)
def test_each_signal_may_have_a_quality_of_its_own(load, header):
    history = load(f"time,{header}\n1,5,,6,\n2,0,E,7,\n3,6,,0,U\n4,7,,8,\n")
    assert [row[2:] for row in rows(history)] == [(5, 6), (None, 7), (6, None), (7, 8)]


def test_a_column_of_milliseconds_is_part_of_the_time(load):
    history = load(f"time,Millis,x\n{STAMPS[0]},0,1\n{STAMPS[0]},500,2\n")
    assert (history.readings.signals, history.interval) == (("x",), 0.5)


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["61,5 °C", "-3 °C", "62"], [61.5, -3, 62], "°C"),
        (["998 U/min", "987 U/min"], [998, 987], "U/min"),
        (["45%", "47%"], [45, 47], "%"),
        (["1450rpm", "1460rpm"], [1450, 1460], "rpm"),
        (["1.5 kW", "950 W", "2 kW"], [1.5, pytest.approx(0.95), 2], "kW"),
        (["20 °C", "21 °C", "70 °F"], [20, 21, None], "°C"),
        (["950", "980", "1.2 K"], [950, 980, None], None),
    ],
)
def test_a_unit_in_each_cell_is_read_and_never_mixed(load, cells, values, unit):
    history = load(one_column(cells))
    assert (column(history, "x"), history.units.get("x")) == (values, unit)


def test_each_tag_keeps_its_own_unit(load):
    history = load("time,tag,value\n1,a,5.5 bar\n1,b,20 °C\n2,a,6 bar\n2,b,21 °C\n")
    assert (history.units, column(history, "b")) == ({"a": "bar", "b": "°C"}, [20, 21])


def test_ids_and_remarks_are_no_quantities(load):
    history = load("time,bay,remark,x\n1,7A,2 alarms,5\n2,7A,3 alarms,6\n")
    assert history.readings.signals == ("x",)


@pytest.mark.parametrize(
    ("title", "unit"),
    [
        ("a [net] (l/s)", "l/s"),
        ("k (W/(m K))", "W/(m K)"),
        ("n [1/min]", "1/min"),
        ("a (2)", None),
        ("a(l/s)", "l/s"),
        ("mean(a)", None),
        ("a, °F (S/N: 12)", "°F"),
    ],
)
def test_a_titles_last_bracket_is_its_unit(load, title, unit):
    assert load(f"time;{title}\n1;2\n").units.get(title) == unit


@pytest.mark.parametrize(
    "header",
    [
        "a Time,a Value,b Time,b Value",
        "time,a,time,b",
        "a X,a Y,b X,b Y",
        "a,a,b,b",
        "Timestamp,a,Time2,b",
        "a,,b,\nTimestamp,Value,Timestamp,Value",
    ],
)
def test_each_signal_may_have_stamps_of_its_own(load, header):
    lines = f"{STAMPS[0]},1,{STAMPS[1]},5\n{STAMPS[1]},2,{STAMPS[2]},6\n{STAMPS[2]},3,,\n"
    history = load(f"{header}\n{lines}", max_age="0s")
    assert (column(history, "a"), column(history, "b")) == ([1, 2, 3], [None, 5, 6])


def test_a_date_of_last_service_is_no_second_clock(load):
    history = load(f"time,a,service date,b\n{STAMPS[0]},1,2025-01-01,5\n{STAMPS[1]},2,2025-01-01,6")
    assert [row[2:] for row in rows(history)] == [(1, 5), (2, 6)]


@pytest.mark.parametrize(
    ("title", "zone", "hour"),
    [
        ("Time MST", "UTC", 15),
        ("Time (CET)", "UTC", 7),
        ("Time (CET)", "Europe/Berlin", 6),
        ("Time (UTC)", "Europe/London", 8),
        ("Time (Europe/Berlin)", "UTC", 6),
        ("Time (est.)", "UTC", 8),
    ],
)
def test_a_title_may_name_the_zone(load, title, zone, hour):
    history = load(f"{title},x\n2026-07-13 08:00,1\n", f"timezone = '{zone}'")
    assert rows(history)[0][1] == f"2026-07-13T{hour:02}:00:00Z"


def test_a_zone_with_several_meanings_is_put_to_the_user(load, caplog):
    load("Time CST,x\n2026-07-13 08:00,1\n")
    assert "says CST" in caplog.text


@pytest.mark.parametrize(
    ("cells", "values", "warned"),
    [
        (["998", "1.000", "1.480"], [998, 1000, 1480], "thousands"),
        (["12", "0", "1.250"], [12, 0, 1250], "thousands"),
        (["1.234.567", "1.480"], [1234567, 1480], None),
        (["1.001", "1.480"], [1.001, 1.48], "decimals"),
        (["999", "1.001", "1.482"], [999, 1.001, 1.482], "decimals"),
        (["998", "1.5", "1.480"], [998, 1.5, 1.48], None),
    ],
)
def test_a_point_may_mark_thousands_with_no_comma_in_sight(load, caplog, cells, values, warned):
    assert column(load(one_column(cells)), "x") == values
    assert f"taken to mark {warned}" in caplog.text if warned else "--decimal" not in caplog.text


def test_a_stated_decimal_point_stands(load):
    assert column(load(one_column(["998", "1.000"]), decimal="point"), "x") == [998, 1]


@pytest.mark.parametrize(
    ("cells", "placeholders"),
    [
        ([*range(8), *[500] * 4], []),
        ([*[90] * 300, *range(91, 100)], []),
        ([*range(40), 65535, *range(40, 60)], [65535]),
        ([*[20, 22, 21, 25, 23, 24] * 3, *[500] * 4], [500]),
    ],
)
def test_a_counters_largest_value_is_no_placeholder(load, cells, placeholders):
    assert list(load(one_column(cells)).read_summary.extents["x"].placeholders) == placeholders


HTML = """<!DOCTYPE html><style>td {}</style><table><tr><td colspan=3>Report</td></tr></table>
<TABLE><tr><th>machine<th>time<th>x</tr><!-- <tr><td>no</td></tr> -->
<tr><td rowspan="2"><b>R&amp;D</b></td><td>1</td><td class="n">5&nbsp;</td></tr>
<tr><td>2</td>\n<td>6</td></tr></TABLE>"""
XML = """<?xml version="1.0"?><Workbook><Table><Row><Cell><Data>machine</Data></Cell><Cell/>
<Cell><Data>time</Data></Cell><Cell><Data>x</Data></Cell></Row>""" + "".join(
    f'<Row><Cell>R&amp;D</Cell><Cell ss:Index="3">{n}</Cell><Cell>{n + 4}</Cell></Row>'
    for n in (1, 2)
)


@pytest.mark.parametrize("content", [HTML, XML, "machine\ttime\tx\nR&D\t1\t5\nR&D\t2\t6\n"])
def test_text_that_is_named_as_a_workbook_is_read(load, write, content):
    assert rows(load(write("a.xls", content))) == [("R&D", 1, 5), ("R&D", 2, 6)]


def test_machines_may_spell_a_signal_in_their_own_case(load):
    history = load("machine,time,heat,Heat,t,T\na,1,5,,1,2\nb,1,,6,3,4\n")
    assert history.readings.signals == ("heat", "t", "T")
    assert history.readings.values.tolist() == [[5, 1, 2], [6, 3, 4]]


def test_files_that_number_their_tags_differently_are_not_mixed(load, write, tmp_path):
    for name, legend in {"a": "heat,0\nflow,1\n", "b": "flow,0\nheat,1\n"}.items():
        body = long_table("time,tag,value", "{time},{tag},{value}", "01")
        write(f"in/{name}.csv", legend + body)
    assert load(tmp_path / "in/a.csv").readings.signals == ("flow", "heat")
    with pytest.raises(UserError, match="number their tags differently"):
        load(tmp_path / "in")


def test_each_signal_may_have_a_date_and_a_time_of_its_own(load):
    lines = "2026-01-13,08:00,1,2026-01-13,08:05,5\n2026-01-13,08:10,2,2026-01-13,08:10,6\n"
    history = load(f"Date,Time,a,Date,Time,b\n{lines}", max_age="0s")
    assert (column(history, "a"), column(history, "b")) == ([1, None, 2], [None, 5, 6])


@pytest.mark.parametrize(
    ("title", "good", "bad"), [("Quality", "Good", "Bad"), ("Q", 192, 24), ("Status", "", "E")]
)
def test_a_whole_row_may_have_one_quality(load, caplog, title, good, bad):
    history = load(f"time,a,b,{title}\n1,5,6,{good}\n2,0,0,{bad}\n3,6,7,{good}\n")
    assert [row[2:] for row in rows(history)] == [(5, 6), (None, None), (6, 7)]
    assert caplog.text.count("is not known to mean good") == 1


@pytest.mark.parametrize(
    "table",
    ["time,a,b,Quality\n1,5,6,Good\n2,4,9,Bad\n3,6,7,Good\n", "time,a,a Q\n1,5,1\n2,4,0\n3,6,3\n"],
    ids=["the product's quality", "a flow"],
)
def test_a_column_that_only_sounds_like_a_quality_costs_no_value(load, table):
    assert column(load(table), "a") == [5, 4, 6]


@pytest.mark.parametrize("machine", ["Presse ", "compressor-", "heater_"])
def test_machines_that_sound_like_quantities_are_no_tags(load, machine):
    first, second = (
        long_table("Ort,Was,Zeit,Betrag", f"{machine}{n},{{tag}},{{time}},{{value}}") for n in "12"
    )
    assert load(first + second.partition("\n")[2]).readings.signals == ("TI101", "VX7")


@pytest.mark.parametrize(("title", "signals"), [("Kanal", ("1", "2")), ("pump", ("Wert",))])
def test_numbers_beside_a_plain_value_are_tags_unless_of_equipment(load, caplog, title, signals):
    history = load(long_table(f"Zeit,{title},Wert", "{time},{tag},{value}", "12"))
    assert history.readings.signals == signals
    assert ("give --machine 'Kanal'" in caplog.text) == (title == "Kanal")


def test_of_a_tags_statistics_the_mean_is_its_value(load):
    history = load(long_table("time,tag,Min,Avg,Max", "{time},{tag},{row}.5,{value},9{row}.5"))
    assert column(history, "TI101") == HEAT


@pytest.mark.parametrize("whole", ["-200", "-999", "-9999", "999", "250", "0"])
def test_one_whole_number_among_three_decimals_makes_no_thousands(load, caplog, whole):
    history = load(one_column(["2.310", "2.355", whole, "2.280"], ","))
    assert column(history, "x") == [2.31, 2.355, float(whole), 2.28]
    assert ("give --decimal comma" in caplog.text) == (float(whole) > 0)


@pytest.mark.parametrize(
    ("title", "usual", "rare", "value"),
    [
        ("Questionable", "False", "True", 99),
        ("Fehler", "no", "yes", 0),
        ("Kennung", "gültig", "gestört", 99),
    ],
)
def test_a_quality_may_have_any_name_and_either_sense(load, title, usual, rare, value):
    table = long_table(f"time,tag,value,{title}", f"{{time}},{{tag}},{{value}},{usual}")
    history = load(table.replace(f"2.44,{usual}", f"{value},{rare}"))
    assert column(history, "VX7") == [*SHAKE[:3], None, *SHAKE[4:]]


def test_the_zeros_of_a_stopped_machine_are_kept(load):
    history = load("time,status,rpm\n1,ok,1480\n2,stopped,0\n3,ok,1490\n")
    assert column(history, "rpm") == [1480, 0, 1490]


def test_numbered_labels_beside_a_value_are_questioned(load, caplog):
    load(long_table("time,line,value", "{time},{tag},{value}", ("L1", "L2")))
    assert "give --machine 'line'" in caplog.text
