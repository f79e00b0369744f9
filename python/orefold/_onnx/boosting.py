"""This module exports gradient-boosted trees."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._data.unseen import UNSEEN_CODE
from orefold._errors import InputError
from orefold._onnx.forests import finite_rows
from orefold._onnx.graph import Graph, Tensor
from orefold._onnx.inputs import Inputs
from orefold._onnx.outputs import Answers, class_answers
from orefold._onnx.tree_ensemble import Trees, reserve_trees, sum_of_leaves

_MOST_POWER = 300.0  # The engine holds the exponent of a Poisson or gamma prediction within this of zero.


def boosted_classifier(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    return class_answers(graph, *_margins(graph, model, inputs), len(model.classes_))


def boosted_regressor(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    valid, values, width = _margins(graph, model, inputs)
    if model._loss in ("poisson", "gamma"):
        values = graph.op("Exp", graph.op("Clip", values, -_MOST_POWER, _MOST_POWER))
    elif model._loss == "quantile":
        values = graph.sorted_rows(values, width)
    elif model._loss not in ("squared_error", "absolute_error"):
        raise InputError(f"A {type(model).__name__} with loss={model._loss!r} cannot be exported.")
    return Answers(valid, "prediction", values, None if width == 1 else width)


def _margins(graph: Graph, model: Any, inputs: Inputs) -> tuple[Tensor, Tensor, int]:
    """Gives each output an operator of its own, so that outputs with equal trees tie, however threads share those."""
    ensemble = model._model()
    ensemble.check()
    reserve_trees(graph, len(ensemble.columns))
    bins = np.split(ensemble.category_bins, np.cumsum(inputs.counts)[:-1])
    matrix, baseline = inputs.matrix(graph, dict(enumerate(bins))), ensemble.baseline
    sums = [sum_of_leaves(graph, matrix, _trees_of(model, output, inputs.counts)) for output in range(len(baseline))]
    return finite_rows(graph, matrix), graph.op("Add", graph.op("Concat", *sums, axis=1), baseline), len(baseline)


def _trees_of(model: Any, output: int, category_counts: NDArray[np.int32]) -> Trees:
    """Returns one output's trees. The codes of categories are their bins, of which a column has few."""
    own = slice(output, None, len(model._baseline))
    roots, sizes = model._tree_starts[:-1][own], np.diff(model._tree_starts)[own]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    nodes = np.repeat(roots - starts[:-1], sizes) + np.arange(starts[-1])
    columns, left = model._columns[nodes], model._left[nodes]
    words = model._left_bins.reshape(len(model._columns), -1)[nodes].astype("<u8")
    goes_left = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(bool)
    edge_counts = np.diff(model._edge_starts)[columns]
    missing_bins = edge_counts + 1

    # The bins of numbers that go left are the first few. If that is all of them, every finite number goes left.
    leading = np.where(goes_left.all(axis=1), goes_left.shape[1], goes_left.argmin(axis=1))
    edges = np.append(model._edges, [sys.float_info.max, -np.inf])
    places = np.select([leading == 0, leading > edge_counts], [-1, -2], model._edge_starts[columns] + leading - 1)

    with_sets = np.flatnonzero((columns >= 0) & (category_counts[columns] > 0))
    owners, members = np.nonzero(goes_left[with_sets])
    owners = with_sets[owners]
    return Trees(
        starts=starts,
        columns=columns,
        left=left,
        right=left + 1,
        thresholds=edges[places],
        missing_goes_left=goes_left[np.arange(len(nodes)), missing_bins],
        code_counts=np.bincount(owners, minlength=len(nodes)),
        codes=np.where(members == missing_bins[owners], UNSEEN_CODE, members),
        values=model._values[nodes],
    )
