"""A broker on loopback: Mosquitto if it is installed, or else amqtt, which this module runs."""

import asyncio
import importlib
import shutil
import sys
from pathlib import Path


def broker_command(port: int, folder: Path) -> tuple[str, list[object]]:
    """Its name, and how to start it."""
    if mosquitto := shutil.which("mosquitto"):
        config = folder / "mosquitto.conf"
        # A change of user would undo dying with the demo. `user` matters only to root.
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\n"
            "set_tcp_nodelay true\nmax_queued_messages 100000\n"
        )
        return "Mosquitto", [mosquitto, "-c", config]
    importlib.import_module("amqtt")  # if it is missing, say so now
    return "amqtt", [sys.executable, "-P", "-m", __name__, port]


async def _run_amqtt(port: int) -> None:
    from amqtt.broker import Broker

    listener = {"type": "tcp", "bind": f"127.0.0.1:{port}"}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    await Broker({"listeners": {"default": listener}, "plugins": plugins}).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_run_amqtt(int(sys.argv[1])))
