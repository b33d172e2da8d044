"""Tells systemd when the gateway has started, what it is doing, and that its loop still turns."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from edge.gateway.counters import Counters

_LOOK_EVERY_S = 0.2
_PINGS_PER_TIMEOUT = 10

log = logging.getLogger("forewarn")


class Notifier:
    def __init__(self, counters: Counters, subscribed: Callable[[], bool], brokers: int) -> None:
        self._counters, self._subscribed, self._brokers = counters, subscribed, brokers
        timeout_s = float(os.environ.get("WATCHDOG_USEC") or "inf") / 1e6
        self._ping_every_s = timeout_s / _PINGS_PER_TIMEOUT
        self._pinged_for = counters.last_turn
        self._ready, self._status = False, ""

    def messages(self) -> Iterator[str]:
        counters, subscribed = self._counters, self._subscribed()
        status = "scoring" if subscribed else "waiting for a broker"
        if counters.disk_error:
            status = "cannot write the state"
        if status != self._status:
            self._status = status
            yield f"STATUS={status}"
        # Units that start after us find us subscribed, if we can be. A broker that is down must
        # not hold up the boot or fail the start: we go on trying, and a restart would not help.
        if not self._ready and (
            subscribed or sum(counters.troubles.copy().values()) >= self._brokers
        ):
            self._ready = True
            yield "READY=1"
        # By the loop's clock and not by this thread's, so that a stuck loop is noticed.
        if counters.last_turn - self._pinged_for >= self._ping_every_s:
            self._pinged_for = counters.last_turn
            yield "WATCHDOG=1"


@contextmanager
def notifying(notifier: Notifier) -> Iterator[None]:
    """Does nothing unless the supervisor has named a socket."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        yield
        return
    done = threading.Event()

    def report() -> None:
        while not done.wait(_LOOK_EVERY_S):
            for line in notifier.messages():
                _send(address, line)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _send(address: str, line: str) -> None:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(line.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
    except OSError as error:
        log.warning("cannot send %s to systemd at %s: %s", line, address, error)
