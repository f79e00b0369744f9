"""This module converts a file's numbers and missing values to the plain form that pyarrow takes."""

import copy
import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orefold._text.dates import MAYBE_DATE
from orefold._text.options import TextOptions, option
from orefold._text.types import MISSING, NUMBER


class Marks(NamedTuple):
    """These are the marks of decimals and of thousands in a number."""

    decimal: str
    thousands: str | None = None


# The likeliest marks come first.
MARKS = [Marks(*pair) for pair in (".", ".,", ",", ",.", ". ", ", ", ".'", ",'")]
CURRENCY = "[$€£¥]"

_ALIKE = {" ": " \u00a0\u202f", "'": "'\u2019"}
_GROUPED = r"\d{1,3}([\s,'\u2019]\d{3})+([.,]\d+)?|\d{1,3}(\.\d{3}){2}"
_FORMATTED_NUMBER = re.compile(
    rf"[-+\u2212]?({_GROUPED}|[\d.]+,\d+|{CURRENCY}\s?-?\d[\d.,]*|\d[\d.,]*(\s[^\W\d]{{1,4}}|\s?[%$€£¥]))"
    rf"|\u2212\d[\d.]*|\({CURRENCY}\s?\d[\d.,]*\)"
)
_PLACEHOLDER = re.compile(r"[-?.*\u2013\u2014]+|#[A-Z][A-Z/0]*[!?]?")
_NUMBER = re.compile(NUMBER, re.ASCII)


def _currency_rewrites(sign: str) -> list[tuple[str, str]]:
    """Returns the substitutions that leave an amount's number. Accountants write a negative one in brackets."""
    space = "[ \u00a0\u202f]*"
    return [
        (r"^\((.+)\)$", r"-\1"),
        (rf"^([-+]?){sign}{space}([-.\d].*)$", r"\1\2"),
        (rf"(\d){space}{sign}$", r"\1"),
    ]


def without_currency(cell: str, sign: str) -> str:
    for pattern, replacement in _currency_rewrites(sign) if re.search(sign, cell) else ():
        cell = re.sub(pattern, replacement, cell)
    return cell


def currency_of(cells: Sequence[str]) -> str | None:
    """Returns the sign of the first amount of money, unless most cells are something else."""
    if not re.search(CURRENCY, "".join(cells)):
        return None
    amounts = [cell for cell in cells if _FORMATTED_NUMBER.fullmatch(cell) or _NUMBER.search(cell)]
    sign = re.search(CURRENCY, "".join(amounts))
    return sign[0] if sign and 2 * len(amounts) > len(cells) else None


class ValueFormat:
    """The format says how a file writes numbers and missing values, and classifies cells by that."""

    def __init__(self, options: TextOptions) -> None:
        self.decimal = options.decimal or "."
        self.markers = options.missing
        self._thousands = options.thousands
        self._currency: str | None = None  # This pattern matches the sign that the numbers may have.
        self._marks = f"[{_ALIKE.get(options.thousands or '', options.thousands)}]"
        self._grouped = rf"^[-+]?\d{{1,3}}({self._marks}\d\d)*({self._marks}\d{{3}})+([{self.decimal}]\d*)?$"
        plain = (self._plain(marker) if self.is_number(marker) else marker for marker in self.markers)
        self._marked_numbers = [float(marker) for marker in plain if _NUMBER.search(marker)]

    def with_currency(self, sign: str) -> "ValueFormat":
        amounts = copy.copy(self)
        amounts._currency = re.escape(sign)
        return amounts

    def must_rewrite(self, cells: Sequence[str]) -> bool:
        """Returns whether numbers like these have more than digits and a decimal mark."""
        return bool(self._currency or (self._thousands and re.search(self._marks, "".join(cells))))

    def uses(self, mark: str) -> bool:
        return mark in (self.decimal, self._thousands)

    def is_number(self, cell: str) -> bool:
        return bool(_NUMBER.search(self._plain(cell)))

    def is_any_number(self, cell: str) -> bool:
        return self.is_number(cell) or self.is_formatted_number(cell)

    def is_text(self, cell: str) -> bool:
        return not (cell in MISSING or cell in self.markers or self.is_any_number(cell))

    def is_placeholder(self, cell: str) -> bool:
        """Returns whether the cell stands in for a number, as ? and #DIV/0! do."""
        return bool(_PLACEHOLDER.fullmatch(cell))

    def is_name(self, cell: str) -> bool:
        return self.is_text(cell) and not self.is_placeholder(cell)

    def is_value(self, cell: str) -> bool:
        """Returns whether the cell looks like a number or a date, and so unlike a name."""
        return self.is_number(cell) or bool(_FORMATTED_NUMBER.fullmatch(cell) or MAYBE_DATE.match(cell))

    def is_formatted_number(self, cell: str) -> bool:
        """Returns whether the cell is a number in another format, or with a currency or a unit."""
        return not self.is_number(cell) and bool(_FORMATTED_NUMBER.fullmatch(cell) or _NUMBER.search(cell))

    def advice_on(self, cell: str) -> str | None:
        """Names the options under which the cell would be a number, if it is none now."""
        if self._currency and re.search(CURRENCY, cell) and not re.search(self._currency, cell):
            return "Its currency is not that of the first rows."
        cell = without_currency(cell, self._currency) if self._currency else cell
        fitting = (
            pair for pair in MARKS if ValueFormat(TextOptions(decimal=pair[0], thousands=pair[1])).is_number(cell)
        )
        if self.is_number(cell) or (marks := next(fitting, None)) is None:
            return None
        decimal, thousands = marks
        wanted = [f"{decimal!r} as the decimal mark ({option('decimal')})"] if decimal != self.decimal else []
        if thousands not in (None, self._thousands):
            wanted.append(f"{thousands!r} as the mark of thousands ({option('thousands')})")
        if re.fullmatch(r"[-+]?\d{1,3},\d{3}", cell):
            return f"Give {wanted[0]}, or as the decimal mark ({option('decimal')})."
        if re.fullmatch(r"[-+]?\d{1,3}\.\d{3}", cell):
            return f"Give {wanted[0]}, or as the mark of thousands ({option('thousands')})."
        return f"Give {' and '.join(wanted)}."

    def unmarked(self, cells: pa.Array) -> pa.Array:
        """Empties the cells that are the user's markers of missing values."""
        return pc.if_else(pc.is_in(cells, pa.array(self.markers)), "", cells) if self.markers else cells

    def plain_numbers(self, cells: pa.Array) -> pa.Array:
        """Rewrites numbers with a decimal point and no groups. One whose value is a marker's becomes empty."""
        for pattern, replacement in _currency_rewrites(self._currency) if self._currency else ():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        if self._thousands:
            is_grouped = pc.match_substring_regex(cells, self._grouped)
            cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, self._marks, ""), cells)
        if self.decimal == ",":  # A point must not pass for a decimal mark.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        if not self._marked_numbers:
            return cells
        values = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None).cast(pa.float64())
        return pc.if_else(pc.is_in(values, pa.array(self._marked_numbers)), "", cells)

    def without_marked(self, values: pa.Array) -> pa.Array:
        """Turns the marked numbers into nulls, in a column that is already parsed."""
        if not (self._marked_numbers and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type))):
            return values
        marked = pa.array(self._marked_numbers).cast(
            values.type if values.type == pa.float32() else pa.float64(), False
        )
        return pc.if_else(pc.is_in(values.cast(marked.type, safe=False), marked), None, values)

    def without_markers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Turns markers into nulls, for a file that has types of its own. Each column keeps its type."""
        return pa.record_batch(list(map(self._without_any_marker, batch.columns)), batch.schema)

    def _without_any_marker(self, values: pa.Array) -> pa.Array:
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            texts = values.cast(pa.large_string())
            return pc.if_else(pc.is_in(texts, pa.array(self.markers)), None, texts).cast(kind).cast(values.type)
        return self.without_marked(values)

    def _plain(self, cell: str) -> str:
        cell = without_currency(cell, self._currency) if self._currency else cell
        if self._thousands and re.search(self._grouped, cell):
            cell = re.sub(self._marks, "", cell)
        return cell if self.decimal == "." else cell.replace(".", "?").replace(",", ".")
