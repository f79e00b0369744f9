"""The groups that a per-row function updates. Together they are its reduction object."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from orefold._errors import InputError, InputTypeError, LimitError

Shape = int | Sequence[int]

_MAX_ELEMENTS = 2**62


def _checked_shape(shape: Shape) -> tuple[int, ...]:
    if type(shape) is int and 0 <= shape <= _MAX_ELEMENTS:  # A short pass on a GPU would feel the checks below.
        return (shape,)
    lengths = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(isinstance(length, Integral) and not isinstance(length, bool) for length in lengths):
        raise InputTypeError(f"A group's shape must be a whole number or a tuple of them, not {shape!r}.")
    lengths = tuple(map(int, lengths))
    if any(length < 0 for length in lengths):
        raise InputError(f"A group's shape cannot be negative, but it is {shape!r}.")
    if math.prod(filter(None, lengths)) > _MAX_ELEMENTS:
        raise LimitError(f"A group of shape {shape!r} has too many elements. Use fewer.")
    return lengths


class Group:
    """A group is a request for elements of one operation. It holds no values, so several calls may use it."""

    _operation: ClassVar[str]
    _dtypes: ClassVar[tuple[np.dtype[np.generic], ...]] = (
        np.dtype(np.float64),
        np.dtype(np.float32),
        np.dtype(np.int64),
    )

    def __init__(self, shape: Shape = (), dtype: DTypeLike = "float64") -> None:
        self._shape = _checked_shape(shape)
        try:
            self._dtype = self._dtypes[self._dtypes.index(np.dtype(dtype))]
        except (TypeError, ValueError):
            known = " or ".join(map(str, self._dtypes))
            raise InputError(f"The dtype of {type(self).__name__} must be {known}, not {dtype!r}.") from None

    @property
    def shape(self) -> tuple[int, ...]:
        """The result has this shape."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The values of the updates have this type."""
        return self._dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape}, dtype={self.dtype.name!r})"


class Count(Group):
    """Count rows, with `group.update(index)`.

    Parameters
    ----------
    shape : int or tuple of int, default=()
        This is the shape of the result. The default is a single element, which takes no index.
    dtype : dtype, default="int64"
        Counts have no other type.
    """

    _operation = "count"
    _dtypes = (np.dtype(np.int64),)

    def __init__(self, shape: Shape = (), dtype: DTypeLike = "int64") -> None:
        super().__init__(shape, dtype)


class Sum(Group):
    """Add values exactly, with `group.update(index, value)`.

    Parameters
    ----------
    shape : int or tuple of int, default=()
        This is the shape of the result. The default is a single element, which takes no index.
    dtype : {"float64", "float32", "int64"}, default="float64"
        This is the type of the values. A sum of either kind of float is the float64 nearest to the true sum. A sum of
        integers that does not fit is an error.
    """

    _operation = "sum"


class Min(Group):
    """Keep the least value, with `group.update(index, value)`. Any NaN makes the result NaN, and -0 is below 0.

    Parameters
    ----------
    shape : int or tuple of int, default=()
        This is the shape of the result. The default is a single element, which takes no index.
    dtype : {"float64", "float32", "int64"}, default="float64"
        This is the type of the values. An element without any is infinity, or the largest integer.
    """

    _operation = "min"


class Max(Group):
    """Keep the greatest value, with `group.update(index, value)`. Any NaN makes the result NaN, and 0 is above -0.

    Parameters
    ----------
    shape : int or tuple of int, default=()
        This is the shape of the result. The default is a single element, which takes no index.
    dtype : {"float64", "float32", "int64"}, default="float64"
        This is the type of the values. An element without any is minus infinity, or the smallest integer.
    """

    _operation = "max"
