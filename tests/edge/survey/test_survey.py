import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge.config.config import Config
from edge.config.load import load_config
from edge.model.runtime import load_model
from edge.survey.listen import Sample
from edge.survey.survey import survey, survey_broker
from edge.survey.text import as_text
from tests.rig import layouts
from tests.rig.broker import Client
from tests.rig.payloads import CONTEXT, SIGNALS
from tests.rig.payloads import START as T
from tests.rig.sources import heard

READINGS = [(m, T + 60 * n, {"heat": 50 + n, "shake": 2}) for n in range(3) for m in ("p1", "p2")]
SEEN = {
    "readings": 6,
    "machines": 2,
    "signals": {
        "heat": {"count": 6, "min": 50, "max": 52},
        "shake": {"count": 6, "min": 2, "max": 2},
    },
}


def look(messages, config=None, manifest=None):
    return survey(Sample(heard(messages)), config or Config(), manifest)


def saved(report, tmp_path):
    (path := tmp_path / "forewarn.toml").write_text(as_text(report))
    return load_config(path)


def moved(layout, topic):
    return lambda *reading: ((topic, body) for _, body in layout(*reading))


def one_a_topic(pattern, wrap=lambda time, value: value):
    return lambda m, t, values: ((pattern.format(m, s), wrap(t, v)) for s, v in values.items())


def tagged(machine, time, values):
    tags = {"host": "edge1", "slave": machine}
    yield "telegraf/edge1/modbus", {"tags": tags, "timestamp": time, "fields": values}


@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        *((layout, {"preset": name}) for name, layout in layouts.LAYOUTS.items()),
        (layouts.plain, {}),
        (moved(layouts.kepware, "works/kep"), {"preset": "kepware", "topic": "works/kep"}),
        (tagged, {"preset": "telegraf", "machine": "tags.slave"}),
        (one_a_topic("works/{}/{}"), {"topic": "works/{machine}/{signal}", "value": "."}),
        (
            one_a_topic("{}/sensor/{}/state"),
            {"topic": "{machine}/sensor/{signal}/state", "value": "."},
        ),
        (
            one_a_topic("works/{}/{}", lambda time, value: {"ts": time, "val": value}),
            {"topic": "works/{machine}/{signal}", "time": "ts", "value": "val"},
        ),
        (
            lambda m, t, values: [(f"sensors/{m}", {"timestamp": t, **values})],
            {"topic": "sensors/{machine}", "time": "timestamp"},
        ),
        (
            lambda m, t, values: [("works/all", {"time": t, "deviceId": m, **values})],
            {"topic": "works/all", "machine": "deviceId"},
        ),
        (
            lambda m, t, values: [(f"works/{m}/telemetry", {"time": t, **values})],
            {"topic": "works/{machine}/telemetry"},
        ),
    ],
)
def test_a_layout_is_recognised_and_the_printed_config_reads_it(layout, keys, tmp_path):
    messages = layouts.messages(layout, READINGS)
    report = look(messages)
    assert [source["keys"] for source in report["sources"]] == [keys]
    assert {key: report[key] for key in SEEN} == SEEN
    assert look(messages, saved(report, tmp_path)) == report


def test_several_sources_and_noise_are_told_apart(tmp_path):
    messages = layouts.sparkplug_messages(READINGS) + layouts.messages(layouts.umh, READINGS)
    messages += [("door/\x1b[2J\nlisten = 1", b"open")]
    messages += [(f"works/{hall}/p1/flow", hall) for hall in (1, 2)]
    messages += [(f"works/{hall}/p2/flow", hall) for hall in (1, 2)]
    report = look(messages)
    names = [source["machine_names"] for source in report["sources"]]
    assert names == [["p1", "p2"], ["p1", "p2"], ["1-p1", "1-p2", "2-p1", "2-p2"]]
    assert report["unread"]["messages"] == 1
    assert len(saved(report, tmp_path).sources) == 3
    assert "\x1b" not in as_text(report)


def test_what_is_configured_is_kept_in_the_printed_config(tmp_path):
    (path := tmp_path / "given.toml").write_text(
        "timezone = 'Asia/Tokyo'\n[broker]\nusername = 'me'\n[[sources]]\npreset = 'kepware'\n"
        "signals.'a.b' = { rename = 'é', valid = [0, inf] }"
    )
    assert saved(look([], load_config(path)), tmp_path) == load_config(path)


def test_with_a_model_it_names_what_is_missing_or_in_another_unit(plant):
    manifest = load_model(plant.model).manifest
    usual = {name: sum(manifest.ranges[name]) / 2 for name in SIGNALS | CONTEXT}
    values = usual | {"speed": usual["speed"] * 1000, "Pressure": usual["pressure"]}
    del values["pressure"]
    report = look(layouts.messages(layouts.neuron, [("m", T, values)]), manifest=manifest)
    assert report["missing"] == [{"signal": "pressure", "perhaps": "Pressure"}]
    assert [(far["signal"], far["perhaps"][0]["scale"]) for far in report["far"]] == [
        ("speed", 0.001)
    ]
    assert "Check its unit" in as_text(report)


def test_it_listens_on_a_clean_session_and_publishes_nothing(broker):
    config = load_config(None, broker.url)
    with Client(broker.port, "#") as plant, ThreadPoolExecutor() as pool:
        plant.publish("sensors/old", {"a": 1}, retain=True)
        listening = pool.submit(survey_broker, config, 1.0, None, True)
        while not listening.done():
            plant.publish("spBv1.0/works/DDATA/edge1/m", layouts.sparkplug_messages(READINGS)[3][1])
            plant.publish("sensors/m", {"time": T, "a": 1})
        assert {topic.rpartition("/")[2] for topic, _ in plant.heard} == {"old", "m"}
    report = json.loads(listening.result())
    assert (report["machines"], report["retained"], report["end"]) == (1, 1, layouts.iso(T))
    assert report["sources"][0]["refused"][0]["reason"] == "no_birth"
    assert "c1" in next(line for line in broker.log.splitlines() if "as forewarn-" in line)
