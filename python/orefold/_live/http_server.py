"""This module runs the HTTP server's threads, and keeps its connections."""

import functools
import logging
import math
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import flask
import waitress
import waitress.channel

from orefold._live.limits import MAX_REQUEST_BYTES
from orefold._live.listening import Listener

_THREADS = 4
_IDLE_SECONDS = 30
_MAX_CONNECTIONS = 500  # With PostgreSQL's, this leaves 300 of the usual 1024 file descriptors for the cubes.
_TLS_RECORD_BYTES = 1 << 14


class _Connection(waitress.channel.HTTPChannel):
    """Past the limit, a new connection closes the one that has been idle for longest, so idle ones block nobody."""

    def __init__(self, server: Any, *arguments: Any, **options: Any) -> None:
        if len(server.active_channels) >= _MAX_CONNECTIONS:
            idle = [other for other in server.active_channels.values() if not other.requests]
            if idle:
                min(idle, key=lambda other: (other.total_outbufs_len > 0, other.last_activity)).handle_close()
        super().__init__(server, *arguments, **options)


class _TlsConnection(_Connection):
    """Waitress has no TLS. Here the first reads make the handshake, so a slow client holds no thread."""

    def __init__(self, tls: ssl.SSLContext, server: Any, plain: socket.socket, *arguments: Any, **options: Any) -> None:
        self._lock = threading.Lock()  # Several of Waitress's threads use a socket, which OpenSSL does not allow.
        plain.setblocking(False)
        try:
            secured = tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        except OSError:
            return  # The client has gone already.
        super().__init__(server, secured, *arguments, **options)

    def handle_read(self) -> None:
        try:
            with self._lock:
                data = self.socket.recv(_TLS_RECORD_BYTES)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return
        except OSError:
            data = b""
        if not data:
            self.handle_close()
            return
        self.last_activity = time.time()
        self.received(data)

    def send(self, data: bytes, do_close: bool = True) -> Any:
        """Waitress closes the connection after any other error."""
        try:
            with self._lock:
                return self.socket.send(data)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return 0


def _disconnect_all(server: Any) -> None:
    server.accepting = False
    for connection in list(server.active_channels.values()):
        connection.handle_close()


@contextmanager
def serving_http(listener: Listener, app: flask.Flask, tls: ssl.SSLContext | None) -> Iterator[None]:
    """Serves in the background. At the end it closes all connections, which cancels their queries."""
    channels: dict[int, Any] = {}
    # Waitress warns of every request that waits or is cancelled.
    logging.getLogger("waitress").setLevel(logging.ERROR)
    server = waitress.create_server(
        app,
        map=channels,
        sockets=[listener.socket],
        threads=_THREADS,
        url_scheme="https" if tls else "http",
        max_request_body_size=2 * MAX_REQUEST_BYTES,  # Below this, the application gives its own message.
        channel_timeout=_IDLE_SECONDS,
        channel_request_lookahead=1,  # Only a connection that is being read shows that its client has gone.
        connection_limit=_MAX_CONNECTIONS + 10,  # Waitress counts its own sockets too.
        asyncore_use_poll=True,  # select() fails on descriptors above 1023.
        log_socket_errors=False,
    )
    server.channel_class = functools.partial(_TlsConnection, tls) if tls else _Connection
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        # A trigger runs its function on the server's thread, which owns the sockets.
        server.trigger.pull_trigger(lambda: _disconnect_all(server))
        server.task_dispatcher.shutdown(timeout=math.inf)  # Python aborts if it exits with a thread in the engine.
        server.trigger.pull_trigger(channels.clear)  # The loop ends when it has nothing to watch.
        thread.join()
        server.close()
