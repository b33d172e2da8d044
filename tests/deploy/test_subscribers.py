"""What we give to subscribers: the schemas, and the example."""

import json
import sys
from typing import get_args, get_type_hints

import pytest
from jsonschema import Draft202012Validator

from edge.core.alerts import KINDS, Alert
from edge.decode.rejects import Cause
from edge.engine.status import STATUSES
from edge.mqtt.blocking_client import BlockingClient
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.payloads import START, reading
from tests.rig.programs import Server, until
from tests.rig.stage import ROOT, LockedBroker

BY_LEVEL = {  # the second of the topic
    **{f"{name}s": name for name in ("alert", "gateway", "receipt", "reject")},
    **{name: name for name in ("health", "scores")},
}
LIMIT = "\n[[alerts.limits]]\nsignal = 'temperature'\nhigh = 50\ndelay = 0"


def schema(name):
    """Closed, so that a field that we publish and do not describe is an error."""

    def closed(part):
        return part | {"additionalProperties": False} if "required" in part else part

    return json.loads((ROOT / f"schemas/{name}.schema.json").read_text(), object_hook=closed)


def test_the_schemas_list_what_the_code_can_say():
    alert, health = schema("alert")["properties"], schema("health")["properties"]
    assert alert["kind"]["enum"] == health["alerts"]["items"]["enum"] == list(KINDS)
    for field in ("state", "severity"):
        assert alert[field]["enum"] == list(get_args(get_type_hints(Alert)[field]))
    assert {*health["status"]["enum"], "retired"} == set(STATUSES)
    assert schema("reject")["properties"]["reason"]["enum"] == list(Cause)
    assert alert["remaining_life"] == health["remaining_life"]


@pytest.mark.parametrize("wall", [True, False], ids=["a model", "no model, on a counter"])
def test_all_that_a_gateway_publishes_fits_its_schema(plant, broker, client, tmp_path, wall):
    def order(kind, state, **fields):
        client.publish("forewarn/events/m", {"kind": kind, "ref": kind, **fields})
        until(lambda: any(a["state"] == state for a in client.on("forewarn/alerts/m/+")), state)

    model, config = (plant.model, HAIR_TRIGGER) if wall else (None, "learn = 50")
    stamps = [START + 600 * tick + 0.5 if wall else tick + 1 for tick in range(4)]
    with Gateway(tmp_path, model, broker.url, "--scores", config=config + LIMIT) as gateway:
        client.publish("sensors/m", b"not json")
        client.publish("sensors/m", [reading(0, time=stamp) for stamp in stamps[:3]])
        until(lambda: client.on("forewarn/health/m") and client.on("forewarn/alerts/m/limit"))
        order("ack", "acknowledged")
        order("shelve", "shelved", until=stamps[0] + 1e6)
        order("failure", "cleared", time=stamps[3])
        client.publish("forewarn/events/stranger", {"kind": "ack", "ref": "refused"})
        until(lambda: client.on("forewarn/receipts/stranger"))
        gateway.kill()
        until(lambda: client.on("forewarn/gateways/+")[-1]["status"] == "offline")

    published = [(topic.split("/")[1], body) for topic, body in client.heard]
    assert {level for level, _ in published} == {*BY_LEVEL, "events", "probes"}
    assert any(alert["remaining_life"] for alert in client.on("forewarn/alerts/#")) == wall
    for level, name in BY_LEVEL.items():
        Draft202012Validator.check_schema(rules := schema(name))
        for payload in (body for heard_on, body in published if heard_on == level):
            Draft202012Validator(rules).validate(payload)


class Example(Server):
    def __init__(self, folder, broker):
        self.log_path, self.broker = folder / "example.log", broker

    def start(self):
        secrets, program = self.broker.secrets, ROOT / "examples/subscriber.py"
        address = "localhost", "--port", self.broker.port, "--ca", secrets / "ca.pem"
        login = "--login", "subscriber", secrets / "subscriber.password"
        self.launch([sys.executable, program, *address, *login])
        return self


def test_the_example_tells_each_change_once_and_old_news_as_such(tmp_path):
    def send(machine, id_=None, state="raised", severity="warning", payload=None):
        alert = {"id": id_, "state": state, "severity": severity, "kind": "limit", "text": id_}
        payload = json.dumps(alert).encode() if payload is None else payload
        gateway.send(f"forewarn/alerts/{machine}/limit", payload, retain=True)
        gateway.flush()

    with LockedBroker(tmp_path) as broker, BlockingClient(broker.login("gateway")) as gateway:
        send("a", "long over", "cleared")
        send("b", "b1", "acknowledged")
        with Example(tmp_path, broker) as example:
            example.until(lambda: example.log)
            for _ in range(2):
                send("c", "c1")
                send("c", "c1")
                send("c", "c1", severity="critical")
                send("c", "c1", "cleared", "critical")
                send("c", "c2")
            send("d", payload=b"[")
            send("a", payload=b"")
            send("b", payload=b"")
            example.until(lambda: "retired" in example.log)
    assert example.log.splitlines() == [
        "already acknowledged: warning limit: 'b1'",
        "raised: warning limit: 'c1'",
        "raised: critical limit: 'c1'",
        "cleared: critical limit: 'c1'",
        "raised: warning limit: 'c2'",
        "not an alert, on 'forewarn/alerts/d/limit'",
        "retired: warning limit: 'b1'",
    ]
