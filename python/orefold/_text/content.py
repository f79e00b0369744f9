"""This module reads the bytes of a text file or a pipe, uncompressed and as UTF-8. Offsets count those bytes."""

import contextlib
import copy
import io
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa

from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.base import WHOLE, FileSplit
from orefold._sources.file_versions import FileVersion, changed_while_read
from orefold._text.compression import UNREADABLE, decompressed, is_compressed
from orefold._text.json_arrays import as_json_lines
from orefold._text.options import TextOptions, option
from orefold._text.rows import MAX_ROW_BYTES, Dialect, Text, row_start_after, whole_rows

STANDARD_INPUT = "-"
SAMPLE_LINES = 100
NOT_UTF8 = f"is not UTF-8 text. Give its encoding, such as cp1252 or utf-16 ({option('encoding')})."

_LEAST_SAMPLE_LINES = 10
_SAMPLE_LETTERS = 1 << 20  # As cells, they take twenty times as much.
_STEP_BYTES = 1 << 20
_LONGEST_USUAL_LINE = 1 << 15
_HALF_LETTER = re.compile(r"[\udcc2-\udcf4][\udc80-\udcbf]{0,2}\Z")  # A writer may be in the middle of one.
_LINE_FEED = re.compile(b"\n")
_TOO_LONG = f"a row is longer than {MAX_ROW_BYTES >> 20} MiB, which is the limit, or a quote is never closed."


def is_empty(path: str) -> bool:
    """Returns whether the file has no content. A damaged file does not count, so that reading it names the damage."""
    with contextlib.suppress(*UNREADABLE), pa.OSFile(path) as stored:
        return not decompressed(stored, path).read(1)
    return False


def _size_of(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


class Head(NamedTuple):
    """The head is the first lines, from which all else is guessed.

    Bytes that are not UTF-8 are lone surrogates in it.
    """

    top: int  # This offset follows a byte-order mark, the lines that `skip` names, and one such as `sep=;`.
    start: int  # This offset follows blank lines too.
    lines: list[str]
    declared_delimiter: str | None

    @classmethod
    def read(cls, stream: io.BytesIO | pa.NativeFile, skip: int | None) -> "Head":
        with io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="") as text:
            first = text.readline(MAX_ROW_BYTES)
            start = 3 * first.startswith("\ufeff")
            rest = iter(lambda: text.readline(MAX_ROW_BYTES), "")
            source = itertools.chain([first.removeprefix("\ufeff")], rest)
            start += sum(map(_size_of, itertools.islice(source, min(skip or 0, sys.maxsize))))
            top = start
            for line in source:
                if not line.isspace():
                    break
                start += _size_of(line)
            else:
                return cls(top, start, [], None)
            declared = re.fullmatch(r'"?sep=([\t -!#-~])"?\1*[\r\n]*', line)
            lines, letters = [] if declared else [line], len(line)
            for later in source:
                if len(lines) >= (SAMPLE_LINES if letters < _SAMPLE_LETTERS else _LEAST_SAMPLE_LINES):
                    break
                lines.append(later)
                letters += len(later)
        if declared:
            return cls(start + len(line), start + len(line), lines, declared[1])
        return cls(top, start, lines, None)

    @property
    def text(self) -> str:
        return "".join(self.lines)

    def offset_of(self, letters: int) -> int:
        return self.start + _size_of(self.text[:letters])


class ByteSpan(NamedTuple):
    """A span has the offsets at which some rows start and end."""

    start: int
    end: int


class FileRange(NamedTuple):
    """Only this range of a file is read."""

    start: int  # Rows before this offset are left out.
    size: int  # So is all that follows this many bytes of the file, as it is stored.


class TextBlock(NamedTuple):
    """A block is a run of whole rows, with its offset in the content."""

    offset: int
    text: Text


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


class TextContent:
    """This opens the content of one text file, and cuts it into blocks of whole rows."""

    def __init__(
        self, path: str, options: TextOptions, split: FileSplit = WHOLE, stand_in: bytes | str | None = None
    ) -> None:
        """Notes the file's version.

        `stand_in` is read in place of the file: the text itself, or the path of a pipe's copy.
        """
        self.path = path
        self.split = split
        self._options = options
        self._text = stand_in if isinstance(stand_in, bytes) else b""
        self.version = None if isinstance(stand_in, bytes) else FileVersion.of(stand_in or path, may_grow=True)
        self.is_file = stand_in is None  # It is true if the content is a file's own text, which may grow by lines.
        self.is_json_array = False
        self.is_plain = options.is_utf8 and not is_compressed(path)  # It is true if offsets are the file's own.
        self._start = 0
        self.size = self.version.size if self.version else len(self._text)  # What a writer adds later is not read.
        self._is_half_written: bool | None = None
        # It gets each offset and the bytes there as a compressed file is read, and no bytes at its end.
        self.observer: Callable[[int, Text], None] = lambda _offset, _text: None
        # It gets a last row that has no line break, and returns whether it has taken the row from the reader.
        self.takes_last_row: Callable[[Text], bool] = lambda _text: False

    def within(self, file_range: FileRange) -> "TextContent":
        if file_range.size > self.size:
            raise changed_while_read(self.path)
        part = copy.copy(self)
        part._start, part.size = file_range
        return part

    def as_json_array(self) -> "TextContent":
        """Returns the content with each element of its array on a line."""
        lines = copy.copy(self)
        lines.is_json_array, lines.is_plain, lines.is_file = True, False, False
        return lines

    def head(self, skip: int | None) -> Head:
        return self.checked(Head.read(self.open(), skip), skip)

    def checked(self, head: Head, skip: int | None) -> Head:
        if not head.text.strip():
            skipped = f" after its first {counted(skip, 'line')}" if skip else ""
            raise InputError(f"{self.path} is empty{skipped}.")
        if max(map(len, head.lines)) >= MAX_ROW_BYTES:
            raise InputError(f"{self.path}: {_TOO_LONG}")
        if head.text.startswith("PK\x03\x04"):
            raise InputError(f"{self.path} holds a workbook or a ZIP archive, and no text. Unpack it.")
        if head.text.startswith(("PAR1\x15", "ARROW1\0")):
            raise InputError(
                f"{self.path} holds Parquet or Arrow data, and no text. Unpack it, or leave out the format."
            )
        if head.text.startswith(("\x1f\udc8b", "(\udcb5/\udcfd")):
            raise InputError(f"{self.path} is compressed. Give it a name that ends in .gz or .zst, as fits.")
        if head.text.startswith("SQLite format 3\0"):
            raise InputError(f"{self.path} is an SQLite database, which is not read. Export its table as CSV.")
        undecoded = re.findall("[\udc80-\udcff].*", _HALF_LETTER.sub("", head.text))
        allowed = len(head.lines) // 10 if self._options.skips_bad_lines else 0
        if "\0" in head.lines[0] or len(undecoded) > allowed or (undecoded and undecoded[0] in head.lines[0]):
            raise InputError(f"{self.path} {NOT_UTF8}")
        return head

    def looks_like_utf8(self) -> bool:
        """Returns whether the first bytes, before transcoding, have non-ASCII letters that are valid UTF-8."""
        with self._decompressed(None) as stream:
            top = stream.read(_STEP_BYTES)
        return not top.isascii() and "\ufffd" not in top.decode(errors="replace")[:-1]

    def last_bytes(self, count: int) -> TextBlock:
        """Returns the end of the content. All of a compressed file must be read for it."""
        with self.open(self.size) as stream:
            offset, text = stream.seek(max(self.size - count, 0)) if self.is_plain else 0, b""
            for step in _steps(stream, self.size - offset if self.is_plain else sys.maxsize):
                offset, text = offset + max(len(text) + len(step) - count, 0), (text + step)[-count:]
        return TextBlock(offset, text)

    def span_of(self, split: FileSplit, body: int, dialect: Dialect) -> ByteSpan:
        """Returns the split's rows, where the file's first is at `body`.

        A file that cannot be cut goes whole to one split.
        """
        body = max(body, self._start)
        if not self.is_plain:
            return ByteSpan(body, sys.maxsize if split.holds(0, 1, 1) else 0)

        def cut(share: Fraction) -> int:
            if share in (0, 1) or self.version is None:
                return self.size if share else body
            offset = max(self._start + int(share * (self.size - self._start)), body)
            return min(row_start_after(self.version.path, offset, dialect), self.size)

        return ByteSpan(cut(split.start), cut(split.end))

    def blocks(
        self, span: ByteSpan, dialect: Dialect, size: int, opened: pa.NativeFile | None = None
    ) -> Iterator[TextBlock]:
        """Yields blocks of about `size` bytes.

        It closes the `opened` file, and fails if that has been cut or rewritten.
        """
        offset, end = span
        if offset >= end:
            self._require_intact()
            return
        with opened or self.open(self.size) as stream:
            if self.is_plain:
                stream.seek(offset)
            else:
                for number, skipped in enumerate(_steps(stream, offset)):
                    self.observer(number * _STEP_BYTES, skipped)
            rest = memoryview(b"")
            while True:
                # pyarrow's pool uses memory again, where Python would get fresh pages and clear them.
                text = memoryview(pa.allocate_buffer(min(max(size, 2 * len(rest)), end - offset))).cast("B")
                text[: len(rest)] = rest
                count = stream.readinto(text[len(rest) :]) if len(text) > len(rest) else 0
                self.observer(offset + len(rest), text[len(rest) : len(rest) + count])
                if count == 0:
                    break
                whole = whole_rows(text[: len(rest) + count], dialect)
                rest = text[whole : len(rest) + count]
                if len(rest) >= MAX_ROW_BYTES:
                    raise InputError(f"{self.place_of(offset + whole)}: {_TOO_LONG}")
                if whole > 0:
                    yield TextBlock(offset, text[:whole])
                    offset += whole
            self._require_intact()
            if self.is_plain and offset + len(rest) < end:
                raise changed_while_read(self.path)
            if rest and not (self._ends_in_half_line(stream, rest) if self.is_plain else self.takes_last_row(rest)):
                yield TextBlock(offset, rest)

    def _ends_in_half_line(self, stream: pa.NativeFile, rest: memoryview) -> bool:
        """Returns whether a writer has gone on with the last line. The first answer stands, so all passes agree."""
        if self._is_half_written is None and bytes(rest[-1:]) != b"\r":
            self._is_half_written = stream.read(1) not in b"\r\n"
        return bool(self._is_half_written)

    def _require_intact(self) -> None:
        if self.version:
            self.version.require_intact_if_in_place()

    def place_of(self, offset: int, lines_after: int = 0) -> str:
        line, last = 1 + lines_after, b""
        with self.open() as stream:
            for text in _steps(stream, offset):
                line += count_lines(text) - (last + text[:1] == b"\r\n")
                last = text[-1:]
        return self._place_of_line(line)

    def _place_of_line(self, line: int) -> str:
        return f"{self.path}, {'element' if self.is_json_array else 'line'} {line}"

    def open(self, size: int | None = None) -> pa.NativeFile:
        """Opens the content as UTF-8. Unless the file is plain, the stream ends after `size` stored bytes."""
        stream = self._decompressed(size)
        if not self._options.is_utf8:
            stream = pa.transcoding_input_stream(stream, self._options.encoding, "utf8")
        return as_json_lines(stream, self.path) if self.is_json_array else stream

    def _decompressed(self, size: int | None) -> pa.NativeFile:
        if self.version is None:
            return pa.BufferReader(self._text)
        file = pa.OSFile(self.version.path)
        self.version.require_intact()
        return decompressed(file, self.path, None if self.is_plain else size)


def lines_within(file: pa.NativeFile, span: ByteSpan, offset: int, size: int, dialect: Dialect) -> TextBlock | None:
    """Returns the lines that begin in `size` bytes of a plain file, or `None` unless the last of them soon ends a row.

    They are whole rows only if the lines before them were. Threads may call it at the same time.
    """
    first = max(offset - 1, span.start)
    length = min(offset + size + _LONGEST_USUAL_LINE, span.end) - first
    text = memoryview(file.get_stream(first, length).read_buffer(length)).cast("B")
    before = _LINE_FEED.search(text)
    last = _LINE_FEED.search(text, min(offset + size, span.end) - 1 - first)
    if before is None or last is None:
        return None
    start = before.end() if offset > span.start else 0
    lines = text[start : last.end()]
    return TextBlock(first + start, lines) if lines and whole_rows(lines, dialect) == len(lines) else None


def _steps(stream: pa.NativeFile, count: int) -> Iterator[bytes]:
    while count > 0 and (text := stream.read(min(count, _STEP_BYTES))):
        count -= len(text)
        yield text
