"""Finds terms that a broker accepts: the last will's flags, and the server that it refers us to."""

from dataclasses import replace

from edge.config.broker import Address
from edge.mqtt.capabilities import Capabilities
from edge.mqtt.reasons import QOS_NOT_SUPPORTED, REDIRECTS, RETAIN_NOT_SUPPORTED, BrokerReason

_MAX_HOPS = 4


class WillNegotiation:
    """A will goes in CONNECT, before the broker has said whether it has retain and QoS 1.

    On MQTT 3.1.1 a broker that lacks one just hangs up, as does one that is restarting. So a lesser
    will is believed only when the whole search has ended on it twice running.
    """

    def __init__(self, wanted: Capabilities) -> None:
        self._fallbacks, self._at = wanted.fallbacks(), 0
        self._found_before: int | None = None

    @property
    def offer(self) -> Capabilities:
        return self._fallbacks[self._at]

    def refused(self, reason: BrokerReason | None) -> bool:
        """Whether there is a lesser will to try. The reason is None if the broker hung up."""
        for_the_will = reason is None or reason.code in (RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED)
        if for_the_will and self._at + 1 < len(self._fallbacks):
            self._at += 1
            return True
        return False

    def accepted(self, v5: bool) -> bool:
        """Whether to keep this connection. The next starts from the best will either way."""
        settled = v5 or self._at in (0, self._found_before)
        self._found_before, self._at = None if settled else self._at, 0
        return settled

    def restart(self) -> None:
        self._found_before, self._at = None, 0


class Referral:
    """The server that a broker has sent us to. It stands until connecting to it fails."""

    def __init__(self) -> None:
        self.address: Address | None = None
        self._hops = 0

    def follow(self, origin: Address, reason: BrokerReason | None) -> bool:
        if not (reason and reason.code in REDIRECTS and self._hops < _MAX_HOPS):
            return False
        for server in reason.servers:
            host = server.rpartition("://")[2]
            # The scheme stays, so that a referral cannot turn TLS off.
            try:
                target = Address.parse(f"{origin.scheme}://{host}", origin.port)
            except ValueError:
                continue
            self.address, self._hops = replace(target, path=origin.path), self._hops + 1
            return True
        return False

    def arrived(self) -> None:
        self._hops = 0

    def forget(self) -> None:
        self.address, self._hops = None, 0
