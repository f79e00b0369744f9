"""Text files with a basket on each line."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._text_files import TextFile, is_number, split_lines

_DELIMITERS = (",", ";", "|", "\t")
_MAX_LINE_LETTERS = 1 << 24
_SAMPLE_LETTERS = 1 << 16


def guess_delimiter(file: TextFile) -> str:
    """The one that the most lines have, and otherwise a space."""
    with _text_of(file) as text:
        lines = text.read(_SAMPLE_LETTERS).split("\n")
    uses = {delimiter: sum(delimiter in line for line in lines) for delimiter in _DELIMITERS}
    return max(uses, key=uses.__getitem__) if any(uses.values()) else " "


def looks_like_table(file: TextFile, delimiter: str) -> bool:
    """Whether the lines have equally many fields, and the first has names that come nowhere below."""
    top, *rest = split_lines(file._first_lines(), delimiter)
    rest = rest[: max(len(rest) - 1, 9)]  # The sample may end inside a quoted field.
    names = top[1:] if top[0] == "" else top  # pandas gives its index no name.
    if len(top) < 2 or not rest or any(len(row) != len(top) for row in rest):
        return False
    if "" in names or any(map(is_number, names)) or not set(names).isdisjoint(cell for row in rest for cell in row):
        return False
    columns = list(zip(*rest, strict=True))
    repeats = any(max(Counter(filter(None, column)).values(), default=0) > 1 for column in columns)
    return repeats or len(rest) >= 9 or any(all(map(is_number, column)) for column in columns)


def _text_of(file: TextFile) -> io.TextIOWrapper:
    return io.TextIOWrapper(file._open(), encoding="utf-8-sig")


def _split_quoted(lines: Sequence[str], delimiter: str, first_line: int, path: str) -> pa.ListArray:
    baskets = []
    for number, line in enumerate(lines, first_line):
        try:
            baskets.append(next(csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True)))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: its quotes are wrong ({error}). Correct the line.") from None
    return pa.array(baskets, pa.list_(pa.string()))


def read_lines(file: TextFile, delimiter: str, has_header: bool) -> Iterator[pa.ListArray]:
    letters = min(max(current_settings().host_memory() // 256, 1 << 14), 1 << 20)
    with _text_of(file) as text:
        line = 1
        while has_header and text.readline(_MAX_LINE_LETTERS).isspace():
            line += 1
        line += has_header
        while block := text.read(letters):
            rest = "" if block.endswith("\n") else text.readline(_MAX_LINE_LETTERS)
            if len(rest) == _MAX_LINE_LETTERS:
                raise InputError(f"{file._path} has a line of more than {len(rest) >> 20} MB, which is the limit.")
            block = (block + rest).removesuffix("\n")
            if '"' in block:
                fields = _split_quoted(block.split("\n"), delimiter, line, file._path)
            else:
                fields = pc.split_pattern(pc.split_pattern(pa.array([block]), "\n").flatten(), delimiter)
            items = pc.ascii_trim(fields.values, " \t")
            yield pa.ListArray.from_arrays(fields.offsets, pc.if_else(pc.equal(items, ""), None, items))
            line += len(fields)
