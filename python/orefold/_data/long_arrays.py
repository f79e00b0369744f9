"""This module makes arrays with an entry for each row within the memory limit. Large ones lie in temporary files."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from orefold._config import current_settings
from orefold._data.arrays import on_host, page_out, require_unmasked
from orefold._data.temporary import empty_array
from orefold._errors import InputError, as_input_errors

# Labels, targets and weights are outside a job's budget, so each may take only this part of the limit.
_COLUMN_SHARE = 1 / 16
_LEAST_PIECE_ROWS = 1024
_WORKING_BYTES = 32  # Converting a value may take this much memory, in NumPy's temporary arrays.


def piece_rows(values: NDArray[Any]) -> int:
    """Returns how many rows of the array may be converted at once."""
    if len(values) <= _LEAST_PIECE_ROWS:
        return _LEAST_PIECE_ROWS
    row_bytes = max(math.prod(values.shape[1:]), 1) * (_WORKING_BYTES + 2 * values.itemsize)
    return max(int(current_settings().host_memory() * _COLUMN_SHARE) // row_bytes, _LEAST_PIECE_ROWS)


def pieces_of(values: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields each piece with the number of its first row. A mapped file is paged out behind them."""
    step = piece_rows(values)
    for first in range(0, len(values), step):
        yield first, values[first : first + step]
        page_out(values)


def joined(
    pieces: Iterable[NDArray[Any]], shape: tuple[int, ...], kind: DTypeLike, share: float = _COLUMN_SHARE
) -> NDArray[Any]:
    """Copies the pieces into one array, which is a mapped file if it would exceed this share of the memory limit."""
    whole, first = empty_array(shape, np.dtype(kind), share), 0
    for piece in pieces:
        whole[first : first + len(piece)] = piece
        first += len(piece)
        page_out(whole)
    return whole


def converted(
    values: NDArray[Any], convert: Callable[[NDArray[Any]], NDArray[Any]], kind: DTypeLike, share: float = _COLUMN_SHARE
) -> NDArray[Any]:
    """Returns `convert(values)`, which must have the same shape and this type, a piece at a time."""
    if len(values) <= piece_rows(values):
        return convert(values)
    return joined((convert(piece) for _, piece in pieces_of(values)), values.shape, kind, share)


def as_doubles(values: NDArray[Any]) -> NDArray[np.float64]:
    """Returns the array as row-major float64, and copies it only if it is not."""
    if values.dtype == np.float64 and values.flags.c_contiguous and values.flags.aligned:
        return values
    with as_input_errors():
        return converted(values, lambda piece: np.array(piece, np.float64, order="C"), np.float64)


def as_weights(weights: Any) -> NDArray[np.float64]:
    """Converts sample weights, of which there is one for each row, or a single one for all."""
    require_unmasked(weights, "sample_weight")
    vector = as_numpy(weights)
    if vector.ndim > 1:
        raise InputError(f"sample_weight must have one entry for each row, but its shape is {vector.shape}.")
    with as_input_errors():
        return as_doubles(vector) if vector.ndim else vector.astype(np.float64)


def as_numpy(numbers: Any) -> NDArray[Any]:
    """Returns numbers on the host, without a copy if NumPy holds them already. Any others become float64."""
    numbers = on_host(numbers)
    with as_input_errors():
        return np.asarray(numbers, None if isinstance(getattr(numbers, "dtype", None), np.dtype) else np.float64)
