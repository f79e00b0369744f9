"""Delimited text, read by pyarrow with every column's type stated."""

import csv
import dataclasses
import io
import itertools
import re
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._sources import Source, Stream, not_numbers
from orefold._temporary import append, temporary_file

STANDARD_INPUT = "-"

_DELIMITERS = ("\t", ";", "|", ",", " ")
_SAMPLE_LINES = 100
_MAX_LINE_BYTES = 1 << 24
_BLOCKS_HELD = 40  # pyarrow reads 32 ahead.
_MISSING = frozenset(pyarrow.csv.ConvertOptions().null_values)
_BAD_CELL = re.compile(r"column #(\d+): Row #(\d+): .* invalid value '(.*)'", re.DOTALL)
_BAD_LINE = re.compile(r"Row #(\d+): Expected (\d+) columns, got (\d+)")


@dataclasses.dataclass(frozen=True)
class TextOptions:
    delimiter: str | None = None
    header: bool | None = None
    names: Sequence[str] | None = None


def numbered_names(count: int) -> list[str]:
    return [f"c{number}" for number in range(1, count + 1)]


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _is_text(field: str) -> bool:
    return field not in _MISSING and not _is_number(field)


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return [[field.strip() for field in row] for row in csv.reader(lines, delimiter=delimiter) if row]


def _guess_delimiter(lines: Sequence[str]) -> str:
    """The first that splits every sampled row alike; failing that, the first that splits the top row."""
    # The sample may end inside a quoted field, so its last row proves nothing.
    samples = {delimiter: _split(lines, delimiter) for delimiter in _DELIMITERS}
    widths = {delimiter: [len(row) for row in rows[: max(2, len(rows) - 1)]] for delimiter, rows in samples.items()}
    splitting = [delimiter for delimiter in _DELIMITERS if widths[delimiter][0] > 1]
    if " " in splitting and max(widths[" "][1:], default=2) == 1:  # One column, whose name has spaces.
        splitting.remove(" ")
    even = [delimiter for delimiter in splitting if len(set(widths[delimiter])) == 1 and delimiter != " "]
    return (even or splitting or [","])[0]


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the top row is all text, or has text above numbers."""
    top, *rest = rows
    if any(map(_is_text, top)) and not any(map(_is_number, top)):
        return True
    for name, *below in zip(top, *rest, strict=False):
        if _is_text(name) and any(map(_is_number, below)) and not any(map(_is_text, below)):
            return True
    return False


class TextFile(Source):
    def __init__(self, path: str, options: TextOptions) -> None:
        self._path = path
        self._readable = path if path != STANDARD_INPUT and Path(path).is_file() else self._drain()
        lines = self._first_lines()
        self.delimiter = options.delimiter or _guess_delimiter(lines)
        rows = _split(lines, self.delimiter)
        self.header = _has_header(rows) if options.header is None else options.header
        self._sample = rows[1:] if self.header else rows
        self._width = len(rows[0])
        self._named = self.header or options.names is not None
        self._columns = numbered_names(self._width)
        if options.names is not None:
            if len(options.names) != self._width:
                raise InputError(f"{len(options.names)} names were given for the {self._width} columns of {path}.")
            self._columns = list(options.names)
        elif self.header:
            self._columns = [name or number for name, number in zip(rows[0], self._columns, strict=True)]

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _has_own_names(self) -> bool:
        return self._named

    def _drain(self) -> str:
        """A pipe can be read only once, and the header is read before the rows. Gives the path of a nameless copy."""
        copy = temporary_file()
        weakref.finalize(self, copy.close)
        with nullcontext(sys.stdin.buffer) if self._path == STANDARD_INPUT else Path(self._path).open("rb") as pipe:
            while data := pipe.read(1 << 20):
                append(copy, data)
        return f"/proc/self/fd/{copy.fileno()}"

    def _open(self) -> pa.NativeFile:
        return pa.input_stream(self._readable)

    def _first_lines(self) -> list[str]:
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig", newline="") as text:
            lines = list(itertools.islice(iter(lambda: text.readline(_MAX_LINE_BYTES), ""), _SAMPLE_LINES))
        filled = [line for line in lines if line.strip("\r\n")]
        if not filled:
            raise InputError(f"{self._path} is empty.")
        self._longest_line = max(map(len, lines))
        if self._longest_line >= _MAX_LINE_BYTES:
            raise InputError(f"{self._path} has a line of more than {_MAX_LINE_BYTES >> 20} MB, which is the limit.")
        self._blank_lines = lines.index(filled[0])
        return filled

    def _stream(self, names: Sequence[str]) -> Stream:
        positions = {name: position for position, name in enumerate(self._columns)}
        self._refuse_text_columns([positions[name] for name in names])
        allowed = max(current_settings().host_memory() // 4 // _BLOCKS_HELD, 1 << 19)
        block = max(min(max(1 << 22, 64 * self._longest_line), allowed, 1 << 28), 4 * self._longest_line)
        return Stream(lambda: self._batches(names, block), [pa.float64()] * len(names), None, _BLOCKS_HELD * block)

    def _batches(self, names: Sequence[str], block: int) -> Iterator[pa.RecordBatch]:
        read = pyarrow.csv.ReadOptions(
            column_names=self._columns,
            skip_rows=self._blank_lines,
            skip_rows_after_names=int(self.header),
            block_size=block,
            use_threads=False,  # With threads, errors lack their row.
        )
        parse = pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        types = dict.fromkeys(names, pa.float64())
        convert = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
        try:
            with self._open() as stream:
                yield from pyarrow.csv.open_csv(stream, read, parse, convert)
        except pa.ArrowInvalid as error:
            raise self._explain(str(error)) from None

    def _refuse_text_columns(self, positions: Sequence[int]) -> None:
        """Name them all at once, so that one change to the command is enough."""
        rows = [row for row in self._sample if len(row) == self._width]
        cells = {position: [row[position] for row in rows if row[position] not in _MISSING] for position in positions}
        text = [position for position, column in cells.items() if column and not any(map(_is_number, column))]
        if text:
            example = f"{self._columns[text[0]]!r} has {cells[text[0]][0]!r} in {self._path}"
            raise not_numbers([self._columns[position] for position in text], example)

    def _explain(self, complaint: str) -> InputError:
        if match := _BAD_CELL.search(complaint):
            column, line, value = match.groups()
            return InputError(
                f"{self._path}, line {line}, column {self._columns[int(column)]!r}: {value!r} is not a number. "
                "Correct it, or leave the column out."
            )
        if match := _BAD_LINE.search(complaint):
            line, expected, found = match.groups()
            return InputError(
                f"{self._path}, line {line}: there are {found} fields, but the first line has {expected} when split at "
                f"{self.delimiter!r}. Correct the line, or give the delimiter."
            )
        return InputError(f"{self._path} cannot be read: {complaint}")
