"""Counts the alerts of a broker outage, a plant-wide stop, a dark plant and one quiet machine."""

import argparse
import json
import random
import time
from collections import Counter
from contextlib import suppress

from benchmarks.workload import workspace
from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import CONTEXT, SIGNALS

STOPPED = {"speed": 0, "load": 0, "current": 0, "vibration": 0.05, "pressure": 0, "temperature": 25}


def play(broker, seconds, machines, **changes):
    """Each machine reports once a second, in real time."""
    for _ in range(seconds):
        began, messages = time.time(), []
        for machine in machines:
            values = {
                k: v * random.gauss(1, 0.01) for k, v in (SIGNALS | CONTEXT | changes).items()
            }
            messages.append(
                (b"sensors/m%d" % machine, json.dumps({"time": began, **values}).encode())
            )
        with suppress(OSError):  # while the broker is down
            fire(broker.port, encode(messages))
        time.sleep(max(began + 1 - time.time(), 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=1000)
    fleet = range(parser.parse_args().machines)
    random.seed(0)
    flags = "--learn", "60s", "--running", "speed > 100"
    with (
        workspace() as (folder, model),
        Mosquitto(folder, DEEP_QUEUE, persistent=True) as broker,
        Gateway(folder, model, broker.url, *flags) as gateway,
        Client(broker.port, "forewarn/alerts/#", client_id="counter") as client,
    ):

        def outage():
            broker.stop()
            play(broker, 30, fleet)
            broker.start()

        for name, trouble in {
            "learning, and calm": lambda: play(broker, 65, fleet),
            "a broker outage": outage,
            "a plant-wide stop": lambda: play(broker, 30, fleet, **STOPPED),
            "the whole plant goes quiet": lambda: play(broker, 30, ()),
            "one machine goes quiet": lambda: play(broker, 30, fleet[1:]),
        }.items():
            client.heard.clear()
            trouble()
            play(broker, 20, fleet)
            raised = {a["id"]: a["kind"] for _, a in client.heard if a["state"] == "raised"}
            still = gateway.metric("alerts_open")
            print(
                f"{name:28} {len(raised)} raised {dict(Counter(raised.values()))}; {still:g} open"
            )


if __name__ == "__main__":
    main()
