"""This module shows a tree in the forms that scikit-learn's tools and shap read."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from orefold import _core
from orefold._data.arrays import on_host
from orefold._errors import InputError

TreeLists = Mapping[str, NDArray[Any]]  # These are the engine's arrays for one tree, by name.

_NO_FEATURE = -2
_POINTS_TOGETHER = 64


class TreeArrays(Bunch):
    """This has the arrays and the methods of scikit-learn's `tree_`, and `left_categories`."""

    def __init__(self, owner: Any, model: _core.TreeModel) -> None:
        columns, codes, starts = model.columns, model.codes, model.code_starts
        categories = [owner.categories_.get(name, []) for name in owner._column_names()] if len(codes) else []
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
            children_left=model.left,
            children_right=model.right,
            feature=np.where(columns < 0, _NO_FEATURE, columns),
            threshold=np.where(columns < 0, _NO_FEATURE, np.where(np.diff(starts) > 0, np.nan, model.thresholds)),
            missing_go_to_left=model.missing_goes_left,
            left_categories={
                node: [categories[columns[node]][code] for code in codes[starts[node] : starts[node + 1]]]
                for node in np.flatnonzero(np.diff(starts)).tolist()
            },
            value=model.means.reshape(value.shape) if len(model.means) else value,
            impurity=model.impurities,
            n_node_samples=model.rows,
            weighted_n_node_samples=weights[:, : class_counts[0]].sum(axis=1),
        )
        if not len(codes):
            self.n_outputs = model.outputs
        self.__dict__["_owner"] = owner  # It is not one of the items.

    def __missing__(self, name: str) -> Any:
        """Stops the tools that would misread this tree. Each of scikit-learn's exporters asks for `n_outputs`."""
        if name == "n_outputs":
            raise InputError(
                "This tree splits on categories, which scikit-learn's exporters cannot show, so its tree_ has no "
                "n_outputs. Use the model's own export_text, export_graphviz and n_outputs_."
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


def shap_tree(lists: TreeLists, values: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Returns one tree of shap's own format, in which the nodes have these values, as [node][output]."""
    if len(lists["codes"]):
        raise InputError(
            "This model splits on categories, which shap's format for trees cannot hold. Its own shap_values gives "
            "the exact values."
        )
    return {
        "children_left": lists["left"],
        "children_right": lists["right"],
        "children_default": np.where(lists["missing_goes_left"], lists["left"], lists["right"]),
        "features": lists["columns"],
        "thresholds": lists["thresholds"].copy(),
        "values": values,
        "node_sample_weight": lists["weights"].reshape(len(values), -1).sum(axis=1),
    }
