import signal
import socket

import pytest

from edge.config.broker import Broker
from edge.mqtt.client import MqttClient
from edge.mqtt.connection import Session
from tests.rig.broker import Mosquitto
from tests.rig.cluster import SETTINGS, lose_a_node
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.packets import packet
from tests.rig.payloads import reading
from tests.rig.programs import forewarn, until


def test_scoring_resumes_on_another_node_when_the_gateways_is_killed(plant, tmp_path):
    outcome = lose_a_node(tmp_path, plant.model, leader=False, per_second=100)
    assert outcome.sent - outcome.lost - outcome.late >= 200


def test_names_that_a_broker_forbids_in_topics_are_escaped(plant, broker, client, tmp_path):
    config = f"name = 'a.example'\n{HAIR_TRIGGER}\n{SETTINGS}"
    with Gateway(tmp_path, plant.model, broker.url, config=config) as gateway:
        client.publish("sensors/pump%201%2E5", reading(0))
        (alert,) = until(lambda: client.on("forewarn/alerts/pump%201%2E5/failure_risk"))
        assert alert["machine"] == "pump 1.5"
        forewarn("event", "pump 1.5", "ack", "--config", gateway.config, "--broker", broker.url)
    until(lambda: [s["status"] for s in client.on("forewarn/gateways/+")] == ["online", "offline"])
    assert [topic for topic, _ in client.heard if " " in topic or "." in topic] == []
    with pytest.raises(ValueError, match="escape is 'a/'"):
        Broker(escape="a/")


def linked(troubles, *urls):
    broker = Broker(urls, protocol="3.1.1", keepalive_s=1)
    return MqttClient(broker, Session("me", ["a"]), lambda _, said: troubles.append(said))


def test_a_broker_that_falls_silent_is_left_for_the_next_at_once(tmp_path):
    with Mosquitto(tmp_path) as first, Mosquitto(tmp_path) as second:
        ours = linked(troubles := [], first.url, second.url)
        until(lambda: ours.poll(0.05) or ours.subscribed)
        first.process.send_signal(signal.SIGSTOP)
        until(lambda: ours.poll(0.05) or (troubles and ours.subscribed))
        assert troubles == [f"{first.url} has stopped answering"]
        assert str(ours.connection.address) == second.url
        ours.close()


def test_a_subscription_that_gets_no_answer_is_given_up(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"mqtt://127.0.0.1:{server.getsockname()[1]}"
        ours = linked(troubles := [], url)
        ours.poll(0)
        with server.accept()[0] as peer:
            peer.sendall(packet(0x20, b"\0\0"))
            until(lambda: ours.poll(0.05) or ours.connection)
            monkeypatch.setattr("edge.mqtt.client._TIMEOUT_S", 0.0)
            until(lambda: ours.poll(0.05) or troubles)
    assert troubles == [f"{url} did not answer the subscription"]
