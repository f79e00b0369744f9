"""This module exports k-means."""

from typing import Any

import numpy as np

from orefold import _core
from orefold._errors import InputError
from orefold._onnx.features import Features
from orefold._onnx.graph import Floats, Graph, Tensor
from orefold._onnx.inputs import Inputs
from orefold._onnx.outputs import Answers

_LANES = 4


def kmeans(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    fitted, features = model._model(), Features(graph, model, inputs)
    centres = fitted.centres.reshape(len(model.cluster_centers_), -1)
    if centres.shape[1] != features.count or not np.isfinite(centres).all():
        raise InputError("The model's centres must be finite, and fit its columns.")
    rows = features.matrix()
    if fitted.metric == _core.Metric.cosine:
        rows = _of_unit_length(graph, rows)
    squares = _squared_distances(graph, rows, centres)
    codes = graph.op("ArgMin", squares, axis=1, keepdims=0)
    return Answers(features.valid, "distances", graph.op("Sqrt", squares), len(centres), codes)


def _of_unit_length(graph: Graph, rows: Tensor) -> Tensor:
    def divided(values: Tensor, sizes: Tensor) -> Tensor:
        return graph.op("Div", values, graph.op("Where", graph.op("Equal", sizes, 0.0), 1.0, sizes))

    # Dividing by the largest value first keeps tiny squares from underflowing.
    rows = divided(rows, graph.op("ReduceMax", graph.op("Abs", rows), [1]))
    squares = graph.op("CumSum", graph.op("Mul", rows, rows), 1)
    return divided(rows, graph.op("Sqrt", graph.columns(squares, np.array([-1]))))


def _squared_distances(graph: Graph, rows: Tensor, centres: Floats) -> Tensor:
    """Adds squared differences in the order of kernels/distance.hpp, so that even a near tie falls as in `predict`.

    Column j goes to partial sum j % 4, and the four are added pairwise. The sums are [lane][centre][row].
    """
    count, padding = len(centres), -centres.shape[1] % _LANES
    steps = (centres.shape[1] + padding) // _LANES
    columns = graph.op("Transpose", graph.op("Pad", rows, [0, 0, 0, padding]))
    columns = graph.op("Reshape", columns, [steps, _LANES, 1, -1])
    coordinates = np.pad(centres, ((0, 0), (0, padding))).T.reshape(steps, _LANES, count, 1)

    def add_squares(sums: Tensor, of_rows: Tensor, of_centres: Tensor) -> Tensor:
        differences = graph.op("Sub", of_rows, of_centres)
        return graph.op("Add", sums, graph.op("Mul", differences, differences))

    shape = graph.op("Concat", [_LANES, count], graph.op("Shape", rows, end=1), axis=0)
    sums = graph.fold(add_squares, graph.op("Expand", 0.0, shape), columns, coordinates)
    lanes = [graph.op("Gather", sums, lane) for lane in range(_LANES)]
    return graph.op("Transpose", graph.op("Add", graph.op("Add", *lanes[:2]), graph.op("Add", *lanes[2:])))
