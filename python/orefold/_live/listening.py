"""This module has the server's socket, and the threads that answer on it."""

import ipaddress
import logging
import math
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import flask
import waitress
import waitress.channel

from orefold._errors import InputError
from orefold._live.server import MAX_REQUEST_BYTES

_THREADS = 4
_IDLE_SECONDS = 30
_MAX_CONNECTIONS = 500  # This leaves half of the usual 1024 file descriptors for the cube.


class _Connection(waitress.channel.HTTPChannel):
    """Past the limit, a new connection closes the one that has been idle for longest, so idle ones block nobody."""

    def __init__(self, server: Any, *arguments: Any, **options: Any) -> None:
        if len(server.active_channels) >= _MAX_CONNECTIONS:
            idle = [other for other in server.active_channels.values() if not other.requests]
            if idle:
                min(idle, key=lambda other: (other.total_outbufs_len > 0, other.last_activity)).handle_close()
        super().__init__(server, *arguments, **options)


def _disconnect_all(server: Any) -> None:
    server.accepting = False
    for connection in list(server.active_channels.values()):
        connection.handle_close()


class Listener:
    """A listener binds its port at once, so that a port in use is reported before anything is changed."""

    def __init__(self, host: str, port: int) -> None:
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, TypeError) as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
            ) from None
        address, port = self._socket.getsockname()[:2]
        self.is_local = ipaddress.ip_address(address).is_loopback
        self.url = f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"

    @contextmanager
    def serving(self, app: flask.Flask) -> Iterator[None]:
        """Serves in the background. At the end it closes all connections, which cancels their queries."""
        channels: dict[int, Any] = {}
        # Waitress warns of every request that waits or is cancelled.
        logging.getLogger("waitress").setLevel(logging.ERROR)
        server = waitress.create_server(
            app,
            map=channels,
            sockets=[self._socket],
            threads=_THREADS,
            max_request_body_size=2 * MAX_REQUEST_BYTES,  # Below this, the application gives its own message.
            channel_timeout=_IDLE_SECONDS,
            connection_limit=_MAX_CONNECTIONS + 10,  # Waitress counts its own sockets too.
            asyncore_use_poll=True,  # select() fails on descriptors above 1023.
        )
        server.channel_class = _Connection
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
