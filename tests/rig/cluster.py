"""Three nats-server nodes that speak MQTT, and the loss of one of them under a gateway."""

import json
import re
import shutil
import signal
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from edge.config.broker import Broker
from edge.core.errors import UserError
from edge.mqtt.blocking_client import BlockingClient
from forewarn.demo.children import free_port, listening
from tests.rig.gateway import Gateway, get
from tests.rig.payloads import good_messages
from tests.rig.programs import Server, find, until

SHIPPED = Path(__file__).parents[2] / "deploy/nats/failover.conf"
SETTINGS = "[broker]\nescape = ' .'\nkeepalive_s = 5\n"  # as in docs/scaling.md
MACHINES = 100


class Node(Server):
    def __init__(self, folder, name):
        self.program, self.folder, self.name = find("nats-server"), folder, name
        self.port, self.route, self.monitor = free_port(), free_port(), free_port()
        self.url, self.log_path = f"mqtt://127.0.0.1:{self.port}", folder / f"{name}.log"
        self.peers = []

    def start(self):
        routes = ", ".join(f'"nats://127.0.0.1:{peer.route}"' for peer in self.peers)
        (config := self.folder / f"{self.name}.conf").write_text(f"""
            server_name: {self.name}
            listen: "127.0.0.1:-1"
            http: "127.0.0.1:{self.monitor}"
            jetstream {{ store_dir: "{self.folder / self.name}" }}
            cluster {{ name: plant, listen: "127.0.0.1:{self.route}", routes: [{routes}] }}
            mqtt {{ listen: "127.0.0.1:{self.port}", include "{SHIPPED.name}" }}
        """)
        self.launch([self.program, "-c", config])
        self.until(lambda: listening(self.port))
        return self

    def jetstream(self):
        return json.loads(get(f"http://127.0.0.1:{self.monitor}/jsz?streams=true")[1] or "{}")

    def queue_leader(self):
        """The name of the node that leads the stream of QoS 1 messages."""
        for account in self.jetstream().get("account_details", []):
            for stream in account.get("stream_detail", []):
                if stream["name"] == "$MQTT_msgs":
                    return stream["cluster"].get("leader")
        return None


@contextmanager
def cluster(folder):
    """Yields the nodes, the leader of the queue first."""
    shutil.copy(SHIPPED, folder)
    nodes = [Node(folder, name) for name in "abc"]
    with ExitStack() as stack:
        for node in nodes:
            node.peers = [peer for peer in nodes if peer is not node]
            stack.enter_context(node)
        until(lambda: all(n.jetstream().get("meta_cluster", {}).get("leader") for n in nodes))
        until(lambda: _accepts(nodes[0]), "a first session, which makes the streams")
        leader = until(nodes[0].queue_leader)
        yield sorted(nodes, key=lambda node: node.name != leader)


def _accepts(node):
    try:
        with BlockingClient(Broker(node.url)):
            return True
    except UserError:
        return False


@dataclass
class Outcome:
    resumed_s: float  # from the fault until more is scored than had been sent before it
    longest_pause_s: float  # in scoring, at any time after the fault
    sent: int  # and confirmed by the broker
    lost: int
    late: int  # counted and recorded, but not scored


def lose_a_node(folder, model, leader, per_second, freeze=False, watch_s=0.0, settle_s=0.0):
    """Readings flow into one node, and another, which the gateway is on, is killed or frozen.

    They flow for `watch_s` after that, and at least until the gateway scores again. What has not
    come `settle_s` after the last is lost.
    """
    with cluster(folder) as nodes:
        doomed, *others = nodes if leader else nodes[::-1]
        config = f"{SETTINGS}url = {[node.url for node in (doomed, *others)]}"
        with Gateway(folder, model, None, config=config) as gateway:
            gateway.until(lambda: f"subscribed at {doomed.url}" in gateway.log)
            with _flowing(others[0], per_second) as sent:
                gateway.until(lambda: _scored(gateway) >= per_second)
                doomed.process.send_signal(signal.SIGSTOP if freeze else signal.SIGKILL)
                struck, before = time.monotonic(), sent[0]
                reached = {_scored(gateway): 0.0}  # when each count was first seen
                while max(reached.values()) < watch_s or max(reached) < before + per_second:
                    time.sleep(0.1)  # not a wait: the rate of sampling
                    assert time.monotonic() - struck < watch_s + 90, gateway.log
                    reached.setdefault(_scored(gateway), time.monotonic() - struck)
            deadline = time.monotonic() + settle_s
            gateway.until(
                lambda: gateway.metric("readings_total") >= sent[0] or time.monotonic() > deadline,
                timeout=settle_s + 60,
            )
            kept, scored = int(gateway.metric("readings_total")), _scored(gateway)
    resumed_s = min(at for count, at in reached.items() if count > before)
    pause_s = max(later - earlier for earlier, later in pairwise(reached.values()))
    return Outcome(resumed_s, pause_s, sent[0], sent[0] - kept, kept - scored)


def _scored(gateway):
    # Parsing every metric this often would starve the publisher's thread.
    text = gateway.get("/metrics")[1]
    kept, late = (
        float(re.search(rf"^forewarn_{name} (.*)", text, re.MULTILINE)[1])
        for name in ("readings_total", r'fallbacks_total\{reason="late"\}')
    )
    return int(kept - late)


@contextmanager
def _flowing(node, per_second):
    """Yields a list that holds the number sent so far."""
    sent, done = [0], threading.Event()

    def publish():
        while not done.is_set():
            for topic, payload in good_messages(per_second // 20, MACHINES, first=sent[0]):
                sender.send(topic.decode(), payload)
                sent[0] += 1
            sender.wait(began + sent[0] / per_second - time.monotonic())

    with BlockingClient(Broker(node.url)) as sender:
        began, thread = time.monotonic(), threading.Thread(target=publish)
        thread.start()
        try:
            yield sent
        finally:
            done.set()
            thread.join()
        sender.flush()
