"""Parses JSON as devices really write it, within stated limits."""

import re
from codecs import BOM_UTF8
from typing import Any

import msgspec

from edge.decode.rejects import Cause, Refused

MAX_DEPTH = 32

# A string, to step over it, or else one of the ways that firmware spells "not a number".
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity)\b', re.I | re.DOTALL)
# With this hook 1e999 is infinite, and costs one value; without it, the whole message.
_decode = msgspec.json.Decoder(float_hook=float).decode


def parse_document(payload: bytes) -> list[Any]:
    """The items of an array, or the one item that the payload is."""
    text = _NOT_FINITE.sub(lambda match: match[1] or b"null", payload.removeprefix(BOM_UTF8))
    try:
        document = _decode(text)
        too_deep = _depth(document) > MAX_DEPTH
    except RecursionError:
        too_deep = True
    except (msgspec.DecodeError, ValueError) as error:
        raise Refused(Cause.NOT_JSON, str(error)) from None
    if too_deep:
        raise Refused(Cause.TOO_DEEP, f"nested more than {MAX_DEPTH} deep")
    return document if isinstance(document, list) and document else [document]


def _depth(document: Any) -> int:
    depth, level = 0, [document]
    while level := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = [item for node in level for item in (node.values() if type(node) is dict else node)]
    return depth
