"""Finds what names the machine and the signal: topic levels, keys, fields, or parts of a tag."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from edge.config.section import several
from edge.core.redaction import names_secret, redacted
from edge.core.values import parse_number
from edge.discovery import vocabulary as names
from edge.discovery.draft import Draft
from edge.discovery.sample import BARE, Sample, is_capture, may_be_signal

_SURE_SIGNAL, _LEAST_SIGNAL = 3.0, 1.0
_MOSTLY, _LEVELS_APART = 0.9, 4


class LabelColumns:
    """The columns that could name something, and how they depend on each other."""

    def __init__(self, sample: Sample, draft: Draft, value: str | None) -> None:
        self._sample, self._draft = sample, draft
        self._time = sample.columns.get(several(draft.keys.get("time") or "")[0])
        self.levels = sample.levels
        self.columns = {key: sample.columns[key] for key in self.levels}
        for key, column in sample.columns.items():
            values = [cell for cell in column if cell is not None]
            free = key not in draft.used and key not in draft.passed_over and key != value
            if not free or len(values) < _MOSTLY * len(column) or key in names.BOOKKEEPING:
                continue
            if not {type(cell) for cell in values} <= {str, int}:
                continue
            named = key in names.MACHINE or key in names.IDENTIFIER or key in names.PLACE
            named = named or bool(value and (key in names.SIGNAL or key in names.MAYBE_SIGNAL))
            secret = names_secret(key) and not (value and _names_signals(key, set(values)))
            secret = secret or (not named and redacted(str(values[0])) != str(values[0]))
            if is_capture(key) or (
                not secret and (named or key not in sample.numeric or self._numbers_devices(key))
            ):
                self.columns[key] = column
        self._telling = [
            key for key in self.levels if self.varies(key) or _is_telling(self.columns[key][0])
        ]

    def signal(self, value: str) -> str | None:
        """What names each value. None if `value` is better read as a signal of that name."""
        scores = {key: self._signal_score(key) for key in self.columns}
        best = max(scores, key=scores.__getitem__)
        usual = value in names.VALUE or value == BARE
        if not usual and (best in self.levels or not self.varies(best) or scores[best] < 2):
            return None
        if value != BARE and scores[best] < _LEAST_SIGNAL:
            return None
        if scores[best] < _SURE_SIGNAL or not usual:
            self._draft.doubt("signal", f"{self._shown(best)} is taken to name the signal")
        return best

    def split(self, tag: str) -> tuple[str, list[str]] | None:
        """Makes columns of a tag's parts, where those before the last look like machines."""
        tags = set(map(str, self.columns[tag]))
        for mark in "./:":
            parts = [text.split(mark) for text in tags]
            if len(sizes := set(map(len, parts))) > 1 or sizes == {1} or not all(map(all, parts)):
                continue
            owners = {tuple(part[:-1]) for part in parts}
            shared = len({part[-1] for part in parts}) < len(parts)
            if all(any(map(names.looks_like_id, owner)) for owner in owners) or (
                shared and not any(_is_quantity(owner) for owner in owners)
            ):
                keys = [f"{{part{n + 1}}}" for n in range(sizes.pop())]
                whole = [str(text).split(mark) for text in self.columns.pop(tag)]
                self.columns |= {key: [row[n] for row in whole] for n, key in enumerate(keys)}
                return mark.join(keys), keys
        return None

    def machine(self, signal: str | None) -> list[str]:
        """The columns that together tell machines apart."""
        given, doubt = [signal] if signal else [], self._draft.doubt
        scores = {key: self._machine_score(key, signal) for key in self.columns if key != signal}
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        chosen = ranked[:1]
        for key in ranked[1:]:
            if not self.varies(key, [*given, *chosen]):
                continue
            if not signal and self._has_own_signals(key) and self._recurs(key, chosen):
                self._draft.joins = True
                given.append(key)
            elif self._tells_apart(key, [*given, *chosen]):
                chosen.append(key)
            elif key not in names.STATE:
                doubt("machine", f"{key} changes too; if it tells devices apart, use that")
        for key in chosen[:]:
            rest = [other for other in chosen if other != key]
            if any(map(self._has_ids, rest)) and not self.varies(key, rest):
                chosen = rest
        chosen.sort(key=list(self.columns).index)
        if len(chosen) > 1:
            doubt("machine", "no one name tells them apart, so it is made of several")
        elif chosen and not self._is_sure(chosen[0], [key for key in ranked if key not in chosen]):
            doubt("machine", f"{self._shown(chosen[0])} is taken to name the machine")
        return chosen

    def varies(self, key: str, given: Sequence[str] = ()) -> bool:
        """Whether it differs between rows that agree in the given columns."""
        return any(
            len({self.columns[key][n] for n in rows} - {None}) > 1 for rows in self._by(given)
        )

    def _by(self, given: Sequence[str]) -> list[list[int]]:
        groups = defaultdict(list)
        for n in range(len(self._sample.rows)):
            groups[tuple(self.columns[key][n] for key in given)].append(n)
        return list(groups.values())

    def _numbers_devices(self, key: str) -> bool:
        """Whether a few whole numbers keep coming round: at each stamp, or each with signals at
        its own level."""
        column = self._sample.columns[key]
        if not 1 < len(set(column)) <= len(column) / 3 or _is_quantity(key):
            return False
        groups = self._by(self.levels)
        pairs = [pair for rows in groups for pair in pairwise(rows)]
        if 3 * sum(column[a] != column[b] for a, b in pairs) <= len(pairs):
            return False
        if self._time and None not in self._time:
            stamps = [
                (group, str(self._time[n]), n) for group, rows in enumerate(groups) for n in rows
            ]
            moments = {(group, at) for group, at, _ in stamps}
            apart = {(group, at, column[n]) for group, at, n in stamps}
            if len(apart) == len(column) > 0.9 * len(moments) * len(set(column)):
                return True
        ordered = (sorted(rows, key=lambda n: str(column[n])) for rows in groups)
        own = [(a, b) for rows in ordered for a, b in pairwise(rows) if column[a] == column[b]]
        for other in set(self._sample.numeric) - {key} - self._draft.used if own else ():
            values = np.array(list(map(parse_number, self._sample.columns[other])))
            within, across = (
                np.nan_to_num(abs(np.diff(values[np.array(p)]))).mean() for p in (own, pairs)
            )
            if 0 < _LEVELS_APART * within < across:
                return True
        return False

    def _signal_score(self, key: str) -> float:
        values = set(self.columns[key])
        score = 3 * sum(map(_is_quantity, values)) / len(values) + 1.5 * (len(values) > 1)
        score -= (2.5 if is_capture(key) else 0.5) * self._has_ids(key)
        if key in self.levels:
            return score + 1.5 * (key in self._telling[-1:])
        if is_capture(key):
            return score + 4 * (key in self._sample.each[-1:])
        if self.varies(key, self.levels):
            score += 2.5 if self._sample.each and key[0] != "^" else 1
        if key in names.MACHINE or key in names.PLACE or key in names.STATE or self._is_unique(key):
            score -= 2.5
        return (
            score
            - key.count("^")
            + (4 if key in names.SIGNAL else 1.75 * (key in names.MAYBE_SIGNAL))
        )

    def _machine_score(self, key: str, signal: str | None) -> float:
        ids, varies = self._has_ids(key), self.varies(key, [signal] if signal else [])
        if is_capture(key):
            place = list(self.columns).index(key)
            if key in self.levels and key not in self._telling:
                return -1 + place / 1000
            # Topics that each have their own signals are parts of the machine named before them.
            part = not ids and self.varies(key) and (not varies or self._has_own_signals(key))
            part = part and key not in self._telling[:1] and place > 1
            return 1 + place / 1000 + 2 * ids + (-0.5 if part else 2.5 * varies)
        if key in names.MACHINE:
            return 5 + 2 * varies + 0.1 * ("name" in key.lower())
        if key in names.PLACE:
            return 0.5 + 2 * varies
        if varies and self._tells_apart(key, [*self.levels, *([signal] if signal else [])]):
            return 3.5 + 2 * ids + (key in names.IDENTIFIER)
        steady = not self.varies(key, self.levels)
        return 0.9 + 2 * ids + varies if key in names.IDENTIFIER and steady else -2

    def _tells_apart(self, key: str, given: Sequence[str]) -> bool:
        """Whether rows that differ in it are of different devices, and not one that changed."""
        if is_capture(key) or key in names.MACHINE:
            return True
        column, groups = self.columns[key], self._by(given)
        if key in names.STATE or self._is_unique(key):
            return False
        if key in names.IDENTIFIER or key in names.PLACE:
            return self.varies(key, given)
        # Devices take turns, and a state lasts.
        turns = [column[a] != column[b] for rows in groups for a, b in pairwise(rows)]
        if time := self._time:
            moments = [{(time[n], column[n]) for n in rows} for rows in groups]
            if any(len(seen) > 1.5 * len({str(at) for at, _ in seen}) for seen in moments):
                return True
        return 2 * sum(turns) > len(turns) > 2

    def _is_sure(self, key: str, others: list[str]) -> bool:
        if key in names.MACHINE and not is_capture(key):
            return True
        if key not in self.levels:
            return key in names.IDENTIFIER and self._has_ids(key) and self.varies(key)
        if self.varies(key):
            return self._has_ids(key) or not self._has_own_signals(key)
        return self._has_ids(key) and not any(self._has_ids(other) for other in others)

    def _has_own_signals(self, key: str) -> bool:
        """Whether rows that differ in it have mostly different signals."""
        rows, numeric = self._sample.rows, set(self._sample.numeric) - self._draft.used
        numeric = {name for name in numeric if may_be_signal(name) and name not in names.LINK}
        numeric -= set(self._draft.passed_over)
        sets = [numeric & set().union(*(rows[n] for n in group)) for group in self._by([key])[:50]]
        pairs = list(combinations(sets, 2))
        return bool(pairs) and all(a | b and 3 * len(a & b) < len(a | b) for a, b in pairs)

    def _recurs(self, key: str, machine: list[str]) -> bool:
        """Whether it names parts that machines have, rather than machines."""
        shared = len(self._by([key, *machine])) > len(self._by([key]))
        return shared or not self._has_ids(key)

    def _is_unique(self, key: str) -> bool:
        """As a message's id is, though all of its items have it."""
        column = self.columns[key]
        sent = set(zip(self._sample.message, column, strict=True)) if key[0] == "^" else column
        return len(set(column)) == len(sent) > 3

    def _has_ids(self, key: str) -> bool:
        values = set(self.columns[key])
        return 2 * sum(map(names.looks_like_id, values)) > len(values)

    def _shown(self, key: str) -> str:
        what = re.sub(r"\{level(\d+)\}", r"level \1 of the topic", key)
        what = {"{key": "an object's key", "{par": "a part of the tag"}.get(what[:4], what)
        return f"{what} ({self.columns[key][0]!s:.40})"


def _is_quantity(value: object) -> bool:
    return bool(names.QUANTITY.search(str(value)))


def _names_signals(key: str, values: set[Any]) -> bool:
    """`key` is a secret's name, but also what an envelope calls its signal."""
    words = all(re.fullmatch(r"\D{1,20}|.{1,5}", str(value)) for value in values)
    return key.lower() == "key" and ((words and len(values) > 1) or all(map(_is_quantity, values)))


def _is_telling(level: str) -> bool:
    return level.replace(".", "") not in names.FILLER and redacted(level) == level
