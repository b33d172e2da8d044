"""Publishes events, and waits until a gateway has confirmed each."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from edge.config.config import Config
from edge.core import topics
from edge.core.events import Receipt
from edge.mqtt.blocking_client import BlockingClient

_RECEIPT_TIMEOUT_S = 5.0
_OTHER_GATEWAYS_S = 1.5  # a gateway that lacks the machine may answer before the one that has it
_NO_ANSWER = "no gateway confirmed it; check that `forewarn serve` is running on this broker"


def send_events(
    events: Sequence[tuple[str, Mapping[str, object]]], config: Config
) -> list[str | None]:
    """Takes (machine, fields) pairs. Returns None for each that was accepted, or else why not."""
    token = secrets.token_hex(8)
    problems: dict[str, str | None] = {f"{token}-{n}": _NO_ANSWER for n in range(len(events))}

    def read_receipts() -> bool:
        received = False
        for payload in client.inbox.payloads:
            with suppress(msgspec.DecodeError, TypeError, ValueError):
                receipt = msgspec.json.decode(payload, type=Receipt)  # type: ignore[arg-type]
                if problems.get(receipt.ref):
                    problems[receipt.ref], received = receipt.problem, True
        client.acknowledge()
        return received

    with BlockingClient(config.broker, [topics.subscription(config.topics.receipts)]) as client:
        for ref, (machine, fields) in zip(list(problems), events, strict=True):
            topic = topics.fill(config.topics.events, machine=machine)
            client.send(topic, msgspec.json.encode({**fields, "ref": ref}))
            read_receipts()
        while any(problems.values()):
            timeout_s = _RECEIPT_TIMEOUT_S if _NO_ANSWER in problems.values() else _OTHER_GATEWAYS_S
            if not client.wait(timeout_s, until=read_receipts):
                break
    return list(problems.values())
