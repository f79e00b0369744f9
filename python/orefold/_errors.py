from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """This is the base of every error that Orefold raises."""


class InputError(Error, ValueError):
    """The data or an argument is unusable."""


class InputTypeError(InputError, TypeError):
    """The input is bad in a way that scikit-learn's conventions also call a `TypeError`."""


class InputIndexError(InputError, IndexError):
    """A per-row function used an index that is outside a group, a row or an array."""


class MissingExtra(Error, ImportError):
    """A call needs a package that is installed only with one of Orefold's extras."""


class NoRows(InputError):
    """The data has no rows. That is no error in one part of distributed data."""

    def __init__(self, message: str = "The data has no rows.") -> None:
        super().__init__(message)


class TypeMismatch(InputError):
    """A value does not fit the type that its column has in a cube. `given` is the engine's code of its own type."""

    def __init__(self, message: str, column: str = "", given: tuple[int, int, str] = (0, 0, "")) -> None:
        super().__init__(message)
        self.column, self.given = column, given


class UnsupportedQuery(InputError):
    """The engine's own SQL stops at this position of a query, perhaps within an aggregate's `argument`."""

    def __init__(self, message: str, position: int = 0, argument: str = "") -> None:
        super().__init__(message)
        self.position, self.argument = position, argument


class QueryError(InputError):
    """A cube refuses a query. `sqlstate` is the SQL standard's code for the cause, or PostgreSQL's."""

    def __init__(self, message: str, sqlstate: str = "0A000") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class NoRawRows(QueryError):
    """A query asks a cube for single rows."""


class IncompleteDeclaration(QueryError):
    """A cube keeps too little for a query. `with_options` is the message with the command line's options in it."""

    def __init__(self, message: str, with_options: str = "", sqlstate: str = "0A000") -> None:
        super().__init__(message, sqlstate)
        self.with_options = with_options


class LimitError(Error, MemoryError):
    """The work would exceed the memory limit, and was refused before allocating."""


class DeviceError(Error, RuntimeError):
    """The GPU that was asked for is missing, or failed."""


class StorageError(Error, OSError):
    """A file could not be made or written, as when the disk is full."""


class FormatError(Error, ValueError):
    """A file is not a model or a cube, is damaged, or comes from a newer version."""


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Turn another library's complaints about input into ours."""
    try:
        yield
    except Error:
        raise
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except (ValueError, OverflowError) as error:
        raise InputError(str(error)) from None
