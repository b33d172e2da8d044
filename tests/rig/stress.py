"""Trouble for a gateway under load. Each returns what it saw; the tests and benchmarks judge it."""

import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import onnx

from edge.store.model_file import load_model
from tests.rig.packets import encode, fire
from tests.rig.payloads import bad_payloads, good_messages

MEMORY_CAP = 1500 << 20  # of address space, most of it libraries and thread stacks


def twin_of(model, path):
    """The same network in a file with another id."""
    twin = onnx.load(model)
    twin.doc_string = "a twin"
    onnx.save(twin, path)
    return load_model(path).id


@contextmanager
def under_load(broker, count, per_second, first=0):
    packets = encode(good_messages(count, machines=100, first=first))
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(fire, broker.port, packets, 100, per_second)
        yield
        sending.result()


def bad_among_good(gateway, broker, count):
    """As many bad payloads as good ones, under a memory cap. Returns how many were refused."""
    resource.prlimit(gateway.process.pid, resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    for first in range(0, count, 5000):
        good = good_messages(min(5000, count - first), first=first)
        bad = bad_payloads(len(good), seed=first)
        mixed = [m for one, other in zip(good, bad, strict=True) for m in ((one[0], other), one)]
        fire(broker.port, encode(mixed), burst=100)
        gateway.await_readings(first + len(good))
    return gateway.metric("rejected_total")


def swap_models(gateway, served, model):
    """Puts a half-written file in the served path, and then a good one. Returns its id."""
    before = load_model(model).id
    served.write_bytes(model.read_bytes()[:2000])
    gateway.process.send_signal(signal.SIGHUP)
    gateway.until(lambda: gateway.metric("model_reloads_total", result="refused"))
    assert gateway.metric("model_info", model=before) == 1
    assert gateway.status("/readyz") == 200
    twin = twin_of(model, served.with_suffix(".new"))
    shutil.move(served.with_suffix(".new"), served)
    gateway.until(lambda: gateway.metric("model_info", model=twin))
    return twin


@contextmanager
def no_room_to_write(gateway):
    """Writes past a file's first 20 kB fail, as they do on a full disk."""
    pid, unlimited = gateway.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, unlimited))
    yield
    if gateway.process.poll() is None:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))


def ride_out(gateway, outage, waiting):
    """Keeps the disk full until that many messages wait."""
    with outage:
        gateway.until(lambda: gateway.metric("disk_full"))
        stuck = gateway.metric("readings_total")
        gateway.until(lambda: gateway.metric("queue_messages", queue="inbox") >= waiting)
        assert gateway.metric("readings_total") == stuck
        assert (gateway.status("/healthz"), gateway.status("/readyz")) == (200, 503)
        assert "cannot write the state" in gateway.get("/healthz")[1]
    gateway.until(lambda: gateway.status("/readyz") == 200)
