"""This module builds an ONNX graph, one operator at a time. No other module imports onnx."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import EncodeError  # type: ignore[import-untyped]
from numpy.typing import DTypeLike, NDArray
from onnx import AttributeProto, helper, numpy_helper

from orefold._errors import LimitError
from orefold._info import VERSION

Tensor = str  # This is the name of a value in the graph.
Operand = Tensor | NDArray[Any] | float | list[int]  # Any but a tensor becomes a constant.
Floats = NDArray[np.float64]

MAX_BYTES = 2**31 - 1  # Protocol buffers can be no longer.

_IR_VERSION, _OPSET, _ML_OPSET = 10, 21, 5
_ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_CHUNK = 1 << 20  # This many numbers are Python objects at a time.


class Port(NamedTuple):
    """This is an input or an output of the graph, with an entry or `width` entries for each row."""

    name: str
    dtype: DTypeLike  # Text is `object`.
    width: int | None = None
    description: str = ""


class Ints(NamedTuple):
    """This is an attribute that ONNX wants as a list of integers, and not as a tensor."""

    values: NDArray[Any]


class Graph:
    """This collects operators. The inputs keep their names, and every other name makes way for them."""

    def __init__(self, name: str, inputs: Sequence[Port]) -> None:
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="Orefold", producer_version=VERSION)
        self._model.opset_import.add(domain="", version=_OPSET)
        self._model.graph.name = name
        self._model.graph.input.extend(map(_value_info, inputs))
        self._current = self._model.graph  # Within a loop, this is its body.
        self._inputs = {port.name for port in inputs}
        self._names = (name for number in itertools.count() if (name := f"t{number}") not in self._inputs)
        self._bytes = 0

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> Tensor:
        """Adds an operator that has one result."""
        return self._add(operator, operands, [next(self._names)], attributes)[0]

    def constant(self, values: Operand) -> Tensor:
        if isinstance(values, str):
            return values
        array = np.asarray(values)
        self.reserve(array.nbytes)
        self._model.graph.initializer.append(numpy_helper.from_array(array, name := next(self._names)))
        return name

    def cast(self, values: Tensor, dtype: DTypeLike) -> Tensor:
        return self.op("Cast", values, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, matrix: Tensor, positions: NDArray[Any] | int) -> Tensor:
        """Picks columns of a matrix. A single position gives a vector."""
        return self.op("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def sorted_rows(self, matrix: Tensor, width: int) -> Tensor:
        return self._add("TopK", [matrix, [width]], [next(self._names), next(self._names)], {"largest": 0})[0]

    def for_each_row(self, values: Floats, matrix: Tensor) -> Tensor:
        """Repeats a vector, once for each row of a matrix."""
        return self.op("Expand", values, self.op("Concat", self.op("Shape", matrix, end=1), [1], axis=0))

    def fold(self, step: Callable[..., Tensor], start: Tensor, *sequences: Operand) -> Tensor:
        """Runs `state = step(state, *items)` along the sequences' first axis. That fixes the order of a sum."""
        return self._scan(step, [start], sequences)

    def map(self, step: Callable[..., Tensor], *sequences: Operand) -> Tensor:
        """Stacks `step(*items)` along the sequences' first axis, and so holds only one step's values at a time."""
        return self._scan(step, [], sequences)

    def output(self, values: Tensor, port: Port) -> None:
        while port.name in self._inputs:
            port = port._replace(name=f"{port.name}_")
        self._add("Identity", [values], [port.name], {})
        self._model.graph.output.append(_value_info(port))

    def reserve(self, size: int) -> None:
        """Counts bytes that the file will have at least, so that too large a model is refused before it is built."""
        self.require_room(size)
        self._bytes += size

    def require_room(self, size: int) -> None:
        if self._bytes + size > MAX_BYTES:
            raise self._too_large()

    def serialised(self, metadata: Mapping[str, str]) -> bytes:
        helper.set_model_props(self._model, dict(metadata))
        try:
            content: bytes = self._model.SerializeToString()
        except (ValueError, EncodeError):
            raise self._too_large() from None
        if len(content) > MAX_BYTES:
            raise self._too_large()
        return content

    def _too_large(self) -> LimitError:
        return LimitError(
            f"This {self._model.graph.name} would take over 2 GiB, which is the limit of an ONNX file. "
            "Fit a smaller model. For trees, lower their number, or set min_samples_leaf or max_leaf_nodes."
        )

    def _scan(self, step: Callable[..., Tensor], states: list[Tensor], sequences: Sequence[Operand]) -> Tensor:
        body, outer = onnx.GraphProto(name=next(self._names)), self._current
        arguments = [body.input.add(name=next(self._names)).name for _ in (*states, *sequences)]
        self._current = body
        body.output.add(name=step(*arguments))
        self._current = outer
        return self.op("Scan", *states, *sequences, body=body, num_scan_inputs=len(sequences))

    def _add(
        self, operator: str, operands: Sequence[Operand], results: list[Tensor], attributes: Mapping[str, Any]
    ) -> list[Tensor]:
        node = self._current.node.add(op_type=operator, input=list(map(self.constant, operands)), output=results)
        if operator in _ML_OPERATORS:
            node.domain = _ML_DOMAIN
            if len(self._model.opset_import) == 1:
                self._model.opset_import.add(domain=_ML_DOMAIN, version=_ML_OPSET)
        for name, value in attributes.items():
            if isinstance(value, Ints):
                numbers = node.attribute.add(name=name, type=AttributeProto.INTS).ints
                for first in range(0, len(value.values), _CHUNK):
                    numbers.extend(value.values[first : first + _CHUNK].astype(np.int64).tolist())
            elif isinstance(value, np.ndarray):
                node.attribute.add(name=name, type=AttributeProto.TENSOR, t=numpy_helper.from_array(value))
            else:
                node.attribute.append(helper.make_attribute(name, value))
        return results


def _value_info(port: Port) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["rows"] if port.width is None else ["rows", port.width]
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
    return helper.make_tensor_value_info(port.name, kind, shape, port.description)
