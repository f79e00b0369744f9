"""This module tells what the columns of a regressor's predictions are."""

from typing import Any

from numpy.typing import NDArray

from orefold._estimators.regressor import quantiles_of


def output_columns(model: Any, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if values.ndim == 1:
        return {"prediction": values}
    names = [f"quantile_{quantile}" for quantile in quantiles_of(model)]
    return dict(zip(names or [f"prediction_{at}" for at in range(values.shape[1])], values.T, strict=True))
