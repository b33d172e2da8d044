import subprocess

import pytest

from edge.config.broker import Topics
from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.link import Link
from tests.rig.mock_broker import HANG_UP, MockBroker
from tests.rig.packets import encode, fire, publish
from tests.rig.programs import find

PROBES = Topics().probes


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    for name in ("_EVERY_S", "_FIRST_GAP_S"):
        monkeypatch.setattr(f"edge.mqtt.queue_probe.{name}", 0.05)
    monkeypatch.setattr("edge.mqtt.queue_probe._MAX_AWAITED", 2)


def flood(broker, count):
    fire(broker.port, encode([(b"in/m", b"%d" % n) for n in range(count)]))


def caught_up(link, broker):
    """Waits until every probe is accounted for, and the backlog has come."""
    link.subscribed()
    link.until(lambda: not link.client.probe._awaited)
    fire(broker.port, encode([(b"in/m", b"last")]))
    link.until(lambda: b"last" in link.received)
    return len(link.received) - 1


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize(
    ("queue", "sent", "arrive"),
    [
        pytest.param("", 3000, 1000, id="stock, overflowing"),
        pytest.param("max_queued_messages 70", 300, 70, id="another size"),
        pytest.param("max_queued_messages 4000", 4100, 4000, id="a long drain"),
        pytest.param("", 900, 900, id="stock, with room"),
        pytest.param("", 0, 0, id="a stopped plant"),
        pytest.param(DEEP_QUEUE, 3000, 3000, id="deep"),
        pytest.param(DEEP_QUEUE, 999, 999, id="deep, where the probe makes the stock size"),
        pytest.param(DEEP_QUEUE, 1000, 1000, id="deep, with a backlog of the stock size"),
    ],
)
def test_an_overflow_while_away_is_reported_and_nothing_else(
    tmp_path, protocol, queue, sent, arrive
):
    with (
        Mosquitto(tmp_path, queue) as broker,
        Link(broker.url, probes=PROBES, protocol=protocol) as link,
    ):
        link.subscribed()
        link.client.close()
        broker.until(lambda: "Client me disconnected" in broker.log)
        flood(broker, sent)
        assert caught_up(link, broker) == arrive
        assert [trouble for trouble, _ in link.troubles] == ["queue_overflow"] * (arrive < sent)
        assert all("max_queued_messages" in said for _, said in link.troubles)


@pytest.mark.parametrize("queue", ["", DEEP_QUEUE], ids=["stock", "deep"])
def test_an_overflow_while_we_are_stalled_is_reported(tmp_path, queue):
    with (
        Mosquitto(tmp_path, queue) as broker,
        Link(broker.url, probes=PROBES, protocol="3.1.1") as link,
    ):
        link.subscribed()
        link.reading = False
        flood(broker, 2000)
        link.until(lambda: link.client.probe._awaited)
        link.reading = True
        lost = 2000 - caught_up(link, broker)
        assert bool(lost) == bool(link.said("queue_overflow")) == (not queue)


@pytest.mark.parametrize(("kept", "suspect"), [(999, True), (998, False), (1000, False)])
def test_a_backlog_of_the_stock_size_may_have_lost_its_oldest(kept, suspect, caplog):
    with MockBroker(echo=True) as broker, Link(broker.url, probes=PROBES, protocol="3.1.1") as link:
        link.subscribed()
        link.client.close()
        link.subscribed()
        resent = [publish(b"in/m", b"", n + 1, flags=8) for n in range(32)]
        queued = [publish(b"in/m", b"", n + 33) for n in range(kept)]
        probe = broker.taken[1]
        broker.send(
            b"".join([*resent, *queued, publish(probe.topic.encode(), probe.payload, 9999)])
        )
        broker.send(publish(b"in/m", b"last", 10_000))
        link.until(lambda: 10_000 in broker.acknowledged)
        assert ("max_mqueue_len" in caplog.text, link.troubles) == (suspect, [])
        assert broker.acknowledged == [*range(1, kept + 33), 9999, 10_000]


def test_a_lost_session_is_not_also_called_an_overflow(tmp_path):
    with Mosquitto(tmp_path) as broker, Link(broker.url, probes=PROBES) as link:
        link.subscribed()
        link.client.close()
        broker.kill()
        broker.start()
        caught_up(link, broker)
        assert [trouble for trouble, _ in link.troubles] == ["session_lost"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_access_rules_that_forbid_probes_cost_only_a_warning(tmp_path, protocol, caplog):
    (rules := tmp_path / "rules").write_text("topic readwrite in/#\n")
    with (
        Mosquitto(tmp_path, f"acl_file {rules}") as broker,
        Link(broker.url, probes=PROBES, protocol=protocol) as link,
    ):
        caught_up(link, broker)
        assert link.troubles == [] and "subscribe to forewarn/probes/" in caplog.text


def test_a_broker_that_hangs_up_for_a_forbidden_probe_does_not_drop_the_main_connection():
    with (
        MockBroker(on_subscribe=lambda some: HANG_UP if "probes" in some[-1] else None) as broker,
        Link(broker.url, probes=PROBES) as link,
    ):
        link.subscribed()
        assert link.troubles == [] and broker.subscribes[-1] == ["in/#"]


def test_a_broker_that_makes_the_login_the_client_id_keeps_our_backlog(tmp_path):
    passwords = tmp_path / "passwords"
    for flags in (["-c", "-b", passwords, "me"], ["-b", passwords, "sensor"]):
        subprocess.run([find("mosquitto_passwd"), *flags, "pw"], check=True)
    (secret := tmp_path / "secret").write_text("pw")
    login = {"username": "me", "password_file": secret}
    with (
        Mosquitto(
            tmp_path, f"password_file {passwords}", "use_username_as_clientid true"
        ) as broker,
        Client(broker.port, login=("sensor", "pw")) as sensor,
    ):
        for payload in (b"first", b"while away"):
            with Link(broker.url, probes=PROBES, **login) as link:
                link.subscribed()
                if payload == b"first":
                    sensor.publish("in/m", payload)
                link.until(lambda: payload in link.received)  # noqa: B023
                assert link.client.probe.displaces_us and not link.said("queue_overflow")
            sensor.publish("in/m", b"while away")
