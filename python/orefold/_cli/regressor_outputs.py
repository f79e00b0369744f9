"""This module tells what the columns of a regressor's predictions are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def quantiles_of(model: Any) -> list[float]:
    """Returns the quantile that each column predicts, or none for a model with another loss."""
    return np.atleast_1d(model.quantile).tolist() if getattr(model, "loss", None) == "quantile" else []


def central_output(model: Any) -> int:
    """Returns the column that stands for the whole prediction, which is that of the quantile nearest the median."""
    distances = [round(abs(quantile - 0.5), 12) for quantile in quantiles_of(model)]
    return distances.index(min(distances)) if distances else 0


def output_columns(model: Any, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if values.ndim == 1:
        return {"prediction": values}
    names = [f"quantile_{quantile}" for quantile in quantiles_of(model)]
    return dict(zip(names or [f"prediction_{at}" for at in range(values.shape[1])], values.T, strict=True))
