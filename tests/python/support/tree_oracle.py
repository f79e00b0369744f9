"""The best split by brute force, and checks of whole trees."""

import itertools

import numpy as np
import pytest


def cost(weights, criterion):
    """Weight times impurity, for class weights along the last axis."""
    total = weights.sum(axis=-1, keepdims=True)
    shares = np.divide(weights, total, out=np.zeros(weights.shape), where=total > 0)
    if criterion == "gini":
        return (weights * (1 - shares)).sum(axis=-1)
    return -(weights * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)


def left_sides(values, is_categorical):
    """Which rows go left in each possible split, in the order in which ties are settled."""
    missing = np.isnan(values)
    distinct = np.unique(values[~missing])
    if is_categorical:
        sizes = range(1, len(distinct) + 1)
        return [np.isin(values, chosen) for size in sizes for chosen in itertools.combinations(distinct, size)]
    return [side for value in distinct for side in (values <= value, (values <= value) | missing)]


def best_split(model, rows, weights, least_weight, categorical):
    """The lowest cost, and the first column and left side that have it. `weights` is [row][class]."""
    columns, sides = [], []
    for column in range(rows.shape[1]):
        found = left_sides(rows[:, column], column in categorical)
        columns, sides = columns + [column] * len(found), sides + found
    sides = np.array(sides, bool).reshape(-1, len(rows))
    left, right = sides @ weights, ~sides @ weights
    costs = cost(left, model.criterion) + cost(right, model.criterion)
    costs[np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) < model.min_samples_leaf] = np.inf
    costs[np.minimum(left.sum(axis=1), right.sum(axis=1)) < least_weight] = np.inf
    if np.isinf(costs).all():
        return None
    first = np.flatnonzero(costs <= costs.min() + 1e-12 * weights.sum())[0]
    return costs.min(), columns[first], sides[first]


def assert_every_split_is_best(model, rows, labels, weights=None):
    """The rows reach their nodes by `decision_path`, so this checks prediction too."""
    weights = np.ones(len(rows)) if weights is None else weights
    by_class = (labels[:, None] == model.classes_) * weights[:, None]
    categorical, tree = list(model.categorical_features or ()), model.tree_
    paths = model.decision_path(rows).toarray().astype(bool) & (weights > 0)[:, None]
    for node, has in enumerate(paths.T):
        own = by_class[has].sum(axis=0)
        assert tree.n_node_samples[node] == has.sum()
        np.testing.assert_allclose(tree.value[node, 0] * tree.weighted_n_node_samples[node], own)
        assert tree.impurity[node] == pytest.approx(cost(own, model.criterion) / own.sum(), abs=1e-11)
        stops = np.count_nonzero(own) == 1 or has.sum() < model.min_samples_split
        if stops or paths[has].all(axis=0).sum() - 1 == model.max_depth:
            assert tree.children_left[node] == -1
            continue
        least_weight = model.min_weight_fraction_leaf * weights.sum()
        best = best_split(model, rows[has].astype(np.float64), by_class[has], least_weight, categorical)
        assert (best is None) == (tree.children_left[node] == -1)
        if best is None:
            continue
        children = [tree.children_left[node], tree.children_right[node]]
        assert tree.impurity[children] @ tree.weighted_n_node_samples[children] == pytest.approx(best[0], abs=1e-8)
        assert tree.feature[node] == best[1]
        if best[1] not in categorical:
            np.testing.assert_array_equal(paths[has, children[0]], best[2])


def assert_same_tree(one, other):
    np.testing.assert_equal(dict(one.tree_), dict(other.tree_))


def random_table(seed, count, classes=2, dtype=np.float32):
    """Columns 3 and 4 can be categories. Column 5 copies column 1, and the last is constant."""
    random = np.random.default_rng(seed)
    rows = np.stack(
        [
            random.normal(size=count),
            random.integers(-3, 9, count),
            random.lognormal(0, 8, count),
            random.integers(0, 6, count),
            random.integers(0, 2, count),
        ],
        axis=1,
    )
    signal = rows[:, 0] + np.sin(rows[:, 1]) + (rows[:, 3] % 3) * rows[:, 4] + random.normal(size=count)
    rows[random.random(rows.shape) < [0.1, 0, 0.3, 0.1, 0]] = np.nan
    labels = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
    return np.column_stack([rows, rows[:, 1], np.ones(count)]).astype(dtype), labels
