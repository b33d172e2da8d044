"""A RabbitMQ with its MQTT plugin, which listens only on loopback and writes only to its folder."""

import os
import signal
import subprocess
from pathlib import Path

from forewarn.demo.children import free_port, listening
from tests.rig.programs import Server, until


class RabbitMQ(Server):
    """With stock settings, but for `lines`. `programs` is the folder of `rabbitmq-server`."""

    def __init__(self, folder, programs, *lines):
        self.port, self._programs = free_port(), Path(programs)
        self.url, self.log_path = f"mqtt://127.0.0.1:{self.port}", folder / "rabbitmq.log"
        (home := folder / "rabbitmq").mkdir()
        listeners = "listeners.tcp = none", f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.port}"
        (home / "rabbitmq.conf").write_text("\n".join([*listeners, *lines, ""]))
        (home / "plugins").write_text("[rabbitmq_mqtt].\n")
        self._environment = os.environ | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "forewarn@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home),
            "RABBITMQ_LOGS": "-",
        }

    def __enter__(self):
        # Erlang would start its port mapper as a daemon, which outlives us.
        epmd, quiet = [self._programs / "epmd"], subprocess.DEVNULL
        self._epmd = subprocess.Popen(epmd, env=self._environment, stderr=quiet)
        try:
            until(lambda: listening(int(self._environment["ERL_EPMD_PORT"])), "epmd")
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        self._epmd.kill()
        self._epmd.wait()

    def start(self):
        # In a group of its own, as the program is a script that starts the server.
        self.launch([self._programs / "rabbitmq-server"], env=self._environment, process_group=0)
        self.until(lambda: listening(self.port), timeout=300)
        return self

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        super().kill()
