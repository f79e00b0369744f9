"""This module picks each row's strongest reasons from its SHAP values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._data.arrays import page_out
from orefold._data.inputs import Rows
from orefold._data.long_arrays import pieces_of
from orefold._data.temporary import empty_array
from orefold._estimators.regressor import central_output

_REASONS = 3
_MEMORY_SHARE = 1 / 16


def reasons_of(model: Any, rows: Rows, codes: NDArray[np.int32] | None) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Returns the columns reason_1, effect_1 and so on, and the labels of those that hold a feature's position.

    `codes` are a classifier's predictions. A feature without any effect is no reason, and leaves a gap.
    """
    values, names = model.shap_values(rows), model._column_names()
    shape = (len(values), min(_REASONS, len(names)))
    features, effects = (empty_array(shape, np.dtype(kind), _MEMORY_SHARE) for kind in (np.int32, np.float64))
    for first, piece in pieces_of(values):
        own = slice(first, first + len(piece))
        pushes = _on_prediction(model, piece[:, :-1], None if codes is None else codes[own])
        order = np.argsort(-np.abs(pushes), axis=1, kind="stable")[:, : shape[1]]
        strongest = np.take_along_axis(pushes, order, axis=1)
        features[own], effects[own] = np.where(strongest == 0, -1, order), np.where(strongest == 0, np.nan, strongest)
        page_out(features)
        page_out(effects)
    columns: dict[str, Any] = {}
    for rank in range(shape[1]):
        columns |= {f"reason_{rank + 1}": features[:, rank], f"effect_{rank + 1}": effects[:, rank]}
    return columns, dict.fromkeys(list(columns)[::2], names)


def _on_prediction(model: Any, values: NDArray[Any], codes: NDArray[np.int32] | None) -> NDArray[Any]:
    """Returns each feature's effect on the margin of the row's predicted class, or on the central prediction."""
    if codes is None:
        return values if values.ndim == 2 else values[:, :, central_output(model)]
    if values.ndim == 2:  # Two classes share one margin, which favours the second.
        return np.where(codes[:, None] == 1, values, -values)
    return values[np.arange(len(values)), :, codes]
