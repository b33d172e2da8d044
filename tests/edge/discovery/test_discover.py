import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
    again = look(messages, saved(report, tmp_path))
    assert [source["keys"] for source in again["sources"]] == [keys]
    assert {key: again[key] for key in SEEN} == SEEN


def fleet(send):
    """`send` is given a machine, its number, a stamp and a temperature."""
    machines = list(enumerate(["fan-01", "fan-02"]))
    return [
        message
        for tick in range(6)
        for n, name in machines
        for message in send(name, n, T + 10 * tick, 60.5 + tick + 20 * n)
    ]


FANS = ["fan-01", "fan-02"]


@pytest.mark.parametrize(
    ("send", "machines", "signals", "unsure"),
    [
        pytest.param(
            lambda m, n, t, v: [("gw/gw-1", {"ts": t + n, "nr": n, "temp": v})],
            *(["0", "1"], ["temp"], {"machine"}),
            id="devices numbered by a field of no known name",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"p/{m}", {"ts": t, "toggle": t // 10 % 2, "temp": v})],
            *(FANS, ["temp", "toggle"], set()),
            id="a toggle numbers no devices",
        ),
        pytest.param(
            lambda m, n, t, v: [("gw/all", {"ts": t, "devices": {m: {"temp": v}}})],
            *(FANS, ["temp"], {"machine"}),
            id="devices as keys",
        ),
        pytest.param(
            lambda m, n, t, v: [
                (f"p/{m}/thermal", {"ts": t, "temp": v, "rssi": -70}),
                (f"p/{m}/electric", {"time": t, "amps": v, "rssi": -70}),
            ],
            *(FANS, ["amps", "rssi", "temp"], {"max_age"}),
            id="one device on several topics",
        ),
        pytest.param(
            lambda m, n, t, v: [("out", {"tag": f"L1/{m}/temp", "value": v, "t": t})],
            *(FANS, ["temp"], {"tag", "machine"}),
            id="the machine within the tag",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"p/{m}", {"history": [{"ts": t, "temp": v}]})],
            *(FANS, ["temp"], set()),
            id="a preset that fits by accident",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"p/{m}", {"ts": t, "bat": 3, "temp": {"value": v, "unit": "C"}})],
            *(FANS, ["bat", "temp"], set()),
            id="envelopes beside bare numbers",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"sensors/{m}", {"time": t - T, "temp": v})],
            *(FANS, ["temp"], {"time"}),
            id="an uptime called time",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"p/{m}", {"zp": t, "temp": v, "pin": 4711})],
            *(FANS, ["temp"], {"time"}),
            id="a stamp of no known name",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"p/{m}", {"t": 900 + t - T, "temp": v})],
            *(FANS, ["temp"], {"time"}),
            id="an uptime called t",
        ),
        pytest.param(
            lambda m, n, t, v: [(f"p/{m}", {"ts": 20 * 86_400_000 + 1000 * (t - T), "temp": v})],
            *(FANS, ["temp"], {"time"}),
            id="an uptime in milliseconds that passes for an epoch",
        ),
        pytest.param(
            lambda m, n, t, v: [
                (f"p/{m}", {"am": f"14.03.2026 08:{int(t - T) % 59:02}", "temp": v})
            ],
            *(FANS, ["temp"], {"time"}),
            id="a date that cannot be read",
        ),
        pytest.param(
            lambda m, n, t, v: [("p", {"ts": t, "drive": 1 + FANS.index(m), "temp": 50})],
            *(["1", "2"], ["temp"], {"machine"}),
            id="numbered devices at one level",
        ),
        pytest.param(
            lambda m, n, t, v: [
                ("p", {"id": f"{m}{t}", "device": m, "tags": [{"tag": s, "v": v} for s in "ab"]})
            ],
            *(FANS, ["a", "b"], {"machine"}),
            id="a message's id around its items",
        ),
    ],
)
def test_the_messages_show_their_layout_and_doubts_are_marked(send, machines, signals, unsure):
    report = look(fleet(send))
    (source,) = report["sources"]
    assert (source["machine_names"], list(source["signals"])) == (machines, signals)
    assert (source["readings"], set(source["unsure"])) == (12, unsure)
    assert report["config"].count("# UNSURE") == len(unsure)


@pytest.mark.parametrize(
    ("topic", "key", "good", "bad", "failed_read"),
    [
        ("p", "sts", "Good", "BadCommFailure", 99.9),
        ("p", "etat", "ok", "defaut", 0),
        ("iotgateway", "quality", 192, 0, 0),  # the preset has q
    ],
)
def test_a_quality_is_found_under_another_name(topic, key, good, bad, failed_read):
    items = [{"t": T + n, "v": 50 + n, key: good} for n in range(5)]
    items[3] |= {"v": failed_read, key: bad}
    tags = "L1.p1.temp", "L1.p2.temp"
    report = look([(topic, {"values": [item | {"id": tag} for tag in tags]}) for item in items])
    assert report["signals"] == {"temp": {"count": 8, "min": 50, "max": 54}}


def test_it_lists_what_it_passed_over_and_copies_no_secret(tmp_path):
    extras = {"api_key": "hunter2", "auth": {"pin": 987654}, "state": "idle", "wave": [1] * 99}
    sent = fleet(lambda m, n, t, v: [(f"p/{m}", extras | {"ts": t, "temp": v})])
    report = look(sent, load_config(None, "ws://127.0.0.1/mqtt?token=hunter2"))
    assert set(report["sources"][0]["passed_over"]) == {"api_key", "auth.pin", "state", "wave"}
    assert "passed over, as a long or nested array: wave" in as_text(report)
    assert not re.search("hunter2|987654", as_text(report) + json.dumps(report))
    assert look(sent, saved(report, tmp_path))["sources"][0]["fallbacks"] == {}


KEYS = [
    "value",
    "name",
    "ts",
    "time",
    "id",
    "q",
    "unit",
    "n",
    "v",
    "bn",
    "a.b",
    "",
    ".",
    "{x}",
    "^",
]
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from([T, "a/1", "0A", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=10,
)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "a/1", "a/2", "/", "sensors/m"]), DOCUMENTS), max_size=5
    )
)
def test_whatever_is_heard_the_printed_config_is_valid(tmp_path_factory, messages):
    report = look(messages * 2)
    sources = saved(report, tmp_path_factory.getbasetemp()).sources
    assert len(sources) == sum(bool(source["keys"]) for source in report["sources"])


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


@pytest.mark.parametrize("odd", ["12E1", "126A"])
def test_hexadecimal_that_passes_for_an_exponent_or_a_unit_is_found(odd):
    report = look([("p/m1", {"a": text}) for text in ("1267", odd)])
    assert report["signals"]["a"]["max"] == int(odd, 16)
