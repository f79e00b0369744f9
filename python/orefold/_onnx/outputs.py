"""This module gives a model's answers their names and types, and blanks those of the rows that are not valid."""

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
    has_indicators: bool = False  # If it is true, `codes` has a 0 or 1 for each of the values.


def class_answers(graph: Graph, valid: Tensor, scores: Tensor, width: int, classes: int) -> Answers:
    """Turns scores into probabilities and codes. Two classes may have one score, the log-odds of the second."""
    if width < classes:
        scores = graph.op("Pad", scores, [0, 1, 0, 0])
    codes = graph.op("ArgMax", scores, axis=1, keepdims=0)
    return Answers(valid, "probabilities", graph.op("Softmax", scores, axis=1), classes, codes)


def add_outputs(graph: Graph, answers: Answers, classes: NDArray[Any] | None, missing_text: str) -> None:
    valid_column = graph.op("Unsqueeze", answers.valid, [1])
    if answers.codes is not None and answers.has_indicators:
        graph.output(graph.op("Where", valid_column, answers.codes, -1), Port("label", np.int64, answers.width))
    elif answers.codes is not None:
        codes = graph.op("Where", answers.valid, answers.codes, -1)
        if classes is None:
            graph.output(codes, Port("label", np.int64))
        else:
            labels = _with_blank(classes, missing_text)  # The code -1 picks the last.
            graph.output(graph.op("Gather", labels, codes), Port("label", labels.dtype))
    values = graph.op("Where", valid_column, answers.values, np.nan)
    values = graph.columns(values, 0) if answers.width is None else values
    graph.output(values, Port(answers.name, np.float64, answers.width))
    graph.output(answers.valid, Port("valid", bool))


def _with_blank(classes: NDArray[Any], missing_text: str) -> NDArray[Any]:
    """Returns the classes in the type of the output, and then the label of a row that is not valid."""
    values = classes.tolist()
    if all(isinstance(value, bool | np.bool_) for value in values):
        return np.array([*values, False])
    if any(isinstance(value, float | np.floating) for value in values):
        return np.array([*values, np.nan], np.float64)
    if all(isinstance(value, int | np.integer) and abs(int(value)) < 2**63 for value in values):
        return np.array([*values, min(0, *map(int, values)) - 1], np.int64)
    return np.array([*map(str, values), missing_text], object)
