"""This module chooses a graph's inputs, and turns them into the engine's matrix of numbers and codes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._data.unseen import UNSEEN_CODE
from orefold._errors import InputError
from orefold._onnx.graph import Graph, Port, Tensor

MATRIX = "X"

_EXACT_INTEGERS = 2**53  # A float64 holds every integer up to this one.


class Inputs:
    """These are the inputs of a model's graph. Each supplies the next one or more of the model's columns."""

    def __init__(self, model: Any, missing_text: str) -> None:
        expected = model._expected()
        names: list[str] = model._column_names()
        self._missing_text = missing_text
        self._categories: Sequence[list[Any] | None] = expected.categories or [None] * len(names)
        self.counts: NDArray[np.int32] = model._category_counts()
        self.derived = {name: text for name, text in expected.expressions.derive.items() if name in names}
        has_text = any(values and _is_text(values) for values in self._categories)
        if expected.has_own_names or expected.id_columns or has_text:
            self.ports = self._named_ports(names)
        else:
            self.ports = [Port(MATRIX, np.float64, len(names))]

    def matrix(self, graph: Graph, recoding: Mapping[int, NDArray[Any]] | None = None) -> Tensor:
        """Returns the columns, with NaN for a gap. A category has its code, or else `UNSEEN_CODE`.

        `recoding` has other codes for the categories of some columns.
        """
        recoding = recoding or {}
        parts, inner, first = [], {}, 0
        for port in self.ports:
            if port.width is None:
                is_coded = self._categories[first] is not None
                column = self._coded(graph, port.name, port, first, recoding) if is_coded else port.name
                parts.append(graph.op("Unsqueeze", column, [1]))
            else:
                parts.append(port.name)
                for at in (at for at in range(port.width) if self._categories[first + at] is not None):
                    column = graph.columns(port.name, np.array([at]))
                    inner[first + at] = self._coded(graph, column, port, first + at, recoding)
            first += port.width or 1
        parts += inner.values()
        joined = graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        if not inner:
            return joined
        order = np.arange(first)
        order[list(inner)] = first + np.arange(len(inner))
        return graph.columns(joined, order)

    def _named_ports(self, names: Sequence[str]) -> list[Port]:
        ports: list[Port] = []
        taken, position = set(names), 0
        while position < len(names):
            name, values = names[position], self._categories[position]
            if (length := self._vector_length(names, position)) > 1 and name.removesuffix("[0]") not in taken:
                ports.append(Port(name.removesuffix("[0]"), np.float64, length))
            elif values is not None and _is_text(values):
                self._require_no_gap_among(name, values)
                ports.append(Port(name, object))
            else:
                ports.append(Port(name, np.float64))
            position += ports[-1].width or 1
        for port in ports:
            if not port.name or "\0" in port.name:
                raise InputError(f"An input of an ONNX graph cannot be named {port.name!r}. Rename that column.")
        notes = {name: f"Compute this column as: {text}" for name, text in self.derived.items()}
        return [port._replace(description=notes.get(port.name, "")) for port in ports]

    def _vector_length(self, names: Sequence[str], first: int) -> int:
        """Counts the columns `v[0]`, `v[1]`, ... from `first` on, into which a column of vectors is split."""
        root, length = names[first].removesuffix("[0]"), 0
        while (at := first + length) < len(names) and names[at] == f"{root}[{length}]" and not self._categories[at]:
            length += 1
        return length

    def _require_no_gap_among(self, name: str, values: list[Any]) -> None:
        if self._missing_text in map(str, values):
            raise InputError(
                f"Column {name!r} has the category {self._missing_text!r}, which would also stand for a gap in text. "
                "Choose another text for gaps, with missing_text= or --missing-text."
            )

    def _coded(self, graph: Graph, column: Tensor, port: Port, at: int, recoding: Mapping[int, NDArray[Any]]) -> Tensor:
        values = self._categories[at] or []
        codes = np.append(recoding[at] if at in recoding else np.arange(len(values)), np.nan)
        # In a column that had no value in the fit, every value counts as a gap.
        unseen = np.array([UNSEEN_CODE if values else np.nan], np.float64)
        keys: dict[str, Any]
        if port.dtype is object:
            keys = {"keys_strings": [*map(str, values), self._missing_text]}
        else:
            keys = {"keys_tensor": np.array([*values, np.nan], np.float64)}
        return graph.op("LabelEncoder", column, values_tensor=codes, default_tensor=unseen, **keys)


def _is_text(values: list[Any]) -> bool:
    """Returns whether sorted categories are given as text. Integers are, if a float64 could confuse them."""
    if not values or isinstance(values[0], str):
        return True
    return isinstance(values[0], int) and max(-values[0], values[-1]) >= _EXACT_INTEGERS


def valid_rows(
    graph: Graph, matrix: Tensor, *, allows_gaps: bool, least: float = -_core.MAX_VALUE, most: float = _core.MAX_VALUE
) -> Tensor:
    """Flags the rows that `predict` would neither refuse nor drop."""
    is_bad = graph.op("Or", graph.op("Less", matrix, least), graph.op("Greater", matrix, most))
    if not allows_gaps:
        is_bad = graph.op("Or", is_bad, graph.op("IsNaN", matrix))
    return graph.op("Not", graph.cast(graph.op("ReduceMax", graph.cast(is_bad, np.uint8), [1], keepdims=0), bool))
