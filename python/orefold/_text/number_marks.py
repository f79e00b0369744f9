"""This module guesses a file's marks of decimals and thousands, where only one reading fits its numbers."""

import re
from collections.abc import Iterable, Sequence

from orefold._text.options import TextOptions
from orefold._text.value_format import CURRENCY, MARKS, Marks, ValueFormat, without_currency

PLAIN = MARKS[0]

_FORMATS = {marks: ValueFormat(TextOptions(decimal=marks.decimal, thousands=marks.thousands)) for marks in MARKS}
_AS_ONES = str.maketrans("0123456789", "1" * 10)
_BELOW_ONE = re.compile(r"[-+]?0([.,])")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def _marks_that_fit(cell: str) -> set[Marks]:
    below_one = _BELOW_ONE.match(cell)  # 0.500 is never five hundred.
    decimals = below_one[1] if below_one else ".,"
    return {marks for marks, form in _FORMATS.items() if marks.decimal in decimals and form.is_number(cell)}


def fitting_marks(columns: Iterable[Iterable[str]]) -> set[Marks]:
    """Returns the marks that fit every column of numbers. Cells of the same shape are judged once."""
    plain, fitting = _FORMATS[PLAIN], set(MARKS)
    for cells in columns:
        shapes = {cell[:2] + cell[2:].translate(_AS_ONES) for cell in cells}
        amounts = [without_currency(shape, CURRENCY) for shape in shapes if not plain.is_placeholder(shape)]
        if not any(map(plain.is_text, amounts)):
            fitting = fitting.intersection(*filter(None, map(_marks_that_fit, amounts)))
    return fitting


def has_one_reading(fitting: set[Marks]) -> bool:
    return len({marks.decimal for marks in fitting}) == 1


def chosen_marks(fitting: set[Marks], delimiter: str) -> Marks:
    """Returns the simplest marks, if all that fit give the same numbers. Otherwise an error will ask for them.

    Decimal commas are usual only between semicolons or tabs. Elsewhere "1,5" may as well be a list.
    """
    marks = min(fitting, key=MARKS.index) if has_one_reading(fitting) else PLAIN
    return marks if marks.decimal == "." or delimiter in ";\t" else PLAIN


def doubtful_number(cells: Sequence[str]) -> str | None:
    """Returns a cell such as 1.250, whose point may mark thousands."""
    return next(filter(_MAY_BE_THOUSANDS.fullmatch, cells), None)
