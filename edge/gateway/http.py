"""The read-only HTTP endpoints: /metrics, /healthz and /readyz."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from edge.errors import UserError
from edge.gateway.gateway import Gateway
from edge.gateway.metrics import GatewayMetrics

_STALLED_S = 60.0
_MAX_CLIENTS = 64
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@contextmanager
def serving_http(gateway: Gateway) -> Iterator[str]:
    """Yields the address, whose port the system chooses if the configured one is 0."""
    host, port = gateway.config.listen_address
    try:
        server = _Server(host, port, gateway)
    except OSError as error:
        raise UserError(
            f"cannot listen on {gateway.config.listen}: {error.strerror}; choose another address "
            "with --listen"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.25], daemon=True).start()
        try:
            yield f"http://{gateway.config.listen.rpartition(':')[0]}:{server.server_address[1]}"
        finally:
            server.shutdown()


def _ailment(gateway: Gateway) -> str | None:
    if time.monotonic() - gateway.vitals.last_turn > _STALLED_S:
        return "the loop has stalled"
    if error := gateway.vitals.disk_error:
        return f"cannot write the state: {error}"
    return None


def _unreadiness(gateway: Gateway) -> str | None:
    if ailment := _ailment(gateway):
        return ailment
    if not gateway.link.subscribed:
        return "not subscribed to a broker"
    return None if gateway.joiner.subscribed else "not subscribed to Sparkplug"


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = _MAX_CLIENTS

    def __init__(self, host: str, port: int, gateway: Gateway) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.gateway = gateway
        self.registry = CollectorRegistry()
        self.registry.register(GatewayMetrics(gateway))
        ProcessCollector(registry=self.registry)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return threading.active_count() < _MAX_CLIENTS


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        self.wfile.write(self._respond())

    def do_HEAD(self) -> None:
        self._respond()

    def handle(self) -> None:
        with suppress(ConnectionError):  # a scraper that hangs up is not our trouble
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _respond(self) -> bytes:
        path, status = self.path.partition("?")[0], HTTPStatus.OK
        if path == "/metrics":
            body = generate_latest(self.server.registry)
        elif check := {"/healthz": _ailment, "/readyz": _unreadiness}.get(path):
            problem = check(self.server.gateway)
            status = HTTPStatus.SERVICE_UNAVAILABLE if problem else status
            body = f"{problem or 'ok'}\n".encode()
        else:
            status = status if path == "/" else HTTPStatus.NOT_FOUND
            body = b"Forewarn serves /metrics, /healthz and /readyz.\n"
        self.send_response(status)
        self.send_header("Content-Type", _TEXT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body
