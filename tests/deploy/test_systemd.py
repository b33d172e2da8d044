"""The unit. The test stands in for systemd: it runs the command and reads the notifications."""

import re
import shlex
import socket
import subprocess
from contextlib import suppress

import pytest

from edge.gateway.counters import Counters
from edge.mqtt.client import Trouble
from edge.service.systemd import Notifier
from forewarn.demo.children import free_port
from tests.rig.programs import find
from tests.rig.stage import DEPLOY, Box, LockedBroker, unit

FILE = DEPLOY / "systemd/forewarn.service"


def analyze(*arguments):
    command = [find("systemd-analyze"), *arguments, FILE]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_systemd_finds_no_fault_and_little_exposure():
    verified = analyze("verify", "--recursive-errors=no")
    assert FILE.name not in verified.stdout + verified.stderr
    report = analyze("security", "--offline=true").stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


@pytest.mark.parametrize("abstract", [False, True], ids=["at a path", "abstract"])
def test_the_units_command_reports_in_with_the_broker_down_and_reloads(plant, tmp_path, abstract):
    def told(line):
        with suppress(BlockingIOError):
            heard.append(supervisor.recv(4096).decode())
        return line in heard

    broker, settings, heard = LockedBroker(tmp_path), unit(), []
    mounts = {
        "/etc/forewarn/forewarn.toml": DEPLOY / "systemd/forewarn.toml",
        "/etc/forewarn/model.onnx": plant.model,
        **{f"/etc/forewarn/{f}": broker.secrets / f for f in ("ca.pem", "gateway.password")},
        f"/var/lib/{settings['StateDirectory']}": None,
    }
    host = Box(tmp_path / "host", mounts, {8883: broker.port, 9788: free_port()})
    address = f"@forewarn-test-{broker.port}" if abstract else str(tmp_path / "n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        supervisor.bind(address.replace("@", "\0"))
        supervisor.setblocking(False)
        with host.run(settings["ExecStart"], NOTIFY_SOCKET=address, WATCHDOG_USEC="2000000"):
            host.until(lambda: told("READY=1") and told("WATCHDOG=1"))
            assert heard[0] == "STATUS=waiting for a broker"
            with broker:
                host.until(lambda: told("STATUS=scoring"))
                reload = settings["ExecReload"].replace("$MAINPID", str(host.process.pid))
                subprocess.run(shlex.split(reload), check=True)
                host.until(lambda: "it is serving already" in host.log)
                assert host.stop() == 0
    assert heard.count("READY=1") == 1
    assert list(host.path("/var/lib/forewarn").glob("*.sqlite"))


def test_it_is_ready_once_subscribed_or_once_every_broker_has_failed():
    assert "READY=1" in Notifier(Counters(), lambda: True, brokers=2).messages()
    notifier = Notifier(counters := Counters(), lambda: False, brokers=2)
    for _ in range(2):
        assert "READY=1" not in list(notifier.messages())
        counters.troubles[Trouble.UNREACHABLE] += 1
    assert "READY=1" in notifier.messages()


def test_the_watchdog_is_fed_only_while_the_loop_turns(monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "10000000")
    notifier, fed = Notifier(counters := Counters(last_turn=0), lambda: True, brokers=1), []
    for counters.last_turn in (0, 2, 2, 2, 4):
        fed.append("WATCHDOG=1" in list(notifier.messages()))
    assert fed == [False, True, False, False, True]
    # A restart would not make room on the disk, and would lose what waits in memory.
    counters.disk_error, counters.last_turn = "full", 6
    assert list(notifier.messages()) == ["STATUS=cannot write the state", "WATCHDOG=1"]
