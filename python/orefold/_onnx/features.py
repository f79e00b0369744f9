"""This module has `categorical`, `on_missing` and `standardize` as operators, for the models that need numbers."""

from typing import Any

import numpy as np

from orefold._data.unseen import UNSEEN_CODE
from orefold._onnx.graph import Floats, Graph, Tensor
from orefold._onnx.inputs import Inputs, valid_rows


class Features:
    """These are a model's features: one for a column of numbers, and one for each category of any other."""

    def __init__(self, graph: Graph, model: Any, inputs: Inputs) -> None:
        learnt = model._features()
        self._graph, self._counts, self._matrix = graph, inputs.counts, inputs.matrix(graph)
        widths = np.maximum(self._counts, 1)
        self._sources = np.repeat(np.arange(len(widths)), widths)
        self._starts = np.cumsum(widths) - widths
        self._fill, self._mean, self._scale = learnt.fill, learnt.mean, learnt.scale
        self.count = len(self._sources)
        self.valid = valid_rows(graph, self._matrix, allows_gaps=model.on_missing == "mean")

    def matrix(self) -> Tensor:
        """Returns the features, with the engine's bits."""
        graph, values = self._graph, self._matrix
        raw = values
        if self._counts.any():
            raw = graph.columns(values, self._sources)
            codes = (np.arange(self.count) - self._starts[self._sources]).astype(np.float64)
            indicators = graph.cast(graph.op("Equal", raw, codes), np.float64)
            values = graph.op("Where", self._counts[self._sources] > 0, indicators, raw)
        if len(self._fill):
            values = graph.op("Where", graph.op("IsNaN", raw), self._fill, values)
        return graph.op("Div", graph.op("Sub", values, self._mean), self._scale) if len(self._scale) else values

    def affine(self, weights: Floats, intercepts: Floats, origin: Floats | None = None) -> Tensor:
        """Returns `(features - origin) @ weights + intercepts`.

        A category picks a row of weights, so the features are never formed, however many they are.
        """
        graph, shift = self._graph, np.zeros(self.count) if origin is None else origin
        if len(self._scale):
            weights, shift = weights / self._scale[:, None], shift * self._scale + self._mean
        is_number = self._counts[self._sources] == 0
        total = graph.constant(intercepts - shift[~is_number] @ weights[~is_number])
        if is_number.any():
            numbers = self._matrix if is_number.all() else graph.columns(self._matrix, self._sources[is_number])
            if len(self._fill):
                numbers = graph.op("Where", graph.op("IsNaN", numbers), self._fill[is_number], numbers)
            if shift[is_number].any():  # Moving this into the intercepts would cancel digits of rows far from zero.
                numbers = graph.op("Sub", numbers, shift[is_number])
            total = graph.op("Add", graph.op("MatMul", numbers, weights[is_number]), total)
        for column in np.flatnonzero(self._counts).tolist():
            total = graph.op("Add", total, self._category_terms(column, weights))
        return total

    def _category_terms(self, column: int, weights: Floats) -> Tensor:
        graph, own = self._graph, slice(self._starts[column], self._starts[column] + self._counts[column])
        nothing = np.zeros(weights.shape[1])
        filled = self._fill[own] @ weights[own] if len(self._fill) else nothing
        # Negative codes count from the end, where the terms of a gap and of an unseen category are.
        codes = graph.columns(self._matrix, column)
        codes = graph.op("Where", graph.op("IsNaN", codes), UNSEEN_CODE - 1.0, codes)
        return graph.op("Gather", np.vstack([weights[own], filled, nothing]), graph.cast(codes, np.int64))
