"""What every table of the config shares."""

from typing import Annotated

import msgspec
from msgspec import Meta

Positive = Annotated[int, Meta(gt=0)]


def several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
