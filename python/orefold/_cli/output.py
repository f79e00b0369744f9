"""This module writes tables to a file or to standard output."""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from orefold._atomic import replacing
from orefold._cli.formulas import FormulaEscaper
from orefold._errors import InputError
from orefold._json_values import in_whole_seconds, json_values
from orefold._printable import counted, printable

_SHOWN_ROWS = 1000


def _write_csv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    _require_flat(schema)
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(schema.names)  # pyarrow would quote every name.
    stream.write(header.getvalue().encode())
    for batch in batches:
        if batch.num_columns == 1 and batch[0].null_count:  # Readers skip a blank line.
            batch = pa.record_batch([batch[0].cast(pa.large_string()).fill_null("")], schema.names)
        pyarrow.csv.write_csv(batch, stream, pyarrow.csv.WriteOptions(include_header=False))


def _write_csv_file(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Writes a CSV file with its formulas escaped, since a spreadsheet may open it."""
    formulas = FormulaEscaper()
    schema = pa.schema(zip(formulas.escape_names(schema.names), schema.types, strict=True))
    with replacing(path) as stream:
        _write_csv(stream, schema, map(formulas.escape_batch, batches))
    if formulas.count:
        print(
            f"In {path}, an apostrophe was put before {counted(formulas.count, 'value')} that a spreadsheet would run "
            "as a formula. For the exact text, write to .parquet or to standard output.",
            file=sys.stderr,
        )


def _write_npy(stream: BinaryIO, schema: pa.Schema, rows: int, batches: Iterable[pa.RecordBatch]) -> None:
    dtype = pa.array([], schema.types[0]).to_numpy(zero_copy_only=False).dtype
    shape = (rows, len(schema)) if len(schema) > 1 else (rows,)
    np.lib.format.write_array_header_1_0(stream, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for batch in batches:
        stream.write(np.stack([column.to_numpy(zero_copy_only=False) for column in batch.columns], axis=1).data)


def _require_flat(schema: pa.Schema) -> None:
    for field in schema:
        if pa.types.is_nested(field.type) or "binary" in str(field.type):
            raise InputError(
                f"Column {field.name!r} is {field.type}, which text cannot hold. Write it with -o to .parquet."
            )


def write_batches(path: Path, schema: pa.Schema, rows: int, batches: Iterable[pa.RecordBatch]) -> None:
    is_matrix = len(set(schema.types)) == 1 and pa.types.is_primitive(schema.types[0])
    if path.suffix.lower() == ".npy" and not is_matrix:
        raise InputError(f"{path} can hold only numbers of one type, and this result has more. Write .csv or .parquet.")
    if path.suffix.lower() == ".csv" and (path.is_file() or not path.exists()):
        _write_csv_file(path, schema, batches)
        return
    with replacing(path) as stream:
        if path.suffix.lower() == ".csv":  # It is a pipe, which gets the text as it is.
            _write_csv(stream, schema, batches)
        elif path.suffix.lower() == ".npy":
            _write_npy(stream, schema, rows, batches)
        elif path.suffix.lower() == ".xlsx":
            from orefold._cli.workbook_output import write_workbook

            _require_flat(schema)
            write_workbook(stream, schema, rows, batches)
        else:
            with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)


def _with_distinct_names(table: pa.Table) -> pa.Table:
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(f"The result has {count} columns named {name!r}. Give each a name of its own, with AS.")
    return table


def write_table(path: Path, table: pa.Table) -> None:
    table = in_whole_seconds(table) if path.suffix.lower() == ".csv" else _with_distinct_names(table)
    write_batches(path, table.schema, table.num_rows, table.to_batches())


def print_table(table: pa.Table, as_json: bool) -> None:
    table = in_whole_seconds(_with_distinct_names(table) if as_json else table)
    print_batches(table.schema, [batch for batch in table.to_batches(max_chunksize=1 << 16) if len(batch)], as_json)


def print_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch], as_json: bool) -> None:
    if not as_json:
        sys.stdout.flush()
        _write_csv(sys.stdout.buffer, schema, batches)
        return
    _require_flat(schema)
    print_json(schema, batches)


def print_json(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    keys = [f"{json.dumps(name)}: " for name in schema.names]
    print("[", end="")
    for index, batch in enumerate(batches):
        rows = zip(*map(json_values, batch.columns), strict=True)
        objects = ("{" + ", ".join(map(str.__add__, keys, row)) + "}" for row in rows)
        print(", " if index else "", ", ".join(objects), sep="", end="")
    print("]")


def _as_cells(column: pa.ChunkedArray) -> Any:
    return column.cast(pa.large_string()).to_pylist()


def show_table(table: pa.Table, cells_of: Callable[[pa.ChunkedArray], Sequence[str | None]] = _as_cells) -> None:
    """Prints the table for a person to read."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = in_whole_seconds(table.slice(0, _SHOWN_ROWS))
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for field in shown.schema:
        is_text = field.type in (pa.string(), pa.large_string()) or pa.types.is_list(field.type)
        grid.add_column(Text(printable(field.name)), justify="left" if is_text else "right", overflow="fold")
    for row in zip(*map(cells_of, shown.columns), strict=True):
        grid.add_row(*(Text("NULL", "dim") if cell is None else Text(printable(cell)) for cell in row))
    Console().print(grid)
    rest = f", of which the first {_SHOWN_ROWS:,} are shown; -o writes them all" if len(shown) < len(table) else ""
    print(f"{len(table):,} {'row' if len(table) == 1 else 'rows'}{rest}.")


def json_ready(value: Any) -> Any:
    """Converts an array to lists, with `None` for NaN and infinity, which JSON has no number for."""
    array = np.asarray(value)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
    return array.tolist()


def print_fit(model: Any, rows: int, columns: list[str], **extras: Any) -> None:
    """Print one JSON object with the fitted attributes, less their underscores."""
    fitted = {name.removesuffix("_"): json_ready(value) for name, value in model._fitted_attributes().items()}
    print(json.dumps({"rows": rows, "columns": columns, **fitted, **extras}))
