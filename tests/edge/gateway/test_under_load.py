import shutil
import sys

import pytest

from tests.rig import stress
from tests.rig.broker import Mosquitto, Relay
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import good_messages
from tests.rig.programs import until

needs_prlimit = pytest.mark.skipif(sys.platform != "linux", reason="prlimit needs Linux")


@needs_prlimit
def test_bad_payloads_cost_no_good_reading_and_flood_no_one(plant, broker, client, tmp_path):
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        assert stress.bad_among_good(gateway, broker, 3000) == 3000
        assert 100 <= until(lambda: (n := len(client.on("forewarn/rejects"))) >= 100 and n) < 1000
        assert len(gateway.log.splitlines()) < 20


def test_a_bad_model_and_then_a_swap_lose_nothing(plant, broker, client, tmp_path):
    served = tmp_path / "served.onnx"
    shutil.copy(plant.model, served)
    with Gateway(tmp_path, served, broker.url, "--scores", config=HAIR_TRIGGER) as gateway:
        with stress.under_load(broker, 10_000, per_second=2000):
            gateway.until(lambda: gateway.metric("alerts_open") == 100)
            twin = stress.swap_models(gateway, served, plant.model)
        gateway.await_readings(10_000)
        assert gateway.metric("alerts_total") == gateway.metric("alerts_open") == 100
        until(lambda: sum(len(batch["risk"]) for batch in client.on("forewarn/scores")) == 10_000)
        until(lambda: client.on("forewarn/gateways/+")[-1]["model"] == twin)


@needs_prlimit
def test_a_full_disk_stops_acknowledgements_and_heals(plant, broker, tmp_path):
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        with stress.under_load(broker, 8000, per_second=2000):
            stress.ride_out(gateway, stress.no_room_to_write(gateway), waiting=1000)
        gateway.await_readings(8000)
        # What it could not write it did not acknowledge, so the broker still has it.
        with stress.no_room_to_write(gateway):
            fire(broker.port, encode(good_messages(100, machines=100, first=8000)))
            gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") == 100)
            gateway.until(lambda: gateway.metric("disk_full"))
            assert gateway.stop() == 0
        gateway.start().await_readings(8100)


@pytest.mark.parametrize(("protocol", "burst"), [("5", 5000), ("3.1.1", 500)])
def test_a_stock_broker_drops_nothing(plant, tmp_path, protocol, burst):
    config = f"broker.protocol = '{protocol}'"
    with (
        Mosquitto(tmp_path) as broker,
        Gateway(tmp_path, plant.model, broker.url, config=config) as gateway,
    ):
        for first in (0, burst):
            fire(broker.port, encode(good_messages(burst, first=first)), burst)
            gateway.await_readings(first + burst)


@needs_prlimit
def test_a_link_cut_while_the_disk_is_full_leaves_one_copy_waiting(plant, broker, tmp_path):
    with Relay(broker.port) as relay, Gateway(tmp_path, plant.model, relay.url) as gateway:
        with stress.no_room_to_write(gateway):
            fire(broker.port, encode(good_messages(1)))
            gateway.until(lambda: gateway.metric("disk_full"))
            fire(broker.port, encode(good_messages(500, first=1)))
            gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") >= 500)
            relay.cut()
            gateway.until(lambda: gateway.log.count("subscribed at") == 2)
        gateway.await_readings(501)
        gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") == 0)
        assert gateway.metric("fallbacks_total", reason="duplicate") <= 1
