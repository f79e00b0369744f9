"""This module converts each format of baskets to the engine's batches: lists of items, or transactions and items."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orefold import _core
from orefold._config import current_settings
from orefold._errors import InputError, InputTypeError
from orefold._sources.base import is_list

Batches = Iterator[pa.RecordBatch]

_BATCH_ROWS = 1 << 16
_LISTS_AT_ONCE = 1 << 12


def is_amount(kind: pa.DataType) -> bool:
    tests = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)


def _is_key(kind: pa.DataType) -> bool:
    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(plain) or plain in (pa.null(), pa.string(), pa.large_string(), pa.string_view())


def _as_text(values: pa.Array, what: str) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _as_text(values.dictionary, what).take(values.indices)
    try:
        return _without_nan(values).cast(pa.string())
    except pa.ArrowException:
        raise InputTypeError(f"{what} must be integers or text, not {values.type}.") from None


def _without_nan(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def _as_items(values: pa.Array) -> pa.Array:
    if _is_key(values.type):
        return values
    if pa.types.is_dictionary(values.type):
        return _as_items(values.dictionary_decode())
    if pa.types.is_boolean(values.type):
        raise InputTypeError(
            "Items must be integers or text, not booleans. For a flag for each item, give format='onehot'."
        )
    if not pa.types.is_floating(values.type):
        return _as_text(values, "Items")
    try:  # pandas holds integers as floats if any is missing.
        return _without_nan(values).cast(pa.int64())
    except pa.ArrowInvalid as error:
        raise InputTypeError(f"Items must be integers or text. {error}. Cast the items to text.") from None


def _slice_rows(columns: int) -> int:
    cells = min(current_settings().host_memory() // 256, 1 << 24)
    return min(max(cells // max(columns, 1), 16), _BATCH_ROWS)


def _slices(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Cuts the batches into slices, and yields each with the number of its first row."""
    first = 0
    for batch in batches:
        step = _slice_rows(batch.num_columns)
        for start in range(0, len(batch), step):
            yield first + start, batch.slice(start, step)
        first += len(batch)


def _batch_of(sizes: NDArray[np.integer[Any]], items: pa.Array) -> pa.RecordBatch:
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return pa.record_batch([pa.LargeListArray.from_arrays(offsets, items)], ["items"])


def of_lists(arrays: Iterable[pa.Array]) -> Batches:
    for lists in arrays:
        if pa.types.is_null(lists.type):
            lists = lists.cast(pa.list_(pa.null()))
        if not is_list(lists.type):
            raise InputTypeError(f"Each basket must be a list of items, but these are {lists.type}.")
        if isinstance(lists.type, pa.ListType | pa.LargeListType) and _is_key(lists.type.value_type):
            yield pa.record_batch([lists], ["items"])
        else:
            yield _batch_of(pc.list_value_length(lists).fill_null(0).to_numpy(), _as_items(lists.flatten()))


def _as_list(basket: Any) -> list[Any] | None:
    if basket is None or (isinstance(basket, float) and np.isnan(basket)):
        return None
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise InputTypeError(f"Each basket must be a list of items, not {reprlib.repr(basket)}.")
    return basket.tolist() if isinstance(basket, np.ndarray) else list(basket)


def _array_of(baskets: list[Any]) -> pa.Array:
    if plain := _core.plain_lists(baskets):
        return pa.RecordBatchReader.from_stream(plain).read_next_batch()[0]
    try:
        return pa.array(list(map(_as_list, baskets)), from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputTypeError(f"The items must be all text, or all integers of 64 bits. {error}.") from None


def of_objects(baskets: Iterable[Any]) -> Batches:
    remaining = iter(baskets)
    return of_lists(map(_array_of, iter(lambda: list(itertools.islice(remaining, _LISTS_AT_ONCE)), [])))


def of_long_table(batches: Batches) -> Batches:
    for batch in batches:
        transactions, items = batch.columns
        keys = transactions if _is_key(transactions.type) else _as_text(transactions, "Transactions")
        yield pa.record_batch([keys, _as_items(items)], ["transaction", "item"])


def of_rows(batches: Batches) -> Batches:
    """Makes a basket of each row, with an item for each cell."""
    for _, batch in _slices(batches):
        columns = [_as_items(column) for column in batch.columns if column.null_count < len(column)]
        cells = pa.concat_arrays(columns) if len({column.type for column in columns}) == 1 else None
        if cells is None:
            cells = _array_of([[cell for column in columns for cell in column.to_pylist()]]).flatten()
        by_row = np.arange(len(cells)).reshape(len(columns), len(batch)).T.ravel()
        yield _batch_of(np.full(len(batch), len(columns)), cells.take(by_row))


def of_categories(batches: Batches) -> Batches:
    for _, batch in _slices(batches):
        codes = np.empty((len(batch), batch.num_columns), np.int32)
        items = []
        known = 0
        for position, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
            values = _as_text(column, f"The values of column {name!r}").dictionary_encode(null_encoding="encode")
            codes[:, position] = values.indices.to_numpy() + known
            items.append(pc.binary_join_element_wise(name, values.dictionary, "="))
            known += len(values.dictionary)
        members = pa.DictionaryArray.from_arrays(codes.ravel(), pa.concat_arrays(items))
        yield _batch_of(np.full(len(batch), batch.num_columns), members)


def _of_cells(rows: NDArray[Any], columns: NDArray[Any], count: int, names: pa.Array | None) -> pa.RecordBatch:
    """Makes `count` baskets from the coordinates of the nonzero cells, whose rows must ascend."""
    items = pa.array(columns) if names is None else pa.DictionaryArray.from_arrays(columns, _as_items(names))
    return _batch_of(np.bincount(rows, minlength=count), items)


def _negative(row: int, column: Any) -> InputError:
    return InputError(
        f"Row {row} (from 0) has a negative number in column {column!r}, which a one-hot table cannot. "
        "Make it 0 if the basket lacks the item, or 1 if it has it."
    )


def of_one_hot_table(batches: Batches) -> Batches:
    for first, batch in _slices(batches):
        members = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if not is_amount(column.type):
                raise InputError(f"Column {name!r} is {column.type}, but a one-hot table has numbers. Leave it out.")
            amounts = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            if (amounts < 0).any():
                raise _negative(first + int(np.argmax(amounts < 0)), name)
            members.append(np.flatnonzero(amounts > 0))
        rows = np.concatenate(members)
        order = np.argsort(rows.astype(np.uint16), kind="stable")
        columns = np.repeat(np.arange(len(members)), list(map(len, members)))
        yield _of_cells(rows, columns[order], len(batch), pa.array(batch.schema.names))


def of_one_hot_matrix(matrix: Any, names: Sequence[Any] | None = None) -> Batches:
    """Makes baskets from a dense matrix or a SciPy sparse one."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"A one-hot matrix must be 2-D and hold numbers, but this is {matrix.ndim}-D {matrix.dtype}.")
    is_sparse = hasattr(matrix, "tocsr")
    matrix = matrix.tocsr() if is_sparse else np.ma.filled(matrix, 0).view(np.ndarray)
    labels = None if names is None else _array_of([list(names)]).flatten()
    step = _slice_rows(matrix.nnz // max(matrix.shape[0], 1) if is_sparse else matrix.shape[1])
    for first in range(0, matrix.shape[0], step):
        part = matrix[first : first + step]
        rows, columns = (part < 0).nonzero()
        if len(rows):
            raise _negative(first + int(rows[0]), int(columns[0]) if names is None else names[columns[0]])
        rows, columns = (part > 0).nonzero()
        yield _of_cells(rows, columns, part.shape[0], labels)


def sparse_matrix_of(frame: Any) -> Any:
    """Converts a pandas table of numbers, some of whose columns are sparse, to a sparse matrix."""
    from scipy import sparse

    rows, amounts = [], []
    for _, column in frame.items():
        is_sparse = hasattr(column, "sparse") and not abs(column.sparse.fill_value) > 0
        values = np.asarray(column.sparse.sp_values, float) if is_sparse else column.to_numpy(float, na_value=0)
        stored = np.flatnonzero(values)
        rows.append(column.array.sp_index.indices[stored] if is_sparse else stored)
        amounts.append(values[stored])
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(amounts), np.concatenate(rows), starts), frame.shape)
