"""LinearRegression and Ridge, against scikit-learn, statsmodels and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
import statsmodels.api as sm
from numpy.testing import assert_allclose

import orefold as of


def problem(rows=500, columns=7, targets=(), dtype=np.float64):
    random = np.random.default_rng(rows + columns)
    values = (random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))).astype(dtype)
    noise = random.normal(size=(rows, *targets))
    return values, values @ random.normal(size=(columns, *targets)) + noise + 3, random.exponential(size=rows)


def assert_same_line(ours, theirs):
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8, atol=1e-10)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_fits_match_scikit_learn(device, name, fit_intercept, targets, is_weighted):
    rows, y, weights = problem(targets=targets)
    weights = weights if is_weighted else None
    ours = getattr(of, name)(fit_intercept=fit_intercept, device=device).fit(rows, y, weights)
    theirs = getattr(sklearn.linear_model, name)(fit_intercept=fit_intercept).fit(rows, y, weights)
    assert_same_line(ours, theirs)
    assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-9, strict=True)
    assert ours.score(rows, y, weights) == pytest.approx(theirs.score(rows, y, weights))
    if name == "LinearRegression":
        assert ours.rank_ == theirs.rank_
        assert_allclose(ours.singular_, theirs.singular_, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 1), (31, 6), (33, 7), (127, 30), (129, 62), (4097, 63), (8193, 64), (700, 129), (20, 200)]
)
def test_shapes_around_the_tiles(device, dtype, shape):
    rows, y, _ = problem(*shape, dtype=dtype)
    ours, theirs = of.Ridge(device=device).fit(rows, y), sklearn.linear_model.Ridge().fit(rows.astype(float), y)
    assert_same_line(ours, theirs)
    assert_allclose(ours.predict(rows), theirs.predict(rows.astype(float)), atol=1e-8)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_rows_far_from_zero(device, name):
    rows, y, weights = problem(5000)
    rows, y = rows + 1e6, y + 1e6
    theirs = getattr(sklearn.linear_model, name)().fit(rows, y, weights)
    assert_same_line(getattr(of, name)(device=device).fit(rows, y, weights), theirs)


def exact_solution(rows, y):
    """Solves the normal equations in rational numbers."""
    values = np.array([[Fraction(value) for value in row] for row in np.column_stack([np.ones(len(y)), rows, y])])
    system = values[:, :-1].T @ values
    for at in range(len(system)):
        system[at] /= system[at, at]
        system -= np.outer(np.where(np.arange(len(system)) == at, 0, system[:, at]), system[at])
    return system[1:, -1].astype(float)


def test_nearly_collinear_columns_keep_their_digits(device):
    rows, y, _ = problem(200, 4)
    rows[:, 3] = rows[:, 0] + 1e-5 * rows[:, 3]
    assert_allclose(of.LinearRegression(device=device).fit(rows, y).coef_, exact_solution(rows, y), rtol=1e-8)


def test_columns_of_very_different_sizes_are_not_collinear(device):
    rows, y, _ = problem(200, 3)
    rows *= [1e-9, 1, 1e9]
    assert_allclose(of.LinearRegression(device=device).fit(rows, y).coef_, exact_solution(rows, y), rtol=1e-10)


@pytest.mark.parametrize("count", [5, 300])
def test_rank_deficient_rows_get_the_least_coefficients(device, count):
    rows, y, _ = problem(count)
    rows = np.column_stack([rows, 2 * rows[:, 0] - rows[:, 1], np.full(count, 0.1)])
    ours, theirs = of.LinearRegression(device=device).fit(rows, y), sklearn.linear_model.LinearRegression().fit(rows, y)
    assert ours.rank_ == theirs.rank_
    assert_same_line(ours, theirs)


@pytest.mark.parametrize("offset", [0, 1e3])
@pytest.mark.parametrize("noise", [1, 1e-5])
def test_standard_errors_match_statsmodels(device, offset, noise):
    rows, y, weights = problem()
    rows, y = rows + offset, rows.sum(axis=1) + noise * y
    ours = of.LinearRegression(device=device).fit(rows, y, weights)
    theirs = sm.WLS(y, sm.add_constant(rows), weights).fit(method="qr")
    assert_allclose([ours.intercept_standard_error_, *ours.standard_errors_], theirs.bse, rtol=1e-6)
    ours = of.LinearRegression(fit_intercept=False, device=device).fit(rows, y)
    assert_allclose(ours.standard_errors_, sm.OLS(y, rows).fit().bse, rtol=1e-6)
    assert not hasattr(of.Ridge(device=device).fit(rows, y), "standard_errors_")


def test_each_target_may_have_its_own_penalty(device):
    rows, y, _ = problem(targets=(3,))
    alpha = np.array([0.1, 10, 1000])
    assert_same_line(of.Ridge(alpha, device=device).fit(rows, y), sklearn.linear_model.Ridge(alpha).fit(rows, y))


@pytest.mark.parametrize("on_missing", ["drop", "mean"])
def test_tables_with_text_and_gaps(device, on_missing):
    rows, y, _ = problem(columns=2)
    table = pd.DataFrame({"a": rows[:, 0], "town": np.array(["x", "y", "z"])[np.arange(500) % 3], "b": rows[:, 1]})
    table.loc[::9, "a"] = np.nan
    ours = of.LinearRegression(categorical="onehot", on_missing=on_missing, device=device).fit(table.assign(y=y), "y")
    dense = pd.get_dummies(table, prefix_sep="=", dtype=float)[ours.encoded_names_]
    dense = dense.dropna() if on_missing == "drop" else dense.fillna(dense.mean())
    theirs = sklearn.linear_model.LinearRegression().fit(dense, y[dense.index])
    assert_same_line(ours, theirs)
    expected = pd.Series(theirs.predict(dense), dense.index).reindex(table.index)
    assert_allclose(ours.predict(table[["b", "town", "a"]]), expected, atol=1e-9)


def test_standardised_coefficients_are_for_one_standard_deviation(device):
    rows, y, _ = problem()
    plain, scaled = (of.LinearRegression(standardize=choice, device=device).fit(rows, y) for choice in (False, True))
    assert_allclose(scaled.coef_, plain.coef_ * rows.std(axis=0), rtol=1e-10)
    assert_allclose(scaled.predict(rows), plain.predict(rows), atol=1e-10)


def test_bad_input_is_named(device):
    rows, y, _ = problem(9000)
    with pytest.raises(ValueError, match="2 values of alpha"):
        of.Ridge([1, 2], device=device).fit(rows, y)
    rows[-1, 2] = np.inf
    with pytest.raises(ValueError, match=r"(?i)row 8999.*column 2"):
        of.LinearRegression(device=device).fit(rows, y)
