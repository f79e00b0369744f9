"""This module turns a JSON array into JSON Lines as it is read, with each element on a line."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from orefold._errors import InputError
from orefold._text.rows import MAX_ROW_BYTES

_STEP_LETTERS = 1 << 18
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_AFTER_ELEMENT = re.compile(r"[ \t\r\n]*([,\]])")
_LINE_BREAK = re.compile(r"[\r\n]\s*")


def _lines_of(source: io.TextIOBase, path: str) -> Iterator[str]:
    """Yields the elements as they are written, so that numbers keep their digits. No string has a raw line break."""
    text, at, lines_before = source.read(_STEP_LETTERS).lstrip("\ufeff"), 0, 0
    at, is_first = text.index("[") + 1, True
    while True:
        start = _SPACE.match(text, at).end()  # type: ignore[union-attr]
        if is_first and text.startswith("]", start):
            at = start + 1
            break
        try:
            end = _DECODER.raw_decode(text, start)[1]
            if (after := _AFTER_ELEMENT.match(text, end)) is None:
                raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
        except (json.JSONDecodeError, RecursionError) as error:
            if len(text) - at < MAX_ROW_BYTES and (more := source.read(max(len(text) - at, _STEP_LETTERS))):
                text, at, lines_before = text[at:] + more, 0, lines_before + text.count("\n", 0, at)
                continue
            line = lines_before + text.count("\n", 0, getattr(error, "pos", start)) + 1
            cause = getattr(error, "msg", "It nests too deep")
            raise InputError(
                f"{path}, line {line}: it is not a whole JSON array of objects within {MAX_ROW_BYTES >> 20} MiB each "
                f"({cause})."
            ) from None
        yield _LINE_BREAK.sub(" ", text[start:end]) + "\n"
        at, is_first = after.end(), False
        if after[1] == "]":
            break
    if (text[at:] + source.read(_STEP_LETTERS)).strip():
        raise InputError(f"{path} goes on after its JSON array. It must have one array, or an object on each line.")


class _ArrayAsLines(io.RawIOBase):
    def __init__(self, stream: pa.NativeFile, path: str) -> None:
        self._source = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
        self._lines, self._held = _lines_of(self._source, path), bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._held) < len(buffer) and (line := next(self._lines, None)):
            self._held += line.encode(errors="surrogateescape")
        count = min(len(buffer), len(self._held))
        memoryview(buffer).cast("B")[:count] = self._held[:count]
        del self._held[:count]
        return count

    def close(self) -> None:
        self._source.close()
        super().close()


def as_json_lines(stream: pa.NativeFile, path: str) -> pa.NativeFile:
    return pa.PythonFile(_ArrayAsLines(stream, path), "r")
