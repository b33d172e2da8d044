import ssl
import subprocess

import pytest

from forewarn.demo.children import free_port
from tests.rig.broker import Mosquitto
from tests.rig.certificates import make_certificate, tls_lines
from tests.rig.link import Link
from tests.rig.mock_broker import MockBroker, connack
from tests.rig.programs import find

# The steps of `man mosquitto-tls`, with quicker keys. They give the CA no key usage.
KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
MANUAL = (
    f"req -new -x509 -extensions v3_ca -subj /CN=ca {KEY} -keyout ca.key -out ca.pem",
    f"req -new -subj /CN=localhost {KEY} -keyout server.key -out server.csr",
    "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out server.pem",
)


def server_context(folder):
    tls_lines(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    context.set_alpn_protocols(["x-amzn-mqtt-ca"])
    return context


@pytest.mark.parametrize(
    ("host", "authority", "days", "remedy"),
    [
        ("localhost", "ca", 1, None),
        ("localhost", "other", 1, "set broker.ca_file"),
        ("127.0.0.1", "ca", 1, "use a name that the certificate lists"),
        ("localhost", "ca", 0, "renew it"),
    ],
)
def test_a_ca_made_by_mosquittos_manual_is_trusted_and_still_verified(
    tmp_path, host, authority, days, remedy
):
    port, lines = free_port(), tls_lines(tmp_path)
    make_certificate(tmp_path, "other")
    for step in (*MANUAL[:-1], f"{MANUAL[-1]} -days {days}"):
        command = [find("openssl"), *step.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    with (
        Mosquitto(tmp_path, f"listener {port} 127.0.0.1", *lines),
        Link(f"mqtts://{host}:{port}", ca_file=tmp_path / f"{authority}.pem") as link,
    ):
        link.until(lambda: link.client.subscribed or link.troubles)
        assert remedy in link.said("unreachable")[0] if remedy else link.troubles == []


@pytest.mark.parametrize("alpn", ["x-amzn-mqtt-ca", None])
def test_alpn_is_offered_when_it_is_set(tmp_path, alpn):
    with (
        MockBroker(tls=server_context(tmp_path)) as broker,
        Link(broker.url, ca_file=tmp_path / "ca.pem", alpn=alpn) as link,
    ):
        link.subscribed()
        assert broker.alpn == [alpn]


def test_a_redirect_cannot_turn_tls_off(tmp_path):
    tls = server_context(tmp_path)
    with (
        MockBroker(tls=tls) as second,
        MockBroker(tls=tls) as first,
        Link(first.url, ca_file=tmp_path / "ca.pem") as link,
    ):
        first.on_connect = lambda _: connack(157, ServerReference=f"mqtt://localhost:{second.port}")
        link.subscribed()
        assert str(link.client.connection.address) == f"mqtts://localhost:{second.port}"
