"""Losing nothing, at full size. $MOSQUITTO names another build of the broker."""

import argparse
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from benchmarks.workload import plant_traffic, resident_mb, workspace
from edge.core.clock import Clock
from simulator.plant import Plant
from tests.rig import stress
from tests.rig.broker import DEEP_QUEUE, Mosquitto
from tests.rig.fault_injection import replay_through
from tests.rig.gateway import Gateway
from tests.rig.packets import encode, fire
from tests.rig.programs import forewarn


def crashes(folder, model, options):
    """1M readings with 200 kills, 20 broker restarts and 20 cut links, against a calm run."""
    days = 71
    forewarn("simulate", "--out", folder, "--machines", 100, "--days", days, "--seed", 5)
    history = folder / "readings.csv", "--events", folder / "events.csv"
    calm, _ = replay_through(folder / "calm", model, history)
    speed = days * 86_400 / options.seconds
    rough, struck = replay_through(folder / "rough", model, history, 200, 20, 20, speed)
    print(f"{struck} of 240 faults struck while readings were being published")
    print(
        f"calm: {calm['readings']:,.0f} readings, {calm['raised']:.0f} alerts, {calm['scorecard']}"
    )
    for key in calm:
        print(f"same {key}: {rough[key] == calm[key]}")
    assert rough == calm


def payloads(folder, model, _):
    """100,000 bad payloads among as many good ones, under a memory cap."""
    with Mosquitto(folder, DEEP_QUEUE) as broker, Gateway(folder, model, broker.url) as gateway:
        refused = stress.bad_among_good(gateway, broker, 100_000)
        print(f"{gateway.metric('readings_total'):,.0f} readings kept, {refused:,.0f} refused")
        print(f"resident {resident_mb(gateway.process):.0f} MB; cap {stress.MEMORY_CAP >> 20} MiB")


def endurance(folder, model, _):
    """20M readings from 1,000 machines, sent 16 to a message, with the folder capped at 300 MB."""
    plant, sent, largest = Plant(1000, days=140, seed=3), 0, 0
    config = "recording.max_size_mb = 300"
    with (
        Mosquitto(folder, DEEP_QUEUE) as broker,
        Gateway(folder, model, broker.url, config=config) as gateway,
    ):
        for chunk in plant.readings(chunk_rows=16_000):
            fire(broker.port, encode(_arrays(chunk)))
            before, sent = sent, sent + len(chunk)
            largest = max(largest, sum(file.stat().st_size for file in gateway.state.iterdir()))
            if before // 200_000 < sent // 200_000:
                gateway.await_readings(sent)
            if before // 2_000_000 < sent // 2_000_000:
                print(f"{sent:>11,} readings: {resident_mb(gateway.process):.0f} MB", flush=True)
        gateway.await_readings(sent)
        print(f"{sent:,} readings; the folder reached {largest / 1e6:.0f} MB of 300")
        print(f"ready {_restart_s(gateway):.2f} s after a kill")
        # The longest journal: a commit for each few readings, until just before a checkpoint.
        gateway.stop()
        gateway.configure(f"{config}\nbroker.protocol = '3.1.1'")
        gateway.start()
        for part in range(11):
            later = [
                (b"sensors/%d" % (n % 20), b'{"time": %d, "load": 1}' % (1.7e9 + 2000 * part + n))
                for n in range(2000)
            ]
            fire(broker.port, encode(later), burst=20, per_second=4000)
        gateway.await_readings(sent + 22_000)
        print(f"ready {_restart_s(gateway):.2f} s after a kill that follows 1,100 small batches")


def stock(folder, model, options):
    """5,000 readings/s through a stock Mosquitto: in bursts on MQTT 5, evenly on 3.1.1."""
    packets = plant_traffic(1000, 5000 * options.seconds)[1].packets
    packets = [packet for packet in packets if b"sensors/" in packet]
    for protocol, burst in (("5", 5000), ("3.1.1", 5)):
        config = f"broker.protocol = '{protocol}'"
        with (
            Mosquitto(folder) as broker,
            Gateway(folder / protocol, model, broker.url, config=config) as gateway,
        ):
            began = time.monotonic()
            fire(broker.port, packets, burst, per_second=5000)
            rate, count = len(packets) / (time.monotonic() - began), None
            while count != (count := gateway.metric("readings_total")):
                time.sleep(1)
            version = broker.log.partition("version ")[2].split()[0]
            print(
                f"Mosquitto {version}, MQTT {protocol}, {rate:,.0f}/s: "
                f"{len(packets) - count:,.0f} of {len(packets):,} lost"
            )


def upsets(folder, model, options):
    """A bad model, a model swap and a full disk, at 5,000 readings/s through a stock Mosquitto."""
    served, count = folder / "served.onnx", 300_000
    shutil.copy(model, served)
    home = options.small_disk or folder
    with Mosquitto(folder) as broker, Gateway(home / "gateway", served, broker.url) as gateway:
        with stress.under_load(broker, count, per_second=5000):
            gateway.until(lambda: gateway.metric("readings_total") > 100_000)
            stress.swap_models(gateway, served, model)
            full = _filled(home) if options.small_disk else stress.no_room_to_write(gateway)
            stress.ride_out(gateway, full, waiting=30_000)
        gateway.await_readings(count)
        print(gateway.log, f"all {count:,} readings were committed", sep="")


@contextmanager
def _filled(disk):
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))
    yield
    ballast.unlink()


def _arrays(chunk):
    stamps, by_machine = Clock(wall=True).show_all(chunk.time), {}
    for machine, stamp, row in zip(
        chunk.machine.tolist(), stamps, chunk.values.tolist(), strict=True
    ):
        by_machine.setdefault(machine, []).append(
            dict(zip(chunk.signals, row, strict=True), time=stamp)
        )
    return [
        (f"sensors/{chunk.names[m]}".encode(), msgspec.json.encode(rows))
        for m, rows in by_machine.items()
    ]


def _restart_s(gateway):
    gateway.kill()
    began = time.monotonic()
    gateway.start()
    return time.monotonic() - began


if __name__ == "__main__":
    runs = {run.__name__: run for run in (crashes, payloads, endurance, stock, upsets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    parser.add_argument("--seconds", type=int, help="of publishing, for `crashes` and `stock`")
    parser.add_argument("--small-disk", type=Path, help="an empty file system for `upsets` to fill")
    arguments = parser.parse_args()
    arguments.seconds = arguments.seconds or (360 if arguments.run == "crashes" else 80)
    if arguments.small_disk and shutil.disk_usage(arguments.small_disk).total > 1e9:
        parser.error("--small-disk is filled to the brim, so give one of at most 1 GB")
    with workspace() as (scratch, trained):
        runs[arguments.run](scratch, trained, arguments)
