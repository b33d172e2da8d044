"""Runs what a file in deploy/ would run, as plain processes. Only paths and addresses change."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec

from edge.config.broker import Broker
from forewarn.demo.children import free_port, listening
from tests.rig.gateway import Gateway
from tests.rig.programs import Server, find

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
_TEXT = (".conf", ".toml", ".yml")


def make_secrets(folder, *hosts, check=True):
    find("openssl")
    command = [DEPLOY / "make-secrets.sh", folder, *hosts]
    return subprocess.run(command, check=check, capture_output=True, text=True)


def image():
    """The last stage of the Dockerfile, as {instruction: its arguments}."""
    text = (DEPLOY / "container/Dockerfile").read_text().replace("\\\n", "")
    return dict(re.findall(r"^([A-Z]+) (.*)", text.rpartition("\nFROM")[2], re.MULTILINE))


def exec_form(arguments):
    return msgspec.json.decode(arguments[arguments.index("[") :])


def unit():
    """The systemd unit's settings, as {key: its last value}."""
    text = (DEPLOY / "systemd/forewarn.service").read_text()
    text = text.replace("%N", "forewarn").replace("%S", "/var/lib")
    return dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))


class Box(Server):
    """Stands in for a container or a host. `ports` gives each usual port's stand-in."""

    get, status, samples, metric = Gateway.get, Gateway.status, Gateway.samples, Gateway.metric

    def __init__(self, folder, mounts, ports, hosts=()):
        """`mounts` maps a path inside to a file or folder to copy, or to None for a volume."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.log_path = folder, folder / "log"
        self._mounts, self._ports, self._hosts = mounts, ports, hosts
        self.address = f"127.0.0.1:{ports.get(9788)}"
        for target, source in mounts.items():
            place = self.path(target)
            place.parent.mkdir(parents=True, exist_ok=True)
            if source is None:
                place.mkdir(exist_ok=True)
            else:
                (shutil.copytree if source.is_dir() else shutil.copy)(source, place)
        for file in folder.rglob("*"):
            if file.suffix in _TEXT:
                file.write_text(self.moved(file.read_text()))

    def path(self, inside):
        return self.folder / inside.lstrip("/")

    def moved(self, text):
        mounted = "|".join(map(re.escape, self._mounts))
        text = re.sub(rf"(?<![\w./])(?:{mounted})\b", lambda m: str(self.path(m[0])), text)
        for usual, port in self._ports.items():
            text = re.sub(rf"(0\.0\.0\.0|127\.0\.0\.1):{usual}\b", f"127.0.0.1:{port}", text)
            for host in ("localhost", *self._hosts):
                text = text.replace(f"{host}:{usual}", f"localhost:{port}")
            # As root, Mosquitto would become a user who cannot read the test's folder.
            text = text.replace(f"listener {usual}", f"user root\nlistener {port} 127.0.0.1")
        return re.sub(r"(smtp_smarthost:) \S+", rf"\1 127.0.0.1:{free_port()}", text)

    def command(self, words):
        program, *arguments = [self.moved(word) for word in words]
        for path in re.findall(r"(?:^|[ =])(/\S+)", " ".join(arguments)):
            assert path.startswith(str(self.folder)), f"nothing is mounted at {path}"
        ours = program in ("forewarn", "python")
        return [Path(sys.executable).with_name(program) if ours else find(program), *arguments]

    def run(self, words, cwd="/", **env):
        words = shlex.split(words) if isinstance(words, str) else words
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.launch(self.command(words), cwd=self.path(cwd), env=os.environ | {"PATH": path} | env)
        return self

    def passes(self, probe):
        return subprocess.run(self.command(probe), capture_output=True).returncode == 0

    def start(self):
        return self


class LockedBroker(Box):
    """Mosquitto on the shipped config, with the secrets that the shipped script makes."""

    def __init__(self, folder):
        self.secrets, self.port = folder / "secrets", free_port()
        make_secrets(self.secrets, "localhost")
        mounts = {
            "/etc/mosquitto/mosquitto.conf": DEPLOY / "mosquitto/mosquitto.conf",
            "/etc/mosquitto/forewarn": self.secrets,
            "/etc/mosquitto/forewarn/acl": DEPLOY / "mosquitto/acl",
        }
        super().__init__(folder / "broker", mounts, {8883: self.port})

    def start(self):
        self.run("mosquitto -c /etc/mosquitto/mosquitto.conf")
        self.until(lambda: listening(self.port))
        return self

    def login(self, user):
        password = user and self.secrets / f"{user}.password"
        url, authority = f"mqtts://localhost:{self.port}", self.secrets / "ca.pem"
        return Broker(url, username=user, password_file=password, ca_file=authority)

    def toml(self, user):
        """That login as a config."""
        table = msgspec.to_builtins(self.login(user), enc_hook=str)
        keys = "url", "username", "password_file", "ca_file"
        return "".join(f"broker.{key} = '{table[key]}'\n" for key in keys)
