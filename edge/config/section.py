"""What every table of the config shares."""

from datetime import UTC, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta

Positive = Annotated[int, Meta(gt=0)]


def several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"timezone is {name!r}; use a name such as Europe/Berlin") from None


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
