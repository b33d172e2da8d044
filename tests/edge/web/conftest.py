import json
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.programs import forewarn


@pytest.fixture(scope="session")
def ask():
    def ask(gateway, document, **query):
        status, body = gateway.get(f"/api/{document}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)

    return ask


@pytest.fixture(scope="module")
def served(plant, tmp_path_factory):
    """A gateway that has received a plant's history, and holds an alert on each running machine."""
    folder = tmp_path_factory.mktemp("served")
    config = f"name = '<b>hall'\nhistory.units.vibration = '<i>'\n{HAIR_TRIGGER}\nsilent = false"
    config += "\nlimits = [{signal = '<img src=x onerror=ran()>', high = 0}]"
    with (
        Mosquitto(folder, DEEP_QUEUE, "set_tcp_nodelay true") as broker,
        Gateway(folder, plant.model, broker.url, config=config) as gateway,
        Client(broker.port) as client,
    ):
        history = plant.readings, "--events", plant.events
        forewarn("replay", *history, "--broker", broker.url, "--speed", "max")
        gateway.await_readings(len(plant.readings.read_text().splitlines()) - 1)
        yield SimpleNamespace(gateway=gateway, client=client, url=f"http://{gateway.address}/")
