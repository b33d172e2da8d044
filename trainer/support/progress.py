"""Progress of long work, as lines on stderr: they read as well in a log as on a terminal."""

import logging
import time

_EVERY_S = 3.0

log = logging.getLogger("forewarn")


class Progress:
    def __init__(self, task: str, total: float) -> None:
        self._task, self._total, self._done = task, total, 0.0
        self._shown_at = time.monotonic()

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if time.monotonic() - self._shown_at >= _EVERY_S:
            self._shown_at = time.monotonic()
            log.info("%s: %.0f%%", self._task, 100 * self._done / self._total)
