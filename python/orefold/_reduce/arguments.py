"""This module converts the arguments of `reduce` into the types to compile for, and the values for the engine."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._data.arrays import on_host, require_unmasked
from orefold._errors import InputError, InputTypeError, as_input_errors
from orefold._reduce.groups import Group

EngineArgument = tuple[_core.ArgumentKind, int] | NDArray[Any]


class ArgumentType(NamedTuple):
    """This is all that compiled code knows about an argument. Its shape and values may change from call to call."""

    operation: str | None  # An array or a number has none.
    dtype: np.dtype[Any]
    ndim: int


@functools.cache  # NumPy is slow to name a dtype.
def kind_of(operation: str, dtype: np.dtype[Any]) -> _core.ArgumentKind:
    return _core.ArgumentKind[f"{operation}_{dtype.name}"]


def _as_array(argument: Any, position: int) -> NDArray[Any]:
    require_unmasked(argument, f"Argument {position} after the row")
    with as_input_errors():
        array = np.asarray(on_host(argument))
    if array.dtype.kind not in "biuf":
        raise InputTypeError(
            f"Argument {position} after the row must be a group such as of.Count(10), a number or an array of numbers, "
            f"not {argument!r:.80}."
        )
    size = min(max(array.itemsize, 4), 8) if array.dtype.kind == "f" else array.itemsize
    return np.require(array, f"{array.dtype.kind}{size}", ["C", "A"])


class Arguments:
    """These are the groups, arrays and numbers that a per-row function gets after the row."""

    def __init__(self, given: Sequence[Any]) -> None:
        if len(given) > (most := _core.max_row_arguments()):
            raise InputError(f"A function can take {most} arguments after the row at most, not {len(given)}.")
        self.groups: list[Group] = []
        self.types: list[ArgumentType] = []
        self.for_engine: list[EngineArgument] = []
        self.shapes: list[int] = []  # These are the lengths of all the arguments' dimensions, one after another.
        for position, argument in enumerate(given, 1):
            if isinstance(argument, Group):
                self._add_group(argument)
            else:
                self._add_array(_as_array(argument, position))
        if not self.groups:
            raise InputError("There is no group to update, so there would be no result. Pass one, as of.Count(10).")

    def _add_group(self, group: Group) -> None:
        operation, dtype, shape = group._operation, group.dtype, group.shape
        self.groups.append(group)
        self.types.append(ArgumentType(operation, dtype, len(shape)))
        self.for_engine.append((kind_of(operation, dtype), math.prod(shape)))
        self.shapes += shape

    def _add_array(self, array: NDArray[Any]) -> None:
        self.types.append(ArgumentType(None, array.dtype, array.ndim))
        self.for_engine.append(array)
        self.shapes += array.shape
