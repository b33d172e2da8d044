"""Options that several commands share, and turning their text into values."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge.core.errors import UserError

if TYPE_CHECKING:
    from edge.core.clock import Duration

ConfigFile = Annotated[Path | None, Option("--config", metavar="TOML", help="A config file.")]
BrokerUrl = Annotated[
    str | None, Option("--broker", metavar="URL", help="mqtt://, mqtts://, ws:// or wss://.")
]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="An ONNX file from `train`; or none, to learn as it goes.")
]
Learn = Annotated[
    str | None,
    Option("--learn", metavar="D", help="How long to learn each machine's normal; 14d if unset."),
]
RunningRule = Annotated[
    str | None, Option("--running", metavar="RULE", help="When a machine runs: 'speed > 100'.")
]
Context = Annotated[
    str, Option("--context", metavar="A,B", help="Operating conditions, such as load.")
]
Horizon = Annotated[
    str | None,
    Option(
        "--horizon", metavar="H", help="With no model: what alerts are graded by; 24h if unset."
    ),
]
Seed = Annotated[
    int, Option("--seed", metavar="S", min=0, max=2**31 - 1, help="The same seed, the same result.")
]
Speed = Annotated[
    str, Option("--speed", metavar="X|max", help="Times real time; on a counter, counts a second.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]


def duration(flag: str, text: str) -> "Duration":
    from edge.core.clock import Duration

    try:
        parsed = Duration.parse(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None
    if not parsed.amount:
        raise UserError(f"{flag} is {text}; it must be more than zero")
    return parsed


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def speed(text: str) -> float:
    try:
        factor = math.inf if text.lower() == "max" else float(text.lower().removesuffix("x"))
    except ValueError:
        factor = 0
    if not factor > 0:
        raise UserError(f"--speed is {text!r}; give a number above zero, or max")
    return factor
