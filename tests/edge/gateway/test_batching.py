"""With a `max_delay` of a minute, nothing is scored unless something else calls for it."""

import csv
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from edge.gateway.ingest import BATCH_MESSAGES
from tests.rig import layouts
from tests.rig.broker import DEEP_QUEUE, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.mock_broker import HANG_UP, MockBroker
from tests.rig.packets import encode, fire, publish
from tests.rig.payloads import SIGNALS, START, good_messages
from tests.rig.programs import forewarn, until

PATIENT = 'max_delay = "1m"\n'
SPARKPLUG = "[[sources]]\npreset = 'sparkplug'\n"

# Runs the real command, with a decoder that fails on any batch that holds the word.
POISONED = """
import os, sys
from edge.decode.decoder import Decoder
from forewarn.cli import main

failure, decode = sys.argv.pop(1), Decoder.decode
def poisoned(self, topics, payloads, at):
    if any(type(payload) is bytes and b"hemlock" in payload for payload in payloads):
        eval(failure)
    return decode(self, topics, payloads, at)
Decoder.decode = poisoned
main()
"""


def journalled(gateway):
    with closing(sqlite3.connect(f"file:{gateway.state}/state.sqlite?mode=ro", uri=True)) as db:
        return b"".join(packed for (packed,) in db.execute("SELECT messages FROM inbox"))


def begin_a_batch(gateway, broker):
    """After a quiet spell, the first reading is scored at once."""
    fire(broker.port, encode(good_messages(1)))
    gateway.await_readings(1, timeout=30)


@pytest.mark.parametrize("window", [1, 20])
def test_a_small_window_holds_nothing_up_and_a_kill_loses_nothing(tmp_path, window):
    config = f'{PATIENT}broker.protocol = "3.1.1"'
    with (
        Mosquitto(tmp_path, DEEP_QUEUE, f"max_inflight_messages {window}") as broker,
        Gateway(tmp_path, None, broker.url, config=config) as gateway,
    ):
        begin_a_batch(gateway, broker)
        fire(broker.port, encode(good_messages(300, first=1)))
        until(lambda: journalled(gateway).count(b"vibration") == 300, timeout=30)
        assert gateway.metric("readings_total") == 1
        gateway.kill()
        broker.stop()  # so they can only come from the journal
        gateway.start(ready=False).await_readings(301)
        assert not journalled(gateway)


def test_nor_does_it_hold_up_sparkplug_sent_at_qos_1(tmp_path):
    config = f'{PATIENT}broker.protocol = "3.1.1"\n{SPARKPLUG}wait_s = 60'
    birth, *rest = layouts.sparkplug_messages([("m", START + n, SIGNALS) for n in range(99)])
    with (
        Mosquitto(tmp_path, DEEP_QUEUE, "max_inflight_messages 1") as broker,
        Gateway(tmp_path, None, broker.url, config=config) as gateway,
    ):
        begin_a_batch(gateway, broker)
        fire(broker.port, encode([birth, *rest]))
        gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") > 99, timeout=30)


def test_single_values_do_not_wait_for_a_sparkplug_connection_that_is_refused(tmp_path):
    def on_subscribe(filters):
        return HANG_UP if "spBv1.0" in filters[0] else None

    def on_publish(message):  # only the main connection sends the gateway's status
        return publish(b"works/m/heat", b"20", None) if "gateways" in message.topic else None

    sources = f"{SPARKPLUG}[[sources]]\ntopic = 'works/{{machine}}/{{signal}}'\nwait_s = 0.2"
    config = f'broker.protocol = "3.1.1"\n{sources}'
    with (
        MockBroker(on_subscribe=on_subscribe, on_publish=on_publish) as broker,
        Gateway(tmp_path, None, broker.url, config=config, ready=False) as gateway,
    ):
        gateway.until(lambda: gateway.metric("readings_total"), timeout=30)


def test_a_command_that_a_full_batch_leaves_behind_is_not_kept_waiting(broker, client, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=PATIENT) as gateway:
        begin_a_batch(gateway, broker)
        fire(broker.port, encode(good_messages(BATCH_MESSAGES - 1, first=1)))
        gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") == BATCH_MESSAGES - 1)
        gateway.process.send_signal(signal.SIGSTOP)  # so that the next two are read together
        command = b"forewarn/events/m1", b'{"kind": "relearn", "ref": "r"}'
        fire(broker.port, encode([*good_messages(1, first=BATCH_MESSAGES), command]))
        gateway.process.send_signal(signal.SIGCONT)
        until(lambda: client.on("forewarn/receipts/#"), timeout=30)


def test_a_command_is_answered_at_once_and_after_the_readings_before_it(broker, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=PATIENT) as gateway:
        begin_a_batch(gateway, broker)
        fire(broker.port, encode(good_messages(9, first=1)))
        forewarn("event", "m7", "relearn", "--broker", broker.url)  # gives up after 5 s
        assert gateway.metric("readings_total") == 10


def test_readings_with_no_stamp_keep_their_own_times_of_arrival(broker, client, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=PATIENT) as gateway:
        begin_a_batch(gateway, broker)
        for count in (1, 2, 3):
            client.publish("sensors/bare", {"heat": 20}, qos=0 if count == 2 else 1)
            until(lambda: journalled(gateway).count(b"heat") == count)  # noqa: B023
        gateway.kill()
        gateway.start().await_readings(4)
    forewarn("export", "--state", gateway.state, "--out", tmp_path / "out")
    with (tmp_path / "out/readings.csv").open() as file:
        times = [row["time"] for row in csv.DictReader(file) if row["machine"] == "bare"]
    assert len(set(times)) == 3


@pytest.mark.parametrize(
    ("failure", "most_crashes"), [("1 / 0", 0), ("os._exit(9)", 2 * 2)], ids=["raises", "dies"]
)
def test_a_poison_message_is_rejected_and_costs_no_other(
    broker, client, tmp_path, failure, most_crashes
):
    messages = good_messages(40)
    messages[7:7] = messages[30:30] = [(b"sensors/m1", b'{"hemlock": 1}')]
    gateway = Gateway(tmp_path, None, broker.url)
    usual, crashes = gateway.command, 0
    gateway.command = [sys.executable, "-c", POISONED, failure, *usual[usual.index("serve") :]]
    with gateway:
        gateway.stop()
        fire(broker.port, encode(messages))
        gateway.launch(gateway.command)
        while until(lambda: gateway.process.poll() or gateway.metric("readings_total") == 40) == 9:
            crashes += 1
            assert crashes <= most_crashes
            gateway.launch(gateway.command)
        assert gateway.metric("rejected_total", reason="poison") == 2
        assert until(lambda: client.on("forewarn/rejects"))[0]["topic"] == "sensors/m1"
