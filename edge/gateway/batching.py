"""How long to collect messages before scoring them. Each batch costs a synced write."""

import time
from collections.abc import Callable

from edge.gateway.ingest import BATCH_BYTES, BATCH_MESSAGES
from edge.mqtt.client import MqttClient
from edge.mqtt.connection import STOCK_WINDOW

SLEEP_S, _LONG_SLEEP_S = 0.005, 0.03
_USUAL_S, _LONGEST_S = 0.015, 0.125
# In messages a second. A trickle is worth a longer wait, and a flood is drained in full batches.
_LEAST_TRICKLE, _MOST_TRICKLE, _FLOOD = 100, 4000, 25_000
_WORTH_A_COMMIT = 150


class Batcher:
    def __init__(self, client: MqttClient, send: Callable[[], bool]) -> None:
        """`send` publishes what it can, and says whether more is waiting."""
        self._client, self._send = client, send
        self._ended_at = time.monotonic()

    def collect(self) -> None:
        """From the first message on."""
        client, inbox, began = self._client, self._client.inbox, time.monotonic()
        while 0 < len(inbox) < BATCH_MESSAGES and inbox.size < BATCH_BYTES and client.connection:
            before, now, v5 = len(inbox), time.monotonic(), client.connection.v5
            rate = before / (now - self._ended_at)
            trickle = _LEAST_TRICKLE < rate < _MOST_TRICKLE and before < _WORTH_A_COMMIT
            left_s = began + (_LONGEST_S if v5 and (trickle or rate > _FLOOD) else _USUAL_S) - now
            if left_s <= 0 or (not v5 and before >= STOCK_WINDOW):
                break
            backed_up = self._send()
            if not v5:
                client.poll(left_s)
                continue
            # Waking for each message costs more than scoring it.
            sleep_s = _LONG_SLEEP_S if trickle and before > 2 * STOCK_WINDOW else SLEEP_S
            time.sleep(min(left_s, SLEEP_S / 10 if backed_up else sleep_s))
            client.poll(0)
            if len(inbox) == before >= STOCK_WINDOW:
                break  # the broker may be waiting for acknowledgements
        self._ended_at = time.monotonic()
