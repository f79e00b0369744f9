"""This module sends the rows of a result, as text or in binary."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from orefold import _core
from orefold._cube.text_results import as_text
from orefold._errors import QueryError
from orefold._live.postgres.errors import PROTOCOL_VIOLATION
from orefold._live.postgres.messages import message, terminated
from orefold._live.postgres.types import AS_TEXT, BYTEA, INTERVAL, TIME, ColumnType, Type, column_type

MAX_COLUMNS = 1664  # This is PostgreSQL's limit.

_VALUES_AT_ONCE = 1 << 14


class Rows:
    """These are the rows of a result, with PostgreSQL's types. A client may take them in parts."""

    def __init__(self, table: pa.Table, types: Sequence[ColumnType] | None = None) -> None:
        """`types` are those that the client has been promised."""
        if table.num_columns > MAX_COLUMNS:
            raise QueryError(f"A result can have {MAX_COLUMNS} columns at most.", "54011")
        kinds = table.schema.types
        self.types = [*(types or (column_type(kind) or AS_TEXT for kind in kinds))]
        if len(self.types) != len(kinds):
            raise QueryError("The query's columns have changed since it was prepared. Prepare it again.")
        for position, (own, kind) in enumerate(zip(self.types, kinds, strict=True)):
            if own.sent_as != kind:
                name = table.field(position).name
                table = table.set_column(position, name, _converted(name, table[position], own))
        self.table, self._taken = table, 0

    def description(self, formats: Sequence[int]) -> bytes:
        fields = (
            terminated(name) + struct.pack("!IhIhih", 0, 0, own.oid, own.size, own.modifier, is_binary)
            for name, own, is_binary in zip(self.table.column_names, self.types, self._binary(formats), strict=True)
        )
        return message(b"T", len(self.types).to_bytes(2) + b"".join(fields))

    def take(self, count: int | None) -> pa.Table:
        """Returns the next rows, or all that are left."""
        if count is None and self._taken == 0:
            part = self.table
        else:
            part = self.table.slice(self._taken, None if count is None else min(count, len(self.table)))
        self._taken += len(part)
        return part

    def encoded(self, part: pa.Table, formats: Sequence[int], zone: str, tag: str = "D") -> Iterator[bytes]:
        are_binary = self._binary(formats)
        wanted = [(is_binary, own.base.oid) for own, is_binary in zip(self.types, are_binary, strict=True)]
        for batch in part.to_batches(max_chunksize=1 + _VALUES_AT_ONCE // len(self.types)):
            for position, own in enumerate(self.types):
                if own.base in (BYTEA, TIME, INTERVAL):
                    batch = batch.set_column(position, "", _written(batch[position], own.base, are_binary[position]))
            yield _core.postgres_rows(batch, wanted, zone, tag)

    def _binary(self, formats: Sequence[int]) -> list[bool]:
        return format_of_each(formats, len(self.types))


def format_of_each(formats: Sequence[int], count: int) -> list[bool]:
    """Returns which values are binary. A message gives a code for each, one for all, or none for text."""
    if len(formats) not in (0, 1, count) or max(formats, default=0) > 1:
        raise QueryError(f"The format codes do not fit {count} values.", PROTOCOL_VIOLATION)
    return [*map(bool, formats)] if len(formats) == count else [any(formats)] * count


def _converted(name: str, column: pa.ChunkedArray, wanted: ColumnType) -> pa.ChunkedArray:
    if column_type(column.type) is None:
        column = as_text(column)
    try:
        return column.cast(wanted.sent_as)
    except pa.ArrowException:
        raise QueryError(
            f"A value of the column {name!r} does not fit PostgreSQL's {wanted.base.sql_name}. "
            "Cast it to a type that holds it, or to text.",
            "22003",
        ) from None


def _written(column: pa.Array, kind: Type, is_binary: bool) -> pa.Array:
    """Writes the values of a rare type, which the engine then sends as they are."""
    values = (column.view(pa.int64()) if kind is TIME else column).to_pylist()
    write = _binary_value if is_binary else _text_value
    return pa.array([None if value is None else write(kind, value) for value in values], pa.binary()).view(pa.string())


def _binary_value(kind: Type, value: Any) -> bytes:
    if kind is INTERVAL:
        return struct.pack("!qii", value.nanoseconds // 1000, value.days, value.months)
    return struct.pack("!q", value) if kind is TIME else bytes(value)


def _text_value(kind: Type, value: Any) -> bytes:
    if kind is BYTEA:
        return b"\\x" + bytes(value).hex().encode()
    return (_clock_text(value) if kind is TIME else _interval_text(*value)).encode()


def _clock_text(microseconds: int) -> str:
    seconds, fraction = divmod(abs(microseconds), 10**6)
    clock = f"{'-' * (microseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}".rstrip("0").rstrip(".")


def _interval_text(months: int, days: int, nanoseconds: int) -> str:
    """A part after a negative one has a sign."""
    years = int(months / 12)
    counts = {"year": years, "mon": months - 12 * years, "day": days}
    parts = [f"{count} {unit}{'s' * (count != 1)}" for unit, count in counts.items() if count]
    parts += [_clock_text(nanoseconds // 1000)] * bool(nanoseconds or not parts)
    after = zip(["", *parts], parts, strict=False)
    return " ".join("+" * (before.startswith("-") and part[0] != "-") + part for before, part in after)
