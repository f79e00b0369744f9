"""This module has ordinary least squares and ridge regression."""

import dataclasses
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import doubles
from orefold._data.inputs import Rows
from orefold._errors import InputError, as_input_errors
from orefold._estimators.base import documented
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    DEVICES,
    JOBS,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    Constraints,
    one_of,
    whole,
)
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.eigenproblems import Floats, falling_eigenvalues, largest_eigenpairs, nearest_not_negative
from orefold._estimators.features import FEATURE_CONSTRAINTS
from orefold._estimators.linear_base import LinearEstimator
from orefold._estimators.regressor import Regressor

_SHARED = """
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        It has no effect, as the rows are never changed.
    positive : bool, default=False
        If true, no coefficient is negative. Sparse rows may then have at most 512 features.
    standardize, categorical, on_missing, device
        These are as for `KMeans`. With `standardize`, a coefficient is for one standard deviation.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        With `categorical="onehot"`, `encoded_names_` names the features.
    intercept_ : float or ndarray of shape (n_targets,)
    standard_errors_, intercept_standard_error_
        Only a direct fit without a penalty or `positive` has these. They are shaped as `coef_` and `intercept_` are.
"""


def _not_negative(fit: _core.LeastSquaresFit, alpha: Any) -> _core.LinearModel:
    """Returns the best model without negative coefficients, which is the nearest to the free one in the fit's norm."""
    if not len(fit.gram):
        raise InputError("positive=True needs dense rows, or sparse ones of at most 512 features.")
    free = fit.model.coefficients.reshape(len(fit.model.intercepts), -1)
    gram = fit.gram.reshape(free.shape[1], -1)
    bound = np.empty_like(free)
    for target, penalty in enumerate(np.broadcast_to(alpha, len(free))):
        bound[target] = nearest_not_negative(gram + penalty * np.eye(len(gram)), free[target])
    model = _core.LinearModel()
    model.coefficients = bound.ravel()
    model.intercepts = fit.model.intercepts + (((free - bound) * fit.mean).sum(axis=1) if len(fit.mean) else 0)
    return model


class LeastSquares(Regressor, LinearEstimator):
    """This base solves the normal equations, from one pass over the rows."""

    _constraints: ClassVar[Constraints] = {
        "fit_intercept": [BOOLEAN],
        "copy_X": [BOOLEAN],
        "tol": [NOT_NEGATIVE],
        "positive": [BOOLEAN],
        **FEATURE_CONSTRAINTS,
        "device": DEVICES,
    }
    _always_fitted: ClassVar[tuple[str, ...]] = ("n_features_in_", "coef_", "intercept_")

    fit_intercept: bool
    tol: float
    positive: bool
    coef_: Floats
    intercept_: Any

    @scorable
    @per_row
    def predict(self, X: Any) -> Any:
        """Return each row's target or targets, or NaN for a dropped row."""
        values = self._answers(X, _core.LinearAnswer.scores)
        return values[:, 0] if np.ndim(self.coef_) == 1 else values

    def _model(self) -> _core.LinearModel:
        return self._model_with(self.coef_, self.intercept_)

    def _read_with_targets(self, data: Any, y: Any, weights: Any) -> tuple[Rows, Floats]:
        return self._read_targeted(data, y, weights, dataclasses.replace(self._untrained(), takes_gpu_targets=True))

    def _solve(self, rows: Rows, options: _core.LeastSquaresOptions) -> _core.LeastSquaresFit:
        options.iterative_tolerance = float(self.tol)
        options.fit_intercept, options.features = bool(self.fit_intercept), self._feature_options(rows)
        with self._job(rows) as job:
            fit = _core.least_squares_fit(job, options, largest_eigenpairs)
        if not fit.has_converged:
            warnings.warn(
                f"The fit has not converged in {fit.iterations} iterations. Raise tol or alpha.", ConvergenceWarning, 4
            )
        return fit

    def _attributes_of(self, rows: Rows, fit: _core.LeastSquaresFit, is_flat: bool, alpha: Any = 0) -> dict[str, Any]:
        def shaped(numbers: _core.LinearModel | _core.StandardErrors) -> tuple[Floats, Any]:
            coefficients, intercepts = numbers.coefficients, numbers.intercepts
            return (coefficients, intercepts[0]) if is_flat else (coefficients.reshape(len(intercepts), -1), intercepts)

        attributes = self._feature_attributes(rows, fit.model.features)
        attributes["coef_"], attributes["intercept_"] = shaped(
            _not_negative(fit, alpha) if self.positive else fit.model
        )
        if len(fit.standard_errors.intercepts) and not self.positive:
            attributes["standard_errors_"], attributes["intercept_standard_error_"] = shaped(fit.standard_errors)
        return attributes


@documented(_SHARED)
class LinearRegression(LeastSquares):
    """This is ordinary least squares, or weighted least squares with `sample_weight`.

    Where columns are collinear, it finds the least coefficients that fit best, as scikit-learn does.

    Parameters
    ----------
    tol : float, default=1e-6
        With the columns scaled alike, singular values below this share of the largest count as zero. Sparse rows
        of over 512 features are fitted by iterating until the gradient has shrunk to this share, and have no `rank_`.
    n_jobs : int, optional
        The most threads to use. By default, all that `orefold.config` allows.
    {shared}
    rank_ : int
    singular_ : ndarray
        The singular values of the weighted features, about their means if there is an intercept. Those below 1e-8
        of the largest are only rounding.

    Examples
    --------
    >>> import orefold as of
    >>> model = of.LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.coef_.round(9).tolist(), model.predict([[10]]).round(9).tolist()
    ([2.0], [21.0])
    """

    _constraints: ClassVar[Constraints] = {**LeastSquares._constraints, "n_jobs": JOBS}

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients. With a table, `y` and `sample_weight` may name columns."""
        rows, targets = self._read_with_targets(X, y, sample_weight)
        options = _core.LeastSquaresOptions()
        options.tolerance = float(self.tol)
        fit = self._solve(rows, options)
        attributes = self._attributes_of(rows, fit, targets.ndim == 1)
        if len(fit.gram):
            attributes |= {"rank_": fit.rank, "singular_": np.sqrt(np.maximum(falling_eigenvalues(fit.gram), 0))}
        self._set_fitted(rows, **attributes)
        return self


@documented(_SHARED)
class Ridge(LeastSquares):
    """This is least squares, plus `alpha` times the sum of the squared coefficients.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    max_iter : int, optional
    tol : float, default=1e-4
        Sparse rows of over 512 features are fitted by iterating, until the gradient has shrunk to this share. By
        default there are at most 10,000 iterations. Any other fit is direct.
    solver, random_state
        These have no effect.
    {shared}

    Examples
    --------
    >>> import orefold as of
    >>> of.Ridge(alpha=5).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(9).tolist()
    [1.0]
    """

    _constraints: ClassVar[Constraints] = {
        **LeastSquares._constraints,
        "alpha": [NOT_NEGATIVE, ARRAY_LIKE],
        "max_iter": [whole(1), NONE],
        "solver": [one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")],
        "random_state": RANDOM_STATES,
    }

    alpha: Any
    max_iter: int | None
    solver: str

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients. With a table, `y` and `sample_weight` may name columns."""
        rows, targets = self._read_with_targets(X, y, sample_weight)
        options = _core.LeastSquaresOptions()
        with as_input_errors():
            options.alpha = doubles(self.alpha)
        options.max_iterations = int(self.max_iter or options.max_iterations)
        fit = self._solve(rows, options)
        attributes = self._attributes_of(rows, fit, len(fit.model.intercepts) == 1, options.alpha)
        if targets.ndim == 2:
            attributes["intercept_"] = np.atleast_1d(attributes["intercept_"])
        solver = self.solver if self.solver != "auto" else "cholesky" if len(fit.gram) else "sparse_cg"
        self._set_fitted(rows, n_iter_=max(fit.iterations, 1), solver_=solver, **attributes)
        return self
