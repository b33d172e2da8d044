"""One fleet among several gateways."""

import re
from contextlib import ExitStack

import pytest

from edge.config.load import load_config
from edge.core.errors import UserError
from tests.rig.gateway import Gateway
from tests.rig.payloads import START, reading
from tests.rig.programs import forewarn, until
from tests.rig.stage import ROOT

STICKY = "broker.sticky = true\n"


def load(tmp_path, text):
    (path := tmp_path / "forewarn.toml").write_text(text)
    return load_config(path)


@pytest.fixture
def serve(plant, broker, tmp_path):
    def start(name, config):
        config = f"name = '{name}'\n{config}"
        return stack.enter_context(Gateway(tmp_path / name, plant.model, broker.url, config=config))

    with ExitStack() as stack:
        yield start


def fail(client, topic, gateways, tick=2):
    """Reports a failure, and returns once that many gateways have answered."""
    client.publish(topic, {"kind": "failure", "time": START + 600 * tick, "ref": topic})
    until(lambda: sum(r["ref"] == topic for r in client.on("forewarn/receipts/+")) == gateways)


def missed(*gateways):
    return [gateway.outcomes()["alert"]["missed"] for gateway in gateways]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("topics.readings = ['a/{machine}', '$share/g/b/{machine}']", "set broker.sticky = true"),
        ("topics.readings = '$queue/a/{machine}'", "set broker.sticky = true"),
        ("[[sources]]\ntopic = '$share/g/a/{machine}'", "set broker.sticky = true"),
        (STICKY + "topics.events = '$share/g/e/{machine}'", "only readings can come by a shared"),
        (STICKY + "topics.readings = '$share/{machine}'", "written $share/GROUP/TOPIC"),
        (STICKY + "topics.readings = '$share/+/a/{machine}'", "written $share/GROUP/TOPIC"),
        (STICKY + "topics.readings = '$share/g/forewarn/health/{machine}'", "overlaps"),
        (STICKY + "[[sources]]\npreset = 'sparkplug'\ntopic = '$share/g/spBv1.0/#'", "all of a"),
    ],
)
def test_a_shared_subscription_that_would_go_wrong_is_refused(tmp_path, text, said):
    with pytest.raises(UserError) as refusal:
        load(tmp_path, text)
    assert said in str(refusal.value)


def test_the_documented_configs_subscribe_as_they_say(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.DOTALL)
    assert [load(tmp_path, text).filters for text in examples] == [
        ["sensors/line1/+", "sensors/line2/+", "forewarn/events/north/+"],
        ["$share/forewarn/sensors/+", "forewarn/events/+"],
        ["sensors/+", "forewarn/events/+"],
    ]


def test_on_a_sticky_broker_gateways_share_readings_and_each_grades_its_own(serve, broker, client):
    config = f"""{STICKY}
        topics.readings = '$share/g/sensors/{{machine}}'
        [[sources]]
        topic = '$share/g/plc/{{machine}}/data'
    """
    gateways = serve("one", config), serve("two", config)
    # Mosquitto deals messages out in turn, so it is sticky for two machines that take turns.
    for tick in range(2):
        for topic in ("sensors/a", "sensors/b", "plc/c/data", "plc/d/data"):
            client.publish(topic, reading(tick))
    for gateway in gateways:
        gateway.await_readings(4)
        assert gateway.metric("machines") == 2

    # Every gateway hears every event, and only the machine's own may count it.
    fail(client, "forewarn/events/a", 2)
    assert sorted(missed(*gateways)) == [0, 1]
    forewarn("event", "b", "failure", "--at", START + 1200, "--broker", broker.url)
    until(lambda: missed(*gateways) == [1, 1])
    # Each refuses the report of the other's machine.
    assert [(g.metric("machines"), g.metric("rejected_total")) for g in gateways] == [(2, 1)] * 2


def test_a_machine_that_moves_is_graded_by_its_new_gateway_alone(serve, broker, client):
    part = "[topics]\nreadings = 'sensors/X/{machine}'\nevents = 'forewarn/events/X/{machine}'"
    north, south = (serve(name, part.replace("X", name)) for name in ("north", "south"))
    client.publish("sensors/north/m", reading(0))
    north.await_readings(1)
    client.publish("sensors/south/m", reading(1))
    south.await_readings(1)
    forewarn("event", "m", "retire", "--config", north.config, "--broker", broker.url)
    fail(client, "forewarn/events/south/m", 1)
    assert missed(north, south) == [0, 1]
    assert [north.metric("machines"), south.metric("machines")] == [0, 1]


def test_on_one_events_topic_the_old_gateway_grades_a_moved_machine_for_two_horizons(serve, client):
    north, south = (serve(name, f"topics.readings = '{name}/{{machine}}'") for name in "ns")
    for machine in ("soon", "later"):
        client.publish(f"n/{machine}", reading(0))
        client.publish(f"forewarn/events/{machine}", {"kind": "retire"})
        client.publish(f"s/{machine}", reading(1))
    south.await_readings(2)
    two_days = 288
    fail(client, "forewarn/events/soon", 2, tick=two_days - 1)
    fail(client, "forewarn/events/later", 2, tick=two_days + 1)
    assert missed(north, south) == [1, 2]
    assert north.metric("rejected_total", reason="bad_event") == 1
