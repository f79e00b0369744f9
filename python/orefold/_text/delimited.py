"""This module reads CSV and other delimited text."""

import contextlib
import csv
import dataclasses
import functools
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from orefold import _core
from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.names import matched, numbered_names
from orefold._sources.reader_memory import parser_pool
from orefold._text import number_marks, quotes
from orefold._text.columns import (
    ColumnConverter,
    ParseFailure,
    ParseFailures,
    converted,
    has_empty_rows,
    not_utf8,
    shown,
)
from orefold._text.content import TextBlock
from orefold._text.file import ParsedBlock, Parser, TextFile, TextFileInputs
from orefold._text.layout import counts_from_zero, footer_start, guess_layout, split_rows
from orefold._text.options import TextOptions, option
from orefold._text.rows import RowIndex, Text, as_array, whole_rows
from orefold._text.types import MISSING, holds_numbers
from orefold._text.value_format import MARKS, Marks, ValueFormat

_COMPLETIONS = 5  # A half-written last cell is tried with the ends of this many other cells.
_JUDGED_LINES = 1000
_FOOTER_BYTES = 1 << 14
_USUAL_MARKERS = ("NA", "N/A", "NULL")
_TOTAL = re.compile(r'(?i)"?(grand )?totals?:?"? *$')


def quoted_row(cells: Sequence[str], delimiter: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue().encode()


class DelimitedFile(TextFile):
    """This source reads a file of delimited text, whose layout it guesses from the first lines."""

    _advice_at_top = " If that line is no row of the table, give --header or --skip (header= or skip=)."

    def __init__(self, inputs: TextFileInputs) -> None:
        super().__init__(inputs)
        self.layout = layout = guess_layout(self.head, self.options, ValueFormat(self.options))
        self.dialect, self.body = layout.dialect, layout.body
        self.delimiter = str(layout.dialect.delimiter)
        names = self.options.names
        if names is None:
            names = [
                own or number
                for own, number in zip(
                    layout.header or [""] * layout.used_width, numbered_names(layout.used_width), strict=False
                )
            ]
        elif not layout.used_width <= len(names) <= layout.width:
            raise InputError(f"{len(names)} names were given for the {layout.used_width} columns of {self.path}.")
        elif layout.header is not None:
            names = self._in_order_of_first(names, layout.header)
        self._name_columns(names)
        # pandas writes its index as a first column without a name.
        self.has_index = self.options.names is None and layout.header is not None and layout.header[0] == ""

    def guesses(self) -> str:
        mark = "runs of spaces" if self.delimiter == " " else repr(self.delimiter)
        header = "no header" if self.layout.header is None else "a header"
        marks = [
            f" and {value!r} for {what}"
            for what, name in (("decimals", "decimal"), ("thousands", "thousands"))
            if (value := getattr(self.value_options, name)) != getattr(self.options, name)
        ]
        return f"{counted(len(self.columns), 'column')} split at {mark}, with {header}{''.join(marks)}"

    @functools.cached_property
    def _own_marks(self) -> set[Marks]:
        names = [name for name in self.columns if self._types.get(name) != pa.string()]
        ignored = MISSING.union(self.options.missing)
        return number_marks.fitting_marks(set(self._sampled(name)) - ignored for name in names)

    @functools.cached_property
    def _fitting_marks(self) -> set[Marks]:
        """Returns the marks that fit the first rows. The scan's other files may settle a doubt."""
        if number_marks.has_one_reading(self._own_marks):
            return self._own_marks
        common = self._scan_state.number_marks
        if self.delimiter not in common:
            alike = (file for file in self._scan_state.files() if isinstance(file, DelimitedFile))
            fitting = (file._own_marks for file in alike if file.delimiter == self.delimiter)
            common[self.delimiter] = set(MARKS).intersection(*fitting)
        return self._own_marks & common[self.delimiter] or self._own_marks

    @functools.cached_property
    def value_options(self) -> TextOptions:
        if self.options.decimal or self.options.thousands:
            return self.options
        decimal, thousands = number_marks.chosen_marks(self._fitting_marks, self.delimiter)
        return dataclasses.replace(self.options, decimal=None if decimal == "." else decimal, thousands=thousands)

    def parser(self, columns: Sequence[ColumnConverter]) -> Parser:
        return _BlockParser(self, columns).parse

    def _cells_of(self, line: bytes) -> list[str]:
        return next((row.cells for row in split_rows(line.decode(errors="replace"), self.delimiter)), [""])

    def completions(self, line: bytes) -> Iterable[bytes]:
        *whole, last = self._cells_of(line)
        gaps = self.layout.width - len(whole)
        if gaps != 1:
            return [quoted_row([*whole, *[""] * gaps], self.delimiter)] if gaps > 0 else []
        rests = {row[-1][len(last) :] for row in self.layout.sample[:_COMPLETIONS]} | {"0", "00", "000"}
        return [quoted_row([*whole, last + rest], self.delimiter) for rest in sorted(rests)]

    def may_end_a_row(self, line: bytes) -> bool:
        spec = self._scan_state.spec
        return len(self._cells_of(line)) < self.layout.width + bool(spec and spec.header)

    def header_cells(self) -> Sequence[str] | None:
        return self.layout.header

    def _find_footer(self) -> TextBlock | None:
        end = self.content.last_bytes(_FOOTER_BYTES)
        whole = bytes(end.text)[bytes(end.text).find(b"\n") + 1 if end.offset else 0 :]
        text = whole.decode("latin-1")  # A letter is then a byte.
        start = footer_start(split_rows(text, self.delimiter), self.layout.width, self.value_format)
        return None if start is None else TextBlock(end.offset + len(end.text) - len(whole) + start, whole[start:])

    def _in_order_of_first(self, names: Sequence[str], header: list[str]) -> Sequence[str]:
        """Orders the given names for this file. They replace those of the first header, wherever this file has them."""
        first = self._scan_state.header = self._scan_state.header or header
        own = matched(header, first)
        if len(first) != len(names) or len(set(first)) < len(first) or sorted(own) != sorted(first):
            return names
        return list(map(dict(zip(first, names, strict=True)).__getitem__, own))

    def _has_own_names(self) -> bool:
        return self.layout.header is not None or self.options.names is not None

    def _remarks(self, names: Sequence[str]) -> Iterator[str]:
        if count := self.layout.title_lines:
            first = shown(self.head.lines[0].strip())
            yield f"skipped {counted(count, 'line')} above the table, from {first}. To choose, give {option('skip')}."
        if self.options.names is not None and self.layout.is_header_doubtful:
            yield f"took its first row for a header, which the names replace. To choose, give {option('header')}."
        if count := self.layout.width - len(self.columns):
            yield f"dropped {counted(count, 'empty column')} without a name at the end."
        if self.options.header is None and counts_from_zero(top := self.layout.header or [*self.layout.sample, []][0]):
            if self.layout.header:
                yield f"took its first row, which counts from 0, for a header. To choose, give {option('header')}."
            elif len(top) > 2 and self.options.names is None:
                yield f"took its first row for data, though it counts from 0. To choose, give {option('header')}."
        if self.delimiter == ";" and not (self.options.decimal or self.options.thousands):
            yield from self._doubtful_numbers(names)
        first = self.columns[0]
        if self.has_index and first in names and all(map(str.isdecimal, self._sampled(first))):
            yield f"read its nameless first column as {first!r}. If it only numbers rows, give {option('exclude')}."

    def _doubtful_numbers(self, names: Sequence[str]) -> Iterator[str]:
        cells = [cell for name in names if self._types.get(name) != pa.string() for cell in self._sampled(name)]
        is_open = len({marks.decimal for marks in self._fitting_marks}) > 1
        if is_open and (cell := number_marks.doubtful_number(cells)):
            yield f"took the point in {cell!r} for a decimal mark. To choose, give {option('decimal')}."

    @functools.cached_property
    def number_columns(self) -> list[int]:
        """Returns the positions of the columns whose first cells are numbers."""
        samples = map(self._sampled_values, self.columns)
        return [at for at, cells in enumerate(samples) if cells and all(map(self.value_format.is_value, cells))]

    @functools.cached_property
    def _sampled_columns(self) -> dict[str, Sequence[str]]:
        return dict(zip(self.columns, zip(*self.layout.sample, strict=True), strict=False))

    def _sampled(self, name: str) -> Sequence[str]:
        return self._sampled_columns.get(name, ())


class _BlockParser:
    """The parser lets pyarrow parse each column as its type. Only a block that fails is read as text, and examined."""

    def __init__(self, file: DelimitedFile, columns: Sequence[ColumnConverter]) -> None:
        self._pool = parser_pool()
        self._file, self._columns = file, columns
        self._fields = [str(position) for position in range(file.layout.width)]
        fields = dict(zip(file.columns, self._fields, strict=False))
        self._wanted = [fields[column.name] for column in columns]
        self._may_end_in_totals = not any(_TOTAL.match(row[0]) for row in file.layout.sample[:-1])
        self._spare = self._fields[len(file.columns) :]
        may_be_codes = [column.may_be_code and holds_numbers(column.kind) for column in columns]
        at_risk = {column.kind for column, risk in zip(columns, may_be_codes, strict=True) if risk}
        # The flags say whether to look for any codes, and for long ones too.
        self._sought_codes = bool(at_risk), any(map(pa.types.is_floating, at_risk))
        direct = [self._parsed_type(column) for column in columns]
        cautious = [pa.string() if risk else kind for kind, risk in zip(direct, may_be_codes, strict=True)]
        self._direct, self._cautious = self._converting(direct), self._converting(cautious)
        self._as_text = self._converting([pa.string()] * len(columns))
        self._has_integers = any(map(pa.types.is_integer, direct))
        header = file.layout.header_line
        # Files that were joined have their headers among the rows, and their byte-order marks too.
        self._headers = [bytes(file.dialect.tidied(mark + header)) for mark in (b"", b"\xef\xbb\xbf")] if header else []
        self._header_cells: dict[int, list[pa.Scalar]] = {}
        # These text columns have not yet shown a marker of missing values.
        self._unmarked = {at for at, column in enumerate(columns) if column.kind == pa.string()}

    def parse(self, block: Text) -> ParsedBlock:
        text = self._file.dialect.tidied(block)
        has_quotes, lines, is_risky = _core.scan_text_block(as_array(text), self._file.delimiter, *self._sought_codes)
        converting = self._cautious if is_risky else self._direct
        if self._has_integers and _core.may_have_hexadecimals(as_array(text), self._file.delimiter):
            converting = self._as_text
        with contextlib.suppress(pa.ArrowInvalid, ParseFailures):
            if not has_quotes or whole_rows(text, self._file.dialect) == len(text):
                arrays = self._read(text, converting, has_quotes)
                if has_quotes and (len(arrays[0]) != lines or quotes.has_backslash(text)):
                    self._require_sound_quotes(RowIndex(text, self._file.dialect))
                if not self._may_repeat_header(arrays[0], converting):
                    batch = self._converted(arrays)
                    if len(self._fields) == 1 or not has_empty_rows(batch):
                        return ParsedBlock(batch, remarks=self._remarks(text, batch))
        return self._parse_slowly(text)

    def _may_repeat_header(self, cells: pa.Array, converting: pyarrow.csv.ConvertOptions) -> bool:
        """Returns whether the first column that is read has its name among its cells."""
        if id(converting) not in self._header_cells:
            names = []
            for header in self._headers:
                with contextlib.suppress(pa.ArrowInvalid):  # A block with such a line would have failed too.
                    names += self._read(b"\n" + header, converting)[0]
            self._header_cells[id(converting)] = names
        return any(
            pc.equal(cells, name).true_count if name.is_valid else cells.null_count
            for name in self._header_cells[id(converting)]
        )

    def _parse_slowly(self, text: Text) -> ParsedBlock:
        rows = RowIndex(text, self._file.dialect)
        is_blank = rows.matching(r"[ \t]*" if self._file.delimiter != "\t" else " *")
        gap = r' *(?:" *" *)?'
        is_empty = rows.matching(rf"(?:{gap}\x{ord(self._file.delimiter):02x})+{gap}") & ~is_blank
        is_header = rows.among(self._headers)
        is_kept = ~(is_blank | is_empty | is_header)
        self._require_sound_quotes(rows)
        self._require_whole(rows, is_kept)
        try:
            batch = self._converted(self._read(rows.joined(is_kept) or b"\n", self._as_text))
            remarks = ["dropped the rows that repeat its header."] if is_header.any() else []
            return ParsedBlock(batch, int(is_empty.sum()), [*remarks, *self._remarks(text, batch)])
        except pa.ArrowInvalid:
            if bad := not_utf8(rows):
                raise ParseFailures(bad) from None
            raise
        except ParseFailures as found:
            raise found.on_lines(rows.lines[is_kept].tolist()) from None

    def _require_sound_quotes(self, rows: RowIndex) -> None:
        quotes.require_sound(rows, self._file.dialect, len(self._fields), self._file.number_columns)

    def _require_whole(self, rows: RowIndex, is_kept: np.ndarray) -> None:
        counts, width = rows.field_counts(), len(self._fields)
        closed = len(counts) - rows.ends_within_quotes
        if len(uneven := np.flatnonzero((is_kept & (counts != width))[:closed])):
            advice = (
                f"but the table has {width} when split at {self._file.delimiter!r}. Correct the line, or give the "
                f"delimiter ({option('delimiter')}) or the number of lines above the table ({option('skip')})."
            )
            raise ParseFailures(
                ParseFailure(int(rows.lines[row]), f": there {_fields_in_words(counts[row])}, {advice}")
                for row in uneven
            )
        if rows.ends_within_quotes:
            raise quotes.StrayQuotes(
                [ParseFailure(int(rows.lines[-1]), ": a quote is never closed. Correct the line.")]
            )

    def _parsed_type(self, column: ColumnConverter) -> pa.DataType:
        return column.kind if pa.types.is_primitive(column.kind) and column.is_plain else pa.string()

    def _converting(self, kinds: Sequence[pa.DataType]) -> pyarrow.csv.ConvertOptions:
        return pyarrow.csv.ConvertOptions(
            column_types=dict(zip(self._wanted, kinds, strict=True)) | dict.fromkeys(self._spare, pa.string()),
            include_columns=[*self._wanted, *self._spare],
            null_values=[*MISSING, *self._file.value_format.markers],
            decimal_point=self._file.value_format.decimal,
        )

    def _read(self, text: Text, converting: pyarrow.csv.ConvertOptions, has_quotes: bool = True) -> list[pa.Array]:
        reading = pyarrow.csv.ReadOptions(column_names=self._fields, block_size=len(text) + 1, use_threads=False)
        parsing = pyarrow.csv.ParseOptions(delimiter=self._file.delimiter, quote_char=has_quotes and '"')
        # With a line break at its end, the block is one chunk.
        source = pa.BufferReader(pa.py_buffer(text if text[-1:] == b"\n" else bytes(text) + b"\n"))
        table = pyarrow.csv.read_csv(source, reading, parsing, converting, self._pool)
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def _converted(self, arrays: Sequence[pa.Array]) -> pa.RecordBatch:
        for field, cells in zip(self._spare, arrays[len(self._columns) :], strict=True):
            if len(filled := pc.indices_nonzero(pc.not_equal(pc.ascii_trim_whitespace(cells), ""))):
                reason = (
                    f": field {int(field) + 1} has a value, but it has no name, and the first lines leave it empty. "
                    f"Name every column ({option('names')})."
                )
                raise ParseFailures(ParseFailure(row, reason) for row in filled.to_pylist())
        return converted(self._columns, arrays[: len(self._columns)])

    def _remarks(self, text: Text, batch: pa.RecordBatch) -> list[str]:
        remarks = list(self._markers_in_text(text, batch))
        last = bytes(text[-1024:]).rstrip(b"\r\n" + self._file.delimiter.encode()).splitlines()[-1:]
        if (
            self._may_end_in_totals
            and last
            and _TOTAL.match(last[0].decode(errors="replace").split(self._file.delimiter)[0])
        ):
            remarks.append("a row that seems to hold totals is read like any other. If it does, filter it out.")
        return remarks

    def _markers_in_text(self, text: Text, batch: pa.RecordBatch) -> Iterator[str]:
        """Points out a text column's first NA, if that marks gaps in the block's columns of numbers."""
        for at in [at for at in self._unmarked.copy() if _has_capital_n(batch[at])]:
            if marker := next((marker for marker in _USUAL_MARKERS if pc.equal(batch[at], marker).true_count), None):
                self._unmarked.discard(at)
                lines = [line for line in str(text, "latin-1").split("\n") if marker in line]
                rows = split_rows("\n".join(lines[:_JUDGED_LINES]), self._file.delimiter)
                if any(
                    row.cells[number : number + 1] == [marker] for row in rows for number in self._file.number_columns
                ):
                    yield (
                        f"{marker!r} is text in column {self._columns[at].name!r}, but marks gaps among numbers. "
                        f"If it is a gap in every column, say so ({option('missing')})."
                    )


def _has_capital_n(texts: pa.Array) -> bool:
    """Each of the usual markers has one, so most columns need no closer look."""
    return _core.has_letter(as_array(texts.buffers()[2] or b""), "N")


def _fields_in_words(count: int) -> str:
    return "is 1 field" if count == 1 else f"are {count} fields"
