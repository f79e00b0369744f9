"""The socket, and the threads that answer on it."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import flask
import waitress
import waitress.wasyncore

from orefold._errors import InputError
from orefold._live.server import MAX_REQUEST_BYTES

_THREADS = 4
_IDLE_SECONDS = 30


class Listener:
    """It takes its port at once, so that a port in use is told before anything is changed."""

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
        """In the background."""
        channels: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every request that must wait.
        server = waitress.create_server(
            app,
            map=channels,
            sockets=[self._socket],
            threads=_THREADS,
            max_request_body_size=2 * MAX_REQUEST_BYTES,  # Below this, the application gives its own message.
            channel_timeout=_IDLE_SECONDS,
        )
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.task_dispatcher.shutdown()
            server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(channels))  # On its own thread.
            thread.join()
