"""The rule that says when a machine is running, such as `speed > 100`."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.values import parse_number

_OPERATORS: dict[str, Callable[[Floats, float], Flags]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_TERM = re.compile(rf"\s*([^<>=!]+?)\s*({'|'.join(_OPERATORS)})\s*([^\s<>=!]+)\s*(and\b|or\b|$)")


@dataclass(frozen=True, slots=True)
class RunCondition:
    terms: tuple[tuple[str, str, float], ...]  # signal, operator, level
    any_will_do: bool

    @classmethod
    def parse(cls, text: str) -> RunCondition:
        terms, joints, at = [], set(), 0
        while found := _TERM.match(text, at):
            signal, sign, level, joint = found.groups()
            terms.append((signal.strip("\"'`"), sign, parse_number(level)))
            joints.add(joint)
            at = found.end()
        whole = "" in joints and len(joints) <= 2
        if not (whole and all(math.isfinite(level) for _, _, level in terms)):
            raise ValueError(
                f"running is {text!r}; compare a signal with a number, such as 'speed > 100', "
                "and join several with either `and` or `or`"
            )
        return cls(tuple(terms), "or" in joints)

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(signal for signal, _, _ in self.terms)

    def holds(self, values: Floats) -> tuple[Flags, Flags]:
        """Per row of `signals`: whether the machine runs, and whether the values can tell."""
        known = ~np.isnan(values.T)
        terms = zip(self.terms, values.T, strict=True)
        true = np.array([_OPERATORS[sign](column, level) for (_, sign, level), column in terms])
        decisive = np.asarray((known & (true == self.any_will_do)).any(axis=0))
        return decisive == self.any_will_do, decisive | known.all(axis=0)
