"""Where a delimited file can be cut, without reading it from its start."""

import mmap
import re
from pathlib import Path

MAX_LINE_BYTES = 1 << 24

_REST_OF_QUOTE = rb'(?:[^"]++|"")*+"'


def row_start_after(path: str, offset: int, delimiter: str) -> int:
    """An offset that is surely the start of a row, or the file's size. It does not fall as `offset` rises.

    A line may begin within a quoted value. So the text is read both ways until the two readings end a row at the same
    place, or until one of them has a row beyond the limit of length.
    """
    separators = re.escape(delimiter.encode()) + rb"\r"
    unquoted = rb"[^%s\n]*+" % separators
    field = rb'(?:"%s|(?!"))%s' % (_REST_OF_QUOTE, unquoted)
    others = rb"(?:[%s]%s)*+(?:\n|\Z)" % (separators, field)
    row, rest_of_row = re.compile(field + others), re.compile(_REST_OF_QUOTE + unquoted + others)

    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:

        def end_of(pattern: re.Pattern[bytes], start: int) -> int | None:
            limit = start + MAX_LINE_BYTES
            if pattern is rest_of_row and text.find(b'"', start, limit) < 0:  # Usual, and far faster to tell.
                return None
            match = pattern.match(text, start, limit)
            return match.end() if match and match.end() < limit else None

        behind = text.find(b"\n", offset) + 1 or len(text)
        ahead = end_of(rest_of_row, behind)
        while ahead is not None and ahead != behind:
            end = end_of(row, behind)
            behind, ahead = (ahead, None) if end is None else (min(end, ahead), max(end, ahead))
        return behind


def lines_before(path: str, offset: int) -> int:
    step = 1 << 20
    with Path(path).open("rb") as file:
        return sum(file.read(min(step, offset - start)).count(b"\n") for start in range(0, offset, step))
