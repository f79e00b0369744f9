"""Tables on their way to a file or to standard output."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from orefold._atomic import replacing
from orefold._errors import InputError

_SUFFIXES = (".csv", ".parquet", ".npy")


def check_destination(path: Path | None, *, is_table: bool = True) -> None:
    """Refuse before the work, not after it."""
    if path is None:
        return
    if is_table and path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"The name {path} must end in one of {', '.join(_SUFFIXES)}.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written, as there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")


def _write_csv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    stream.write(f"{','.join(schema.names)}\n".encode())  # Our own plain names, which pyarrow would quote.
    for batch in batches:
        pyarrow.csv.write_csv(batch, stream, pyarrow.csv.WriteOptions(include_header=False))


def _write_npy(stream: BinaryIO, schema: pa.Schema, rows: int, batches: Iterable[pa.RecordBatch]) -> None:
    dtype = pa.array([], schema.types[0]).to_numpy().dtype
    shape = (rows, len(schema)) if len(schema) > 1 else (rows,)
    np.lib.format.write_array_header_1_0(stream, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for batch in batches:
        stream.write(np.stack([column.to_numpy() for column in batch.columns], axis=1).data)


def write_batches(path: Path, schema: pa.Schema, rows: int, batches: Iterable[pa.RecordBatch]) -> None:
    with replacing(path) as stream:
        if path.suffix.lower() == ".csv":
            _write_csv(stream, schema, batches)
        elif path.suffix.lower() == ".npy":
            _write_npy(stream, schema, rows, batches)
        else:
            with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)


def write_table(path: Path, table: pa.Table) -> None:
    write_batches(path, table.schema, table.num_rows, table.to_batches())


def print_table(table: pa.Table, as_json: bool) -> None:
    batches = table.to_batches(max_chunksize=1 << 16)
    if not as_json:
        _write_csv(sys.stdout.buffer, table.schema, batches)
        return
    for index, batch in enumerate(batches):
        print(", " if index else "[", json.dumps(batch.to_pylist())[1:-1], sep="", end="")
    print("]")


def print_fit(model: Any, rows: int, columns: list[str], **extras: Any) -> None:
    """Print one JSON object with the fitted attributes, less their underscores."""
    fitted = {name.removesuffix("_"): np.asarray(value).tolist() for name, value in model._fitted_attributes().items()}
    print(json.dumps({"rows": rows, "columns": columns, **fitted, **extras}))
