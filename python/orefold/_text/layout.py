"""This module guesses the delimiter, title lines, header and width of delimited text from its first lines."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orefold._text.content import Head
from orefold._text.options import TextOptions
from orefold._text.rows import Dialect
from orefold._text.value_format import ValueFormat

_DELIMITERS = ("\t", ";", "|", ",")
_LEAST_WIDTH_OF_TEXT = 3  # A table without numbers needs this many columns to be believed on weak signs.
_JUDGED_ROWS = 10
_MOST_NOTES = 30
_INTEGER = re.compile(r"[-+]?\d+")
_UNDECODED = re.compile("[\udc80-\udcff]")
_YEAR = re.compile(r"(19|20)\d\d")


class SampleRow(NamedTuple):
    """This is one row of the first lines, with its character offsets in them."""

    cells: list[str]
    start: int
    end: int

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def used_width(self) -> int:
        """Returns the row's width without the empty cells at its end."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1]), 0)

    def repeats(self, header: "SampleRow") -> bool:
        return self.cells[1:] == header.cells[1:] and self.cells[0] in (header.cells[0], f"\ufeff{header.cells[0]}")


def split_rows(text: str, delimiter: str) -> list[SampleRow]:
    """Returns the rows that have a value.

    Python's own reader refuses long fields, and does not say where a row lies.
    """
    mark = re.escape(delimiter)
    field = re.compile(rf' *+(?:"((?:[^"]++|"")*+)"?)?([^{mark}\r\n]*+)(?:( *+(?:\r\n?|\n|\Z))|{mark})')
    rows, cells, start = [], [], 0
    for match in field.finditer(text):
        quoted, rest, row_end = match.groups()
        cells.append((rest if quoted is None else quoted.replace('""', '"') + rest).strip(" \t"))
        if row_end is not None:
            rows.append(SampleRow(cells, start, match.end()))
            cells, start = [], match.end()
    return [row for row in rows if any(row.cells)]


def counts_from_zero(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell == str(number) for number, cell in enumerate(cells))


def _usual_width(rows: Sequence[SampleRow]) -> int:
    """Returns the commonest width. The earliest wins a tie."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def footer_start(rows: Sequence[SampleRow], width: int, value_format: ValueFormat) -> int | None:
    """Returns where the notes below a table start. They follow a blank line, and have words, but too few fields."""
    start = None
    for above, row in reversed(list(itertools.pairwise(rows[-_MOST_NOTES - 1 :]))):
        is_prose = value_format.is_name(row.cells[0]) and not value_format.is_value(row.cells[0])
        is_sparse = row.filled == 1 or (2 * row.filled <= width and not any(map(value_format.is_value, row.cells)))
        if len(row.cells) >= width or not (is_prose and is_sparse) or "\n" in "".join(row.cells):
            return start
        start = row.start if above.end < row.start and re.search("[ :]", row.cells[0]) else start
    return None


@dataclasses.dataclass(frozen=True)
class TextLayout:
    """A layout says how the table lies in a file of delimited text."""

    dialect: Dialect
    title_lines: int  # This many lines were skipped by a guess.
    header: list[str] | None
    is_header_doubtful: bool  # It is true if the header is a guess that no numbers support.
    width: int  # Each row has this many fields.
    used_width: int  # This is the width without the empty, nameless fields at the end.
    body: int  # The first row of data starts at this offset.
    sample: list[list[str]]
    header_line: bytes | None  # It is given if no row of data could be the same.


class _LayoutCandidate:
    """A candidate is the head as it splits at one delimiter."""

    def __init__(self, text: str, delimiter: str, options: TextOptions, value_format: ValueFormat) -> None:
        self.delimiter = delimiter
        self._value_format = value_format
        rows = split_rows(text, delimiter) or [SampleRow([""], 0, 0)]
        if (notes := footer_start(rows, _usual_width(rows), value_format)) is not None:
            rows = [row for row in rows if row.start < notes]
        self.titles = self._count_titles(rows, options.header) if options.skip is None else 0
        self.top, *self.rest = rows[self.titles :]
        # The last row may be cut short within a quoted value.
        self.widths = {len(row.cells) for row in self.rest[: max(len(self.rest) - 1, 1)]} or {len(self.top.cells)}

    @property
    def is_split(self) -> bool:
        return len(self.top.cells) > 1

    @property
    def is_even(self) -> bool:
        width = max(self.widths)
        return (
            self.is_split and len(self.widths) == 1 and max(self.top.used_width, 2) <= width <= len(self.top.cells) + 1
        )

    @property
    def has_only_numbers(self) -> bool:
        return not any(self._value_format.is_text(cell) for row in self.rest for cell in row.cells)

    @property
    def share_of_values(self) -> float:
        cells = [cell for row in self.rest[:_JUDGED_ROWS] for cell in row.cells]
        return sum(map(self._value_format.is_value, cells)) / max(len(cells), 1)

    def has_clear_header(self) -> bool:
        return self._has_text_above_numbers(self.top, self.rest) or self._has_numbered_names(self.top, self.rest)

    def has_header(self) -> bool:
        return self.has_clear_header() or self._has_only_names(self.top, self.rest)

    def _has_text_above_numbers(self, top: SampleRow, rest: Sequence[SampleRow]) -> bool:
        is_name, is_number = self._value_format.is_name, self._value_format.is_any_number
        others = (row.cells for row in rest if len(row.cells) >= top.used_width and not row.repeats(top))
        columns = zip(top.cells, *others, strict=False)
        return any(
            is_name(name) and any(map(is_number, below)) and not any(map(is_name, below)) for name, *below in columns
        )

    def _has_numbered_names(self, top: SampleRow, rest: Sequence[SampleRow]) -> bool:
        """Looks for evenly spaced years above other numbers, or for the names 0, 1, 2 that pandas writes."""
        if top.cells[0] == "" and counts_from_zero(top.cells[1:]):
            return bool(rest) and rest[0].cells[0] != ""
        if counts_from_zero(top.cells):
            columns = zip(*(row.cells for row in rest if len(row.cells) == len(top.cells)), strict=True)
            lack_integers = [any(cells) and not any(map(_INTEGER.fullmatch, cells)) for cells in columns]
            return sum(lack_integers) >= (1 if len(top.cells) > 2 else 2)
        years = {at: int(cell) for at, cell in enumerate(top.cells) if _YEAR.fullmatch(cell)}
        steps = {later - earlier for earlier, later in itertools.pairwise(years.values())}
        are_all_numbers = len(years) == sum(map(self._value_format.is_number, top.cells))
        below = [row.cells[at] for row in rest for at in years if at < len(row.cells)]
        return (
            are_all_numbers
            and len(steps) == 1
            and steps != {0}
            and 2 * sum(map(bool, map(_YEAR.fullmatch, below))) < len(below)
        )

    def _has_only_names(self, top: SampleRow, rest: Sequence[SampleRow]) -> bool:
        """Returns whether the top row holds only names. Values come again in their column, whereas names do not."""
        if any(map(self._value_format.is_value, top.cells)) or not any(map(self._value_format.is_text, top.cells)):
            return False
        below = {pair for row in rest if row.cells != top.cells for pair in enumerate(row.cells) if pair[1]}
        return 2 * len(below.intersection(enumerate(top.cells))) < top.filled

    def _count_titles(self, rows: Sequence[SampleRow], header: bool | None) -> int:
        """Counts the titles, which are narrower than the table or mostly empty.

        They count only above what is surely a table.
        """
        usual = _usual_width(rows[::-1])
        width = max(row.used_width for row in rows if len(row.cells) == usual)
        count = next((at for at, row in enumerate(rows) if len(row.cells) >= width and 2 * row.filled > width), 0)
        titles, top, rest = rows[:count], rows[count], rows[count + 1 :]
        if not titles or not rest:
            return 0
        may_have_header = header is not False and top.filled >= width - 1
        if may_have_header and (self._has_text_above_numbers(top, rest) or self._has_numbered_names(top, rest)):
            return count
        if width < _LEAST_WIDTH_OF_TEXT or self._value_format.uses(self.delimiter):
            return 0
        if all(len(row.cells) == 1 and not self._value_format.is_value(row.cells[0]) for row in titles):
            return count
        are_sparse = all(2 * row.filled <= width for row in titles)
        return count if may_have_header and are_sparse and self._has_only_names(top, rest) else 0


def _likeliest_table(text: str, options: TextOptions, value_format: ValueFormat) -> _LayoutCandidate:
    """Chooses the delimiter.

    Of those that split all rows alike, it takes the one with the fewest titles and the most numbers. Failing that, it
    takes the first that splits the top row.
    """
    lines = text.splitlines()[1:]
    is_one_column = bool(lines) and all(map(value_format.is_number, lines))
    tables = [
        _LayoutCandidate(text, mark, options, value_format)
        for mark in _DELIMITERS
        if mark in text and not is_one_column
    ]
    even = [table for table in tables if table.is_even]
    is_comma_unsure = value_format.decimal == "," and [table.delimiter for table in even] == [","]
    if " " in text and not is_one_column and (is_comma_unsure or not any(table.is_split for table in tables)):
        spaced = _LayoutCandidate(text, " ", options, value_format)
        if _is_likely_spaced(spaced):
            return spaced
    if even:
        return min(even, key=lambda table: (table.titles, -table.share_of_values)) if even[1:] else even[0]
    split = (table for table in tables if table.is_split)
    return next(split, None) or _LayoutCandidate(text, ";" if value_format.uses(",") else ",", options, value_format)


def _is_likely_spaced(table: _LayoutCandidate) -> bool:
    """Returns whether spaces are likely to be the delimiter, given that one column of text may have spaces too."""
    if table.is_split and table.has_only_numbers and max(table.widths) > 1:
        return True
    if table.titles > 0:
        return table.is_even and table.has_clear_header()
    return table.is_even and (table.share_of_values > 0 or max(table.widths) >= _LEAST_WIDTH_OF_TEXT)


def guess_layout(head: Head, options: TextOptions, value_format: ValueFormat) -> TextLayout:
    """Guesses the layout, and refuses nothing. What does not fit the layout is found when the rows are read."""
    text, given = head.text, options.delimiter or head.declared_delimiter
    table = (
        _LayoutCandidate(text, given, options, value_format) if given else _likeliest_table(text, options, value_format)
    )
    top, rest = table.top, table.rest
    has_header = table.has_header() if options.header is None else options.header
    width, usual = len(top.cells), _usual_width(rest or [top])
    used_width = max(row.used_width for row in [top, *rest] if len(row.cells) in (width, usual))
    has_spare_delimiter = has_header and min(width, usual) >= used_width  # Either the header or the rows end with one.
    starts_short = not has_header and width < usual == len(options.names or ())  # Reading will name that line.
    if has_spare_delimiter or starts_short:
        width = usual
    is_padded = table.delimiter != " " and re.search(rf'{re.escape(table.delimiter)} +"[^"]', _unquoted(text, table))
    body = top.end if has_header else top.start if table.titles else 0
    may_recur = has_header and top.filled > 1 and any(map(value_format.is_name, top.cells))
    sample = [row for row in (rest if has_header else [top, *rest]) if not (may_recur and row.repeats(top))]
    return TextLayout(
        Dialect(table.delimiter, bool(is_padded)),
        len(re.findall(r"\r\n?|\n", text[: top.start])) if table.titles else 0,
        top.cells if has_header else None,
        has_header and options.header is None and not table.has_clear_header(),
        width,
        max(min(used_width, width), 1),
        head.offset_of(body),
        [row.cells for row in sample if len(row.cells) == width and not _UNDECODED.search(text, row.start, row.end)],
        text[top.start : top.end].rstrip("\r\n").encode(errors="surrogateescape") if may_recur else None,
    )


def _unquoted(text: str, table: _LayoutCandidate) -> str:
    """Removes the values that are quoted from the very start of their field."""
    return re.sub(rf'(?<![^{re.escape(table.delimiter)}\r\n])"(?:[^"]++|"")*+"?', "", text)
