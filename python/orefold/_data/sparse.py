"""This module gives SciPy's sparse matrices to the engine, which reads them as compressed sparse rows."""

from typing import Any

import numpy as np

from orefold import _core
from orefold._config import current_settings
from orefold._data.arrays import is_readable_in_place
from orefold._errors import as_input_errors


def is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def as_csr(data: Any, *, keeps_order: bool = False) -> Any:
    """Returns the matrix by rows, and copies it only if it must. Unless it `keeps_order`, each row's columns rise."""
    from sklearn.utils import check_array

    with as_input_errors():
        matrix = check_array(data, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    matrix = matrix if is_readable_in_place(matrix.data) else matrix.astype(np.float64)
    if keeps_order or matrix.has_canonical_format:
        return matrix
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return matrix


def sparse_result(*arguments: Any, shape: tuple[int, int] | None = None) -> Any:
    """Returns a CSR matrix, or a CSR array if scikit-learn is configured to return those."""
    from scipy.sparse import csr_array, csr_matrix
    from sklearn import get_config

    return (csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix)(*arguments, shape=shape)


def sparse_source(matrix: Any, are_counts: bool = False) -> _core.Source:
    arrays = np.ascontiguousarray(matrix.indptr, np.int64), np.ascontiguousarray(matrix.indices, np.int32), matrix.data
    return _core.sparse_source(*arrays, matrix.shape[1], are_counts, current_settings().host_memory())
