"""The gateway's MQTT client and an outbox, run in the test's own thread."""

import time

from edge.config.broker import Broker
from edge.mqtt.client import MqttClient
from edge.mqtt.connection import Message, Session
from edge.mqtt.outbox import Outbox


class Link:
    def __init__(self, url, filters=("in/#",), outbox=None, probes="", **settings):
        self.troubles, self.removed, self.received = [], [], []
        self.reading = True
        session = Session("me", filters, True, Message("will", b"gone", retain=True))
        self.client = MqttClient(Broker(url, **settings), session, self._on_trouble)
        self.client.watch_queue(probes)
        self.outbox = Outbox(self.client, 10_000, self.removed.append, **outbox or {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.troubles
            self.outbox.pump()
            self.client.poll(0.01)
            if self.reading:
                self.received += self.client.inbox.payloads
                self.client.acknowledge(len(self.client.inbox))

    def subscribed(self):
        self.until(lambda: self.client.subscribed)

    def send(self, *messages):
        """Returns once each is confirmed, discarded or set aside."""
        for message in messages:
            self.outbox.add(message)
        self.until(lambda: not self.outbox.sending)

    def said(self, reason):
        return [text for trouble, text in self.troubles if trouble == reason]

    def _on_trouble(self, trouble, text):
        self.troubles.append((trouble, text))
