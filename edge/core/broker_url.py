"""Broker URLs."""

from dataclasses import dataclass
from urllib.parse import urlsplit

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        if "@" in url:
            # The URL is not repeated here, since it may hold a password.
            raise ValueError(
                "a broker URL cannot hold a login; set broker.username, and the password in "
                "broker.password_file or FOREWARN_PASSWORD"
            )
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").encode("idna").decode()
            address = cls(parts.scheme, host, parts.port or _PORTS[parts.scheme], parts.path)
        except (KeyError, ValueError):
            address = None
        if not (address and address.host and address.scheme in _PORTS):
            raise ValueError(
                f"{url!r} is not a broker URL; write mqtt://HOST:PORT, or mqtts://, ws:// or wss://"
            )
        return address

    @property
    def secure(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def websocket(self) -> bool:
        return self.scheme in ("ws", "wss")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"
