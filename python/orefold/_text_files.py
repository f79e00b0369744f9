"""Delimited text, read by pyarrow with every column's type stated."""

import csv
import dataclasses
import functools
import io
import itertools
import re
import sys
import weakref
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from orefold import _text_types
from orefold._config import current_settings
from orefold._errors import InputError
from orefold._sources import WHOLE, Retyped, Source, Stream, Stretch, Typing, not_numbers, require_columns
from orefold._temporary import append, temporary_file
from orefold._text_cuts import MAX_LINE_BYTES, lines_before, row_start_after
from orefold._text_types import MISSING

STANDARD_INPUT = "-"

_DELIMITERS = ("\t", ";", "|", ",", " ")
_SAMPLE_LINES = 100
_LEAST_SAMPLE_LINES = 10
_SAMPLE_BYTES = 1 << 20
_BLOCKS_HELD = 40  # pyarrow reads 32 ahead.
_BAD_CELL = re.compile(r"column #(\d+): Row #(\d+): .* invalid value '(.*)'", re.DOTALL)
_BAD_LINE = re.compile(r"Row #(\d+): Expected (\d+) columns, got (\d+)")


@dataclasses.dataclass(frozen=True)
class TextOptions:
    delimiter: str | None = None
    header: bool | None = None
    names: Sequence[str] | None = None
    types: Mapping[str, pa.DataType] = dataclasses.field(default_factory=dict)
    missing: tuple[str, ...] = ()


def numbered_names(count: int) -> list[str]:
    return [f"c{number}" for number in range(1, count + 1)]


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _is_text(field: str) -> bool:
    return field not in MISSING and not is_number(field)


def split_lines(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    rows: Iterable[list[str]] = csv.reader(lines, delimiter=delimiter)
    if not any('"' in line for line in lines):  # That reader refuses long fields, as a wrong delimiter makes.
        rows = (line.split(delimiter) for line in lines)
    return [[field.strip() for field in row] for row in rows if row]


def _guess_delimiter(lines: Sequence[str]) -> str:
    """The first that splits every sampled row alike; failing that, the first that splits the top row."""
    # The sample may end inside a quoted field, so its last row proves nothing.
    samples = {delimiter: split_lines(lines, delimiter) for delimiter in _DELIMITERS}
    widths = {delimiter: [len(row) for row in rows[: max(2, len(rows) - 1)]] for delimiter, rows in samples.items()}
    splitting = [delimiter for delimiter in _DELIMITERS if widths[delimiter][0] > 1]
    if " " in splitting and max(widths[" "][1:], default=2) == 1:  # One column, whose name has spaces.
        splitting.remove(" ")
    even = [delimiter for delimiter in splitting if len(set(widths[delimiter])) == 1 and delimiter != " "]
    return (even or splitting or [","])[0]


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the top row is all text, or has text above numbers."""
    top, *rest = rows
    if any(map(_is_text, top)) and not any(map(is_number, top)):
        return True
    for name, *below in zip(top, *rest, strict=False):
        if _is_text(name) and any(map(is_number, below)) and not any(map(_is_text, below)):
            return True
    return False


class TextFile(Source):
    def __init__(self, path: str, options: TextOptions, stretch: Stretch = WHOLE) -> None:
        self._path = path
        self._stretch = stretch
        self._readable = path if path != STANDARD_INPUT and Path(path).is_file() else self._drain()
        lines = self._first_lines()
        self.delimiter = options.delimiter or _guess_delimiter(lines)
        rows = split_lines(lines, self.delimiter)
        self._missing = options.missing
        unmarked = [["" if cell in self._missing else cell for cell in row] for row in rows]
        self.header = _has_header(unmarked) if options.header is None else options.header
        self._sample = unmarked[1:] if self.header else unmarked
        self._width = len(rows[0])
        self._named = self.header or options.names is not None
        self._columns = numbered_names(self._width)
        if options.names is not None:
            if len(options.names) != self._width:
                raise InputError(f"{len(options.names)} names were given for the {self._width} columns of {path}.")
            self._columns = list(options.names)
        elif self.header:
            self._columns = [name or number for name, number in zip(rows[0], self._columns, strict=True)]
        self.has_index = self.header and options.names is None and rows[0][0] == ""  # As pandas writes one.
        self._types = options.types
        require_columns(list(self._types), list(dict.fromkeys(self._columns)), path)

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

    @functools.cached_property
    def _span(self) -> tuple[int, int]:
        """The bytes of the stretch. A compressed file is in one stretch or another."""
        size = Path(self._readable).stat().st_size
        with self._open() as stream:
            if isinstance(stream, pa.CompressedInputStream):
                return 0, size if self._stretch.holds(0, 1, 1) else 0

        def cut(share: Fraction) -> int:
            if share in (0, 1):
                return int(share * size)
            return row_start_after(self._readable, max(int(share * size), self._head_bytes), self.delimiter)

        return cut(self._stretch.start), cut(self._stretch.end)

    @property
    def has_head(self) -> bool:
        """Whether the stretch starts with the file."""
        return self._span[0] == 0

    def open_stretch(self) -> pa.NativeFile | None:
        """`None` if it is empty."""
        start, end = self._span
        if start == end:
            return None
        is_whole = end - start == Path(self._readable).stat().st_size
        return self._open() if is_whole else pa.OSFile(self._readable).get_stream(start, end - start)

    def place_of(self, line: int) -> str:
        """For a line of the stretch."""
        return f"{self._path}, line {line + lines_before(self._readable, self._span[0])}"

    def _first_lines(self) -> list[str]:
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig", newline="") as text:
            lines = list(itertools.islice(iter(lambda: text.readline(MAX_LINE_BYTES), ""), _SAMPLE_LINES))
        filled = [line for line in lines if line.strip("\r\n")]
        if not filled:
            raise InputError(f"{self._path} is empty.")
        self._longest_line = max(map(len, lines))
        if self._longest_line >= MAX_LINE_BYTES:
            raise InputError(f"{self._path} has a line of more than {MAX_LINE_BYTES >> 20} MB, which is the limit.")
        self._blank_lines = lines.index(filled[0])
        # Room for a byte-order mark, a line such as sep=; and a header.
        self._head_bytes = 3 + len("".join(lines[: lines.index(filled[:2][-1], self._blank_lines) + 1]).encode())
        # As cells, wide lines take twenty times their length.
        return filled[: max(_LEAST_SAMPLE_LINES, _SAMPLE_BYTES // self._longest_line)]

    def _stream(self, names: Sequence[str], typing: Typing) -> Stream:
        stated = {**typing.stated, **self._types}
        if typing.numbers_only:
            self._refuse_text_columns(names)
            stated = dict.fromkeys(names, pa.float64()) | stated
        for name in names:
            if name not in stated and name not in typing.guessed:
                typing.guessed[name] = _text_types.guess(
                    pa.array(self._sampled(name), pa.string()), name in typing.quantities
                )
            if name in typing.labels and name not in stated and pa.types.is_temporal(typing.guessed[name]):
                typing.guessed[name] = pa.string()
        types = {name: stated[name] if name in stated else typing.guessed[name] for name in names}
        allowed = max(current_settings().host_memory() // 4 // _BLOCKS_HELD, 1 << 19)
        block = max(min(max(1 << 22, 64 * self._longest_line), allowed, 1 << 28), 4 * self._longest_line)

        # The parser would let through numbers that are codes, such as 00501, so it reads only floats that cannot be.
        parsed = {
            name: kind
            if kind == pa.float64() and not (self._missing or self._may_be_code(name, typing))
            else pa.string()
            for name, kind in types.items()
        }

        def batches() -> Iterator[pa.RecordBatch]:
            line = 1 + (self._blank_lines + self.header) * self.has_head
            for batch in self._parsed(parsed, block):
                yield self._converted(batch, line, types, typing, stated)
                line += len(batch)

        return Stream(batches, typing.accept(names, list(types.values())), None, _BLOCKS_HELD * block)

    def _may_be_code(self, name: str, typing: Typing) -> bool:
        return not (typing.numbers_only or name in typing.quantities or name in self._types)

    def _as_stated(self, name: str, cells: pa.Array, kind: pa.DataType, line: int, typing: Typing) -> pa.Array:
        if self._may_be_code(name, typing) and (code := _text_types.first_code(cells, kind)):
            raise InputError(
                f"{self.place_of(line + cells.index(code).as_py())}, column {name!r}: {code!r} looks like a code, "
                "but the cube holds numbers there. To take it as a number, give the column's type (--types, or types= "
                "in of.scan). To keep codes apart, build the cube with the type text."
            )
        converted = _text_types.convert(cells, kind)
        if converted is None and pa.types.is_integer(kind):
            cells = _text_types.without_zero_fractions(cells)
            converted = _text_types.convert(cells, kind)
        if converted is None:
            row = _text_types.first_misfit(cells, kind)
            raise self._bad_cell(line + row, name, cells[row].as_py(), kind, is_stated=True)
        return converted

    def _as_guessed(self, name: str, cells: pa.Array, kind: pa.DataType, line: int, typing: Typing) -> pa.Array | None:
        """`None` only if the guess has been widened."""
        converted = _text_types.convert(cells, kind)
        typing.guessed[name] = _text_types.widened(kind, cells, converted is not None, name in typing.quantities)
        if converted is None and typing.guessed[name] == kind and name in typing.labels:
            typing.guessed[name] = pa.string()
        elif converted is None and typing.guessed[name] == kind:
            row = _text_types.first_misfit(cells, kind)
            raise self._bad_cell(line + row, name, cells[row].as_py(), kind)
        return converted

    def _converted(
        self, batch: pa.RecordBatch, line: int, types: Mapping[str, pa.DataType], typing: Typing, stated: Container[str]
    ) -> pa.RecordBatch:
        if pa.string() not in batch.schema.types:
            return batch
        columns = []
        for (name, kind), column in zip(types.items(), batch.columns, strict=True):
            if column.type != pa.string():
                columns.append(column)
                continue
            convert = self._as_stated if name in stated else self._as_guessed
            cells = _text_types.without_markers(pc.ascii_trim(column, " \t"), self._missing, kind)
            columns.append(convert(name, cells, kind, line, typing))
        if any(typing.guessed[name] != kind for name, kind in types.items() if name not in stated):
            raise Retyped
        return pa.record_batch(columns, names=list(types))

    def _parsed(self, types: Mapping[str, pa.DataType], block: int) -> Iterator[pa.RecordBatch]:
        read = pyarrow.csv.ReadOptions(
            column_names=self._columns,
            skip_rows=self._blank_lines * self.has_head,
            skip_rows_after_names=int(self.header and self.has_head),
            block_size=block,
            use_threads=False,  # With threads, errors lack their row.
        )
        parse = pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        convert = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
        if (stream := self.open_stretch()) is None:
            return
        try:
            with stream:
                yield from pyarrow.csv.open_csv(stream, read, parse, convert)
        except pa.ArrowInvalid as error:
            raise self._explain(str(error)) from None

    @functools.cached_property
    def _sampled_columns(self) -> dict[str, Sequence[str]]:
        rows = [row for row in self._sample if len(row) == self._width]
        return dict(zip(self._columns, zip(*rows, strict=True), strict=False))

    def _sampled(self, name: str) -> list[str]:
        return [cell for cell in self._sampled_columns.get(name, ()) if cell not in MISSING]

    def _refuse_text_columns(self, names: Sequence[str]) -> None:
        """Name them all at once, so that one change to the command is enough."""
        text = [name for name in names if self._sampled(name) and not any(map(is_number, self._sampled(name)))]
        if text:
            raise not_numbers(text, f"{text[0]!r} has {self._sampled(text[0])[0]!r} in {self._path}")

    def _bad_cell(self, line: int, name: str, cell: str, kind: pa.DataType, is_stated: bool = False) -> InputError:
        guessed = ". Correct it, leave the column out, or give its type (--types, or types= in of.scan)."
        return InputError(
            f"{self.place_of(line)}, column {name!r}: {cell!r} is not {_text_types.describe(kind)}"
            + (", which is the column's type. Correct it." if is_stated else guessed)
        )

    def _explain(self, complaint: str) -> InputError:
        if match := _BAD_CELL.search(complaint):
            column, line, value = match.groups()
            return self._bad_cell(int(line), self._columns[int(column)], value, pa.float64())
        if match := _BAD_LINE.search(complaint):
            line, expected, found = match.groups()
            return InputError(
                f"{self.place_of(int(line))}: there are {found} fields, but the first line has {expected} when split "
                f"at {self.delimiter!r}. Correct the line, or give the delimiter."
            )
        return InputError(f"{self._path} cannot be read: {complaint}")
