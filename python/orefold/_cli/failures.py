"""These errors end a command with one message and no traceback."""

import os

from orefold._errors import Error, FormatError, InputError, LimitError

REPORTED = (Error, OSError)

_BAD_INPUT = (
    InputError,
    FormatError,
    LimitError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def status_of(error: Exception) -> int:
    return 2 if isinstance(error, _BAD_INPUT) or isinstance(error.__cause__, _BAD_INPUT) else 1


def text_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.errno:
        return f"{error.filename}: {os.strerror(error.errno)}."
    return str(error)
