"""Runs the commands of docs/first-alert.md as they are written."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from forewarn.demo.children import free_port
from tests.rig import layouts
from tests.rig.gateway import get
from tests.rig.packets import encode, fire
from tests.rig.programs import Server, forewarn

GUIDE = (Path(__file__).parents[2] / "docs" / "first-alert.md").read_text()


class Shell(Server):
    def __init__(self, script, folder, url):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = os.environ | {"BROKER": url, "PATH": path, "XDG_STATE_HOME": str(folder)}
        self.script, self.options = script, {"cwd": folder, "env": env}
        self.log_path = folder / f"{len(script)}.log"

    def start(self):
        self.launch(["bash", "-ec", self.script], **self.options)
        return self

    def finish(self):
        assert self.process.wait(300) == 0, self.log
        return self.log


def test_the_guide_leads_from_an_export_and_a_broker_to_an_alert(broker, client, tmp_path):
    forewarn("simulate", "--out", tmp_path, "--machines", 16, "--days", 90, "--interval", "2h")
    shutil.move(tmp_path / "events.csv", tmp_path / "failures.csv")
    history = layouts.history_in(tmp_path / "readings.csv")
    export = [
        f"{layouts.iso(time)},Hall2.{machine}.{name},{value}\n"
        for machine, time, values in history
        for name, value in layouts.good(values).items()
    ]
    (tmp_path / "export.csv").write_text("".join(["Timestamp,Tag,Value\n", *export]))
    live = encode(layouts.messages(layouts.kepware, history))

    scripts = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
    # All that differs from the guide: a shorter listen, and a port that is free.
    address = f"127.0.0.1:{free_port()}"
    scripts[2] = scripts[2].replace("--seconds 10", "--seconds 1")
    scripts[3] = f"exec {scripts[3].strip()} --listen {address}"
    inspect, train, listen, serve, wait = (Shell(s, tmp_path, broker.url) for s in scripts)
    with inspect, train:
        assert "vibration" in inspect.finish()
        train.finish()
    with listen:
        while listen.process.poll() is None:
            fire(broker.port, live[:160], burst=16, per_second=500)
        assert "The model has every signal that it needs" in listen.finish()
    assert re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[0] in listen.log
    with serve:
        serve.until(lambda: get(f"http://{address}/readyz")[0] == 200)
        fire(broker.port, live)
        alert = serve.until(lambda: client.on("forewarn/alerts/#"))[0]
        if shutil.which("mosquitto_sub"):  # any client will do, and this one is a package apart
            with wait:
                alert = json.loads(wait.finish())
    assert alert["kind"] == "failure_risk"
    assert alert["machine"] in {machine for machine, *_ in history}
