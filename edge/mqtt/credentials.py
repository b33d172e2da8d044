"""The password and the TLS context, and what to do about a certificate that is refused."""

import os
import ssl
from dataclasses import dataclass, field

from edge.config.broker import Broker
from edge.core.errors import UserError

# By OpenSSL's verification codes.
_REMEDIES = {
    (9, 10): "renew it, or put this computer's clock right",
    (2, 18, 19, 20, 21): "set broker.ca_file to the certificate of the CA that signed the broker's",
    (62, 64): "in broker.url, use a name that the certificate lists",
}


@dataclass(frozen=True, slots=True)
class Credentials:
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None


def load_credentials(broker: Broker) -> Credentials:
    """They are read at the start, so a mistake shows at once."""
    password = os.environ.get("FOREWARN_PASSWORD")
    if file := broker.password_file:
        try:
            password = file.read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            # What names no file may be the password itself.
            named = f" {file}" if os.path.exists(file) else ", which must name a file"  # noqa: PTH110
            raise UserError(f"cannot read broker.password_file{named}: {cause}") from None
    secure = any(address.secure for address in broker.addresses)
    return Credentials(password, _tls_context(broker) if secure else None)


def with_remedy(error: Exception) -> str:
    """An error from connecting, and what to do if it is about the broker's certificate."""
    code = getattr(error, "verify_code", None)
    remedies = [remedy for codes, remedy in _REMEDIES.items() if code in codes]
    return "; ".join([str(error), *remedies])


def _tls_context(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise UserError(f"cannot use broker.ca_file {broker.ca_file}: {error}") from None
    # Python also demands extensions that a CA made by Mosquitto's manual lacks. The
    # chain, the dates and the host name are verified without this flag.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if protocol := broker.alpn_protocol:
        context.set_alpn_protocols([protocol])
    try:
        if broker.cert_file:
            # With an empty password an encrypted key fails, where it would prompt and hang.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        raise UserError(
            f"cannot use broker.cert_file {broker.cert_file} with its unencrypted key: {error}"
        ) from None
    return context
