"""This module adds inputs to a trained network, when later rows bring categories that the earlier ones lacked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = Sequence[list[Any] | None]  # Each column has its categories, or `None` if it holds numbers.


def earlier_inputs(before: Columns, after: Columns) -> NDArray[np.intp]:
    """Give the position that each input had before, or -1 if it is new."""
    positions = {key: position for position, key in enumerate(_inputs_of(before))}
    return np.array([positions.get(key, -1) for key in _inputs_of(after)], np.intp)


def _inputs_of(columns: Columns) -> list[tuple[int, Any]]:
    return [(column, value) for column, values in enumerate(columns) for value in values or [None]]


def with_new_inputs(values: NDArray[Any], earlier: NDArray[np.intp], initial: float) -> NDArray[Any]:
    """Inserts `initial` for each new input. The last axis of `values` has an entry for each input."""
    return np.where(earlier < 0, initial, values[..., earlier]).astype(values.dtype)


def with_new_weights(values: NDArray[Any], widths: NDArray[np.int64], earlier: NDArray[np.intp]) -> NDArray[Any]:
    """Inserts zero weights for the new inputs, which change no prediction.

    `values` are one or more sets of parameters.
    """
    inputs, units = widths[:2]
    sets = values.reshape(-1, int((widths[:-1] + 1) @ widths[1:]))
    first_layer, others = np.split(sets, [units * (inputs + 1)], axis=1)
    with_bias = np.append(earlier, inputs)
    widened = with_new_inputs(first_layer.reshape(len(sets), units, inputs + 1), with_bias, 0)
    return np.hstack([widened.reshape(len(sets), units * len(with_bias)), others]).reshape(-1)
