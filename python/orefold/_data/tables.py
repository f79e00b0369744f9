"""This module wraps the tables and streams of other libraries as sources."""

import datetime
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from orefold._config import current_settings
from orefold._data.arrays import is_readable_in_place
from orefold._data.arrow_datasets import DatasetSource
from orefold._data.polars_frames import LazyFrameSource, arrow_column, arrow_schema
from orefold._data.typed_columns import TypedColumns
from orefold._errors import InputError, as_input_errors
from orefold._sources.base import Source, Stream, TypeHints, batch_rows, not_numbers
from orefold._sources.parallel import parallel_map
from orefold._sources.stored_index import ColumnNames

_LEAST_ROWS_FOR_THREADS, _MOST_THREADS = 1 << 20, 4


class _OneShotStream(Source):
    """This source reads an Arrow stream, which can be read only once. Its first rows can be looked at before."""

    def __init__(self, data: Any) -> None:
        self._reader = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
        self.schema = self._reader.schema
        self._columns = ColumnNames.of(self.schema)
        self._first: list[pa.RecordBatch] = []
        self._is_spent = False

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        self._columns.note_unread_index(names)

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for batch in self._all_batches():
                    columns = batch.select(names).columns
                    if len(columns) < batch.num_columns:  # They may share one buffer with the others.
                        columns = [pa.concat_arrays([column]) for column in columns]
                    yield pa.record_batch(columns, names=list(names))
            except pa.ArrowException as error:
                raise InputError(f"The Arrow stream cannot be read: {error}") from error

        return Stream(batches, hints.types_in(self.schema, names), None)

    def _all_batches(self) -> Iterator[pa.RecordBatch]:
        self._require_unspent()
        self._first = self._first or list(itertools.islice(filter(len, self._reader), 1))
        yield from self._first
        self._require_unspent()
        self._first, self._is_spent = [], True
        yield from self._reader

    def _require_unspent(self) -> None:
        if self._is_spent:
            raise InputError("An Arrow stream can be read only once, and these rows are needed again. Give a table.")


class _InMemoryTable(Source):
    """This source reads a table in memory.

    Only the columns that are read are converted, so others may hold anything.
    """

    def __init__(self, data: Any, columns: ColumnNames) -> None:
        self._data = data
        self._columns = columns

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        self._columns.note_unread_index(names)
        columns = [self._sliceable(name, hints) for name in names]
        rows = len(columns[0])
        for name, column in zip(names, columns, strict=True):
            if len(column) != rows:
                raise InputError(f"Column {name!r} has a length of {len(column)}, but {names[0]!r} has {rows}.")

        nan_is_missing = [
            (hasattr(self._data[name], "iloc") and not hints.numbers_only) or name in hints.nan_is_missing
            for name in names
        ]

        def part(first: int, last: int) -> pa.Table:
            slices = [
                pa.array(column[first:last], from_pandas=masks)
                if isinstance(column, np.ndarray)
                else column[first:last]
                for column, masks in zip(columns, nan_is_missing, strict=True)
            ]
            return pa.table(slices, names=list(names))

        types = hints.accept(names, part(0, 0).schema.types)
        is_copied = hints.numbers_only or any(isinstance(column, np.ndarray) for column in columns)
        step = batch_rows(types) if is_copied else max(rows, 1)

        # Marking the gaps of a long table would keep the engine's threads waiting.
        has_time_to_save = any(nan_is_missing) and rows > _LEAST_ROWS_FOR_THREADS
        affordable = current_settings().host_memory() // 16 // (16 * step * len(names))
        threads = min(current_settings().thread_count(), _MOST_THREADS, affordable) if has_time_to_save else 1

        def batches() -> Iterator[pa.RecordBatch]:
            for table in parallel_map(lambda first: part(first, first + step), range(0, rows, step), threads):
                yield from table.to_batches()

        return Stream(batches, types, rows)

    def _sliceable(self, name: str, hints: TypeHints) -> Any:
        """Returns a column that can be sliced.

        A NumPy column stays as it is, because Arrow would copy a strided one whole.
        """
        column = self._data[name]
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        if hasattr(column, "n_chunks"):  # It is of Polars.
            return arrow_column(column)
        if isinstance(column, np.ndarray) and column.ndim == 2 and column.dtype.kind in "biuf" and column.shape[1]:
            return pa.FixedSizeListArray.from_arrays(pa.array(column.reshape(-1)), column.shape[1])
        if isinstance(column, Mapping | Set | Iterator | str | bytes):  # pyarrow would take its keys or its letters.
            advice = " With pandas, give the table itself." if isinstance(column, Mapping) else ""
            raise InputError(f"Column {name!r} is a {type(column).__name__}, not a list or an array.{advice}")
        column = column.sparse.to_dense() if hasattr(column, "iloc") and hasattr(column, "sparse") else column
        dtype = getattr(column, "dtype", None)
        is_numpy = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not np.ma.isMaskedArray(column)
        if is_numpy and np.ndim(column) == 1 and is_readable_in_place(values := np.asarray(column)):
            return values
        if hasattr(column, "iloc") and isinstance(dtype, np.dtype) and dtype.kind == "M":
            return np.asarray(column)
        try:
            if isinstance(column, np.ndarray) and not column.dtype.isnative:
                column = column.astype(column.dtype.newbyteorder("="))
            if hasattr(column, "iloc") and hasattr(dtype, "categories"):
                return _dictionary_array(column)
            array = pa.array(
                column, from_pandas=hints.numbers_only or hasattr(column, "iloc") or name in hints.nan_is_missing
            )
        except (pa.ArrowException, TypeError, OverflowError) as error:
            if hints.numbers_only:
                raise not_numbers([name], str(error)) from None
            raise InputError(f"Column {name!r} is not a sequence of values of one type: {error}") from None
        has_objects = not hasattr(column, "dtype") or dtype == np.object_
        is_time = pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)
        return _whole_times(name, column, array) if has_objects and is_time else array


def _dictionary_array(column: Any) -> pa.DictionaryArray:
    """Converts a categorical column of pandas without a copy of its codes, which pandas has already checked."""
    codes, empty = column.array.codes, pa.array(column.iloc[:0])
    indices = pa.array(codes, mask=codes < 0 if codes.min(initial=0) < 0 else None)
    return pa.DictionaryArray.from_arrays(indices, empty.dictionary, ordered=empty.type.ordered, safe=False)


def _whole_times(name: str, objects: Any, array: pa.Array) -> pa.Array:
    """Refuses mixed kinds of time and keeps nanoseconds.

    pyarrow would make every value like the first, and drop them.
    """
    is_valid = array.is_valid().to_pylist()
    values = list(itertools.compress(objects, is_valid))
    examples = {_form_of_time(value): value for value in values}
    if len(examples) > 1:
        found = " and ".join(f"{form} ({value})" for form, value in examples.items())
        raise InputError(f"Column {name!r} mixes {found}. Give it one type.")
    if not any(getattr(value, "nanosecond", 0) for value in values):
        return array
    with as_input_errors():
        return pa.array(objects, pa.timestamp("ns", array.type.tz), from_pandas=True)


def _form_of_time(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return "times without a zone" if value.tzinfo is None else "times with a zone"
    return "dates" if isinstance(value, datetime.date) else "other values"


def _unusual_type(column: Any) -> pa.DataType | None:
    """Returns the column's type if it may be other than numbers, text or times, mostly going by its first value."""
    dtype = getattr(column, "dtype", None)
    with suppress(pa.ArrowException, InputError, TypeError, ValueError, OverflowError):
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column.type
        if hasattr(column, "n_chunks"):
            return arrow_column(column.clear()).type
        if hasattr(column, "iloc") and not isinstance(dtype, np.dtype):
            return pa.array(column.iloc[:0]).type
        if isinstance(column, np.ndarray) and column.ndim == 2:
            return pa.list_(pa.from_numpy_dtype(dtype))
        if isinstance(column, list | tuple) or (isinstance(dtype, np.dtype) and dtype.kind in "OS"):
            first = next((value for value in column if value is not None and not _is_nan(value)), None)
            return pa.array(column if isinstance(first, Mapping) else [first], from_pandas=True).type
    return None


def _is_nan(value: Any) -> bool:
    return (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def _of_columns(data: Any, names: Iterable[str], to_inspect: Iterable[str]) -> Source:
    types = {name: _unusual_type(data[name]) for name in to_inspect}
    schema = pa.schema({name: kind for name, kind in types.items() if kind is not None})
    return TypedColumns(_InMemoryTable(data, ColumnNames(names)), schema)


def _of_frame(frame: Any) -> Source | None:
    if frame.ndim != 2 or not all(isinstance(name, str) for name in frame.columns):
        return None
    return _of_columns(frame, frame.columns, (name for name, kind in frame.dtypes.items() if kind.kind not in "biuf"))


def _columns_of_records(records: Sequence[Any]) -> dict[str, list[Any]]:
    """Converts rows that are dicts to columns. A key that a row lacks is a missing value."""
    if (odd := next((at for at, record in enumerate(records) if not isinstance(record, Mapping)), None)) is not None:
        raise InputError(f"Row {odd} (from 0) is a {type(records[odd]).__name__}, but the first row is a dict.")
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}


def _of_stream(data: Any) -> _OneShotStream | DatasetSource | LazyFrameSource | None:
    if hasattr(data, "collect_batches"):
        return LazyFrameSource(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _OneShotStream(data)
    if hasattr(data, "scanner"):
        return DatasetSource(data)
    if hasattr(data, "projected_schema"):  # It is a dataset's scanner.
        return _OneShotStream(data.to_reader())
    if not hasattr(data, "fetch_record_batch"):
        return None
    if data.description is None:
        raise InputError("The cursor has no result. Execute a query first.")
    return _OneShotStream(data.fetch_record_batch())


def source_of_table(data: Any) -> Source | None:
    """Returns the data as a source, or `None` if it is not a table with named columns."""
    if isinstance(data, Source):
        return data
    if hasattr(data, "iloc"):
        return _of_frame(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        data = _columns_of_records(data)
    if isinstance(data, Mapping) and not hasattr(data, "tocsr"):
        if not all(isinstance(name, str) for name in data):
            raise InputError("The keys of a dict of columns must be strings.")
        return _of_columns(data, data, data)
    if hasattr(data, "n_chunks") and hasattr(data, "get_columns"):  # It is a table of Polars.
        return TypedColumns(_InMemoryTable(data, ColumnNames(data.columns)), arrow_schema(data))
    with as_input_errors():
        if isinstance(data, pa.Table | pa.RecordBatch) or hasattr(data, "n_chunks"):
            table = pa.RecordBatchReader.from_stream(data).read_all()
            return TypedColumns(_InMemoryTable(table, ColumnNames.of(table.schema)), table.schema)
        stream = _of_stream(data)
    return stream and TypedColumns(stream, stream.schema)
