"""This module exports the perceptrons."""

from typing import Any

import numpy as np

from orefold._onnx.features import Features
from orefold._onnx.graph import Graph, Tensor
from orefold._onnx.inputs import Inputs
from orefold._onnx.outputs import Answers, class_answers

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}
_MOST_POWER = 600.0  # The engine holds the exponent of a Poisson output to this.


def network_classifier(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    valid, scores, width = _last_layer(graph, model, inputs)
    if model._has_several_labels():
        indicators = graph.cast(graph.op("Greater", scores, 0.0), np.int64)
        return Answers(valid, "probabilities", graph.op("Sigmoid", scores), width, indicators, width, [0, 1])
    return class_answers(graph, valid, scores, width, len(model.classes_))


def network_regressor(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    valid, values, width = _last_layer(graph, model, inputs)
    if model.out_activation_ == "exp":
        values = graph.op("Exp", graph.op("Min", values, _MOST_POWER))
    return Answers(valid, "prediction", values, None if width == 1 else width)


def _last_layer(graph: Graph, model: Any, inputs: Inputs) -> tuple[Tensor, Tensor, int]:
    features = Features(graph, model, inputs)
    layers = [
        (weights.astype(np.float64), biases.astype(np.float64))
        for weights, biases in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    values = features.affine(*layers[0])
    for weights, biases in layers[1:]:
        hidden = graph.op(_ACTIVATIONS[model._activation], values)
        values = graph.op("Add", graph.op("MatMul", hidden, weights), biases)
    return features.valid, values, len(layers[-1][1])
