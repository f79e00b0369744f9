"""This module exports single trees and forests."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._errors import InputError
from orefold._onnx.graph import Floats, Graph, Tensor
from orefold._onnx.inputs import Inputs, valid_rows
from orefold._onnx.outputs import Answers
from orefold._onnx.tree_ensemble import Trees, each_leaf, reserve_trees, sum_of_leaves

TreeLists = Sequence[Mapping[str, NDArray[Any]]]  # Each tree has the arrays of orefold/tree.hpp, by name.


def forest_classifier(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    if model.n_outputs_ > 1:
        raise InputError(f"A {type(model).__name__} that has several outputs cannot be exported.")
    lists, matrix, classes = _tree_lists(graph, model), inputs.matrix(graph), len(model.classes_)
    weights, positions = _distinct_leaves(graph, lists, classes)
    shares = weights / np.cumsum(weights, axis=1)[:, -1:]
    leaves = graph.cast(each_leaf(graph, matrix, _trees(lists, positions)), np.int64)
    probabilities = _mean_in_order(graph, leaves, shares, len(lists))
    if len(lists) == 1:  # Two weights may differ where their shares do not.
        codes = graph.op("Gather", weights.argmax(axis=1), graph.columns(leaves, 0))
    else:
        codes = graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    return Answers(finite_rows(graph, matrix), "probabilities", probabilities, classes, codes)


def forest_regressor(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    lists, matrix = _tree_lists(graph, model), inputs.matrix(graph)
    if (outputs := model.n_outputs_) > 1:
        is_leaf = _joined(lists, "columns") < 0
        graph.require_room(8 * outputs * np.count_nonzero(is_leaf))
        leaves = graph.cast(each_leaf(graph, matrix, _trees(lists, np.cumsum(is_leaf) - 1.0)), np.int64)
        means = _mean_in_order(graph, leaves, _joined(lists, "means").reshape(-1, outputs)[is_leaf], len(lists))
        return Answers(finite_rows(graph, matrix), "prediction", means, outputs)
    total = sum_of_leaves(graph, matrix, _trees(lists, _joined(lists, "means")))
    return Answers(finite_rows(graph, matrix), "prediction", graph.op("Div", total, float(len(lists))), None)


def finite_rows(graph: Graph, matrix: Tensor) -> Tensor:
    return valid_rows(graph, matrix, allows_gaps=True, least=-sys.float_info.max, most=sys.float_info.max)


def _tree_lists(graph: Graph, model: Any) -> TreeLists:
    lists: TreeLists = model._tree_lists()
    reserve_trees(graph, sum(len(tree["left"]) for tree in lists))
    return lists


def _joined(lists: TreeLists, name: str) -> NDArray[Any]:
    return np.concatenate([tree[name] for tree in lists])


def _trees(lists: TreeLists, values: Floats) -> Trees:
    names = ("columns", "left", "right", "thresholds", "missing_goes_left", "codes")
    return Trees(
        starts=np.cumsum([0, *(len(tree["left"]) for tree in lists)]),
        code_counts=np.concatenate([np.diff(tree["code_starts"]).astype(np.int32) for tree in lists]),
        values=values,
        **{name: _joined(lists, name) for name in names},
    )


def _distinct_leaves(graph: Graph, lists: TreeLists, classes: int) -> tuple[Floats, Floats]:
    """Returns rows of class weights, and each node's position among them. The pure leaves of a class share a row."""
    graph.require_room(8 * classes * classes)
    rows, positions, count = [np.eye(classes)], [], classes
    for tree in lists:
        weights = tree["weights"].reshape(-1, classes)
        is_mixed = (tree["columns"] < 0) & (np.count_nonzero(weights, axis=1) != 1)
        positions.append(np.where(is_mixed, count - 1.0 + np.cumsum(is_mixed), weights.argmax(axis=1)))
        rows.append(weights[is_mixed])
        count += len(rows[-1])
        graph.require_room(8 * classes * count)
    return np.concatenate(rows), np.concatenate(positions)


def _mean_in_order(graph: Graph, leaves: Tensor, values: Floats, trees: int) -> Tensor:
    """Averages the rows of `values` that the trees pick.

    Votes often tie. Adding them in the engine's order gives its bits, and so its label, on any number of threads.
    """
    table = graph.constant(values)
    total = graph.fold(
        lambda total, leaf: graph.op("Add", total, graph.op("Gather", table, leaf)),
        graph.for_each_row(np.zeros(values.shape[1]), leaves),
        graph.op("Transpose", leaves),
    )
    return graph.op("Div", total, float(trees))
