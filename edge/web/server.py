"""The read-only HTTP endpoints: /metrics, /healthz, /readyz and the fleet page."""

import ipaddress
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from edge.core.errors import UserError
from edge.gateway.fleet_snapshot import FleetSnapshot
from edge.gateway.loop import Gateway
from edge.web.host_allowlist import Hosts
from edge.web.metrics import GatewayMetrics
from edge.web.routes import Page

_MAX_CLIENTS = 64
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STRANGE_HOST = (
    "This gateway does not answer to that name, which another web site could be using to read it. "
    "Reach it by its IP address, or give the name as the host in `listen` or as the gateway's "
    "`name`."
)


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
        # It ends with the process, so it need not wake to see whether it should.
        threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
        yield f"http://{gateway.config.listen.rpartition(':')[0]}:{server.server_address[1]}"


class _Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; version=0.0.4; charset=utf-8"


def _text(status: HTTPStatus, text: str) -> _Reply:
    return _Reply(status, f"{text}\n".encode())


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = _MAX_CLIENTS

    def __init__(self, host: str, port: int, gateway: Gateway) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        snapshot = partial(FleetSnapshot, gateway)
        self.gateway, self.page, self.hosts = gateway, Page(snapshot), Hosts(gateway.config)
        self.on_loopback = ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback
        self.registry = CollectorRegistry()
        self.registry.register(GatewayMetrics(snapshot))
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
        try:
            status, body, content_type = self._reply()
        except UserError as error:
            status, body, content_type = _text(HTTPStatus.BAD_REQUEST, str(error))
        self.send_response(status)
        content = {"Content-Type": content_type, "Content-Length": str(len(body))}
        for header in (content | _HEADERS).items():
            self.send_header(*header)
        self.end_headers()
        return body

    def _reply(self) -> _Reply:
        server, (path, _, query) = self.server, self.path.partition("?")
        gateway = server.gateway
        if check := {"/healthz": gateway.stall, "/readyz": gateway.problem}.get(path):
            problem = check()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
            return _text(status, problem or gateway.problem() or "ok")
        trusted = server.hosts.trusts(self.headers.get("Host", ""))
        # Across a network, Prometheus may know us by any name.
        if path == "/metrics" and (trusted or not server.on_loopback):
            return _Reply(HTTPStatus.OK, generate_latest(server.registry))
        if not trusted:
            return _text(HTTPStatus.FORBIDDEN, _STRANGE_HOST)
        if found := server.page.answer(path, query, gateway.problem()):
            return _Reply(HTTPStatus.OK, *found)
        return _text(HTTPStatus.NOT_FOUND, "Forewarn serves /, /metrics, /healthz and /readyz.")
