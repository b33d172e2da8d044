"""The options that several commands share, and parsers for their text."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edge.core.errors import UserError

if TYPE_CHECKING:
    from edge.core.clock import Duration


def option(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return Option(flag, metavar=metavar, help=text, **limits)


ConfigFile = Annotated[Path | None, option("--config", "TOML", "A config file.")]
BrokerUrl = Annotated[str | None, option("--broker", "URL", "mqtt://, mqtts://, ws:// or wss://.")]
Learn = Annotated[
    str | None, option("--learn", "D", "How long to learn each machine's normal; 14d if unset.")
]
RunningRule = Annotated[
    str | None, option("--running", "RULE", "When a machine runs: 'speed > 100'.")
]
Context = Annotated[str, option("--context", "A,B", "Operating conditions, such as load.")]
Horizon = Annotated[
    str | None, option("--horizon", "H", "With no model: what alerts are graded by; 24h if unset.")
]
Seed = Annotated[
    int, option("--seed", "S", "The same seed, the same result.", min=0, max=2**31 - 1)
]
LabelColumn = Annotated[
    str | None, option("--label-column", "COL", "Labels: independent rows, with no clock.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]


def parse_duration(flag: str, text: str) -> "Duration":
    from edge.core.clock import Duration

    try:
        parsed = Duration.parse(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None
    if not parsed.amount:
        raise UserError(f"{flag} is {text}; it must be more than zero")
    return parsed


def parse_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())
