"""The best split by brute force, and checks of whole trees."""

import itertools

import numpy as np
import pytest


def cost(weights, criterion):
    """Weight times impurity. The last axis has the classes' weights, or the weighted sums of 1, y and y squared."""
    if criterion == "squared_error":
        return weights[..., 2] - weights[..., 1] ** 2 / np.maximum(weights[..., 0], 1e-300)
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
    lanes = slice(1 if model.criterion == "squared_error" else None)
    costs[np.minimum(left[:, lanes].sum(axis=1), right[:, lanes].sum(axis=1)) < least_weight] = np.inf
    if np.isinf(costs).all():
        return None
    first = np.flatnonzero(costs <= costs.min() + 1e-12 * weights.sum())[0]
    return costs.min(), columns[first], sides[first]


def sums_of(model, y, weights):
    """What each of a node's rows adds to the sums that `cost` takes."""
    if model.criterion == "squared_error":
        return weights[:, None] * (y - y[0])[:, None] ** np.arange(3)
    return (y[:, None] == model.classes_) * weights[:, None]


def assert_describes_its_rows(model, tree, node, y, weights):
    assert tree.n_node_samples[node] == len(y)
    assert tree.weighted_n_node_samples[node] == pytest.approx(weights.sum())
    own = sums_of(model, y, weights).sum(axis=0)
    value = np.average(y, weights=weights) if model.criterion == "squared_error" else own / own.sum()
    np.testing.assert_allclose(tree.value[node, 0], value, atol=1e-11)
    assert tree.impurity[node] == pytest.approx(cost(own, model.criterion) / weights.sum(), abs=1e-11)


def assert_every_split_is_best(model, rows, labels, weights=None, *, bins=None):
    """The rows reach their nodes by `decision_path`, so this checks prediction too.

    A forest's tree is given the `bins` of its rows. Those are what a large node sees, and any split may win a tie.
    """
    weights = np.ones(len(rows)) if weights is None else weights
    categorical, tree = list(model.categorical_features or ()), model.tree_
    paths = model.decision_path(rows).toarray().astype(bool) & (weights > 0)[:, None]
    for node, has in enumerate(paths.T):
        assert_describes_its_rows(model, tree, node, labels[has], weights[has])
        stops = len(set(labels[has])) == 1 or has.sum() < model.min_samples_split
        if stops or paths[has].all(axis=0).sum() - 1 == model.max_depth:
            assert tree.children_left[node] == -1
            continue
        seen = (bins if bins is not None and has.sum() > 128 else rows)[has].astype(np.float64)
        least_weight = model.min_weight_fraction_leaf * weights.sum()
        best = best_split(model, seen, sums_of(model, labels[has], weights[has]), least_weight, categorical)
        assert (best is None) == (tree.children_left[node] == -1)
        if best is None:
            continue
        children = [tree.children_left[node], tree.children_right[node]]
        assert tree.impurity[children] @ tree.weighted_n_node_samples[children] == pytest.approx(best[0], abs=1e-8)
        if bins is None:
            assert tree.feature[node] == best[1]
        if bins is None and best[1] not in categorical:
            np.testing.assert_array_equal(paths[has, children[0]], best[2])


class Expectations:
    """A tree of numbers, as `boosting_oracle.shapley_values` takes it."""

    def __init__(self, model, output, share=1):
        self.tree, self.output, self.share = model.tree_, output, share

    def expectation(self, row, known, node=0):
        tree = self.tree
        column, children = tree.feature[node], [tree.children_left[node], tree.children_right[node]]
        if column < 0:
            return self.share * tree.value[node, 0, self.output]
        if column in known:
            goes_left = tree.missing_go_to_left[node] if np.isnan(row[column]) else row[column] <= tree.threshold[node]
            return self.expectation(row, known, children[0 if goes_left else 1])
        values = [self.expectation(row, known, child) for child in children]
        return np.average(values, weights=tree.weighted_n_node_samples[children])


def assert_same_tree(one, other):
    np.testing.assert_equal(dict(one.tree_), dict(other.tree_))


def random_table(seed, count, classes=2, dtype=np.float32):
    """Columns 3 and 4 can be categories. Column 5 copies column 1, and the last is constant. 0 classes give numbers."""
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
    labels = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes)) if classes else signal
    return np.column_stack([rows, rows[:, 1], np.ones(count)]).astype(dtype), labels
