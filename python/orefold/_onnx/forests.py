"""This module exports single trees and forests."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._onnx.graph import Floats, Graph, Tensor
from orefold._onnx.inputs import Inputs, valid_rows
from orefold._onnx.outputs import Answers, plain_values
from orefold._onnx.tree_ensemble import Trees, each_leaf, reserve_trees, sum_of_leaves

TreeLists = Sequence[Mapping[str, NDArray[Any]]]  # Each tree has the arrays of orefold/tree.hpp, by name.


def forest_classifier(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    """With several outputs, a node has a weight for each class of them all, and so has a row of probabilities."""
    lists, matrix, classes = _tree_lists(graph, model), inputs.matrix(graph), plain_values(model.classes_)
    outputs = classes if isinstance(model.classes_, list) else [classes]
    ends = np.cumsum([len(own) for own in outputs]).tolist()
    weights, positions = _distinct_leaves(graph, lists, ends[-1])
    leaves = graph.cast(each_leaf(graph, matrix, _trees(lists, positions)), np.int64)
    totals = np.cumsum(weights, axis=1)[:, -1:] / len(outputs)
    probabilities = _mean_in_order(graph, leaves, weights / totals, len(lists))
    answers = Answers(finite_rows(graph, matrix), "probabilities", probabilities, ends[-1])
    if len(outputs) > 1:
        codes = [
            graph.op("Add", graph.op("ArgMax", graph.columns(probabilities, np.arange(first, end)), axis=1), first)
            for first, end in itertools.pairwise([0, *ends])
        ]
        labels = list(itertools.chain(*outputs))
        return answers._replace(codes=graph.op("Concat", *codes, axis=1), label_width=len(outputs), labels=labels)
    if len(lists) == 1:  # Two weights may differ where their shares do not.
        return answers._replace(codes=graph.op("Gather", weights.argmax(axis=1), graph.columns(leaves, 0)))
    return answers._replace(codes=graph.op("ArgMax", probabilities, axis=1, keepdims=0))


def forest_regressor(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    lists, matrix = _tree_lists(graph, model), inputs.matrix(graph)
    valid, is_leaf = finite_rows(graph, matrix), _joined(lists, "columns") < 0
    means = _joined(lists, "means").reshape(len(is_leaf), -1)
    if means.shape[1] == 1:
        total = sum_of_leaves(graph, matrix, _trees(lists, means[:, 0]))
        return Answers(valid, "prediction", graph.op("Div", total, float(len(lists))), None)
    leaves = graph.cast(each_leaf(graph, matrix, _trees(lists, np.cumsum(is_leaf, dtype=np.float64) - 1)), np.int64)
    return Answers(valid, "prediction", _mean_in_order(graph, leaves, means[is_leaf], len(lists)), means.shape[1])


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
    """Returns rows of class weights, and each leaf's position among them. The pure leaves of a class share a row."""
    rows, positions, count = [], [], 0
    of_pure_leaves = np.full(classes, -1.0)
    for tree in lists:
        weights, is_leaf = tree["weights"].reshape(-1, classes), tree["columns"] < 0
        is_mixed, heaviest = is_leaf & (np.count_nonzero(weights, axis=1) != 1), weights.argmax(axis=1)
        new = np.unique(heaviest[is_leaf & ~is_mixed & (of_pure_leaves[heaviest] < 0)])
        of_pure_leaves[new] = count + np.arange(len(new))
        positions.append(np.where(is_mixed, count + len(new) - 1 + np.cumsum(is_mixed), of_pure_leaves[heaviest]))
        count += len(new) + int(is_mixed.sum())
        graph.require_room(8 * classes * count)
        rows += [new[:, None] == np.arange(classes), weights[is_mixed]]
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
