"""This module leaves out the lines that cannot be read, for `on_bad_lines="skip"`.

A file is read several times, for different columns and types, and each reading must have the same rows. So a line is
judged by all of the file's columns, with the types of their first cells, whatever is being read.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orefold._printable import counted
from orefold._text import types
from orefold._text.columns import ColumnConverter, ParseFailure, ParseFailures, WiderTypesNeeded
from orefold._text.quotes import StrayQuotes
from orefold._text.rows import Dialect, RowIndex, Text


class SkippedLines(NamedTuple):
    """This counts the lines that were left out of a block, and has the first of them."""

    lines: int
    offset: int  # The block starts here.
    first: ParseFailure


def skipped_note(skipped: Sequence[SkippedLines], place_of: Callable[[int, int], str]) -> str:
    _, offset, (line, reason) = skipped[0]
    count = counted(sum(each.lines for each in skipped), "bad line")
    return f"Skipped {count}, from {place_of(offset, line)}{reason}"


class _NumberCheck(ColumnConverter):
    """This fails at cells that are neither numbers nor codes, which only make their column text."""

    def converted(self, parsed: pa.Array) -> pa.Array:
        if parsed.type == pa.string():
            is_code = pc.match_substring_regex(pc.ascii_trim_whitespace(parsed), f"{types.LETTERED_CODE}|^0[xX]")
            parsed = pc.if_else(is_code, "", parsed)
        return super().converted(parsed)


def as_text(column: ColumnConverter) -> ColumnConverter:
    return dataclasses.replace(column, kind=pa.string(), is_stated=True)


def as_check(column: ColumnConverter, sample: Sequence[str]) -> ColumnConverter:
    """Returns a converter that fails only at cells that no wider type would hold."""
    if column.is_stated:
        return column
    if types.holds_numbers(column.kind):
        if 2 * sum(map(column.value_format.is_number, sample)) <= len(sample):
            return as_text(column)  # A column of cells like 12 kg needs an option, and has no bad lines.
        return dataclasses.replace(_NumberCheck(**vars(column)), kind=pa.float64(), is_stated=True, may_be_code=False)
    return as_text(column) if column.kind == pa.null() else column


def without_bad_lines(
    text: Text,
    dialect: Dialect,
    columns: Sequence[ColumnConverter],
    parser_of: Callable[[Sequence[ColumnConverter]], Callable[[Text], object]],
) -> tuple[Text, list[ParseFailure]]:
    """Returns the text with its bad lines blank, and their failures in order."""
    bad: dict[int, str] = {}
    while True:
        try:
            parser_of(columns)(text)
            return text, [ParseFailure(*failure) for failure in sorted(bad.items())]
        except WiderTypesNeeded as widened:
            columns = [dataclasses.replace(each, kind=widened.kinds.get(each.name, each.kind)) for each in columns]
        except ParseFailures as found:
            lines = bytes(text).splitlines(keepends=True)
            starts = np.arange(len(lines)) if isinstance(found, StrayQuotes) else RowIndex(text, dialect).lines
            ends = dict(zip(starts.tolist(), [*starts[1:].tolist(), len(lines)], strict=True))
            for first, reason in found.failures:
                for line in range(first, ends[first]):
                    bad[line], lines[line] = reason, b"\r\n"
            text = b"".join(lines)
