"""What every regressor shares: reading its targets, and scoring."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from orefold import _core
from orefold._arrays import on_host
from orefold._errors import InputError, as_input_errors
from orefold._estimator import Estimator, doubles, scoring_weights
from orefold._inputs import Expected, Rows, read_rows


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
    def _read_targeted(self, data: Any, y: Any, weights: Any, expected: Expected) -> tuple[Rows, NDArray[np.float64]]:
        self._check_parameters()
        rows = read_rows(data, weights, dataclasses.replace(expected, has_numeric_target=True, reads_weights=True), y)
        if rows.targets is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, list | tuple) and y and all(isinstance(name, str) for name in y):
            raise InputError(f"y must be numbers or the name of one column, not a list of text such as {y[0]!r}.")
        targets = doubles(rows.targets).copy()
        if targets.ndim > 2 or targets.size == 0:
            raise InputError(f"y must have a target or a row of them for each row, but its shape is {targets.shape}.")
        if len(bad := np.argwhere(~(np.abs(targets) <= _core.MAX_VALUE))):
            raise InputError(
                f"y is {targets[tuple(bad[0])]} at row {bad[0, 0]} (counting from 0). Targets cannot be NaN or "
                f"infinity, or exceed {_core.MAX_VALUE}. Leave that row out."
            )
        return rows, targets

    def _determination(self, predicted: Any, rows: Rows, targets: NDArray[np.float64]) -> float:
        predicted = on_host(predicted)
        weights = scoring_weights(rows, ~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
        with as_input_errors():
            return float(r2_score(targets, np.nan_to_num(predicted), sample_weight=weights.astype(np.float64)))
