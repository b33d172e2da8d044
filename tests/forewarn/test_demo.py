import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.programs import command, find, until


def processes_naming(folder):
    listing = subprocess.run(["ps", "axww"], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if str(folder) in line]


def start(folder, path, *flags):
    env = os.environ | {"PATH": str(path), "TMPDIR": str(folder)}
    return subprocess.Popen(command("demo", *flags), env=env, stdout=subprocess.PIPE, text=True)


def test_it_runs_on_the_embedded_broker_shows_alerts_and_leaves_nothing(tmp_path):
    with start(tmp_path, tmp_path, "--seconds", 15) as demo:
        shown = demo.stdout.read()
    assert demo.returncode == 0
    assert "Broker: amqtt at mqtt://127.0.0.1:" in shown
    assert "ALERT" in shown and "risk of failure" in shown
    assert re.match(r" +precision [01]\.\d\d, recall [01]\.\d\d", shown.rpartition("live")[2])
    assert (processes_naming(tmp_path), list(tmp_path.iterdir())) == ([], [])


def test_ctrl_c_stops_it_cleanly_on_mosquitto(tmp_path):
    with start(tmp_path, Path(find("mosquitto")).parent) as demo:
        assert any("Broker: Mosquitto" in line for line in demo.stdout)
        assert any("precision" in line for line in demo.stdout)
        assert len(processes_naming(tmp_path)) == 3
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert (processes_naming(tmp_path), list(tmp_path.iterdir())) == ([], [])


@pytest.mark.skipif(sys.platform != "linux", reason="a parent-death signal needs Linux")
def test_killing_it_leaves_no_process(tmp_path):
    with start(tmp_path, Path(find("mosquitto")).parent) as demo:
        until(lambda: len(processes_naming(tmp_path)) >= 2)
        demo.kill()
    until(lambda: not processes_naming(tmp_path))
