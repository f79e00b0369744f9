"""The whole lines that a file or a pipe has gained."""

import abc
import dataclasses
import io
import os
import select
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from orefold._live import places
from orefold._live.places import WITNESS_BYTES, Place
from orefold._text.content import count_lines
from orefold._text.rows import LINES, MAX_ROW_BYTES, whole_rows

_BATCH_SECONDS = 0.25
_REMEMBERED_FILES = 8
_HEAD_BYTES = 1 << 22


class Chunk(NamedTuple):
    text: bytes
    lines_before: int
    has_cut_start: bool = False  # Whether its first line began earlier.
    has_cut_end: bool = False  # Whether its only line goes on.


class Tail(abc.ABC):
    place: Place
    finished: Sequence[Place] = ()  # The ends of the last files, to which a slow writer may yet add.
    files_begun = 0
    has_ended = False  # Whether nothing more can come.

    @abc.abstractmethod
    def peek(self, stop: threading.Event) -> Chunk | None:
        """Waits for the lines that follow the place, and gives `None` at the end or when stopped."""

    @abc.abstractmethod
    def head(self) -> bytes:
        """The first whole lines of the present file."""

    @abc.abstractmethod
    def after(self, count: int) -> Place:
        """So many bytes beyond the place, within the last chunk."""

    @abc.abstractmethod
    def close(self) -> None: ...


def _chunk_of(text: bytes, place: Place, last_byte: bytes, is_all: bool) -> Chunk | None:
    has_cut_start = last_byte not in b"\r\n"
    if is_all or (whole := whole_rows(text, LINES)) > 0:
        return Chunk(text if is_all else text[:whole], place.lines, has_cut_start)
    return Chunk(text, place.lines, has_cut_start, True) if len(text) >= MAX_ROW_BYTES else None


class FileTail(Tail):
    def __init__(
        self,
        path: Path,
        place: Place | None,
        finished: Sequence[Place],
        appended: Sequence[Place],
        tell: Callable[[str], None],
    ) -> None:
        """`appended` are where plain appends have ended since the place."""
        self._path, self._tell = path, tell
        self._appended = list(appended)
        self.finished = list(finished)
        self._written = 0
        self._file: io.FileIO | None = None
        self._next: io.FileIO | None = None  # Once this has rows, the writer has left the present file.
        self._due = 0.0
        self._first, self._window, self._window_start = b"", b"", 0
        self._size = -1  # At the last look.
        self._end = -1  # Its size, once it has been left and has stopped growing.
        self.place = place or Place()
        if place is not None:
            self._find_again()

    def peek(self, stop: threading.Event) -> Chunk | None:
        while not stop.wait(max(self._due - time.monotonic(), 0)):
            self._due = time.monotonic() + _BATCH_SECONDS
            if chunk := self._read():
                return chunk
        return None

    def head(self) -> bytes:
        assert self._file is not None
        text = self._window if self._window_start == 0 else os.pread(self._file.fileno(), _HEAD_BYTES, 0)
        return text[: whole_rows(text, LINES) or len(text)]

    def after(self, count: int) -> Place:
        start = self.place.offset - self._window_start
        offset, end = self.place.offset + count, start + count
        lines = self.place.lines + count_lines(self._window[start:end])
        fingerprint = places.fingerprint_of(self._first, self._window[max(end - WITNESS_BYTES, 0) : end], offset)
        return Place(self.place.inode, offset, lines, fingerprint, self._written, offset == self._end)

    def close(self) -> None:
        for file in filter(None, (self._file, self._next)):
            file.close()
        self._file = self._next = None
        self._size = self._end = -1

    def _read(self) -> Chunk | None:
        if self._file is not None and self._next is None:
            self._next = places.successor(self._file, self._path)
        if self._file is None or self.place.offset == self._end:
            self._begin_next()
            return None
        offset = self.place.offset
        self._window_start = max(offset - WITNESS_BYTES, 0)
        start = offset - self._window_start
        status = os.fstat(self._file.fileno())
        earlier_size, self._size, self._written = self._size, status.st_size, status.st_mtime_ns
        size = min(max(self._size - offset, 0), MAX_ROW_BYTES)
        # The bytes before the place come in the same read, so a file that is emptied meanwhile cannot pass.
        self._window = os.pread(self._file.fileno(), start + size, self._window_start)
        self._first = os.pread(self._file.fileno(), WITNESS_BYTES, 0) if self._window_start else self._window
        if places.fingerprint_of(self._first, self._window[:start], offset) != self.place.fingerprint:
            self._find_again()
            return None
        text = self._window[start:]
        is_all = self._next is not None and size < MAX_ROW_BYTES and self._size == earlier_size
        self._end = offset + len(text) if is_all else -1
        if is_all or size == MAX_ROW_BYTES:
            self._due = 0
        return _chunk_of(text, self.place, self._window[max(start - 1, 0) : start], is_all)

    def _begin_next(self) -> None:
        following, self._next = self._next, None
        self.close()
        try:
            self._file = following or io.FileIO(self._path)
        except FileNotFoundError:
            return
        inode = places.inode_of(self._file)
        ends = [*self.finished, self.place] if following else self.finished
        again = (end for end in reversed(ends) if end.inode == inode and end.lines > 1 and end.fits(self._file))
        self.place, self._due = next(again, Place(inode)), 0
        self.finished = [end for end in ends if end.inode != inode][-_REMEMBERED_FILES:]
        self.files_begun += 1
        self._skip_appended(self._file)

    def _skip_appended(self, file: io.FileIO) -> None:
        fitting = [end for end in self._appended if end.fits(file)]
        self._appended = [end for end in self._appended if end not in fitting]
        furthest = max(fitting, key=lambda end: end.offset, default=self.place)
        if furthest.offset > self.place.offset:
            self.place = dataclasses.replace(furthest.counted_in(file), inode=self.place.inode)

    def _find_again(self) -> None:
        self.close()
        self._file, self._due = places.find(self.place, self._path), 0
        if self._file is not None:
            self.place = dataclasses.replace(self.place, inode=places.inode_of(self._file))
            self._skip_appended(self._file)
            return
        if not self.place.is_end:
            self._tell(
                f"{self._path} has been replaced or emptied, and no uncompressed copy of it lies beside it. Any lines "
                f"that it had after line {self.place.lines:,} are not in the cube. The new file is read from its start."
            )
        if newer := places.newer_kin(self.place, self._path):
            self._tell(f"Not read, although written since: {', '.join(newer)}. If they are of this log, append them.")


class PipeTail(Tail):
    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._text, self._text_start = b"", 0
        self._head, self._last_byte = b"", b""
        self.place = Place()

    def peek(self, stop: threading.Event) -> Chunk | None:
        if used := self.place.offset - self._text_start:
            self._last_byte = self._text[used - 1 : used]
            self._text, self._text_start = self._text[used:], self.place.offset
        while True:
            if not stop.is_set():
                self._gather()
            if self._text and (chunk := _chunk_of(self._text, self.place, self._last_byte, self.has_ended)):
                return chunk
            if self.has_ended or stop.is_set():  # A pipe cannot give its half line again.
                return Chunk(self._text, self.place.lines, has_cut_end=True) if self._text else None

    def head(self) -> bytes:
        return self._head if self.has_ended else self._head[: whole_rows(self._head, LINES)]

    def after(self, count: int) -> Place:
        start = self.place.offset - self._text_start
        return Place(0, self.place.offset + count, self.place.lines + count_lines(self._text[start : start + count]))

    def close(self) -> None:
        self._file.close()

    def _gather(self) -> None:
        pieces, size, due = [], len(self._text), time.monotonic() + _BATCH_SECONDS
        while size < MAX_ROW_BYTES and not self.has_ended and (left := due - time.monotonic()) > 0:
            if select.select([self._file], [], [], left)[0]:
                pieces.append(os.read(self._file.fileno(), 1 << 20))
                size += len(pieces[-1])
                self.has_ended = not pieces[-1]
        gained = b"".join(pieces)
        self._text += gained
        if len(self._head) < _HEAD_BYTES:
            self._head += gained
