"""This module finds the quotes in delimited text that pyarrow would read otherwise than they were meant."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from orefold import _core
from orefold._text.columns import ParseFailure, ParseFailures
from orefold._text.rows import Dialect, Offsets, RowIndex, Text, as_array
from orefold._text.types import MISSING

_ESCAPED = ': it has \\" within a quoted value, but a backslash escapes nothing. Write the quote twice, as "".'
_ENDS_MID_FIELD = ": a quote opens a value that ends within a field of a later line. Remove it, or double it."
_JOINS_ROWS = ": a quote opens a value that would take in the rows up to the next quote. Remove it, or double it."
_VALUE = re.compile(rb"[^A-Za-z]*\d.*")


class StrayQuotes(ParseFailures):
    """These failures concern only the first line of a row. The lines that its quote took in may be sound rows."""


def has_backslash(text: Text) -> bool:
    return _core.has_letter(as_array(text), "\\")


def require_sound(rows: RowIndex, dialect: Dialect, width: int, numbers: Sequence[int]) -> None:
    """Refuses quotes that a backslash escapes, and stray ones that would join lines into one value.

    The table has `width` fields, and `numbers` are the positions of those with numbers or dates.
    """
    is_long = np.diff(rows.lines, append=rows.line_count) > 1
    is_escaped = np.asarray(pc.match_substring(rows.texts, '\\"'))
    suspects = np.flatnonzero((is_long | is_escaped)[: len(rows.lines) - rows.ends_within_quotes])
    is_sound = rows.matching(dialect.sound_row, suspects)
    reasons = {row: _ESCAPED if is_escaped[row] else _ENDS_MID_FIELD for row in suspects[~is_sound]}
    reasons |= dict.fromkeys(
        _joined_rows(rows, suspects[is_sound & is_long[suspects]], dialect, width, numbers), _JOINS_ROWS
    )
    if reasons:
        raise StrayQuotes(ParseFailure(int(rows.lines[row]), reasons[row]) for row in sorted(reasons))


def _joined_rows(rows: RowIndex, among: Offsets, dialect: Dialect, width: int, numbers: Sequence[int]) -> list[int]:
    """Returns the rows whose every line would be a row of the table, if quotes meant nothing."""
    delimiter = str(dialect.delimiter)

    def is_row(line: bytes) -> bool:
        cells = [cell.strip() for cell in line.split(delimiter.encode())]
        return len(cells) == width and all(
            _VALUE.fullmatch(cells[at]) or cells[at].decode(errors="replace") in MISSING for at in numbers
        )

    if width == 1 or not (numbers or delimiter == "\t" or width > 2):
        return []
    least_lines = 2 if numbers or delimiter == "\t" else 3  # An address of two lines may have a comma in each.
    counts = np.asarray(pc.count_substring(rows.texts.take(among), delimiter))
    likely = among[(counts % (width - 1) == 0) & (counts >= least_lines * (width - 1))]
    return [row for row in likely if all(map(is_row, filter(bytes.strip, rows.texts[row].as_py().splitlines())))]
