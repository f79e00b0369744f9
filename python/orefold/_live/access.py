"""This module reads the password and the certificate that guard both servers."""

import base64
import dataclasses
import ssl
from pathlib import Path

from orefold._errors import InputError

MAX_PASSWORD_LETTERS = 1000


@dataclasses.dataclass(frozen=True)
class Access:
    """With a password, each client must give it. With TLS, each must use it."""

    password: str | None = dataclasses.field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    certificate: bytes | None = None  # It is in DER.


def read_access(password_file: Path | None, certificate: Path | None, key: Path | None) -> Access:
    password = None if password_file is None else _read_password(password_file)
    if certificate is None:
        if key is not None:
            raise InputError("--tls-key needs --tls-cert.")
        return Access(password)
    tls = _tls_context(certificate, key)
    first = certificate.read_bytes().partition(b"CERTIFICATE-----")[2].partition(b"-----END")[0]
    return Access(password, tls, base64.b64decode(first))


def _read_password(path: Path) -> str:
    """A password is plain ASCII, as an HTTP header can carry nothing else."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        password = file.readline(MAX_PASSWORD_LETTERS + 2).strip()
    if not (0 < len(password) <= MAX_PASSWORD_LETTERS and password.isascii() and password.isprintable()):
        raise InputError(
            f"The first line of {path} must be a password of 1 to {MAX_PASSWORD_LETTERS:,} printable ASCII characters."
        )
    return password


def _tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password=lambda: b"")  # OpenSSL would otherwise prompt for one.
    except OSError as error:
        files = f"{certificate} and {key}" if key else f"{certificate}, or give --tls-key"
        raise InputError(
            f"TLS needs a certificate and its unencrypted key in PEM. Check {files}. The cause: {error.strerror}."
        ) from None
    return context
