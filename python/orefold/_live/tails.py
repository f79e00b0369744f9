"""This module reads the whole lines that a file or a pipe has gained."""

import dataclasses
import io
import os
import secrets
import select
import time
from pathlib import Path
from typing import NamedTuple

from orefold._record.contents import FileBytes, PrefixHash, ReadAt, pieces
from orefold._record.read_files import Match, ReadFile, ReadFiles
from orefold._text.content import count_lines
from orefold._text.rows import LINES, MAX_ROW_BYTES, whole_rows

_HEAD_BYTES = 1 << 22


class Chunk(NamedTuple):
    """A chunk is a run of new lines from a file or a pipe."""

    text: bytes
    lines_before: int
    has_cut_start: bool = False  # It is true if the first line began earlier.
    has_cut_end: bool = False  # It is true if the only line goes on.
    is_open: bool = False  # It is true if the one row lacks a line break, so that a writer may yet go on with it.


class FileSignature(NamedTuple):
    """A signature identifies a file's state. While it stays the same, the file need not be read again."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileSignature":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


def _reader_of(text: bytes) -> ReadAt:
    return lambda offset, size: text[offset : offset + size]


def _whole_lines(text: bytes, lines_before: int, last_byte: bytes) -> Chunk | None:
    has_cut_start = last_byte not in b"\r\n"
    if (whole := whole_rows(text, LINES)) > 0:
        return Chunk(text[:whole], lines_before, has_cut_start)
    return Chunk(text, lines_before, has_cut_start, True) if len(text) >= MAX_ROW_BYTES else None


class FileTail:
    """A tail is one open file of a log, with the position in it that the cube has reached."""

    def __init__(self, path: Path, log: str) -> None:
        self.path, self._log = path, log
        self._file = FileBytes(path)
        self.match = Match(PrefixHash())
        self.id = ""  # It names the content in the record, or will once some of it is read.
        self.head_changes = 0  # It rises whenever the file may have got other first lines.
        self.has_rest = False  # It is true if the last read left bytes without a line break.
        self._lines: int | None = None  # It counts the lines before the end of the match's prefix.
        self._matched: FileSignature | None = None
        self._head: bytes | None = None
        self._rowless: tuple[bytes, ...] = ()

    def close(self) -> None:
        self._file.close()

    def signature(self) -> FileSignature:
        return FileSignature.of(self._file.status())

    def starts_with(self, other: "FileTail") -> bool:
        """Returns whether this file starts with all of another, which has at most one row."""
        text = other._file.read(0, MAX_ROW_BYTES)
        return self._file.read(0, len(text)) == text

    def locate(self, files: ReadFiles) -> None:
        """Matches the file against the record, unless the last match is sure to hold."""
        known = self.match.continued
        now = known and files.by_id.get(known.id)
        is_settled = known and now and (now.end, now.open_row) == (known.end, known.open_row)
        is_waiting = self.match.contained or (self.match.diverged and self.match.diverged.is_long)
        signature = self.signature()
        if self._matched and (is_settled or (is_waiting and not known and signature == self._matched)):
            return
        self._matched = self._head = None
        self.match = files.match(self._file.read, self._log)
        self._matched, self.head_changes = signature, self.head_changes + 1
        known = self.match.continued
        self.id, self._lines = (known.id, known.lines) if known else (secrets.token_hex(8), 0)

    def likely_match(self, files: ReadFiles) -> ReadFile | None:
        """Returns the known file that this one probably is. It goes by the first lines alone, and so is quick."""
        top = self._file.read(0, 1 << 16)
        read = self._file.read if len(top) < 1 << 16 or files.has_fingerprints else _reader_of(top)
        return files.match(read, self._log).known

    def read(self, files: ReadFiles, takes_open_row: bool) -> Chunk | None:
        """Returns the lines that follow the position. With `takes_open_row`, a last one needs no line break."""
        self.locate(files)
        self.has_rest = False
        if self.match.contained:
            return None
        prefix, start = self.match.prefix, self._start()
        first = max(min(start - 1, prefix.size - len(prefix.last_bytes)), 0)
        # The bytes before the position come in the same read, so a file that is rewritten meanwhile cannot pass.
        window = self._file.read(first, start - first + MAX_ROW_BYTES)
        text = window[start - first :]
        if not window[: prefix.size - first].endswith(prefix.last_bytes) or self._has_become_known(files, text):
            self._matched, self.match = None, Match(PrefixHash())
            return self.read(files, takes_open_row)
        if len(window) == prefix.size - first:
            return None
        if start and self._head is None:
            self._head, self._lines = self._file.read(0, _HEAD_BYTES), self._count_lines()
            return self.read(files, takes_open_row)  # Reading again shows that those were of the same file.
        last_byte = window[start - first - 1 : start - first] if start else b""
        lines_before = self._count_lines() - count_lines(text[: prefix.size - start])
        chunk = _whole_lines(text, lines_before, last_byte)
        if chunk and chunk.text not in self._rowless:
            return chunk
        self.has_rest = bool(text[len(chunk.text) if chunk else 0 :].strip()) and text not in self._rowless
        if self.has_rest and (takes_open_row or self._file.is_compressed):
            return Chunk(text, lines_before, last_byte not in b"\r\n", is_open=True)
        return None

    def note_rowless(self, chunk: Chunk) -> None:
        """Remembers that the chunk has only a header, which will be read with the first row."""
        self._rowless = (*self._rowless[-1:], chunk.text)

    def _start(self) -> int:
        known = self.match.continued
        return self.match.prefix.size if known is None or known.open_row is None else known.open_row

    def _has_become_known(self, files: ReadFiles, text: bytes) -> bool:
        """Matches a changed file again, since one that seemed new may have been half way through being rewritten."""
        if self.match.continued or self.match.diverged or self.signature() == self._matched:
            return False
        return files.match(_reader_of(text), self._log).known is not None

    def _count_lines(self) -> int:
        if self._lines is None:
            texts = pieces(self._file.read, 0, self.match.prefix.size)
            self._lines = sum(count_lines(text.removesuffix(b"\r")) for text in texts)
        return self._lines

    def head(self, chunk: Chunk) -> bytes:
        """Returns the first whole lines."""
        text = self._head if self._start() and self._head else chunk.text[:_HEAD_BYTES]
        return text[: whole_rows(text, LINES) or len(text)]

    def advance(self, chunk: Chunk, head_lines: int) -> ReadFile:
        """Moves the position past the chunk, and returns the file's new entry in the record."""
        known, prefix, start = self.match.continued, self.match.prefix, self._start()
        if start == 0:
            self._head = chunk.text[:_HEAD_BYTES]
        if known is None:
            prefix = prefix.continuing(sum(map(len, chunk.text.splitlines(keepends=True)[:head_lines])))
        prefix.extend(chunk.text[prefix.size - start :])
        self._lines = chunk.lines_before + count_lines(chunk.text)
        read = ReadFile(
            self.id,
            self._log,
            self.signature().modified,
            prefix.body or 0,
            list(prefix.checkpoints),
            prefix.end,
            self._lines,
        )
        if chunk.is_open:
            line = start + whole_rows(chunk.text, LINES)
            read = dataclasses.replace(read, open_row=start, open_text=prefix.text_from(line))
        self.match = Match(prefix, read)
        return read


class PipeTail:
    """This buffers the lines of a pipe. A pipe has no position to return to, so it is not in the record."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._text, self._head, self._last_byte = b"", b"", b""
        self._lines = 0
        self.has_ended = False

    def close(self) -> None:
        self._file.close()

    def gather(self, seconds: float) -> None:
        pieces, size, due = [], len(self._text), time.monotonic() + seconds
        while size < MAX_ROW_BYTES and not self.has_ended and (left := due - time.monotonic()) > 0:
            if select.select([self._file], [], [], left)[0]:
                pieces.append(os.read(self._file.fileno(), 1 << 20))
                size += len(pieces[-1])
                self.has_ended = not pieces[-1]
        gained = b"".join(pieces)
        self._text += gained
        if len(self._head) < _HEAD_BYTES:
            self._head += gained

    def read(self, is_stopped: bool) -> Chunk | None:
        if self.has_ended and self._text:
            return Chunk(self._text, self._lines, self._last_byte not in b"\r\n")
        if chunk := _whole_lines(self._text, self._lines, self._last_byte):
            return chunk
        # A pipe cannot give its half line again.
        return Chunk(self._text, self._lines, has_cut_end=True) if is_stopped and self._text else None

    def head(self) -> bytes:
        return self._head if self.has_ended else self._head[: whole_rows(self._head, LINES)]

    def advance(self, chunk: Chunk) -> None:
        self._text, self._last_byte = self._text[len(chunk.text) :], chunk.text[-1:]
        self._lines += count_lines(chunk.text)
