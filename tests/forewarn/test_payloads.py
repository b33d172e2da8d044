"""A plant's own payloads, through Mosquitto and the real gateway."""

import csv
from bisect import bisect
from contextlib import ExitStack
from itertools import chain
from operator import itemgetter

import pytest

from tests.rig import layouts, tahu
from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import CONTEXT, SIGNALS, START
from tests.rig.programs import forewarn, until

PER_TOPIC = "[[sources]]\ntopic = 'works/{machine}/{signal}'\nvalue = 'value'\n"
SPARKPLUG = "[[sources]]\npreset = 'sparkplug'\n"


def per_topic(machine, time, values):
    for name, value in values.items():
        yield f"works/{machine}/{name}", {"time": time, "value": value}


def steady(count, machines=10):
    values = SIGNALS | CONTEXT
    return [(f"m{n % machines}", START + 600 * (n // machines), values) for n in range(count)]


def changes(client):
    return {(alert["id"], alert["state"]) for alert in client.on("#")}


def test_one_history_gives_the_same_alerts_and_scorecard_in_every_layout(plant, tmp_path):
    """Plain readings are all scored before each event is sent. Joined rows are still waiting."""
    history = sorted(layouts.history_in(plant.readings), key=itemgetter(1))
    with plant.events.open() as file:
        events = sorted(csv.DictReader(file), key=itemgetter("time"))
    stamps = [layouts.iso(time) for _, time, _ in history]
    cuts = [bisect(stamps, event["time"]) for event in events]

    def each(layout):
        return [layouts.messages(layout, [reading]) for reading in history]

    birth, *data = tahu.encode(layouts.sparkplug_story(history))
    ways = {
        "plain": ("", each(layouts.plain)),
        "kepware": ("[[sources]]\npreset = 'kepware'", each(layouts.kepware)),
        "per-topic": (PER_TOPIC, each(per_topic)),
        "sparkplug": (SPARKPLUG, [[birth, data[0]], *([message] for message in data[1:])]),
    }
    heard, timed = {}, {}
    for name, (config, messages) in ways.items():
        with ExitStack() as stack:
            broker = stack.enter_context(Mosquitto(tmp_path, DEEP_QUEUE, "set_tcp_nodelay true"))
            client = stack.enter_context(Client(broker.port, "forewarn/alerts/#"))
            gateway = Gateway(tmp_path / name, plant.model, broker.url, config=config)
            stack.enter_context(gateway)
            for start, end, event in zip([0, *cuts], cuts, events, strict=False):
                fire(broker.port, encode(chain.from_iterable(messages[start:end])))
                if name == "plain":
                    gateway.await_readings(end)
                fields = {key: text for key, text in event.items() if text and key != "machine"}
                client.publish(f"forewarn/events/{event['machine']}", fields)
            fire(broker.port, encode(chain.from_iterable(messages[cuts[-1] :])))
            gateway.await_readings(len(history))
            said = gateway.metric("alerts_total") * 2 - gateway.metric("alerts_open")
            until(lambda client=client, said=said: len(changes(client)) == said)
            alerts, heard[name] = client.on("#"), (changes(client), gateway.outcomes())
            # An event that overtakes the row that would clear an alert clears it at its own time.
            by_rows = (a for a in alerts if a["state"] == "raised" or "has fallen" in a["text"])
            timed[name] = {(a["id"], a["state"], a["time"]) for a in by_rows}
            assert timed[name] <= timed["plain"]
            assert gateway.outcomes()["alert"]["true"] >= 2
            assert "WARNING" not in gateway.log
    assert heard == dict.fromkeys(ways, heard["plain"])


def test_acknowledged_values_survive_a_crash_and_none_counts_twice(plant, broker, tmp_path):
    sent = layouts.messages(per_topic, steady(300))
    cut = 7 * 150 + 3  # within a row
    with Gateway(tmp_path, plant.model, broker.url, config=PER_TOPIC + "wait_s = 3") as gateway:
        fire(broker.port, encode(sent[:cut]))
        gateway.until(lambda: gateway.metric("values_waiting") == cut)
        gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") == 0)
        gateway.kill()
        fire(broker.port, encode(sent[cut - 100 :]))
        gateway.start().await_readings(300)
        assert gateway.metric("fallbacks_total", reason="duplicate_value") >= 100
        gateway.kill()
        assert gateway.start().metric("readings_total") == 300
        assert gateway.metric("values_waiting") == 0
    forewarn("export", "--state", gateway.state, "--out", tmp_path / "out")
    assert sorted(layouts.history_in(tmp_path / "out" / "readings.csv")) == sorted(steady(300))


@pytest.mark.parametrize("allowed", [False, True])
def test_a_rebirth_is_asked_for_unless_forbidden_and_then_once(plant, broker, tmp_path, allowed):
    birth, device, *data = layouts.sparkplug_messages(
        [("m", START + n, SIGNALS | {"load": n}) for n in range(21)]
    )
    config = f"{SPARKPLUG}wait_s = 0.2\n{'' if allowed else 'rebirth = false'}\n{PER_TOPIC}"
    config += "[broker]\nclient_id = 'g'"
    with (
        Client(broker.port, "spBv1.0/+/NCMD/#", "forewarn/rejects") as client,
        Gateway(tmp_path, plant.model, broker.url, config=config) as gateway,
    ):
        for count, (topic, payload) in enumerate(data, 1):
            client.publish(topic.decode(), payload, qos=0)
            until(lambda count=count: len(client.on("forewarn/rejects")) == count)
        assert gateway.metric("rejected_total", reason="no_birth") == len(data)
        fire(broker.port, encode([birth, device, *data]))
        gateway.await_readings(21)
        asked = client.on("spBv1.0/works/NCMD/edge1")
        assert len(asked) == allowed
        assert "as g (p5, c0" in broker.log and "as g-sparkplug (p5, c1" in broker.log
    if allowed:
        (metric,) = tahu.decode(asked[0])["metrics"]
        assert (metric["name"], metric["value"]) == ("Node Control/Rebirth", True)


def test_a_machine_that_lacks_a_birth_is_unwatched_through_a_crash(plant, broker, tmp_path):
    birth, device, data = layouts.sparkplug_messages(steady(2, machines=1))
    config = f"{SPARKPLUG}wait_s = 0.2\nrebirth = false"
    with (
        Client(broker.port, "forewarn/alerts/#") as client,
        Gateway(tmp_path, plant.model, broker.url, config=config) as gateway,
    ):
        fire(broker.port, encode([data]))
        until(lambda: client.on("#"))
        alert = client.on("#")[0]
        assert (alert["machine"], alert["kind"]) == ("m0", "unwatched")
        assert "birth" in alert["text"] and "rebirth = false" in alert["text"]
        gateway.kill()
        assert gateway.start().metric("alerts_open") == 1
        fire(broker.port, encode([birth, device]))
        until(lambda: changes(client) == {(alert["id"], "raised"), (alert["id"], "cleared")})
        assert "can be read again" in client.on("#")[-1]["text"]


def test_readiness_covers_sparkplugs_connection(plant, tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        Gateway(
            tmp_path, plant.model, broker.url, config=f"[broker]\nclient_id = 'g'\n{SPARKPLUG}"
        ) as gateway,
        Client(broker.port, client_id="g-sparkplug"),
    ):
        gateway.until(lambda: gateway.get("/readyz") == (503, "not subscribed to Sparkplug\n"))


def test_a_row_does_not_time_out_while_the_gateway_cannot_hear(plant, broker, tmp_path):
    sent = layouts.messages(per_topic, steady(1))
    with Gateway(tmp_path, plant.model, broker.url, config=PER_TOPIC + "wait_s = 1") as gateway:
        fire(broker.port, encode(sent[:3]))
        gateway.until(lambda: gateway.metric("values_waiting") == 3)
        broker.stop()
        # By the fourth attempt to reconnect, more than the wait has passed.
        gateway.until(lambda: gateway.metric("broker_errors_total", reason="unreachable") >= 4)
        assert (gateway.metric("values_waiting"), gateway.metric("readings_total")) == (3, 0)
        fire(broker.start().port, encode(sent[3:]))
        gateway.await_readings(1)
        assert gateway.metric("fallbacks_total", reason="missing_signal") == 0
