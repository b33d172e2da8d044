import os
import signal
import socket
import subprocess
import sys

import pytest

from forewarn.demo.children import free_port, listening
from tests.rig.broker import Client, Mosquitto
from tests.rig.certificates import make_certificate, tls_lines
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.packets import encode, fire, packet
from tests.rig.payloads import good_messages, reading
from tests.rig.programs import find, until


def troubled(gateway, reason, said):
    gateway.until(lambda: gateway.metric("broker_errors_total", reason=reason))
    gateway.until(lambda: said in gateway.log)


def test_it_starts_with_every_broker_down_and_finds_the_one_that_comes_up(plant, tmp_path):
    first, second = Mosquitto(tmp_path), Mosquitto(tmp_path)
    config = f"broker.url = ['{first.url}', '{second.url}']"
    with Gateway(tmp_path, plant.model, None, config=config, ready=False) as gateway:
        troubled(gateway, "unreachable", f"cannot reach {first.url}")
        assert gateway.get("/readyz") == (503, "not subscribed to a broker\n")
        for sent, broker in enumerate([second, first]):
            with broker:
                gateway.until(lambda: gateway.status("/readyz") == 200)
                fire(broker.port, encode(good_messages(10, first=10 * sent)))
                gateway.await_readings(10 * (sent + 1))
            gateway.until(lambda: gateway.status("/readyz") == 503)


def test_a_lost_session_is_reported_and_open_alerts_are_published_again(plant, tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        Gateway(tmp_path, plant.model, broker.url, config=HAIR_TRIGGER) as gateway,
    ):
        fire(broker.port, encode(good_messages(1)))
        gateway.await_readings(1)
        gateway.until(lambda: gateway.metric("queue_messages") == 0)
        broker.kill()
        broker.start()
        troubled(gateway, "session_lost", "has lost our session")
        with Client(broker.port, "forewarn/alerts/#") as client:
            assert until(lambda: client.on("#"))[0]["state"] == "raised"


def test_a_filter_that_left_the_config_is_dropped(plant, broker, client, tmp_path):
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        client.publish("sensors/m", reading(0))
        gateway.await_readings(1)
    with Gateway(
        tmp_path, plant.model, broker.url, config="topics.readings = 'a/{machine}'"
    ) as gateway:
        client.publish("sensors/m", reading(1))
        client.publish("a/m", reading(2))
        gateway.await_readings(2)
        assert gateway.metric("rejected_total") == 0


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_logins(plant, tmp_path, protocol):
    passwords = tmp_path / "passwords"
    subprocess.run([find("mosquitto_passwd"), "-c", "-b", passwords, "me", "s3cret"], check=True)
    (tmp_path / "secret").write_text("s3cret\n")
    config = f"[broker]\nusername = 'me'\nprotocol = '{protocol}'\n"

    def gateway(password, more="", **options):
        env = os.environ | {"FOREWARN_PASSWORD": password}
        return Gateway(tmp_path, plant.model, broker.url, config=config + more, env=env, **options)

    with Mosquitto(tmp_path, f"password_file {passwords}", anonymous=False) as broker:
        with gateway("wr0ng", ready=False) as refused:
            troubled(refused, "login_refused", "refused the login")
            assert refused.status("/readyz") == 503
        with gateway("s3cret") as accepted:
            accepted.until(lambda: f"on MQTT {protocol}" in accepted.log)
        with gateway("wr0ng", "password_file = 'secret'") as accepted:
            assert "s3cret" not in accepted.log and "wr0ng" not in accepted.log


def test_a_denied_alert_is_kept_until_the_broker_allows_it(plant, tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("topic readwrite sensors/#\ntopic read forewarn/#\n")
    with (
        Mosquitto(tmp_path, f"acl_file {rules}") as broker,
        Client(broker.port, "forewarn/alerts/#") as client,
        Gateway(tmp_path, plant.model, broker.url, config=HAIR_TRIGGER) as gateway,
    ):
        client.publish("sensors/m", reading(0))
        gateway.await_readings(1)
        troubled(gateway, "publish_denied", "denied publishing")
        gateway.until(lambda: gateway.metric("broker_errors_total") >= 2)
        assert gateway.metric("queue_messages", queue="alerts") == 1
        rules.write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)
        assert until(lambda: client.on("#"))[0]["machine"] == "m"


def test_a_refused_subscription_is_not_ready(plant, tmp_path):
    # Mosquitto grants every subscription, so this is a broker of two packets.
    with socket.create_server(("127.0.0.1", 0)) as server:
        url, config = f"mqtt://127.0.0.1:{server.getsockname()[1]}", "broker.protocol = '3.1.1'"
        with Gateway(tmp_path, plant.model, url, config=config, ready=False) as gateway:
            with server.accept()[0] as peer:
                peer.recv(1000)
                peer.sendall(packet(0x20, b"\0\0"))
                peer.sendall(packet(0x90, peer.recv(1000)[2:4] + b"\x80\x01"))
                troubled(gateway, "subscription_refused", "refused the subscription to sensors/+")
            assert gateway.status("/readyz") == 503


def test_two_gateways_with_one_client_id_are_told_so(plant, broker, tmp_path):
    config = "broker.client_id = 'twin'"
    with (
        Gateway(tmp_path / "a", plant.model, broker.url, config=config) as gateway,
        Gateway(tmp_path / "b", plant.model, broker.url, config=config, ready=False),
    ):
        troubled(gateway, "duplicate_client_id", "another client uses the id 'twin'")


def test_it_falls_back_for_a_broker_that_ignores_mqtt_5(plant, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "forewarn.demo.children", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as amqtt:
        try:
            until(lambda: listening(port))
            with (
                Gateway(tmp_path, plant.model, f"mqtt://127.0.0.1:{port}") as gateway,
                Client(port, v5=False) as client,
            ):
                client.publish("sensors/m", reading(0))
                gateway.await_readings(1)
                assert "on MQTT 3.1.1" in gateway.log
        finally:
            amqtt.kill()


@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
def test_readings_flow_over_tls_with_a_client_certificate_and_over_websockets(
    plant, tmp_path, scheme
):
    port, lines, config = free_port(), [], ""
    if "ws" in scheme:
        lines += ["protocol websockets", "socket_domain ipv4"]
    if scheme != "ws":
        lines += [*tls_lines(tmp_path), "require_certificate true"]
        config = "[broker]\nca_file = 'ca.pem'\ncert_file = 'client.pem'\nkey_file = 'client.key'"
    with (
        Mosquitto(tmp_path, f"listener {port} 127.0.0.1", *lines) as broker,
        Gateway(tmp_path, plant.model, f"{scheme}://localhost:{port}", config=config) as gateway,
    ):
        fire(broker.port, encode(good_messages(900)))
        gateway.await_readings(900)
        gateway.until(lambda: gateway.metric("queue_messages") == 0)
        assert gateway.stop() == 0


@pytest.mark.parametrize(("host", "authority"), [("localhost", "other"), ("127.0.0.1", "ca")])
def test_a_certificate_from_another_authority_or_for_another_host_is_refused(
    plant, tmp_path, host, authority
):
    port, config = free_port(), f"broker.ca_file = '{authority}.pem'"
    make_certificate(tmp_path, "other")
    with (
        Mosquitto(tmp_path, f"listener {port} 127.0.0.1", *tls_lines(tmp_path)),
        Gateway(
            tmp_path, plant.model, f"mqtts://{host}:{port}", config=config, ready=False
        ) as gateway,
    ):
        troubled(gateway, "unreachable", "certificate verify failed")
