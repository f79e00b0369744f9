"""This module prepares a query's result for CSV, JSON, a workbook or a terminal."""

import pyarrow as pa

from orefold._sources.sql_trees import cursor

_PLAIN = ("integer", "floating", "decimal", "boolean", "string", "large_string", "date", "timestamp", "null")


def with_plain_columns(table: pa.Table) -> pa.Table:
    """Turns lists, intervals and DuckDB's other types into the text that it shows for them."""
    for position, field in enumerate(table.schema):
        if not any(getattr(pa.types, f"is_{kind}")(field.type) for kind in _PLAIN):
            table = table.set_column(position, field.name, as_text(table[position]))
    return table


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    with cursor() as connection:
        return connection.from_arrow(pa.table({"v": column})).project("v::VARCHAR").to_arrow_table()[0]
