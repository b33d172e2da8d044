"""Our side of the MQTT session: its client id, its filters, and the alerts not yet confirmed."""

import sqlite3
from collections.abc import Sequence

from edge.mqtt.connection import Message


class StoredSession:
    """Changes are saved with the engine's next commit."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._last_alert: int = db.execute("SELECT ifnull(max(id), 0) FROM outbox").fetchone()[0]
        self._alerts: list[Message] = []
        self._delivered: list[int] = []
        self._filters: set[str] = set()

    def queue(self, topic: str, payload: bytes) -> Message:
        """Puts an alert in the stored outbox. With no topic, it gets its own at the next start."""
        self._last_alert += 1
        self._alerts.append(Message(topic, payload, retain=True, id=self._last_alert))
        return self._alerts[-1]

    def dequeue(self, message: Message) -> None:
        self._delivered.append(message.id)

    def queued(self) -> list[Message]:
        stored = self._db.execute("SELECT topic, payload, id FROM outbox ORDER BY id")
        return [Message(topic, payload, True, id_) for topic, payload, id_ in stored]

    def client_id(self) -> str:
        return str(self._db.execute("SELECT client_id FROM session").fetchone()[0])

    def filters(self) -> set[str]:
        """Every topic filter that the session has ever subscribed to."""
        return {found for (found,) in self._db.execute("SELECT filter FROM filters")}

    def note_filters(self, filters: Sequence[str]) -> None:
        self._filters.update(filters)

    @property
    def changed(self) -> bool:
        return bool(self._alerts or self._delivered or self._filters)

    def write(self) -> None:
        """Within a transaction."""
        alerts = [(alert.id, alert.topic, alert.payload) for alert in self._alerts]
        self._db.executemany("INSERT INTO outbox VALUES (?, ?, ?)", alerts)
        self._db.executemany("DELETE FROM outbox WHERE id = ?", zip(self._delivered))
        self._db.executemany("INSERT OR IGNORE INTO filters VALUES (?)", zip(self._filters))

    def written(self) -> None:
        """Once that transaction has committed."""
        self._alerts, self._delivered, self._filters = [], [], set()
