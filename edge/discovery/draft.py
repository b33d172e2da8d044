"""A source that is being drafted: its keys, which of them are unsure, and what it leaves out."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    keys: dict[str, Any] = field(default_factory=dict)
    unsure: dict[str, str] = field(default_factory=dict)  # why, by the key to check
    passed_over: dict[str, str] = field(default_factory=dict)  # why, by field
    used: set[str] = field(default_factory=set)  # the columns that have a role
    joins: bool = False  # a machine's reading comes in several messages

    def take(self, key: str, column: str, doubt: str | None = None) -> None:
        self.keys[key] = column
        self.used.add(column)
        if doubt:
            self.doubt(key, doubt)

    def doubt(self, key: str, why: str) -> None:
        if why not in (before := self.unsure.get(key, "")):
            self.unsure[key] = f"{before}; {why}".removeprefix("; ")
