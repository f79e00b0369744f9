import dataclasses
import errno
import functools
import glob
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from orefold._data.arrow_files import ArrowFile
from orefold._data.numpy_files import NumpyFile
from orefold._data.parquet_files import ParquetFile
from orefold._data.selection import Selection
from orefold._data.table_scan import TABLE_OPTIONS, TableScan
from orefold._data.tables import source_of_table
from orefold._data.temporary import PipeCopies
from orefold._data.typed_columns import TypedColumns
from orefold._errors import Error, InputError, InputTypeError
from orefold._sources.base import (
    WHOLE,
    FileSplit,
    RenamedSource,
    Source,
    Stream,
    TypeHints,
    read_through,
    require_columns,
)
from orefold._sources.expressions import Expressions
from orefold._sources.file_versions import FileVersion
from orefold._sources.names import as_list, respelled
from orefold._sources.reader_memory import releasing_freed_memory
from orefold._sources.stored_index import renamed, with_stored_index
from orefold._text.content import NOT_UTF8, STANDARD_INPUT, UNREADABLE, FileRange, TextContent, is_empty
from orefold._text.file import ScanState, TextFile
from orefold._text.formats import open_text
from orefold._text.options import TextOptions, option
from orefold._text.read_spec import ReadSpec
from orefold._text.row_places import line_of_row
from orefold._text.value_format import ValueFormat

PathLike = str | os.PathLike[str]

_BINARY_FORMATS: dict[str, type[ArrowFile | NumpyFile | ParquetFile]] = {
    ".npy": NumpyFile,
    **dict.fromkeys([".parquet", ".pq"], ParquetFile),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], ArrowFile),
}


def scan(
    data: Any,
    columns: Sequence[str] | None = None,
    *,
    exclude: Sequence[str] | None = None,
    where: str | Sequence[str] | None = None,
    derive: Mapping[str, str] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Sequence[str | float] | str | float | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    types: Mapping[str, str] | None = None,
    format: str | None = None,
    sheet: str | int | None = None,
    timezone: str | None = None,
    on_bad_lines: str | None = None,
) -> Selection:
    """Choose the rows and columns of files or a table, for an estimator or a cube. They are read when they are needed.

    Whatever is left out of a file, such as a title or an empty row, is told in a warning. The parameters from
    `delimiter` on are for text, except `missing`.

    Parameters
    ----------
    data : path, glob pattern, list of them, table, stream or matrix
        A file is `.parquet`, `.arrow`, `.npy`, or else delimited text or JSON Lines, which may be compressed (`.gz`,
        `.zst`, `.bz2`, `.xz`, `.lz4`). `"-"` is standard input. Rows follow the order of the files; a pattern's matches
        are sorted. Columns are matched by name.
    columns, exclude : list of str, optional
        These name the columns to use, and those to leave out. Columns without a header are `c1`, `c2`, ... An index
        that pandas or Dask has stored is left out unless it is named.
    where : str or list of str, optional
        Keep only the rows that meet these conditions, which are in DuckDB's SQL. They may use derived columns. A cube
        applies them to its appends too, while a model does not apply them to predictions.
    derive : dict, optional
        Compute columns by SQL expressions, such as `{"revenue": "price * quantity"}`. Each may use those before it, and
        replaces a column of its name. A model or a cube saves them, and applies them to later data.
    delimiter : str, optional
        This one character separates the fields. By default it is guessed among tab, semicolon, pipe, comma and runs of
        spaces.
    header : bool, optional
        This says whether the first row holds names. By default it does if it is all text, or has text above numbers.
    names : list of str, optional
        These name all columns, in place of the file's own names. For JSON Lines, they are the keys to read.
    skip : int, optional
        Skip this many lines above the table. By default, titles are recognised.
    decimal, thousands : str, optional
        These are the marks in numbers. By default, numbers have a decimal point and no groups.
    missing : str, number or list of them, optional
        These are more markers of a missing value, such as `"?"`. A number matches by value.
    encoding : str, optional
        This names the text's encoding, such as `"cp1252"` or `"utf-16"`. The default is UTF-8.
    date_format : str, optional
        This is a pattern of `strptime`, such as `"%d/%m/%Y"`. It is needed where no row tells the order of day and
        month.
    types : dict, optional
        Give some columns a type, in place of a guess: `"integer"`, `"unsigned"`, `"float"`, `"float32"`,
        `"decimal(2)"`, `"boolean"`, `"text"`, `"date"`, `"timestamp"` or `"timestamp UTC"`. For nanoseconds, use
        `"timestamp(9)"` or `"timestamp(9) UTC"`.
    format : str, optional
        This names the files' format, where their names and contents do not tell it.
    sheet : str or int, optional
        This is the name of a workbook's sheet, or its position from 0.
    timezone : str, optional
        This names the zone, such as `"Europe/Oslo"`, whose calendar applies to times that name an instant.
    on_bad_lines : {"error", "skip"}, default="error"
        With `"skip"`, lines of text that cannot be read are left out, and counted in a warning.
    """
    expressions = Expressions.of(where, derive)
    options = TextOptions.of(
        delimiter=delimiter,
        header=header,
        names=names,
        skip=skip,
        decimal=decimal,
        thousands=thousands,
        missing=missing,
        encoding=encoding,
        date_format=date_format,
        types=types,
        format=format,
        sheet=sheet,
        timezone=timezone,
        on_bad_lines=on_bad_lines,
    )
    chosen, excluded = as_list(columns), as_list(exclude) or []
    if isinstance(data, Selection):
        raise InputError("This is a scan already. Give all the options in one call of scan.")
    if not isinstance(data, str | os.PathLike) and (table := TableScan._of(data)):
        if given := [name for name in options.given() if name not in TABLE_OPTIONS]:
            raise InputError(f"{given[0]} is for files, which this data is not.")
        table = dataclasses.replace(table, _chosen=chosen, _excluded=excluded, _options=options)
        return table._with_expressions(expressions)._checked()
    return scan_files(data, chosen, excluded, options, expressions)._checked()


def scan_files(
    data: Any, chosen: list[str] | None, excluded: list[str], options: TextOptions, expressions: Expressions
) -> "Scan":
    paths = _paths_of(data)
    if (given := [name for name in options.given() if name != "missing"]) and all(map(is_binary, paths)):
        raise InputError(f"{given[0]} is for text files, which {paths[0]} is not.")
    return Scan(paths, chosen, excluded, options, _expressions=expressions)


def _paths_of(data: Any) -> list[str]:
    patterns = list(data) if isinstance(data, Iterable) and not isinstance(data, str | bytes) else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputTypeError(f"The data must be paths, a table, a stream or a matrix, not {type(data)}.")
    if not patterns:
        raise InputError("No file was given.")
    return [path for pattern in patterns for path in _expand(os.fspath(pattern))]


def is_binary(path: str) -> bool:
    return Path(path).suffix.lower() in _BINARY_FORMATS


def _with_typed_columns(file: ArrowFile | NumpyFile | ParquetFile, path: str) -> Source:
    if isinstance(file, NumpyFile):
        return file
    return TypedColumns(file, file.schema if isinstance(file, ArrowFile) else pyarrow.parquet.read_schema(path))


def is_pipe(path: str) -> bool:
    return path == STANDARD_INPUT or not Path(path).is_file()


def _open_pipe(path: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb")


def as_scan(data: Any) -> "Scan | None":
    """Returns the data as a scan, or `None` if it is not files."""
    if isinstance(data, Scan):
        return data._up_to_date()
    is_path_list = isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], str | os.PathLike)
    return (
        Scan(_paths_of(data), None, [], TextOptions()) if is_path_list or isinstance(data, str | os.PathLike) else None
    )


def with_saved(data: Any, saved: Expressions) -> Any:
    """Returns the data with the expressions of a model or a cube, or as it is if none of them applies."""
    if not saved or (plain := as_scan(data) or TableScan._of(data)) is None:
        return data
    applied = plain._with_saved(saved)
    is_matrix = getattr(data, "ndim", None) == 2 and not hasattr(data, "iloc")
    return data if is_matrix and applied is plain else applied


def source_of(data: Any) -> Source | None:
    """Returns the data as a source, or `None` if it is neither files nor a table with named columns."""
    return as_scan(data) or source_of_table(data)


def common_type(name: str, kinds: Sequence[pa.DataType], hints: TypeHints) -> pa.DataType:
    if len(set(kinds)) == 1:
        return kinds[0]
    if hints.numbers_only:
        return pa.float64()
    if any(map(pa.types.is_floating, kinds)):  # pyarrow would round a decimal to float32.
        kinds = [pa.float64() if pa.types.is_decimal(kind) else kind for kind in kinds]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        return pa.unify_schemas([pa.schema([(name, kind)]) for kind in plain], promote_options="permissive").types[0]
    except pa.ArrowException:
        found = " and ".join(str(kind) for kind in dict.fromkeys(kinds))
        raise InputError(f"The files give column {name!r} the types {found}, which do not mix.") from None


def files_matching(pattern: str) -> list[str]:
    if pattern == STANDARD_INPUT or Path(pattern).exists():  # A real name wins, even if it looks like a pattern.
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)


def _expand(pattern: str) -> list[str]:
    if not (matches := files_matching(pattern)):
        raise InputError(f"{pattern}: {os.strerror(errno.ENOENT)}.")
    if folders := [match for match in matches if Path(match).is_dir()]:
        raise InputError(f"{folders[0]} is a folder. Name its files, with a pattern such as '*.csv'.")
    return matches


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


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scan(Selection):
    """`scan` returns this description of some files. `columns` lists the columns that it provides."""

    _paths: list[str]
    _chosen: list[str] | None
    _excluded: list[str]
    _options: TextOptions
    _splits: list[FileSplit] | None = None
    _like: Sequence[str] = ()  # Columns take these spellings, where they differ only in case and spaces.
    _is_for_workers: bool = False  # It is true if Dask's workers are to divide the files among them.
    _spec: ReadSpec | None = None  # It says how a model or a cube read its first file.
    _file_ranges: Sequence[FileRange | None] | None = None  # Only this range of each text file is read.
    _pipes: PipeCopies = dataclasses.field(default_factory=PipeCopies)
    _expressions: Expressions = dataclasses.field(default_factory=Expressions)

    def __repr__(self) -> str:
        return f"scan({self._paths!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the scan without its open files."""
        return Scan, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def _plain(self) -> Source:
        return FileRows(self)

    def _timezone(self) -> str | None:
        return self._all_options.timezone

    def _holder(self) -> str:
        return self._paths[0]

    @functools.cached_property
    def _first_file(self) -> Source:
        return self._open(0, self._like)

    @functools.cached_property
    def _files(self) -> list[tuple[str, Source]]:
        like = with_stored_index(self._first_file.columns)
        return [(path, self._open(at, like) if at else self._first_file) for at, path in enumerate(self._paths)]

    @functools.cached_property
    def _scan_state(self) -> ScanState:
        return ScanState(self._text_files, self._spec)

    @functools.cached_property
    def _versions(self) -> dict[str, FileVersion]:
        """Returns the files that have been opened, as they were then."""
        return {}

    @functools.cached_property
    def _all_options(self) -> TextOptions:
        """Returns the given options, with those for values inherited from the model's or cube's first file."""
        return self._spec.with_value_options(self._options) if self._spec else self._options

    def _text_files(self) -> list[TextFile]:
        return [file for _, file in self._files if isinstance(file, TextFile)]

    def _open_text(self, path: str, split: FileSplit, file_range: FileRange | None, like: Sequence[str]) -> TextFile:
        options = self._all_options
        copy = self._pipes.path_of(path, lambda: _open_pipe(path)) if is_pipe(path) else None
        content = TextContent(path, options, split, copy)
        if options.encoding != self._options.encoding and not options.is_utf8 and content.looks_like_utf8():
            raise InputError(
                f"{path} looks like UTF-8, but the first file was in {options.encoding}. Give the encoding of this "
                f"one ({option('encoding')})."
            )
        if content.is_file and content.version:
            self._versions[path] = content.version
        return open_text(content.within(file_range) if file_range else content, options, like, self._scan_state)

    def _open(self, position: int, like: Sequence[str]) -> Source:
        path, split = self._paths[position], self._splits[position] if self._splits else WHOLE
        with errors_naming(path):
            if not is_binary(path):
                return self._open_text(path, split, self._file_ranges[position] if self._file_ranges else None, like)
            version = FileVersion.of(path)
            stored = _BINARY_FORMATS[Path(path).suffix.lower()](path, split)
            may_grow = isinstance(stored, ArrowFile) and stored.is_stream
            self._versions[path] = FileVersion.of(path, may_grow) if may_grow else version
            file = _with_typed_columns(stored, path)
        own = with_stored_index(file.columns)
        names = respelled(own, like) if file._has_own_names() else own
        return file if names == own else RenamedSource(file, renamed(file.columns, names))

    def _up_to_date(self) -> "Scan":
        """Returns a fresh scan if a file has changed, so that a reused scan reads the files as they are now."""
        is_stale = self._file_ranges is None and not all(version.is_current() for version in self._versions.values())
        return dataclasses.replace(self) if is_stale else self

    def _read_as(self, spec: ReadSpec | None) -> "Scan":
        if spec is None or spec == self._spec:
            return self
        return dataclasses.replace(self, _spec=spec, _like=self._like or spec.columns)

    def _read_spec(self) -> ReadSpec | None:
        """Returns how its text files are read, with the guesses that reading has settled so far."""
        first = next((at for at, path in enumerate(self._paths) if not is_binary(path)), None)
        file = self._first_file if first in (0, None) else self._files[first or 0][1]
        own = file.read_spec() if isinstance(file, TextFile) else None
        if own is None and self._options.missing:
            own = ReadSpec(self._options, None, None, list(file.columns), {})
        return self._spec.with_date_formats(own.date_formats) if self._spec and own else self._spec or own

    def _at_present_sizes(self) -> "Scan":
        """Fixes the files' sizes, so that every process and every pass reads the same rows, even of files that grow."""
        file_ranges = [
            None if is_binary(at) or is_pipe(at) else FileRange(0, Path(at).stat().st_size) for at in self._paths
        ]
        return self if self._file_ranges else dataclasses.replace(self, _file_ranges=file_ranges)

    def _without_empty_files(self) -> "Scan":
        """Drops the empty files. It keeps them if all are empty, so that reading reports the error."""
        kept = [at for at, path in enumerate(self._paths) if is_binary(path) or is_pipe(path) or not is_empty(path)]
        if len(kept) in (0, len(self._paths)):
            return self
        return dataclasses.replace(
            self,
            _paths=[self._paths[at] for at in kept],
            _splits=self._splits and [self._splits[at] for at in kept],
            _file_ranges=self._file_ranges and [self._file_ranges[at] for at in kept],
        )

    def _only(self, file_ranges: Mapping[int, FileRange | None]) -> "Scan":
        """Returns a scan of the files at these positions, each within its range. The files are not opened again."""
        part = dataclasses.replace(
            self, _paths=[self._paths[at] for at in file_ranges], _file_ranges=list(file_ranges.values())
        )
        if "_files" not in vars(self):
            return part
        files = []
        for at, file_range in file_ranges.items():
            path, file = self._files[at]
            files.append((path, file.within(file_range) if file_range and isinstance(file, TextFile) else file))
        return part._sharing(self, files)

    def _with_all_columns(self) -> "Scan":
        """Returns a scan of all the columns and all the rows."""
        whole = dataclasses.replace(self, _chosen=None, _excluded=[], _splits=None, _is_for_workers=False)
        return whole if self._splits else whole._sharing(self, self._files)

    def _sharing(self, other: "Scan", files: list[tuple[str, Source]]) -> "Scan":
        self.__dict__.update(
            _first_file=other._first_file, _files=files, _scan_state=other._scan_state, _versions=other._versions
        )
        return self

    def _piece(self, number: int, count: int) -> "Scan":
        """Returns one of `count` runs of rows, of about equal bytes.

        Each still looks at the top of every file, and so guesses what the whole would.
        """
        for path in filter(is_pipe, self._paths):
            raise InputError(f"{path} is a pipe, which several processes cannot divide. Save it as a file.")
        sizes = [
            max(file_range.size - file_range.start if file_range else Path(path).stat().st_size, 1)
            for path, file_range in itertools.zip_longest(self._paths, self._file_ranges or ())
        ]
        ends = [Fraction(sum(sizes) * at, count) for at in (number, number + 1)]
        splits = [
            FileSplit(*(min(max((end - before) / size, Fraction(0)), Fraction(1)) for end in ends))
            for size, before in zip(sizes, itertools.accumulate(sizes, initial=0), strict=False)
        ]
        return dataclasses.replace(self, _splits=splits, _is_for_workers=False)

    def _whole(self) -> "Scan":
        return dataclasses.replace(self, _splits=None, _is_for_workers=False)

    def _earlier_pieces(self) -> "Scan":
        return dataclasses.replace(self, _splits=[FileSplit(Fraction(0), split.start) for split in self._splits or ()])

    def _rows_before(self) -> int:
        return row_count(self._earlier_pieces()) if self._splits else 0

    def _for_workers(self) -> "Scan":
        paths = [str(Path(path).absolute()) if path != STANDARD_INPUT else path for path in self._paths]
        return dataclasses.replace(self, _paths=paths, _is_for_workers=True)

    def _guesses(self) -> list[str]:
        """Describes how the text files were understood. Files that are like an earlier one are left out."""
        layouts = {file.guesses(): path for path, file in reversed(self._files) if isinstance(file, TextFile)}
        lines = [
            f"{path}: {layout}."
            for layout, path in sorted(layouts.items(), key=lambda pair: self._paths.index(pair[1]))
        ]
        if self._spec and (kept := self._spec.inherited_value_options(self._options)):
            shown = ", ".join(f"{name}={value!r}" for name, value in kept.items())
            lines.append(f"Read as the first file was, with {shown}.")
        return lines

    def _array(self, names: Sequence[str]) -> NDArray[Any] | None:
        with errors_naming(self._paths[0]):
            is_plain = len(self._paths) == 1 and not (self._all_options.missing or self._expressions)
            return self._first_file._array(names) if is_plain else None

    def _require_intact(self) -> None:
        for version in self._versions.values():
            version.require_intact_if_in_place()

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        if self._chosen is None and list(names) == self.columns:
            self._warn_of_extra_columns()
        if not self._like and (self._splits is None or self._splits[0].start == 0):
            self.columns.note_unread_index(names, self._paths[0])
        return self._rows._stream(names, hints)

    def _stream_files(self, names: Sequence[str], hints: TypeHints) -> Stream:
        streams = [self._stream_of(path, file, names, hints) for path, file in self._files]
        counts = [stream.rows for stream in streams if stream.rows is not None]
        kinds = zip(*(stream.types for stream in streams), strict=True)
        types = [common_type(name, each, hints) for name, each in zip(names, kinds, strict=True)]
        return Stream(
            lambda: releasing_freed_memory(batch for stream in streams for batch in stream.batches()),
            types,
            sum(counts) if len(counts) == len(streams) else None,
            max(stream.decoder_bytes for stream in streams),
        )

    def _warn_of_extra_columns(self) -> None:
        known = set(with_stored_index(self._first_file.columns))
        for path, file in self._files:
            if file._has_own_names() and (extra := [name for name in file.columns if name not in known]):
                text = f"Columns that {self._paths[0]} lacks are not read, such as {extra[0]!r} of {path}."
                return self._scan_state.teller()(text, False)
        return None

    def _stream_of(self, path: str, file: Source, names: Sequence[str], hints: TypeHints) -> Stream:
        require_columns(names, file.columns, path)
        if not file._has_own_names() and len(file.columns) != len(self._first_file.columns):
            raise InputError(
                f"{path} has {len(file.columns)} columns, but {self._paths[0]} has "
                f"{len(self._first_file.columns)}, and there is no header to match them by."
            )
        with errors_naming(path):
            stream = file._stream(names, hints)
        version = self._versions[path] if is_binary(path) else None  # A text file checks its own version.
        value_format = ValueFormat(self._all_options) if is_binary(path) and self._all_options.missing else None

        def batches() -> Iterator[pa.RecordBatch]:
            with errors_naming(path):
                for batch in itertools.chain(stream.batches(), [None]):
                    if version is not None:
                        version.require_intact()
                    if batch is not None:
                        yield batch if value_format is None else value_format.without_markers(batch)

        return stream._replace(batches=batches)


def row_count(source: Source) -> int:
    """Counts the rows by reading them."""
    first = source.columns[:1]
    return read_through(source, first, TypeHints(labels=first), lambda _schema, rows: sum(map(len, rows)))


@dataclasses.dataclass(frozen=True)
class FileRows(Source):
    """This source has all the columns of a scan's files, and all the rows of its piece."""

    scan: Scan

    @property
    def columns(self) -> list[str]:
        return self.scan._first_file.columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        return self.scan._stream_files(names, hints)

    def _has_own_names(self) -> bool:
        return self.scan._first_file._has_own_names()

    def _holds_lists(self, name: str) -> bool:
        return self.scan._first_file._holds_lists(name)

    def _guesses_types(self) -> bool:
        return any(file._guesses_types() for _, file in self.scan._files)

    def _place_of_row(self, row: int) -> str:
        if self.scan._splits:
            return FileRows(self.scan._whole())._place_of_row(row + row_count(FileRows(self.scan._earlier_pieces())))
        for path, file in self.scan._files:
            if isinstance(file, TextFile):
                place, count = line_of_row(file, row)
            else:
                count = row_count(file)
                place = f"row {row} of {path} (counting from 0)" if row < count else None
            if place:
                return place
            row -= count
        raise InputError("The files have changed while they were being read.")
