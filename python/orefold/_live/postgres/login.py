"""This module takes a connection from its first message, through TLS, to a checked password."""

from typing import NamedTuple

from orefold._live.access import Access
from orefold._live.postgres.errors import NOT_SUPPORTED, PROTOCOL_VIOLATION, Fatal
from orefold._live.postgres.messages import Body, authentication, message, terminated
from orefold._live.postgres.scram import Scram
from orefold._live.postgres.stream import Stream

_CANCEL_REQUEST, _TLS_REQUEST, _GSS_REQUEST = 80877102, 80877103, 80877104
_SASL, _SASL_CONTINUE, _SASL_FINAL = 10, 11, 12


class CancelRequest(NamedTuple):
    """A client cancels a query over a second connection, with the key that its session was given."""

    key: bytes


class Login:
    """This admits clients. Any user and any database may be named."""

    def __init__(self, access: Access) -> None:
        self._tls = access.tls
        self._scram = None if access.password is None else Scram(access.password, access.certificate)

    def admit(self, stream: Stream) -> dict[str, str] | CancelRequest:
        """Returns the parameters that the client starts with."""
        body = stream.read_untagged()
        code = body.unsigned(4)
        for request in (_GSS_REQUEST, _TLS_REQUEST):
            if code == request:
                stream.start_tls(self._tls) if self._tls and request == _TLS_REQUEST else stream.send(b"N")
                body = stream.read_untagged()
                code = body.unsigned(4)
        if code == _CANCEL_REQUEST:
            return CancelRequest(body.rest())
        if code >> 16 != 3:
            raise Fatal("This port speaks version 3 of PostgreSQL's protocol.", NOT_SUPPORTED)
        if self._tls and not stream.is_secure:
            raise Fatal("This server requires TLS. Connect with sslmode=require.", "28000")
        parameters = _parameters_in(body)
        extensions = [name for name in parameters if name.startswith("_pq_.")]
        if code & 0xFFFF or extensions:  # The client is told to use version 3.0, with none of those.
            refused = len(extensions).to_bytes(4) + b"".join(map(terminated, extensions))
            stream.write(message(b"v", (3 << 16).to_bytes(4) + refused))
        if self._scram:
            _check_password(stream, self._scram)
        return {name: value for name, value in parameters.items() if name not in extensions}


def _check_password(stream: Stream, scram: Scram) -> None:
    def ask(step: int, data: bytes) -> Body:
        stream.send(authentication(step, data))
        tag, body = stream.read()
        if tag != b"p":
            raise Fatal("A password was expected.", PROTOCOL_VIOLATION)
        return body

    first = ask(_SASL, b"".join(map(terminated, scram.mechanisms)) + b"\0")
    final = scram.exchange(first.text(), first.value() or b"", lambda data: ask(_SASL_CONTINUE, data).rest())
    stream.write(authentication(_SASL_FINAL, final))


def _parameters_in(body: Body) -> dict[str, str]:
    parameters = {name: body.text() for name in iter(body.text, "")}
    body.finish()
    return parameters
