import csv
import errno
import functools
import glob
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from orefold._errors import Error, InputError
from orefold._numpy_files import NumpyFile
from orefold._parquet_files import ParquetFile
from orefold._sources import WHOLE, Source, Stream, Stretch, Typing, require_columns
from orefold._tables import source_of_table
from orefold._text_files import STANDARD_INPUT, TextFile, TextOptions
from orefold._text_types import type_named

PathLike = str | os.PathLike[str]

_BINARY_FORMATS: dict[str, type[NumpyFile | ParquetFile]] = {
    ".npy": NumpyFile,
    ".parquet": ParquetFile,
    ".pq": ParquetFile,
}


def scan(
    path_glob_or_list: PathLike | Iterable[PathLike],
    columns: Sequence[str] | None = None,
    *,
    exclude: Sequence[str] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    missing: Sequence[str | float] | str | float | None = None,
    types: Mapping[str, str] | None = None,
) -> "Scan":
    """Name files as data for an estimator or a cube. Their rows are read when they are needed.

    Parameters
    ----------
    path_glob_or_list : path, glob pattern, or list of them
        `.parquet`, `.npy`, or delimited UTF-8 text, which may be compressed (`.gz`, `.zst`, `.bz2`). `"-"` is standard
        input. Rows follow the order of the files; a pattern's matches are sorted. Columns are matched by name.
    columns, exclude : list of str, optional
        The columns to use, and those to leave out. Columns without a header are `c1`, `c2`, ...
    delimiter : str, optional
        One character. By default it is guessed among tab, semicolon, pipe, comma and space.
    header : bool, optional
        Whether the first line holds names. By default it does if it is all text, or has text above numbers.
    names : list of str, optional
        Names for all columns of a text file, in place of its own.
    missing : str, number or list of them, optional
        More markers of a missing value in a text file, such as `"?"`. A number matches by value.
    types : dict, optional
        Types for some columns of a text file, in place of a guess: `"integer"`, `"unsigned"`, `"float"`,
        `"decimal(2)"`, `"boolean"`, `"text"`, `"date"`, `"timestamp"` or `"timestamp UTC"`.
    """
    patterns = [path_glob_or_list] if isinstance(path_glob_or_list, str | os.PathLike) else path_glob_or_list
    paths = [path for pattern in patterns for path in _expand(os.fspath(pattern))]
    if not paths:
        raise InputError("No file was given.")
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise InputError(f"delimiter must be one ASCII character, and no quote or line end, not {delimiter!r}.")
    if header not in (None, True, False):
        raise InputError(f"header must be True, False or None, not {header!r}.")
    if not isinstance(types, Mapping | None):
        raise InputError(f"types must be a dict of columns and their types, not {types!r}.")
    stated = {name: type_named(kind) for name, kind in (types or {}).items()}
    markers = [missing] if isinstance(missing, str | int | float) else missing or []
    options = TextOptions(delimiter, header, _as_list(names), stated, tuple(str(marker).strip() for marker in markers))
    if options != TextOptions() and all(Path(path).suffix.lower() in _BINARY_FORMATS for path in paths):
        raise InputError(f"delimiter, header, names, missing and types are for text files, which {paths[0]} is not.")
    return Scan(paths, _as_list(columns), _as_list(exclude) or [], options)


def source_of(data: Any) -> Source | None:
    """`None` for anything that is neither files nor a table with named columns."""
    is_path_list = isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], str | os.PathLike)
    return scan(data) if is_path_list or isinstance(data, str | os.PathLike) else source_of_table(data)


def common_type(name: str, kinds: Sequence[pa.DataType], typing: Typing) -> pa.DataType:
    if len(set(kinds)) == 1:
        return kinds[0]
    if typing.numbers_only:
        return pa.float64()
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        return pa.unify_schemas([pa.schema([(name, kind)]) for kind in plain], promote_options="permissive").types[0]
    except pa.ArrowException:
        found = " and ".join(str(kind) for kind in dict.fromkeys(kinds))
        raise InputError(f"The files give column {name!r} the types {found}, which do not mix.") from None


def _as_list(names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def _expand(pattern: str) -> list[str]:
    if pattern == STANDARD_INPUT or Path(pattern).exists():  # A real name wins, even if it looks like a pattern.
        matches = [pattern]
    else:
        matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not matches:
        raise InputError(f"{pattern}: {os.strerror(errno.ENOENT)}.")
    if folders := [match for match in matches if Path(match).is_dir()]:
        raise InputError(f"{folders[0]} is a folder. Name its files, with a pattern such as '*.csv'.")
    return matches


@contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, Parquet or .npy.") from None
    except (OSError, ValueError, EOFError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _version_of(path: str) -> tuple[int, ...]:
    status = Path(path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Scan(Source):
    """What `scan` returns. `columns` lists the columns that it provides."""

    _is_for_workers = False  # Whether Dask's workers are to divide it among them.

    def __init__(
        self,
        paths: list[str],
        chosen: list[str] | None,
        excluded: list[str],
        options: TextOptions,
        stretches: list[Stretch] | None = None,
    ) -> None:
        self._paths = paths
        self._chosen = chosen
        self._excluded = excluded
        self._options = options
        self._stretches = stretches

    def __repr__(self) -> str:
        return f"scan({self._paths!r})"

    @functools.cached_property
    def columns(self) -> list[str]:
        present = self._first_file.columns
        chosen = present if self._chosen is None else self._chosen
        require_columns(self._chosen or [], present, self._paths[0])
        require_columns(self._excluded, list(dict.fromkeys(present)), self._paths[0])
        return [name for name in chosen if name not in self._excluded]

    @functools.cached_property
    def _first_file(self) -> Source:
        return self._open(0)

    def _has_own_names(self) -> bool:
        return self._first_file._has_own_names()

    def _with_all_columns(self) -> "Scan":
        """And with all rows. It shares the open files if it can, so standard input is still read once."""
        whole = Scan(self._paths, None, [], self._options)
        if self._stretches is None:
            whole.__dict__.update(_first_file=self._first_file, _files=self._files)
        return whole

    def _piece(self, number: int, count: int) -> "Scan":
        """One of so many runs of rows, of about equal bytes. Each still looks at the top of every file, and so guesses
        what the whole would."""
        for path in self._paths:
            if path == STANDARD_INPUT or not Path(path).is_file():
                raise InputError(f"{path} is a pipe, which several processes cannot divide. Save it as a file.")
        sizes = [max(Path(path).stat().st_size, 1) for path in self._paths]
        ends = [Fraction(sum(sizes) * at, count) for at in (number, number + 1)]
        stretches = [
            Stretch(*(min(max((end - before) / size, Fraction(0)), Fraction(1)) for end in ends))
            for size, before in zip(sizes, itertools.accumulate(sizes, initial=0), strict=False)
        ]
        return Scan(self._paths, self._chosen, self._excluded, self._options, stretches)

    def _for_workers(self) -> "Scan":
        scan = Scan(
            [str(Path(path).absolute()) if path != STANDARD_INPUT else path for path in self._paths],
            self._chosen,
            self._excluded,
            self._options,
        )
        scan._is_for_workers = True
        return scan

    def _guesses(self) -> str | None:
        """How the first file's layout was understood, if it is text."""
        file = self._first_file
        if not isinstance(file, TextFile):
            return None
        header = "a header" if file.header else "no header"
        return f"{self._paths[0]}: {len(file.columns)} columns split at {file.delimiter!r}, with {header}."

    def _open(self, position: int) -> Source:
        path, stretch = self._paths[position], self._stretches[position] if self._stretches else WHOLE
        with blaming(path):
            binary = _BINARY_FORMATS.get(Path(path).suffix.lower())
            return binary(path, stretch) if binary else TextFile(path, self._options, stretch)

    @functools.cached_property
    def _files(self) -> list[tuple[str, Source]]:
        return [(path, self._open(at) if at else self._first_file) for at, path in enumerate(self._paths)]

    def _array(self, names: Sequence[str]) -> NDArray[Any] | None:
        with blaming(self._paths[0]):
            return self._first_file._array(names) if len(self._paths) == 1 else None

    def _stream(self, names: Sequence[str], typing: Typing) -> Stream:
        streams = [self._stream_of(path, file, names, typing) for path, file in self._files]
        counts = [stream.rows for stream in streams if stream.rows is not None]
        kinds = zip(*(stream.types for stream in streams), strict=True)
        types = [common_type(name, each, typing) for name, each in zip(names, kinds, strict=True)]
        return Stream(
            lambda: (batch for stream in streams for batch in stream.batches()),
            types,
            sum(counts) if len(counts) == len(streams) else None,
            max(stream.decoder_bytes for stream in streams),
        )

    def _stream_of(self, path: str, file: Source, names: Sequence[str], typing: Typing) -> Stream:
        require_columns(names, file.columns, path)
        if not file._has_own_names() and len(file.columns) != len(self._first_file.columns):
            raise InputError(
                f"{path} has {len(file.columns)} columns, but {self._paths[0]} has "
                f"{len(self._first_file.columns)}, and there is no header to match them by."
            )
        with blaming(path):
            stream = file._stream(names, typing)
            version = None if stream.rows is None else _version_of(path)

        def batches() -> Iterator[pa.RecordBatch]:
            with blaming(path):
                for batch in stream.batches():
                    if version is not None and _version_of(path) != version:
                        raise InputError(f"{path} changed while it was being read. Try again once it is complete.")
                    yield batch

        return stream._replace(batches=batches)
