"""Every regressor shares this reading of targets and scoring."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from orefold._cluster.mpi import collective
from orefold._cluster.rows import read_rows
from orefold._data.arrays import on_host
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._errors import InputError
from orefold._estimators.base import Estimator
from orefold._estimators.distributed_methods import for_each_part
from orefold._estimators.scores import ResidualSums, r2_score


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
    """This base reads numeric targets, and scores R²."""

    @collective
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination. With a table, `y` and `sample_weight` may name columns."""
        return r2_score(for_each_part(self, type(self)._residual_sums, X, y, sample_weight))

    def _residual_sums(self, X: Any, y: Any, sample_weight: Any) -> ResidualSums:
        rows, targets = self._read_targeted(X, y, sample_weight, self._expected())
        self._require_width(rows.columns)
        return ResidualSums.of(rows, targets, on_host(self.predict(rows)))

    def _read_targeted(
        self, data: Any, y: Any, weights: Any, expected: ExpectedColumns
    ) -> tuple[Rows, NDArray[np.float64]]:
        self._check_parameters()
        rows = read_rows(data, weights, dataclasses.replace(expected, has_numeric_target=True, reads_weights=True), y)
        if rows.targets is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return rows, rows.targets
