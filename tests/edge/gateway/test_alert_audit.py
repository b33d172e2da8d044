"""Retained alerts after a restore, a second gateway, a rename and a redelivered command."""

import shutil
import signal
import sys
import time

from tests.edge.gateway.test_crashes import DIE_AT
from tests.rig.broker import Client
from tests.rig.gateway import Gateway
from tests.rig.programs import forewarn, until

LIMIT = "alerts.limits = [{ signal = 'heat', high = 70, critical_high = 90 }]"


def send(client, machine, heat):
    client.publish(f"sensors/{machine}", {"time": time.time(), "heat": heat})


def last_words(client):
    return {alert["machine"]: alert["state"] for alert in client.on("forewarn/alerts/#") if alert}


def retained(broker):
    with Client(broker.port, "forewarn/alerts/#", "end") as late:
        late.publish("end", {})
        until(lambda: late.on("end"))
        return last_words(late)


def test_after_a_restore_subscribers_are_told_what_the_gateway_knows(broker, client, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=LIMIT) as gateway:
        send(client, "was hot", 80)
        send(client, "was well", 20)
        gateway.await_readings(2)
        gateway.stop()
        shutil.copytree(gateway.state, tmp_path / "backup")
        gateway.start()
        for machine, heat in {"was hot": 20, "was well": 80, "new": 80}.items():
            send(client, machine, heat)
        since = {"was hot": "cleared", "was well": "raised", "new": "raised"}
        until(lambda: last_words(client) == since)
        gateway.stop()
        shutil.rmtree(gateway.state)
        shutil.copytree(tmp_path / "backup", gateway.state)
        gateway.start()
        restored = {"was hot": "raised", "was well": "cleared", "new": "cleared"}
        until(lambda: last_words(client) == restored)
        assert retained(broker) == restored
        assert gateway.metric("broker_errors_total", reason="second_gateway") == 0


def test_two_gateways_on_one_machine_notice_and_a_split_fleet_is_left_alone(
    broker, client, tmp_path
):
    def noticed(gateway):
        return gateway.metric("broker_errors_total", reason="second_gateway")

    def config(name):
        readings = [f"{level}/{{machine}}" for level in ("sensors", name)]
        return f"name = '{name}'\ntopics.readings = {readings}\n{LIMIT}"

    with (
        Gateway(tmp_path / "a", None, broker.url, config=config("a")) as one,
        Gateway(tmp_path / "b", None, broker.url, config=config("b")) as two,
    ):
        for name in "ab":
            client.publish(f"{name}/of-{name}", {"heat": 80})
        until(lambda: len(last_words(client)) == 2)
        two.stop()
        two.start()
        assert noticed(one) == noticed(two) == 0
        heats = iter([80, 20] * 1000)
        until(lambda: send(client, "both", next(heats)) or (noticed(one) and noticed(two)))
        assert "another gateway also publishes alerts for 'both'" in one.log
        assert retained(broker).items() >= {"of-a": "raised", "of-b": "raised"}.items()


def test_a_rename_moves_the_retained_alert_and_survives_a_kill(broker, client, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=LIMIT) as gateway:
        send(client, "old", 80)
        gateway.await_readings(1)
        forewarn("event", "old", "inspection", "--at", "now", "--broker", broker.url)
        client.publish("forewarn/events/old", {"kind": "rename", "to": "new"})
        until(lambda: retained(broker) == {"new": "raised"})
        assert '"name":"new"' in gateway.get("/api/fleet?search=ne")[1]
        gateway.kill()
        send(client, "new", 20)
        gateway.start()
        until(lambda: last_words(client)["new"] == "cleared")
        assert len({alert["id"] for alert in client.on("forewarn/alerts/#") if alert}) == 1
    forewarn("export", "--state", gateway.state, "--out", tmp_path / "out")
    for name in ("readings", "events", "alerts"):
        text = (tmp_path / f"out/{name}.csv").read_text()
        assert "new," in text and "old," not in text


def test_a_bare_ack_that_the_broker_sends_again_is_obeyed_once(broker, client, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=LIMIT) as gateway:
        send(client, "m", 80)
        until(lambda: last_words(client))
        gateway.stop()
        client.publish("forewarn/events/m", {"kind": "ack"})
        send(client, "m", 95)
        usual, step = gateway.command, "edge.mqtt.client.MqttClient.acknowledge"
        gateway.launch([sys.executable, "-c", DIE_AT, step, *usual[usual.index("serve") :]])
        assert gateway.process.wait(30) == -signal.SIGKILL
        gateway.start()
        send(client, "other", 80)
        until(lambda: "other" in last_words(client))
        last = client.on("forewarn/alerts/m/limit")[-1]
        assert (last["state"], last["severity"]) == ("raised", "critical")
