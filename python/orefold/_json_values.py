"""This module formats the values of a table as text."""

import contextlib
import json
import math

import pyarrow as pa


def in_whole_seconds(table: pa.Table) -> pa.Table:
    """Casts timestamps to seconds where that loses nothing, since text shows every digit that their unit has."""
    for position, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if pa.types.is_timestamp(field.type):
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(position, field.name, column.cast(pa.timestamp("s", field.type.tz)))
    return table


def json_values(column: pa.Array) -> list[str]:
    """Formats each value as JSON. A decimal keeps all its digits. JSON has no infinity or NaN, so those are strings."""
    if pa.types.is_decimal(column.type):
        return ["null" if value is None else f"{value:f}" for value in column.to_pylist()]
    if pa.types.is_float32(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # This keeps its shortest digits.
    values = (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()
    if pa.types.is_floating(column.type):
        values = [value if value is None or math.isfinite(value) else json.dumps(value) for value in values]
    return [json.dumps(value) for value in values]
