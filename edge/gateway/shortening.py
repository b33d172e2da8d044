"""Makes alerts and scores fit a broker's size limit."""

from typing import Any

import msgspec
from msgspec.structs import replace

from edge.mqtt.connection import Message

_CUT = "..."


def shorten_alert(message: Message, size: int) -> list[Message]:
    """Gives up detail until it fits, but never what says which alert it is, and in what state."""
    if not message.payload:
        return [message]
    alert: dict[str, Any] = msgspec.json.decode(message.payload)

    def excess() -> int:
        return len(msgspec.json.encode(alert)) - size

    # The text repeats the main reasons, and the remaining life.
    while alert["reasons"] and excess() > 0:
        alert["reasons"].pop()
    if excess() > 0:
        alert["remaining_life"] = None
    for key in ("action", "text"):
        if excess() > 0 and len(text := alert.get(key) or "") > len(_CUT):
            kept = text.encode()[: -excess() - len(_CUT)]
            alert[key] = kept.decode(errors="ignore") + _CUT
    return [replace(message, payload=msgspec.json.encode(alert))]


def split_scores(message: Message, size: int) -> list[Message]:
    """In halves, which the outbox splits again when their turn comes, if it must."""
    columns: dict[str, list[object]] = msgspec.json.decode(message.payload)
    if not (half := len(columns["machine"]) // 2):
        return [message]
    return [
        replace(message, payload=msgspec.json.encode({k: v[part] for k, v in columns.items()}))
        for part in (slice(half), slice(half, None))
    ]
