"""This module reads Parquet files."""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet

from orefold._config import current_settings
from orefold._data.temporary import BatchFile
from orefold._sources.base import FileSplit, Source, Stream, TypeHints, batch_rows
from orefold._sources.reader_memory import LEAST_READER_BYTES
from orefold._sources.stored_index import ColumnNames

Footer: TypeAlias = pyarrow.parquet.FileMetaData

_COLUMN_BUFFER_BYTES = 1 << 16

# Decoding a column holds its dictionary and one page, which writers keep to about 1 MiB each. pyarrow's allocator
# holds as much again.
_MOST_COLUMN_BYTES = 2_400_000
_ALLOCATOR_FACTOR = 2

_THREAD_BYTES = 8_000_000  # The allocator keeps a heap for each thread.
_LEAST_THREADED_VALUES = 1 << 18


class ParquetFile(Source):
    """This source reads the row groups in one split of a Parquet file."""

    def __init__(self, path: str, split: FileSplit) -> None:
        self._path = path
        self._split = split
        self._columns = ColumnNames.of(pyarrow.parquet.read_schema(path))

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _open(self, metadata: Footer | None = None) -> pyarrow.parquet.ParquetFile:
        # By default, whole row groups are loaded at once.
        return pyarrow.parquet.ParquetFile(
            self._path, metadata=metadata, buffer_size=_COLUMN_BUFFER_BYTES, pre_buffer=False
        )

    def _groups(self, footer: Footer) -> dict[int, int]:
        """Returns the row groups of the split, with their lengths."""
        lengths = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        starts = itertools.accumulate(lengths, initial=0)
        return {
            group: length
            for group, (length, start) in enumerate(zip(lengths, starts, strict=False))
            if self._split.holds(start, length, footer.num_rows)
        }

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        with self._open() as file:
            types, metadata = hints.types_in(file.schema_arrow, names), file.metadata
        step = batch_rows(types)
        if any(map(pa.types.is_nested, types)):
            step = max(step // _longest_mean_list(metadata), 1)
        lengths = self._groups(metadata).values()
        rows, longest_group = sum(lengths), max(lengths, default=0)
        column_bytes = _ALLOCATOR_FACTOR * min(16 * longest_group + _COLUMN_BUFFER_BYTES, _MOST_COLUMN_BYTES)
        settings = current_settings()
        allowance = settings.host_memory() // 4
        at_once = (allowance + LEAST_READER_BYTES) // column_bytes
        if len(names) > at_once:
            # This is too slow to repeat, so it is given as a stream that can be read only once.
            parts = _in_parts(names, at_once)
            return Stream(lambda: self._through_a_file(parts, step), types, None, at_once * column_bytes)
        worthwhile = min(step, rows) * len(names) // _LEAST_THREADED_VALUES
        threads = max(min(settings.thread_count(), 1 + allowance // _THREAD_BYTES, worthwhile), 1)
        parts = _in_parts(names, math.ceil(len(names) / threads))
        decoder_bytes = len(names) * column_bytes + (len(parts) - 1) * _THREAD_BYTES
        return Stream(lambda: self._read_in_parallel(parts, step), types, rows, decoder_bytes)

    def _batches(self, footer: Footer, names: Sequence[str], step: int, groups: list[int]) -> Iterator[pa.RecordBatch]:
        with self._open(footer) as file:
            for batch in file.iter_batches(step, groups, list(names), use_threads=False):
                yield batch.select(names)

    def _read_in_parallel(self, parts: list[Sequence[str]], step: int) -> Iterator[pa.RecordBatch]:
        """Decodes each part of the columns on its own thread. pyarrow's pool would ignore `threads` and the memory."""
        footer = pyarrow.parquet.read_metadata(self._path)
        groups = list(self._groups(footer))
        readers = [self._batches(footer, part, step, groups) for part in parts]
        if len(readers) == 1:
            yield from readers[0]
            return
        with ThreadPoolExecutor(len(readers)) as pool:
            while (batches := list(pool.map(lambda reader: next(reader, None), readers)))[0] is not None:
                yield _joined(batches)

    def _through_a_file(self, parts: list[Sequence[str]], step: int) -> Iterator[pa.RecordBatch]:
        footer = pyarrow.parquet.read_metadata(self._path)
        for group in self._groups(footer):
            yield from self._group_through_a_file(footer, parts, step, group)

    def _group_through_a_file(
        self, footer: Footer, parts: list[Sequence[str]], step: int, group: int
    ) -> Iterator[pa.RecordBatch]:
        """Decode a row group into a temporary file one part at a time, and join their batches from there."""
        file = BatchFile()
        for part in parts:
            for batch in self._batches(footer, part, step, [group]):
                file.append(batch)
        count = len(file) // len(parts)
        for number in range(count):
            yield _joined([file[position] for position in range(number, len(file), count)])


def _longest_mean_list(footer: Footer) -> int:
    groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    lengths = (
        math.ceil(group.column(column).num_values / max(group.num_rows, 1))
        for group in groups
        for column in range(group.num_columns)
    )
    return max([1, *lengths])


def _in_parts(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[first : first + size] for first in range(0, len(names), size)]


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    columns = [column for batch in batches for column in batch.columns]
    return pa.record_batch(columns, [name for batch in batches for name in batch.schema.names])
