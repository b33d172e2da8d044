"""A maintenance system's words, as the config lists them: in any case, and with wildcards."""

import fnmatch
import re
from collections.abc import Iterable
from functools import cache

from edge.config.history import LISTED_KINDS, EventList
from edge.core.errors import UserError
from edge.core.events import REPORTS
from trainer.history.spelling.column_names import fold


class UnmappedError(UserError):
    """The config does not yet say what an event list's columns or words mean."""


def fits(text: str, words: Iterable[str]) -> bool:
    """In a word, `*` stands for any text and `?` for one character."""
    return any(_pattern(word).match(_plain(text)) for word in words)


class KindWords:
    def __init__(self, listed: EventList) -> None:
        own: dict[str, str] = {_plain(w): k for k in LISTED_KINDS for w in getattr(listed, k)}
        self._exact = {str(kind): str(kind) for kind in REPORTS} | own
        self._patterns = {word: kind for word, kind in own.items() if {*word} & {"*", "?"}}

    def kind_of(self, text: str) -> str | None:
        """A kind, `ignore`, or None. A whole word beats a pattern, and a pattern any that it is a
        case of, as `*no fault*` is of `*fault*`."""
        if (kind := self._exact.get(_plain(text))) or not text:
            return kind
        found = [word for word in self._patterns if fits(text, [word])]
        narrowest = [w for w in found if not any(fits(v, [w]) for v in found if v != w)] or found
        by_kind = {self._patterns[word]: word for word in narrowest}
        if len(by_kind) > 1:
            both = " and ".join(f"{word!r} ({kind})" for kind, word in by_kind.items())
            raise UserError(
                f"{text!r} fits both {both}; in the config, under [history.events], list that "
                "text itself, or a narrower pattern, under the kind that it means"
            )
        return next(iter(by_kind), None)


def _plain(text: str) -> str:
    return " ".join(fold(text).split()).rstrip(".")


@cache
def _pattern(word: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(_plain(word).replace("[", "[[]")))
