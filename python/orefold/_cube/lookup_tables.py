"""This module reads the tables that queries join to a cube's facts, and stores those that a cube keeps."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from orefold._data.scan import as_scan
from orefold._data.table_scan import TableScan
from orefold._errors import FormatError, InputError, InputTypeError, LimitError

MAX_KEPT_BYTES = 256 << 20
MAX_NAME_LETTERS = 200


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= MAX_NAME_LETTERS:
        raise InputTypeError(f"A table's name must be text of 1 to {MAX_NAME_LETTERS} characters, not {name!r}.")
    if name.lower() == "facts":
        raise InputError("The name facts belongs to the cube's own rows. Give the table another.")
    return name


def checked(tables: Any) -> Mapping[str, Any]:
    """Checks the argument `tables`, and reads none of them."""
    if not isinstance(tables, Mapping | None):
        raise InputTypeError(f"tables must be a dict of names and data, not {type(tables).__name__}.")
    if len({check_name(name).lower() for name in tables or ()}) < len(tables or ()):
        raise InputError("The names of two tables differ only in case, which SQL ignores. Rename one.")
    return tables or {}


def read_table(name: str, data: Any) -> pa.Table:
    if (source := as_scan(data) or TableScan._of(data)) is None:
        raise InputTypeError(
            f"The table {name!r} must be a table, a dict of columns or a path, not {type(data).__name__}."
        )
    return source.to_arrow()


def to_bytes(name: str, table: pa.Table) -> bytes:
    if table.nbytes > MAX_KEPT_BYTES:
        raise LimitError(
            f"The table {name!r} is over {MAX_KEPT_BYTES >> 20} MiB, which is the limit. Give it with each query."
        )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema.remove_metadata()) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(stored: bytes) -> pa.Table:
    try:
        table = pa.ipc.open_stream(stored).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise FormatError(f"A lookup table of the cube is damaged: {error}") from None
    return table
