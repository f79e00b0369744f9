"""This module opens one file of a scan in its format, wherever it lies."""

import functools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pyarrow as pa

from orefold._data.arrow_files import ArrowFile
from orefold._data.file_formats import binary_format
from orefold._data.numpy_files import NumpyFile
from orefold._data.parquet_files import ParquetFile
from orefold._data.paths import InputFile
from orefold._data.remote_files import StoredObject
from orefold._data.temporary import FileCopies
from orefold._data.typed_columns import TypedColumns
from orefold._errors import Error, InputError
from orefold._sources.base import FileSplit, RenamedSource, Source
from orefold._sources.file_versions import FileVersion
from orefold._sources.names import respelled
from orefold._sources.parallel import parallel_map
from orefold._sources.stored_index import renamed, with_stored_index
from orefold._text.compression import UNREADABLE
from orefold._text.content import NOT_UTF8, STANDARD_INPUT, FileRange, TextContent
from orefold._text.file import ScanState
from orefold._text.formats import open_sheet, open_text
from orefold._text.options import TextOptions, option
from orefold._text.workbooks import Sheet, SheetContent, sheet_options

_PIPE_STEP_BYTES = 1 << 20
_DOWNLOADS_AT_ONCE = 8


@contextmanager
def errors_naming(path: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except UnicodeError as error:
        if getattr(error, "encoding", "") != "utf-8":
            raise InputError(f"{path} does not have the encoding that was given: {error}") from None
        raise InputError(f"{path} {NOT_UTF8}") from None
    except (ValueError, *UNREADABLE) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _pipe_chunks(path: str) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb") as pipe:
        yield from iter(lambda: pipe.read(_PIPE_STEP_BYTES), b"")


class FileOpener:
    """An opener serves all the files of one scan, and notes the version of each."""

    def __init__(self, given: TextOptions, options: TextOptions, copies: FileCopies, scan_state: ScanState) -> None:
        """`options` adds those of a model's or a cube's first file to the `given` ones."""
        self._given, self._options, self._copies, self.scan_state = given, options, copies, scan_state
        self.versions: dict[str, FileVersion | StoredObject] = {}  # The files were like this when they were opened.
        self._formats: dict[str, str | None] = {}

    def format_of(self, file: InputFile) -> str | None:
        """Returns the file's format, or `None` for text. A pipe or a download is copied for that."""
        if file.path not in self._formats:
            remote = file.remote
            open_file = remote.open if isinstance(remote, StoredObject) else lambda: pa.OSFile(self._location(file))
            with errors_naming(file.path):
                self._formats[file.path] = binary_format(file.path, open_file, self._options.format)
        return self._formats[file.path]

    def _is_read_in_ranges(self, file: InputFile) -> bool:
        return isinstance(file.remote, StoredObject) and self.format_of(file) == "parquet"

    def _location(self, file: InputFile) -> str:
        """Returns a path on this machine that has the file's bytes."""
        if file.is_local:
            return file.path
        return self._copies.path_of(file.path, file.remote.chunks() if file.remote else _pipe_chunks(file.path))

    def size_of(self, file: InputFile) -> int:
        return file.remote.size if isinstance(file.remote, StoredObject) else Path(self._location(file)).stat().st_size

    def download(self, files: Sequence[InputFile]) -> None:
        """Copies the remote files that need it, several at a time."""
        if remote := {file.path: file for file in files if file.remote}:
            work = lambda file: self._is_read_in_ranges(file) or self._location(file)  # noqa: E731
            list(parallel_map(work, remote.values(), _DOWNLOADS_AT_ONCE))

    def open(self, file: InputFile, split: FileSplit, file_range: FileRange | None, like: Sequence[str]) -> Source:
        """Columns take the spellings in `like`, where they differ only in case and spaces."""
        form = self.format_of(file)
        with errors_naming(file.path):
            if form is None:
                return self._open_text(file, split, file_range, like)
            if form == "excel":
                return self._open_sheet(file, split, like)
            source = self._open_typed(file, form, split)
        own = with_stored_index(source.columns)
        names = respelled(own, like) if source._has_own_names() else own
        return source if names == own else RenamedSource(source, renamed(source.columns, names))

    def _open_typed(self, file: InputFile, form: str, split: FileSplit) -> Source:
        stored: ArrowFile | ParquetFile
        if isinstance(file.remote, StoredObject) and self._is_read_in_ranges(file):
            self.versions[file.path] = file.remote
            stored = ParquetFile(file.remote.open, split, is_remote=True)
            return TypedColumns(stored, stored.schema)
        location = self._location(file)
        self.versions[file.path] = FileVersion.of(location)
        if form == "npy":
            return NumpyFile(location, split)
        stored = (
            ArrowFile(location, split)
            if form == "arrow"
            else ParquetFile(functools.partial(pa.OSFile, location), split)
        )
        if isinstance(stored, ArrowFile) and stored.is_stream:
            self.versions[file.path] = FileVersion.of(location, may_grow=True)
        return TypedColumns(stored, stored.schema)

    def _open_text(
        self, file: InputFile, split: FileSplit, file_range: FileRange | None, like: Sequence[str]
    ) -> Source:
        path, options = file.path, self._options
        content = TextContent(path, options, split, None if file.is_local else self._location(file))
        content.is_file = not file.is_pipe
        if options.encoding != self._given.encoding and not options.is_utf8 and content.looks_like_utf8():
            raise InputError(
                f"{path} looks like UTF-8, but the first file was in {options.encoding}. Give the encoding of this "
                f"one ({option('encoding')})."
            )
        if content.is_file and content.version:
            self.versions[path] = content.version
        return open_text(content.within(file_range) if file_range else content, options, like, self.scan_state)

    def _open_sheet(self, file: InputFile, split: FileSplit, like: Sequence[str]) -> Source:
        if foreign := [name for name in ("delimiter", "encoding") if name in self._given.given()]:
            raise InputError(f"{foreign[0]} is for text files, but {file.path} is a workbook.")
        version = self.versions[file.path] = FileVersion.of(self._location(file))
        options = sheet_options(self._options)
        key = (version, options.sheet, options.decimal)
        sheet = self._copies.sheets.get(key) or Sheet(file.path, version.path, options)
        copy = self._copies.path_of(key, sheet.chunks())
        self._copies.sheets[key] = sheet
        version.require_intact()
        return open_sheet(SheetContent(file.path, options, split, copy, sheet), options, like, self.scan_state)
