"""The gateway's cost and delay, with everything on, beside the plain loop's in the same run."""

import argparse
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from itertools import islice, product
from statistics import median
from tempfile import mkdtemp

import numpy as np

from benchmarks.table import Row, show
from benchmarks.workload import Traffic, cpu_seconds, peak_mb, plant_traffic, resident_mb, workspace
from forewarn.demo.children import free_port
from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.certificates import tls_lines
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import good_messages
from tests.rig.programs import until

LEARNED = 15  # days: the measured readings come after the default learning period
SCRAPE_S, LEAD_S = 15, 6  # the lead outlasts `health.every_s`
# By readings a second, the share of the plain loop's cost to stay within: on MQTT 5 and on 3.1.1.
SHARES = {
    1: None,
    20: (1, 1),
    100: (1 / 2, 1 / 2),
    1000: (1 / 5, 2 / 5),
    "flat out": (1 / 15, 2 / 15),
}

# Readings a second, `max_delay`, and the most milliseconds to an alert.
DELAYS = *((rate, "1s", 1100) for rate in (1, 20, 100, 1000, 10_000)), (10_000, "20ms", 50)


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
    def gateway(self, tls=False, config="", protocol="5"):
        port, home = free_port(), self.folder / mkdtemp(dir=self.folder)
        with self._broker(f"listener {port} 127.0.0.1", *self._tls) as broker:
            url = f"mqtts://localhost:{port}" if tls else broker.url
            config += f"\n[broker]\nprotocol = '{protocol}'"
            config += f"\nca_file = '{self.folder}/ca.pem'" * tls
            with Gateway(home, self.model, url, config=config, quick=False) as gateway:
                yield gateway, broker

    @contextmanager
    def plain_loop(self, protocol):
        with self._broker() as broker, PlainLoop(self.folder, broker, protocol) as loop:
            yield loop, broker

    def _broker(self, *lines):
        return Mosquitto(self.folder, DEEP_QUEUE, "set_tcp_nodelay true", *lines)


def cost_us(subject, broker, traffic):
    """CPU per reading flat out, of all threads, with one scrape."""
    wanted = subject.metric("readings_total") + traffic.readings
    before = cpu_seconds(subject.process)
    fire(broker.port, traffic.packets)
    time.sleep(1)  # the last batch's `max_delay`
    while busy_share(subject, 0.3) > 0.1 or subject.metric("readings_total") < wanted:
        assert subject.process.poll() is None, subject.log
    return (cpu_seconds(subject.process) - before) / max(traffic.readings, 1) * 1e6


def steady_cost_us(subject, broker, packets, per_second):
    """The same over one scrape interval, once the stream is under way."""
    lead, marks = LEAD_S * per_second, []

    def mark(place):
        if place in (lead, len(packets) - 1):
            marks.append(cpu_seconds(subject.process))
        if place == (lead + len(packets)) // 2:
            threading.Thread(target=subject.get, args=["/metrics"]).start()

    wanted = subject.metric("readings_total") + sum(b"sensors/" in packet for packet in packets)
    fire(broker.port, packets, 1, per_second, mark)
    subject.await_readings(wanted)
    return (marks[1] - marks[0]) / (len(packets) - 1 - lead) * 1e6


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
        "on 3.1.1": fleet,
    }
    costs, memory, pages = {name: [] for name in ("5", "3.1.1", *cases)}, {}, {}
    peaks = {}
    for _ in range(rounds):
        for name, (past, present) in cases.items():
            protocol = "3.1.1" if name == "on 3.1.1" else "5"
            with stand.gateway(tls=name == "TLS", protocol=protocol) as (gateway, broker):
                cost_us(gateway, broker, past)
                costs[name].append(cost_us(gateway, broker, present))
                pages[name] = [answer_ms(gateway, path) for path in ("/metrics", "/api/fleet")]
                memory.setdefault(name, []).append(resident_mb(gateway.process))
                peaks[name] = peak_mb(gateway.process)
        readings = [packet for packet in fleet[1].packets if b"sensors/" in packet][: count // 2]
        for protocol in ("5", "3.1.1"):
            with stand.plain_loop(protocol) as (loop, broker):
                costs[protocol].append(cost_us(loop, broker, Traffic(readings, len(readings))))

    ours, on_older, plain, older = (
        median(costs.pop(n)) for n in ("fleet", "on 3.1.1", "5", "3.1.1")
    )
    yield from compared("flat out", (ours, on_older), plain)
    figure = f"plain loop {older:.1f} us, {older / ours:.1f} times ours on MQTT 5"
    yield Row("flat out, a plain loop on MQTT 3.1.1", figure, "", None)
    for name, runs in costs.items():
        figure = f"{median(runs):.1f} us, {median(runs) / ours:.2f} times the fleet flat out"
        yield Row(name, figure, "2 times", median(runs) <= 2 * ours)
    crowded = f"{crowd:,} machines"
    for name, case, most in (("fleet", "1,000 machines", 130), (crowded, crowded, 500)):
        used = max(memory[name])
        yield Row(
            f"memory at {case}",
            f"{used:.0f} MB; {peaks[name]:.0f} MB at its peak",
            f"{most} MB",
            used <= most,
        )
    for page, taken in zip(("`/metrics`", "the fleet page"), pages[crowded], strict=True):
        yield Row(f"{page} at {crowded}", f"{taken:.0f} ms", "200 ms", taken < 200)


def compared(rate, ours, plain):
    case = rate if isinstance(rate, str) else f"{rate:,} readings/s"
    for protocol, cost, share in zip(("5", "3.1.1"), ours, SHARES[rate] or (0, 0), strict=True):
        figure = f"{cost:,.1f} us a reading; plain loop {plain:,.1f} us; {cost / plain:.3f} of that"
        target = (f"{share:.3f}", cost <= share * plain) if share else ("", None)
        yield Row(f"{case}, MQTT {protocol}", figure, *target)


def answer_ms(gateway, path):
    taken = []
    for _ in range(3):
        time.sleep(1.1)  # past any cache
        began = time.monotonic()
        assert gateway.status(path) == 200
        taken.append(time.monotonic() - began)
    return 1000 * median(taken)


def steady(stand, scale, rounds):
    rates = [rate for rate in SHARES if rate != "flat out"]
    counts = [rate * (LEAD_S + max(round(SCRAPE_S * scale), 2)) + 1 for rate in rates]
    past, present = plant_traffic(1000, sum(counts), LEARNED)
    subjects = {
        "5": stand.gateway,
        "3.1.1": partial(stand.gateway, protocol="3.1.1"),
        "plain": partial(stand.plain_loop, "5"),
    }
    costs, idle = defaultdict(list), defaultdict(list)
    for _, (name, start) in product(range(rounds), subjects.items()):
        with start() as (subject, broker):
            warm = [packet for packet in past.packets[-2000:] if b"sensors/" in packet]
            cost_us(subject, broker, Traffic(warm, len(warm)) if name == "plain" else past)
            time.sleep(2 * LEAD_S)  # until the health of all is out
            idle[name].append(busy_share(subject, 5))
            packets = iter(present.packets)
            for rate, count in zip(rates, counts, strict=True):
                part = list(islice(packets, count))
                costs[rate, name].append(steady_cost_us(subject, broker, part, rate))
    ours, plain = median(idle["5"]), median(idle["plain"])
    yield Row("idle", f"{ours:.3%} of a core; plain loop {plain:.3%}", "1%", ours < 0.01)
    for rate in rates:
        *ours, plain = (median(costs[rate, name]) for name in subjects)
        yield from compared(rate, ours, plain)


def delay(stand, scale, rounds):
    for rate, max_delay, most_ms in DELAYS:
        config = f"max_delay = '{max_delay}'\n{HAIR_TRIGGER}"
        taken = delays_ms(stand, config, 1000, rate, max(20 * scale, 2))
        typical, worst = np.percentile(taken, [50, 99])
        case = f"reading to alert, at {rate:,} readings/s with a max_delay of {max_delay}"
        figure = f"p99 {worst:.0f} ms; median {typical:.0f} ms"
        yield Row(case, figure, f"{most_ms} ms", worst < most_ms)


def checkpoints(stand, scale, rounds):
    """Short batches fill the journal, so a minute has a checkpoint or two."""
    machines = int(100_000 * scale)
    config = "max_delay = '20ms'\nalerts.silent = false\n[[alerts.limits]]\nmachines = 'probe-*'"
    taken = delays_ms(stand, f"{config}\nsignal = 'load'\nhigh = 1\ndelay = 0", machines, 2000, 60)
    case = f"the longest that an alert waits, through checkpoints of {machines:,} machines"
    yield Row(case, f"{max(taken):.0f} ms", "1,000 ms", max(taken) < 1000)


def delays_ms(stand, config, machines, rate, seconds):
    """Up to 50 readings a second are of a new machine, for which `config` raises an alert."""
    count, burst, every = int(rate * seconds), max(rate // 1000, 1), max(rate // 50, 1)
    warm = encode(good_messages(5 * machines, machines))
    messages, sent, heard = good_messages(count, machines, first=len(warm)), {}, {}
    for place in range(0, count, every):
        messages[place] = b"sensors/probe-%d" % place, messages[place][1]

    def note(_, __, message):
        heard.setdefault(int(message.topic.split("/")[2][6:]), time.monotonic())

    with stand.gateway(config=config) as (gateway, broker):
        cost_us(gateway, broker, Traffic(warm, len(warm)))
        topics = [f"forewarn/alerts/probe-{n}/+" for n in range(0, count, every)]
        with Client(broker.port, *topics) as client:
            client.paho.on_message = note
            stamp = lambda start: sent.setdefault(start, time.monotonic())  # noqa: E731
            fire(broker.port, encode(messages), burst, rate, before_burst=stamp)
            until(lambda: len(heard) == len(topics))
    return [1000 * (heard[n] - sent[n]) for n in heard]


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


CASES = {case.__name__: case for case in (flat_out, steady, delay, checkpoints, storm)}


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
