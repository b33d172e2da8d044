"""How long the fleet page's requests take, while the gateway scores a large fleet."""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.workload import workspace
from tests.rig.broker import DEEP_QUEUE, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.packets import encode, fire
from tests.rig.payloads import good_messages

PATHS = (
    "/api/fleet",
    "/api/fleet?search=m12",
    "/api/fleet?sort=name&page=2000",
    "/api/machine?machine=m{turn}",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=100_000)
    parser.add_argument("--per-second", type=int, default=10_000)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    known, count = 2 * options.machines, options.per_second * options.seconds
    packets = encode(good_messages(known + count, options.machines))
    taken, behind = {path: [] for path in PATHS}, []
    with (
        workspace() as (folder, model),
        Mosquitto(folder, DEEP_QUEUE, "set_tcp_nodelay true") as broker,
        Gateway(folder, model, broker.url) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        fire(broker.port, packets[:known])
        gateway.await_readings(known, timeout=300)
        sent = [0]
        sending = pool.submit(
            fire, broker.port, packets[known:], 100, options.per_second, sent.append
        )
        while not sending.done():
            for path, times in taken.items():
                time.sleep(0.25)  # as eight open pages would ask
                began, offered = time.perf_counter(), known + sent[-1]
                status, body = gateway.get(path.format(turn=len(times)))
                times.append(1000 * (time.perf_counter() - began))
                assert status == 200, body
                if about := json.loads(body).get("gateway"):
                    behind.append(max(offered - about["readings"], 0) / options.per_second)
        sending.result()
        gateway.await_readings(len(packets))
    print(f"{options.machines:,} machines, {options.per_second:,} readings a second")
    for path, times in taken.items():
        print(f"{path:34} median {statistics.median(times):4.0f} ms, longest {max(times):4.0f} ms")
    print(f"scoring was behind by {statistics.median(behind):.2f} s, at most {max(behind):.2f} s")


if __name__ == "__main__":
    main()
