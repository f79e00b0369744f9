"""This module identifies a file by checksums of its first bytes, which survive growth, renaming and compression."""

import copy
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import xxhash

from orefold._config import current_settings
from orefold._text.compression import decompressed, is_compressed

ROW_CHECKPOINTS = 8  # This many of a file's first rows have a checkpoint each. After them, the offsets double.
ROW_END = re.compile(rb"[^\r\n][\r\n]")

_STEP_BYTES = 1 << 20
_LAST_BYTES = 1 << 14

ReadAt = Callable[[int, int], bytes]  # It takes an offset and a size, and returns fewer bytes only at the end.


class Checkpoint(NamedTuple):
    """A checkpoint is the checksum of a file up to an offset."""

    offset: int
    digest: int  # This is the XXH3 of all bytes before the offset.


class FileBytes:
    """This reads the decompressed bytes of one file, which stays open whatever becomes of its name."""

    def __init__(self, path: str | Path, stored_size: int | None = None, name: str | None = None) -> None:
        """Opens the file, which may be a copy of the one with this `name`.

        If it is compressed, only its first `stored_size` bytes are decompressed.
        """
        self._stored_size = stored_size
        self._file, self.path, self._name = io.FileIO(path), os.fspath(path), name or os.fspath(path)
        self.is_compressed = is_compressed(self._name)
        self._stream: pa.NativeFile | None = None
        self._held, self._held_start = b"", 0  # These bytes end where the stream is.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stream = None
        self._file.close()

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def read(self, offset: int, size: int) -> bytes:
        """Reads bytes at an offset. A compressed file is quick to read only if no offset is less than the last one."""
        if not self.is_compressed:
            return os.pread(self._file.fileno(), max(min(size, self.status().st_size - offset), 0), offset)
        stream, self._stream = self._stream, None  # A stream that fails is not used again.
        if stream is None or offset < self._held_start:
            stored = pa.OSFile(f"/proc/self/fd/{self._file.fileno()}")
            stream = decompressed(stored, self._name, self._stored_size or stored.size())
            self._held, self._held_start = b"", 0
        while (gap := offset - self._held_start - len(self._held)) > 0 and (text := stream.read(min(gap, _STEP_BYTES))):
            self._held, self._held_start = text, self._held_start + len(self._held)
        self._stream = stream
        if gap > 0:
            return b""
        self._held, self._held_start, self._stream = self._held[offset - self._held_start :], offset, None
        self._held += stream.read(max(size - len(self._held), 0))
        self._stream = stream
        return self._held[:size]


def digest_of_rows(rows: Sequence[bytes]) -> int | None:
    """Hashes the rows, or returns `None` if too few are distinct.

    Rows that repeat are no sign that files are related.
    """
    return xxhash.xxh3_64_intdigest(b"\n".join(rows)) if len(set(rows)) == ROW_CHECKPOINTS else None


def pieces(read: ReadAt, start: int, end: int) -> Iterator[bytes]:
    """Yields the bytes of a range in pieces, which stop early if the file does."""
    watch = current_settings().watch
    while start < end and (text := read(start, min(end - start, _STEP_BYTES))):
        if watch is not None:
            watch()
        start += len(text)
        yield text


class PrefixHash:
    """This is the running checksum of a file's first bytes.

    It notes checkpoints once it is told where the rows begin.
    """

    def __init__(self) -> None:
        self.size = 0
        self.last_bytes = b""
        self.body: int | None = None
        self.checkpoints: list[Checkpoint] = []
        self._hash = xxhash.xxh3_64()

    @property
    def end(self) -> Checkpoint:
        return Checkpoint(self.size, self._hash.intdigest())

    def last_rows(self) -> int | None:
        """Returns the digest of its last rows."""
        lines = self.last_bytes[max(len(self.last_bytes) - self.size + (self.body or 0), 0) :].splitlines()
        return digest_of_rows(lines[-ROW_CHECKPOINTS:])

    def text_from(self, offset: int) -> str | None:
        """Returns the bytes from the offset on, as Latin-1, if they are few enough to have been kept."""
        count = self.size - offset
        return self.last_bytes[-count:].decode("latin-1") if count <= len(self.last_bytes) else None

    def continuing(self, body: int, checkpoints: Sequence[Checkpoint] = ()) -> "PrefixHash":
        """Returns a copy that notes further checkpoints."""
        other = copy.copy(self)
        other.body, other.checkpoints, other._hash = body, list(checkpoints), self._hash.copy()
        return other

    def read_to(self, end: int, read: ReadAt) -> bool:
        """Hashes the file up to `end`, and returns whether it is that long."""
        for text in pieces(read, self.size, end):
            self.extend(text)
        return self.size == end

    def extend(self, text: bytes | memoryview) -> None:
        rest = memoryview(text)
        while (count := self._bytes_to_checkpoint(rest)) is not None:
            self._add(rest[:count])
            self.checkpoints.append(self.end)
            rest = rest[count:]
        self._add(rest)

    def _add(self, text: memoryview) -> None:
        self._hash.update(text)
        self.size += len(text)
        self.last_bytes = (self.last_bytes + text[-_LAST_BYTES:])[-_LAST_BYTES:]

    def _bytes_to_checkpoint(self, text: memoryview) -> int | None:
        if self.body is None:
            return None
        if len(self.checkpoints) >= ROW_CHECKPOINTS:
            count = 2 * self.checkpoints[-1].offset - self.size
            return count if count <= len(text) else None
        if self.size > self.body and ROW_END.match(self.last_bytes[-1:] + text[:1]):
            return 1
        found = ROW_END.search(text, max(self.body - self.size, 0))
        return found.end() if found else None
