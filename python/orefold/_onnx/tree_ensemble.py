"""This module writes trees as the operator TreeEnsemble, which compares and adds in float64."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._config import current_settings
from orefold._data.unseen import UNSEEN_CODE
from orefold._onnx.graph import Floats, Graph, Ints, Tensor

_AT_MOST, _MEMBER = 0, 6  # These are the operator's modes of a split.
_LEAST_SPLIT_BYTES = 31  # A split and a leaf take this much of the file, at least.
_SPLIT_MEMORY = 280  # They take about this many bytes of memory while the file is made.
_CODE_OFFSET = 100


@dataclasses.dataclass(frozen=True)
class Trees:
    """These are the nodes of some trees, one tree after another, and each with its root first."""

    starts: NDArray[Any]  # It has each tree's root, and then the number of nodes.
    columns: NDArray[Any]  # It is negative for a leaf.
    left: NDArray[Any]  # `left` and `right` count from the root.
    right: NDArray[Any]
    thresholds: Floats  # A number goes left if it is at most this.
    missing_goes_left: NDArray[Any]
    # Each split of categories has some codes, which go left. `UNSEEN_CODE` stands for a gap too.
    code_counts: NDArray[Any]
    codes: NDArray[Any]
    values: Floats  # Only those of the leaves are used.


def reserve_trees(graph: Graph, nodes: int) -> None:
    graph.reserve(nodes // 2 * _LEAST_SPLIT_BYTES)
    current_settings().require_memory(nodes // 2 * _SPLIT_MEMORY, "the export of these trees")


def sum_of_leaves(graph: Graph, matrix: Tensor, trees: Trees) -> Tensor:
    """Returns the sum of the values of each row's leaves, as one column."""
    return _tree_ensemble(graph, matrix, trees, np.zeros(len(trees.starts) - 1, np.int32))


def each_leaf(graph: Graph, matrix: Tensor, trees: Trees) -> Tensor:
    """Returns the value of each row's leaf, with a column for each tree."""
    return _tree_ensemble(graph, matrix, trees, np.arange(len(trees.starts) - 1, dtype=np.int32))


def _tree_ensemble(graph: Graph, matrix: Tensor, trees: Trees, targets: NDArray[np.int32]) -> Tensor:
    trees = _without_lone_leaves(trees)
    is_leaf, sizes = trees.columns < 0, np.diff(trees.starts)
    numbers = _node_numbers(trees)
    leaf_values = np.empty(np.count_nonzero(is_leaf))
    leaf_values[numbers[is_leaf]] = trees.values[is_leaf]
    roots = np.repeat(trees.starts[:-1], sizes // 2)
    left, right = roots + trees.left[~is_leaf], roots + trees.right[~is_leaf]
    code_counts = trees.code_counts[~is_leaf]
    has_set = code_counts > 0
    sources, chosen = _sources(graph, matrix, trees.columns[~is_leaf], trees.missing_goes_left[~is_leaf], has_set)
    members = np.insert(trees.codes + float(_CODE_OFFSET), np.cumsum(code_counts[has_set]), np.nan)
    graph.reserve(members.nbytes)
    return graph.op(
        "TreeEnsemble",
        sources,
        n_targets=int(targets[-1]) + 1,
        tree_roots=Ints(numbers[trees.starts[:-1]]),
        nodes_featureids=Ints(chosen),
        nodes_modes=np.where(has_set, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=np.where(has_set, 0, trees.thresholds[~is_leaf]),
        nodes_truenodeids=Ints(numbers[left]),
        nodes_trueleafs=Ints(is_leaf[left]),
        nodes_falsenodeids=Ints(numbers[right]),
        nodes_falseleafs=Ints(is_leaf[right]),
        leaf_targetids=Ints(np.repeat(targets, sizes // 2 + 1)),
        leaf_weights=leaf_values,
        **({"membership_values": members} if has_set.any() else {}),
    )


def _node_numbers(trees: Trees) -> NDArray[np.intp]:
    """Numbers the splits, and the leaves apart from them.

    Before 1.24, onnxruntime takes a root for a leaf if its children have the same number. One of those is then the
    tree's first or last leaf, so these two trade numbers.
    """
    is_leaf, roots = trees.columns < 0, trees.starts[:-1]
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    for tree in np.flatnonzero(numbers[roots + trees.left[roots]] == numbers[roots + trees.right[roots]]):
        ends = roots[tree] + np.flatnonzero(is_leaf[roots[tree] : trees.starts[tree + 1]])[[0, -1]]
        numbers[ends] = numbers[ends[::-1]]
    return numbers


def _without_lone_leaves(trees: Trees) -> Trees:
    """Splits each tree that is one leaf into two equal leaves, since onnxruntime may give it another leaf's value."""
    is_lone = np.diff(trees.starts) == 1
    if not is_lone.any():
        return trees
    copies = np.ones(len(trees.columns), np.intp)
    copies[trees.starts[:-1][is_lone]] = 3
    names = ("columns", "left", "right", "thresholds", "missing_goes_left", "code_counts", "values")
    lists = {name: np.repeat(getattr(trees, name), copies) for name in names}
    starts = trees.starts + 2 * np.cumsum([0, *is_lone])
    for name, value in (("columns", 0), ("left", 1), ("right", 2), ("thresholds", 0)):
        lists[name][starts[:-1][is_lone]] = value
    return dataclasses.replace(trees, starts=starts, **lists)


def _sources(
    graph: Graph, matrix: Tensor, columns: NDArray[Any], missing_goes_left: NDArray[Any], has_set: NDArray[np.bool_]
) -> tuple[Tensor, NDArray[Any]]:
    """Returns the values that the splits compare, and the position of each split's among them.

    A column comes once for each way in which splits treat its gaps. Codes are offset, since onnxruntime rewrites sets
    of small ones as chains of splits, which before 1.24 take exponential time to load.
    """
    gaps = np.array([np.nan, -np.inf, UNSEEN_CODE])  # A gap goes right, goes left, or is a code.
    keys = len(gaps) * columns.astype(np.int64) + np.where(has_set, 2, missing_goes_left != 0)
    is_used = np.bincount(keys) > 0
    used, ways = np.divmod(np.flatnonzero(is_used), len(gaps))
    values = graph.columns(matrix, used)
    values = graph.op("Where", graph.op("IsNaN", values), gaps[ways], values)
    if has_set.any():
        values = graph.op("Add", values, np.where(ways == 2, float(_CODE_OFFSET), 0))
    return values, (np.cumsum(is_used) - 1)[keys]
