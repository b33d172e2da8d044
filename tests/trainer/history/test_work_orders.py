import pytest

from benchmarks.work_orders import CONFIG, write_export
from edge.config.load import load_config
from edge.core.errors import UserError
from simulator.files import write_plant
from simulator.plant import Plant
from tests.trainer.history.tables import left_out
from trainer.fit.folds import lives_of
from trainer.history.event_draft import draft_config
from trainer.history.event_list import open_events, read_event_rows

READINGS = "machine,time,x\n" + "".join(
    f"{machine},2026-01-13 {hour:02}:00,{hour}\n"
    for machine in ("pump-07", "motor-07")
    for hour in range(10)
)


def orders(*lines, header="machine,kind"):
    cells = (f"{line},2026-01-13 0{hour}:00\n" for hour, line in enumerate(lines, 1))
    return f"{header},time\n" + "".join(cells)


def read(load, config, listed, field="kind"):
    history = load(READINGS, f"[history.events]\n{config}", events=listed)
    return [getattr(event, field) for event in sorted(history.events, key=lambda e: e.time)]


@pytest.mark.parametrize(
    ("config", "written"),
    [
        ("machines = { 004711 = 'pump-07' }", "4711"),
        ("machines = { '*-PMP-{n}' = 'pump-{n}' }", "north-pmp-07"),
        ("machine_pattern = 'N/{machine}/*'", "N/PUMP-07/seal"),
        ("machine_file = 'assets.csv'", "4711"),
    ],
)
def test_asset_ids_are_mapped_to_machines(load, write, config, written):
    write("assets.csv", "Equipment;Description;Machine\n4711;Feed pump;pump-07\n")
    listed = orders(f"{written},failure", "motor-07,repair")
    assert read(load, config, listed, "machine") == ["pump-07", "motor-07"]


@pytest.mark.parametrize(
    ("written", "hint"),
    [("L2-PMP-0007", ", only of 'pump-07'"), ("M7", ", only of 'motor-07'"), ("FAN-07", "")],
)
def test_an_id_with_no_readings_gets_a_suggestion_and_no_event(load, written, hint):
    history = load(READINGS, events=orders(f"{written},failure"))
    assert (history.events, left_out(history)[0][1]) == (
        [],
        f"no readings of machine {written!r}{hint}",
    )


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        ("", ["a", "c"]),
        ("keep = { status = 'TECO*' }", ["a"]),
        ("drop = { Status = ['open'] }", ["a", "b"]),
        ("drop = { by = 'A' }", ["c"]),
    ],
)
def test_rows_are_kept_or_dropped_by_other_columns(load, config, kept):
    lines = "a,TECO CNF", "b,Cancelled", "c,Open"
    listed = orders(*(f"pump-07,failure,{line}" for line in lines), header="machine,kind,by,Status")
    assert read(load, config, listed, "by") == kept


def test_words_take_wildcards_and_the_narrowest_decides(load):
    config = "failure = ['*fault*']\ninspection = ['*no fault*']\nservice = ['PM0?', 'a fault [x]']"
    words = "Motor FAULT", "no fault seen", "pm01.", "a fault [x]"
    listed = orders(*(f"pump-07,{word}" for word in words))
    assert read(load, config, listed) == ["failure", "inspection", "service", "service"]


def test_a_text_that_fits_two_kinds_is_put_to_the_user(load):
    with pytest.raises(UserError, match=r"fits both '\*leak\*' \(failure\) and '\*oil\*'"):
        read(load, "failure = ['*leak*']\nservice = ['*oil*']", orders("pump-07,oil leak"))


def test_of_several_kind_columns_the_first_with_a_listed_word_decides(load):
    config = "kind = ['text', 'type']\nservice = ['*greas*']\nrepair = ['PM']"
    listed = orders("pump-07,PM,Greasing", "pump-07,PM,New seal", header="machine,type,text")
    assert read(load, config, listed) == ["service", "repair"]


def test_the_mode_is_read(load):
    listed = orders("pump-07,failure,seal", header="machine,kind,Cause")
    assert read(load, "mode = 'cause'", listed, "mode") == ["seal"]


def test_an_event_with_no_id_is_withdrawn_by_its_kind_and_time(load):
    listed = orders("pump-07,failure,", "pump-07,repair,", header="machine,kind,of")
    assert read(load, "", listed + "pump-07,withdraw,failure,2026-01-13 01:00\n") == ["repair"]


def test_several_lists_are_joined_each_with_its_own_columns(load, write):
    lists = [
        write("a.csv", orders("pump-07,failure")),
        write("b.csv", "Date;Asset;Event\n13.01.2026 05:00;pump-07;repair\n"),
    ]
    assert read(load, "", lists) == ["failure", "repair"]


def test_an_export_and_a_plain_list_share_one_config(load, write):
    lines = "pump-07,Overhaul,Closed", "pump-07,Overhaul,Open"
    lists = [
        write("export.csv", orders(*lines, header="Object,Job,Status")),
        write("plain.csv", "machine,time,kind\npump-07,2026-01-13 05:00,failure\n"),
    ]
    config = load_config(None)
    draft = draft_config([open_events(path, config) for path in lists], config.history, ["pump-07"])
    assert [event.kind for event in load(READINGS, draft, events=lists).events] == [
        "repair",
        "failure",
    ]


def test_a_services_downtime_is_left_out_of_a_life_that_goes_on(load):
    listed = orders("pump-07,service,2026-01-13 03:00", header="machine,kind,end")
    lives = lives_of(load(READINGS, events=listed))
    assert [life.values[:, 0].tolist() for life in lives] == [[*range(10)], [0, 1, *range(4, 10)]]


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("machines = { 'P-*' = 'pump-{n}' }", r"the id needs \{n\}"),
        ("machine_pattern = 'P-*'", r"the id needs \{machine\}"),
        ("keep = { Phase = 'done' }", "no column 'Phase'; give keep in"),
        ("machine_file = 'plant.csv'", "needs the columns asset and machine"),
    ],
)
def test_a_mistake_is_named(load, config, complaint):
    with pytest.raises(UserError, match=complaint):
        read(load, config, orders("pump-07,failure"))


def draft_for(path):
    config = load_config(None)
    return draft_config([open_events(path, config)], config.history, ["pump-07", "motor-07"])


def test_the_draft_is_a_config_that_reads_the_list(load, write):
    path = write(
        "orders.csv",
        "WO,Object,Job,Status,Created,Malfunction start\n"
        '1,PMP-007,"Breakdown ""A""",Closed,2026-01-01 08:00,2026-01-13 01:00\n'
        "2,MTR-007,Greasing round,Closed,2026-01-02 08:00,2026-01-13 02:00\n"
        "3,MTR-007,Overhaul,Planned,2026-01-03 08:00,2026-01-13 03:00\n",
    )
    history = load(READINGS, draft_for(path), events=path)
    assert [(e.machine, e.kind, history.clock.show(e.time)) for e in history.events] == [
        ("pump-07", "failure", "2026-01-13T01:00:00Z"),
        ("motor-07", "service", "2026-01-13T02:00:00Z"),
    ]


def test_the_draft_leaves_open_what_it_cannot_guess(load, write):
    path = write("orders.csv", orders("pump-07,ZX9"))
    draft = draft_for(path)
    assert '#   "ZX9", 1 row' in draft
    with pytest.raises(UserError, match="not a kind of event: 'ZX9'"):
        load(READINGS, draft, events=path)


def test_a_list_that_is_understood_gets_no_draft(write):
    assert draft_for(write("orders.csv", orders("pump-07,failure"))) == ""


def test_a_messy_export_gives_the_lives_of_the_clean_list(load, tmp_path):
    def lives(history):
        return [(e.machine, e.time.tolist(), e.end, e.failed, e.faulty) for e in lives_of(history)]

    plant = Plant(8, 120, 0, 6 * 3600)
    write_plant(plant, tmp_path)
    write_export(plant, tmp_path / "orders.csv")
    clean = load(tmp_path / "readings.csv", events=tmp_path / "events.csv")
    messy = load(tmp_path / "readings.csv", CONFIG, events=tmp_path / "orders.csv")
    assert len(messy.events) > 2 * len(clean.events) > 10
    assert lives(messy) == lives(clean)


def test_a_spreadsheets_day_numbers_are_times(load):
    history = load(READINGS, events="asset,start,finish,type\npump-07,46035.125,,failure\n")
    assert history.clock.show(history.events[0].time) == "2026-01-13T03:00:00Z"


def test_the_draft_names_the_details_and_the_statuses_that_it_keeps(load, write):
    lines = "1,pump-07,EM,DONE,seal,shift 2", "2,pump-07,CM,X9,,", "3,pump-07,CM,On hold,,"
    path = write("orders.csv", orders(*lines, header="WO,asset,type,status,Failure code,Lead"))
    draft = draft_for(path)
    assert 'any that do not: "DONE", "X9"' in draft
    assert [(e.id, e.kind, e.mode, e.by) for e in load(READINGS, draft, events=path).events] == [
        ("1", "failure", "seal", "shift 2"),
        ("2", "repair", None, None),
    ]


def test_the_draft_gives_free_text_patterns(load, write):
    texts = [f"{text} {n}" for n in range(15) for text in ("Oil leak repaired", "Oiled", "Zapped")]
    lines = (f"pump-07,{text},2026-01-13 01:{n:02}\n" for n, text in enumerate(texts))
    path = write("orders.csv", "machine,work,time\n" + "".join(lines))
    draft = draft_for(path)
    assert '#   "Zapped *", 15 rows' in draft
    history = load(READINGS, f'{draft}\nignore = ["Zapped *"]', events=path)
    assert [event.kind for event in history.events] == ["repair", "service"] * 15


def test_a_list_of_commands_needs_no_times(write):
    path = write("moves.csv", "machine,kind,to\npump-07,retire,\nmotor-07,Rename,m7\n")
    assert read_event_rows([path], load_config(None)) == [
        ("pump-07", {"kind": "retire"}),
        ("motor-07", {"kind": "Rename", "to": "m7"}),
    ]


@pytest.mark.parametrize(("title", "word"), [("Job Status", "Cancelled"), ("Statut", "Annulé")])
def test_cancelled_orders_are_dropped_whatever_the_status_is_called(load, title, word):
    lines = "pump-07,failure,Up,done", f"motor-07,failure,Up,{word}"
    listed = orders(*lines, header=f"machine,kind,Asset Status,{title}")
    assert read(load, "", listed, "machine") == ["pump-07"]


def test_dates_that_stand_for_none_are_none(load):
    listed = "machine,kind,time,end\npump-07,failure,2026-01-13 03:00,2099-01-01 00:00\n"
    listed += "motor-07,failure,1900-01-01 00:00,\n"
    assert read(load, "", listed, "end") == [None]


def test_an_order_type_is_not_drafted_as_the_machine(write):
    config = load_config(None)
    listed = orders("PM07,W1-PMP-07", header="Auftragsart,Platz")
    table = open_events(write("orders.csv", listed), config)
    assert 'machine = "Platz"' in draft_config([table], config.history, ["pump-07"])
