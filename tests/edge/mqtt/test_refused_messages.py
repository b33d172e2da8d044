import json
import random

import msgspec
import pytest

from edge.config.broker import Broker
from edge.core.alerts import Alert, Reason
from edge.core.errors import UserError
from edge.gateway.shortening import shorten_alert, split_scores
from edge.mqtt.blocking_client import BlockingClient
from edge.mqtt.connection import Message
from tests.rig.broker import Client, Mosquitto
from tests.rig.link import Link
from tests.rig.mock_broker import HANG_UP, IGNORE, MockBroker, disconnect
from tests.rig.programs import until

PROTOCOLS = pytest.mark.parametrize("protocol", ["5", "3.1.1"])
# Mosquitto announces the first on MQTT 5. It tells of the second only by refusing a message.
SIZE_LIMITS = pytest.mark.parametrize(
    ("setting", "protocol"),
    [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")],
)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("edge.mqtt.client._FIRST_RETRY_S", 0.001)


def alert(machine, text="Hot.", reasons=0, state="raised"):
    why = [Reason(f"signal {n}", 1.0, 0.0, "°C", 0.1) for n in range(reasons)]
    fields = Alert(
        id="id", machine=machine, kind="limit", state=state, severity="warning", time=2, raised=1,
        until=None, risk=None, remaining_life=None, reasons=why, text=text, model=None,
    )  # fmt: skip
    return Message(f"out/{machine}", msgspec.json.encode(fields), retain=True)


def forbidding(prefix, protocol):
    answer = disconnect(135, ReasonString="no writing there") if protocol == "5" else HANG_UP
    return MockBroker(on_publish=lambda sent: answer if sent.topic.startswith(prefix) else None)


@SIZE_LIMITS
def test_an_alert_that_is_too_large_arrives_shortened_and_in_order(tmp_path, setting, protocol):
    with (
        Mosquitto(tmp_path, f"{setting} 700") as broker,
        Client(broker.port, "out/#") as client,
        Link(broker.url, outbox={"shorten": shorten_alert}, protocol=protocol) as link,
    ):
        link.send(alert("a"), alert("b", "Très chaud. " * 99, 9), alert("b", state="cleared"))
        link.until(lambda: not link.outbox)
        link.send(alert("last"))
        until(lambda: client.on("out/last"))
        raised, cleared = client.on("out/b")[-2:]
        assert (raised["state"], cleared["state"], cleared["text"]) == ("raised", "cleared", "Hot.")
        assert raised["text"].startswith("Très chaud.") and raised["text"].endswith("...")
        assert client.on("out/a")[0]["text"] == "Hot." and len(link.outbox) == 0
        assert "max_packet_size" in link.said("message_too_large")[0]
        assert not link.said("duplicate_client_id") and not link.said("publish_denied")
        assert protocol == "3.1.1" or not link.said("connection_lost")


@SIZE_LIMITS
def test_scores_are_split_to_fit_and_none_is_lost(tmp_path, setting, protocol):
    scores = {"machine": [f"machine {n}" for n in range(500)], "risk": list(range(500))}
    with (
        Mosquitto(tmp_path, f"{setting} 2000") as broker,
        Client(broker.port, "out") as client,
        Link(broker.url, outbox={"shorten": split_scores}, protocol=protocol) as link,
    ):
        link.outbox.add(Message("out", json.dumps(scores).encode()))
        link.until(lambda: not link.outbox)
        until(lambda: sum(len(part["risk"]) for part in client.on("out")) >= 500)
        rows = [row for part in client.on("out") for row in zip(*part.values(), strict=True)]
        assert sorted(rows) == sorted(zip(*scores.values(), strict=True))
        assert not link.said("duplicate_client_id")


def test_a_size_limit_that_nothing_reveals_can_be_configured(tmp_path):
    settings = {"protocol": "3.1.1", "max_packet_bytes": 700}
    with (
        Mosquitto(tmp_path, "message_size_limit 700") as broker,
        Client(broker.port, "out/#") as client,
        Link(broker.url, outbox={"shorten": shorten_alert}, **settings) as link,
    ):
        link.send(alert("a", "Hot. " * 200))
        assert until(lambda: client.on("out/a"))[0]["state"] == "raised"


def test_an_alert_that_cannot_fit_is_kept_and_holds_up_no_other(tmp_path):
    with (
        Mosquitto(tmp_path, "max_packet_size 400") as broker,
        Link(broker.url, outbox={"shorten": shorten_alert}) as link,
    ):
        link.send(alert("long" * 50), alert("b"))
        assert (link.removed, len(link.outbox)) == ([alert("b")], 1)
        ((trouble, said),) = link.troubles
        assert trouble == "message_too_large" and "400 bytes" in said


def test_a_shortened_alert_fits_whenever_its_barest_form_does():
    rng = random.Random(0)
    barest = len(alert("m", "...").payload)
    for _ in range(300):
        text = "".join(rng.choices('a é"\\\n€😀', k=rng.randrange(4, 300)))
        size = rng.randrange(barest, 1200)
        (short,) = shorten_alert(alert("m", text, rng.randrange(9)), size)
        kept = msgspec.json.decode(short.payload, type=Alert)
        assert len(short.payload) <= size and text.startswith(kept.text.removesuffix("..."))


@PROTOCOLS
def test_a_forbidden_alert_is_set_aside_whole_until_it_is_allowed(protocol, monkeypatch):
    monkeypatch.setattr("edge.mqtt.set_aside._FIRST_WAIT_S", 1.0)
    bad = [alert("secret", "Hot. " * 20, 2), alert("secret", state="cleared")]
    good = [alert(f"m{n}") for n in range(30)]
    with (
        forbidding("out/secret", protocol) as broker,
        Link(broker.url, outbox={"shorten": shorten_alert}, protocol=protocol) as link,
    ):
        link.send(*good[:25], bad[0], *good[25:], bad[1])
        assert (link.removed, len(link.outbox)) == (good, 2)
        said = link.said("publish_denied")[0]
        assert "'out/secret'" in said
        assert protocol == "3.1.1" or "Not authorized: 'no writing there'" in said
        assert {trouble for trouble, _ in link.troubles} == {"connection_lost", "publish_denied"}
        broker.on_publish = lambda _: None
        link.until(lambda: not link.outbox)
        assert [sent.payload for sent in broker.taken[-2:]] == [one.payload for one in bad]


@PROTOCOLS
def test_a_fleets_forbidden_health_costs_a_few_connections_and_not_one_each(protocol):
    with forbidding("health/", protocol) as broker, Link(broker.url, protocol=protocol) as link:
        for number in range(40):
            link.subscribed()
            before = link.client.connection
            link.send(Message(f"health/{number}", b"{}", retain=True, qos=0))
            if not link.said("publish_denied"):
                link.until(lambda: link.client.connection is not before)  # noqa: B023
        link.send(alert("a"))
        assert [sent.topic for sent in broker.taken] == ["out/a"] and len(broker.connects) < 15
        assert "'health/" in link.said("publish_denied")[0] and not link.said("duplicate_client_id")


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        pytest.param([HANG_UP] * 2, "lost the connection", id="a bad link"),
        pytest.param([disconnect(151, ReasonString="pay up")] * 6, "'pay up'", id="over a quota"),
        pytest.param([IGNORE], "unanswered", id="discarded"),
    ],
)
def test_a_message_is_not_blamed_for_other_trouble(answers, said, monkeypatch):
    monkeypatch.setattr("edge.mqtt.client._ANSWER_S", 0.5)
    left = iter(answers)
    with MockBroker(on_publish=lambda _: next(left, None)) as broker, Link(broker.url) as link:
        link.send(alert("a"))
        assert link.removed == [alert("a")] and len(broker.taken) == 1
        assert {trouble for trouble, _ in link.troubles} == {"connection_lost"}
        assert said in link.troubles[0][1]


def test_a_broker_that_hangs_up_on_a_subscription_is_not_taken_for_a_duplicate_id():
    with MockBroker(on_subscribe=lambda _: HANG_UP) as broker, Link(broker.url) as link:
        link.outbox.add(alert("a"))
        link.until(lambda: len(link.said("subscription_refused")) > 2)
        assert {trouble for trouble, _ in link.troubles[2:]} == {"subscription_refused"}


@PROTOCOLS
def test_a_command_fails_with_the_cause_when_its_message_is_too_large(tmp_path, protocol):
    with (
        Mosquitto(tmp_path, "max_packet_size 300") as broker,
        BlockingClient(Broker(broker.url, protocol)) as sender,
        pytest.raises(UserError, match=r"'sensors/m'.*limit"),
    ):
        sender.send("sensors/m", bytes(400))
        sender.flush()
