"""This module scans files: it opens each in its format, and joins their rows."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from orefold._config import current_settings
from orefold._data.file_opener import FileOpener, errors_naming
from orefold._data.partitions import Partitioning
from orefold._data.paths import InputFile, files_named
from orefold._data.selection import Selection
from orefold._data.temporary import FileCopies
from orefold._errors import InputError
from orefold._sources.base import (
    WHOLE,
    FileSplit,
    Source,
    Stream,
    TypeHints,
    common_type,
    read_through,
    require_columns,
)
from orefold._sources.expressions import Expressions
from orefold._sources.file_versions import FileVersion
from orefold._sources.parallel import parallel_chain
from orefold._sources.reader_memory import releasing_freed_memory
from orefold._sources.stored_index import with_stored_index
from orefold._text.content import FileRange, is_empty
from orefold._text.file import ScanState, TextFile
from orefold._text.options import TextOptions
from orefold._text.read_spec import ReadSpec
from orefold._text.row_places import line_of_row
from orefold._text.value_format import ValueFormat

_OPTIONS_OF_ANY_FILE = ("missing", "format", "on_bad_lines")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scan(Selection):
    """`scan` returns this description of some files. `columns` lists the columns that it provides."""

    _inputs: list[InputFile]
    _partitioning: Partitioning
    _chosen: list[str] | None
    _excluded: list[str]
    _options: TextOptions
    _splits: list[FileSplit] | None = None
    _like: Sequence[str] = ()  # Columns take these spellings, where they differ only in case and spaces.
    _is_for_workers: bool = False  # It is true if Dask's workers are to divide the files among them.
    _spec: ReadSpec | None = None  # It says how a model or a cube read its first file.
    _file_ranges: Sequence[FileRange | None] | None = None  # Only this range of each text file is read.
    _copies: FileCopies = dataclasses.field(default_factory=FileCopies)
    _expressions: Expressions = dataclasses.field(default_factory=Expressions)

    @classmethod
    def _of(
        cls, data: Any, chosen: list[str] | None, excluded: list[str], options: TextOptions, expressions: Expressions
    ) -> "Scan":
        inputs = files_named(data)
        partitioning = Partitioning.of(inputs, options.types)
        file_types = {name: kind for name, kind in options.types.items() if name not in partitioning.types}
        scan = cls(inputs, partitioning, chosen, excluded, dataclasses.replace(options, types=file_types))
        scan._require_fitting_options()
        return scan._with_expressions(expressions) if expressions else scan

    def _require_fitting_options(self) -> None:
        if not (given := [name for name in self._options.given() if name not in _OPTIONS_OF_ANY_FILE]):
            return
        formats = {None if file.is_pipe else self._opener.format_of(file) for file in self._inputs}
        if "sheet" in given and "excel" not in formats and not self._inputs[0].is_pipe:
            raise InputError(f"sheet is for workbooks, which {self._paths[0]} is not.")
        if formats.isdisjoint({None, "excel"}):
            raise InputError(f"{given[0]} is for text files, which {self._paths[0]} is not.")

    @functools.cached_property
    def _paths(self) -> list[str]:
        return [file.path for file in self._inputs]

    def __repr__(self) -> str:
        return f"scan({self._paths!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the scan without its open files."""
        return Scan, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def _plain(self) -> Source:
        return FileRows(self)

    def _holder(self) -> str:
        return self._paths[0]

    @functools.cached_property
    def _first_file(self) -> Source:
        return self._open(0, self._like)

    @functools.cached_property
    def _files(self) -> list[tuple[str, Source]]:
        self._opener.download(self._inputs)
        like = with_stored_index(self._first_file.columns)
        return [(path, self._open(at, like) if at else self._first_file) for at, path in enumerate(self._paths)]

    @functools.cached_property
    def _opener(self) -> FileOpener:
        return FileOpener(self._options, self._all_options, self._copies, ScanState(self._text_files, self._spec))

    @functools.cached_property
    def _partition_keys(self) -> dict[str, str]:
        """Maps the columns that the folders give to their keys."""
        return self._partitioning.keys_beyond(self._first_file.columns, self._like)

    @functools.cached_property
    def _all_options(self) -> TextOptions:
        """Returns the given options, with those for values inherited from the model's or cube's first file."""
        return self._spec.with_value_options(self._options) if self._spec else self._options

    def _text_files(self) -> list[TextFile]:
        return [file for _, file in self._files if isinstance(file, TextFile)]

    def _open(self, position: int, like: Sequence[str]) -> Source:
        split = self._splits[position] if self._splits else WHOLE
        file_range = self._file_ranges[position] if self._file_ranges else None
        return self._opener.open(self._inputs[position], split, file_range, like)

    def _is_local_text(self, file: InputFile) -> bool:
        return file.is_local and self._opener.format_of(file) is None

    def _local_versions(self) -> list[FileVersion]:
        return [version for version in self._opener.versions.values() if isinstance(version, FileVersion)]

    def _up_to_date(self) -> "Scan":
        """Returns a fresh scan if a file has changed, so that a reused scan reads the files as they are now."""
        is_stale = self._file_ranges is None and not all(version.is_current() for version in self._local_versions())
        return dataclasses.replace(self) if is_stale else self

    def _with_expressions(self, expressions: Expressions) -> "Scan":
        """Also leaves out the partitions that the filter rules out. One file stays, to tell the columns."""
        scan = dataclasses.replace(self, _expressions=expressions)
        if not (expressions.where and self._partitioning.types and (keys := scan._partition_keys)):
            return scan
        values = {name: self._partitioning.values(self._inputs, key) for name, key in keys.items()}
        kept = [at for at, keeps in enumerate(scan._derived.bound.may_match(pa.record_batch(values))) if keeps]
        return scan._at(kept or [0])

    def _at(self, positions: Sequence[int]) -> "Scan":
        if len(positions) == len(self._inputs):
            return self
        return dataclasses.replace(
            self,
            _inputs=[self._inputs[at] for at in positions],
            _splits=self._splits and [self._splits[at] for at in positions],
            _file_ranges=self._file_ranges and [self._file_ranges[at] for at in positions],
        )

    def _read_as(self, spec: ReadSpec | None) -> "Scan":
        if spec is None or spec == self._spec:
            return self
        return dataclasses.replace(self, _spec=spec, _like=self._like or spec.columns)

    def _read_spec(self) -> ReadSpec | None:
        """Returns how its text files are read, with the guesses that reading has settled so far."""
        formats = map(self._opener.format_of, self._inputs)
        first = next((at for at, form in enumerate(formats) if form in (None, "excel")), None)
        file = self._first_file if first in (0, None) else self._files[first or 0][1]
        own = file.read_spec() if isinstance(file, TextFile) else None
        if own is None and self._options.missing:
            own = ReadSpec(self._options, None, None, list(file.columns), {})
        return self._spec.with_date_formats(own.date_formats) if self._spec and own else self._spec or own

    def _at_present_sizes(self) -> "Scan":
        """Fixes the files' sizes, so that every process and every pass reads the same rows, even of files that grow."""
        file_ranges = [
            FileRange(0, self._opener.size_of(file)) if self._is_local_text(file) else None for file in self._inputs
        ]
        return self if self._file_ranges else dataclasses.replace(self, _file_ranges=file_ranges)

    def _without_empty_files(self) -> "Scan":
        """Drops the empty files. It keeps them if all are empty, so that reading reports the error."""
        kept = [at for at, file in enumerate(self._inputs) if not (self._is_local_text(file) and is_empty(file.path))]
        return self._at(kept) if kept else self

    def _only(self, file_ranges: Mapping[int, FileRange | None]) -> "Scan":
        """Returns a scan of the files at these positions, each within its range. The files are not opened again."""
        part = dataclasses.replace(
            self, _inputs=[self._inputs[at] for at in file_ranges], _file_ranges=list(file_ranges.values())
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
        self.__dict__.update(_first_file=other._first_file, _files=files, _opener=other._opener)
        return self

    def _piece(self, number: int, count: int) -> "Scan":
        """Returns one of `count` runs of rows, of about equal bytes.

        Each still looks at the top of every file, and so guesses what the whole would.
        """
        for path in (file.path for file in self._inputs if file.is_pipe):
            raise InputError(f"{path} is a pipe, which several processes cannot divide. Save it as a file.")
        sizes = [
            max(file_range.size - file_range.start if file_range else self._opener.size_of(file), 1)
            for file, file_range in itertools.zip_longest(self._inputs, self._file_ranges or ())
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
        inputs = [
            file._replace(path=str(Path(file.path).absolute())) if file.is_local else file for file in self._inputs
        ]
        return dataclasses.replace(self, _inputs=inputs, _is_for_workers=True)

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
        for version in self._local_versions():
            version.require_intact_if_in_place()

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        if self._chosen is None and list(names) == self.columns:
            self._warn_of_extra_columns()
        if not self._like and (self._splits is None or self._splits[0].start == 0):
            self.columns.note_unread_index(names, self._paths[0])
        return self._rows._stream(names, hints)

    def _stream_files(self, names: Sequence[str], hints: TypeHints) -> Stream:
        keys = self._partition_keys
        own = [name for name in names if name not in keys]
        # Some column must tell how many rows a file has.
        read, file_hints = (
            (own, hints) if own else (self._first_file.columns[:1], TypeHints.for_counting(self._first_file.columns[0]))
        )
        streams = [self._stream_of(path, file, read, file_hints) for path, file in self._files]
        if len(own) < len(names):
            pairs = zip(streams, self._inputs, strict=True)
            streams = [self._partitioning.added_to(stream, file, read, names, keys, hints) for stream, file in pairs]
        counts = [stream.rows for stream in streams if stream.rows is not None]
        kinds = zip(*(stream.types for stream in streams), strict=True)
        types = [common_type(name, each, hints) for name, each in zip(names, kinds, strict=True)]
        settings = current_settings()
        batches, held = parallel_chain(streams, settings.thread_count(), settings.host_memory() // 4)
        rows = sum(counts) if len(counts) == len(streams) else None
        return Stream(lambda: releasing_freed_memory(batches()), types, rows, held)

    def _warn_of_extra_columns(self) -> None:
        known = set(with_stored_index(self._plain().columns))
        for path, file in self._files:
            if file._has_own_names() and (extra := [name for name in file.columns if name not in known]):
                text = f"Columns that {self._paths[0]} lacks are not read, such as {extra[0]!r} of {path}."
                return self._opener.scan_state.teller()(text, False)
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
        if isinstance(file, TextFile):  # It checks its own version, and knows the markers.
            version, value_format = None, None
        else:
            version = self._opener.versions[path]
            value_format = ValueFormat(self._all_options) if self._all_options.missing else None

        def batches() -> Iterator[pa.RecordBatch]:
            with errors_naming(path):
                for batch in stream.batches():
                    if isinstance(version, FileVersion):
                        version.require_intact()
                    yield batch if value_format is None else value_format.without_markers(batch)
                if version is not None:
                    version.require_intact()

        return stream._replace(batches=batches)


def row_count(source: Source) -> int:
    """Counts the rows by reading them."""
    first = source.columns[:1]
    return read_through(source, first, TypeHints.for_counting(first[0]), lambda _schema, rows: sum(map(len, rows)))


@dataclasses.dataclass(frozen=True)
class FileRows(Source):
    """This source has all the columns of a scan's files, and all the rows of its piece."""

    scan: Scan

    @property
    def columns(self) -> list[str]:
        return self.scan._partitioning.columns_after(self.scan._first_file.columns, self.scan._partition_keys)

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
