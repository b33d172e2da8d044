"""Collects messages until they are due to be scored, and wakes as seldom as it can meanwhile.

A batch costs milliseconds however small it is, so there is one in each `max_delay`, unless it is
full or someone is waiting for an answer. Messages that the broker would wait for are journalled
and acknowledged in between, so its window does not limit the batch.
"""

import math
import os
import signal
import time
from collections.abc import Callable
from operator import length_hint

from edge.config.config import Config
from edge.gateway.counters import Traffic
from edge.gateway.ingest import BATCH_MESSAGES, Ingest
from edge.gateway.publisher import Publisher
from edge.mqtt.client import MqttClient
from edge.mqtt.connection import Connection

_IDLE_TURN_S = 1.0
_LOOK_EVERY_S = 0.1  # while messages come; it is the longest that a command waits
_LONGEST_UNSAVED_S = 1.0
_MOST_UNREAD_BYTES = 1 << 16  # well within a socket's buffer, so the broker drops nothing
_SAMPLE = 20  # messages whose sizes stand for those to come


class Batcher:
    def __init__(
        self,
        config: Config,
        client: MqttClient,
        ingest: Ingest,
        publisher: Publisher,
        traffic: Traffic,
        journal: Callable[[], bool],
    ) -> None:
        """`journal` saves and acknowledges what has come, and says whether it could."""
        self._max_delay_s, self._client, self._journal = config.max_delay_s, client, journal
        self._longest_wait_s = min(_IDLE_TURN_S, config.broker.keepalive_s / 4)
        self._ingest, self._publisher, self._traffic = ingest, publisher, traffic
        self._turn_at = self._batch_at = self._saved_at = -math.inf
        self._flowing, self._message_bytes = False, 1
        # A signal ends a wait by writing to this pipe.
        self._signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled, warn_on_full_buffer=False)

    def collect(self, longest_s: float = math.inf) -> None:
        """Returns when the loop has something to do, or after `longest_s`."""
        ingest, began = self._ingest, time.monotonic()
        # The next batch will take about as long as the last, and that counts towards its delay.
        delay_s = self._max_delay_s - min(began - self._turn_at, self._max_delay_s / 4)
        chores_at = min(
            self._turn_at + max(self._max_delay_s, _IDLE_TURN_S),
            began + min(longest_s, ingest.assembly.due_in_s),
        )
        links, now, urgent = self._links(), began, ingest.is_full
        while True:
            due = min(chores_at, self._batch_at + delay_s) if ingest.waiting else chores_at
            urgent |= self._receive(0 if urgent else min(max(due - now, 0), self._longest_wait_s))
            now = time.monotonic()
            ingest.note_listening(now)
            self._traffic.arrived(ingest.waiting, now)
            overdue = now >= (min(due, self._batch_at + delay_s) if ingest.waiting else due)
            if urgent or overdue or ingest.is_full or self._links() != links:
                break
            if self._must_save(now):
                self._saved_at = now
                if not self._journal():
                    break
        self._turn_at = self._saved_at = now
        if ingest.waiting:
            self._batch_at = now

    def _receive(self, longest_s: float) -> bool:
        """Waits for enough to be worth waking for. True if a command or a signal has come."""
        client, ingest, inbox = self._client, self._ingest, self._client.inbox
        before, known = ingest.waiting, len(inbox)
        wanted_bytes = _MOST_UNREAD_BYTES if self._flowing else 1
        others = ingest.assembly.watch(wanted_bytes)
        if connection := client.connection:
            if self._publisher.backed_up or not client.subscribed:
                wanted_bytes = 1  # the broker's answer is wanted at once
                longest_s = min(longest_s, connection.retry_send_in_s)
            else:
                room = connection.receive_window.room(inbox.unacknowledged, time.monotonic())
                wanted_bytes = min(wanted_bytes, max(room, 1) * self._message_bytes)
            connection.wake_after(wanted_bytes)
        if self._flowing or not ingest.assembly.subscribed:
            longest_s = min(longest_s, _LOOK_EVERY_S)
        began = time.monotonic()
        # What cannot be scored yet waits more cheaply in the socket.
        woken = client.poll(longest_s, len(inbox) < BATCH_MESSAGES, [self._signals, *others])
        ingest.assembly.poll()
        if self._publisher.backed_up:
            self._publisher.pump(with_health=False)

        now = time.monotonic()
        if ingest.waiting > before or now - began >= _LOOK_EVERY_S:
            self._flowing = ingest.waiting > before
        if len(inbox) > known:
            smallest = min(map(length_hint, inbox.payloads[-_SAMPLE:]))
            self._message_bytes = smallest + min(map(len, inbox.topics[-_SAMPLE:]))
        if connection:
            connection.receive_window.observe(inbox.unacknowledged, not self._flowing, now)
        signalled = self._signals in woken and bool(os.read(self._signals, 1024))
        return signalled or ingest.is_awaited(known)

    def _must_save(self, now: float) -> bool:
        inbox, connection = self._client.inbox, self._client.connection
        if len(inbox) == inbox.journalled:
            self._saved_at = now
            return False
        held = inbox.unacknowledged
        # After a pause the broker may be waiting for us, whatever its window is measured in.
        waited_for = (
            held
            and connection
            and (not self._flowing or not connection.receive_window.room(held, now))
        )
        return bool(waited_for) or now - self._saved_at >= _LONGEST_UNSAVED_S

    def _links(self) -> tuple[Connection | None, bool]:
        return self._client.connection, self._client.subscribed
