from itertools import count

import pytest

from edge.mqtt.connection import Message
from tests.rig.broker import Client, Mosquitto
from tests.rig.link import Link
from tests.rig.mock_broker import HANG_UP, MockBroker, connack, disconnect
from tests.rig.programs import until

LACKS = {"retain_available false": "keeps no retained messages", "max_qos 0": "only QoS 0"}


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
@pytest.mark.parametrize("settings", [[*LACKS][:1], [*LACKS][1:], [*LACKS]], ids=" and ".join)
def test_it_does_without_what_the_broker_lacks_and_says_so(tmp_path, caplog, settings, protocol):
    with (
        Mosquitto(tmp_path, *settings) as broker,
        Client(broker.port, "#") as client,
        Link(broker.url, protocol=protocol) as link,
    ):
        link.subscribed()
        link.send(Message("out", b"1", retain=True))
        assert until(lambda: client.heard) == [("out", 1)] and link.troubles == []
        assert [setting for setting, said in LACKS.items() if said in caplog.text] == settings
        link.client.connection._client.socket().close()
        assert until(lambda: client.on("will")) == [b"gone"]


@pytest.mark.parametrize("hang_ups", [1, 2, 3])
def test_a_broker_that_was_only_restarting_is_not_taken_to_lack_anything(hang_ups, caplog):
    attempts = count()
    with (
        MockBroker(lambda _: HANG_UP if next(attempts) < hang_ups else None) as broker,
        Link(broker.url, protocol="3.1.1") as link,
    ):
        link.send(Message("out", b"", retain=True))
        assert [(sent.qos, sent.retain) for sent in broker.taken] == [(1, True)]
        assert caplog.text == ""


def test_a_port_that_only_hangs_up_is_still_blamed():
    with MockBroker(lambda _: HANG_UP) as broker, Link(broker.url) as link:
        link.until(lambda: len(broker.connects) > 6)
        assert link.troubles and all("check the port" in said for _, said in link.troubles)


@pytest.mark.parametrize(("asked_s", "warnings"), [(604_800, 1), (3600, 0)])
def test_a_shorter_session_is_warned_of_at_once_and_once(caplog, asked_s, warnings):
    with (
        MockBroker(lambda _: connack(SessionExpiryInterval=3600)) as broker,
        Link(broker.url, session_expiry_s=asked_s) as link,
    ):
        for _ in range(2):
            link.subscribed()
            assert caplog.text.count("session for only 60m of the 7d asked for") == warnings
            link.client.close()


@pytest.mark.parametrize("code", [156, 157])
@pytest.mark.parametrize("when", ["connecting", "connected"])
def test_a_redirect_is_followed_until_that_server_fails(code, when):
    with MockBroker() as first, Link(first.url) as link:
        with MockBroker() as second:
            servers = f"not!a!host 127.0.0.1:{second.port}"
            if when == "connecting":
                first.on_connect = lambda _: connack(code, ServerReference=servers)
            else:
                link.subscribed()
                first.send(disconnect(code, ServerReference=servers))
            link.until(lambda: second.subscribes)
            link.send(Message("out", b""))
            assert len(second.taken) == 1 and link.troubles == []
            first.on_connect = lambda _: None
        link.send(Message("out", b""))
        assert len(first.taken) == 1


def test_a_redirect_that_leads_in_a_circle_is_reported():
    with MockBroker() as broker, Link(broker.url) as link:
        broker.on_connect = lambda _: connack(156, ServerReference="127.0.0.1")
        link.until(lambda: link.troubles)
        assert "Use another server" in link.said("connection_refused")[0]


def test_a_redirect_that_names_no_server_leads_to_the_next_in_the_list():
    with MockBroker() as first, MockBroker() as second, Link((first.url, second.url)) as link:
        link.subscribed()
        first.send(disconnect(157))
        link.until(lambda: second.subscribes)
        assert "Server moved" in link.said("connection_lost")[0] and len(first.connects) == 1


def test_a_refused_connection_is_told_in_the_brokers_words():
    refusal = connack(138, ReasonString="until\nMonday")
    with MockBroker(lambda _: refusal) as broker, Link(broker.url) as link:
        link.until(lambda: link.troubles)
        assert link.said("connection_refused")[0].endswith(r"Banned: 'until\nMonday'")
