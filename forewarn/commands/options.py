"""The options that several commands share, and parsers for their text."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperOption

from edge.core.errors import UserError

if TYPE_CHECKING:
    from edge.core.clock import Duration


class StrictCommand(TyperCommand):
    """Refuses a second value for a flag that takes one, where typer would keep only the last.
    A flag that is declared as a list joins its values instead."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        probe = copy(self)
        probe.params = list(map(copy, self.params))
        options = [param for param in probe.params if isinstance(param, TyperOption)]
        single = [option for option in options if not (option.multiple or option.is_flag)]
        for flag in single:
            flag.multiple = True
        given = probe.make_parser(ctx).parse_args(list(args))[0]
        for flag in single:
            # The values are not shown, as one may be a URL with a password.
            if len(set(given.get(flag.name or "", ()))) > 1:
                raise UserError(f"{flag.opts[0]} is given more than once, but takes one value")
        return super().parse_args(ctx, args)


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
Context = Annotated[
    list[str] | None, option("A,B", "Operating conditions, such as load.", "--context")
]
Horizon = Annotated[
    str | None, option("H", "With no model: what alerts are graded by; 24h if unset.", "--horizon")
]
Seed = Annotated[
    int, option("S", "The same seed, the same result.", "--seed", min=0, max=2**31 - 1)
]
LabelColumn = Annotated[
    str | None, option("COL", "Labels: independent rows, with no clock.", "--label-column")
]
Force = Annotated[bool, Option("--force", help="Replace files that this command did not write.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]


def parse_duration(flag: str, text: str) -> Duration:
    from edge.core.clock import Duration

    try:
        parsed = Duration.parse(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None
    if not parsed.amount:
        raise UserError(f"{flag} is {text}; it must be more than zero")
    return parsed


def parse_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """The names between commas, of every time that a flag was given."""
    text = given if isinstance(given, str) else ",".join(given or ())
    return tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
