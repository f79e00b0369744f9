"""This module guesses the format of baskets from a sample of them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold._errors import InputError
from orefold._sources.base import WHOLE
from orefold._text.delimited import DelimitedFile
from orefold._text.layout import counts_from_zero, split_rows
from orefold._text.rows import LINES
from orefold._text.types import NUMBER

_DELIMITERS = (",", ";", "|", "\t")
_SAMPLE_BYTES = 1 << 16
_QUOTED_LINE = re.compile(r'"[^"]*"')
_FLAGS = {"", "0", "1", "0.0", "1.0", "true", "false"}
_ASK_FOR_DELIMITER = "Give the delimiter (--delimiter, or delimiter= in of.scan)."


def is_number(field: str) -> bool:
    return bool(re.search(NUMBER, field))


def _sampled_rows(file: DelimitedFile, delimiter: str) -> list[list[str]]:
    return [row.cells for row in split_rows(file.head.text, delimiter)] or [[""]]


def _delimiter_of(file: DelimitedFile) -> str | None:
    """Guesses the delimiter, or returns `None` if no sampled line has several items."""
    first = next(file.content.blocks(file.content.span_of(WHOLE, file.head.start, LINES), LINES, _SAMPLE_BYTES))
    lines = [line.strip(b" ").decode() for line in bytes(first.text).splitlines()]
    if any(lines) and all(line[:1] + line[-1:] in ("[]", "{}", "") for line in lines):
        raise InputError(f"{file.path} has its lines in brackets. Write plain lines of items, or lists in Parquet.")
    uses = {delimiter: sum(delimiter in line for line in lines) for delimiter in _DELIMITERS}
    commonest = max(uses, key=uses.__getitem__)
    only_spaces = sum(" " in line and commonest not in line for line in lines)
    if uses[commonest] == 0:
        return " " if only_spaces else None
    if only_spaces > 4 * uses[commonest]:
        raise InputError(f"{file.path} has {commonest!r} in a few lines, and spaces in most. {_ASK_FOR_DELIMITER}")
    if all(_QUOTED_LINE.fullmatch(line) for line in lines if commonest in line) and 2 * uses[commonest] > len(lines):
        raise InputError(
            f"{file.path} has whole lines in quotes, so each would be a single item. Remove the quotes. If each is "
            f"meant as one item, give the delimiter (--delimiter, or delimiter= in of.scan)."
        )
    return commonest


def guess_delimiter(files: Sequence[DelimitedFile]) -> str:
    found = {guess: file.path for file in files if (guess := file.head.declared_delimiter or _delimiter_of(file))}
    if len(found) > 1:
        splits = " and ".join(f"{path} at {delimiter!r}" for delimiter, path in found.items())
        raise InputError(f"The files seem to split their items differently: {splits}. {_ASK_FOR_DELIMITER}")
    return next(iter(found), ",")


class TableSample(NamedTuple):
    """A sample shows that a file is a table, with these column names, rather than lines of items."""

    names: list[str]
    may_be_one_hot: bool


def _has_names_above(top: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    texts = {name for name in top if name and not is_number(name)}
    if not texts or not texts.isdisjoint(cell for row in rest for cell in row):
        return False
    columns = list(zip(top, ([cell for cell in column if cell] for column in zip(*rest, strict=True)), strict=True))
    # This is a padded basket. pandas leaves only its index without a name.
    if any(cells and not name for name, cells in columns[1:]):
        return False
    has_numbers = any(name in texts and cells and all(map(is_number, cells)) for name, cells in columns)
    return has_numbers or len(rest) >= 9 or any(len(set(cells)) < len(cells) for _, cells in columns)


def as_table(file: DelimitedFile, delimiter: str) -> TableSample | None:
    """Describes the file as a table, or returns `None` if its lines are baskets.

    A table's lines are nearly all equally wide, and hold only flags or stand under names.
    """
    rows = _sampled_rows(file, delimiter)
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    top, *rest = (row for row in rows if len(row) == width)
    uneven = len(rows) - 1 - len(rest)
    if width < 2 or not rest or uneven > max(len(rows) // 10, 1 if len(rest) > 3 else 0):
        return None
    body = {cell.lower() for row in rest for cell in row[top[0] == "" :]}
    has_flags = body <= _FLAGS and (width > 2 or len(rest) >= 9) and all(row[-1] for row in rest)
    if not has_flags and not _has_names_above(top, rest):
        return None
    return TableSample([name for name in top if name], all(map(is_number, body - _FLAGS)))


def has_numbered_header(file: DelimitedFile, delimiter: str) -> bool:
    """Returns whether the first line is 0, 1, 2 and so on above words, as pandas writes it for lists of items."""
    top, *rest = _sampled_rows(file, delimiter)
    return (
        counts_from_zero(top)
        and bool(rest)
        and set(top).isdisjoint(cell for row in rest for cell in row)
        and not all(is_number(cell) for row in rest for cell in row if cell)
    )


def may_have_numbers_as_names(file: DelimitedFile) -> bool:
    """Returns whether a one-hot file in which no header was seen may have a header of numbers."""
    top, *rest = ({cell.lower() for cell in row} for row in _sampled_rows(file, file.delimiter))
    return bool(rest) and len(top - _FLAGS) > 1 and all(row <= _FLAGS for row in rest)


def seems_one_hot(columns: Sequence[NDArray[Any]]) -> bool:
    """Returns whether the columns look one-hot.

    Amounts are often 0 or 1, whereas transaction and item numbers are not.
    """

    def is_numbering(values: NDArray[Any]) -> bool:
        return bool(np.mean(values > 1) >= 0.5 and np.mean(values > 0) > 0.9)

    has_keys = any(is_numbering(column) and len(np.unique(column[column > 1])) > 2 for column in columns)
    return not has_keys and not is_numbering(np.concatenate(columns))
