"""The limits of cloud brokers, which they enforce without announcing them."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Quotas:
    """For one connection."""

    hosts: re.Pattern[str]
    packet_bytes: int
    bytes_per_s: int
    publishes_per_s: int = 100
    topic_bytes: int = 256
    topic_levels: int = 8
    subscriptions: int = 50
    connect_gap_s: float = 1.0
    retained_gap_s: float = 0.0  # between retained messages on one topic


QUOTAS = {
    "aws": Quotas(
        re.compile(r".+\.iot(-fips)?\.[\w-]+\.amazonaws\.com(\.cn)?"),
        packet_bytes=128_000,
        bytes_per_s=512_000,
        retained_gap_s=1.0,
    ),
    "azure": Quotas(
        re.compile(r".+\.ts\.eventgrid\.azure\.net"), packet_bytes=512_000, bytes_per_s=1_000_000
    ),
}
