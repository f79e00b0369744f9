"""This module reads text files that have a basket on each line."""

import csv
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from orefold._baskets.guesses import has_numbered_header
from orefold._config import current_settings
from orefold._errors import InputError
from orefold._text.delimited import DelimitedFile
from orefold._text.options import option
from orefold._text.rows import LINES


def _split_quoted(lines: Sequence[str], delimiter: str, file: DelimitedFile, offset: int) -> pa.ListArray:
    baskets = []
    for number, line in enumerate(lines):
        try:
            baskets.append(next(csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True)))
        except csv.Error as error:
            place = file.content.place_of(offset, number)
            raise InputError(f"{place}: its quotes are wrong ({error}). Correct the line.") from None
    return pa.array(baskets, pa.list_(pa.string()))


def read_lines(file: DelimitedFile, delimiter: str) -> Iterator[pa.ListArray]:
    """Yields the file's baskets in batches. A blank line is an empty basket."""
    size = min(max(current_settings().host_memory() // 256, 1 << 14), 1 << 20)
    has_header = has_numbered_header(file, delimiter) if file.options.header is None else file.options.header
    if has_header and file.options.header is None and file.content.split.start == 0 < file.content.split.end:
        note = f"took its first line, which counts from 0, for a header. To choose, give {option('header')}."
        current_settings().tell(f"{file.path}: {note}", False)
    body = file.head.offset_of(len(file.head.lines[0])) if has_header else file.head.top
    span = file.content.span_of(file.content.split, body, LINES)
    for offset, text in file.content.blocks(span, LINES, size):
        block = bytes(text).decode().replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
        if '"' in block:
            fields = _split_quoted(block.split("\n"), delimiter, file, offset)
        else:
            fields = pc.split_pattern(pc.split_pattern(pa.array([block]), "\n").flatten(), delimiter)
        items = pc.utf8_trim_whitespace(fields.values)
        yield pa.ListArray.from_arrays(fields.offsets, pc.if_else(pc.equal(items, ""), None, items))
