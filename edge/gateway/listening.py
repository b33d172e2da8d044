"""The time in which a reading, had one been sent, would have been heard."""

import time

_LONGEST_TURN_S = 1.0  # a longer one was a stall


class Listening:
    def __init__(self) -> None:
        self.seconds = 0.0  # not yet passed to the engine
        self._at = time.monotonic()

    def turn(self, caught_up: bool) -> None:
        before, self._at = self._at, time.monotonic()
        self.seconds += min(self._at - before, _LONGEST_TURN_S) * caught_up

    def take(self) -> float:
        seconds, self.seconds = self.seconds, 0.0
        return seconds
