"""Works out how many unacknowledged messages a broker will send, as none of them says.

Acknowledging costs a synced write, so it is put off until the broker is about to wait for it.
"""

import math

_NEARLY_FULL, _AIM = 0.75, 0.9  # waits are by bytes, so they end a little short of their aim
_TRUSTED_S = 60.0  # a stream that only paused is then no longer taken for one that was held up


class ReceiveWindow:
    def __init__(self, most: int) -> None:
        """`most` is what the broker is taken to allow at best."""
        self._most, self._size = most, 1  # the largest number that it has been seen to allow
        self._found_at = -math.inf  # when it last went no further

    def observe(self, held: int, paused: bool, now: float) -> None:
        """`held` messages are unacknowledged; `paused` says that a long wait brought no more."""
        if held > self._size:
            self._size, self._found_at = min(held, self._most), -math.inf
        elif paused and held == self._size:
            self._found_at = now

    def room(self, held: int, now: float) -> int:
        """How many more messages to wait for. At 0 it is time to acknowledge."""
        if self._size == self._most or now - self._found_at < _TRUSTED_S:
            return 0 if held >= _NEARLY_FULL * self._size else math.ceil(_AIM * self._size) - held
        return self._most - held
