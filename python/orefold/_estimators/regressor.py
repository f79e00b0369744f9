"""Every regressor shares this reading of targets and scoring."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import read_rows
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._errors import InputError
from orefold._estimators.base import Estimator
from orefold._estimators.distributed_methods import scored_rows_of
from orefold._estimators.scores import ALL_DROPPED
from orefold._scoring.averages import average, has_r2
from orefold._scoring.predictions import Predictions, require_scored


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
    """This base reads numeric targets, and scores R²."""

    @collective
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination. With a table, `y` and `sample_weight` may name columns."""
        rows = scored_rows_of(self, type(self)._predictions, X, y, sample_weight)
        score = require_scored(rows.fold(_core.r2), ALL_DROPPED)
        return average(score.values.tolist()) if has_r2(score) else math.nan

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        rows, targets = self._read_targeted(X, y, sample_weight, self._expected())
        self._require_width(rows.columns)
        return Predictions.of_targets(self._scored_prediction(rows), targets, rows.weights and rows.weights())

    def _scored_prediction(self, rows: Rows) -> Any:
        return self.predict(rows)

    def _read_targeted(
        self, data: Any, y: Any, weights: Any, expected: ExpectedColumns
    ) -> tuple[Rows, NDArray[np.float64]]:
        self._check_parameters()
        rows = read_rows(data, weights, dataclasses.replace(expected, has_numeric_target=True, reads_weights=True), y)
        if rows.targets is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return rows, rows.targets

    def _read_single_target(self, data: Any, y: Any, weights: Any, expected: ExpectedColumns) -> Rows:
        """Reads the rows for a model that predicts one column."""
        rows, targets = self._read_targeted(data, y, weights, expected)
        if targets.ndim == 2 and targets.shape[1] > 1:
            raise InputError(f"y should be a 1d array, but it has {targets.shape[1]} columns. Fit a model for each.")
        if targets.ndim == 2:
            warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 4)
        return rows


def quantiles_of(model: Any) -> list[float]:
    """Returns the quantile that each column predicts, or none for a model with another loss."""
    return np.atleast_1d(model.quantile).tolist() if getattr(model, "loss", None) == "quantile" else []


def central_output(model: Any) -> int:
    """Returns the column that stands for the whole prediction, which is that of the quantile nearest the median."""
    distances = [round(abs(quantile - 0.5), 12) for quantile in quantiles_of(model)]
    return distances.index(min(distances)) if distances else 0
