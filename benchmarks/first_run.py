"""Installs the committed tree as users do, and times the demo outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.rig.broker import Client, Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.payloads import reading
from tests.rig.programs import find, until

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


def install(folder, requirement):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", requirement)
    return folder / "bin/forewarn"


def first_alert(program, folder, with_mosquitto):
    path = str(Path(find("mosquitto")).parent) if with_mosquitto else str(folder)
    began, seconds, broker = time.monotonic(), None, None
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
    with subprocess.Popen(
        [program, "demo", "--seconds", "15"], stdout=subprocess.PIPE, **options
    ) as demo:
        for line in demo.stdout:
            if line.startswith("Broker:"):
                broker = line.split()[1]
            if "ALERT" in line and seconds is None:
                seconds = time.monotonic() - began
    assert demo.returncode == 0 and seconds
    return f"first alert after {seconds:.1f} s, on {broker}"


def main(folder):
    run("git", "clone", ROOT, folder / "clone")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder / "clone")
    (wheel,) = folder.glob("*.whl")
    sources = {
        "wheel": f"{wheel}[demo]",
        "git": f"forewarn[demo] @ git+file://localhost{folder / 'clone'}",
    }
    programs = {name: install(folder / name, requirement) for name, requirement in sources.items()}
    base = install(folder / "base", wheel)
    shutil.rmtree(folder / "clone")
    for name, program in programs.items():
        for with_mosquitto in (True, False):
            print(f"from {name}: {first_alert(program, folder, with_mosquitto)}", flush=True)

    run(base, "simulate", "--out", folder, "--interval", "1h")
    labels = "--events", "events.csv", "--horizon", "24h"
    run(programs["wheel"], "train", "readings.csv", *labels, "--out", "model.onnx", cwd=folder)
    assert b"scikit" not in run(folder / "base/bin/pip", "list").stdout
    with Mosquitto(folder) as broker, Client(broker.port, "forewarn/health/#") as client:
        gateway = Gateway(folder, folder / "model.onnx", broker.url, cwd=folder)
        gateway.command = [base, *gateway.command[gateway.command.index("serve") :]]
        with gateway:
            client.publish("sensors/m", reading(0))
            print(f"base install, without scikit-learn: {until(lambda: client.on('#'))[0]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
