"""Presets: each TOML file here holds the keys of a `[[sources]]` table for one product."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def presets() -> dict[str, dict[str, Any]]:
    found = sorted(files(__name__).iterdir(), key=lambda file: file.name.removesuffix(".toml"))
    return {
        file.name.removesuffix(".toml"): tomllib.loads(file.read_text("utf-8"))
        for file in found
        if file.name.endswith(".toml")
    }
