"""Keeps passwords, keys and tokens out of text that is printed, logged or published."""

import re
from functools import lru_cache

HIDDEN = "***"

# Long words count anywhere in a name; short ones only as a whole word, to spare `bypass_valve`.
_SECRET_PART = re.compile(
    "passw|passphrase|passcode|passkey|secret|token|credential|authori[sz]|signature|cookie|"
    "connectionstring|(?:api|app|access|private|auth|session|write|read|licen[sc]e|device|client|"
    "shared|nwk|apps|nwks|encryption|account|subscription)key"
)
_SECRET_WORDS = frozenset("key pass pwd pw psk pin auth jwt bearer sig sas otp login".split())  # noqa: SIM905
# Beside another word these are a plant's terms, as in `key_switch` and `second_pass_speed`.
_ONLY_LAST, _ONLY_ALONE = {"key", "pass"}, {"pin", "sig"}
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_LOGIN = re.compile(r"(?<=://)[^\n]*?@(?=[^@\s]*(?:[\s'\"]|$))|(?<![^\s'\"])[^\s'\":@]+:\S*@")
_NAME = re.compile(r"""(?<![\w.-])([\w.-]+(?: [Kk]ey)?)(?:\\*["']?\s*[:=]|>)\s*""")
_QUOTED = r""""(?:[^"\\]|\\.)*+"?|'[^']*+'?"""
# What is nested or escaped may end anywhere, so all that follows it goes too.
_VALUE = re.compile(rf"""{_QUOTED}|[{{\[\\].*|(?:(?i:bearer|basic) )?[^\s,&}}\]<"]*""", re.DOTALL)
_VALUE_NAMES = frozenset({"value", "val", "v", "vs", "data"})
_TEXT = re.compile(r'"([\w.-]{2,64})"\s*(?![\s:])')
# Random text under a name that gives nothing away. Stamps and most ids have shorter runs.
_RANDOM = re.compile(
    r"eyJ[\w.-]{8,}|(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}"
)
_BEARER = re.compile(r"(?<=[Bb]earer )[^\s\"']+")


def names_secret(name: str) -> bool:
    """Whether a field of this name holds a secret, however its words are joined."""
    words = [word.lower() for word in _WORD.findall(name)]
    found = _SECRET_WORDS.intersection(words)
    found -= (_ONLY_LAST - set(words[-1:])) | (_ONLY_ALONE if len(words) > 1 else set())
    return bool(found or _SECRET_PART.search("".join(words)))


def without_logins(text: str) -> str:
    """For our own messages, which may quote a URL that a user wrote."""
    return re.sub(r"(://[^\s'\"?]*\?)[^\s'\"]+", rf"\1{HIDDEN}", _LOGIN.sub(f"{HIDDEN}@", text))


def redacted(text: str) -> str:
    """For other people's text, which may be JSON, `name=value` or XML, and broken or cut short."""
    # As in {"name": "token", "value": "..."}.
    enveloped = '"v' in text or '"data"' in text
    enveloped = enveloped and any(map(names_secret, _TEXT.findall(text)))
    parts, done = [], 0
    for name in _NAME.finditer(text):
        secret = names_secret(name[1]) or (enveloped and name[1].lower() in _VALUE_NAMES)
        if secret and name.start() >= done and (value := _VALUE.match(text, name.end())):
            parts += [text[done : name.end()], f'"{HIDDEN}"' if value[0][:1] == '"' else HIDDEN]
            done = value.end()
    text = "".join(parts) + text[done:]
    text = re.sub(r"(?<=://)[^\s\"]*@", f"{HIDDEN}@", text)
    return _RANDOM.sub(HIDDEN, _BEARER.sub(HIDDEN, text))


@lru_cache(1024)  # a sender that is refused once is refused often
def redacted_topic(topic: str) -> str:
    """As `redacted`, and without the level after a secret's name, as in `token/abc`."""
    levels = topic.split("/")
    hidden = [False, *(names_secret(level) and "=" not in level for level in levels[:-1])]
    return "/".join(
        HIDDEN if hide else redacted(level) for level, hide in zip(levels, hidden, strict=True)
    )
