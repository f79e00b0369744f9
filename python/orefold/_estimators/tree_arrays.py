"""This module shows a tree in the forms that scikit-learn's tools and shap read."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from orefold import _core
from orefold._data.arrays import on_host
from orefold._errors import InputError

TreeLists = Mapping[str, NDArray[Any]]  # These are the engine's arrays for one tree, by name.

_NO_FEATURE = -2
_SPLIT_LISTS = ("left", "right", "thresholds", "missing_goes_left", "columns", "codes", "code_starts")
_POINTS_TOGETHER = 64


class Splits(NamedTuple):
    """These are a tree's splits. One on booleans is also given as a threshold, with False on its left."""

    left: NDArray[Any]
    right: NDArray[Any]
    thresholds: NDArray[Any]  # A split on any other categories has NaN.
    missing_goes_left: NDArray[Any]
    left_categories: dict[int, list[Any]]
    categorical_column: str | None  # This is the first column with such a split.

    @classmethod
    def of(cls, owner: Any, lists: TreeLists) -> Self:
        left, right, thresholds, missing_goes_left, columns, codes, starts = (
            lists[name].copy() for name in _SPLIT_LISTS
        )
        names = owner._column_names() if len(codes) else []
        left_categories, categorical_column = {}, None
        for node in np.flatnonzero(np.diff(starts)).tolist():
            values = owner.categories_[name := names[columns[node]]]
            own = [values[code] for code in codes[starts[node] : starts[node + 1]]]
            if not isinstance(values[0], bool | np.bool_):
                thresholds[node], categorical_column = np.nan, categorical_column or name
            elif len(own) == len(values):
                thresholds[node] = np.inf
            else:
                if own[0]:
                    left[node], right[node], missing_goes_left[node] = (
                        right[node],
                        left[node],
                        not missing_goes_left[node],
                    )
                thresholds[node], own = 0.5, [False]
            left_categories[node] = own
        return cls(left, right, thresholds, missing_goes_left, left_categories, categorical_column)


class TreeArrays(Bunch):
    """This has the arrays and the methods of scikit-learn's `tree_`, and `left_categories`."""

    def __init__(self, owner: Any, model: _core.TreeModel) -> None:
        columns = model.columns
        splits = Splits.of(owner, {name: getattr(model, name) for name in _SPLIT_LISTS})
        weights = model.weights.reshape(-1, model.classes)
        class_counts = np.ones(model.outputs, np.intp) if len(model.means) else np.array(owner._class_counts(), np.intp)
        shares = [part / part.sum(axis=1, keepdims=True) for part in _by_output(weights, model, class_counts)]
        value = np.zeros((len(columns), model.outputs, class_counts.max()))
        for output, own in enumerate(shares):
            value[:, output, : own.shape[1]] = own
        super().__init__(
            node_count=len(columns),
            capacity=len(columns),
            n_leaves=len(columns) // 2 + 1,
            max_depth=int(model.depths().max()),
            n_features=owner.n_features_in_,
            n_classes=class_counts,
            max_n_classes=int(class_counts.max()),
            children_left=splits.left,
            children_right=splits.right,
            feature=np.where(columns < 0, _NO_FEATURE, columns),
            threshold=np.where(columns < 0, _NO_FEATURE, splits.thresholds),
            missing_go_to_left=splits.missing_goes_left,
            left_categories=splits.left_categories,
            value=model.means.reshape(value.shape) if len(model.means) else value,
            impurity=model.impurities,
            n_node_samples=model.rows,
            weighted_n_node_samples=weights[:, : class_counts[0]].sum(axis=1),
        )
        if not splits.categorical_column:
            self.n_outputs = model.outputs
        self.__dict__.update(_owner=owner, _categorical_column=splits.categorical_column)  # These are not items.

    def __missing__(self, name: str) -> Any:
        """Stops the tools that would misread this tree. Each of scikit-learn's exporters asks for `n_outputs`."""
        if name == "n_outputs":
            raise InputError(
                f"This tree splits on categories of {self._categorical_column!r}, which scikit-learn's exporters "
                "cannot show, so its tree_ has no n_outputs. Use the model's own export_text and export_graphviz."
            )
        if name == "children_default":
            raise InputError("shap would round the rows to float32. Use shap.TreeExplainer(model.to_shap()).")
        raise KeyError(name)

    def apply(self, X: Any) -> Any:
        """Return the number of each row's leaf."""
        return self._owner.apply(X)

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix with a 1 for each row and each node that it passes."""
        return self._owner.decision_path(X)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the `value` of each row's leaf, without the axis of the outputs if there is only one."""
        values: NDArray[np.float64] = self.value[on_host(self.apply(X))]
        return values[:, 0] if values.shape[1] == 1 else values

    def compute_node_depths(self) -> NDArray[np.int64]:
        """Return each node's depth, which is 1 for the root."""
        depths: NDArray[np.int64] = self._owner._model().depths().astype(np.int64) + 1
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> NDArray[np.float64]:
        """Return each column's share of the fall in impurity, or without `normalize` that fall itself."""
        costs = self.impurity * self.weighted_n_node_samples / self.weighted_n_node_samples[0]
        fall = 1 if normalize else costs[0] - costs[self.children_left < 0].sum()
        importances: NDArray[np.float64] = self._owner.feature_importances_ * fall
        return importances


def _by_output(weights: NDArray[np.float64], model: _core.TreeModel, counts: NDArray[np.intp]) -> list[Any]:
    return [] if len(model.means) else np.split(weights, np.cumsum(counts)[:-1], axis=1)


@functools.cache
def register_with_scikit_learn(kind: type, is_classifier: bool) -> None:
    """Makes `kind` a virtual subclass of scikit-learn's tree, as `plot_tree` and `export_text` demand."""
    from sklearn import tree

    (tree.DecisionTreeClassifier if is_classifier else tree.DecisionTreeRegressor).register(kind)


def partial_dependence(tree: TreeArrays, grid: NDArray[np.float64], columns: Sequence[int]) -> NDArray[np.float64]:
    """Returns a regression tree's mean prediction at each point of a grid over some columns, as [output][point].

    At a split on any other column, a point goes both ways in proportion to the training weights (Friedman, 2001).
    """
    axes = np.select([tree.feature == column for column in columns], list(range(len(columns))), -1)
    weights, found = tree.weighted_n_node_samples, np.zeros((len(grid), tree.value.shape[1]))
    for first in range(0, len(grid), _POINTS_TOGETHER):
        points = np.arange(first, min(first + _POINTS_TOGETHER, len(grid)))
        nodes, shares = np.zeros_like(points), np.ones(len(points))
        while len(nodes):
            ends = tree.children_left[nodes] < 0
            np.add.at(found, points[ends], shares[ends, None] * tree.value[nodes[ends], :, 0])
            points, nodes, shares = points[~ends], nodes[~ends], shares[~ends]
            left, values = tree.children_left[nodes], grid[points, axes[nodes]]
            goes_left = np.where(np.isnan(values), tree.missing_go_to_left[nodes], values <= tree.threshold[nodes])
            left_shares = np.where(axes[nodes] < 0, weights[left] / weights[nodes], goes_left)
            shares = np.concatenate([shares * left_shares, shares * (1 - left_shares)])
            nodes = np.concatenate([left, tree.children_right[nodes]])[shares > 0]
            points, shares = np.tile(points, 2)[shares > 0], shares[shares > 0]
    return found.T


def shap_tree(owner: Any, lists: TreeLists, values: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Returns one tree of shap's own format, in which the nodes have these values, as [node][output]."""
    splits = Splits.of(owner, lists)
    if splits.categorical_column:
        raise InputError(
            f"This model splits on categories of {splits.categorical_column!r}, which shap's format for trees cannot "
            "hold. Its own shap_values gives the exact values."
        )
    return {
        "children_left": splits.left,
        "children_right": splits.right,
        "children_default": np.where(splits.missing_goes_left, splits.left, splits.right),
        "features": lists["columns"],
        "thresholds": splits.thresholds,
        "values": values,
        "node_sample_weight": lists["weights"].reshape(len(values), -1).sum(axis=1),
    }
