"""Makes the files beside it. See README.md."""

import hashlib
import json
import shutil
import tarfile
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from simulator.plant import Plant
from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.programs import forewarn

HERE = Path(__file__).parent
PLANT = Plant(machines=9, days=14, seed=4, interval_s=7200)
START = datetime.fromisoformat("2026-03-02T00:00:00Z")


def at(day):
    return (START + timedelta(days=day)).isoformat()


def messages():
    """(day, topic, payload), with faults added to the simulated readings."""
    first = None
    for batch in PLANT.readings():
        for machine, stamp, values in zip(batch.machine, batch.time, batch.values, strict=True):
            first = first or stamp
            day, reading = (stamp - first) / 86_400, dict(zip(batch.signals, values, strict=True))
            reading = {name: float(value) for name, value in reading.items() if value == value}
            for faulty, signal, value in [
                (machine == 0 and (3 < day < 4 or day > 9), "temperature", 95 + day),
                (machine == 1 and day > 10.2, "vibration", reading.get("vibration", 0) * day / 4),
                (machine == 2 and 7 < day < 9, "vibration", reading.get("vibration", 0) * day / 3),
                (machine >= 2 and 10.5 + machine / 10 < day < 12.5, "current", -9999),
            ]:
                reading |= {signal: value} if faulty else {}
            if not (machine == 8 and 11.7 < day < 12.5):
                yield day, f"sensors/m{machine}", reading | {"time": at(day)}
    for day in (5, 11.2, 12.2):
        yield day, "tags/fan/speed", {"t": at(day), "v": 900}
    for day, machine, event in [
        (9, "m2", {"kind": "failure", "time": at(9), "end": at(9.2), "id": "w1", "note": "seal"}),
        (9.5, "m3", {"kind": "inspection", "time": at(9.5), "fault_found": False}),
        (10, "m0", {"kind": "ack"}),
        (10.1, "m4", {"kind": "shelve", "until": "2099-01-01T00:00:00Z"}),
        (11.2, "m5", {"kind": "repair", "time": at(2), "id": "w2"}),
        (11.4, "m6", {"kind": "failure", "time": at(1), "id": "wrong"}),
        (11.5, "m6", {"kind": "withdraw", "id": "wrong"}),
        (11.9, "m1", {"kind": "ack"}),
    ]:
        yield day, f"forewarn/events/{machine}", event


MESSAGES = sorted(messages(), key=lambda message: message[0])


def play(gateway, client, start, stop, pause_s=0.0):
    count = gateway.metric("messages_total")
    for day, topic, payload in MESSAGES:
        if start <= day < stop:
            client.publish(topic, payload)
            time.sleep(pause_s)  # only real time makes a machine silent
            count += 1
    gateway.until(lambda: gateway.metric("messages_total") == count)
    time.sleep(1)


def main(folder):
    config, model = (HERE / "gateway.toml").read_text(), HERE.parent / "models/wall.onnx"
    with (  # noqa: SIM117
        Mosquitto(folder, DEEP_QUEUE) as broker,
        Client(broker.port, "forewarn/alerts/#") as client,
    ):
        with Gateway(folder, model, broker.url, config=config.replace("90", "85")) as gateway:
            play(gateway, client, 0, 6)
            gateway.stop()
            gateway.config.write_text(config)
            play(gateway.start(), client, 6, 11)
            gateway.stop()
            play(gateway.start(), client, 11, 11.7)
            play(gateway, client, 11.7, 12.4, pause_s=0.3)
            last = {(alert["machine"], alert["kind"]): alert for alert in client.on("#")}
            fleet = json.loads(gateway.get("/api/fleet")[1])["machines"]["rows"]
            expected = {
                "open": [alert for alert in last.values() if alert["state"] != "cleared"],
                "statuses": {row["name"]: row["status"] for row in fleet},
                "readings": gateway.metric("readings_total"),
                "raised": gateway.metric("alerts_total"),
            }
            gateway.kill()
            with tarfile.open(HERE / "state.tar.xz", "w:xz") as archive:
                archive.add(gateway.state, "state")
            shutil.copytree(gateway.state, folder / "copy")
            client.heard.clear()
            play(gateway.start(), client, 12.4, 14)
            expected["later"] = [message[1:] for message in MESSAGES if message[0] >= 12.4]
            expected["published_later"] = [[a["id"], a["state"]] for a in client.on("#")]
    forewarn("export", "--state", folder / "copy", "--out", folder)
    expected["readings.csv"] = hashlib.sha256((folder / "readings.csv").read_bytes()).hexdigest()
    expected |= {name: (folder / name).read_text() for name in ("events.csv", "alerts.csv")}
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
