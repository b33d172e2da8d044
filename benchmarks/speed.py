"""CPU per reading: the gateway, with everything on, beside the plain loop on the same messages."""

import argparse
import statistics
import sys
import time

from benchmarks.workload import cpu_seconds, plant_packets, workspace
from forewarn.demo.children import free_port
from tests.rig.broker import DEEP_QUEUE, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.packets import fire


class PlainLoop(Gateway):
    def __init__(self, folder, broker, protocol):
        port = free_port()
        self.address, self.log_path = f"127.0.0.1:{port}", folder / "plain.log"
        self.command = [sys.executable, "-m", "benchmarks.plain_loop", broker.port, port, protocol]
        self._ready, self.options = True, {}


def cost_us(subject, broker, packets, per_second=None):
    with subject:
        before = cpu_seconds(subject.process)
        fire(broker.port, packets, burst=1 if per_second else 500, per_second=per_second)
        # Scrapes are counted too, so they come at a Prometheus's quickest pace and no faster.
        while (done := subject.metric("readings_total")) < len(packets):
            assert subject.process.poll() is None, subject.log
            time.sleep(1)
        assert done == len(packets)
        return (cpu_seconds(subject.process) - before) / len(packets) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=int, default=400_000)
    parser.add_argument("--machines", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--per-second", type=float, help="a steady rate; flat out if unset")
    options = parser.parse_args()
    packets, costs = plant_packets(options.machines, options.readings), {}
    with workspace() as (folder, model):
        for turn in range(options.rounds):
            for name, subject in {
                "gateway, MQTT 5": lambda b, turn=turn: Gateway(folder / str(turn), model, b.url),
                "plain loop, MQTT 3.1.1": lambda b: PlainLoop(folder, b, "3.1.1"),
                "plain loop, MQTT 5": lambda b: PlainLoop(folder, b, "5"),
            }.items():
                with Mosquitto(folder, DEEP_QUEUE, "set_tcp_nodelay true") as broker:
                    cost = cost_us(subject(broker), broker, packets, options.per_second)
                costs.setdefault(name, []).append(cost)
    ours = statistics.median(costs["gateway, MQTT 5"])
    print(f"{options.readings:,} QoS 1 readings from {options.machines:,} machines")
    for name, runs in costs.items():
        median, each = statistics.median(runs), ", ".join(f"{run:.1f}" for run in runs)
        print(
            f"{name:24} {median:6.1f} us a reading ({each}); {median / ours:.1f} times the gateway"
        )


if __name__ == "__main__":
    main()
