"""This module moves whole messages over a client's socket, within limits on their size and time."""

import contextlib
import select
import socket
import ssl
import threading
import time

from orefold._live.limits import MAX_REQUEST_BYTES
from orefold._live.postgres.errors import LIMIT_EXCEEDED, PROTOCOL_VIOLATION, Fatal
from orefold._live.postgres.messages import Body

LOGIN_SECONDS = 10
STALL_SECONDS = 30  # A client has this long to finish a message, and to take more of a result.
MAX_LOGIN_BYTES = 10_000

_BUFFER_BYTES = 1 << 16
_LINGER_SECONDS = 1


class Stream:
    """A stream belongs to one thread, but any may `interrupt` it. It raises an `OSError` if the client has gone."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._lock = threading.Lock()  # It guards the socket against being replaced or closed in `interrupt`.
        self._input, self._output = bytearray(), bytearray()
        self._login_deadline: float | None = time.monotonic() + LOGIN_SECONDS
        self._farewell: Fatal | None = None

    @property
    def is_secure(self) -> bool:
        return isinstance(self._socket, ssl.SSLSocket)

    def start_tls(self, context: ssl.SSLContext) -> None:
        if self._input:  # Anyone on the way could have put these bytes in.
            raise Fatal("Data came before the TLS handshake.", PROTOCOL_VIOLATION)
        self.send(b"S")
        with self._lock:
            self._socket = secured = context.wrap_socket(self._socket, server_side=True, do_handshake_on_connect=False)
        self._set_deadline(self._login_deadline)
        secured.do_handshake()

    def end_login(self) -> None:
        self._login_deadline = None

    def read_untagged(self) -> Body:
        """Reads one of the messages that open a connection."""
        return Body(self._read(0)[4:])

    def read(self) -> tuple[bytes, Body]:
        data = self._read(1)
        return data[:1], Body(data[5:])

    def _read(self, tag_size: int) -> bytes:
        self._fill(1, self._login_deadline)
        deadline = self._login_deadline or time.monotonic() + STALL_SECONDS
        self._fill(tag_size + 4, deadline)
        length = int.from_bytes(self._input[tag_size : tag_size + 4])
        if length < 4:
            raise Fatal("A message's length is too small to be true.", PROTOCOL_VIOLATION)
        if length - 4 > (most := MAX_LOGIN_BYTES if self._login_deadline else MAX_REQUEST_BYTES):
            raise Fatal(f"A message can have {most:,} bytes at most.", LIMIT_EXCEEDED)
        self._fill(tag_size + length, deadline)
        data = bytes(self._input[: tag_size + length])
        del self._input[: tag_size + length]
        return data

    def _fill(self, size: int, deadline: float | None) -> None:
        while len(self._input) < size:
            self._set_deadline(deadline)
            data = self._socket.recv(_BUFFER_BYTES)
            if self._farewell or not data:
                raise self._farewell or ConnectionError()
            self._input += data

    def _set_deadline(self, deadline: float | None) -> None:
        self._socket.settimeout(None if deadline is None else max(deadline - time.monotonic(), 1e-6))

    def write(self, data: bytes) -> None:
        self._output += data
        if len(self._output) >= _BUFFER_BYTES:
            self.flush()

    def send(self, data: bytes) -> None:
        self._output += data
        self.flush()

    def flush(self) -> None:
        self._socket.settimeout(STALL_SECONDS)
        while self._output:
            del self._output[: self._socket.send(self._output)]

    def has_ended(self) -> bool:
        """Returns whether either side has closed the connection."""
        poller = select.poll()
        poller.register(self._socket, select.POLLRDHUP)
        return bool(poller.poll(0))

    def interrupt(self, farewell: Fatal | None = None) -> None:
        """Makes reading raise this error. Without one, writing fails too."""
        with self._lock, contextlib.suppress(OSError):
            self._farewell = farewell
            socket.socket.shutdown(self._socket, socket.SHUT_RD if farewell else socket.SHUT_RDWR)

    def send_last(self, data: bytes) -> None:
        """Closing a socket that has unread input would discard the message, so the client gets time to finish."""
        self.send(data)
        self._socket.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + _LINGER_SECONDS
        self._set_deadline(deadline)
        while self._socket.recv(_BUFFER_BYTES) and time.monotonic() < deadline:
            pass

    def close(self) -> None:
        if isinstance(self._socket, ssl.SSLSocket):
            with contextlib.suppress(OSError, ValueError):
                self._socket.setblocking(False)
                self._socket.unwrap()  # This ends TLS in order, and does not wait for the client to.
        with self._lock:
            self._socket.close()
