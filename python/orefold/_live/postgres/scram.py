"""This module is the server's side of SCRAM-SHA-256 (RFC 5802 and 7677), as PostgreSQL's clients speak it."""

import base64
import hashlib
import hmac
import re
import secrets
from collections.abc import Callable

from orefold._live.postgres.errors import PROTOCOL_VIOLATION, Fatal

_MECHANISM = "SCRAM-SHA-256"
_ITERATIONS = 4096
_BINDING = b"p=tls-server-end-point"
_FIRST = re.compile(rb"(?P<header>(?P<flag>[^,]*),,)(?P<bare>n=[^,]*,r=(?P<nonce>[!-+\--~]+))")


class Scram:
    """This checks proofs of one password. With a certificate, a client may bind its proof to that (RFC 5929)."""

    def __init__(self, password: str, certificate: bytes | None) -> None:
        """The password is ASCII, which needs no SASLprep. The certificate is in DER."""
        self._salt = secrets.token_bytes(16)
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(), self._salt, _ITERATIONS)
        self._client_key, self._server_key = _mac(salted, b"Client Key"), _mac(salted, b"Server Key")
        # A client hashes the certificate as its signature does, and any of these identifies it.
        self._bindings = [
            hashlib.new(name, certificate).digest() for name in ("sha256", "sha384", "sha512") if certificate
        ]
        self.mechanisms = [f"{_MECHANISM}-PLUS", _MECHANISM] if certificate else [_MECHANISM]

    def exchange(self, mechanism: str, client_first: bytes, ask: Callable[[bytes], bytes]) -> bytes:
        """Returns the server's final message. `ask` sends its first, and returns the client's final one."""
        if mechanism not in self.mechanisms:
            raise Fatal(f"The password must be given by {' or '.join(self.mechanisms)}.", "28000")
        is_bound, first = mechanism != _MECHANISM, _FIRST.fullmatch(client_first)
        # With y, a client says that it was offered no binding. If it was, someone on the way has removed the offer.
        flags = [_BINDING] if is_bound else [b"n"] if self._bindings else [b"n", b"y"]
        if first is None or first["flag"] not in flags:
            raise Fatal("The first message of SCRAM is malformed.", PROTOCOL_VIOLATION)
        nonce = first["nonce"] + base64.b64encode(secrets.token_bytes(18))
        server_first = b"r=%s,s=%s,i=%d" % (nonce, base64.b64encode(self._salt), _ITERATIONS)
        final, _, proof = ask(server_first).rpartition(b",p=")
        channels = [first["header"] + binding for binding in (self._bindings if is_bound else [b""])]
        if final not in [b"c=%s,r=%s" % (base64.b64encode(channel), nonce) for channel in channels]:
            raise Fatal("The final message of SCRAM is for another connection or certificate.", "28000")
        signed = b",".join([first["bare"], server_first, final])
        signature = _mac(hashlib.sha256(self._client_key).digest(), signed)
        expected = bytes(key ^ mask for key, mask in zip(self._client_key, signature, strict=True))
        if not hmac.compare_digest(proof, base64.b64encode(expected)):
            raise Fatal("The password is wrong.", "28P01")
        return b"v=" + base64.b64encode(_mac(self._server_key, signed))


def _mac(key: bytes, data: bytes) -> bytes:
    return hmac.digest(key, data, "sha256")
