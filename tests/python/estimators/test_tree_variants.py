"""Trees with several outputs, other criteria, random splits or monotonic constraints, against brute force."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
import sklearn.metrics
import sklearn.utils

import orefold as of
from tree_oracle import assert_same_tree, left_sides, random_table


def median_of(y, weights):
    order = np.argsort(y)
    below = np.cumsum(weights[order])
    return np.mean([y[order][np.searchsorted(below, below[-1] / 2, side)] for side in ("left", "right")])


def value_and_cost(criterion, y, weights):
    """Returns what one output predicts, and its weight times its impurity."""
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y, weights, 2) / weights.sum()
        impurity = 1 - shares @ shares if criterion == "gini" else scipy.special.entr(shares).sum() / np.log(2)
        return shares[1], weights.sum() * impurity
    if criterion == "absolute_error":
        return (median := median_of(y, weights)), weights @ np.abs(y - median)
    mean = np.average(y, weights=weights)
    if criterion == "poisson":
        return mean, weights @ scipy.special.xlogy(y, y / mean) if mean else np.inf
    return mean, weights @ (y - mean) ** 2


def cost_of(criterion, y, weights):
    return np.mean([value_and_cost(criterion, column, weights)[1] for column in y.T])


def problem(criterion, outputs, seed=0, count=90):
    rows, _ = random_table(seed, count, 0, np.float64)
    random = np.random.default_rng(seed)
    rows[random.random(rows.shape) < 0.3] = 0
    y = np.nan_to_num(np.tanh(rows)) @ random.normal(size=(rows.shape[1], outputs)) + random.normal(
        size=(count, outputs)
    )
    if criterion in ("gini", "entropy"):
        y = np.digitize(y, [-1, 0, 1]) % (2 + np.arange(outputs))
    elif criterion == "poisson":
        y = random.poisson(np.exp(y.clip(max=2)))
    else:
        y = (y * 10.0 ** np.arange(outputs)).round(1)
    return rows, y, random.integers(1, 4, count).astype(float)


def tree_of(criterion, **options):
    kind = of.DecisionTreeClassifier if criterion in ("gini", "entropy") else of.DecisionTreeRegressor
    return kind(criterion=criterion, **options)


def assert_best_splits(model, rows, y, weights):
    tree, criterion, signs = model.tree_, model.criterion, model.monotonic_cst or [0] * rows.shape[1]
    paths, bounds = model.decision_path(rows).toarray().astype(bool), {0: (-np.inf, np.inf)}
    values = tree.value[:, :, min(1, tree.value.shape[2] - 1)]

    def split_cost(has, left, sign, low, high):
        sides = [(y[has][side], weights[has][side]) for side in (left, ~left)]
        if min(len(own) for own, _ in sides) < model.min_samples_leaf:
            return np.inf
        one, other = [value_and_cost(criterion, own[:, 0], weight)[0] for own, weight in sides][:: sign or 1]
        is_allowed = not sign or low + 1e-7 <= one <= other - 1e-9 <= high - 1e-7
        return sum(cost_of(criterion, *side) for side in sides) if is_allowed else np.inf

    for node, has in enumerate(paths.T):
        low, high = bounds[node]
        own = [value_and_cost(criterion, column, weights[has])[0] for column in y[has].T]
        np.testing.assert_allclose(values[node], np.clip(own, low, high), atol=1e-7)
        assert tree.weighted_n_node_samples[node] == pytest.approx(weights[has].sum())
        assert tree.impurity[node] * weights[has].sum() == pytest.approx(cost_of(criterion, y[has], weights[has]))
        best = min(
            (
                split_cost(has, left, signs[column], low, high)
                for column in range(rows.shape[1])
                for left in left_sides(rows[has, column], column in (model.categorical_features or ()))
            ),
            default=np.inf,
        )
        children = [tree.children_left[node], tree.children_right[node]]
        if children[0] < 0:
            assert best == np.inf or (y[has] == y[has][0]).all()
            continue
        assert sum(cost_of(criterion, y[side], weights[side]) for side in paths.T[children]) <= best + 1e-8
        sign, middle = signs[tree.feature[node]], values[children, 0].mean()
        limits = [(low, middle), (middle, high)][::sign] if sign else [(low, high)] * 2
        bounds |= zip(children, limits, strict=True)


@pytest.mark.parametrize(
    ("criterion", "outputs", "options"),
    [
        ("squared_error", 3, {"categorical_features": [3, 4]}),
        ("absolute_error", 1, {}),
        ("absolute_error", 2, {"min_samples_leaf": 4}),
        ("poisson", 1, {"categorical_features": [4]}),
        ("poisson", 2, {}),
        ("gini", 3, {"categorical_features": [3, 4]}),
        ("entropy", 2, {"min_samples_leaf": 2}),
        *((name, 1, {"monotonic_cst": [1, -1, 0, 0, 1, 0, 0]}) for name in ("squared_error", "absolute_error", "gini")),
    ],
)
def test_every_split_is_the_best_that_is_allowed(device, criterion, outputs, options):
    rows, y, weights = problem(criterion, outputs)
    model = tree_of(criterion, device=device, **options).fit(rows, y if outputs > 1 else y[:, 0], weights)
    assert model.n_outputs_ == outputs
    assert model.get_n_leaves() > 8
    assert_best_splits(model, rows, y, weights)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "entropy"])
def test_threads_the_order_of_rows_and_sparse_form_change_nothing(device, criterion):
    rows, y, weights = problem(criterion, 2, count=6000)
    rows, order = np.nan_to_num(rows), np.random.default_rng(0).permutation(len(rows))
    with of.config(threads=1):
        expected = tree_of(criterion, max_depth=6, device="cpu").fit(rows, y, weights)
    with of.config(threads=4):
        model = tree_of(criterion, max_depth=6, device=device)
        assert_same_tree(model.fit(scipy.sparse.csr_array(rows[order]), y[order], weights[order]), expected)


@pytest.mark.parametrize("kind", [of.RandomForestRegressor, of.RandomForestClassifier])
def test_a_forest_of_one_output_twice_splits_as_that_of_it_once(device, kind):
    rows, y = random_table(0, 500, 3 if kind is of.RandomForestClassifier else 0)
    options = {"max_bins": 16, "min_samples_leaf": 5, "random_state": 0, "device": device}
    once, twice = kind(3, **options).fit(rows, y), kind(3, **options).fit(rows, np.c_[y, y])
    np.testing.assert_array_equal(twice.apply(rows), once.apply(rows))
    np.testing.assert_allclose(twice.predict(rows), np.c_[once.predict(rows), once.predict(rows)], atol=1e-10)
    np.testing.assert_allclose(twice.feature_importances_, once.feature_importances_)


def test_a_forest_of_several_targets_scores_explains_and_saves_them(device, tmp_path):
    rows, y, _ = problem("squared_error", 3, count=200)
    model = of.RandomForestRegressor(30, oob_score=True, random_state=0, device=device).fit(rows, y)
    each = np.array([tree.predict(rows) for tree in model])
    is_out = np.array([~np.isin(np.arange(len(y)), drawn) for drawn in model.estimators_samples_])[:, :, None]
    np.testing.assert_allclose(model.predict(rows), each.mean(axis=0))
    np.testing.assert_allclose(model.oob_prediction_, each.mean(axis=0, where=is_out))
    assert model.oob_score_ == pytest.approx(sklearn.metrics.r2_score(y, model.oob_prediction_))
    assert model.score(rows, y) == pytest.approx(sklearn.metrics.r2_score(y, model.predict(rows)))
    np.testing.assert_allclose(model.shap_values(rows[:5]).sum(axis=1), model.predict(rows[:5]))
    model.save(tmp_path / "model.ofm")
    np.testing.assert_array_equal(of.load(tmp_path / "model.ofm").predict(rows), model.predict(rows))


def test_several_outputs_of_classes_keep_their_types_weights_and_scores(device, tmp_path):
    rows, codes, _ = problem("gini", 2, count=200)
    y = pd.DataFrame({"size": np.array(["big", "small"])[codes[:, 0]], "floor": codes[:, 1] * 10})
    options = {"oob_score": True, "max_depth": 4, "random_state": 0, "device": device}
    model = of.RandomForestClassifier(150, class_weight=[{"big": 2}, {10: 3}], **options).fit(rows, y)
    weights = np.where(y["size"] == "big", 2, 1) * np.where(y["floor"] == 10, 3, 1)
    weighted = of.RandomForestClassifier(150, **options).fit(rows, y, weights)
    np.testing.assert_equal(model.predict_proba(rows), weighted.predict_proba(rows))
    assert [own.tolist() for own in model.classes_] == [["big", "small"], [0, 10, 20]]
    np.testing.assert_allclose([own.sum(axis=1) for own in model.predict_proba(rows)], 1)
    assert model.score(rows, y) == (model.predict(rows) == y.to_numpy()).all(axis=1).mean()
    assert model.oob_score_ == (model.oob_decision_function_.argmax(axis=1) == codes).all(axis=1).mean()
    model.save(tmp_path / "model.ofm")
    np.testing.assert_array_equal(of.load(tmp_path / "model.ofm").predict(rows), model.predict(rows))


def test_a_tree_of_several_outputs_prints_them_all():
    model = of.DecisionTreeRegressor().fit({"x": [0, 1]}, [[1, 20], [3, 40]])
    assert model.export_text() == "x <= 0.5: [1, 20] (1 row)\nx > 0.5: [3, 40] (1 row)"


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "gini"])
def test_a_constrained_forest_is_monotonic_to_the_last_bit(device, criterion):
    rows, y, weights = problem(criterion, 1, count=500)
    kind = of.RandomForestClassifier if criterion == "gini" else of.RandomForestRegressor
    model = kind(5, criterion=criterion, monotonic_cst={0: 1, 1: -1}, random_state=0, device=device)
    model.fit(rows, y[:, 0], weights / 7)
    for column, sign in model.monotonic_cst.items():
        moved = np.repeat(rows[None, :100], 60, axis=0)
        moved[:, :, column] = np.linspace(-4, 9, 60)[:, None]
        flat = moved.reshape(-1, rows.shape[1])
        values = model.predict_proba(flat)[:, 1] if criterion == "gini" else model.predict(flat)
        steps = sign * np.diff(values.reshape(60, -1), axis=0)
        assert steps.min() == 0 < steps.max()


def test_random_thresholds_are_uniform_and_still_fit_every_row(device):
    rows, y = random_table(0, 200, 3)
    rows[:, -1] = np.arange(200)  # No two rows are then the same.
    options = {"splitter": "random", "device": device}
    model = of.DecisionTreeClassifier(categorical_features=[3, 4], random_state=0, **options).fit(rows, y)
    np.testing.assert_array_equal(model.predict(rows), y)
    stumps = (of.DecisionTreeRegressor(max_depth=1, random_state=seed, **options) for seed in range(200))
    thresholds = [stump.fit([[-1], [0], [0], [3]], [0, 1, 2, 3]).tree_.threshold[0] for stump in stumps]
    assert scipy.stats.kstest(thresholds, scipy.stats.uniform(-1, 4).cdf).pvalue > 0.01


@pytest.mark.parametrize("outputs", [1, 2])
def test_each_tree_balances_the_classes_that_it_drew(device, outputs):
    rows, y = random_table(0, 300, 2)
    y[:15] = 2
    y = np.c_[y, rows[:, 1] > 6][:, :outputs]
    model = of.RandomForestClassifier(3, class_weight="balanced_subsample", random_state=0, device=device)
    for tree, drawn in zip(model.fit(rows, y.squeeze()), model.estimators_samples_, strict=True):
        weights = sklearn.utils.compute_sample_weight("balanced", y[drawn])
        weights /= weights.max() if outputs > 1 else 1
        leaves = tree.apply(rows[drawn])
        np.testing.assert_allclose(tree.tree_.weighted_n_node_samples[leaves], np.bincount(leaves, weights)[leaves])


def test_many_categories_that_matter_split_several_outputs():
    random = np.random.default_rng(0)
    shop = random.integers(30, size=600)
    y = random.normal(size=(30, 8))[shop] + random.normal(size=(600, 8))
    rows = np.c_[random.integers(60, size=600), shop]
    assert of.DecisionTreeRegressor(max_depth=1, categorical_features=[0, 1]).fit(rows, y).tree_.feature[0] == 1
    assert of.DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(rows[:, :1], y).get_n_leaves() == 1


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (of.DecisionTreeRegressor(criterion="poisson"), [1, -1, 2], "non-negative y"),
        (of.RandomForestRegressor(criterion="poisson"), [0, 0, 0], r"sum\(y\) > 0"),
        (of.DecisionTreeRegressor(criterion="absolute_error", categorical_features=[0]), [1, 2, 3], "categorical"),
        (of.DecisionTreeRegressor(monotonic_cst=[1], categorical_features=[0]), [1, 2, 3], "Categorical features"),
        (of.DecisionTreeRegressor(monotonic_cst=[1]), np.eye(3), "several outputs"),
        (of.DecisionTreeClassifier(monotonic_cst=[1]), [0, 1, 2], "two classes, not 3"),
        (of.DecisionTreeClassifier(class_weight={0: 2}), np.eye(3), "a list of 3 dicts"),
    ],
)
def test_what_has_no_meaning_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1], [2]], y)


def test_rows_that_do_not_fit_are_refused_with_the_memory_that_they_need():
    rows, y, _ = problem("squared_error", 2, count=40_000)
    with of.config(memory_limit="8MB"), pytest.raises(MemoryError, match=r"memory_limit of about \d+ MiB"):
        of.DecisionTreeRegressor(device="cpu").fit(rows, y)
