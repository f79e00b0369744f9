"""This module formats tables with lists of items as text."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from orefold._cli import output


def _joined(lists: pa.ListArray, texts: pa.Array, separator: str) -> pa.Array:
    """Joins the items of each list with the separator. `texts` has the text of each item."""
    offsets = pc.subtract(lists.offsets, lists.offsets[0]).cast(pa.int64())
    texts = texts.cast(pa.large_string())
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(separator, texts.type))


def as_lines(lists: pa.ListArray, separator: str) -> bytes:
    return "\n".join([*_joined(lists, lists.flatten(), separator).to_pylist(), ""]).encode()


def _as_json_arrays(lists: pa.ListArray) -> pa.Array:
    items = lists.flatten().dictionary_encode()
    spelt = pa.array([json.dumps(item, ensure_ascii=False) for item in items.dictionary.to_pylist()], pa.large_string())
    opening, closing, between = (pa.scalar(text, pa.large_string()) for text in ("[", "]", ""))
    return pc.binary_join_element_wise(opening, _joined(lists, spelt.take(items.indices), ", "), closing, between)


def _for_csv(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [_as_json_arrays(column) if pa.types.is_list(column.type) else column for column in batch.columns]
    return pa.record_batch(columns, names=batch.schema.names)


def _csv_schema(table: pa.Table) -> pa.Schema:
    return _for_csv(pa.RecordBatch.from_pylist([], table.schema)).schema


def as_readable(column: pa.ChunkedArray) -> list[str]:
    if pa.types.is_list(column.type):
        return [", ".join(map(str, items)) for items in column.to_pylist()]
    return [f"{value:,}" if isinstance(value, int) else f"{value:.4g}" for value in column.to_pylist()]


def write_with_lists(path: Path, table: pa.Table) -> None:
    if path.suffix.lower() in (".csv", ".xlsx"):
        output.write_batches(path, _csv_schema(table), len(table), map(_for_csv, table.to_batches()))
    else:
        output.write_table(path, table)


def print_with_lists(table: pa.Table, as_json: bool) -> None:
    if as_json:
        output.print_json(table.schema, table.to_batches())
    else:
        output.print_batches(_csv_schema(table), map(_for_csv, table.to_batches()), as_json=False)
