"""This module turns the report of a compiled function that failed on a row into an exception."""

import linecache
import pickle

from orefold._errors import InputIndexError

INDEX_OUT_OF_RANGE = "index is out of bounds"  # Numba's checks of arrays say this too.


def _place(location: tuple[str, str, int] | None) -> str:
    if location is None:
        return ""
    function, file, line = location
    return f", in {function} at line {line} of {file}: {linecache.getline(file, line).strip()}".removesuffix(": ")


def error_in_row(row: int, report: bytes) -> BaseException:
    """The report is the class, the arguments and the location of an exception, as Numba pickled them into the code."""
    kind, arguments, location = pickle.loads(report)
    where = f"for row {row} (from 0){_place(location)}"
    if kind is IndexError and arguments == (INDEX_OUT_OF_RANGE,):
        return InputIndexError(f"An index is out of range {where}")
    error: BaseException = (kind or RuntimeError)(*arguments)  # A bare raise has no class.
    error.add_note(f"It was raised {where}")
    return error
