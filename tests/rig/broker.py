"""Mosquitto, a stock paho client to talk to it, and a TCP relay that can be cut."""

import json
import select
import socket
import threading
from contextlib import suppress

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from forewarn.demo.children import free_port, listening
from tests.rig.programs import Server, find, until

DEEP_QUEUE = "max_queued_messages 2000000"


class Mosquitto(Server):
    """With stock settings, but for `lines`. A line may start a further listener."""

    def __init__(self, folder, *lines, anonymous=True, persistent=False):
        self.program, self.port = find("mosquitto"), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / f"mosquitto-{self.port}.conf"
        self.log_path = self.config.with_suffix(".log")
        settings = ["user root", f"allow_anonymous {str(anonymous).lower()}"]
        if persistent:
            settings += ["persistence true", f"persistence_location {folder}/"]
        self.config.write_text(
            "\n".join([*settings, f"listener {self.port} 127.0.0.1", *lines, ""])
        )

    def start(self):
        self.launch([self.program, "-c", self.config])
        self.until(lambda: listening(self.port))
        return self


class Client:
    """Stock paho. It keeps what it receives in `heard`, as (topic, parsed payload)."""

    def __init__(self, port, *filters, client_id="", login=None, v5=True):
        self.heard, subscribed = [], threading.Event()
        self.paho = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id,
            protocol=paho.MQTTv5 if v5 else paho.MQTTv311,
            clean_session=None if v5 else not client_id,
        )
        if login:
            client.username_pw_set(*login)
        wanted = [(topic, 1) for topic in filters or ["unused"]]
        client.on_connect = lambda *_: client.subscribe(wanted)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, m: self.heard.append((m.topic, _parsed(m.payload)))
        client.reconnect_delay_set(0.1, 0.5)
        options = {}
        if v5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum, properties.SessionExpiryInterval = 65_535, 3600
            options = {"properties": properties}
        client.connect("127.0.0.1", port, **options)
        client.loop_start()
        until(subscribed.is_set, "the subscription")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.paho.disconnect()
        self.paho.loop_stop()

    def publish(self, topic, payload, retain=False, qos=1):
        encoded = payload if isinstance(payload, bytes) else json.dumps(payload)
        self.paho.publish(topic, encoded, qos, retain).wait_for_publish(30)

    def on(self, topic_filter):
        heard = list(self.heard)
        return [payload for topic, payload in heard if paho.topic_matches_sub(topic_filter, topic)]


def _parsed(payload):
    try:
        return json.loads(payload)
    except ValueError:
        return payload


class Relay:
    """Passes TCP through to a local port, until `cut` drops whatever is on the way."""

    def __init__(self, port):
        self._target, self._sockets = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._pass, args=[near], daemon=True).start()

    def _pass(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._target)) as far:
            self._sockets += [near, far]
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)
