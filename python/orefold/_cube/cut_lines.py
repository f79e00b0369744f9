"""This module handles lines at the ends of a file that may be only parts of rows.

A writer may be in the middle of the last line. Rotation by copying and emptying can also cut a line in two, so that one
file ends with its start, and the next begins with its rest.
"""

from collections.abc import Sequence

import pyarrow as pa

from orefold._record.contents import FileBytes
from orefold._sources.base import TypeHints
from orefold._text.columns import ParseFailures, shown
from orefold._text.file import TextFile
from orefold._text.rows import MAX_ROW_BYTES, row_start_after, whole_rows

_TAIL_BYTES = 1 << 16


def half_line_note(path: str, line: bytes) -> str:
    text = shown(line.decode(errors="replace"))
    return f"{path} had a half-written line at its end, which is not in the cube unless the file goes on: {text}."


def as_row(file: TextFile, line: bytes, names: Sequence[str], hints: TypeHints) -> pa.RecordBatch | None:
    """Parses the line as a row, or returns `None` if that fails. Its cells widen the guesses in `hints`."""
    try:
        return file.parse(line, names, hints).batch
    except ParseFailures:
        return None


def may_go_on(file: TextFile, line: bytes, names: Sequence[str], hints: TypeHints) -> bool:
    """Returns whether a writer could still make a row of the line."""
    return b"\n" not in line and any(as_row(file, row, names, hints) is not None for row in file.completions(line))


def last_row_start(file: TextFile, opened: FileBytes, first: int, size: int) -> int:
    """Returns the offset of an unfinished last row, or `size` if that row is whole or too long.

    Rows begin at `first`.
    """
    reach = _TAIL_BYTES
    while opened.read(size - 1, 1) not in b"\r\n" and first < size and reach <= MAX_ROW_BYTES:
        start = first if size - reach <= first else row_start_after(opened.path, size - reach, file.dialect)
        if start < size:
            return start + whole_rows(opened.read(start, size - start), file.dialect)
        reach *= 16
    return size
