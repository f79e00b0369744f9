"""Text files with a basket on each line."""

import csv
import io
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._text_files import TextFile

_MAX_LINE_LETTERS = 1 << 24


def text_of(file: TextFile) -> io.TextIOWrapper:
    return io.TextIOWrapper(file._open(), encoding="utf-8-sig")


def _split_quoted(lines: Sequence[str], delimiter: str, first_line: int, file: TextFile) -> pa.ListArray:
    baskets = []
    for number, line in enumerate(lines, first_line):
        try:
            baskets.append(next(csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True)))
        except csv.Error as error:
            raise InputError(f"{file.place_of(number)}: its quotes are wrong ({error}). Correct the line.") from None
    return pa.array(baskets, pa.list_(pa.string()))


def read_lines(file: TextFile, delimiter: str, skipped: int) -> Iterator[pa.ListArray]:
    """All but the first so many that are not blank."""
    letters = min(max(current_settings().host_memory() // 256, 1 << 14), 1 << 20)
    if (stream := file.open_stretch()) is None:
        return
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        line = 1
        while skipped > 0 and file.has_head:
            skipped -= not text.readline(_MAX_LINE_LETTERS).isspace()
            line += 1
        while block := text.read(letters):
            rest = "" if block.endswith("\n") else text.readline(_MAX_LINE_LETTERS)
            if len(rest) == _MAX_LINE_LETTERS:
                raise InputError(f"{file._path} has a line of more than {len(rest) >> 20} MB, which is the limit.")
            block = (block + rest).removesuffix("\n")
            if '"' in block:
                fields = _split_quoted(block.split("\n"), delimiter, line, file)
            else:
                fields = pc.split_pattern(pc.split_pattern(pa.array([block]), "\n").flatten(), delimiter)
            items = pc.utf8_trim_whitespace(fields.values)
            yield pa.ListArray.from_arrays(fields.offsets, pc.if_else(pc.equal(items, ""), None, items))
            line += len(fields)
