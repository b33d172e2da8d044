"""`[broker]` and `[topics]`: where to connect and how, and where to subscribe and publish."""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from edge.config.quotas import QUOTAS, Quotas
from edge.config.section import Section, several
from edge.core import topics
from edge.core.redaction import HIDDEN

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_HOST = re.compile(r"[\w.-]+|[0-9a-f:.]+(%[\w.-]+)?")
_TOPIC_FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("events", "receipts", "health"), ("machine",)),
    **dict.fromkeys(("scores", "rejects"), ()),
    "alerts": ("machine", "kind"),
    "gateway": ("name",),
}


@dataclass(frozen=True, slots=True)
class Address:
    """A broker's URL."""

    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str, default_port: int | None = None) -> Address:
        if "@" in url:
            # The URL is not repeated here, since it may hold a password.
            raise ValueError(
                "a broker URL cannot hold a login; set broker.username, and the password in "
                "broker.password_file or FOREWARN_PASSWORD"
            )
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").encode("idna").decode()
            port = parts.port or default_port or _PORTS[parts.scheme]
            address = cls(parts.scheme, host, port, parts.path)
        except KeyError, ValueError:
            address = None
        if not (address and _HOST.fullmatch(address.host) and address.scheme in _PORTS):
            # What follows the host may be a password, whose @ was forgotten or escaped.
            shown = re.sub(r"^((?:\w+:/+)?+[\w.-]*+).+", rf"\1{HIDDEN}", url, flags=re.DOTALL)
            raise ValueError(
                f"{shown!r} is not a broker URL; write mqtt://HOST:PORT, or mqtts://, ws:// or wss://"
            )
        return address

    @property
    def secure(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def websocket(self) -> bool:
        return self.scheme in ("ws", "wss")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


class Broker(Section, frozen=True):
    url: str | tuple[str, ...] = "mqtt://127.0.0.1:1883"
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = None
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    keepalive_s: Annotated[int, Meta(ge=1, le=65_535)] = 30
    session_expiry_s: Annotated[int, Meta(ge=0, lt=2**32)] = 7 * 86_400
    escape: str = ""  # more characters to percent-encode in topics, for a broker that forbids them
    sticky: bool = False  # under `$share`, the broker keeps each machine on one gateway
    quotas: Literal["auto", "aws", "azure", "none"] = "auto"  # "auto" goes by the host's name
    alpn: Annotated[str, Meta(pattern=r"^[!-~]{1,255}$")] | None = None
    # What an MQTT 5 broker announces, for one that does not.
    max_packet_bytes: Annotated[int, Meta(ge=128, le=1 << 28)] = 1 << 28
    max_qos: Literal[0, 1] = 1
    retain: bool = True

    def __post_init__(self) -> None:
        if not self.addresses:
            raise ValueError("url is an empty list; name at least one broker")
        if not set(self.escape) <= set(f" {string.punctuation}") - set("/%"):
            raise ValueError(
                f"escape is {self.escape!r}; use spaces and ASCII punctuation, but not / or %"
            )
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is set without cert_file; set both")
        if self.password_file and not self.username:
            raise ValueError("password_file is set without username; set both")
        if (self.ca_file or self.cert_file) and not all(a.secure for a in self.addresses):
            raise ValueError("certificates are set, but a URL has no TLS; use mqtts:// or wss://")
        if self.alpn and not all(address.secure for address in self.addresses):
            raise ValueError("alpn is set, but a URL has no TLS; use mqtts:// or wss://")

    def check_sharing(self, filters: Iterable[str]) -> None:
        if not self.sticky and (shared := next(filter(topics.share_of, filters), None)):
            raise ValueError(
                f"{shared!r} is a shared subscription, which would scatter one machine's readings "
                "over several gateways; give each its own topics, or set broker.sticky = true if "
                "the broker always sends one machine's readings to the same subscriber"
            )

    def check_quotas(self, filters: Sequence[str], published: Sequence[str]) -> None:
        if not (quotas := self.cloud_quotas):
            return
        if len(filters) > quotas.subscriptions:
            raise ValueError(
                f"there are {len(filters)} topic filters, and the broker allows "
                f"{quotas.subscriptions}; join some with + or #"
            )
        for pattern in (*map(topics.unshared, filters), *published):
            if pattern.count("/") >= quotas.topic_levels:
                raise ValueError(
                    f"{pattern!r} has more than the {quotas.topic_levels} levels that the broker "
                    "allows; use fewer"
                )

    @property
    def escapes(self) -> dict[int, str]:
        """For `str.translate`."""
        return {ord(character): f"%{ord(character):02X}" for character in self.escape}

    @property
    def cloud_quotas(self) -> Quotas | None:
        if self.quotas != "auto":
            return QUOTAS.get(self.quotas)
        host = self.addresses[0].host
        return next((quotas for quotas in QUOTAS.values() if quotas.hosts.fullmatch(host)), None)

    @property
    def alpn_protocol(self) -> str | None:
        """AWS tells MQTT from HTTPS on port 443 by this."""
        first = self.addresses[0]
        if self.cloud_quotas is QUOTAS["aws"] and (first.scheme, first.port) == ("mqtts", 443):
            return self.alpn or ("x-amzn-mqtt-ca" if self.cert_file else "mqtt")
        return self.alpn

    @property
    def addresses(self) -> list[Address]:
        return [Address.parse(url) for url in several(self.url)]


class Topics(Section, frozen=True):
    readings: str | tuple[str, ...] = "sensors/{machine}"
    events: str = "forewarn/events/{machine}"
    receipts: str = "forewarn/receipts/{machine}"
    alerts: str = "forewarn/alerts/{machine}/{kind}"
    health: str = "forewarn/health/{machine}"
    scores: str = "forewarn/scores"
    gateway: str = "forewarn/gateways/{name}"
    rejects: str = "forewarn/rejects"
    probes: str = "forewarn/probes/{session}"  # empty for none

    def __post_init__(self) -> None:
        for pattern in self.reading_patterns:
            topics.check_pattern("readings", pattern, ("machine",), wildcards=True)
        if self.probes:
            topics.check_pattern("probes", self.probes, ("session",))
        for key, fields in _TOPIC_FIELDS.items():
            topics.check_pattern(key, getattr(self, key), fields)
            ours = topics.subscription(getattr(self, key))
            for heard in (*self.reading_patterns, *([] if key == "events" else [self.events])):
                if topics.overlap(heard, ours):
                    raise ValueError(f"{key} ({ours}) overlaps {heard}, which is listened to")

    @property
    def reading_patterns(self) -> tuple[str, ...]:
        return tuple(map(topics.unshared, several(self.readings)))

    @property
    def own_patterns(self) -> list[str]:
        return [pattern for key in (*_TOPIC_FIELDS, "probes") if (pattern := getattr(self, key))]

    def is_own(self, topic: str) -> bool:
        return any(topics.overlap(pattern, topic) for pattern in self.own_patterns)

    def own_within(self, heard: str) -> str | None:
        """The key of one of the gateway's own topics that this filter also matches, if any."""
        ours = {key: topics.subscription(getattr(self, key)) for key in _TOPIC_FIELDS}
        return next((key for key in ours if topics.overlap(heard, ours[key])), None)
