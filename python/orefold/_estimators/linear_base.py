"""Linear models and decompositions share this code, since each maps a row to some scores."""

from typing import Any

import numpy as np

from orefold import _core
from orefold._data.arrays import doubles, like_input
from orefold._data.sparse import is_sparse
from orefold._estimators.features import NumericEstimator


class LinearEstimator(NumericEstimator):
    """This base predicts through the engine's linear model, which it builds from the fitted attributes."""

    _takes_sparse = True

    def _model(self) -> _core.LinearModel:
        raise NotImplementedError

    def _model_with(self, coefficients: Any, intercepts: Any = 0) -> _core.LinearModel:
        coefficients = coefficients.toarray() if is_sparse(coefficients) else coefficients
        model = _core.LinearModel()
        model.columns, model.features = self.n_features_in_, self._features()
        model.coefficients = doubles(coefficients)
        scores = len(np.atleast_2d(coefficients))
        model.intercepts = doubles(intercepts) if np.size(intercepts) > 1 else np.full(scores, intercepts, np.float64)
        return model

    def _answers(self, data: Any, answer: _core.LinearAnswer, *, keeps_float32: bool = False) -> Any:
        rows = self._read_new_rows(data)
        with self._job(rows) as job:
            return like_input(self._model().answers(job, answer, keeps_float32), rows.array)

    def _check_loaded(self) -> None:
        self._model().check()
