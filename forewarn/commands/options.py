"""The options that several commands share, and parsers for their text."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edge.core.errors import UserError

if TYPE_CHECKING:
    from edge.core.clock import Duration


def option(metavar: str, text: str, *flag: str, **limits: Any) -> Any:
    """The flag is the parameter's name, unless given. Give it also where `metavar` is that name,
    or typer would spell the flag in capitals."""
    return Option(*flag, metavar=metavar, help=text, **limits)


ConfigFile = Annotated[Path | None, option("TOML", "A config file.", "--config")]
BrokerUrl = Annotated[str | None, option("URL", "mqtt://, mqtts://, ws:// or wss://.", "--broker")]
Learn = Annotated[
    str | None, option("D", "How long to learn each machine's normal; 14d if unset.", "--learn")
]
RunningRule = Annotated[
    str | None, option("RULE", "When a machine runs: 'speed > 100'.", "--running")
]
Context = Annotated[str, option("A,B", "Operating conditions, such as load.", "--context")]
Horizon = Annotated[
    str | None, option("H", "With no model: what alerts are graded by; 24h if unset.", "--horizon")
]
Seed = Annotated[
    int, option("S", "The same seed, the same result.", "--seed", min=0, max=2**31 - 1)
]
LabelColumn = Annotated[
    str | None, option("COL", "Labels: independent rows, with no clock.", "--label-column")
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
