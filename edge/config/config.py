"""The whole config, with its smaller tables."""

import socket
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta

from edge.config.alerts import Alerts
from edge.config.broker import Broker
from edge.config.history import HistoryConfig
from edge.config.section import Positive, Section
from edge.config.topics import Topics
from edge.lives import MAX_MACHINES
from edge.mqtt import topics


class Health(Section, frozen=True):
    every_s: Annotated[float, Meta(ge=0)] = 5.0
    per_second: Annotated[int, Meta(ge=0)] = 200


class Recording(Section, frozen=True):
    max_size_mb: Annotated[int, Meta(ge=100)] = 2000
    max_age_days: Annotated[float, Meta(gt=0)] = 400.0


class Limits(Section, frozen=True):
    payload_bytes: Positive = 1 << 20
    machines: Annotated[int, Meta(gt=0, le=MAX_MACHINES)] = 200_000
    signals: Positive = 1000


class Config(Section, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=topics.MAX_ID_CHARS)] = msgspec.field(
        default_factory=socket.gethostname
    )
    model: Path | None = None
    state: Path | None = None
    listen: str = "127.0.0.1:9788"
    scores: bool = False
    timezone: str = "UTC"
    broker: Broker = Broker()
    topics: Topics = Topics()
    alerts: Alerts = Alerts()
    health: Health = Health()
    recording: Recording = Recording()
    limits: Limits = Limits()
    history: HistoryConfig = msgspec.field(default_factory=HistoryConfig)

    def __post_init__(self) -> None:
        _ = self.zone, self.listen_address

    @property
    def zone(self) -> tzinfo:
        try:
            return UTC if self.timezone == "UTC" else ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"timezone is {self.timezone!r}; use a name such as Europe/Berlin"
            ) from None

    @property
    def listen_address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65_536):
            raise ValueError(f"listen is {self.listen!r}; write HOST:PORT, such as 127.0.0.1:9788")
        return host.strip("[]"), int(port)
