"""The password and the TLS context. They are read at the start, so a mistake shows at once."""

import os
import ssl
from dataclasses import dataclass, field

from edge.config.broker import Broker
from edge.core.errors import UserError

PASSWORD_VARIABLE = "FOREWARN_PASSWORD"


@dataclass(frozen=True, slots=True)
class Credentials:
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None


def load_credentials(broker: Broker) -> Credentials:
    password = os.environ.get(PASSWORD_VARIABLE)
    if broker.password_file:
        try:
            password = broker.password_file.read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise UserError(
                f"cannot read broker.password_file {broker.password_file}: {cause}"
            ) from None
    secure = any(address.secure for address in broker.addresses)
    return Credentials(password, _tls_context(broker) if secure else None)


def _tls_context(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise UserError(f"cannot use broker.ca_file {broker.ca_file}: {error}") from None
    try:
        if broker.cert_file:
            # With an empty password an encrypted key fails, where it would prompt and hang.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        raise UserError(
            f"cannot use broker.cert_file {broker.cert_file} with its unencrypted key: {error}"
        ) from None
    return context
