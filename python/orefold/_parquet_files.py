"""Parquet files. One that does not fit in memory is decoded again by each pass."""

import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet

from orefold._config import current_settings
from orefold._sources import Source, Stream, batch_rows, types_in
from orefold._temporary import append, temporary_file

_COLUMN_BUFFER_BYTES = 1 << 16
_THREADED_ROWS = 1 << 14  # Shorter batches take longer to hand to threads than to decode.

# Decoding a column holds its dictionary and one page, which writers keep to about 1 MiB each. pyarrow's allocator
# holds as much again.
_MOST_COLUMN_BYTES = 2_400_000
_ALLOCATOR_FACTOR = 2
_LEAST_DECODER_BYTES = 32_000_000


class ParquetFile(Source):
    def __init__(self, path: str) -> None:
        self._path = path
        schema = pyarrow.parquet.read_schema(path)
        # pandas stores an unnamed row index as a column, which is no part of the data.
        self._columns = [name for name in schema.names if not name.startswith("__index_level_")]

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _open(self) -> pyarrow.parquet.ParquetFile:
        # By default, whole row groups are loaded at once.
        return pyarrow.parquet.ParquetFile(self._path, buffer_size=_COLUMN_BUFFER_BYTES, pre_buffer=False)

    def _stream(self, names: Sequence[str]) -> Stream:
        with self._open() as file:
            types, metadata = types_in(file.schema_arrow, names), file.metadata
        step = batch_rows(types)
        longest_group = max((metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)), default=0)
        column_bytes = _ALLOCATOR_FACTOR * min(16 * longest_group + _COLUMN_BUFFER_BYTES, _MOST_COLUMN_BYTES)
        at_once = (current_settings().host_memory() // 4 + _LEAST_DECODER_BYTES) // column_bytes
        if len(names) <= at_once:
            return Stream(lambda: self._batches(names, step), types, metadata.num_rows, len(names) * column_bytes)
        # This is too slow to repeat, so it is given as a stream that can be read only once.
        parts = [names[first : first + at_once] for first in range(0, len(names), at_once)]
        groups = range(metadata.num_row_groups)
        return Stream(
            lambda: (batch for group in groups for batch in self._batches_in_parts(parts, step, group)),
            types,
            None,
            at_once * column_bytes,
        )

    def _batches(self, names: Sequence[str], step: int, groups: list[int] | None = None) -> Iterator[pa.RecordBatch]:
        threaded = current_settings().threads != 1 and step >= _THREADED_ROWS
        with self._open() as file:
            for batch in file.iter_batches(step, groups, list(names), use_threads=threaded):
                yield batch.select(names)

    def _batches_in_parts(self, parts: list[Sequence[str]], step: int, group: int) -> Iterator[pa.RecordBatch]:
        """Decode a row group into a temporary file a few columns at a time, and join their batches from there."""
        with temporary_file() as scratch:
            places: list[list[tuple[pa.Schema, int, int]]] = [[] for _ in parts]
            for part, placed in zip(parts, places, strict=True):
                for batch in self._batches(part, step, [group]):
                    data = batch.serialize()
                    placed.append((batch.schema, append(scratch, data), data.size))
            for pieces in zip(*places, strict=True):
                batches = [
                    pa.ipc.read_record_batch(pa.py_buffer(os.pread(scratch.fileno(), size, offset)), schema)
                    for schema, offset, size in pieces
                ]
                yield pa.record_batch(
                    [column for batch in batches for column in batch.columns], [name for part in parts for name in part]
                )
