"""Finds poison messages: those that crash the decoder, and would do so each time they came back."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator

Decode = Callable[[slice], object]  # decodes these messages, with no other effect

_LONGEST_DECODE_S = 20


class DecoderCrash(Exception):
    pass


def guarded[T](decoded: Iterable[T]) -> Iterator[T]:
    """Decoding is lazy. This tells its exceptions from those of whatever takes its results."""
    try:
        yield from decoded
    except Exception as error:
        raise DecoderCrash from error


def find_poison(start: int, stop: int, survives: Callable[[slice], bool]) -> list[int]:
    """The places of the messages that fail alone."""
    if start == stop or survives(slice(start, stop)):
        return []
    if (middle := (start + stop) // 2) == start:
        return [start]
    return find_poison(start, middle, survives) + find_poison(middle, stop, survives)


def returns(decode: Decode, part: slice) -> bool:
    try:
        decode(part)
    except Exception:
        return False
    return True


def returns_in_child(decode: Decode, part: slice) -> bool:
    """For what no exception shows: a hang, a segmentation fault, or a kill for want of memory."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.alarm(_LONGEST_DECODE_S)
        decode(part)
        os._exit(0)
    finally:
        os._exit(1)
