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

MACHINES, BOUND = 200, 3.0
NAMES = [*layouts.LAYOUTS, "sparkplug"]


def rounds_of(name, count, rounds):
    """Per round, its packets and how many readings there have been by its end."""
    rng, usual = random.Random(0), SIGNALS | CONTEXT
    count //= len(usual) if name == "umh" else 1
    readings = [
        (
            f"pump-{n % MACHINES}",
            START + 600 * (n // MACHINES),
            {signal: round(level * rng.gauss(1, 0.01), 3) for signal, level in usual.items()},
        )
        for n in range(count * rounds)
    ]
    if name == "sparkplug":
        sent = layouts.sparkplug_messages(readings)
    else:
        sent = layouts.messages(layouts.LAYOUTS.get(name, layouts.plain), readings)
    size = len(sent) // rounds
    cuts = [len(sent) - size * n for n in range(rounds - 1, -1, -1)]
    return [
        (encode(sent[start:end]), count * (n + 1))
        for n, (start, end) in enumerate(zip([0, *cuts], cuts, strict=False))
    ]


def cpu_per_message(broker, gateway, packets, readings):
    before = cpu_seconds(gateway.process)
    fire(broker.port, packets, burst=2000)
    # Each look at the metrics costs the gateway CPU, so look seldom.
    while gateway.metric("readings_total") < readings:
        assert "refused" not in gateway.log, gateway.log
        time.sleep(0.8)
    return (cpu_seconds(gateway.process) - before) / len(packets)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("presets", nargs="*", metavar="PRESET")
    parser.add_argument("--messages", type=int, default=40_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    with workspace() as (folder, model), ExitStack() as stack:
        runs, best = {}, {}
        for name in ["plain", *(options.presets or NAMES)]:
            broker = stack.enter_context(Mosquitto(folder, DEEP_QUEUE, "set_tcp_nodelay true"))
            config = "" if name == "plain" else f'[[sources]]\npreset = "{name}"'
            gateway = stack.enter_context(Gateway(folder / name, model, broker.url, config=config))
            runs[name] = broker, gateway, rounds_of(name, options.messages, options.rounds)
        for turn in range(options.rounds):
            for name, (broker, gateway, rounds) in runs.items():
                cost = cpu_per_message(broker, gateway, *rounds[turn])
                best[name] = min(cost, best.get(name, cost))
    print(f"{'payload':12} {'us/message':>10} {'ratio':>6}")
    for name, cost in best.items():
        print(f"{name:12} {cost * 1e6:10.1f} {cost / best['plain']:6.2f}")
    over = [name for name, cost in best.items() if cost > BOUND * best["plain"]]
    raise SystemExit(f"over {BOUND:g} times the plain payload: {', '.join(over)}" if over else 0)


if __name__ == "__main__":
    main()
