"""PCA and TruncatedSVD, against scikit-learn's exact solvers."""

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose

import orefold as of

ATTRIBUTES = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")


def problem(rows=400, columns=9, least=0.05, dtype=np.float64):
    """The singular values fall evenly on a logarithmic scale."""
    random = np.random.default_rng(rows + columns)
    count = min(rows, columns)
    axes = np.linalg.qr(random.normal(size=(columns, count))).Q
    return ((random.normal(size=(rows, count)) * np.geomspace(1, least, count)) @ axes.T + 0.5).astype(dtype)


def peer(count=None, **options):
    return sklearn.decomposition.PCA(count, svd_solver="full", **options)


def assert_same_components(ours, theirs, tolerance=1e-8):
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("count", [None, 1, 4, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_pca_matches_scikit_learn(device, count, whiten, offset):
    rows = problem() + offset
    ours, theirs = of.PCA(count, whiten=whiten, device=device).fit(rows), peer(count, whiten=whiten).fit(rows)
    assert_same_components(ours, theirs)
    assert (ours.n_components_, ours.n_samples_) == (theirs.n_components_, theirs.n_samples_)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_)
    assert_allclose(ours.mean_, theirs.mean_, rtol=1e-13)
    projections = theirs.transform(rows)
    assert_allclose(ours.transform(rows), projections, atol=1e-7)
    assert_allclose(ours.inverse_transform(projections), theirs.inverse_transform(projections), atol=1e-7)


@pytest.mark.parametrize("count", [None, 3])
def test_the_probabilistic_model(device, count):
    rows = problem()
    ours, theirs = of.PCA(count, device=device).fit(rows), peer(count).fit(rows)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-10)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-8)
    assert_allclose(ours.score_samples(rows[:99]), theirs.score_samples(rows[:99]), atol=1e-9)
    assert ours.score(rows[:99]) == pytest.approx(theirs.score(rows[:99]), abs=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 1, 1), (33, 31, 5), (4097, 64, 33), (300, 130, 65), (30, 200, 9)])
def test_shapes_around_the_tiles(device, dtype, shape):
    rows = problem(*shape[:2], dtype=dtype)
    ours, theirs = of.PCA(shape[2], device=device).fit(rows), peer(shape[2]).fit(rows.astype(float))
    assert_same_components(ours, theirs)
    assert_allclose(ours.transform(rows), theirs.transform(rows.astype(float)).astype(dtype), atol=1e-6, strict=True)


def test_tiny_components_keep_their_digits(device):
    rows = problem(least=1e-7)
    ours, theirs = of.PCA(device=device).fit(rows), peer().fit(rows)
    assert_allclose(ours.singular_values_, theirs.singular_values_, rtol=1e-7)
    assert_same_components(ours, theirs, 1e-7)


def test_rank_deficient_rows(device):
    rows = problem(columns=3) @ np.random.default_rng(0).normal(size=(3, 6))
    ours, theirs = of.PCA(device=device).fit(rows), peer().fit(rows)
    assert_allclose(ours.components_[:3], theirs.components_[:3], atol=1e-10)
    assert_allclose(ours.singular_values_, theirs.singular_values_, atol=1e-10)
    assert_allclose(ours.components_ @ ours.components_.T, np.eye(6), atol=1e-10)
    assert of.PCA(1, device=device).fit(np.ones((5, 2))).explained_variance_ratio_.tolist() == [0]


@pytest.mark.parametrize(("columns", "solver"), [(70, "randomized"), (2100, "auto")])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_randomised_method(device, columns, solver, offset):
    rows = problem(150, columns, least=1e-8) + offset
    assert_same_components(of.PCA(5, svd_solver=solver, device=device).fit(rows), peer(5).fit(rows), 1e-5)


@pytest.mark.parametrize("columns", [9, 2100])
def test_truncated_svd_matches_scikit_learn(device, columns):
    rows = problem(150, columns, least=1e-6)
    theirs = sklearn.decomposition.TruncatedSVD(3, algorithm="arpack", random_state=0).fit(rows)
    ours = of.TruncatedSVD(3, n_iter=9, device=device)
    assert_allclose(ours.fit_transform(rows), theirs.transform(rows), atol=1e-5)
    assert_same_components(ours, theirs, 1e-8 if columns == 9 else 1e-5)
    assert_allclose(ours.inverse_transform(np.eye(3)), theirs.components_, atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_a_weight_counts_as_so_many_rows(device, solver):
    rows, weights = problem(), np.arange(400) % 3
    ours = of.PCA(3, svd_solver=solver, device=device).fit(rows, sample_weight=weights)
    theirs = peer(3).fit(rows.repeat(weights, axis=0))
    for name in ("components_", "singular_values_", "explained_variance_ratio_", "mean_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)


def test_tables_are_encoded_and_come_back_in_their_own_units(device):
    rows = problem(columns=3) * [1, 100, 1]
    table = pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "town": np.where(rows[:, 2] > 0.6, "x", "y")})
    ours = of.PCA(3, standardize=True, categorical="onehot", device=device).fit(table)
    dense = pd.get_dummies(table, prefix_sep="=", dtype=float)[ours.encoded_names_].to_numpy()
    expected = peer(3).fit_transform(dense / [*dense.std(axis=0)[:2], 1, 1])
    assert_allclose(abs(ours.transform(table)), abs(expected), atol=1e-9)
    assert_allclose(ours.inverse_transform(ours.transform(table)), dense, atol=1e-9)


def test_bad_input_is_named():
    for count, shape, text in [(4, (9, 3), "n_components"), (4, (3, 9), "n_samples=3"), ("mle", (3, 9), "'mle'")]:
        with pytest.raises(ValueError, match=text):
            of.PCA(count).fit(problem(*shape))
    with pytest.raises(ValueError, match="there are 2 components"):
        of.PCA(2).fit(problem()).inverse_transform(problem())
