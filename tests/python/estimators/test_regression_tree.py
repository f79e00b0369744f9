"""Regression trees, and the random columns and SHAP values of single trees."""

import numpy as np
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import orefold as of
from boosting_oracle import shapley_values
from tree_oracle import Expectations, assert_every_split_is_best, assert_same_tree, random_table

MIXED = {"categorical_features": [3, 4]}


def tree(most_gathered_rows=None, classes=0, **options):
    model = (of.DecisionTreeClassifier if classes else of.DecisionTreeRegressor)(**options)
    if most_gathered_rows is not None:
        model._most_gathered_rows = most_gathered_rows
    return model


@pytest.fixture(params=[None, 0], ids=["in memory", "by passes"])
def way(request):
    return request.param


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "limits",
    [{}, {"min_samples_leaf": 7, "max_depth": 5}, {"min_weight_fraction_leaf": 0.031, "min_samples_split": 40}],
)
def test_every_split_is_the_best(device, way, is_weighted, limits):
    rows, y = random_table(len(limits), 250, 0, np.float64 if is_weighted else np.float32)
    weights = np.random.default_rng(0).exponential(size=250) * (np.arange(250) % 9 > 0) if is_weighted else None
    assert_every_split_is_best(tree(way, device=device, **MIXED, **limits).fit(rows, y, weights), rows, y, weights)


@pytest.mark.parametrize(
    "options", [{"max_depth": 6}, {"max_leaf_nodes": 40}, {"ccp_alpha": 0.003}, {"min_impurity_decrease": 0.003}]
)
def test_it_is_scikit_learns_tree(device, options):
    rows, y = random_table(3, 20_000, 0)
    rows, options = np.nan_to_num(rows[:, [0, 1, 3, 4]]).round(3), {"min_samples_leaf": 20, **options}
    ours, theirs = (
        tree(device=device, **options).fit(rows, y),
        sklearn.tree.DecisionTreeRegressor(**options).fit(rows, y),
    )
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 10
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-10)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)


def test_the_pruning_path_is_scikit_learns():
    rows, y = random_table(4, 400, 0)
    ours, theirs = (
        library.DecisionTreeRegressor(max_depth=4).cost_complexity_pruning_path(np.nan_to_num(rows[:, :2]), y)
        for library in (of, sklearn.tree)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-10)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, atol=1e-10)


@settings(max_examples=25)
@given(
    y=arrays.arrays(
        float,
        st.sampled_from([1, 2, 9, 40]),
        elements=st.floats(-1e100, 1e100).filter(lambda one: one == 0 or abs(one) > 1e-250),
    )
)
def test_a_whole_tree_gives_back_any_targets_exactly(device, way, y):
    rows = np.arange(len(y))[:, None]
    np.testing.assert_array_equal(tree(way, device=device).fit(rows, y).predict(rows), y)


@pytest.mark.parametrize("change", [lambda y: y + 1e9, lambda y: y * 1e-60, lambda y: np.append(y[:-1], 1e30)])
def test_offsets_scales_and_outliers_cost_no_precision(device, way, change):
    draw = np.random.default_rng(0)
    rows = draw.random((500, 2))
    rows[-1] = 2
    y = change(np.where(rows[:, 1] > 0.3, 1.0, 0) + np.where(rows[:, 0] > 0.5, 0.25, 0))
    np.testing.assert_array_equal(tree(way, max_depth=3, device=device).fit(rows, y).predict(rows), y)


@pytest.mark.parametrize(
    ("classes", "options"), [(0, {}), (0, {"max_bins": 40}), (0, {"max_features": 2}), (3, {"max_features": 1})]
)
def test_threads_passes_and_devices_grow_one_tree(device, classes, options):
    rows, y = random_table(1, 30_000, classes)
    options = {"min_samples_split": 60, "max_depth": 12, "random_state": 3, **MIXED, **options}
    with of.config(threads=1):
        expected = tree(None, classes, device="cpu", **options).fit(rows, y)
    for most_gathered_rows in (None, 3000):
        with of.config(threads=7):
            assert_same_tree(tree(most_gathered_rows, classes, device=device, **options).fit(rows, y), expected)


@pytest.mark.parametrize("tail", ["normal", "lognormal"])
def test_many_categories_count_only_if_they_matter(tail):
    draw = np.random.default_rng(0)
    noise, shop, x = draw.integers(0, 400, 6000), draw.integers(0, 60, 6000), draw.normal(size=6000)
    y = 0.3 * x + getattr(draw, tail)(size=6000)
    table = {"noise": noise.astype(str), "shop": shop.astype(str), "x": x}
    assert tree(max_depth=1).fit(table, y).tree_.feature[0] == 2
    assert tree(max_depth=1).fit(table, y + shop % 2).tree_.feature[0] == 1


def test_each_node_draws_its_columns_evenly_and_again_if_they_have_no_split(device, way):
    draw = np.random.default_rng(0)
    rows, y = np.column_stack([draw.random((600, 4)), np.ones((600, 12))]), draw.random(600)
    one, same, other = (tree(way, max_features=1, random_state=seed, device=device).fit(rows, y) for seed in (0, 0, 1))
    np.testing.assert_array_equal(one.predict(rows), y)
    assert np.bincount(one.tree_.feature + 2)[2:].min() > 110
    assert_same_tree(one, same)
    assert not np.array_equal(one.tree_.feature, other.tree_.feature)


@pytest.mark.parametrize(("given", "expected"), [("sqrt", 5), ("log2", 4), (0.5, 14), (0.001, 1), (3, 3), (99, 28)])
def test_max_features(given, expected):
    assert tree(max_features=given).fit(np.eye(28), np.arange(28.0)).max_features_ == expected


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_shap_values_are_those_of_the_definition(device, classes):
    rows, y = random_table(2, 400, classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, 400)
    model = tree(None, classes, max_depth=5, device=device).fit(rows[:, :5], y, weights)
    found = model.shap_values(rows[:4, :5]).reshape(4, 6, -1)
    for at, output in enumerate({0: [0], 2: [1], 3: [0, 1, 2]}[classes]):
        expected = [shapley_values([Expectations(model, output)], 0, row) for row in rows[:4, :5]]
        np.testing.assert_allclose(found[:, :, at], expected, atol=1e-12)


@pytest.mark.parametrize(("name", "value"), [("criterion", "gini"), ("splitter", "worst"), ("monotonic_cst", "up")])
def test_what_it_cannot_do_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter"):
        tree(**{name: value}).fit([[0], [1]], [0, 1])
