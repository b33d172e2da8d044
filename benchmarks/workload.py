"""What the gateway benchmarks share: a model, a plant's messages, and a process's cost."""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.core.clock import Clock
from edge.core.events import event_fields
from simulator.plant import Plant
from tests.rig.packets import encode
from tests.rig.programs import forewarn


@contextmanager
def workspace():
    """A scratch folder, and a model trained with the defaults (or the one in $MODEL)."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = Path(os.environ.get("MODEL") or folder / "model.onnx")
        if not model.exists():
            forewarn("simulate", "--out", folder / "past", "--machines", 60, "--days", 120)
            labels = "--events", folder / "past/events.csv", "--context", "load,speed,ambient"
            forewarn(
                "train", folder / "past/readings.csv", *labels, "--horizon", "24h", "--out", model
            )
        yield folder, model


class Traffic(NamedTuple):
    packets: list[bytes]  # QoS 1; each is one reading, or one event
    readings: int


def plant_traffic(machines, count, past_days=0, seed=7):
    """A simulated plant's past, at one reading in six; then `count` readings. Both with events."""
    plant = Plant(machines, days=past_days + 1.2 * count / machines / 144 + 0.02, seed=seed)
    clock, readings, start = Clock(wall=True), [], None
    for chunk in plant.readings():
        start = start or chunk.time[0]
        present = start + past_days * 86_400
        chunk = chunk.take((chunk.time >= present) | ((chunk.time - start) % 3600 < 600))
        columns = chunk.time.tolist(), clock.show_all(chunk.time), chunk.values.tolist()
        for machine, moment, stamp, values in zip(chunk.machine, *columns, strict=True):
            fields = {k: v for k, v in zip(chunk.signals, values, strict=True) if v == v}
            readings.append((moment, f"sensors/{chunk.names[machine]}", {"time": stamp, **fields}))
    cut = int(np.searchsorted([moment for moment, _, _ in readings], present))
    assert len(readings) >= cut + count
    events = [
        (e.time, f"forewarn/events/{e.machine}", event_fields(e, clock)) for e in plant.events()
    ]
    return _traffic(readings[:cut], events), _traffic(readings[cut : cut + count], events)


def _traffic(readings, events):
    events = [e for e in events if readings and readings[0][0] <= e[0] <= readings[-1][0]]
    messages = sorted(readings + events, key=lambda message: message[0])
    packets = encode((topic.encode(), json.dumps(body).encode()) for _, topic, body in messages)
    return Traffic(packets, len(readings))


def cpu_seconds(process):
    """User and system time, of all its threads."""
    return time.clock_gettime(~process.pid << 3 | 2)  # Linux's id for a process's CPU clock


def resident_mb(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
