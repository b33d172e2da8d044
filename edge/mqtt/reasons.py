"""Why a broker refused or dropped something, in its own words. Only MQTT 5 has these."""

from dataclasses import dataclass
from typing import Any

from paho.mqtt.reasoncodes import ReasonCode

UNSUPPORTED_PROTOCOL, KEEPALIVE_TIMEOUT, TAKEN_OVER, TOO_LARGE = 132, 141, 142, 149
RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED = 154, 155
BAD_LOGIN = 134, 135
REDIRECTS = 156, 157
# Not authorized, topic name invalid, too large, payload format invalid, retain, QoS.
ABOUT_A_MESSAGE = 135, 144, TOO_LARGE, 153, RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED
# Unspecified error, malformed packet, protocol error, implementation specific error.
VAGUE = 128, 129, 130, 131

_MAX_TEXT = 200


@dataclass(frozen=True, slots=True)
class BrokerReason:
    code: int
    text: str
    servers: tuple[str, ...] = ()  # to use instead

    @classmethod
    def of(cls, code: ReasonCode, properties: Any) -> BrokerReason:
        said = getattr(properties, "ReasonString", "")[:_MAX_TEXT]
        servers = getattr(properties, "ServerReference", "").split()
        return cls(code.value, f"{code}: {said!r}" if said else str(code), tuple(servers))

    def __str__(self) -> str:
        return self.text


def in_brackets(reason: BrokerReason | None) -> str:
    return f" ({reason})" if reason else ""
