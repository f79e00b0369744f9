"""This module opens a server's port."""

import ipaddress
import socket

from orefold._errors import InputError


class Listener:
    """A listener binds its port at once, so that a port in use is reported before anything is changed."""

    def __init__(self, host: str, port: int, option: str) -> None:
        """`option` is the one that chose the port."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family, backlog=1024)
        except (OSError, TypeError) as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error}. Choose another --host or {option}."
            ) from None
        address, port = self.socket.getsockname()[:2]
        self.is_local = ipaddress.ip_address(address).is_loopback
        self.address = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
