"""This module reads Parquet files."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from orefold._config import current_settings
from orefold._data.parquet_footers import ParquetFooter
from orefold._data.temporary import BatchFile
from orefold._sources.base import FileSplit, Source, Stream, TypeHints, batch_rows
from orefold._sources.parallel import parallel_map
from orefold._sources.reader_memory import LEAST_READER_BYTES
from orefold._sources.stored_index import ColumnNames

_COLUMN_BUFFER_BYTES = 1 << 16
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_INT96_UNIT = "us"  # Nanoseconds would wrap around after the year 2262.

# Decoding a column holds its dictionary and one page, which writers keep to about 1 MiB each. pyarrow's allocator
# holds as much again.
_MOST_COLUMN_BYTES = 2_400_000
_ALLOCATOR_FACTOR = 2

_THREAD_BYTES = 8_000_000  # The allocator keeps a heap for each thread.
_LEAST_TASK_VALUES = 1 << 18
_BATCH_ROWS = 1 << 19  # Batches of a row group that is decoded whole take no memory of their own.
_MOST_TASK_BYTES = 1 << 27  # Longer column chunks are decoded in batches, as they would only wait in memory.


class _Task(NamedTuple):
    """A task decodes some columns of consecutive row groups, whole."""

    groups: list[int]
    names: Sequence[str]


class ParquetFile(Source):
    """This source reads the row groups in one split of a Parquet file."""

    def __init__(self, open_file: Callable[[], pa.NativeFile], split: FileSplit, is_remote: bool = False) -> None:
        self._open_file, self._split, self._is_remote = open_file, split, is_remote
        with open_file() as file:
            self.schema = pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit=_INT96_UNIT).schema_arrow
        self._columns = ColumnNames.of(self.schema)

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        with self._open_file() as file:  # The footers of many files would be too large to keep.
            footer = ParquetFooter(pyarrow.parquet.read_metadata(file), self.schema)
        groups = footer.groups_in(self._split, hints.may_match)
        coded = footer.dictionary_columns(names, groups) if hints.takes_dictionaries else []
        kinds = [_CODED_TEXT if name in coded else self.schema.field(name).type for name in names]
        decoder = _Decoder(self._open_file, self._is_remote, footer, groups, names, hints.accept(names, kinds), coded)
        return decoder.by_row_groups() or decoder.by_batches()


class _Decoder:
    """A decoder reads some columns of some row groups, on as many threads as the memory limit allows."""

    def __init__(
        self,
        open_file: Callable[[], pa.NativeFile],
        is_remote: bool,
        footer: ParquetFooter,
        groups: list[int],
        names: Sequence[str],
        types: list[pa.DataType],
        coded: list[str],
    ) -> None:
        self._open_file, self._is_remote, self._footer = open_file, is_remote, footer
        self._groups, self._names, self._types, self._coded = groups, names, types, coded
        self._lengths = [footer.lengths[group] for group in groups]
        self._allowance, self._threads = current_settings().host_memory() // 4, current_settings().thread_count()
        self._step = batch_rows(types)
        if any(map(pa.types.is_nested, types)):
            self._step = max(self._step // footer.longest_mean_list(), 1)
        longest = max(self._lengths, default=0)
        self._column_bytes = _ALLOCATOR_FACTOR * min(16 * longest + _COLUMN_BUFFER_BYTES, _MOST_COLUMN_BYTES)

    @contextlib.contextmanager
    def _reader(self, is_whole: bool) -> Iterator[pyarrow.parquet.ParquetFile]:
        """Without a buffer, pyarrow loads a column's whole chunk at once, which saves requests to a remote file."""
        with self._open_file() as file:
            yield pyarrow.parquet.ParquetFile(
                file,
                metadata=self._footer.metadata,
                read_dictionary=self._coded,
                buffer_size=0
                if is_whole and self._is_remote
                else _COLUMN_BUFFER_BYTES * (16 if self._is_remote else 1),
                pre_buffer=is_whole and self._is_remote,
                coerce_int96_timestamp_unit=_INT96_UNIT,
                page_checksum_verification=True,
            )

    def by_row_groups(self) -> Stream | None:
        """Decodes the chunks of several row groups at once, or returns `None` if memory cannot hold them."""
        runs = list(_runs(self._groups, self._lengths, _LEAST_TASK_VALUES // len(self._names)))
        longest = max((sum(self._footer.lengths[group] for group in run) for run in runs), default=1)
        # Opening a wide file takes a while, so a task then has many columns.
        width = max(_LEAST_TASK_VALUES // longest, math.ceil(len(self._names) / (4 * self._threads)))
        parts = _in_parts(self._names, width)
        threads = min(self._threads, len(runs) * len(parts))
        ahead = threads + max(threads, len(parts))
        task_bytes = max(self._footer.decoded_bytes(part, self._coded, self._groups, longest) for part in parts)
        held = min(ahead + 2 * len(parts), len(runs) * len(parts)) * task_bytes * _ALLOCATOR_FACTOR
        held += threads * (_THREAD_BYTES + min(width, len(self._names)) * self._column_bytes)
        if threads < 2 or task_bytes > _MOST_TASK_BYTES or held > self._allowance:
            return None

        def batches() -> Iterator[pa.RecordBatch]:
            tasks = (_Task(run, part) for run in runs for part in parts)
            with contextlib.closing(parallel_map(self._decoded, tasks, threads, ahead)) as results:
                for _ in runs:
                    columns = [column for table in itertools.islice(results, len(parts)) for column in table.columns]
                    yield from pa.table(columns, names=list(self._names)).to_batches(max(self._step, _BATCH_ROWS))

        return Stream(batches, self._types, sum(self._lengths), held, threads)

    def _decoded(self, task: _Task) -> pa.Table:
        with self._reader(is_whole=True) as reader:
            return reader.read_row_groups(task.groups, list(task.names), use_threads=False).select(task.names)

    def by_batches(self) -> Stream:
        """Decodes a batch at a time, with a share of the columns on each thread."""
        names, rows = self._names, sum(self._lengths)
        at_once = (self._allowance + LEAST_READER_BYTES) // self._column_bytes
        if len(names) > at_once:
            # This is too slow to repeat, so it is given as a stream that can be read only once.
            batches = functools.partial(self._through_a_file, _in_parts(names, at_once))
            return Stream(batches, self._types, None, at_once * self._column_bytes)
        worthwhile = min(self._step, rows) * len(names) // _LEAST_TASK_VALUES
        threads = max(min(self._threads, 1 + self._allowance // _THREAD_BYTES, worthwhile), 1)
        parts = _in_parts(names, math.ceil(len(names) / threads))
        held = len(names) * self._column_bytes + (len(parts) - 1) * _THREAD_BYTES
        return Stream(functools.partial(self._in_parallel, parts), self._types, rows, held, len(parts))

    def _batches(self, names: Sequence[str], groups: list[int]) -> Iterator[pa.RecordBatch]:
        # A batch ends with its dictionary, so all parts of the columns must then stop at each row group.
        with self._reader(is_whole=False) as reader:
            for some in [[group] for group in groups] if self._coded else [groups]:
                for batch in reader.iter_batches(self._step, some, list(names), use_threads=False):
                    yield batch.select(names)

    def _in_parallel(self, parts: list[Sequence[str]]) -> Iterator[pa.RecordBatch]:
        readers = [self._batches(part, self._groups) for part in parts]
        if len(readers) == 1:
            yield from readers[0]
            return

        def refilled(rest: Any, reader: Iterator[pa.RecordBatch]) -> Any:
            return rest or next(reader, None)

        with ThreadPoolExecutor(len(readers)) as pool:
            rests = [None] * len(readers)
            while all(batches := list(pool.map(refilled, rests, readers))):
                count = min(map(len, batches))
                rests = [batch[count:] for batch in batches]
                yield _joined([batch[:count] for batch in batches])

    def _through_a_file(self, parts: list[Sequence[str]]) -> Iterator[pa.RecordBatch]:
        """Decodes each row group into a temporary file one part at a time, and joins their batches from there."""
        for group in self._groups:
            file = BatchFile()
            for part in parts:
                for batch in self._batches(part, [group]):
                    file.append(batch)
            count = len(file) // len(parts)
            for number in range(count):
                yield _joined([file[position] for position in range(number, len(file), count)])


def _runs(groups: list[int], lengths: list[int], least_rows: int) -> Iterator[list[int]]:
    """Joins short row groups, each of which would not repay a task."""
    run: list[int] = []
    rows = 0
    for group, length in zip(groups, lengths, strict=True):
        run.append(group)
        if (rows := rows + length) >= least_rows:
            yield run
            run, rows = [], 0
    if run:
        yield run


def _in_parts(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[first : first + size] for first in range(0, len(names), size)]


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    columns = [column for batch in batches for column in batch.columns]
    return pa.record_batch(columns, [name for batch in batches for name in batch.schema.names])
