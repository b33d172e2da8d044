import gzip
import json
import re
from datetime import datetime

import duckdb
import openpyxl
import pytest

from edge.core.errors import UserError
from forewarn.commands.history import HistorySource
from tests.trainer.history.tables import CLEAN, ROWS, SIGNALS, left_out, rows

HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace(";14", ";1.4").replace(";29", ";2.9"),
    "thousands commas": CLEAN.replace("1450", '"1,450"').replace("1460.5", '"1,460.5"'),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace(";14", ";1\xa04"),
    "other minus and digits": CLEAN.replace("-3,", "\u22123,").replace(",40,", ",\uff14\uff10,"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("\n", "\r\n", 1).rstrip(),
    "titles": "Plant 4, north\nExported,2026-02-01 08:00\nInterval,60\n\n" + CLEAN,
    "title as wide as the table": "Report,North,Hall,East\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "units": HEADER + ",UTC,°C,rpm\n,,Avg,Avg\n" + BODY,
    "units in words": HEADER + "Name,TS,Celsius,Revolutions\n" + BODY,
    "blank rows": HEADER + "\n" + "  \n,,,\n".join(LINES) + "\n\n",
    "capitals and spaces": HEADER.upper() + BODY.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "unsorted": HEADER + "".join(reversed(LINES)),
    "two exports joined": HEADER + LINES[0] + HEADER + "".join(LINES[1:]),
    "totals": CLEAN + "Total,,160.75,6790.5\n",
    "row numbers": "," + HEADER + "".join(f"{n},{line}" for n, line in enumerate(LINES)),
    "other names": CLEAN.replace("machine,time", "Asset ID,Zeitpunkt"),
    "date and time apart": CLEAN.replace(" ", ",").replace("time", "Day,Clock"),
    "lined up with spaces": CLEAN.replace("time", "date time").replace(",", "   "),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    history = load(SAVED[saved])
    assert rows(history) == ROWS
    assert tuple(map(str.lower, history.readings.signals)) == SIGNALS


def test_every_format_reads_the_same(load, write, tmp_path):
    records = [dict(zip(("machine", "time", *SIGNALS), row, strict=True)) for row in ROWS]
    lines = write("a.jsonl", "\n".join(map(json.dumps, records)))
    typed = "machine, time::TIMESTAMPTZ AS time, temperature, speed::FLOAT AS speed"
    duckdb.sql(f"SELECT {typed} FROM '{lines}'").to_parquet(str(tmp_path / "a.parquet"))
    array = write("a.json", json.dumps(records, indent=1))
    packed = write("a.CSV.GZ", gzip.compress(CLEAN.encode()))
    for path in lines, array, packed, tmp_path / "a.parquet":
        assert rows(load(path)) == ROWS


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_the_readings(load, tmp_path):
    data = [[None, m, datetime.fromisoformat(t[:-1]), *values] for m, t, *values in ROWS]
    path = workbook(
        tmp_path / "plant.xlsx",
        DetectorState=[["Ask Kim"], ["Pumps", 2]],
        Data=[["Export"], [], [None, "machine", "time", *SIGNALS], *data],
        Work=[["machine", "time", "kind"], ["fan", "2026-01-13 05:00", "failure"]],
    )
    history = load(path, events=path)
    assert rows(history) == ROWS
    assert [(event.machine, event.kind) for event in history.events] == [("fan", "failure")]


def test_like_sheets_are_machines_and_unlike_ones_must_be_chosen(load, tmp_path):
    speed, load_ = ([["time", name], ["2026-01-13 00:00", 5]] for name in ("speed", "load"))
    assert load(workbook(tmp_path / "a.xlsx", P1=speed, P2=speed)).readings.names == ["P1", "P2"]
    mixed = workbook(tmp_path / "b.xlsx", P1=speed, P2=load_)
    with pytest.raises(UserError, match=r"'P1' and 'P2'.*--sheet"):
        load(mixed)
    assert load(mixed, sheet="p2").readings.signals == ("load",)


def test_a_folder_holds_a_machine_a_file_and_its_event_list_is_no_readings(load, write, tmp_path):
    write("in/a/1.csv", "time,Speed\n2026-01-13 00:00,1\n")
    write("in/b/1.tsv", "speed\ttime\n2\t2026-01-13 00:00\n")
    write("in/events.csv", "machine,time,kind,id\na,2026-01-14 00:00,failure,12\n")
    write("in/readme.txt", "Exported by Kim, in January\n")
    assert [(row[0], row[2]) for row in rows(load(tmp_path / "in"))] == [("a", 1), ("b", 2)]
    assert load(tmp_path / "in", machine_name="pump").readings.names == ["pump"]


def test_columns_with_no_header_go_by_position(load):
    history = load(" 1  1 0.5 9 \n 1  2 Bad 8 \n10  1 0.7 7 \n", machine="1", time="2", ignore="4")
    assert rows(history) == [("1", 1, 0.5), ("1", 2, None), ("10", 1, 0.7)]


def test_a_users_text_stays_text(load, write):
    write("a1.csv", "time,x\n2026-01-01,9\n")
    name = """x"); DROP TABLE cells; --'"""
    cell = name.replace('"', '""')
    history = load(
        write("a[1]*'.csv", f'time,"{cell}"\n2026-01-01,1\n2026-01-02,Bad\n2026-01-03,2')
    )
    assert (history.readings.names, history.readings.signals) == (["a[1]*'"], (name,))
    assert left_out(history) == [(name, "not a number", "line 3 'Bad'")]


def test_a_bad_row_or_cell_costs_only_itself_and_is_reported(load):
    bad = (
        "\nfan,soon,1,2\n,2026-01-14 00:00:00,1,2\nfan,2026-01-14 00:00:00,1,5,2\n"
        'fan,"2026-01-14 01:00:00,1,2\nfan,2026-01-15 00:00:00,unavailable,-200\n'
        "fan,2026-01-16 00:00:00,7"
    )
    history = load(CLEAN + bad, missing=["-200"])
    assert rows(history)[4:] == [
        ("fan", "2026-01-15T00:00:00Z", None, None),
        ("fan", "2026-01-16T00:00:00Z", 7, None),
    ]
    assert [(column, reason, at.split()[1]) for column, reason, at in left_out(history)] == [
        ("", "a quote is never closed", "10"),
        ("", "more cells than the table has columns", "9"),
        ("", "no machine", "8"),
        ("", "no readable time", "7"),
        ("speed", "named by --missing", "11"),
        ("speed", "the row ends before it", "12"),
        ("temperature", "not a number", "11"),
    ]


def test_a_bad_first_reading_is_not_taken_for_units(load):
    history = load(HEADER + "fan,?,Bad,Bad\n" + BODY)
    assert (history.units, left_out(history)) == ({}, [("", "no readable time", "line 2 '?'")])


def test_a_header_may_be_a_comment(load):
    assert rows(load("# a logger\n# time x y\n1 2 3\n2 4 5\n"), "xy")[0][1:] == (1, 2, 3)


def test_a_broken_json_line_costs_only_itself(load, write):
    history = load(
        write("a.jsonl", '{"time":1,"a":{"x":2}}\n\n{"time":2,"a\n{"time":3,"a":{"x":4}}')
    )
    assert rows(history, ["a.x"]) == [("a", 1, 2), ("a", 3, 4)]
    assert left_out(history) == [("", "not a JSON object", "line 3")]


def test_a_sensor_that_is_mostly_bad_is_still_a_signal(load):
    cells = ["Bad"] * 7 + [1.5, 2.5, 3.5]
    history = load("time,x,lot\n" + "".join(f"{n},{x},{n}_1\n" for n, x in enumerate(cells)))
    assert history.readings.signals == ("x",)
    assert history.read_summary.extents["x"].count == 3


def test_units_come_from_the_header_or_the_row_below_it(load):
    assert load(SAVED["units"]).units == {"temperature": "°C", "speed": "rpm"}
    assert load("time,torque [Nm]\n1,2\n").units == {"torque [Nm]": "Nm"}


def test_names_that_repeat_take_their_group_from_the_row_above(load):
    history = load(",Motor,,Pump,\ntime,heat,amps,heat,flow\n1,2,3,4,5\n")
    assert history.readings.signals == ("Motor.heat", "amps", "Pump.heat", "flow")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(load, encoding):
    content = CLEAN.replace("fan", "Lüfter").encode(encoding)
    with pytest.raises(UserError, match=f"--encoding {encoding}"):
        load(content)
    assert load(content, encoding=encoding).readings.names == ["007", "Lüfter"]


def test_a_comma_that_may_mean_either_needs_the_flag(load):
    table = "time;x\n1;1,250\n2;2,500\n"
    with pytest.raises(UserError, match=r"line 2: in '1,250'.*--decimal comma"):
        load(table)
    assert rows(load(table, decimal="comma"))[0][2] == 1.25
    assert rows(load(table, decimal="point"))[0][2] == 1250


def test_machines_are_told_apart_by_the_column_that_explains_repeated_stamps(load):
    table = "time,site,rig,x,y\n" + "".join(
        f"2026-01-0{day},north,R{rig},{day}.{rig},{rig}.{day}\n"
        for day in (1, 2, 3)
        for rig in (1, 2)
    )
    assert load(table).readings.names == ["R1", "R2"]
    with pytest.raises(UserError, match="--machine 'rig'"):
        load(table.replace("R", ""))


def test_rows_with_no_clock_get_the_same_tolerance(write, caplog):
    path = write("rows.csv", "\ufeffTitle\n\nType;Torque\n;Nm\nL;4,5\n\nH;Bad\nL;-200\nM;6\n")
    table = HistorySource([path], missing=["-200"]).table()
    assert (table.columns, len(table), table.filled("Torque")) == (["Type", "Torque"], 4, 4)
    assert table.numbers(table.find("torque")).tolist() == pytest.approx(
        [4.5, float("nan"), float("nan"), 6], nan_ok=True
    )
    assert "1 cell of Torque: not a number (line 7 'Bad')" in caplog.text
    kinds, codes = table.categories("Type")
    assert [kinds[code] for code in codes] == ["L", "H", "L", "M"]


@pytest.mark.parametrize(
    ("name", "content", "flags", "complaint"),
    [
        ("a.csv", "", {}, "is empty"),
        ("a.csv", HEADER, {}, "only a header"),
        ("a.csv", "time,x\n1,1,5\n2,2,5\n", {}, "line 2, and most others: more cells"),
        ("a.csv", "a,b\n1,2\n", {}, "give --time"),
        ("a.csv", "time,note\n2026-01-01,fine\n", {}, "no numeric column"),
        ("a.csv", CLEAN, {"machine": "rig"}, "no column 'rig'; give --machine"),
        ("a.csv", CLEAN, {"ignore": "sped"}, "no column 'sped'; give --ignore"),
        ("a.csv", CLEAN, {"context": "lod"}, "--context names lod"),
        ("a.csv", CLEAN, {"encoding": "ansi!"}, "such as cp1252"),
        ("a.csv", CLEAN, {"missing": ["Bad"]}, "give numbers"),
        ("a.csv", CLEAN, {"date_order": "eu"}, "give dmy or mdy"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], {}, "cannot read"),
        ("a.parquet", "PAR1", {}, "cannot read"),
        ("a.xlsx", b"PK\x03\x04", {}, "as a workbook"),
        ("a.xls", "<html><p>Please log in</p></html>", {}, "HTML or XML with no table"),
        ("a.xls", "MIME-Version: 1.0\n", {}, "web archive"),
        ("a.jsonl", CLEAN, {}, "not JSON Lines"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_named(load, write, name, content, flags, complaint):
    with pytest.raises(UserError, match=complaint):
        load(write(name, content), **flags)


def test_several_tables_in_one_file_are_not_mixed_up(load):
    with pytest.raises(UserError, match="line 5 is a second header"):
        load("time,x,y\n1,1,7\n2,2,7\n3,2,7\ntime,y,x\n4,7,3\n")


@pytest.mark.parametrize(
    ("title", "cells", "stamps", "machines"),
    [
        ("pump", ["P1", "P2"] * 2, [1, 2, 3, 4], ["P1", "P2"]),
        ("engine_id", [1, 1, 2, 2], [1, 2, 3, 4], ["1", "2"]),
        ("unit", [1, 1, 2, 2], [1, 2, 1, 2], ["1", "2"]),
        ("pump", ["Running", "Stopped"] * 2, [1, 2, 3, 4], ["plant"]),
        ("fan", [900, 950] * 2, [1, 2, 3, 4], ["plant"]),
    ],
)
def test_a_column_of_equipment_tells_machines_apart(load, title, cells, stamps, machines):
    lines = [f"{cells[n]},{stamps[n]},{n}.5\n" for n in range(4)]
    assert load(f"{title},cycle,x\n" + "".join(lines)).readings.names == machines


def test_an_export_of_one_tag_keeps_to_its_quality(load):
    history = load("time,value,quality\n1,5,Good\n2,0,Bad\n3,6,Good\n")
    assert [row[2:] for row in rows(history)] == [(5,), (None,), (6,)]


def test_an_index_that_pandas_saved_twice_is_no_signal(load):
    assert load("Unnamed: 0,time,x\n0,1,5\n1,2,6\n").readings.signals == ("x",)
