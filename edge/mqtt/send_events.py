"""Sends events, and waits until a gateway has confirmed each."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from edge.config.config import Config
from edge.core import topics
from edge.core.events import Receipt
from edge.mqtt.blocking_client import BlockingClient

_PATIENCE_S = 5.0
_OTHER_GATEWAYS_S = 1.5  # one that does not know the machine may answer before one that does
_NO_ANSWER = "no gateway confirmed it; check that `forewarn serve` is running on this broker"


def report(events: Sequence[tuple[str, Mapping[str, object]]], config: Config) -> list[str | None]:
    """For each machine and its event's fields: None if a gateway took it, or else why not."""
    token = secrets.token_hex(8)
    problems: dict[str, str | None] = {f"{token}-{n}": _NO_ANSWER for n in range(len(events))}

    def read_receipts() -> bool:
        news = False
        for payload in sender.inbox.payloads:
            with suppress(msgspec.DecodeError, TypeError, ValueError):
                receipt = msgspec.json.decode(payload, type=Receipt)  # type: ignore[arg-type]
                if problems.get(receipt.ref):
                    problems[receipt.ref], news = receipt.problem, True
        sender.acknowledge()
        return news

    with BlockingClient(config.broker, [topics.subscription(config.topics.receipts)]) as sender:
        for ref, (machine, fields) in zip(list(problems), events, strict=True):
            topic = topics.fill(config.topics.events, machine=machine)
            sender.send(topic, msgspec.json.encode({**fields, "ref": ref}))
            read_receipts()
        while any(problems.values()):
            patience_s = _PATIENCE_S if _NO_ANSWER in problems.values() else _OTHER_GATEWAYS_S
            if not sender.wait(patience_s, until=read_receipts):
                break
    return list(problems.values())
