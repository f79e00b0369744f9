"""This module finds the rows of one text file that a cube has not read, and the record that they will leave."""

import codecs
import dataclasses
import itertools
import re
import secrets
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from orefold._config import current_settings
from orefold._cube import cut_lines
from orefold._cube.lookalikes import ON_PURPOSE, check_lookalike
from orefold._record.contents import ROW_CHECKPOINTS, ROW_END, FileBytes, PrefixHash, digest_of_rows, pieces
from orefold._record.read_files import Match, ReadFile, ReadFiles
from orefold._record.rotations import recorded_name
from orefold._sources.base import TypeHints
from orefold._sources.file_versions import changed_while_read
from orefold._sources.parallel import wait_for_turn
from orefold._text.content import FileRange
from orefold._text.file import TextFile
from orefold._text.options import TextOptions
from orefold._text.rows import MAX_ROW_BYTES, Text

_TOP_BYTES = 1 << 16


def _utf8_offset(file: FileBytes, offset: int, options: TextOptions) -> int:
    """Converts an offset in the file's encoding, which the record counts, to one in UTF-8, which the reader counts."""
    if options.is_utf8:
        return offset
    decoder = codecs.getincrementaldecoder(str(options.encoding))()
    return sum(len(decoder.decode(text).encode()) for text in pieces(file.read, 0, offset))


def _body_offset(file: TextFile) -> int:
    """Returns the offset of the first row in the file's own encoding."""
    if file.options.is_utf8:
        return file.body
    with file.content.open() as stream:
        return len(stream.read(file.body).decode().encode(str(file.options.encoding)))


def first_rows_of(file: TextFile) -> list[bytes]:
    with file.content.open() as stream:
        top = stream.read(file.body + _TOP_BYTES)[file.body :]
    return [row[0] for row in itertools.islice(re.finditer(rb"[^\r\n]+", top), ROW_CHECKPOINTS)]


class UnreadText:
    """This is the unread part of one text file. `file_range` is for the reader, and is `None` if nothing is new.

    It may leave out a `first_line` that could be the rest of a row, and an `open_row` without a line break, which the
    cube must be able to take back.
    """

    def __init__(self, file: TextFile, first_rows: list[bytes], known: ReadFiles, is_repeated: bool) -> None:
        """Matches the file against the `known` ones. With `is_repeated`, all rows count as unread."""
        assert file.content.version is not None
        self.file, self.version, self._path = file, file.content.version, recorded_name(file.path)
        self._tell = current_settings().tell
        self.file_range: FileRange | None = FileRange(0, file.content.size)
        self.first_line: bytes | None = None
        self.open_row: bytes | None = None
        self._first_rows = digest_of_rows(first_rows)
        self.retracts = False  # It is true if the open row that the cube has of this file is read again.
        self.loss: str | None = None
        self.half_line: str | None = None  # This note reports a last line that is not yet a row.
        self._open_bytes = 0
        self._is_hashed = False
        self._is_recorded = False  # Once this is true, `read_file` returns the same each time.
        self._id = secrets.token_hex(8)
        with self._open() as opened:
            self._is_compressed = opened.is_compressed
            match = known.match(opened.read, self._path)
            if match.contained and (is_repeated or (match.unchecked and not match.contained.is_long)):
                match = Match(PrefixHash(), diverged=match.contained)
            self.known = match.known
            self.like = match.diverged.known if match.diverged and match.diverged.is_long else None
            self._prefix = match.prefix if match.continued else PrefixHash().continuing(_body_offset(file))
            self._start = 0
            if is_repeated:
                self.retracts = self._continues_open_row(opened)
            else:
                self._leave_out_known_rows(opened, match)

    @contextmanager
    def _open(self) -> Iterator[FileBytes]:
        with FileBytes(self.version.path, self.file.content.size, self.file.path) as opened:
            self.version.require_intact()
            yield opened

    def _continues_open_row(self, opened: FileBytes) -> bool:
        end = self._prefix.size
        is_open = self.known is not None and self.file.options.extends_ascii and opened.read(end - 1, 1) not in b"\r\n"
        return is_open and opened.read(end, 1) not in b"\r\n"

    def _leave_out_known_rows(self, opened: FileBytes, match: Match) -> None:
        path, known, end = self.file.path, match.known, self._prefix.size
        if known is None:
            return None
        name = "" if known.path == self._path else f", as {known.path}"
        is_at_end = not opened.read(end, 1) if opened.is_compressed else end >= self.file.content.size
        if match.unchecked and known.path == self._path and self.version.modified > known.modified:
            check_lookalike(path, known)  # A shorter file that has since taken its name is more likely a correction.
        if match.contained or is_at_end:
            self.file_range = None
            longer = "a longer file that starts alike" if match.contained else "it"
            return self._tell(f"{path} is skipped, since the cube has read {longer}{name}. {ON_PURPOSE}", False)
        self._tell(f"{path}: the cube has read its first {end:,} bytes{name}, so only the rest is added.", False)
        self._start, self.retracts = end if known.open_row is None else known.open_row, known.open_row is not None
        if not self.retracts and self._continues_open_row(opened):
            self.loss = (
                f"{path}: a row was read while it was half written, and the rest of its line is not in the cube."
            )
            rest = opened.read(end, MAX_ROW_BYTES)
            self._start += found.end() if (found := ROW_END.search(rest)) else len(rest)
        self.file_range = FileRange(_utf8_offset(opened, self._start, self.file.options), self.file.content.size)
        return None

    def split_off_first_line(self, names: Sequence[str], hints: TypeHints, may_be_joined: bool) -> None:
        """Sets the first line aside if it may be the rest of a row, as in a new file of a log that has no header."""
        if self.known or self.file.header_cells() or self.file.options.skip or not self.file.options.extends_ascii:
            return
        with self._open() as opened:
            if not (found := re.match(rb"[^\r\n]+[\r\n]", opened.read(0, _TOP_BYTES))):
                return
            line = self.file.options.as_utf8(found[0])
            is_row = cut_lines.as_row(self.file, line, names, hints) is not None
            if may_be_joined or (not is_row and self.file.may_end_a_row(line)):
                self.first_line, self._start = line, found.end()
                self.file_range = FileRange(len(line), self.file.content.size)

    def split_off_open_row(self, names: Sequence[str], hints: TypeHints) -> None:
        """Sets aside a last row that has no line break. Its cells widen the guesses in `hints`."""
        if self.file_range is None or self._is_compressed or not self.file.options.extends_ascii:
            return
        with self._open() as opened:
            first = max(self._start, self._prefix.body or 0)
            start = cut_lines.last_row_start(self.file, opened, first, self.file_range.size)
            line = opened.read(start, self.file_range.size - start)
        if self._take_open_row(names, hints, line):
            self.file_range = self.file_range._replace(size=start)

    def take_last_row(self, names: Sequence[str], hints: TypeHints, text: Text) -> bool:
        """Takes the last row of a compressed file from its reader, since the row's start could not be found before."""
        wait_for_turn()
        return not self._is_recorded and self._take_open_row(names, hints, text)

    def _take_open_row(self, names: Sequence[str], hints: TypeHints, text: Text) -> bool:
        """Returns whether it took the line.

        One that no writer could complete is left to the reader, which reports it.
        """
        line = self.file.options.as_utf8(bytes(text))
        if not line.strip():
            return False
        if cut_lines.as_row(self.file, line, names, hints) is not None:
            self.open_row = line
        elif cut_lines.may_go_on(self.file, line, names, hints):
            self.half_line = cut_lines.half_line_note(self.file.path, line)
        else:
            return False
        self._open_bytes = len(text)
        return True

    @property
    def can_observe(self) -> bool:
        """Returns whether the reader's bytes can be hashed as they pass, which saves decompressing them twice."""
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
        """Returns the file's new entry in the record, or `None` if the record stays as it is."""
        if self.file_range is None:
            return None
        if not self._is_hashed:
            self._hash_the_rest(cancelled)
        self._is_hashed = self._is_recorded = True
        prefix = self._prefix
        body, modified = prefix.body or 0, self.version.modified
        if (
            not prefix.checkpoints
            and not prefix.last_bytes[max(len(prefix.last_bytes) + body - prefix.size, 0) :].strip()
        ):
            return None  # A header alone is the start of every file of a log.
        read = ReadFile(self._id, self._path, modified, body, prefix.checkpoints, prefix.end)
        read = dataclasses.replace(read, first_rows=self._first_rows, last_rows=prefix.last_rows())
        if self._open_bytes:
            start = prefix.size - self._open_bytes
            read = dataclasses.replace(read, open_row=start, open_text=prefix.text_from(start))
        return self.known.continued_by(read) if self.known else read

    def require_unchanged(self, read: ReadFile) -> None:
        """Checks every byte that was read of a file that has changed since. The reader checks only samples."""
        if self.version.is_current() or not self.version.is_in_place():
            return
        again = PrefixHash()
        with self._open() as opened:
            again.read_to(read.end.offset, opened.read)
        if again.end != read.end:
            raise changed_while_read(self.file.path)
