"""What a broker can do, by its own word and by the config."""

from dataclasses import dataclass, replace
from typing import Any

from edge.config.broker import Broker
from edge.core.clock import Duration


@dataclass(frozen=True, slots=True)
class Capabilities:
    retain: bool
    qos: int
    packet_bytes: int
    session_expiry_s: int

    @classmethod
    def configured(cls, broker: Broker) -> Capabilities:
        size = broker.max_packet_bytes
        size = min(size, quotas.packet_bytes) if (quotas := broker.cloud_quotas) else size
        return cls(broker.retain, broker.max_qos, size, broker.session_expiry_s)

    def narrowed(self, connack: Any) -> Capabilities:
        """By the properties of a CONNACK, of which MQTT 3.1.1 has none."""
        return Capabilities(
            self.retain and bool(getattr(connack, "RetainAvailable", True)),
            min(self.qos, getattr(connack, "MaximumQoS", 1)),
            min(self.packet_bytes, getattr(connack, "MaximumPacketSize", self.packet_bytes)),
            getattr(connack, "SessionExpiryInterval", self.session_expiry_s),
        )

    def fallbacks(self) -> list[Capabilities]:
        """These, and then each lesser set that a broker might accept a will with."""
        lesser = (
            replace(self, retain=retain, qos=qos)
            for qos in (self.qos, 0)
            for retain in (self.retain, False)
        )
        return list(dict.fromkeys(lesser))

    def shortfalls(self, wanted: Capabilities) -> list[str]:
        """What a gateway's users lose, as clauses that follow the broker's name."""
        said = []
        if wanted.retain and not self.retain:
            said.append(
                "keeps no retained messages, so a new subscriber is not told of open alerts; "
                "allow them (Mosquitto: retain_available)"
            )
        if self.qos < wanted.qos:
            said.append(
                "allows only QoS 0, so readings and alerts can be lost; "
                "allow QoS 1 (Mosquitto: max_qos)"
            )
        if self.session_expiry_s < wanted.session_expiry_s:
            granted, asked = (Duration(c.session_expiry_s, wall=True) for c in (self, wanted))
            said.append(
                f"keeps our session for only {granted} of the {asked} asked for, so a longer "
                "outage loses its readings; raise the broker's session expiry, or accept it with "
                f"broker.session_expiry_s = {self.session_expiry_s}"
            )
        return said
