"""The socket, and the threads that answer on it."""

import ipaddress
import logging
import socket
import threading

import flask
import waitress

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

    def serve(self, app: flask.Flask) -> None:
        """In the background, until the process ends."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every request that must wait.
        server = waitress.create_server(
            app,
            sockets=[self._socket],
            threads=_THREADS,
            max_request_body_size=2 * MAX_REQUEST_BYTES,  # Below this, the application gives its own message.
            channel_timeout=_IDLE_SECONDS,
        )
        threading.Thread(target=server.run, daemon=True).start()
