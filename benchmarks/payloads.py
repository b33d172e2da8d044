"""Each preset's gateway CPU per message, as a ratio to the plain payload's, through Mosquitto.

    python -m benchmarks.payloads [--messages N] [--rounds R] [PRESET...]

Every message carries seven signals, except in `umh`, which sends one a message. The layouts take
turns, and each one's best round counts, so that a busy moment on the machine favours none.
"""

import argparse
import random
import time
from contextlib import ExitStack

from benchmarks.workload import cpu_seconds, workspace
from tests.rig import layouts
from tests.rig.broker import DEEP_QUEUE, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import CONTEXT, SIGNALS, START

MACHINES, BOUND, USUAL = 200, 3.0, SIGNALS | CONTEXT
NAMES = [*layouts.LAYOUTS, "sparkplug"]


def readings_of(turn, count):
    rng = random.Random(turn)
    return [
        (
            f"pump-{n % MACHINES}",
            START + 600 * (n // MACHINES),
            {signal: round(level * rng.gauss(1, 0.01), 3) for signal, level in USUAL.items()},
        )
        for n in range(count * turn, count * (turn + 1))
    ]


def packets_of(name, readings):
    if name == "sparkplug":
        return encode(layouts.sparkplug_messages(readings))
    return encode(layouts.messages(layouts.LAYOUTS.get(name, layouts.plain), readings))


def cpu_per_message(broker, gateway, packets, readings):
    goal = gateway.metric("readings_total") + readings
    before = cpu_seconds(gateway.process)
    fire(broker.port, packets, burst=2000)
    # Each look at the metrics costs the gateway CPU, so look seldom.
    while gateway.metric("readings_total") < goal:
        assert "refused" not in gateway.log, gateway.log
        time.sleep(0.8)
    return (cpu_seconds(gateway.process) - before) / len(packets)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("presets", nargs="*", metavar="PRESET")
    parser.add_argument("--messages", type=int, default=42_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with workspace() as (folder, model), ExitStack() as stack:
        runs, best = {}, {}
        for name in ["plain", *(options.presets or NAMES)]:
            broker = stack.enter_context(Mosquitto(folder, DEEP_QUEUE, "set_tcp_nodelay true"))
            config = "" if name == "plain" else f'[[sources]]\npreset = "{name}"'
            gateway = stack.enter_context(Gateway(folder / name, model, broker.url, config=config))
            runs[name] = broker, gateway
        for turn in range(options.rounds):
            readings = readings_of(turn, options.messages)
            for name, (broker, gateway) in runs.items():
                few = name == "umh" and readings_of(turn, options.messages // len(USUAL))
                sent = few or readings
                cost = cpu_per_message(broker, gateway, packets_of(name, sent), len(sent))
                best[name] = min(cost, best.get(name, cost))
    print(f"{'payload':12} {'us/message':>10} {'ratio':>6}")
    for name, cost in best.items():
        print(f"{name:12} {cost * 1e6:10.1f} {cost / best['plain']:6.2f}")
    over = [name for name, cost in best.items() if cost > BOUND * best["plain"]]
    raise SystemExit(f"over {BOUND:g} times the plain payload: {', '.join(over)}" if over else 0)


if __name__ == "__main__":
    main()
