"""Each layout's gateway CPU per message, as a ratio to the plain payload's, through Mosquitto.

    python -m benchmarks.payloads [--messages N] [--rounds R] [LAYOUT...]

Every message carries seven signals, except in `umh`, which sends one a message. The layouts take
turns, and each one's best round counts, so that a busy moment on the machine favours none.
"""

import argparse
import json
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


def senml(machine, time, values):
    pack = [{"n": name, "u": "Cel", "v": value} for name, value in values.items()]
    return json.dumps([{"bn": f"{machine}:", "bt": time} | pack[0], *pack[1:]])


def influx(machine, time, values):
    fields = ",".join(f"{name}={value}" for name, value in values.items())
    return f"plant,machine={machine} {fields} {time}000000000"


def arrays(machine, time, values):
    return json.dumps({"time": time, "all": list(values.values())})


def spelt(spell):
    return lambda _, time, values: json.dumps(
        {"time": time} | {name: spell(value) for name, value in values.items()}
    )


# The keys of a source on plant/{machine}, and a reading's payload.
MAPPED = {
    "senml": ("format = 'senml'", senml),
    "influx": ("format = 'influx'", influx),
    "arrays": ("".join(f"signals.'all.{n}'.rename = '{s}'\n" for n, s in enumerate(USUAL)), arrays),
    "units": ("", spelt("{} °C".format)),
    "brackets": ("", spelt("[{}]".format)),
    "hex": (
        "".join(f"signals.{name} = {{ hex = true, scale = 0.001 }}\n" for name in USUAL),
        spelt(lambda value: f"{round(value * 1000):06X}"),
    ),
}
NAMES = [*layouts.LAYOUTS, "sparkplug", *MAPPED]


def config_of(name):
    if name in MAPPED:
        return f"[[sources]]\ntopic = 'plant/{{machine}}'\n{MAPPED[name][0]}"
    return "" if name == "plain" else f"[[sources]]\npreset = '{name}'"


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
    if name in MAPPED:
        return encode((f"plant/{r[0]}".encode(), MAPPED[name][1](*r).encode()) for r in readings)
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
    parser.add_argument("layouts", nargs="*", metavar="LAYOUT")
    parser.add_argument("--messages", type=int, default=42_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with workspace() as (folder, model), ExitStack() as stack:
        runs, best = {}, {}
        for name in ["plain", *(options.layouts or NAMES)]:
            broker = stack.enter_context(Mosquitto(folder, DEEP_QUEUE, "set_tcp_nodelay true"))
            config = config_of(name)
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
