"""This module turns the values of a query's parameters into constants of SQL."""

import dataclasses
import datetime
import decimal
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orefold._errors import InputError, InputTypeError

MAX_LIST_LENGTH = 50_000

_MAX_DIGITS = 100  # A longer decimal is a DOUBLE in any case, and may be too long to write out.
_TYPES: dict[Any, str] = {
    float | decimal.Decimal: "DOUBLE",
    datetime.datetime: "TIMESTAMP",
    datetime.date: "DATE",
    datetime.time: "TIME",
}


@dataclasses.dataclass(frozen=True)
class Constant:
    """A constant is a literal of one of the kinds in DuckDB's parse trees, perhaps with a cast to a type."""

    kind: str
    text: str
    type: str = ""

    def in_engine_sql(self) -> str:
        literal = "'" + self.text.replace("'", "''") + "'" if self.kind == "STRING" else self.text
        return f'{literal}::"{self.type}"' if self.type else literal


NULL = Constant("NULL_LITERAL", "NULL")

# A parameter is named by its number, or by its name in lower case.
Parameters = Mapping[str, Constant | Sequence[Constant]]


def parameters_of(values: Any) -> Parameters:
    if isinstance(values, Mapping):
        return {str(name).lower(): _parameter(value) for name, value in values.items()}
    if not isinstance(values, list | tuple | None):
        raise InputTypeError(f"params must be a list or a dict, not {values!r}.")
    return {str(number): _parameter(value) for number, value in enumerate(values or (), 1)}


def _parameter(value: Any) -> Constant | list[Constant]:
    if not isinstance(value, list | tuple):
        return _constant(value)
    if len(value) > MAX_LIST_LENGTH:
        raise InputError(f"A list of parameters can have {MAX_LIST_LENGTH:,} values at most.")
    return [*map(_constant, value)]


def _constant(value: Any) -> Constant:
    if isinstance(value, np.generic):
        value = (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).item()
    if value is None or isinstance(value, Constant):
        return value or NULL
    if isinstance(value, bool):
        return Constant("BOOLEAN", str(value).lower())
    if isinstance(value, str):
        if re.search("[\0\ud800-\udfff]", value):
            raise InputError("A parameter has a NUL character, or is not valid Unicode.")
        return Constant("STRING", value)
    if isinstance(value, numbers.Integral):
        return Constant("INTEGER", str(decimal.Decimal(int(value))))
    if isinstance(value, float) and math.isfinite(value):
        return Constant("NUMERIC", f"{value:.17e}")
    if isinstance(value, decimal.Decimal) and value.is_finite() and abs(value.adjusted()) < _MAX_DIGITS:
        return Constant("NUMERIC" if "." in (digits := f"{value:f}") else "INTEGER", digits)
    if isinstance(value, datetime.timedelta):
        return Constant("STRING", f"{value.days} days {value.seconds * 10**6 + value.microseconds} us", "INTERVAL")
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return Constant("STRING", str(value), "TIMESTAMPTZ")
    if kind := next((name for classes, name in _TYPES.items() if isinstance(value, classes)), None):
        return Constant("STRING", str(value), kind)
    raise InputTypeError(f"A parameter must be a number, text, a time, None or a list of those, not {value!r}.")
