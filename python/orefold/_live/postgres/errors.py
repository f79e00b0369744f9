"""This module gives each error the SQLSTATE code and the fields that PostgreSQL's clients expect."""

import re

from orefold._errors import Error, FormatError, IncompleteDeclaration, InputError, LimitError, QueryError
from orefold._live.limits import Cancelled, TimedOut

PROTOCOL_VIOLATION = "08P01"
NOT_SUPPORTED = "0A000"
INVALID_VALUE = "22023"
LIMIT_EXCEEDED = "54000"

_SQLSTATES = {
    InputError: "22000",
    LimitError: LIMIT_EXCEEDED,
    Cancelled: "57014",
    TimedOut: "57014",
    FormatError: "XX001",
}
_PLACE = re.compile(r"\nLine (\d+), column (\d+):\n.*\n *\^+$")


class Fatal(QueryError):
    """This error ends the connection."""


def error_fields(error: Exception, query: str = "", start: int = 0) -> dict[str, str]:
    """Returns the fields of an ErrorResponse, by their letters. `query` is at `start` in the text that was sent."""
    text = error.with_options if isinstance(error, IncompleteDeclaration) else str(error)
    if isinstance(error, QueryError):
        sqlstate = error.sqlstate
    else:
        sqlstate = next((code for kind, code in _SQLSTATES.items() if isinstance(error, kind)), "XX000")
    fields = {"S": "ERROR", "V": "ERROR", "C": sqlstate, "M": text if isinstance(error, Error) else repr(error)}
    if place := _PLACE.search(text):  # A client shows the place by itself.
        before = query.split("\n")[: int(place[1]) - 1]
        fields |= {"M": text[: place.start()], "P": str(start + sum(map(len, before)) + len(before) + int(place[2]))}
    return fields
