"""This module reads the fields of a client's message, and makes the server's messages."""

import struct
from collections.abc import Mapping

from orefold._errors import QueryError
from orefold._live.postgres.errors import PROTOCOL_VIOLATION


class Body:
    """A body is a message without its tag and its length. Its fields are read in order."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def __len__(self) -> int:
        return len(self._data)

    def take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if size < 0 or self._position > len(self._data):
            raise QueryError("A message ends in the middle of a field.", PROTOCOL_VIOLATION)
        return self._data[start : self._position]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._position)

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def signed(self, size: int) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def numbers(self, size: int) -> list[int]:
        """Reads a count, and that many numbers of this size."""
        return [self.unsigned(size) for _ in range(self.unsigned(2))]

    def value(self) -> bytes | None:
        """Reads a length and that many bytes. A length of -1 stands for NULL."""
        return None if (size := self.signed(4)) == -1 else self.take(size)

    def text(self) -> str:
        data = self.take(self._data.find(0, self._position) - self._position)
        self._position += 1
        return decoded(data)

    def finish(self) -> None:
        if self._position != len(self._data):
            raise QueryError("A message goes on after its last field.", PROTOCOL_VIOLATION)


def decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise QueryError(f"The text is not UTF-8, at byte {error.start}.", "22021") from None


def terminated(text: str) -> bytes:
    return text.replace("\0", "\ufffd").encode(errors="replace") + b"\0"


def message(tag: bytes, body: bytes = b"") -> bytes:
    return tag + (len(body) + 4).to_bytes(4) + body


def authentication(step: int, data: bytes = b"") -> bytes:
    return message(b"R", step.to_bytes(4) + data)


def error_response(fields: Mapping[str, str]) -> bytes:
    return message(b"E", b"".join(terminated(letter + text) for letter, text in fields.items()) + b"\0")


def parameter_status(name: str, value: str) -> bytes:
    return message(b"S", terminated(name) + terminated(value))


def parameter_description(oids: list[int]) -> bytes:
    return message(b"t", struct.pack(f"!H{len(oids)}I", len(oids), *oids))
