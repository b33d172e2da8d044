"""`[broker]`: where to connect, and how."""

import string
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from edge.config.section import Section, several
from edge.core import topics
from edge.core.broker_url import Address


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

    def check_sharing(self, filters: Iterable[str]) -> None:
        if not self.sticky and (shared := next(filter(topics.share_of, filters), None)):
            raise ValueError(
                f"{shared!r} is a shared subscription, which would scatter one machine's readings "
                "over several gateways; give each its own topics, or set broker.sticky = true if "
                "the broker always sends one machine's readings to the same subscriber"
            )

    @property
    def addresses(self) -> list[Address]:
        return [Address.parse(url) for url in several(self.url)]
