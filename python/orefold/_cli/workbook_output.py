"""This module writes a table as an Excel workbook."""

import datetime
import decimal
import math
from collections.abc import Iterable
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter  # type: ignore[import-untyped]

from orefold._errors import InputError

_MOST_ROWS, _MOST_COLUMNS, _MOST_LETTERS = 1_048_575, 16_384, 32_767
_EXACT_DIGITS = 15
_FIRST_DAY = datetime.date(1900, 3, 1)  # Excel's calendar is wrong before it.
_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.time: "hh:mm:ss"}
_LEAST_WIDTH, _TIME_WIDTH, _MOST_WIDTH = 11, 20, 50  # A time that is wider than its column would show as ###.


def _cells(column: pa.Array) -> list[Any]:
    """A workbook has no time zones, so an instant becomes the time that its zone's clocks show."""
    if pa.types.is_timestamp(column.type):
        column = (pc.local_timestamp(column) if column.type.tz else column).cast(pa.timestamp("us"), safe=False)
    return list(column.to_pylist())


def _is_held_exactly(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return bool(abs(value) < 10**_EXACT_DIGITS)
    if isinstance(value, decimal.Decimal):
        return decimal.Decimal(f"{float(value):.{_EXACT_DIGITS}g}") == value
    if isinstance(value, datetime.date):
        return value.toordinal() >= _FIRST_DAY.toordinal()
    return isinstance(value, datetime.time)


def write_workbook(stream: BinaryIO, schema: pa.Schema, rows: int, batches: Iterable[pa.RecordBatch]) -> None:
    """Text is never a formula or a link. A value that Excel would change, such as a long id, is written as text."""
    if rows > _MOST_ROWS or len(schema) > _MOST_COLUMNS:
        raise InputError(
            f"A sheet holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} columns, and the result has {rows:,} of "
            f"{len(schema):,}. Write .csv or .parquet."
        )
    with xlsxwriter.Workbook(stream, {"constant_memory": True, "use_zip64": rows * len(schema) > 1 << 24}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in _FORMATS.items()}
        sheet.freeze_panes(1, 0)

        def write_text(row: int, position: int, text: str, style: Any = None) -> None:
            if len(text) > _MOST_LETTERS:
                raise InputError(
                    f"Column {schema.names[position][:100]!r} has a text of over {_MOST_LETTERS:,} characters, which a "
                    "cell cannot hold. Write .csv or .parquet."
                )
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
                sheet.write_rich_string(row, position, text[:1], text[1:2], text[2:])
            else:
                sheet.write_string(row, position, text, style)

        for position, field in enumerate(schema):
            least = _TIME_WIDTH if pa.types.is_temporal(field.type) else _LEAST_WIDTH
            sheet.set_column(position, position, min(max(len(field.name) + 1, least), _MOST_WIDTH))
            write_text(0, position, field.name, bold)
        values = (row for batch in batches for row in zip(*map(_cells, batch.columns), strict=True))
        for row, cells in enumerate(values, 1):
            for position, value in enumerate(cells):
                if isinstance(value, bool):
                    sheet.write_boolean(row, position, value)
                elif value is None:
                    continue
                elif not _is_held_exactly(value):
                    write_text(row, position, str(value))
                elif type(value) in formats:
                    sheet.write_datetime(row, position, value, formats[type(value)])
                else:
                    sheet.write_number(row, position, value)
