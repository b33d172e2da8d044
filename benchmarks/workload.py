"""What the gateway benchmarks share: a model, a plant's messages, and a process's cost."""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from edge.clock import Clock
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


def plant_packets(machines, count, seed=7):
    """That many readings of a simulated plant, one to a QoS 1 message, in time order."""
    plant = Plant(machines, days=1.1 * count / machines / 144 + 0.01, seed=seed)
    messages = []
    for chunk in plant.readings():
        stamps = Clock(wall=True).show_all(chunk.time)
        for machine, stamp, values in zip(
            chunk.machine, stamps, chunk.values.tolist(), strict=True
        ):
            fields = {k: v for k, v in zip(chunk.signals, values, strict=True) if v == v}
            payload = json.dumps({"time": stamp, **fields})
            messages.append((f"sensors/{chunk.names[machine]}".encode(), payload.encode()))
    assert len(messages) >= count
    return encode(messages[:count])


def cpu_seconds(process):
    """User and system time, of all its threads."""
    return time.clock_gettime(~process.pid << 3 | 2)  # Linux's id for a process's CPU clock


def resident_mb(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
