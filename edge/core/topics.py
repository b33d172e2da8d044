"""Topic patterns, and machine ids inside topics."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest
from urllib.parse import quote, unquote

MAX_ID_CHARS = 256

# What would change a topic's shape, and what makes a broker drop the connection.
_NONCHARACTERS = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
_FORBIDDEN = f"\x00-\x1f\x7f-\x9f\ufdd0-\ufdef{_NONCHARACTERS}"
_UNSAFE = re.compile(f"[/+#%{_FORBIDDEN}]")
_FIELD = re.compile(r"\{(\w+)\}")
_parts = lru_cache(_FIELD.split)  # text, a field's name, text, and so on
# The standard's shared subscription, and an older form that some brokers also take.
_SHARE = re.compile(rf"\$share/[^/+#{{}}{_FORBIDDEN}]+/|\$queue/")


def escape(text: str) -> str:
    """Any text as one topic level."""
    return _UNSAFE.sub(lambda match: quote(match[0], safe=""), text)


def fill(pattern: str, **fields: str) -> str:
    parts = _parts(pattern).copy()
    parts[1::2] = [escape(fields[name]) for name in parts[1::2]]
    return "".join(parts)


def subscription(pattern: str) -> str:
    return _FIELD.sub("+", pattern)


def share_of(pattern: str) -> str:
    """The prefix that makes it a shared subscription, if any. Messages come without it."""
    return match[0] if (match := _SHARE.match(pattern)) else ""


def unshared(pattern: str) -> str:
    return pattern.removeprefix(share_of(pattern))


def machine_in(pattern: str, topic: str) -> str | None:
    """The id that the topic holds, if it fits the pattern."""
    levels, wanted = topic.split("/"), pattern.split("/")
    if not overlap(pattern, topic):
        return None
    return unquote(levels[wanted.index("{machine}")], errors="strict")


def overlap(pattern: str, other: str) -> bool:
    """Whether some topic fits both. `other` may be a topic."""
    ours, theirs = subscription(pattern).split("/"), other.split("/")
    if ours[-1] == "#":
        ours, theirs = ours[:-1], theirs[: len(ours) - 1]
    return len(ours) == len(theirs) and all(
        "+" in (one, two) or one == two for one, two in zip(ours, theirs, strict=True)
    )


def fewest(filters: Iterable[str]) -> list[str]:
    """Less those that another takes in, since a broker may send a message once for each."""
    kept = list(dict.fromkeys(filters))
    return [one for one in kept if not any(_covers(other, one) for other in kept if other != one)]


def _covers(wide: str, narrow: str) -> bool:
    if share_of(wide) != share_of(narrow):
        return False
    for outer, inner in zip_longest(wide.split("/"), narrow.split("/")):
        if outer == "#" or inner in ("#", None) or outer not in ("+", inner):
            return outer == "#"
    return True


def can_publish(topic: str) -> bool:
    return not re.search(f"[+#{_FORBIDDEN}]", topic)


def check_pattern(key: str, pattern: str, fields: tuple[str, ...], wildcards: bool = False) -> None:
    levels = pattern.split("/")
    needed = [f"{{{field}}}" for field in fields]
    if any(levels.count(field) != 1 for field in needed):
        raise ValueError(f"{key} is {pattern!r}; it needs {' and '.join(needed)}, as whole levels")
    if levels[0] in ("$share", "$queue"):
        raise ValueError(
            f"{key} is {pattern!r}; only readings can come by a shared subscription, which is "
            "written $share/GROUP/TOPIC"
        )
    for place, level in enumerate(levels, 1):
        wildcard = wildcards and (level == "+" or (level == "#" and place == len(levels)))
        plain = not re.search(f"[+#{{}}{_FORBIDDEN}]", level)
        if not pattern or not (plain or wildcard or level in needed):
            raise ValueError(f"{key} is {pattern!r}; {level!r} cannot be a level of it")
