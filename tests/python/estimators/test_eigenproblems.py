"""The largest eigenpairs of matrices whose spectra are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from orefold._estimators import eigenproblems

SIZE = 300
NOISE = np.linspace(1, 0.5, SIZE - 12)
SPECTRA = {
    "a gap": np.r_[np.geomspace(900, 30, 12), NOISE],
    "a repeated value": np.r_[900, 500, 500, 500, np.geomspace(400, 30, 8), NOISE],
    "a repeated value above one that converges at once": np.r_[[1.1] * 12, NOISE / 1e3],
    "no gap": np.linspace(2, 1, SIZE),
    "a low rank": np.r_[3, 2, 1, np.zeros(SIZE - 3)],
    "zeros": np.zeros(SIZE),
    "huge values": np.r_[np.geomspace(900, 30, 12), NOISE] * 1e200,
}


def matrix_with(spectrum):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE))).Q
    matrix = axes * spectrum @ axes.T
    return (matrix + matrix.T) / 2


@pytest.mark.parametrize("name", SPECTRA)
def test_the_pairs_are_the_largest_and_orthonormal(name):
    spectrum, matrix = SPECTRA[name], matrix_with(SPECTRA[name])
    values, vectors = eigenproblems.largest_eigenpairs(matrix.ravel(), 8)
    assert_allclose(values, spectrum[:8], 0, 1e-13 * spectrum[0])
    assert_allclose(vectors @ matrix, values[:, None] * vectors, 0, 1e-13 * spectrum[0])
    assert_allclose(vectors @ vectors.T, np.eye(8), 0, 1e-13)


def test_pairs_that_skip_a_larger_value_are_not_taken_for_the_largest():
    matrix = matrix_with(SPECTRA["a repeated value"])
    values, vectors = np.linalg.eigh(matrix)
    for chosen, expected in (([-5, -4, -3, -2, -1], True), ([-5, -4, -2, -1], False)):
        assert eigenproblems._are_largest(matrix, values[chosen], vectors[:, chosen]) is expected
