"""Replays a history through Mosquitto while gateway, broker and link are knocked over."""

import random
import subprocess
import time

from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto, Relay
from tests.rig.gateway import Gateway
from tests.rig.programs import command, forewarn, until


def replay_through(folder, model, history, kills=0, restarts=0, cuts=0, speed="max", seed=0):
    """Returns all that must not depend on the faults, and how many struck while readings flowed."""
    folder.mkdir()
    rng = random.Random(seed)
    faults = ["kill"] * kills + ["restart"] * restarts + ["cut"] * cuts
    rng.shuffle(faults)
    with (
        Mosquitto(folder, DEEP_QUEUE, persistent=True) as broker,
        Relay(broker.port) as relay,
        Client(broker.port, "forewarn/alerts/#", client_id="listener") as listener,
        Gateway(folder, model, relay.url) as gateway,
        subprocess.Popen(
            command("replay", *history, "--broker", broker.url, "--speed", speed),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as replay,
    ):
        gateway.until(lambda: gateway.metric("readings_total"), timeout=300)
        under_load = 0
        for fault in faults:
            time.sleep(rng.uniform(0, 0.3))  # not a wait: it spreads the faults over the loop
            under_load += replay.poll() is None
            if fault == "kill":
                gateway.kill()
                gateway.start()
                continue
            if fault == "restart":
                broker.stop()
                broker.start()
            else:
                relay.cut()
            gateway.until(lambda: gateway.status("/readyz") == 200)
        assert replay.wait() == 0
        # The broker hands messages over in order, so this receipt comes after all the rest.
        machine = gateway.until(lambda: _any_machine(gateway))
        last = "inspection", "--at", 0, "--broker", broker.url
        gateway.until(lambda: _confirmed(machine, last), timeout=300)
        gateway.until(lambda: gateway.metric("queue_messages", queue="alerts") == 0)
        listener.publish("forewarn/alerts/end", {})
        until(lambda: listener.on("forewarn/alerts/end"))
        alerts = listener.on("forewarn/alerts/+/+")
        result = {
            "readings": gateway.metric("readings_total"),
            "alerts": sorted({(alert["id"], alert["state"]) for alert in alerts}),
            "last word": {(a["machine"], a["kind"]): (a["id"], a["state"]) for a in alerts},
            "raised": gateway.metric("alerts_total"),
            "scorecard": gateway.outcomes(),
        }
    return result, under_load


def _any_machine(gateway):
    return min(
        (s.labels["machine"] for s in gateway.samples() if "machine" in s.labels), default=""
    )


def _confirmed(machine, arguments):
    try:
        return forewarn("event", machine, *arguments)
    except AssertionError:
        return None  # still working through its backlog
