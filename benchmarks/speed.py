"""The gateway's cost and delay, with everything on, beside the plain loop's in the same run."""

import argparse
import sys
import time
from contextlib import contextmanager
from statistics import median
from tempfile import mkdtemp

import numpy as np

from benchmarks.table import Row, show
from benchmarks.workload import Traffic, cpu_seconds, plant_traffic, resident_mb, workspace
from forewarn.demo.children import free_port
from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.certificates import tls_lines
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import good_messages
from tests.rig.programs import until

LEARNED = 15  # days: the measured readings come after the default learning period


class PlainLoop(Gateway):
    def __init__(self, folder, broker, protocol):
        port = free_port()
        self.address, self.log_path = f"127.0.0.1:{port}", folder / "plain.log"
        self.command = [sys.executable, "-m", "benchmarks.plain_loop", broker.port, port, protocol]
        self._ready, self.options = True, {}


class Stand:
    """Starts each subject afresh, with a broker of its own."""

    def __init__(self, folder, model):
        self.folder, self.model, self._tls = folder, model, tls_lines(folder)

    @contextmanager
    def gateway(self, tls=False, config=""):
        port, home = free_port(), self.folder / mkdtemp(dir=self.folder)
        with self._broker(f"listener {port} 127.0.0.1", *self._tls) as broker:
            url = f"mqtts://localhost:{port}" if tls else broker.url
            config += f"\n[broker]\nca_file = '{self.folder}/ca.pem'" * tls
            with Gateway(home, self.model, url, config=config) as gateway:
                yield gateway, broker

    @contextmanager
    def plain_loop(self, protocol):
        with self._broker() as broker, PlainLoop(self.folder, broker, protocol) as loop:
            yield loop, broker

    def _broker(self, *lines):
        return Mosquitto(self.folder, DEEP_QUEUE, "set_tcp_nodelay true", *lines)


def cost_us(subject, broker, traffic, per_second=None):
    """CPU per reading, of all threads, with one scrape. A scrape a second would swamp it."""
    wanted, before = (
        subject.metric("readings_total") + traffic.readings,
        cpu_seconds(subject.process),
    )
    fire(broker.port, traffic.packets, burst=1 if per_second else 500, per_second=per_second)
    while busy_share(subject, 0.3) > 0.1 or subject.metric("readings_total") < wanted:
        assert subject.process.poll() is None, subject.log
    return (cpu_seconds(subject.process) - before) / max(traffic.readings, 1) * 1e6


def busy_share(subject, seconds):
    before = cpu_seconds(subject.process)
    time.sleep(seconds)
    return (cpu_seconds(subject.process) - before) / seconds


def flat_out(stand, scale, rounds):
    count, crowd = int(400_000 * scale), int(100_000 * scale)
    fleet = plant_traffic(1000, count, LEARNED)
    cases = {
        "fleet": fleet,
        "one machine's backlog": plant_traffic(1, count // 2, LEARNED),
        f"{crowd:,} machines": plant_traffic(crowd, 4 * count, 1 / 24),  # enough for a checkpoint
        "TLS": fleet,
    }
    costs, memory, pages = {name: [] for name in ("5", "3.1.1", *cases)}, {}, {}
    for _ in range(rounds):
        for name, (past, present) in cases.items():
            with stand.gateway(tls=name == "TLS") as (gateway, broker):
                cost_us(gateway, broker, past)
                costs[name].append(cost_us(gateway, broker, present))
                pages[name] = [answer_ms(gateway, path) for path in ("/metrics", "/api/fleet")]
                memory.setdefault(name, []).append(resident_mb(gateway.process))
        readings = [packet for packet in fleet[1].packets if b"sensors/" in packet][: count // 2]
        for protocol in ("5", "3.1.1"):
            with stand.plain_loop(protocol) as (loop, broker):
                costs[protocol].append(cost_us(loop, broker, Traffic(readings, len(readings))))

    ours, plain, older = (median(costs.pop(name)) for name in ("fleet", "5", "3.1.1"))
    figure = f"{ours:.1f} us a reading; plain loop {plain:.1f} us, {plain / ours:.1f} times that"
    yield Row("1,000 machines flat out, MQTT 5", figure, "10 times", plain >= 10 * ours)
    figure = f"plain loop {older:.1f} us, {older / ours:.1f} times"
    yield Row("the same, against a plain loop on MQTT 3.1.1", figure, "", None)
    for name, runs in costs.items():
        figure = f"{median(runs):.1f} us, {median(runs) / ours:.2f} times the first row"
        yield Row(name, figure, "2 times", median(runs) <= 2 * ours)
    crowded = f"{crowd:,} machines"
    for name, case, most in (("fleet", "1,000 machines", 130), (crowded, crowded, 600)):
        used = max(memory[name])
        yield Row(f"memory at {case}", f"{used:.0f} MB", f"{most} MB", used <= most)
    for page, taken in zip(("`/metrics`", "the fleet page"), pages[crowded], strict=True):
        yield Row(f"{page} at {crowded}", f"{taken:.0f} ms", "200 ms", taken < 200)


def answer_ms(gateway, path):
    taken = []
    for _ in range(3):
        time.sleep(1.1)  # past any cache
        began = time.monotonic()
        assert gateway.status(path) == 200
        taken.append(time.monotonic() - began)
    return 1000 * median(taken)


def steady(stand, scale, rounds):
    past, present = plant_traffic(1000, max(int(12_000 * scale), 3000), LEARNED)
    ours, plain, idle = [], [], []
    for _ in range(rounds):
        with stand.gateway() as (gateway, broker):
            cost_us(gateway, broker, past)
            ours.append(cost_us(gateway, broker, present, per_second=1000))
            until(lambda: busy_share(gateway, 1) < 0.02 and time.sleep(5) is None)  # health is out
            idle.append(busy_share(gateway, 5))
        with stand.plain_loop("5") as (loop, broker):
            plain.append(cost_us(loop, broker, present, per_second=1000))
    ours, plain = median(ours), median(plain)
    figure = f"{ours:.0f} us a reading; plain loop {plain:.0f} us, {plain / ours:.1f} times that"
    yield Row("a steady 1,000 readings/s", figure, "2 times", plain >= 2 * ours)
    yield Row("idle", f"{median(idle):.2%} of a core", "1%", median(idle) < 0.01)


def delay(stand, scale, rounds):
    """Every new machine alerts at its first reading, so one in 200 readings is from a new one."""
    count, burst = max(int(200_000 * scale), 20_000), 10
    warm, messages = encode(good_messages(5000, 1000)), good_messages(count, 1000, first=5000)
    for place in range(0, count, 200):
        messages[place] = b"sensors/probe-%d" % place, messages[place][1]
    sent, heard = {}, {}

    def note(_, __, message):
        heard.setdefault(int(message.topic.split("/")[2][6:]), time.monotonic())

    with stand.gateway(config=HAIR_TRIGGER) as (gateway, broker):
        cost_us(gateway, broker, Traffic(warm, len(warm)))
        topics = [f"forewarn/alerts/probe-{n}/failure_risk" for n in range(0, count, 200)]
        with Client(broker.port, *topics) as client:
            client.paho.on_message = note
            stamp = lambda start: sent.setdefault(start, time.monotonic())  # noqa: E731
            fire(broker.port, encode(messages), burst, 10_000, before_burst=stamp)
            until(lambda: len(heard) == len(topics))
    typical, worst = np.percentile([1000 * (heard[n] - sent[n]) for n in heard], [50, 99])
    figure = f"p99 {worst:.0f} ms; median {typical:.0f} ms"
    yield Row("reading to alert, at 10,000 readings/s", figure, "50 ms", worst < 50)


def storm(stand, scale, rounds):
    count = int(10_000 * scale)
    with (
        stand.gateway(config=HAIR_TRIGGER) as (_, broker),
        Client(broker.port, "forewarn/alerts/+/failure_risk") as client,
    ):
        packets, began = encode(good_messages(count, count)), time.monotonic()
        fire(broker.port, packets)
        until(lambda: len(client.heard) >= count)
        taken = time.monotonic() - began
        assert len({topic for topic, alert in client.heard if alert["reasons"]}) == count
    yield Row(f"{count:,} machines alerting at once", f"{taken:.1f} s", "10 s", taken <= 10)


CASES = {case.__name__: case for case in (flat_out, steady, delay, storm)}


def measure(folder, model, scale=1.0, rounds=3, cases=CASES):
    stand = Stand(folder, model)
    for name in cases:
        yield from CASES[name](stand, scale, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="|".join(CASES), default=list(CASES))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with workspace() as (folder, model):
        show(measure(folder, model, options.scale, options.rounds, options.cases))


if __name__ == "__main__":
    main()
