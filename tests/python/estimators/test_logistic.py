"""LogisticRegression, against scikit-learn, statsmodels and the conditions of an optimum."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

import orefold as of

PEER = sklearn.linear_model.LogisticRegression
TIGHT = {"tol": 1e-10, "max_iter": 2000}


def problem(classes=2, rows=600, columns=6, dtype=np.float64):
    random = np.random.default_rng(rows + columns)
    values = (random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))).astype(dtype)
    scores = values @ random.normal(size=(columns, classes)) / columns**0.5 + random.gumbel(size=(rows, classes))
    return values, scores.argmax(axis=1), random.exponential(size=rows)


def peer(alpha=1, **options):
    penalty = {"alpha": alpha} if "alpha" in PEER().get_params() else {"C": 1 / alpha if alpha else np.inf}
    return PEER(**{"solver": "newton-cholesky", "tol": 1e-12, **penalty, **options})


def assert_same_model(ours, theirs):
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6, strict=True)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options", [{}, {"alpha": 30}, {"fit_intercept": False}, {"class_weight": {0: 3.0}}, {"class_weight": "balanced"}]
)
@pytest.mark.parametrize("is_weighted", [True, False])
def test_fits_match_scikit_learn(device, classes, options, is_weighted):
    rows, labels, weights = problem(classes)
    weights = weights if is_weighted else None
    ours = of.LogisticRegression(device=device, **TIGHT, **options).fit(rows, labels, weights)
    theirs = peer(**options).fit(rows, labels, weights)
    assert_same_model(ours, theirs)
    for method in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(rows), getattr(theirs, method)(rows), atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 31, 1), (2, 4097, 129), (2, 40, 300), (3, 33, 7), (9, 900, 64), (66, 3000, 3)])
def test_shapes_around_the_tiles(device, dtype, shape):
    rows, labels, _ = problem(*shape, dtype=dtype)
    ours = of.LogisticRegression(device=device, **TIGHT).fit(rows, labels)
    assert_same_model(ours, peer().fit(rows.astype(float), labels))


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_far_from_zero_and_of_many_sizes(device, classes):
    rows, labels, _ = problem(classes)
    expected = peer(alpha=0).fit(rows, labels)
    scales = np.geomspace(1e-2, 1e6, 6)
    ours = of.LogisticRegression(alpha=0, tol=1e-8, device=device).fit(rows * scales + 1e6, labels)
    assert_allclose(ours.predict_proba(rows * scales + 1e6), expected.predict_proba(rows), atol=1e-6)
    assert_allclose(ours.coef_ * scales, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_penalties_match_scikit_learn(device, classes, l1_ratio):
    rows, labels, _ = problem(classes)
    options = {"alpha": 40, "l1_ratio": l1_ratio}
    ours = of.LogisticRegression(device=device, **TIGHT, **options).fit(rows, labels)
    theirs = peer(solver="saga", random_state=0, **TIGHT, **options).fit(rows, labels)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert (ours.coef_ == 0).any()
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("on_missing", ["drop", "mean"])
@pytest.mark.parametrize("standardize", [False, True])
def test_categories_act_as_one_hot_columns(device, classes, on_missing, standardize):
    rows, labels, _ = problem(classes)
    towns = np.array(["w", "x", "y", "z"], object)[np.digitize(rows[:, 2], [-1, 0, 1])]
    table = pd.DataFrame({"town": towns, "a": 5 * rows[:, 0] + 9, "shop": np.where(rows[:, 1] > 0, "p", "q")})
    table.loc[::9, "a"], table.loc[::11, "town"] = np.nan, None
    options = {"categorical": "onehot", "on_missing": on_missing, "standardize": standardize, "device": device}
    ours = of.LogisticRegression(**options, **TIGHT).fit(table, labels)
    dense = pd.get_dummies(table, prefix_sep="=", dtype=float)[ours.encoded_names_]
    dense.loc[::11, dense.columns.str.startswith("town")] = np.nan
    dense = dense.dropna() if on_missing == "drop" else dense.fillna(dense.mean())
    if standardize:
        dense["a"] = (dense.a - dense.a.mean()) / dense.a.std(ddof=0)
    theirs = peer().fit(dense, labels[dense.index])
    assert_same_model(ours, theirs)
    expected = pd.DataFrame(theirs.predict_proba(dense), dense.index).reindex(table.index)
    assert_allclose(ours.predict_proba(table), expected, atol=1e-6)


def test_many_categories_need_no_dense_matrix(plain_device):
    random = np.random.default_rng(0)
    codes = random.integers(5000, size=100_000)
    labels = random.random(len(codes)) < 0.2 + 0.6 * (codes % 2)
    model = of.LogisticRegression(categorical="onehot", tol=1e-9, device=plain_device)
    with of.config(memory_limit="30MB"):
        model.fit(pd.DataFrame({"shop": pd.Categorical(codes)}), labels)
    shops = np.array(model.categories_["shop"], int)
    scores = model.coef_[0][np.argsort(shops)][codes] + model.intercept_
    slopes = np.bincount(codes, 1 / (1 + np.exp(-scores)) - labels)[shops]
    assert_allclose(slopes, -model.coef_[0], atol=1e-3)


def test_standard_errors_match_statsmodels(device):
    rows, labels, weights = problem()
    ours = of.LogisticRegression(C=np.inf, device=device, **TIGHT).fit(rows + 100, labels, weights)
    theirs = sm.GLM(labels, sm.add_constant(rows + 100), sm.families.Binomial(), freq_weights=weights).fit(tol=1e-12)
    assert_allclose([*ours.intercept_standard_error_, *ours.standard_errors_[0]], theirs.bse, rtol=1e-6)


def test_multinomial_standard_errors_match_statsmodels(device):
    rows, labels, _ = problem(3)
    ours = of.LogisticRegression(alpha=0, device=device, **TIGHT).fit(rows, labels)
    theirs = sm.MNLogit(labels, sm.add_constant(rows)).fit(disp=False)
    # statsmodels sets the first class's coefficients to zero, and ours add up to zero over the classes.
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(7))
    expected = np.sqrt(np.diag(centring @ theirs.cov_params() @ centring.T)).reshape(3, 7)
    assert_allclose(np.column_stack([ours.intercept_standard_error_, ours.standard_errors_]), expected, rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_get_a_warning_without_a_penalty(device, classes):
    rows = np.linspace(0, classes - 0.01, 60)[:, None]
    labels = rows[:, 0].astype(int)
    with pytest.warns(ConvergenceWarning, match="perfectly separable"):
        assert of.LogisticRegression(alpha=0, device=device).fit(rows, labels).score(rows, labels) == 1
    assert_same_model(of.LogisticRegression(device=device, **TIGHT).fit(rows, labels), peer().fit(rows, labels))


def test_a_warm_start_goes_on(device, capsys):
    rows, labels, _ = problem(3)
    model = of.LogisticRegression(max_iter=2, warm_start=True, verbose=True, device=device)
    with pytest.warns(ConvergenceWarning, match="in 2 iterations"):
        model.fit(rows + 5, labels)
    assert capsys.readouterr().err.count("loss =") == 2
    assert model.set_params(max_iter=100).fit(rows + 5, labels).n_iter_[0] > 0
    assert model.fit(rows + 5, labels).n_iter_[0] == 0


def test_extreme_scores_keep_finite_logarithms(device):
    rows, labels, _ = problem(3)
    model = of.LogisticRegression(device=device).fit(rows, labels)
    assert np.isfinite(model.predict_log_proba(1e5 * rows)).all()
    assert_allclose(model.predict_proba(1e5 * rows), softmax(model.decision_function(1e5 * rows), axis=1), atol=1e-12)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="only one class: 'a'"):
        of.LogisticRegression().fit([[0], [1]], ["a", "a"])


def groups(classes=2):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"arm": random.choice(list("abcd"), 20_000), "x": random.normal(size=20_000)})
    chances = 0.05 + 0.03 * (table.arm == "b") + 0.02 * (table.x > 0)
    return table, np.where(random.random(20_000) < chances, random.integers(1, classes, 20_000), 0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"l1_ratio": 1}, {"l1_ratio": 0.5}])
@pytest.mark.filterwarnings("ignore:In column")
def test_categories_take_no_part_of_the_intercept(device, classes, options):
    table, labels = groups(classes)
    model = of.LogisticRegression(categorical="onehot", device=device, **options).fit(table, labels)
    l1_ratio, arms = options.get("l1_ratio", 0), model.coef_[:, :4]
    penalties = [(l1_ratio * abs(arms + by) + (1 - l1_ratio) * (arms + by) ** 2 / 2).sum(1) for by in (0, -1e-4, 1e-4)]
    assert (penalties[0] <= np.min(penalties, axis=0) + 1e-12).all()
    unseen = model.predict_proba({"arm": ["new"], "x": [0]})
    assert 0.9 < unseen[0, 0] < 0.95


@pytest.mark.parametrize("has_pure_category", [False, True])
def test_categories_have_the_standard_errors_of_sum_coding(device, has_pure_category):
    table, labels = groups()
    is_pure = (labels == 0) & (table.index < 50) & has_pure_category
    table.loc[is_pure, "arm"] = "e"
    model = of.LogisticRegression(alpha=0, categorical="onehot", device=device, **TIGHT)
    with pytest.warns(ConvergenceWarning, match="arm=e") if has_pure_category else contextlib.nullcontext():
        model.fit(table, labels)
    theirs = sm.Logit.from_formula("y ~ C(arm, Sum) + x", table.assign(y=labels)[~is_pure]).fit(disp=False)
    assert model.encoded_names_[model.unbounded_].tolist() == ["arm=e"] * has_pure_category
    shown = [0, 1, 2, -1]
    assert_allclose([*model.intercept_, *model.coef_[0, shown]], theirs.params, atol=1e-5)
    assert_allclose([*model.intercept_standard_error_, *model.standard_errors_[0, shown]], theirs.bse, rtol=1e-4)


@pytest.mark.parametrize("outlier", [999_999, -999_999, 1e9])
def test_an_outlier_does_not_end_the_fit_early(device, outlier):
    rows, labels, _ = problem(rows=5000, columns=2)
    rows[0, 0] = outlier
    ours = of.LogisticRegression(device=device).fit(rows, labels)
    theirs = of.LogisticRegression(device=device, tol=1e-6, max_iter=1000).fit(rows, labels)
    slopes = (theirs.predict_proba(rows)[:, 1] - labels) @ rows + theirs.coef_[0]
    assert abs(slopes).max() < 1e-2
    assert_allclose(ours.coef_, theirs.coef_, atol=5e-3)


def test_collinear_columns_lower_the_rank(device):
    rows, labels, _ = problem(3)
    assert of.LogisticRegression(alpha=0, device=device).fit(rows[:, [0, 1, 0]], labels).rank_ == 2
