"""Linear models and decompositions of sparse rows, against scikit-learn on the dense form."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import orefold as of
from oracles import TECHNIQUES, documents

NARROW, WIDE = 40, 1100


def problem(rows, columns, targets=(), dtype=np.float64):
    random = np.random.default_rng(columns)
    matrix = documents(rows, columns, length=10, dtype=dtype)
    y = matrix @ random.normal(size=(columns, *targets)) + 0.3 * random.normal(size=(rows, *targets)) + 5
    return matrix, y, random.integers(0, 4, rows) / 2


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("columns", [NARROW, WIDE])
def test_ridge(device, columns, targets, fit_intercept):
    rows, y, weights = problem(700, columns, targets)
    options = {"alpha": np.arange(1, 4) / 3 if targets else 0.5, "fit_intercept": fit_intercept}
    ours = of.Ridge(**options, tol=1e-10, device=device).fit(rows, y, weights)
    theirs = sklearn.linear_model.Ridge(**options).fit(rows.toarray(), y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-7)
    assert ours.score(rows, y) == pytest.approx(theirs.score(rows, y))


@pytest.mark.parametrize(("rows", "columns"), [(700, NARROW), (3000, 600), (200, WIDE)])
def test_least_squares_finds_the_least_of_the_best_coefficients(device, rows, columns):
    rows, y, _ = problem(rows, columns)
    ours = of.LinearRegression(tol=1e-9, device=device).fit(rows, y)
    centred = rows.toarray() - rows.toarray().mean(axis=0)
    assert_allclose(ours.coef_, np.linalg.lstsq(centred, y - y.mean(), 1e-10)[0], atol=1e-5)


def test_few_sparse_columns_are_fitted_directly_even_far_from_zero(device):
    rows, y, _ = problem(700, NARROW)
    rows = scipy.sparse.hstack([rows, 1e6 + np.arange(700)[:, None] % 7], "csr")
    ours, dense = (of.LinearRegression(device=device).fit(each, y) for each in (rows, rows.toarray()))
    assert_allclose(ours.coef_, sklearn.linear_model.LinearRegression().fit(rows.toarray(), y).coef_, atol=1e-8)
    assert_allclose(ours.standard_errors_, dense.standard_errors_, rtol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        of.Ridge(tol=1e-9),
        of.LogisticRegression(tol=1e-9, standardize=True, on_missing="mean", warm_start=True, max_iter=500),
        of.PCA(3),
        of.TruncatedSVD(3, algorithm="arpack"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("columns", [NARROW, WIDE])
def test_columns_that_no_row_uses_change_nothing(device, model, columns):
    rows, y, _ = problem(600, columns)
    wide = scipy.sparse.csr_matrix((rows.data, 50 * rows.indices + 3, rows.indptr), (600, 50 * columns + 3000))
    expected = clone(model).set_params(device="cpu").fit(rows, y > 5)
    ours = clone(model).set_params(device=device).fit(wide, y > 5).fit(wide, y > 5)
    method = "transform" if hasattr(model, "transform") else "decision_function" if hasattr(model, "C") else "predict"
    assert_allclose(getattr(ours, method)(wide), getattr(expected, method)(rows), atol=1e-5)


def test_sparse_columns_of_a_dataframe_are_numbers():
    rows, y, _ = problem(100, NARROW)
    table = pd.DataFrame(rows.toarray()).add_prefix("x")
    assert_array_equal(of.Ridge().fit(table.astype(pd.SparseDtype(float, 0)), y).coef_, of.Ridge().fit(table, y).coef_)


def test_two_strengths_of_a_penalty_are_refused():
    with pytest.raises(ValueError, match="Give C or alpha"):
        of.LogisticRegression(C=2, alpha=3).fit([[0], [1]], [0, 1])


def test_an_iteration_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="in 2 iterations"):
        of.Ridge(max_iter=2).fit(*problem(700, WIDE))


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_positive_coefficients(name):
    rows, y, weights = problem(700, NARROW, (2,))
    options = {"positive": True} | ({"tol": 1e-12, "alpha": np.array([0.5, 9])} if name == "Ridge" else {})
    theirs = getattr(sklearn.linear_model, name)(**options).fit(rows.toarray(), y, weights)
    for form in (rows, rows.toarray()):
        ours = getattr(of, name)(**options).fit(form, y, weights)
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    with pytest.raises(ValueError, match="at most 512 features"):
        getattr(of, name)(positive=True).fit(*problem(100, WIDE))


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"fit_intercept": False}])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("columns", [NARROW, WIDE])
def test_logistic_regression(device, columns, classes, options):
    rows, y, weights = problem(600, columns)
    labels = np.digitize(y, np.quantile(y, [0.3, 0.5, 0.9][: classes - 1]))
    options = {**options, "tol": 1e-9, "max_iter": 1000}
    ours = of.LogisticRegression(C=5, **options, device=device).fit(rows, labels, weights)
    theirs = sklearn.linear_model.LogisticRegression(**options, solver="newton-cg").fit(rows, labels, 5 * weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-5)
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_liblinear_penalises_the_intercept(l1_ratio, tmp_path):
    rows, y, _ = problem(600, WIDE)
    options = {"solver": "liblinear", "l1_ratio": l1_ratio, "intercept_scaling": 0.3, "tol": 1e-8, "max_iter": 2000}
    ours = of.LogisticRegression(**options).fit(rows, y > 4.7)
    theirs = sklearn.linear_model.LogisticRegression(**options).fit(rows, y > 4.7)
    assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-4)
    expected = ours.predict_proba(rows)
    assert scipy.sparse.issparse(ours.sparsify().coef_)
    ours.save(tmp_path / "model.ofm")
    for model in (ours, of.load(tmp_path / "model.ofm"), ours.densify()):
        assert_array_equal(model.predict_proba(rows), expected)


def test_the_bits_of_a_logistic_fit_are_the_same_everywhere(device):
    rows, y, weights = problem(20_000, WIDE, dtype=np.float32)

    def fit(device):
        return of.LogisticRegression(tol=1e-3, device=device).fit(rows, np.digitize(y, [4.5, 5.5]), weights).coef_

    with of.config(threads=1):
        expected = fit("cpu")
    for technique in TECHNIQUES if device == "cpu" else ["auto"]:
        with of.config(threads=3, technique=technique, memory_limit="4MB"):
            assert_array_equal(fit(device), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [NARROW, WIDE])
def test_exact_components(device, columns, dtype):
    rows = documents(800, columns, dtype=dtype)
    dense = rows.toarray().astype(np.float64)
    for ours, theirs in (
        (of.PCA(12, device=device), sklearn.decomposition.PCA(12, svd_solver="full")),
        (
            of.TruncatedSVD(12, algorithm="arpack", device=device),
            sklearn.decomposition.TruncatedSVD(12, algorithm="arpack"),
        ),
    ):
        found = ours.fit_transform(rows)
        assert found.dtype == dtype
        assert_allclose(found, theirs.fit_transform(dense), atol=1e-6)
        assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-8)


@pytest.mark.parametrize("rank", [3, 40])
def test_exact_components_of_few_or_equal_singular_values(rank):
    rows = scipy.sparse.vstack([scipy.sparse.eye(rank, WIDE)] * 4, "csr")
    model = of.TruncatedSVD(10, algorithm="arpack").fit(rows)
    assert_allclose(model.singular_values_, [2] * min(rank, 10) + [0] * (10 - min(rank, 10)), atol=1e-7)
    assert_allclose(model.components_ @ model.components_.T, np.eye(10), atol=1e-9)


def test_the_randomised_svd_is_that_of_the_dense_form_and_as_near_as_scikit_learns(device):
    rows = documents(1500, 2200)
    ours = of.TruncatedSVD(20, device=device).fit(rows)
    assert_allclose(ours.components_, of.TruncatedSVD(20, device="cpu").fit(rows.toarray()).components_, atol=1e-8)
    theirs = sklearn.decomposition.TruncatedSVD(20, random_state=0).fit(rows)
    assert ours.explained_variance_.sum() > 0.995 * theirs.explained_variance_.sum()


@pytest.mark.parametrize("seed", range(5))
def test_the_likeliest_rank(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(90, 6)) * np.geomspace(3, 0.1, 6) @ random.normal(size=(6, 12))
    rows += random.normal(size=rows.shape)
    assert of.PCA("mle").fit(rows).n_components_ == sklearn.decomposition.PCA("mle").fit(rows).n_components_
