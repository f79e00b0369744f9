"""This module finds the lines on which the rows of a text file start. It is slow, and is for error messages."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from orefold._sources.base import TypeHints
from orefold._text.file import TextFile
from orefold._text.rows import RowIndex, Text

_BLOCK_BYTES = 1 << 20


def _row_count(file: TextFile, text: Text) -> int:
    names = file.columns[:1]
    return len(file.parse(text, names, TypeHints(stated=dict.fromkeys(names, pa.string()))).batch)


def lines_of_rows(file: TextFile, text: Text) -> list[int]:
    """Returns the line of the text on which each row starts, counting from 0."""
    index = RowIndex(text, file.dialect)
    numbers = np.arange(len(index.lines))

    def among(first: int, end: int) -> Iterator[int]:
        """Only the parser knows which lines are no rows, so a range that has some is halved."""
        count = _row_count(file, index.joined((first <= numbers) & (numbers < end)))
        if count == end - first:
            yield from index.lines[first:end].tolist()
        elif count and end - first > 1:
            yield from among(first, (first + end) // 2)
            yield from among((first + end) // 2, end)

    return list(among(0, len(numbers)))


def line_of_row(file: TextFile, row: int) -> tuple[str | None, int]:
    """Returns the place of a row, counting from 0. If the file ends first, it returns `None` and its number of rows."""
    passed = 0
    span = file.content.span_of(file.content.split, file.body, file.dialect)
    for block in file.content.blocks(span, file.dialect, _BLOCK_BYTES):
        if passed + (count := _row_count(file, block.text)) > row:
            place = file.content.place_of(block.offset, lines_of_rows(file, block.text)[row - passed])
            return f"{place.rpartition(', ')[2]} of {file.path}", passed
        passed += count
    return None, passed
