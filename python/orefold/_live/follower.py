"""Appending to a cube whatever a file or a pipe gains, exactly once."""

import dataclasses
import errno
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from orefold._cube.cube import Cube
from orefold._data.scan import is_binary
from orefold._errors import InputError
from orefold._live import bookmarks
from orefold._live.bad_lines import BadLineFile
from orefold._live.bookmarks import Bookmark
from orefold._live.founding import Plan
from orefold._live.lines import BadLine, LineReader
from orefold._live.places import Place
from orefold._live.tails import Chunk, FileTail, PipeTail, Tail
from orefold._printable import counted
from orefold._text.content import STANDARD_INPUT, count_lines, is_compressed
from orefold._text.options import TextOptions

_REPORT_SECONDS = 10


def _require_followable(source: str, options: TextOptions) -> None:
    if is_binary(source) or is_compressed(source):
        raise InputError(f"{source} cannot be followed. Only uncompressed CSV and JSON Lines grow by lines.")
    if not options.is_utf8 and '\n,"'.encode(str(options.encoding)) != b'\n,"':
        raise InputError(f"Text in {options.encoding} cannot be followed, as it does not extend ASCII.")


class Follower:
    def __init__(
        self, cube: Cube | None, source: str, options: TextOptions, bad_path: Path, tell: Callable[[str], None]
    ) -> None:
        """Without a cube, call `found` first."""
        _require_followable(source, options)
        self._cube, self._source, self._options, self._tell = cube, source, options, tell
        self._name: str | None = None  # A pipe has no bookmark.
        self._committed = ""
        self._tail = self._open()
        self._bad_file = BadLineFile(bad_path, self._bookmark.bad_bytes)
        self._reader: LineReader | None = None
        self._reader_file = -1
        self._unreported: list[BadLine] = []
        self._unreported_count, self._report_due = 0, 0.0
        self.rows, self.bad_lines, self.empty_rows = 0, 0, 0  # Since this began.

    def status(self) -> dict[str, Any]:
        return {"file": Path(self._source).name, "rows": self.rows, "bad_lines": self._bookmark.bad_lines}

    def counts(self) -> dict[str, int]:
        return {"appended_rows": self.rows, "bad_lines": self.bad_lines, "empty_rows": self.empty_rows}

    def found(self, plan: Plan, stop: threading.Event) -> Cube | None:
        """Waits for the first rows, whose types the new cube takes. `None` if there never are any."""
        while self._cube is None and (chunk := self._tail.peek(stop)) is not None:
            if reader := LineReader.of(self._source, self._tail.head(), self._options):
                self._cube = plan.empty_cube(reader, chunk)
            if self._tail.has_ended or stop.is_set():
                break
        return self._cube

    def run(self, stop: threading.Event) -> None:
        """Until a pipe ends, or `stop` is set."""
        assert self._cube is not None
        self._names, self._typing = self._cube._columns_and_typing()
        try:
            if not self._committed:  # From here on, a crash's bad lines can be told from older ones.
                self._commit(None, self._bookmark.place, [])
            while (chunk := self._tail.peek(stop)) is not None:
                self._append(chunk)
                self._report(is_last=False)
        finally:
            self._tail.close()
            self._report(is_last=True)

    def _open(self) -> Tail:
        self._bookmark = Bookmark()
        path = Path(self._source)
        if self._source == STANDARD_INPUT:
            return PipeTail(io.FileIO(sys.stdin.fileno(), closefd=False))
        if path.exists() and not path.is_file():
            return PipeTail(io.FileIO(path))
        self._name = bookmarks.name_for(path)
        self._committed = self._cube._bookmarks().get(self._name, "") if self._cube else ""
        self._bookmark = Bookmark.parse(self._committed)
        if not self._committed and not path.exists():
            raise InputError(f"{path}: {os.strerror(errno.ENOENT)}.")
        place = self._bookmark.place
        if place is None and self._cube is not None and path.exists():
            place = bookmarks.place_reached(self._cube, path)
        self._bookmark = dataclasses.replace(self._bookmark, place=place)
        appended = bookmarks.ends_after(self._cube, place) if self._cube and place else []
        tail = FileTail(path, place, self._bookmark.finished, appended, self._tell)
        self._tell(f"Following {path} from {f'line {tail.place.lines + 1:,}' if place else 'its start'}.")
        return tail

    def _reader_now(self) -> LineReader | None:
        if self._reader is None or self._reader_file != self._tail.files_begun:
            head, earlier = self._tail.head(), self._bookmark.header
            self._reader = LineReader.of(self._source, head, self._options, self._names, earlier)
            self._reader_file = self._tail.files_begun
            if self._reader is not None and earlier is None:
                self._tell(f"{self._source}: {self._reader.file.guesses()}.")
        return self._reader

    def _append(self, chunk: Chunk) -> None:
        reader, place = self._reader_now(), self._tail.after(len(chunk.text))
        batch, empty_rows, bad = (
            reader.read(chunk, self._names, self._typing) if reader and chunk.text else (None, 0, [])
        )
        try:
            self._commit(batch, place, bad)
        except _Refused as refusal:  # The cube has limits of its own, such as on years. Halving finds the line.
            lines = chunk.text.splitlines(keepends=True)
            if len(lines) > 1:
                first = b"".join(lines[: len(lines) // 2])
                self._append(chunk._replace(text=first))
                self._append(Chunk(chunk.text[len(first) :], chunk.lines_before + count_lines(first)))
                return
            reason = str(refusal).removeprefix("Row 0 (from 0) of ")
            self._commit(None, place, [BadLine(chunk.lines_before + 1, reason, lines[0].rstrip(b"\r\n"))])
        self._tail.place = place
        self.empty_rows += empty_rows

    def _commit(self, batch: pa.RecordBatch | None, place: Place | None, bad: list[BadLine]) -> None:
        assert self._cube is not None
        self._bad_file.add(self._source, bad)
        header = self._reader.header if self._reader else self._bookmark.header
        bookmark = Bookmark(
            place, self._tail.finished, header, self._bookmark.bad_lines + len(bad), self._bad_file.size()
        )
        try:
            if self._name is not None:
                is_alone = self._cube._advance(batch, self._name, self._committed, bookmark.as_text())
            else:
                is_alone = batch is None or self._cube.append(batch)
        except InputError as error:
            raise (_Refused(error) if batch else error) from None
        if not is_alone:
            raise InputError(f"Another process is following {self._source} into this cube. Stop one of the two.")
        self._bad_file.settle(self._source, bad)
        self._bookmark, self._committed = bookmark, bookmark.as_text()
        self.rows += 0 if batch is None else len(batch)
        self.bad_lines += len(bad)
        self._unreported = self._unreported or bad[:1]
        self._unreported_count += len(bad)

    def _report(self, is_last: bool) -> None:
        if self._unreported and (is_last or time.monotonic() >= self._report_due):
            line, reason, _ = self._unreported[0]
            count = counted(self._unreported_count, "bad line")
            self._tell(f"Set {count} aside in {self._bad_file.path}, from line {line:,}: {reason}")
            self._unreported, self._unreported_count = [], 0
            self._report_due = time.monotonic() + _REPORT_SECONDS


class _Refused(Exception):
    """The cube would not take a batch."""
