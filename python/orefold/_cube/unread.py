"""The rows of one text file that a cube has not read, and what it will have read once they are in."""

import codecs
import dataclasses
import secrets
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from orefold._config import current_settings
from orefold._data.file_versions import changed_while_read
from orefold._data.sources import Typing
from orefold._errors import InputError
from orefold._record.contents import ROW_END, FileBytes, Prefix, pieces
from orefold._record.read_files import Match, ReadFile, ReadFiles
from orefold._record.rotations import recorded_name
from orefold._text.columns import Faults
from orefold._text.content import Extent
from orefold._text.file import TextFile
from orefold._text.options import TextOptions
from orefold._text.rows import MAX_ROW_BYTES, Text, row_start_after, whole_rows

ON_PURPOSE = "To add all of it on purpose, append it under a new batch id (--batch-id, or batch_id=)."

_TAIL_BYTES = 1 << 16


def _utf8_offset(file: FileBytes, offset: int, options: TextOptions) -> int:
    """The reader counts bytes after it has made them UTF-8, and the record before."""
    if options.is_utf8:
        return offset
    decoder = codecs.getincrementaldecoder(str(options.encoding))()
    return sum(len(decoder.decode(text).encode()) for text in pieces(file.read, 0, offset))


def _body_offset(file: TextFile) -> int:
    """In the file's own encoding."""
    if file.options.is_utf8:
        return file.body
    with file.content.open() as stream:
        return len(stream.read(file.body).decode().encode(str(file.options.encoding)))


def first_row_digest(file: TextFile) -> int:
    """Copies of one file agree in it."""
    with file.content.open() as stream:
        top = stream.read(file.body + _TAIL_BYTES)
    found = ROW_END.search(top, file.body)
    return hash(top[: found.start() + 1 if found else file.body])


class UnreadText:
    """`extent` is for the reader, and is `None` if nothing is new. A last row without a line break is left out of it,
    and is in `open_row`, since the cube must be able to take that back."""

    def __init__(self, file: TextFile, known: ReadFiles, is_repeated: bool) -> None:
        """With `is_repeated`, all rows count as unread."""
        assert file.content.version is not None
        self.file, self._version, self._path = file, file.content.version, recorded_name(file.path)
        self._tell = current_settings().tell
        self.extent: Extent | None = Extent(0, file.content.size)
        self.open_row: bytes | None = None
        self.retracts = False  # Whether the open row that the cube has of this file is read again.
        self.loss: str | None = None
        self.half_line: str | None = None  # It tells of a last line that is no row yet.
        self._open_offset: int | None = None
        self._is_hashed = False
        with self._open() as opened:
            self._is_compressed = opened.is_compressed
            match = known.match(opened.read, self._path)
            if match.contained and not match.contained.is_long and match.unchecked:
                match = Match(Prefix(), diverged=match.contained)
            self._known, self._is_contained = match.continued, match.contained is not None
            self._prefix = match.prefix if match.continued else Prefix().continuing(_body_offset(file))
            self._start = 0
            if is_repeated:
                self.retracts = self._continues_open_row(opened)
            else:
                self._leave_out_known_rows(opened, match)

    @contextmanager
    def _open(self) -> Iterator[FileBytes]:
        with FileBytes(self.file.path, self.file.content.size) as opened:
            self._version.require_intact()
            yield opened

    def _continues_open_row(self, opened: FileBytes) -> bool:
        end = self._prefix.size
        is_open = self._known is not None and self.file.options.extends_ascii and opened.read(end - 1, 1) not in b"\r\n"
        return is_open and opened.read(end, 1) not in b"\r\n"

    def _leave_out_known_rows(self, opened: FileBytes, match: Match) -> None:
        path, known, end = self.file.path, match.known, self._prefix.size
        if known is None:
            return self._judge_overlap(match)
        name = "" if known.path == self._path else f", as {known.path}"
        is_at_end = not opened.read(end, 1) if opened.is_compressed else end >= self.file.content.size
        if match.contained or is_at_end:
            self.extent = None
            longer = "a longer copy of it" if match.contained else "it"
            return self._tell(f"{path} is skipped, since the cube has read {longer}{name}. {ON_PURPOSE}", False)
        self._tell(f"{path}: the cube has read its first {end:,} bytes{name}, so only the rest is added.", False)
        self._start, self.retracts = end if known.open_row is None else known.open_row, known.open_row is not None
        if not self.retracts and self._continues_open_row(opened):
            self.loss = (
                f"{path}: a row was read while it was half written, and the rest of its line is not in the cube."
            )
            rest = opened.read(end, MAX_ROW_BYTES)
            self._start += found.end() if (found := ROW_END.search(rest)) else len(rest)
        self.extent = Extent(_utf8_offset(opened, self._start, self.file.options), self.file.content.size)
        return None

    def _judge_overlap(self, match: Match) -> None:
        """A file that starts like a known one may be a corrected copy, or may only share a banner."""
        if (overlap := match.diverged) is None:
            return
        has_same_name = overlap.known.path == self._path
        earlier = "it did when the cube read it" if has_same_name else f"{overlap.known.path}, which the cube has read"
        fact = f"{self.file.path} starts with the same rows as {earlier}, and then differs."
        if has_same_name and overlap.is_long:
            raise InputError(
                f"{fact} The cube cannot tell which rows are new. If it replaces the earlier file, drop the rows of "
                f"that first. {ON_PURPOSE}"
            )
        if has_same_name or overlap.is_long:
            self._tell(f"{fact} It is taken for a new file, and all of its rows are added.", False)

    def split_off_open_row(self, names: Sequence[str], typing: Typing) -> None:
        """Its cells widen the guesses in `typing`. A line that no writer could make whole is left to the reader."""
        if self.extent is None or self._is_contained or self._is_compressed or not self.file.options.extends_ascii:
            return
        with self._open() as opened:
            start = self._last_row_start(opened, self.extent.size)
            line = self.file.options.as_utf8(opened.read(start, self.extent.size - start))
        if not line.strip():
            return
        if self._is_row(line, names, typing):
            self.open_row = line
        elif b"\n" not in line and self._is_row(self.file.completed(line), names, typing):
            self.half_line = (
                f"{self.file.path} ends in a half-written line, which is not in the cube. Once it is whole, append "
                "the file again or follow it."
            )
        else:
            return
        self._open_offset, self.extent = start, self.extent._replace(size=start)

    def _is_row(self, text: bytes | None, names: Sequence[str], typing: Typing) -> bool:
        try:
            return text is not None and self.file.parse(text, names, typing) is not None
        except Faults:
            return False

    def _last_row_start(self, opened: FileBytes, size: int) -> int:
        """It is `size` if the last row is whole, or is beyond the limit of length."""
        first, reach = max(self._start, self._prefix.body or 0), _TAIL_BYTES
        while opened.read(size - 1, 1) not in b"\r\n" and first < size and reach <= MAX_ROW_BYTES:
            start = first if size - reach <= first else row_start_after(self.file.path, size - reach, self.file.dialect)
            if start < size:
                return start + whole_rows(opened.read(start, size - start), self.file.dialect)
            reach *= 16
        return size

    @property
    def can_observe(self) -> bool:
        """Whether the reader's bytes can be hashed as they pass, which saves decompressing them twice."""
        return self._is_compressed and self.file.options.is_utf8

    def observe(self, offset: int, text: Text) -> None:
        if offset <= self._prefix.size <= offset + len(text):
            self._prefix.extend(text[self._prefix.size - offset :])
            self._is_hashed = self._is_hashed or not text

    def _hash_the_rest(self, cancelled: threading.Event) -> None:
        with self._open() as opened:
            end = sys.maxsize if self._is_compressed else self.file.content.size
            is_whole = self._prefix.read_to(
                end, lambda at, count: b"" if cancelled.is_set() else opened.read(at, count)
            )
        if not (is_whole or self._is_compressed):
            raise changed_while_read(self.file.path)

    def read_file(self, cancelled: threading.Event) -> ReadFile | None:
        """The file as the record is to have it. It is `None` if the record stays as it is."""
        if self.extent is None or self._is_contained:
            return None
        if not self._is_hashed:
            self._hash_the_rest(cancelled)
        prefix = self._prefix
        body, modified = prefix.body or 0, self._version.modified
        if (
            not prefix.checkpoints
            and not prefix.last_bytes[max(len(prefix.last_bytes) + body - prefix.size, 0) :].strip()
        ):
            return None  # A header alone is the start of every file of a log.
        read = ReadFile(secrets.token_hex(8), self._path, modified, body, prefix.checkpoints, prefix.end)
        read = dataclasses.replace(read, open_row=self._open_offset)
        return self._known.continued_by(read) if self._known else read

    def require_unchanged(self, read: ReadFile) -> None:
        """The reader checks samples of a file that has grown, and this checks every byte."""
        if self._version.is_current() or not self._version.is_in_place():
            return
        again = Prefix()
        with self._open() as opened:
            again.read_to(read.end.offset, opened.read)
        if again.end != read.end:
            raise changed_while_read(self.file.path)
