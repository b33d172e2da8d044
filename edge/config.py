"""The TOML config. It is read once, into frozen objects that check themselves."""

import difflib
import re
import socket
import tomllib
from dataclasses import replace
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta

from edge.clock import Duration
from edge.engine.alarm import Rule
from edge.errors import UserError
from edge.lives import MAX_MACHINES
from edge.model.manifest import Columns, Manifest
from edge.mqtt import topics
from edge.mqtt.address import Address

Probability = Annotated[float, Meta(gt=0, le=1)]
Positive = Annotated[int, Meta(gt=0)]


def _several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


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

    def __post_init__(self) -> None:
        if not self.addresses:
            raise ValueError("url is an empty list; name at least one broker")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is set without cert_file; set both")
        if self.password_file and not self.username:
            raise ValueError("password_file is set without username; set both")
        if (self.ca_file or self.cert_file) and not all(a.secure for a in self.addresses):
            raise ValueError("certificates are set, but a URL has no TLS; use mqtts:// or wss://")

    @property
    def addresses(self) -> list[Address]:
        return [Address.parse(url) for url in _several(self.url)]


class Topics(Section, frozen=True):
    readings: str | tuple[str, ...] = "sensors/{machine}"
    events: str = "forewarn/events/{machine}"
    receipts: str = "forewarn/receipts/{machine}"
    alerts: str = "forewarn/alerts/{machine}/{kind}"
    health: str = "forewarn/health/{machine}"
    scores: str = "forewarn/scores"
    gateway: str = "forewarn/gateways/{name}"
    rejects: str = "forewarn/rejects"

    def __post_init__(self) -> None:
        if not self.readings:
            raise ValueError("readings is empty; name at least one topic")
        for pattern in self.reading_patterns:
            topics.check_pattern("readings", pattern, ("machine",), wildcards=True)
        for key, fields in _TOPIC_FIELDS.items():
            topics.check_pattern(key, getattr(self, key), fields)
            ours = topics.subscription(getattr(self, key))
            for heard in (*self.reading_patterns, *([] if key == "events" else [self.events])):
                if topics.overlap(heard, ours):
                    raise ValueError(f"{key} ({ours}) overlaps {heard}, which is listened to")

    @property
    def reading_patterns(self) -> tuple[str, ...]:
        return _several(self.readings)


_TOPIC_FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("events", "receipts", "health"), ("machine",)),
    **dict.fromkeys(("scores", "rejects"), ()),
    "alerts": ("machine", "kind"),
    "gateway": ("name",),
}


class Alerts(Section, frozen=True):
    """Overrides of what the model chose in training."""

    raise_at: Probability | None = None
    clear_at: Probability | None = None
    raise_after: str | float | None = None
    clear_after: str | float | None = None

    def __post_init__(self) -> None:
        self._delays()

    def rule(self, manifest: Manifest) -> Rule:
        trained, wall = manifest.rule, manifest.pace.wall
        raise_at = self.raise_at or trained.raise_at
        clear_at = self.clear_at or trained.clear_at * raise_at / trained.raise_at
        if clear_at >= raise_at:
            raise UserError(
                f"alerts.clear_at is {clear_at:g}; set it below alerts.raise_at ({raise_at:g}) "
                "so that alerts cannot flap"
            )
        for key, delay in self._delays().items():
            if delay.amount and delay.wall != wall:
                remedy = "wall time; add s, m, h or d" if wall else "a counter; give a bare number"
                raise UserError(f"alerts.{key} is {delay}, but the model's clock is {remedy}")
        delays = {key: delay.amount for key, delay in self._delays().items()}
        return replace(trained, raise_at=raise_at, clear_at=clear_at, **delays)

    def _delays(self) -> dict[str, Duration]:
        given = {"raise_after": self.raise_after, "clear_after": self.clear_after}
        return {key: Duration.parse(text) for key, text in given.items() if text is not None}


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
    columns: Columns = Columns()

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


def load_config(path: Path | None, broker: str | None = None, **flags: object) -> Config:
    """The file, if there is one, under the flags that were given."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise UserError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    table |= {key: value for key, value in flags.items() if value is not None}
    if broker is not None and isinstance(table.setdefault("broker", {}), dict):
        table["broker"]["url"] = broker

    def to_path(_: type, value: Any) -> Path:
        # A path in the file is relative to the file; a flag is a Path already.
        if not isinstance(value, str | Path):
            raise TypeError("Expected a path")
        return path.parent / value if path and isinstance(value, str) else Path(value)

    try:
        return msgspec.convert(table, Config, dec_hook=to_path)
    except msgspec.ValidationError as error:
        raise UserError(f"{f'{path}: ' if path else ''}{_explain(str(error), table)}") from None


def _explain(error: str, table: Any) -> str:
    problem, _, where = error.partition(" - at `$.")
    keys = re.findall(r"[a-z_]+", where)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = type(getattr(Config(), keys[0]) if keys else Config()).__struct_fields__
        close = difflib.get_close_matches(unknown[1].lower(), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
        return f"unknown key {'.'.join([*keys, unknown[1]])}; {hint}"
    for key in keys:
        table = table[key]
    if isinstance(table, dict) or keys[-1:] == ["url"]:
        return f"{'.'.join(keys)}: {problem}" if keys else problem
    return f"{'.'.join(keys)} is {table!r}: {problem}"
