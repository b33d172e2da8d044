"""Answers the page's requests: its files, and the two documents that it keeps asking for."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePath

import msgspec

from edge.gateway.fleet_snapshot import FleetSnapshot
from edge.web.fleet_view import FleetView, NameIndex
from edge.web.machine_view import machine_document
from edge.web.query import parse_query
from edge.web.time_series import ChartData

_REUSE = 20  # a snapshot is used again for this many times as long as it took
_LONGEST_REUSE_S = 2.0
_CHARTS = 16
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


class Page:
    def __init__(self, snapshot: Callable[[], FleetSnapshot]) -> None:
        self._snapshot, self._names = snapshot, NameIndex()
        self._files = {
            f"/{file.name}": (file.read_bytes(), kind)
            for file in (files("edge.web") / "static").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        self._files["/"] = self._files.pop("/index.html")
        self._fleet: FleetView | None = None
        self._stale_at = 0.0
        self._charts = lru_cache(_CHARTS)(lambda machine, epoch, span: ChartData(machine, epoch))
        # One request at a time, so that a crowd of readers slows itself and not the scoring.
        self._turn = threading.Lock()

    def answer(self, path: str, query_text: str, problem: str | None) -> tuple[bytes, str] | None:
        """A body and its type, if the path is one of ours."""
        if path not in ("/api/fleet", "/api/machine"):
            return self._files.get(path)
        query = parse_query(query_text)
        with self._turn:
            if path == "/api/fleet":
                document = self._recent().document(self._names, query, problem)
            else:
                document = machine_document(self._recent(), self._charts, query)
        return msgspec.json.encode(document), "application/json"

    def _recent(self) -> FleetView:
        began = time.monotonic()
        if not self._fleet or began >= self._stale_at:
            self._fleet, ended = FleetView(self._snapshot()), time.monotonic()
            self._stale_at = ended + min(_REUSE * (ended - began), _LONGEST_REUSE_S)
        return self._fleet
