import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge.config.config import Config
from edge.config.load import load_config
from edge.discovery.capture import Capture
from edge.discovery.discover import discover, discover_broker
from edge.discovery.render import as_text
from edge.store.model_file import load_model
from tests.rig import layouts
from tests.rig.broker import Client
from tests.rig.packets import packet, publish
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
    return discover(Capture(heard(messages)), config or Config(), manifest)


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


@pytest.mark.parametrize("topic", ["forewarn/notes/hall2/m", "{site}/m"])
def test_no_source_is_tried_that_would_take_in_the_gateways_own_topics(topic, tmp_path):
    saved(look([(topic, {"time": T, "a": 1})]), tmp_path)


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
        listening = pool.submit(discover_broker, config, 1.0, None, True)
        while not listening.done():
            plant.publish("spBv1.0/works/DDATA/edge1/m", layouts.sparkplug_messages(READINGS)[3][1])
            plant.publish("sensors/m", {"time": T, "a": 1})
        assert {topic.rpartition("/")[2] for topic, _ in plant.heard} == {"old", "m"}
    report = json.loads(listening.result())
    assert (report["machines"], report["retained"], report["end"]) == (1, 1, layouts.iso(T))
    assert report["sources"][0]["refused"][0]["reason"] == "no_birth"
    assert "c1" in next(line for line in broker.log.splitlines() if "as forewarn-" in line)


def test_it_says_how_long_single_values_are_held(plant):
    manifest = load_model(plant.model).manifest

    def said(layout):
        return as_text(look(layouts.messages(layout, READINGS), manifest=manifest))

    assert "for 10h, and then missing. If values are sent only on change" in said(layouts.kepware)
    assert "max_age" not in said(layouts.neuron)


def test_if_the_broker_refuses_everything_it_listens_to_what_is_configured(tmp_path):
    # Mosquitto grants every subscription, so this is a broker of a few packets.
    def answer(server, codes):
        peer = server.accept()[0]
        peer.recv(1000)
        peer.sendall(packet(0x20, b"\0\0"))
        peer.sendall(packet(0x90, peer.recv(1000)[2:4] + codes))
        return peer

    (path := tmp_path / "given.toml").write_text(
        "broker.protocol = '3.1.1'\n[[sources]]\npreset = 'kepware'"
    )
    sent = [*layouts.messages(layouts.kepware, READINGS[:1]), (b"sensors/p2", b'{"heat": 1}')]
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(30)
        config = load_config(path, f"mqtt://127.0.0.1:{server.getsockname()[1]}")
        listening = pool.submit(discover_broker, config, 0.5, None, False)
        with answer(server, b"\x80"), answer(server, b"\x01\x01") as peer:
            peer.sendall(b"".join(publish(*message, None) for message in sent))
            text = listening.result()
    assert "2 messages, 2 readings, 2 machines" in text
    assert "The broker refused #, so this is only iotgateway, sensors/+." in text
