"""Generated messages: good readings, and payloads that must each be refused."""

import json
import random

START = 1_767_571_200  # 2026-01-05
SIGNALS = {"temperature": 60, "vibration": 2.5, "current": 40, "pressure": 5}
CONTEXT = {"speed": 1480, "load": 75, "ambient": 20}


def reading(tick, **changes):
    return {"time": START + 600 * tick, **SIGNALS, **CONTEXT, **changes}


def good_messages(count, machines=10, first=0):
    return [
        (f"sensors/m{n % machines}".encode(), json.dumps(reading(n // machines)).encode())
        for n in range(first, first + count)
    ]


def bad_payloads(count, seed=0):
    """Each is refused exactly once."""
    rng, whole = random.Random(seed), json.dumps(reading(0)).encode()
    stamps = ["soon", "2026-02-30T00:00:00Z", "9999-12-31T23:59:59Z", -5, 1e30, True, [1], {}, ""]
    common = [
        lambda: whole[: rng.randrange(len(whole))],
        lambda: whole + rng.choice([b"}", b",", whole]),
        lambda: b"\xff" + rng.randbytes(rng.randrange(200)),
        lambda: whole.replace(b"load", b"lo\xc3\x28d"),
        lambda: whole.decode().encode("utf-16"),
        lambda: rng.choice([b"61.5", b"null", b"nan", b'"text"', b"[]", b"[1]", b"[[]]", b"{}"]),
        lambda: json.dumps(reading(0, time=rng.choice(stamps))).encode(),
        lambda: json.dumps(
            {"time": START, f"k{rng.random()}": rng.choice(["x", None, []])}
        ).encode(),
        lambda: b'{"a":' * (depth := rng.randrange(33, 2000)) + b"1" + b"}" * depth,
        lambda: b'{"a": "\\ud800", "b": ' + b"9" * 5000 + b"}",
    ]
    rare = [
        lambda: b"[" * 500_000,
        lambda: b'"' + b'\\"' * 200_000,
        lambda: b" " * 1_100_000 + whole,
        lambda: json.dumps({f"s{rng.random()}": 1 for _ in range(1500)}).encode(),
    ]
    return [rng.choice(common if n % 250 else rare)() for n in range(count)]
