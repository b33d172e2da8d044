import json

import jsonschema

from tests.rig.broker import Client, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.monitoring import DEPLOY
from tests.rig.packets import encode, fire
from tests.rig.payloads import good_messages, reading
from tests.rig.programs import until

TOO_HOT = "[[alerts.limits]]\nsignal = 'temperature'\nhigh = 1"


def test_a_backlog_that_a_stock_mosquitto_cut_short_is_reported_with_the_remedy(tmp_path):
    with Mosquitto(tmp_path) as broker, Gateway(tmp_path, None, broker.url) as gateway:
        gateway.stop()
        assert "WARN" not in gateway.log.upper()
        fire(broker.port, encode(good_messages(28_800, machines=100)))
        gateway.start()
        gateway.until(lambda: gateway.metric("broker_errors_total", reason="queue_overflow"))
        gateway.await_readings(1000)
        assert "max_queued_messages" in gateway.log
        assert (gateway.metric("messages_total"), gateway.metric("rejected_total")) == (1000, 0)


def test_alerts_and_scores_pass_a_broker_with_small_packets_and_no_retain(tmp_path):
    name = "press " * 15
    rows = [reading(tick) for tick in range(40)]
    with (
        Mosquitto(tmp_path, "max_packet_size 600", "retain_available false") as broker,
        Client(broker.port, "forewarn/#") as client,
        Gateway(tmp_path, None, broker.url, "--scores", config=TOO_HOT) as gateway,
    ):
        fire(
            broker.port, encode((f"sensors/{name}".encode(), json.dumps(r).encode()) for r in rows)
        )
        alert = until(lambda: client.on("forewarn/alerts/+/limit"))[0]
        jsonschema.validate(
            alert, json.loads((DEPLOY.parent / "schemas/alert.schema.json").read_text())
        )
        assert (alert["machine"], alert["state"], alert["reasons"]) == (name, "raised", [])
        until(lambda: sum(len(part["time"]) for part in client.on("forewarn/scores")) == 40)
        gateway.until(lambda: gateway.metric("broker_errors_total", reason="message_too_large"))
        assert gateway.metric("broker_errors_total", reason="connection_lost") == 0
        assert "keeps no retained messages" in gateway.log


def test_scores_with_long_names_stay_within_every_stock_brokers_limit(broker, client, tmp_path):
    batch = json.dumps([reading(tick) for tick in range(1500)]).encode()
    with Gateway(tmp_path, None, broker.url, "--scores"):
        client.publish(f"sensors/{'x' * 200}", batch)
        until(lambda: sum(len(part["time"]) for part in client.on("forewarn/scores")) == 1500)
    sizes = [len(json.dumps(part, separators=",:")) for part in client.on("forewarn/scores")]
    assert max(sizes) <= 100_000
