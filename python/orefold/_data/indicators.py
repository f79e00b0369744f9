"""This module reads an indicator matrix, which says with 0 or 1 which of several labels each row has."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._data.arrays import require_unmasked
from orefold._data.long_arrays import as_numpy, joined, piece_rows, pieces_of
from orefold._data.sparse import is_sparse
from orefold._errors import InputError, as_input_errors


def has_several_columns(y: Any) -> bool:
    """Returns whether `y` is a matrix with more than one column, without reading it."""
    if isinstance(y, list | tuple):
        return bool(y) and np.ndim(y[0]) == 1 and len(y[0]) > 1
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def indicators_of(y: Any) -> NDArray[np.float64]:
    """Returns a checked copy of a dense or sparse indicator matrix, as a row of targets for each row."""
    require_unmasked(y, "y")
    given: Any = y.tocsr() if is_sparse(y) else as_numpy(y)
    if given.ndim != 2:
        raise InputError(f"y must have a column for each label, but its shape is {given.shape}.")
    return joined(_checked_pieces(given), given.shape, np.float64)


def _checked_pieces(matrix: Any) -> Iterator[NDArray[np.float64]]:
    step = piece_rows(np.broadcast_to(0.0, matrix.shape))
    for first in range(0, matrix.shape[0], step):
        rows = matrix[first : first + step]
        with as_input_errors():
            piece = np.asarray(rows.toarray() if is_sparse(rows) else rows, np.float64)
        if len(others := np.argwhere((piece != 0) & (piece != 1))):
            row, column = others[0]
            raise InputError(
                f"y is {piece[row, column]} at row {first + row}, column {column} (counting from 0). With a column "
                "for each label, it must hold only 0 and 1. For several targets of more classes, fit a model for each."
            )
        yield piece


def matching_rows(predicted: NDArray[np.int32], truth: NDArray[np.float64]) -> NDArray[np.int32]:
    """Returns 1 for each row whose labels are all right, 0 for any other, and -1 for one without a prediction."""
    if predicted.shape != truth.shape:
        raise InputError(f"y has the shape {truth.shape}, but the predictions have {predicted.shape}.")
    pieces = (
        np.where(piece[:, 0] < 0, -1, (piece == truth[first : first + len(piece)]).all(axis=1))
        for first, piece in pieces_of(predicted)
    )
    return joined(pieces, truth.shape[:1], np.int32)


def as_sparse(indicators: NDArray[Any]) -> Any:
    """Returns the matrix by rows, as the class that scikit-learn's `sparse_interface` asks for."""
    from scipy import sparse
    from sklearn import get_config

    return (sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix)(indicators)
