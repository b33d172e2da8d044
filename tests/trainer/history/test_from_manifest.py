from types import SimpleNamespace

import msgspec
import pytest

from edge.model.manifest import Columns
from tests.trainer.history.tables import CLEAN, ROWS, SIGNALS, rows
from tests.trainer.history.test_tags import TAGGED, TAGS


def model_of(history):
    return SimpleNamespace(
        time_base=SimpleNamespace(wall=history.clock.wall),
        columns=msgspec.json.decode(msgspec.json.encode(history.columns), type=Columns),
        signals=history.readings.signals,
    )


def test_a_model_remembers_columns_given_by_position(load):
    trained = load("1 1 5 6 7\n1 2 5 6 7\n", machine="1", time="2", context="3", ignore="5")
    history = load("9 4 1 2 3\n", model=model_of(trained))
    assert rows(history) == [("9", 4, 1, 2)]
    assert history.columns == trained.columns


def test_signals_take_the_models_spelling(load):
    trained = load("Rig,Day,Clock,Heat\na,2026-01-01,10:00,5\n", machine="rig", context="heat")
    history = load("HEAT,RIG,DAY,CLOCK\n6,b,2026-01-02,11:00\n", model=model_of(trained))
    assert rows(history) == [("b", "2026-01-02T11:00:00Z", 6)]
    assert history.readings.signals == history.columns.context == ("Heat",)


def test_a_model_remembers_placeholders_until_others_are_named(load):
    table = "time,x\n1,-200\n2,9999\n3,5\n"
    model = model_of(load(table, missing=["-200,nan"]))
    assert [row[2] for row in rows(load(table, model=model))] == [None, 9999, 5]
    assert [row[2] for row in rows(load(table, model=model, missing=["9999"]))] == [-200, None, 5]


@pytest.mark.parametrize("flags", [{"tags": TAGS}, {"tag_pattern": "N.{machine}.{signal}"}])
def test_a_model_remembers_tags_and_still_reads_a_plain_table(load, flags):
    export = TAGGED.replace("TagName,Value", "Messstelle,Ist")
    model = model_of(load(export, tag="2", value="3", **flags))
    for table in (export, TAGGED, CLEAN):
        assert rows(load(table, model=model), SIGNALS) == ROWS


def test_a_model_remembers_how_long_values_stand(load):
    table = "time,x,y\n1,1,7\n2,2,\n3,3,\n4,4,\n"
    model = model_of(load(table, max_age="1.5"))
    assert [row[3] for row in rows(load(table, model=model))] == [7, 7, None, None]


def test_a_model_remembers_a_counter_that_looks_like_an_epoch(load):
    table, events = "time,x\n1700000000,1\n1700000001,2\n", "time,kind\n1700000001,failure\n"
    model = model_of(load(table, wall=False, time_format="counter"))
    history = load(table, model=model, events=events)
    assert not history.clock.wall
    assert [event.time for event in history.events] == [1700000001]
