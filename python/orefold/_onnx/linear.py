"""This module exports least squares, logistic regression and the decompositions."""

from typing import Any

import numpy as np

from orefold._onnx.features import Features
from orefold._onnx.graph import Graph, Tensor
from orefold._onnx.inputs import Inputs
from orefold._onnx.outputs import Answers, class_answers


def least_squares(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    valid, scores, width = _scores(graph, model, inputs)
    return Answers(valid, "prediction", scores, None if np.ndim(model.coef_) == 1 else width)


def logistic_regression(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    return class_answers(graph, *_scores(graph, model, inputs), len(model.classes_))


def decomposition(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    valid, scores, width = _scores(graph, model, inputs)
    return Answers(valid, "coordinates", scores, width)


def _scores(graph: Graph, model: Any, inputs: Inputs) -> tuple[Tensor, Tensor, int]:
    linear = model._model()
    linear.check()
    features, intercepts, origin = Features(graph, model, inputs), linear.intercepts, linear.origin
    weights = linear.coefficients.reshape(len(intercepts), -1).T
    return features.valid, features.affine(weights, intercepts, origin if len(origin) else None), len(intercepts)
