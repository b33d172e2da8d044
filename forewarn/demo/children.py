"""The demo's child processes, which cannot outlive it. Run as a module, it is the amqtt broker."""

import asyncio
import ctypes
import importlib
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge.core.errors import UserError

_START_S, _STOP_S = 60.0, 10.0
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True, slots=True)
class Child:
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.process.poll():
            raise UserError(f"the demo's {self.log.stem} stopped:\n{self.log.read_text()}")

    def await_start(self, started: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_S
        while not started():
            self.check()
            if time.monotonic() > deadline:
                raise UserError(
                    f"the demo's {self.log.stem} did not start:\n{self.log.read_text()}"
                )
            time.sleep(0.05)


@contextmanager
def running(command: Sequence[object], log: Path) -> Iterator[Child]:
    with log.open("wb") as output:
        # In its own session, so that Ctrl-C reaches only us and we stop them in order.
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=_die_with_parent(),
        )
    try:
        yield Child(process, log)
    finally:
        process.terminate()
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def forewarn(*arguments: object) -> list[object]:
    # -P: never import from the user's working directory, which may have a folder named `edge`.
    return [sys.executable, "-P", "-m", "forewarn", *arguments]


def broker_command(port: int, folder: Path) -> tuple[str, list[object]]:
    """The name and command line of a loopback broker: Mosquitto if installed, or else amqtt."""
    if mosquitto := shutil.which("mosquitto"):
        config = folder / "mosquitto.conf"
        # Run as root, Mosquitto changes user, which would clear its parent-death signal.
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\n"
            "set_tcp_nodelay true\nmax_queued_messages 100000\n"
        )
        return "Mosquitto", [mosquitto, "-c", config]
    importlib.import_module("amqtt")  # if it is missing, say so now
    return "amqtt", [sys.executable, "-P", "-m", __name__, port]


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _die_with_parent() -> Callable[[], object] | None:
    """Has Linux stop a child when the demo is killed, and so cannot clean up."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


async def _run_amqtt(port: int) -> None:
    from amqtt.broker import Broker

    listener = {"type": "tcp", "bind": f"127.0.0.1:{port}"}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    await Broker({"listeners": {"default": listener}, "plugins": plugins}).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_run_amqtt(int(sys.argv[1])))
