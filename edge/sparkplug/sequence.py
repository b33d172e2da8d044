"""Puts each node's messages in the order of their `seq`, and finds the gaps that are real."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

NodeKey = tuple[str, str]  # its group and its name

MAX_EARLY_BYTES = 16 << 20  # past this, a message that is early does not wait
_MAX_AHEAD = 127  # of 256. Any further ahead is taken to be behind
_STRAGGLES_MS = 60_000  # a stamp further back than this is of a clock that was reset


class NodeMessage(NamedTuple):
    topic: bytes
    content: bytes
    seq: int | None
    sent_ms: float
    arrived: float


class Turn(Enum):
    NEXT = auto()
    AFTER_GAP = auto()
    STRAGGLER = auto()  # later ones have been read


@dataclass(slots=True)
class _NodeSequence:
    seq: int
    sent_ms: float
    early: dict[int, NodeMessage] = field(default_factory=dict)  # by seq, in order of arrival


class Sequencer:
    """Its generators give the messages that can now be read, in the order to read them."""

    def __init__(self, wait_s: float, max_nodes: int) -> None:
        self._wait_s, self._max_nodes = wait_s, max_nodes
        self._nodes: dict[NodeKey, _NodeSequence] = {}
        self._waiting: dict[NodeKey, _NodeSequence] = {}  # those that have early messages
        self._early_bytes = 0

    @property
    def due_at(self) -> float:
        """When the first wait ends; infinite if there is none."""
        return min(map(_since, self._waiting.values()), default=math.inf) + self._wait_s

    def take_if_next(self, key: NodeKey, seq: int | None, sent_ms: float) -> bool:
        """The fast path of `add`, for the message that is expected while none is waiting."""
        node = self._nodes.get(key)
        if node is None:
            return seq is None
        if seq != (node.seq + 1) % 256 or node.early:
            return False
        node.seq, node.sent_ms = seq, sent_ms
        return True

    def add(self, key: NodeKey, message: NodeMessage) -> Iterator[tuple[NodeMessage, Turn]]:
        if message.seq is None or not (node := self._nodes.get(key)):
            yield from self.restart(key, message)
            return
        seq = message.seq % 256
        ahead, older_by = (seq - node.seq) % 256, node.sent_ms - message.sent_ms
        rival = node.early.get(seq)
        if rival and rival.content == message.content:
            return
        # The same seq again is the same message, or is from a node that does not count.
        if ahead == 1 or (ahead == 0 and (seq == 0 or older_by == 0)):
            node.seq, node.sent_ms = seq, message.sent_ms
            yield message, Turn.NEXT
            yield from self._following(key, node)
        elif ahead > _MAX_AHEAD and 0 < older_by < _STRAGGLES_MS:
            yield message, Turn.STRAGGLER
        elif 1 < ahead <= _MAX_AHEAD and not rival and self._early_bytes < MAX_EARLY_BYTES:
            self._hold(key, node, seq, message)
        elif node.early:
            yield from self._skip_gap(key, node)
            yield from self.add(key, message)
        else:
            node.seq, node.sent_ms = seq, message.sent_ms
            yield message, Turn.AFTER_GAP

    def restart(self, key: NodeKey, message: NodeMessage) -> Iterator[tuple[NodeMessage, Turn]]:
        """For a node's birth or death, or a message with no seq. The count goes on from it."""
        overtook: list[NodeMessage] = []
        if node := self._nodes.get(key):
            for seq, early in list(node.early.items()):
                if message.seq is not None and early.sent_ms >= message.sent_ms:
                    overtook.append(self._release(key, node, seq))
            while node.early:
                yield from self._skip_gap(key, node)
            del self._nodes[key]
        if message.seq is not None and len(self._nodes) < self._max_nodes:
            self._nodes[key] = _NodeSequence(message.seq % 256, message.sent_ms)
        yield message, Turn.NEXT
        for early in overtook:
            yield from self.add(key, early)

    def expire(self, now: float) -> Iterator[tuple[NodeMessage, Turn]]:
        """Gives up on what has been missing for the whole wait, or if our clock has gone back."""
        for key, node in list(self._waiting.items()):
            while (
                node.early and not _since(node) - self._wait_s < now < _since(node) + self._wait_s
            ):
                yield from self._skip_gap(key, node)

    def _skip_gap(self, key: NodeKey, node: _NodeSequence) -> Iterator[tuple[NodeMessage, Turn]]:
        node.seq = min(node.early, key=lambda seq: (seq - node.seq) % 256)
        message = self._release(key, node, node.seq)
        node.sent_ms = message.sent_ms
        yield message, Turn.AFTER_GAP
        yield from self._following(key, node)

    def _following(self, key: NodeKey, node: _NodeSequence) -> Iterator[tuple[NodeMessage, Turn]]:
        while (seq := (node.seq + 1) % 256) in node.early:
            message = self._release(key, node, seq)
            node.seq, node.sent_ms = seq, message.sent_ms
            yield message, Turn.NEXT

    def _hold(self, key: NodeKey, node: _NodeSequence, seq: int, message: NodeMessage) -> None:
        node.early[seq], self._waiting[key] = message, node
        self._early_bytes += len(message.content)

    def _release(self, key: NodeKey, node: _NodeSequence, seq: int) -> NodeMessage:
        message = node.early.pop(seq)
        self._early_bytes -= len(message.content)
        if not node.early:
            del self._waiting[key]
        return message


def _since(node: _NodeSequence) -> float:
    return next(iter(node.early.values())).arrived
