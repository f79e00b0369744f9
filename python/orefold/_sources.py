"""Tables, whether in memory or in files, as named columns that are read into one matrix."""

import abc
import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold._config import current_settings
from orefold._errors import InputError, as_input_errors
from orefold._progress import progress_bar

_SHOWN_NAMES = 20
_SLICE_VALUES = 1 << 17  # Columns are woven into rows in pieces that stay in the cache.


class Piece(NamedTuple):
    """Consecutive rows. The weights are apart, so that their type does not change the precision of the values."""

    values: NDArray[Any]
    weights: NDArray[Any] | None


class Source(abc.ABC):
    @property
    @abc.abstractmethod
    def columns(self) -> list[str]:
        """The names of the columns, in order."""

    @abc.abstractmethod
    def _pieces(self, names: Sequence[str], weight: str | None) -> Iterator[Piece]:
        """Yield the named columns, which exist, a piece at a time."""

    def _has_own_names(self) -> bool:
        """Whether the names came with the data, and are not just c1, c2, ..."""
        return True

    def _read(self, names: Sequence[str], weight: str | None) -> Piece:
        require_columns(with_weight(names, weight), self.columns)
        if not names:
            raise InputError("No columns are left to read.")
        settings = current_settings()
        matrices, weights = [], []
        rows = held = 0
        with progress_bar(settings.progress) as report:
            for piece in self._pieces(names, weight):
                rows += len(piece.values)
                held += 0 if isinstance(piece.values, np.memmap) else piece.values.nbytes
                settings.require_memory(held, f"the first {rows:,} rows")
                matrices.append(piece.values)
                if piece.weights is not None:
                    weights.append(piece.weights)
                if report:
                    report("Reading", rows, 0)
        if rows == 0:
            raise InputError("The data has no rows.")
        return Piece(_join(matrices, rows), np.concatenate(weights) if weights else None)


def with_weight(names: Sequence[str], weight: str | None) -> list[str]:
    """Every column that must be read, once."""
    return list(dict.fromkeys(names if weight is None else [*names, weight]))


def _join(matrices: list[NDArray[Any]], rows: int) -> NDArray[Any]:
    """Concatenate, freeing each matrix as it is copied, so that the rows are never held twice."""
    if len(matrices) == 1:
        return matrices[0]
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    width = matrices[0].shape[1]
    current_settings().require_memory(rows * width * dtype.itemsize, "the rows")
    whole = np.empty((rows, width), dtype)
    while matrices:
        matrix = matrices.pop()
        whole[rows - len(matrix) : rows] = matrix
        rows -= len(matrix)
    return whole


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:_SHOWN_NAMES])
    return shown if len(names) <= _SHOWN_NAMES else f"{shown} and {len(names) - _SHOWN_NAMES} more"


def require_columns(wanted: Sequence[str], present: Sequence[str], holder: str = "The data") -> None:
    counts = Counter(present)
    if missing := [name for name in wanted if name not in counts]:
        near = difflib.get_close_matches(str(missing[0]), present, n=1, cutoff=0.8)
        hint = f"Did you mean {near[0]!r}?" if near and near[0] not in wanted else f"It has {listing(present)}."
        raise InputError(f"{holder} has no column {listing(missing)}. {hint}")
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise InputError(f"{holder} has more than one column named {listing(repeated)}. Rename them.")


def not_numbers(names: Sequence[str], example: str) -> InputError:
    subject = f"Column {listing(names)} does" if len(names) == 1 else f"Columns {listing(names)} do"
    return InputError(
        f"{subject} not hold numbers ({example}). "
        f"Leave {'it' if len(names) == 1 else 'them'} out: --exclude {','.join(names)}, or exclude= in of.scan."
    )


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)


def _matrix_of(batch: pa.RecordBatch) -> NDArray[Any]:
    """float32 if every column is, and float64 otherwise. Nulls become NaN."""
    if others := [field for field in batch.schema if not _is_numeric(field.type)]:
        raise not_numbers([field.name for field in others], f"{others[0].name!r} is {others[0].type}")
    dtype = np.dtype(np.float32 if all(map(pa.types.is_float32, batch.schema.types)) else np.float64)
    current_settings().require_memory(batch.num_rows * batch.num_columns * dtype.itemsize, "the rows")
    matrix = np.empty(batch.shape, dtype)
    kind = pa.from_numpy_dtype(dtype)
    step = max(_SLICE_VALUES // batch.num_columns, 1024)
    for first in range(0, batch.num_rows, step):
        for index, column in enumerate(batch.slice(first, step).columns):
            typed = column if column.type == kind else column.cast(kind, safe=False)
            matrix[first : first + step, index] = typed.to_numpy(zero_copy_only=False)
    return matrix


def pieces_of(batches: Iterable[pa.RecordBatch], names: Sequence[str], weight: str | None) -> Iterator[Piece]:
    for batch in batches:
        weights = None if weight is None else _matrix_of(batch.select([weight]))[:, 0]
        yield Piece(_matrix_of(batch.select(names)), weights)


class _ArrowStream(Source):
    def __init__(self, data: Any) -> None:
        self._reader = pa.RecordBatchReader.from_stream(data)

    @property
    def columns(self) -> list[str]:
        return list(self._reader.schema.names)

    def _pieces(self, names: Sequence[str], weight: str | None) -> Iterator[Piece]:
        return pieces_of(self._reader, names, weight)


class _NamedColumns(Source):
    """A dict or a pandas frame. Only the columns that are read are converted, so the others may hold anything."""

    def __init__(self, data: Any) -> None:
        self._data = data

    @property
    def columns(self) -> list[str]:
        return list(self._data)

    def _pieces(self, names: Sequence[str], weight: str | None) -> Iterator[Piece]:
        arrays = {}
        for name in with_weight(names, weight):
            try:
                arrays[name] = pa.array(self._data[name], from_pandas=True)
            except (pa.ArrowException, TypeError, OverflowError) as error:
                raise not_numbers([name], str(error)) from None
        with as_input_errors():
            table = pa.table(arrays)
        return pieces_of(table.to_batches(), names, weight)


def source_of_table(data: Any) -> Source | None:
    """`None` for anything that is not a table with named columns."""
    if isinstance(data, Source):
        return data
    if hasattr(data, "iloc"):
        named = data.ndim == 2 and all(isinstance(name, str) for name in data.columns)
        return _NamedColumns(data) if named else None
    if isinstance(data, Mapping) and not hasattr(data, "tocsr"):
        if not all(isinstance(name, str) for name in data):
            raise InputError("The keys of a dict of columns must be strings.")
        return _NamedColumns(data)
    if hasattr(data, "__arrow_c_stream__"):
        with as_input_errors():
            return _ArrowStream(data)
    return None
