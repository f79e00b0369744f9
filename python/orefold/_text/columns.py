"""This module converts one column's cells from text to the column's type."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orefold import _core
from orefold._text import dates, types
from orefold._text.content import NOT_UTF8
from orefold._text.options import option
from orefold._text.rows import RowIndex
from orefold._text.value_format import ValueFormat

_SHOWN_LETTERS = 100
_JUDGED_CELLS = 100


class ParseFailure(NamedTuple):
    """A failure says which row cannot be read, and why."""

    at: int  # This is a row or a line of a block, counting from 0.
    reason: str  # A message puts it after the position, so it starts with its own punctuation.


class ParseFailures(Exception):
    """Some rows cannot be read. Their failures are in order, and others may show once these rows are gone."""

    def __init__(self, failures: Iterable[ParseFailure]) -> None:
        self.failures = iter(failures)

    def on_lines(self, lines: Sequence[int]) -> "ParseFailures":
        return ParseFailures(ParseFailure(int(lines[row]), reason) for row, reason in self.failures)


class WiderTypesNeeded(Exception):
    """Some guessed types were too narrow for a block, and `kinds` has the wider ones."""

    def __init__(self, kinds: dict[str, pa.DataType], codes: dict[str, str] | None = None) -> None:
        self.kinds = kinds
        self.codes = codes or {}  # Each column of numbers that became text has the cell that made it so.


def not_utf8(rows: RowIndex) -> list[ParseFailure]:
    texts = zip(rows.lines.tolist(), rows.texts.to_pylist(), strict=True)
    return [ParseFailure(line, f" {NOT_UTF8}") for line, row in texts if row.decode(errors="ignore").encode() != row]


def shown(cell: str) -> str:
    return repr(cell) if len(cell) <= _SHOWN_LETTERS else f"{cell[:_SHOWN_LETTERS]!r}..."


def _empty_or_padded(cells: pa.Array) -> tuple[bool, bool]:
    """Returns whether some cells are empty, and whether some have blanks around them."""
    _, offsets, letters = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset) if len(cells) else np.zeros(0, np.int32)
    return _core.flaws_of_cells(bounds, np.frombuffer(letters or b"", np.uint8))


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.ascii_trim(cells, " \t") if _empty_or_padded(cells)[1] else cells


def _with_empty_as_null(cells: pa.Array) -> pa.Array:
    _, offsets, letters = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, cells.offset + len(cells) + 1)
    is_filled = bounds[1:] > bounds[:-1]
    if is_filled.all():
        return cells
    validity = pa.py_buffer(np.packbits(is_filled, bitorder="little"))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, letters], offset=cells.offset)


@dataclasses.dataclass(frozen=True)
class ColumnConverter:
    """A converter guesses one column's type, and converts its cells to that type."""

    name: str
    kind: pa.DataType  # It is null until a value has been seen.
    value_format: ValueFormat
    date_format_for: Callable[[Sequence[str]], str | None]  # It takes some of the column's cells.
    is_stated: bool = False
    may_be_code: bool = True  # If it is true, 00501 must not become 501.
    is_label: bool = False  # If it is true, the column is text unless all cells are numbers, or all booleans.
    may_widen: bool = False  # If it is true, a stated type gives way to a wider one that later cells need.
    versions: str | None = None  # Cells of this pattern, such as 3.10, are codes too.
    takes_epochs: bool = False  # If it is true, a number is a time since 1970.
    is_verbatim: bool = False  # If it is true, text keeps its spaces, and may be empty.
    is_plain: bool = True  # It is false if the first cells must be rewritten before pyarrow can parse them.

    def guessed_from_sample(self, cells: Sequence[str]) -> pa.DataType:
        """Guesses the type, but ignores placeholders such as ?, so that a column that begins with many is not text."""
        telling = [cell for cell in cells if self.is_label or not self.value_format.is_placeholder(cell)]
        return self.guessed(pa.array(telling, pa.string()))

    def guessed(self, cells: pa.Array) -> pa.DataType:
        """Guesses the type of cells that are not all missing.

        Numbers in another format are an error, and never text.
        """
        cells = self.value_format.unmarked(_trimmed(cells))
        if not self.is_label and pa.types.is_temporal(kind := types.guess(self._as_iso(cells), True)):
            return kind
        kind = types.guess(self.value_format.plain_numbers(cells), not self.may_be_code)
        if pa.types.is_temporal(kind):
            return pa.string()
        if types.holds_numbers(kind) and self.may_be_code and self.phrase_among_numbers(_first_values(cells)):
            return pa.string()
        if kind == pa.string() and not self.is_label:
            judged = _first_values(cells)
            formatted = [cell for cell in judged if self.value_format.is_formatted_number(cell)]
            if formatted and 2 * (len(formatted) + sum(map(self.value_format.is_number, judged))) > len(judged):
                return pa.float64()  # Reading then names the cell and the option.
        return kind

    def phrase_among_numbers(self, cells: Sequence[str]) -> str | None:
        """Returns a text cell if most are numbers, but too many are text for a slip or a marker (as in tickets)."""
        words = [cell for cell in cells if self.value_format.is_text(cell) and cell[0].isalnum()]
        is_varied = len(set(words)) > 2 or any(len(word.split()) > 2 for word in words)
        are_most_numbers = 2 * sum(map(self.value_format.is_number, cells)) > len(cells)
        return words[0] if is_varied and are_most_numbers and 10 * len(words) >= len(cells) else None

    def code_among_fractions(self, cells: Sequence[str]) -> str | None:
        """Returns a code among fractions.

        A column of codes is usual, but one among measurements is more likely a slip.
        """
        numbers = self.value_format.plain_numbers(pa.array(cells, pa.string()))
        has_fractions = pc.match_substring(numbers, ".").true_count > 0
        if not has_fractions or types.guess(numbers, True) != pa.float64():
            return None
        return next(iter(types.codes_among(numbers, pa.float64()).to_pylist()), None)

    def converted(self, parsed: pa.Array) -> pa.Array:
        """Converts cells that were parsed as text, or already as the column's type."""
        if self.takes_epochs and pa.types.is_timestamp(self.kind) and types.holds_numbers(parsed.type):
            parsed = parsed.cast(pa.string())
        if parsed.type != pa.string():
            return self.value_format.without_marked(parsed)
        if self.kind == pa.string() and self.is_verbatim:
            markers = self.value_format.markers
            return pc.if_else(pc.is_in(parsed, pa.array(markers)), None, parsed) if markers else parsed
        if self.kind == pa.string() and not (self.value_format.markers or any(_empty_or_padded(parsed))):
            return parsed
        cells = self.value_format.unmarked(_trimmed(parsed))
        if self.kind == pa.string():
            return _with_empty_as_null(cells)
        if self.kind == pa.null():
            if (kind := self.guessed(cells)) != pa.null():
                raise WiderTypesNeeded({self.name: kind})
            return pa.nulls(len(cells))
        plain = self._as_iso(cells) if pa.types.is_temporal(self.kind) else self.value_format.plain_numbers(cells)
        plain = _with_empty_as_null(plain)
        if self.versions and pa.types.is_floating(self.kind):
            self._require_no_codes(cells, pc.match_substring_regex(cells, self.versions))
        return self._as_stated(cells, plain) if self.is_stated else self._as_guessed(cells, plain)

    def _require_no_codes(self, cells: pa.Array, is_code: pa.Array) -> None:
        """Makes the column text if some cell is a code, or fails if its type cannot change."""
        if is_code.true_count and (self.may_widen or not self.is_stated):
            codes = {} if self.is_label else {self.name: cells.filter(is_code)[0].as_py()}
            raise WiderTypesNeeded({self.name: pa.string()}, codes)
        if is_code.true_count:
            raise self._failures(cells, is_code, _as_code)

    def _require_no_lettered_codes(self, cells: pa.Array) -> None:
        if self.may_be_code and pa.types.is_integer(self.kind) and (self.may_widen or not self.is_stated):
            self._require_no_codes(cells, pc.match_substring_regex(cells, types.LETTERED_CODE))

    def _as_iso(self, cells: pa.Array) -> pa.Array:
        form = self.date_format_for(_first_values(cells))
        cells = dates.as_iso(cells, form) if form else dates.with_iso_zones(cells)
        has_zone = not self.is_stated or getattr(self.kind, "tz", None) is not None
        return dates.epochs_as_iso(cells, has_zone) if self.takes_epochs else cells

    def _as_stated(self, cells: pa.Array, plain: pa.Array) -> pa.Array:
        if self.may_be_code and len(codes := types.codes_among(plain, self.kind)):
            self._require_no_codes(cells, pc.is_in(plain, codes))
        values = types.convert(plain, self.kind)
        if values is None and pa.types.is_integer(self.kind):
            plain = types.without_zero_fractions(plain)
            values = types.convert(plain, self.kind)
        if values is None and self.may_widen and (wider := types.widened(self.kind, plain, False, True)) != self.kind:
            raise WiderTypesNeeded({self.name: wider})
        if values is None:
            self._require_no_lettered_codes(cells)
            raise self._misfits(cells, plain, types.widest_like(self.kind) if self.may_widen else self.kind)
        return values

    def _as_guessed(self, cells: pa.Array, plain: pa.Array) -> pa.Array:
        values = types.convert(plain, self.kind)
        wider = types.widened(self.kind, plain, values is not None, not self.may_be_code)
        if values is None and wider == self.kind and self.is_label:
            wider = pa.string()
        if wider == pa.string() and not self.is_label:
            raise WiderTypesNeeded({self.name: wider}, {self.name: types.codes_among(plain, self.kind)[0].as_py()})
        if wider != self.kind:
            raise WiderTypesNeeded({self.name: wider})
        if values is None:
            self._require_no_lettered_codes(cells)
            raise self._misfits(cells, plain, types.widest_like(self.kind))
        return values

    def _misfits(self, cells: pa.Array, plain: pa.Array, kind: pa.DataType) -> ParseFailures:
        def explain(cell: str) -> str:
            advice = self.value_format.advice_on(cell) if types.holds_numbers(kind) else None
            if advice is None and self.takes_epochs and self.value_format.is_number(cell):
                advice = "A number is a time only if it counts from 1970 to a year between 1980 and 2100."
            if advice is None and pa.types.is_temporal(kind):
                advice = f"Correct it, or give the format of dates ({option('date_format')})."
            if advice is None:
                advice = f"Correct it, or mark it as missing ({option('missing')})."
            if self.is_stated and self.may_be_code:
                return f"is not {types.describe(kind)}, which is the column's type. {advice}"
            return f"is not {types.describe(kind)}. {advice} If the column is text, say so ({option('types')})."

        misfits = types.misfits(plain, kind)
        if len(misfits) == 0:  # Each cell fits some type of the family, and no type fits all.
            kind = self.kind
            misfits = types.misfits(plain, kind)
        return self._failures(cells, pc.is_in(plain, misfits), explain)

    def _failures(self, cells: pa.Array, is_bad: pa.Array, explain: Callable[[str], str]) -> ParseFailures:
        rows = pc.indices_nonzero(is_bad)
        bad = zip(rows.to_pylist(), cells.take(rows).to_pylist(), strict=True)
        return ParseFailures(
            ParseFailure(row, f", column {self.name!r}: {shown(cell)} {explain(cell)}") for row, cell in bad
        )


def _as_code(_cell: str) -> str:
    return (
        "looks like a code, but the cube holds numbers there. To take it as a number, give the column's type "
        f"({option('types')}). To keep codes apart, build the cube with the type text."
    )


def _first_values(cells: pa.Array) -> list[str]:
    return list(pc.drop_null(types.without_missing(cells))[:_JUDGED_CELLS].to_pylist())


def converted(columns: Sequence[ColumnConverter], parsed: Sequence[pa.Array]) -> pa.RecordBatch:
    """Converts a block's columns. All that need it are widened at once, since each widening reads the file again."""
    arrays = []
    wider: dict[str, pa.DataType] = {}
    codes: dict[str, str] = {}
    for column, cells in zip(columns, parsed, strict=True):
        try:
            arrays.append(column.converted(cells))
        except WiderTypesNeeded as widened:
            wider |= widened.kinds
            codes |= widened.codes
    if wider:
        raise WiderTypesNeeded(wider, codes)
    return pa.record_batch(arrays, names=[column.name for column in columns])


def has_empty_rows(batch: pa.RecordBatch) -> bool:
    """Returns whether some row is null in all the columns that were read."""
    if not all(column.null_count for column in batch.columns):
        return False
    return bool(functools.reduce(pc.and_, map(pc.is_null, batch.columns)).true_count)
