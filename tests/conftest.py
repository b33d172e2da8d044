import fcntl
import os
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tests.rig.broker import DEEP_QUEUE, Client, Mosquitto
from tests.rig.browser import Browser, launch_chromium
from tests.rig.programs import forewarn

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="a skipped test is a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """A model trained on one simulated plant, and the history of another. Made once for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "plant"
    folder.mkdir(exist_ok=True)
    past, live, model = folder / "past", folder / "live", folder / "model.onnx"
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not model.exists():
            hourly = "--interval", "1h"
            forewarn("simulate", "--out", past, "--machines", 60, "--days", 120, *hourly)
            forewarn(
                "simulate", "--out", live, "--machines", 20, "--days", 45, *hourly, "--seed", 2
            )
            labels = "--events", past / "events.csv", "--context", "load,speed,ambient"
            forewarn("train", past / "readings.csv", *labels, "--horizon", "24h", "--out", model)
    return SimpleNamespace(
        model=model, past=past, readings=live / "readings.csv", events=live / "events.csv"
    )


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, DEEP_QUEUE, "set_tcp_nodelay true", persistent=True) as mosquitto:
        yield mosquitto


@pytest.fixture
def client(broker):
    """Hears everything that the gateway publishes."""
    with Client(broker.port, "forewarn/#", client_id="listener") as listener:
        yield listener


@pytest.fixture(scope="module")
def chromium():
    # Not for the session: while Playwright runs, its event loop keeps `asyncio.run` from working.
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def browser(chromium):
    """A tab in Chromium; start with `browser.open(url)`."""
    with closing(Browser(chromium)) as tab:
        yield tab
