"""Drains a backlog from a stock RabbitMQ: once undisturbed, and once through kills of the gateway.

Install RabbitMQ with `micromamba create -p DIR -c conda-forge rabbitmq-server`, and pass DIR/bin.
"""

import argparse
import csv
import json
import os
import random
import re
import time
from collections import Counter
from datetime import datetime
from itertools import chain
from pathlib import Path

from benchmarks.rabbitmq_server import RabbitMQ
from benchmarks.table import Row, show
from benchmarks.workload import cpu_seconds, workspace
from tests.rig.gateway import Gateway
from tests.rig.link import Link
from tests.rig.packets import encode, fire
from tests.rig.payloads import good_messages
from tests.rig.programs import forewarn

_MACHINES, _TARGET_PER_S = 1000, 1000
_GIVE_UP_S = 30.0  # with no new reading


def ceiling(folder, broker, count):
    """What the broker's window and this disk allow: a client that only syncs and acknowledges."""
    with Link(broker.url, session_expiry_s=3600) as link, (folder / "synced").open("wb", 0) as file:
        link.subscribed()
        link.client.close()
        fire(broker.port, encode((b"in/" + t, body) for t, body in good_messages(count, _MACHINES)))
        link.subscribed()
        inbox, left, began = link.client.inbox, count - len(link.received), time.monotonic()
        while left > 0:
            link.client.poll(1.0)
            if taken := len(inbox):
                os.pwrite(file.fileno(), b"".join(inbox.payloads), 0)
                os.fdatasync(file)
                link.client.acknowledge(taken)
                left -= taken
        rate = count / (time.monotonic() - began)
    return Row("A client that only syncs and acknowledges", f"{rate:,.0f} readings/s", "", None)


def measure(folder, model, broker, protocol, count, kills):
    # Topics of its own, so that the sessions of earlier runs queue nothing.
    run = f"mqtt{protocol[0]}-{kills}"
    messages = [(run.encode() + b"/" + t, body) for t, body in good_messages(count, _MACHINES)]
    config = f"broker.protocol = '{protocol}'\ntopics.readings = '{run}/sensors/{{machine}}'"
    with Gateway(folder / run, model, broker.url, config=config, quick=False) as gateway:
        gateway.stop()
        fire(broker.port, encode(messages))
        struck, draining_s, cpu_s = 0, 0.0, 0.0
        for goal in [*sorted(random.Random(0).sample(range(count * 9 // 10), kills)), count]:
            gateway.launch(gateway.command)
            gateway.until(lambda: gateway.status("/healthz") == 200)
            began, cpu_before = time.monotonic(), cpu_seconds(gateway.process)
            reached = _await_taken(gateway, goal, committed=goal == count)
            draining_s += time.monotonic() - began
            cpu_s += cpu_seconds(gateway.process) - cpu_before
            if goal < count:
                struck += reached < count
                gateway.kill()
        gateway.stop()
    lost, doubled = _compare(gateway, messages)
    case = f"MQTT {protocol}, {count:,} readings, {struck} kills"
    rate, figure = count / draining_s, f"{lost} lost, {doubled} doubled"
    speed = f"{rate:,.0f} readings/s; {cpu_s / count * 1e6:.0f} us of CPU each"
    yield Row(case, speed, f"{_TARGET_PER_S:,}/s", rate >= _TARGET_PER_S)
    yield Row(case, figure, "none", not (lost or doubled))


def _await_taken(gateway, goal, committed):
    """Counts those that wait to be scored too, so that a kill can strike between batches."""
    names = ["readings_total", *[r'queue_messages\{queue="inbox"\}'] * (not committed)]
    taken, rose_at = -1, time.monotonic()
    while taken < goal and time.monotonic() - rose_at < _GIVE_UP_S:
        time.sleep(0.1)  # not a wait: the rate of sampling
        text = gateway.get("/metrics")[1]
        now = sum(float(re.search(rf"^forewarn_{name} (.*)", text, re.M)[1]) for name in names)
        if now > taken:
            taken, rose_at = now, time.monotonic()
    return taken


def _compare(gateway, messages):
    """The recording against what was sent, reading by reading."""
    out = gateway.state.parent / "export"
    forewarn("export", "--state", gateway.state, "--out", out)
    with (out / "readings.csv").open(encoding="utf-8-sig") as file:
        kept = Counter(
            (row["machine"], datetime.fromisoformat(row["time"]).timestamp())
            for row in csv.DictReader(file)
        )
    sent = Counter(
        (t.decode().rpartition("/")[2], json.loads(body)["time"]) for t, body in messages
    )
    return (sent - kept).total(), (kept - sent).total()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder that holds rabbitmq-server")
    parser.add_argument("--readings", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=10)
    options = parser.parse_args()
    with workspace() as (scratch, trained), RabbitMQ(scratch, options.programs) as rabbit:
        runs = (
            measure(scratch, trained, rabbit, protocol, options.readings, kills)
            for protocol in ("5", "3.1.1")
            for kills in sorted({0, options.kills})
        )
        show(chain([ceiling(scratch, rabbit, options.readings // 4)], *runs))
