"""Answers the page's requests: its files, and the two documents that it keeps asking for."""

import threading
import time
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import msgspec

from edge.gateway.fleet_snapshot import FleetSnapshot
from edge.gateway.loop import Gateway
from edge.web.fleet_view import fleet_document
from edge.web.machine_view import machine_document
from edge.web.names import Names
from edge.web.query import parse_query
from edge.web.time_series import Trace

_REST = 20  # a glance is used again for this many times as long as it took
_LONGEST_REST_S = 2.0
_TRACES = 16
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


class Page:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._names = gateway, Names()
        self._files = {
            f"/{file.name}": (file.read_bytes(), kind)
            for file in (files("edge.web") / "static").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        self._files["/"] = self._files.pop("/index.html")
        self._glance: FleetSnapshot | None = None
        self._stale_at = 0.0
        self._trace = lru_cache(_TRACES)(
            lambda machine, clock_epoch, span: Trace(machine, clock_epoch)
        )
        # One request at a time, so that a crowd of readers slows itself and not the scoring.
        self._turn = threading.Lock()

    def answer(self, path: str, query_text: str, problem: str | None) -> tuple[bytes, str] | None:
        """A body and its type, if the path is one of ours."""
        if path not in ("/api/fleet", "/api/machine"):
            return self._files.get(path)
        query = parse_query(query_text)
        with self._turn:
            if path == "/api/fleet":
                document = fleet_document(self._look(), self._names, query)
                document["gateway"] = self._about() | {"problem": problem}
            else:
                document = machine_document(self._gateway, self._look(), self._trace, query)
        return msgspec.json.encode(document), "application/json"

    def _about(self) -> dict[str, Any]:
        gateway = self._gateway
        return {
            "name": gateway.config.name,
            "topics": gateway.config.filters,
            "readings": gateway.counters.readings,
            "models": [model.id for model in gateway.durable.models],
            "wall": gateway.durable.engine.time_base.wall,
        }

    def _look(self) -> FleetSnapshot:
        began = time.monotonic()
        if not self._glance or began >= self._stale_at:
            self._glance, ended = FleetSnapshot(self._gateway), time.monotonic()
            self._stale_at = ended + min(_REST * (ended - began), _LONGEST_REST_S)
        return self._glance
