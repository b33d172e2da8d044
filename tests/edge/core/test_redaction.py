import json

import pytest

from edge.core.redaction import names_secret
from edge.decode.rejects import Cause, Reject, excerpt
from tests.rig.broker import Client
from tests.rig.gateway import Gateway
from tests.rig.programs import until

LEAKS = [
    *(
        json.dumps({"heat": "x", name: "hunter2"}).encode()
        for name in ("api_key", "apiKey", "X-API-KEY", "API key", "accessToken", "pwd", "mqtt_pass")
    ),
    b'{"auth": {"user": "me", "phrase": "hunter2"}}',
    b'{"tokens": ["a", "hunter2"]}',
    b'{"token": "a \\" hunter2',
    b"{'password': 'a hunter2'}",
    b'{"body": "{\\"token\\": \\"hunter2\\"}"}',
    b'{"time": {"token": "hunter2"}}',
    b'{"value": "hunter2", "name": "api_key"}',
    b'{"header": "Bearer hunter2"}',
    b'{"callback": "https://me:hunter2@host/"}',
    b'{"callback": "https://host/?a=1&key=hunter2"}',
    b'{"k": "sk_hunter2Ab3dEf6hIj9kLm2nOp"}',
    b"m,token=hunter2 heat=1",
    b"<m><password>hunter2</password></m>",
    '{"token": "hunter2"}'.encode("utf-16"),
]


@pytest.mark.parametrize("payload", LEAKS)
def test_an_excerpt_holds_no_secret_wherever_it_is_cut(payload):
    for padding in range(0, 200, 3):
        assert "hun" not in excerpt("p/m", b" " * padding + payload)


def test_an_excerpt_keeps_what_helps_to_mend_the_sender():
    sent = '{"time": "2026-03-02T08:00:00.000Z", "token": "%s", "id": "70b3d5000000002a", "a": 1}'
    assert excerpt("p/m", (sent % "hunter2").encode()) == sent % "***"
    assert excerpt("p/m/password", b"hunter2") == "***"


@pytest.mark.parametrize(
    ("topic", "shown"),
    [
        ("site/token/hunter2/pump-7", "site/token/***/pump-7"),
        ("site/api_key=hunter2/pump-7", "site/api_key=***/pump-7"),
        ("/hunter2Ab3dEf6hIj9kLm2nOp/pump-7/attrs", "/***/pump-7/attrs"),
        ("v3/app@ttn/devices/70b3d5000000002a/up", "v3/app@ttn/devices/70b3d5000000002a/up"),
    ],
)
def test_a_reject_holds_no_secret_from_its_topic(topic, shown):
    assert Reject.of(topic.encode(), b"{", Cause.NOT_JSON, "").as_published()["topic"] == shown


@pytest.mark.parametrize("name", ["bypass", "key_switch", "pass_count", "pin_temp", "author"])
def test_a_plants_own_terms_are_no_secrets(name):
    assert not names_secret(name)


def test_the_gateway_neither_publishes_nor_logs_a_payloads_secret(plant, broker, tmp_path):
    with (
        Client(broker.port, "forewarn/rejects") as client,
        Gateway(tmp_path, plant.model, broker.url) as gateway,
    ):
        for payload in LEAKS:
            client.publish("sensors/m", payload)
        client.publish("forewarn/events/m", {"kind": "fire", "token": "hunter2"})
        until(lambda: len(client.on("forewarn/rejects")) == len(LEAKS) + 1)
        assert "refused a message" in gateway.log
        assert "hunter2" not in json.dumps(client.on("forewarn/rejects")) + gateway.log
