"""This module has principal component analysis and the truncated singular value decomposition."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import read_rows
from orefold._config import Devices
from orefold._data.arrays import doubles, like_input
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._errors import InputError
from orefold._estimators.base import MAX_COUNT, documented, seed_of
from orefold._estimators.constraints import (
    BOOLEAN,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    Constraints,
    interval,
    one_of,
    whole,
)
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.eigenproblems import Floats, largest_eigenpairs
from orefold._estimators.features import FEATURE_CONSTRAINTS
from orefold._estimators.linear_base import LinearEstimator
from orefold._estimators.rank_estimate import likeliest_rank
from orefold._estimators.transformer import Transformer

_SHARED = """
    n_oversamples : int, default=10
        The randomised method follows this many more directions than it returns.
    random_state : int, RandomState or None
        It seeds the randomised method. With None the seed is 0.
    tol, power_iteration_normalizer
        These have no effect.
    standardize, categorical, on_missing, device
        These are as for `KMeans`. Give `standardize=True` if the columns have different units.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Each one's largest entry is positive. With `categorical="onehot"`, `encoded_names_` names the features.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components,)
"""
_PER_COMPONENT = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")


class Decomposition(Transformer, LinearEstimator):
    """This base finds orthogonal components, and projects rows onto them."""

    _constraints: ClassVar[Constraints] = {
        "n_oversamples": [whole(1, MAX_COUNT)],
        "power_iteration_normalizer": [one_of("auto", "QR", "LU", "none")],
        "random_state": RANDOM_STATES,
        "tol": [NOT_NEGATIVE],
        **FEATURE_CONSTRAINTS,
        "device": DEVICES,
    }
    _always_fitted: ClassVar[tuple[str, ...]] = ("n_features_in_", *_PER_COMPONENT)

    n_oversamples: int
    random_state: Any
    components_: Floats
    explained_variance_: Floats

    @collective
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit and transform, reading the data once."""
        rows = self._read_training_rows(X, sample_weight)
        return self.fit(rows)._projections(rows)

    def transform(self, X: Any) -> Any:
        """Return each row's coordinates along the components, or NaN for a dropped row."""
        return self._projections(X)

    @collective
    def inverse_transform(self, X: Any) -> Any:
        """Return the rows that have these coordinates, in their own units, with a column for each feature."""
        self._require_fitted()
        rows, count = read_rows(X, None, ExpectedColumns()), len(self.components_)
        if rows.columns != count:
            raise InputError(f"X has {rows.columns} columns, but there are {count} components.")
        model = _core.LinearModel()
        model.columns = count
        model.coefficients = doubles((self.components_ * getattr(self, "scale_", 1)).T * self._score_scales())
        model.intercepts = doubles(getattr(self, "mean_", np.zeros(self.components_.shape[1])))
        with self._job(rows) as job:
            return like_input(model.answers(job, _core.LinearAnswer.scores, True), rows.array)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @per_row
    def _projections(self, X: Any) -> Any:
        return self._answers(X, _core.LinearAnswer.scores, keeps_float32=True)

    def _score_scales(self) -> Floats:
        """Returns what each coordinate is divided by."""
        return np.ones(len(self.components_))

    def _model(self) -> _core.LinearModel:
        return self._projecting_onto(self.components_ / self._score_scales()[:, None])

    def _projecting_onto(self, directions: Floats) -> _core.LinearModel:
        model = self._model_with(directions)
        if hasattr(self, "mean_") and not hasattr(self, "scale_"):  # Standardising takes out the mean too.
            model.origin = doubles(self.mean_)
        return model

    def _decompose(self, rows: Rows, options: _core.ComponentOptions) -> tuple[_core.Components, dict[str, Any]]:
        options.oversamples, options.features = int(self.n_oversamples), self._feature_options(rows)
        options.seed = seed_of(0 if self.random_state is None else self.random_state)
        with self._job(rows) as job:
            found = _core.components_fit(job, options, largest_eigenpairs)
        variances = found.variances
        return found, self._feature_attributes(rows, found.model.features) | {
            "components_": found.model.coefficients.reshape(len(variances), -1),
            "explained_variance_": variances,
            "explained_variance_ratio_": variances / (found.total_variance or 1),
            "singular_values_": found.singular_values,
        }


@documented(_SHARED)
class PCA(Decomposition):
    """This finds the directions in which the rows vary most.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        A number of components, or the share of the variance that they must explain. "mle" is Minka's estimate of the
        rank. By default, all of them.
    whiten : bool, default=False
        Scale the coordinates to a variance of 1.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "randomized" is approximate. "auto" chooses it for a few components of over 2,048 dense features. The others
        all mean an exact method.
    iterated_power : int or "auto", default="auto"
        The randomised method's iterations, of one pass each. "auto" means 7.
    copy : bool, default=True
        It has no effect, as the rows are never changed.
    {shared}
    mean_, n_components_, n_samples_, noise_variance_

    Examples
    --------
    >>> import orefold as of
    >>> of.PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(9).tolist()
    [[0.6, 0.8]]
    """

    _constraints: ClassVar[Constraints] = {
        **Decomposition._constraints,
        "n_components": [whole(1, MAX_COUNT), interval(float, 0, 1, closed="neither"), one_of("mle"), NONE],
        "copy": [BOOLEAN],
        "whiten": [BOOLEAN],
        "svd_solver": [one_of("auto", "full", "covariance_eigh", "arpack", "randomized")],
        "iterated_power": [whole(0), one_of("auto")],
    }
    _always_fitted = (*Decomposition._always_fitted, "mean_", "noise_variance_")

    n_components: float | str | None
    whiten: bool
    svd_solver: str
    iterated_power: int | str
    noise_variance_: float

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @collective
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components. `y` is there for pipelines. With a table, `sample_weight` may name a column."""
        rows = self._read_training_rows(X, sample_weight)
        wanted = 0 if isinstance(self.n_components, str) else self.n_components or 0
        options = _core.ComponentOptions()
        options.components = int(wanted)
        options.method = _method_named(self.svd_solver, "auto")
        options.iterations = 7 if self.iterated_power == "auto" else int(self.iterated_power)
        found, attributes = self._decompose(rows, options)
        enough = None
        if self.n_components == "mle":
            enough = likeliest_rank(attributes["explained_variance_"], found.rows, attributes["components_"].shape[1])
        elif 0 < wanted < 1:
            enough = int(np.searchsorted(attributes["explained_variance_ratio_"].cumsum(), wanted, side="right")) + 1
        attributes |= {name: attributes[name][:enough].copy() for name in _PER_COMPONENT if enough}
        count, features = attributes["components_"].shape
        unbiased, others = found.rows / max(found.rows - 1, 1), min(features, found.rows) - count
        rest = max(found.total_variance - float(attributes["explained_variance_"].sum()), 0)
        attributes |= {
            "explained_variance_": attributes["explained_variance_"] * unbiased,
            "mean_": found.model.features.unstandardized(found.model.origin),
            "noise_variance_": rest * unbiased / others if others else 0.0,
        }
        self._set_fitted(rows, n_components_=count, n_samples_=found.rows, **attributes)
        return self

    def get_covariance(self) -> Floats:
        """Return the covariance matrix of the probabilistic model, in which the other components are equal noise."""
        return self._covariance_power(1)

    def get_precision(self) -> Floats:
        """Return the inverse of `get_covariance`."""
        return self._covariance_power(-1)

    @per_row
    def score_samples(self, X: Any) -> Any:
        """Return each row's log-likelihood under the probabilistic model: outliers score lowest."""
        rows = self._read_new_rows(X)
        model = self._projecting_onto(self._covariance_power(-0.5))
        with self._job(rows) as job:
            return like_input(model.answers(job, _core.LinearAnswer.log_density, False, self._log_peak()), rows.array)

    @collective
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of these rows."""
        with self._job(self._read_new_rows(X, sample_weight)) as job:
            return self._log_peak() - self._projecting_onto(self._covariance_power(-0.5)).mean_squared_scores(job) / 2

    def _score_scales(self) -> Floats:
        if not self.whiten:
            return super()._score_scales()
        return np.maximum(np.sqrt(self.explained_variance_), np.finfo(np.float64).eps)

    def _model_variances(self, must_be_positive: bool) -> Floats:
        """Returns the variance along each component, and then that of the noise for each other dimension."""
        self._require_fitted()
        count, features = self.components_.shape
        variances = np.maximum(np.pad(self.explained_variance_, (0, features - count)), self.noise_variance_)
        if must_be_positive and not variances.min() > 0:
            raise InputError("The rows have no variance in some direction, so no likelihood. Fit fewer components.")
        return variances

    def _covariance_power(self, power: float) -> Floats:
        count, features = self.components_.shape
        powers = self._model_variances(power < 0) ** power
        noise = powers[-1] if count < features else 0
        matrix = np.einsum("ki,kj->ij", self.components_ * (powers[:count, None] - noise), self.components_)
        return doubles(matrix + noise * np.eye(features))

    def _log_peak(self) -> float:
        return -float(np.log(2 * math.pi * self._model_variances(True)).sum()) / 2


@documented(_SHARED)
class TruncatedSVD(Decomposition):
    """This finds the leading right singular vectors. Unlike PCA, it does not centre the columns.

    Parameters
    ----------
    n_components : int, default=2
    algorithm : {"randomized", "arpack"}, default="randomized"
        With "arpack" the result is always exact. With "randomized" it is exact for up to 2,048 dense features,
        or 512 sparse ones.
    n_iter : int, default=5
        The randomised method's iterations, of one pass each.
    {shared}

    Examples
    --------
    >>> import orefold as of
    >>> of.TruncatedSVD(1).fit([[3, 4], [6, 8]]).components_.round(9).tolist()
    [[0.6, 0.8]]
    """

    _constraints: ClassVar[Constraints] = {
        **Decomposition._constraints,
        "n_components": [whole(1, MAX_COUNT)],
        "algorithm": [one_of("randomized", "arpack")],
        "n_iter": [whole(0)],
    }

    n_components: int
    algorithm: str
    n_iter: int

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @collective
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components. `y` is there for pipelines. With a table, `sample_weight` may name a column."""
        rows = self._read_training_rows(X, sample_weight)
        options = _core.ComponentOptions()
        options.components, options.iterations, options.centres = int(self.n_components), int(self.n_iter), False
        options.method = _method_named(self.algorithm, "randomized")
        self._set_fitted(rows, **self._decompose(rows, options)[1])
        return self


def _method_named(name: str, default: str) -> _core.Decomposer:
    if name == default:
        return _core.Decomposer.automatic
    return _core.Decomposer.randomized if name == "randomized" else _core.Decomposer.covariance
