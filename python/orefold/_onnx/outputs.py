"""This module gives a model's answers their names and types, and blanks those of the rows that are not valid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold._onnx.graph import Graph, Port, Tensor


class Answers(NamedTuple):
    """This is what the graph has computed for each row."""

    valid: Tensor
    name: str  # This is the name of the output that has the values.
    values: Tensor  # It is a matrix, even if the output is a vector.
    width: int | None  # It is `None` for a vector.
    codes: Tensor | None = None  # Each is a position among the classes or the clusters.
    label_width: int | None = None  # If it is set, a row has so many codes.
    labels: Sequence[Any] | None = None  # The codes stand for these, if not for the model's `classes_`.


def class_answers(graph: Graph, valid: Tensor, scores: Tensor, width: int, classes: int) -> Answers:
    """Turns scores into probabilities and codes. Two classes may have one score, the log-odds of the second."""
    if width < classes:
        scores = graph.op("Pad", scores, [0, 1, 0, 0])
    codes = graph.op("ArgMax", scores, axis=1, keepdims=0)
    return Answers(valid, "probabilities", graph.op("Softmax", scores, axis=1), classes, codes)


def add_outputs(graph: Graph, answers: Answers, classes: Sequence[Any] | None, missing_text: str) -> None:
    valid_column = graph.op("Unsqueeze", answers.valid, [1])
    if answers.codes is not None:
        codes = graph.op("Where", valid_column if answers.label_width else answers.valid, answers.codes, -1)
        if classes is None:
            graph.output(codes, Port("label", np.int64))
        else:
            labels = _with_blank(answers.labels or classes, missing_text)  # The code -1 picks the last.
            graph.output(graph.op("Gather", labels, codes), Port("label", labels.dtype, answers.label_width))
    values = graph.op("Where", valid_column, answers.values, np.nan)
    values = graph.columns(values, 0) if answers.width is None else values
    graph.output(values, Port(answers.name, np.float64, answers.width))
    graph.output(answers.valid, Port("valid", bool))


def _with_blank(values: Sequence[Any], missing_text: str) -> NDArray[Any]:
    """Returns the classes in the type of the output, and then the label of a row that is not valid."""
    if all(isinstance(value, bool) for value in values):
        return np.array([*values, False])
    if all(isinstance(value, int) and abs(value) < 2**63 for value in values):
        return np.array([*values, min(0, *values) - 1], np.int64)
    if all(isinstance(value, int | float) for value in values) and any(isinstance(value, float) for value in values):
        return np.array([*values, np.nan], np.float64)
    return np.array([*map(str, values), missing_text], object)


def plain_values(classes: Any) -> list[Any]:
    """Returns an array of classes as a list of Python's own values, and a list of such arrays as a list of those."""
    if isinstance(classes, list):
        return list(map(plain_values, classes))
    return [value.item() if isinstance(value, np.generic) else value for value in classes]
