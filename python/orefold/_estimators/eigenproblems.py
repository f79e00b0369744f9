"""This module solves the small symmetric eigenproblems that the engine's linear models and decompositions pose."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, eigh, eigh_tridiagonal, eigvalsh, lapack
from threadpoolctl import ThreadpoolController

from orefold._data.arrays import doubles

Floats = NDArray[np.float64]

_LEAST_FOR_LANCZOS = 256
_STEPS_BETWEEN_TESTS = 16

_thread_pools = functools.cache(ThreadpoolController)
_lapack_lock = threading.Lock()  # The limit on LAPACK's threads is the whole process's.


@contextmanager
def _one_thread() -> Iterator[None]:
    """More threads would change LAPACK's rounding."""
    with _lapack_lock, _thread_pools().limit(limits=1, user_api="blas"):
        yield


def _square(matrix: Floats) -> Floats:
    size = round(len(matrix) ** 0.5)
    return matrix.reshape(size, size).T


def falling_eigenvalues(matrix: Floats) -> Floats:
    with _one_thread():
        return doubles(eigvalsh(_square(matrix), check_finite=False)[::-1])


def largest_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """Returns a flat matrix's largest eigenvalues in falling order, and a row for each vector."""
    square = _square(matrix)
    size = len(square)
    values: Floats = np.empty(0)
    with _one_thread():
        if size >= max(_LEAST_FOR_LANCZOS, 8 * count) and (found := _by_lanczos(square, count)):
            values, vectors = found
        elif 4 * count <= size:
            values, vectors = eigh(square, subset_by_index=(size - count, size - 1), check_finite=False)
        if len(values) < count:  # LAPACK's search for a few values can also miss some of many equal ones.
            values, vectors = eigh(square, driver="evd", check_finite=False)
    return doubles(values[::-1][:count]), doubles(vectors.T[::-1][:count])


def nearest_not_negative(gram: Floats, point: Floats) -> Floats:
    """Returns the point without negative entries that is nearest in the norm of a positive semi-definite matrix."""
    from scipy.optimize import nnls

    scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    with _one_thread():
        values, vectors = eigh(gram / scales / scales[:, None], check_finite=False)
        root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
        return doubles(nnls(root, root @ (point * scales), maxiter=100 * len(gram))[0] / scales)


def _by_lanczos(square: Floats, count: int) -> tuple[Floats, Floats] | None:
    """Returns the pairs as `eigh` does, or `None` if they do not come quickly and certainly.

    ARPACK would restart from random vectors, which older SciPy cannot seed.
    """
    size, scale = len(square), square.trace()
    if not 1e-100 < scale < 1e100:
        return None
    basis = np.empty((size // 3, size))
    diagonal: list[float] = []
    lengths: list[Any] = []
    vector = np.random.default_rng(0).standard_normal(size)
    length = np.linalg.norm(vector)
    for steps in range(1, len(basis) + 1):
        basis[steps - 1] = vector / length
        earlier, vector = basis[:steps], blas.dsymv(1, square, basis[steps - 1])
        diagonal.append(vector @ earlier[-1])
        for _ in range(2):  # Twice is enough to keep the basis orthogonal.
            vector -= earlier @ vector @ earlier
        if (length := np.linalg.norm(vector)) < 1e-12 * scale:
            return None
        if steps > count and steps % _STEPS_BETWEEN_TESTS == 0:
            values, turns = (each[..., -count:] for each in eigh_tridiagonal(diagonal, lengths, check_finite=False))
            if length * abs(turns[-1]).max() <= 1e-15 * values[0]:
                vectors = earlier.T @ turns
                return (values, vectors) if _are_largest(square, values, vectors) else None
        lengths.append(length)
    return None


def _are_largest(square: Floats, values: Floats, vectors: Floats) -> bool:
    """Lanczos may miss a repeated eigenvalue. If it has not, all that the other eigenvalues leave is definite."""
    rest = blas.dsyrk(1, vectors * np.sqrt(values), -1, square)
    rest[np.diag_indices(len(rest))] += values[0]
    return bool(lapack.dpotrf(rest, overwrite_a=True, clean=False)[1] == 0)
