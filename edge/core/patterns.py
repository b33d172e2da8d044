"""Patterns for topics and tags, and paths into JSON. History files use the tag patterns too.

A mistake raises ValueError, whose text follows "<key> is <value>; ".
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

MAX_NAME_CHARS = 256  # of a signal; a machine id has the same limit
MAX_MATCHED_CHARS = 4 * MAX_NAME_CHARS  # of a topic or a tag

_CAPTURE = re.compile(r"\{([A-Za-z_]\w*)(\.\.\.)?\}", re.ASCII)
_STEP = re.compile(r'"([^"]*)"|([^."]+)')
_PATH = re.compile(rf"(?:{_STEP.pattern})(?:\.(?:{_STEP.pattern}))*")


@dataclass(frozen=True, slots=True)
class Pattern:
    regex: re.Pattern[str]
    subscription: str = ""

    @classmethod
    def of_topic(cls, text: str) -> Self:
        """`{name}` and `+` stay within a level. `{name...}` and `#` span several."""
        regex, levels, is_open = "", [], False
        for level in text.split("/"):
            if "#" in level and level != "#":
                raise ValueError("# must be a whole level")
            regex += "(?:/[^/]*)*?" if level == "#" else "/" + _level_regex(level)
            spans = level == "#" or "...}" in level
            if not is_open:
                levels.append("#" if spans else "+" if re.search("[{+]", level) else level)
            is_open |= spans
        if text.split("/").count("#") + text.count("...}") > 2:
            raise ValueError("use at most two of # and {name...}")
        return cls(_compile(regex), "/".join(levels))

    @classmethod
    def of_tag(cls, text: str) -> Self:
        """For history files and live sources alike. `*` matches anything, and captures nothing.

        `{name}` takes as little as it can, and `{name...}` as much. So does `{signal}` as the
        last capture, so that a `*` after it does not cut the signal's name short.
        """
        parts = _CAPTURE.split(text)
        literals = [re.escape(literal).replace(r"\*", ".*?") for literal in parts[::3]]
        regex, names = literals[0], parts[1::3]
        for name, dots, literal in zip(names, parts[2::3], literals[1:], strict=True):
            greedy = dots or name == names[-1] == "signal"
            regex += f"(?P<{name}>{'.+' if greedy else '.+?'}){literal}"
        return cls(_compile("/" + regex))

    @property
    def names(self) -> set[str]:
        return set(self.regex.groupindex)

    def match(self, text: object) -> dict[str, str] | None:
        fits = isinstance(text, str) and len(text) <= MAX_MATCHED_CHARS
        match = self.regex.fullmatch(f"/{text}") if fits else None
        return match.groupdict() if match else None


@dataclass(frozen=True, slots=True)
class Each:
    """A step through every item of an array, or every member of an object."""

    capture: str | None  # the name that the member's key goes by


@dataclass(frozen=True, slots=True)
class Path:
    """Where a value is in a JSON document, such as `data.0` or `^timestamp`."""

    up: int  # how many enclosing items to step out of first
    steps: tuple[str | Each, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        rest = text.lstrip("^")
        if rest != "." and not _PATH.fullmatch(rest):
            raise ValueError('write keys joined by dots, with "quotes" round a key that has a dot')
        steps: list[str | Each] = []
        for quoted, bare in _STEP.findall(rest):
            if capture := _CAPTURE.fullmatch(bare):
                steps.append(Each(capture[1]))
            elif re.search(r"[{}\[\]]|^\$$", bare):
                raise ValueError(f"{bare!r} is no key; write a.b, a.0 or a.*, or put it in quotes")
            else:
                steps.append(Each(None) if bare == "*" else bare or quoted)
        return cls(len(text) - len(rest), tuple(steps))

    @property
    def loops(self) -> list[Each]:
        return [step for step in self.steps if isinstance(step, Each)]


@dataclass(frozen=True, slots=True)
class Template:
    """Text made of captures, such as `{line}-{unit}`."""

    names: tuple[str, ...]
    form: str

    @classmethod
    def parse(cls, text: str) -> Self:
        _check_braces(text)
        # A capture is cut where it is too long for any name, so that it costs little to repeat.
        form = _CAPTURE.sub(f"{{!s:.{MAX_MATCHED_CHARS}}}", text)
        return cls(tuple(name for name, _ in _CAPTURE.findall(text)), form)

    def fill(self, captures: Sequence[str | None]) -> str | None:
        return None if None in captures else self.form.format(*captures)


def parse_field(text: str) -> Path | Template:
    return Template.parse(text) if "{" in text and '"' not in text else Path.parse(text)


def _level_regex(level: str) -> str:
    _check_braces(level)
    regex, parts = "", _CAPTURE.split(level)
    for literal, name, spans in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        regex += f"{re.escape(literal)}(?P<{name}>{'.' if spans else '[^/]'}+?)"
    return (regex + re.escape(parts[-1])).replace(r"\+", "[^/]*")


def _compile(regex: str) -> re.Pattern[str]:
    try:
        return re.compile(regex, re.DOTALL)
    except re.error:
        raise ValueError("give each capture its own name") from None


def _check_braces(text: str) -> None:
    if re.search("[{}]", _CAPTURE.sub("", text)):
        raise ValueError("write a capture as one word in braces, such as {machine}")
