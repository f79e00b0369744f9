"""Boosted trees, against brute force, the definition of SHAP values, and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import sklearn.ensemble
import sklearn.metrics

import orefold as of
from boosting_oracle import best_gain, bins_of, shapley_values, trees_of
from orefold._config import changed_settings

Classifier, Regressor = of.HistGradientBoostingClassifier, of.HistGradientBoostingRegressor


def problem(rows=2000, columns=5, seed=0, gaps=0.1):
    """Returns rows with gaps in the odd columns, and a noisy score."""
    draw = np.random.default_rng(seed)
    X = draw.normal(size=(rows, columns))
    score = np.sin(2 * X[:, 0]) + X[:, 1 % columns] * (X[:, 2 % columns] > 0) + 0.3 * draw.normal(size=rows)
    X[:, 1::2] = np.where(draw.random(X[:, 1::2].shape) < gaps, np.nan, X[:, 1::2])
    return X, score


TARGETS = {
    "squared_error": lambda score: score,
    "absolute_error": lambda score: score,
    "quantile": lambda score: score,
    "poisson": lambda score: np.floor(np.exp(score / 2) * 2),
    "gamma": lambda score: np.exp(score / 2),
    "two classes": lambda score: score > 0.3,
    "four classes": lambda score: np.digitize(score, [-1, 0, 1]),
}


def model_for(loss, library=of, **options):
    if loss.endswith("classes"):
        return library.HistGradientBoostingClassifier(**options)
    return library.HistGradientBoostingRegressor(loss, **{"quantile": 0.8 if loss == "quantile" else None} | options)


def derivatives(loss, margins, y):
    means = {"squared_error": margins, "poisson": np.exp(margins), "two classes": scipy.special.expit(margins)}[loss]
    return means - y, {"squared_error": np.ones_like(means), "poisson": means, "two classes": means * (1 - means)}[loss]


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "two classes"])
@pytest.mark.parametrize("l2", [0, 5])
def test_every_split_and_every_step_is_that_of_brute_force(device, loss, l2):
    X, score = problem(900, 9)
    y, weights = TARGETS[loss](score), np.random.default_rng(1).uniform(0.5, 2, 900)
    options = {"max_iter": 3, "max_leaf_nodes": 7, "max_bins": 12, "min_samples_leaf": 30, "l2_regularization": l2}
    model = model_for(loss, **options, device=device).fit(X, y, weights)
    bins, margins, missing_bins = bins_of(model, X), np.full(900, model._baseline[0]), np.diff(model._edge_starts) + 1
    assert abs(derivatives(loss, margins, y)[0] @ weights) < 1e-9
    for tree in trees_of(model):
        gradients, hessians = (weights * one for one in derivatives(loss, margins, y))
        masks = tree.members(bins)
        np.testing.assert_array_equal(tree.rows, masks.sum(axis=1))
        sums, curvatures = masks @ gradients, masks @ hessians + l2
        np.testing.assert_allclose(tree.values, -0.1 * sums / curvatures, rtol=1e-3, atol=1e-5)
        best = np.array([best_gain(bins[own], missing_bins, gradients[own], hessians[own], 30, l2) for own in masks])
        scores, is_split = sums**2 / curvatures, tree.columns >= 0
        gains = (scores[tree.left] + scores[tree.left + 1] - scores)[is_split]
        np.testing.assert_allclose(gains, best[is_split], rtol=2e-3)
        np.testing.assert_allclose(tree.gains[is_split], gains, rtol=1e-2)
        assert is_split.sum() == 6
        assert best[~is_split].max() <= 1.002 * gains.max()
        margins += tree.predict(bins)
    expected = {"squared_error": margins, "poisson": np.exp(margins), "two classes": margins}[loss]
    np.testing.assert_allclose(getattr(model, "decision_function", model.predict)(X), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("loss", TARGETS)
def test_it_is_as_good_as_scikit_learn(plain_device, loss):
    (X, score), (X_test, test_score) = problem(4000), problem(4000, seed=1)
    y, y_test = TARGETS[loss](score), TARGETS[loss](test_score)
    measure = {
        "squared_error": sklearn.metrics.mean_squared_error,
        "absolute_error": sklearn.metrics.mean_absolute_error,
        "quantile": lambda *both: sklearn.metrics.mean_pinball_loss(*both, alpha=0.8),
        "poisson": sklearn.metrics.mean_poisson_deviance,
        "gamma": sklearn.metrics.mean_gamma_deviance,
    }.get(loss, sklearn.metrics.log_loss)

    def error(model):
        return measure(y_test, getattr(model.fit(X, y), "predict_proba", model.predict)(X_test))

    assert error(model_for(loss, max_iter=30, device=plain_device)) < 1.02 * error(
        model_for(loss, sklearn.ensemble, max_iter=30)
    )


def test_a_tree_of_scikit_learns_grows_alike():
    draw = np.random.default_rng(0)
    X = draw.integers(0, 20, (3000, 4)).astype(float)
    y = X[:, 0] * (X[:, 1] > 7) + np.sin(X[:, 2]) + draw.normal(size=3000)
    options = {"max_iter": 1, "max_leaf_nodes": 12, "learning_rate": 1.0}
    expected = sklearn.ensemble.HistGradientBoostingRegressor(**options).fit(X, y).predict(X)
    np.testing.assert_allclose(Regressor(**options).fit(X, y).predict(X), expected, atol=1e-3)


def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("loss", TARGETS)
def test_the_saved_bytes_depend_on_no_resource(tmp_path, monkeypatch, plain_device, loss):
    X, score = problem(20_000, 35)
    X[:, 4] = np.random.default_rng(0).integers(0, 300, len(X))
    y, weights = TARGETS[loss](score + X[:, 4] % 2), np.arange(len(X)) % 4
    options = {"max_iter": 3, "subsample": 0.95, "max_features": 0.8, "categorical_features": [4], "random_state": 0}

    def fitted(device, **settings):
        with of.config(**settings):
            return saved(model_for(loss, **options, device=device).fit(X, y, weights), tmp_path)

    expected = fitted("cpu", threads=1)
    assert fitted(plain_device, threads=2) == fitted(plain_device, threads=7) == expected
    assert fitted(plain_device, memory_limit="14MB") == expected
    with changed_settings(scatter_seed=3):
        assert fitted(plain_device) == expected
    for name in ("baseline", "avx2"):
        monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", name)
        assert fitted("cpu") == expected


@pytest.mark.parametrize("columns", [1, 7, 8, 9, 16, 17, 31, 32, 33, 65])
@pytest.mark.parametrize("rows", [1, 3, 8191, 8192, 17_000])
def test_every_size_counts_every_row(plain_device, rows, columns):
    X, y = problem(rows, columns)
    model = Regressor(max_iter=1, max_depth=2, min_samples_leaf=1, early_stopping=False, device=plain_device).fit(X, y)
    [tree], bins = trees_of(model), bins_of(model, X)
    masks = tree.members(bins)
    np.testing.assert_array_equal(tree.rows, masks.sum(axis=1))
    np.testing.assert_allclose(tree.values, 0.1 * (masks @ (y - y.mean())) / tree.rows, atol=1e-4)
    np.testing.assert_allclose(model.predict(X), y.mean() + tree.predict(bins), atol=1e-12)


@pytest.mark.parametrize("loss", ["squared_error", "four classes"])
def test_shap_values_are_those_of_the_definition(device, loss):
    X, score = problem(600, 4)
    model = model_for(loss, max_iter=3, max_leaf_nodes=14, min_samples_leaf=3, device=device).fit(
        X, TARGETS[loss](score)
    )
    found, trees, outputs = model.shap_values(X[:37]), trees_of(model), model.n_trees_per_iteration_
    assert found.shape == (37, 5, 4)[: 2 + (outputs > 1)]
    for row, bins in list(zip(found.reshape(37, 5, -1), bins_of(model, X), strict=False))[::4]:
        expected = [shapley_values(trees[at::outputs], model._baseline[at], bins) for at in range(outputs)]
        np.testing.assert_allclose(row.T, expected, atol=1e-13)


def shops(rows, seed=0):
    draw = np.random.default_rng(seed)
    shop, noise = draw.zipf(1.3, rows) % 2000, draw.integers(0, 200, rows)
    table = pd.DataFrame(
        {"shop": [f"s{n}" for n in shop], "noise": [f"n{n}" for n in noise], "x": draw.normal(size=rows)}
    )
    table.loc[::17, "shop"] = None
    return table.assign(y=np.where(table["shop"].isna(), 3, shop % 3) + table["x"] + draw.normal(size=rows))


def test_text_is_taken_as_it_is_and_noise_is_not_learnt(plain_device):
    train, test = shops(8000), shops(8000, 1)
    model = Regressor(max_iter=60, device=plain_device).fit(train, "y")
    without_noise = Regressor(max_iter=60, device=plain_device).fit(train.drop(columns="noise"), "y")
    assert len(model.categories_["shop"]) > 255
    assert model.score(test, "y") > without_noise.score(test, "y") - 0.005 > 0.44
    np.testing.assert_allclose(model.shap_values(test).sum(axis=1), model.predict(test), atol=1e-12)
    with pytest.warns(UserWarning, match="never seen"):
        np.testing.assert_array_equal(
            model.predict(test[:9].assign(shop="new")), model.predict(test[:9].assign(shop=None))
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_beside_a_threshold_go_their_own_ways(device, dtype):
    low = np.array([1, 1e-30, -3e30], dtype)
    for pair in zip(low, np.nextafter(low, np.inf), strict=True):
        X = np.repeat(np.array(pair, dtype), 40)[:, None]
        model = Classifier(max_iter=2, device=device).fit(X, np.arange(80) // 40)
        assert model.predict(X[39:41]).tolist() == [0, 1]
        np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X.astype(np.float64)))


def test_missing_values_alone_can_split_and_otherwise_follow_the_larger_side(device):
    X = np.r_[np.arange(60.0), np.full(40, np.nan)][:, None]
    model = Classifier(max_iter=5, device=device).fit(X, np.isnan(X[:, 0]))
    assert model.predict([[np.nan], [1e308], [-1e308]]).tolist() == [True, False, False]
    for cut in (20, 40):
        assert Classifier(max_iter=30, device=device).fit(X[:60], X[:60, 0] >= cut).predict([[np.nan]]) == (cut == 20)


@pytest.mark.parametrize("loss", ["squared_error", "two classes", "quantile", "poisson"])
def test_monotonic_constraints_hold(plain_device, loss):
    X, score = problem()
    more = {"quantile": [0.1, 0.5, 0.55, 0.9]} if loss == "quantile" else {}
    model = model_for(loss, max_iter=15, monotonic_cst=[1, -1, 0, 0, 0], device=plain_device, **more).fit(
        X, TARGETS[loss](score)
    )
    for column, sign in ((0, 1), (1, -1)):
        grid = np.repeat(X[:40], 50, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 50), 40)
        steps = sign * np.diff(getattr(model, "decision_function", model.predict)(grid).reshape(40, 50, -1), axis=1)
        assert steps.min() >= 0
        assert steps.max() > 0 or column == 1


def test_quantiles_cover_their_shares(device):
    (X, y), wanted = problem(), [0.1, 0.5, 0.9]
    model = Regressor("quantile", quantile=wanted, max_iter=12, learning_rate=0.4, device=device).fit(X, y + 1e9)
    np.testing.assert_allclose(model._baseline, np.quantile(y + 1e9, wanted, method="inverted_cdf"), rtol=0, atol=0.01)
    np.testing.assert_allclose((y[:, None] + 1e9 <= model.predict(X)).mean(axis=0), wanted, atol=0.02)


def test_close_quantiles_never_cross(device):
    model = Regressor("quantile", quantile=[0.49, 0.5], max_iter=12, learning_rate=0.4, device=device).fit(*problem())
    later = problem(300, seed=1)[0]
    assert np.diff(model.predict(later)).min() >= 0
    np.testing.assert_allclose(model.shap_values(later).sum(axis=1), model.predict(later), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("given", "sets"),
    [([{0, 1}, ["c3", 1, 3]], [{0, 1}, {1, 2, 3}, {4}]), ("no_interactions", [{column} for column in range(5)])],
)
def test_interaction_constraints_hold_and_are_saved(tmp_path, given, sets):
    Regressor(max_iter=20, interaction_cst=given).fit(*problem()).save(tmp_path / "model")
    model = of.load(tmp_path / "model")
    for one in (model, model.__sklearn_clone__().fit(*problem())):
        paths = {path for tree in trees_of(one) for path in tree.paths()}
        assert all(any(path <= allowed for allowed in sets) for path in paths)
        assert max(map(len, paths)) == min(max(map(len, sets)), 2)


@pytest.mark.parametrize("stops", [False, True])
def test_a_warm_start_equals_one_longer_fit(tmp_path, device, stops):
    X, score = problem()
    options = {"subsample": 0.7, "random_state": 3, "early_stopping": stops, "warm_start": True, "device": device}
    y = TARGETS["four classes"](score)
    whole = Classifier(max_iter=5, **options).fit(X, y)
    Classifier(max_iter=2, **options).fit(X, y).save(tmp_path / "model")
    resumed = of.load(tmp_path / "model").set_params(max_iter=5, device=device).fit(X, y)
    np.testing.assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_allclose(resumed.validation_score_, whole.validation_score_, rtol=1e-9)
    np.testing.assert_array_equal(list(whole.staged_predict_proba(X))[1], of.load(tmp_path / "model").predict_proba(X))
    with pytest.raises(ValueError, match="at least n_iter_"):
        resumed.set_params(max_iter=4).fit(X, y)


def test_early_stopping_ends_when_the_held_out_loss_stops_falling(plain_device):
    X, score = problem(12_000)
    model = Classifier(max_iter=500, learning_rate=0.5, random_state=0, device=plain_device).fit(X, score > 0)
    assert model.do_early_stopping_
    assert len(model.validation_score_) == len(model.train_score_) == model.n_iter_ + 1 < 100
    assert model.validation_score_[-10:].max() <= model.validation_score_[-11] + 1e-7
    assert model._rows[0] == pytest.approx(10_800, abs=150)
    assert not Classifier(max_iter=1).fit(X[:10_000], score[:10_000] > 0).do_early_stopping_


@pytest.mark.parametrize("loss", ["absolute_error", "poisson", "gamma", "two classes", "four classes"])
def test_the_training_score_is_the_negated_loss(plain_device, loss):
    X, score = problem()
    y = TARGETS[loss](score)
    model = model_for(loss, max_iter=4, early_stopping=True, validation_fraction=None, device=plain_device).fit(X, y)
    measure, factor = {
        "absolute_error": (sklearn.metrics.mean_absolute_error, 1),
        "poisson": (sklearn.metrics.mean_poisson_deviance, 0.5),
        "gamma": (sklearn.metrics.mean_gamma_deviance, 0.5),
    }.get(loss, (sklearn.metrics.log_loss, 1))
    stages = getattr(model, "staged_predict_proba", model.staged_predict)(X)
    np.testing.assert_allclose(-model.train_score_[1:], [factor * measure(y, one) for one in stages], rtol=1e-9)


def test_rare_positives_and_heavy_tails_lose_nothing_to_rounding():
    (X, score), (X_test, test_score) = problem(60_000, gaps=0), problem(60_000, seed=1, gaps=0)
    options, cut = {"max_iter": 30, "early_stopping": False}, np.quantile(score, 0.999)
    ours, theirs = (
        model_for("two classes", library, **options).fit(X, score > cut) for library in (of, sklearn.ensemble)
    )
    losses = [sklearn.metrics.log_loss(test_score > cut, model.predict_proba(X_test)) for model in (ours, theirs)]
    assert losses[0] < 1.05 * losses[1]
    tails = np.random.default_rng(0).standard_t(1.5, 60_000)
    ours, theirs = (
        model_for("squared_error", library, **options).fit(X, score + tails) for library in (of, sklearn.ensemble)
    )
    assert np.abs(ours.predict(X_test) - test_score).mean() < 1.05 * np.abs(theirs.predict(X_test) - test_score).mean()


def test_class_weights_multiply_the_rows_weights():
    X, score = problem()
    y = np.where(score > 1, "high", "low")
    weighted = Classifier(max_iter=3, class_weight={"high": 4}).fit(X, y)
    np.testing.assert_array_equal(weighted._values, Classifier(max_iter=3).fit(X, y, np.where(score > 1, 4, 1))._values)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Regressor("poisson"), [1, -1, 2], "non-negative y"),
        (Regressor("gamma"), [1, 0, 2], "strictly positive y"),
        (Regressor("quantile"), [1, 0, 2], "needs quantile"),
        (Regressor("quantile", quantile=[0.9, 0.1]), [1, 0, 2], "must ascend"),
        (Regressor(), [[1, 2]] * 3, "1d array"),
        (Regressor(monotonic_cst=[1, 1]), [1, 0, 2], "2 entries"),
        (Regressor(monotonic_cst={"z": 1}), [1, 0, 2], "no column 'z'"),
        (Regressor(monotonic_cst=[1], categorical_features=[0]), [1, 0, 2], "Categorical features cannot"),
        (Regressor(interaction_cst=[0]), [1, 0, 2], "list of sets"),
        (Regressor(learning_rate=1e6, min_samples_leaf=1), [1, 0, 2], "diverged"),
        (Classifier(monotonic_cst=[1]), [1, 0, 2], "multiclass"),
        (Classifier(), [1, 1, 1], "two classes"),
    ],
)
def test_mistakes_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[1], [2], [3]], y)


@pytest.mark.parametrize("name", ["_left", "_columns", "_rows", "_tree_starts", "_edge_starts", "_edges", "_values"])
def test_a_model_whose_lists_are_wrong_is_a_format_error(tmp_path, name):
    model = Regressor(max_iter=2).fit(*problem(300))
    getattr(model, name)[1] = np.inf if name in ("_edges", "_values") else 10**6
    model.save(tmp_path / "model")
    with pytest.raises(of.FormatError):
        of.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore:Column 'id'")
def test_positions_count_a_column_of_ids_that_is_left_out():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    table = {"a": a, "id": [f"row {number}" for number in range(500)], "b": b, "c": c}
    by_position = Regressor(max_iter=5, interaction_cst=[[0, 2]], monotonic_cst=[0, 0, 0, 1]).fit(table, a * b + c)
    by_name = Regressor(max_iter=5, interaction_cst=[["a", "b"]], monotonic_cst={"c": 1})
    by_name.fit({"a": a, "b": b, "c": c}, a * b + c)
    np.testing.assert_array_equal(by_position.predict(table), by_name.predict(table))
    with pytest.raises(ValueError, match="ids is left out"):
        Regressor(monotonic_cst=[0, 1, 0, 0]).fit(table, a)


def test_several_quantiles_are_scored_by_the_one_nearest_the_median():
    X, y = problem()
    model = Regressor("quantile", quantile=[0.1, 0.6, 0.9], max_iter=3).fit(X, y)
    assert model.score(X, y) == pytest.approx(1 - np.mean((y - model.predict(X)[:, 1]) ** 2) / y.var())
