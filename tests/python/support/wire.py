"""A client of PostgreSQL's protocol that sends whatever bytes it is told to."""

import socket
import struct
import urllib.parse


def packet(body):
    return struct.pack("!I", len(body) + 4) + body


def message(tag, *fields):
    return tag + packet(b"".join(field.encode() + b"\0" if isinstance(field, str) else field for field in fields))


def startup(version=3 << 16, **parameters):
    pairs = {"user": "analyst"} | parameters
    return message(b"", struct.pack("!I", version), *(text for pair in pairs.items() for text in pair), b"\0")


def parse(query, name="", *oids):
    return message(b"P", name, query, struct.pack(f"!H{len(oids)}I", len(oids), *oids))


def bind(*values, portal="", statement="", binary=False):
    given = b"".join(struct.pack("!i", len(value)) + value for value in values)
    return message(b"B", portal, statement, struct.pack("!HHH", 1, binary, len(values)), given, b"\0\0")


def execute(portal="", rows=0):
    return message(b"E", portal, struct.pack("!I", rows))


SYNC = message(b"S")
TLS_REQUEST = packet(struct.pack("!I", 80877103))


class Client(socket.socket):
    def __init__(self, address, *, logs_in=True):
        super().__init__()
        self.settimeout(30)
        self.connect(("127.0.0.1", urllib.parse.urlsplit(address).port))
        self._input = self.makefile("rb")
        if logs_in:
            self.greeting = self.ask(startup())

    def close(self):
        self._input.close()
        super().close()

    def __exit__(self, *_error):
        self.close()

    def receive(self):
        """Returns a tag and a body, or None at the end."""
        if len(head := self._input.read(5)) < 5:
            return None
        return head[:1].decode(), self._input.read(struct.unpack("!I", head[1:])[0] - 4)

    def ask(self, *messages):
        """Returns the replies up to ReadyForQuery, or to the end."""
        self.sendall(b"".join(messages))
        replies = []
        while (reply := self.receive()) and reply[0] != "Z":
            replies.append(reply)
        return [*replies, reply] if reply else replies


def summary(replies):
    """Gives the tags, and for an error its code."""
    return " ".join(
        next(field[1:].decode() for field in body.split(b"\0") if field[:1] == b"C") if tag == "E" else tag
        for tag, body in replies
    )
