import sys
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices, current_settings
from orefold._data.arrays import doubles
from orefold._data.inputs import Rows
from orefold._errors import InputError
from orefold._estimators.base import MAX_COUNT, seed_of
from orefold._estimators.classes import Mixture
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    VERBOSITIES,
    Constraints,
    interval,
    one_of,
)
from orefold._estimators.features import FEATURE_CONSTRAINTS, NumericEstimator, encoded_names

_STARTS = {
    "kmeans": _core.Start.kmeans,
    "k-means++": _core.Start.plus_plus,
    "random_from_data": _core.Start.random_rows,
    "random": _core.Start.random,
}


class GaussianMixture(NumericEstimator, Mixture):
    """This is a mixture of Gaussians, fitted by expectation-maximisation with one read of the data for each iteration.

    On one kind of device, no thread count, technique or memory limit changes a bit of the result.

    Parameters
    ----------
    n_components : int or "auto", default=1
        "auto" searches for the number with the lowest BIC, and warns if that is near `max_components`.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float, default=1e-3
        Stop once the mean log-likelihood changes by less.
    reg_covar : float, default=1e-6
        This is added to every variance.
    max_iter : int, default=100
    n_init : int, default=1
        This is the number of starts, of which the one with the highest `lower_bound_` is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
    weights_init, means_init, precisions_init : array, optional
        Each replaces that part of the start. They have the shapes and units of the fitted attributes.
    random_state : int, RandomState or None, default=None
    warm_start : bool, default=False
        Start from the last fit, if there is one.
    verbose : int, default=0
        If nonzero, `fit` shows its progress, and how threads share their sums, on standard error.
    verbose_interval : int, default=10
        With `verbose`, the lower bound is printed after every so many iterations of each start.
    max_components : int, default=50
        "auto" tries at most this many.
    standardize : bool, default=False
        Give each column mean 0 and variance 1 first. Covariances, precisions and likelihoods are then in those units.
    categorical : {"error", "onehot"}, default="error"
        "onehot" gives each value of a text, boolean or categorical column a column of its own.
    on_missing : {"error", "drop", "mean"}, default="error"
        A dropped row keeps its place in every result, with the label -1 and NaN for the rest.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : float64 ndarray
        They have scikit-learn's shapes. `means_` is in the units of the data.
    n_components_, n_iter_, n_features_in_ : int
    converged_ : bool
    lower_bound_, lower_bounds_ : float, ndarray
        They hold the mean log-likelihood at the start of the last iteration, and of each.
    bics_ : ndarray
        It is set only with "auto". It has the BIC of 1, 2, ... components, which is infinite for a number that was
        skipped. A component gets no credit for shrinking onto rounded values, or onto too few rows for its covariance.
    feature_names_in_, categories_, encoded_names_, fill_values_, mean_, scale_, standardized_means_
        They are as in `KMeans`.

    Examples
    --------
    >>> import orefold as of
    >>> model = of.GaussianMixture(2, means_init=[[0], [9]], random_state=0).fit([[0], [2], [10], [12]])
    >>> model.means_.round(3).ravel().tolist(), model.predict([[9]]).tolist()
    ([1.0, 11.0], [1])
    """

    _constraints: ClassVar[Constraints] = {
        "n_components": [interval(Integral, 1, _core.MAX_CLASSES, closed="both"), one_of("auto")],
        "covariance_type": [one_of("full", "tied", "diag", "spherical")],
        "tol": [NOT_NEGATIVE],
        "reg_covar": [NOT_NEGATIVE],
        "max_iter": [interval(Integral, 0, None, closed="left")],
        "n_init": [interval(Integral, 1, MAX_COUNT, closed="both")],
        "init_params": [one_of(*_STARTS)],
        "weights_init": [ARRAY_LIKE, NONE],
        "means_init": [ARRAY_LIKE, NONE],
        "precisions_init": [ARRAY_LIKE, NONE],
        "random_state": RANDOM_STATES,
        "warm_start": [BOOLEAN],
        "verbose": VERBOSITIES,
        "verbose_interval": [interval(Integral, 1, None, closed="left")],
        "max_components": [interval(Integral, 1, _core.MAX_CLASSES, closed="both")],
        **FEATURE_CONSTRAINTS,
        "device": DEVICES,
    }
    _predictor_sources = (
        "weights_",
        "means_",
        "standardized_means_",
        "precisions_cholesky_",
        "fill_values_",
        "mean_",
        "scale_",
    )
    _saved_state = ("_covariance_type",)
    _always_fitted = (
        *("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "n_features_in_"),
        *_saved_state,
    )

    weights_: NDArray[np.float64]
    means_: NDArray[np.float64]
    covariances_: NDArray[np.float64]
    precisions_: NDArray[np.float64]
    precisions_cholesky_: NDArray[np.float64]
    n_components_: int
    n_iter_: int
    converged_: bool
    lower_bound_: float
    _covariance_type: str

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        max_components: int = 50,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.max_components = max_components
        self.standardize = standardize
        self.categorical = categorical
        self.on_missing = on_missing
        self.device = device

    @collective
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components. `y` is there for pipelines. With a table, `sample_weight` may name a column."""
        rows = self._read_training_rows(X, sample_weight)
        options = self._options(rows)
        with rows.job(self.device, verbose=bool(self.verbose)) as job:
            fit, precisions = _core.mixture_fit(job, options, self._print_bound if self.verbose else None)
        model = fit.model
        means = model.means.reshape(len(model.weights), -1)
        shape = self._matrix_shape(*means.shape)
        self._set_fitted(
            rows,
            n_components_=len(means),
            _covariance_type=self.covariance_type,
            weights_=model.weights,
            means_=model.features.unstandardized(means).reshape(means.shape),
            covariances_=model.covariances.reshape(shape),
            precisions_=precisions.reshape(shape),
            precisions_cholesky_=model.factors.reshape(shape),
            **({"standardized_means_": means} if self.standardize else {}),
            **self._feature_attributes(rows, model.features),
            **self._search_attributes(fit, "max_components"),
        )
        return self

    def sample(self, n_samples: int = 1) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Draw rows, in the units and columns of `means_`, and say which component each came from."""
        self._require_fitted()
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise InputError(f"n_samples must be a whole number, and at least 1, not {n_samples!r}.")
        components, columns = self.means_.shape
        current_settings().require_memory(32 * int(n_samples) * columns, "the sample")
        random = check_random_state(self.random_state)
        counts = random.multinomial(n_samples, self.weights_ / self.weights_.sum())
        parts = []
        for component, count in enumerate(counts):
            noise = random.standard_normal((count, columns))
            factor = self.precisions_cholesky_[... if self._fitted_covariance() == "tied" else component]
            spread = np.linalg.solve(factor.T, noise.T).T if factor.ndim == 2 else noise / factor
            parts.append(self.means_[component] + spread * getattr(self, "scale_", 1))
        return np.concatenate(parts), np.repeat(np.arange(components), counts)

    def _print_bound(self, iteration: int, bound: float) -> None:
        if iteration % self.verbose_interval == 0:
            print(f"Iteration {iteration}, lower bound = {bound:.8f}", file=sys.stderr)

    def _matrix_shape(self, components: int, columns: int) -> tuple[int, ...]:
        shapes = {
            "full": (components, columns, columns),
            "tied": (columns, columns),
            "diag": (components, columns),
            "spherical": (components,),
        }
        return shapes[self.covariance_type]

    def _options(self, rows: Rows) -> _core.MixtureOptions:
        options = _core.MixtureOptions()
        options.components = 0 if self.n_components == "auto" else int(self.n_components)
        options.max_components = int(self.max_components)
        options.covariance = _core.Covariance[self.covariance_type]
        options.tolerance = float(self.tol)
        options.regularisation = float(self.reg_covar)
        options.max_iterations = min(int(self.max_iter), MAX_COUNT)
        options.restarts = int(self.n_init)
        options.start = _STARTS[self.init_params]
        options.seed = seed_of(self.random_state)
        options.features = self._feature_options(rows)
        start = {
            "weights_init": self.weights_init,
            "means_init": self.means_init,
            "precisions_init": self.precisions_init,
        }
        if self.warm_start and hasattr(self, "n_features_in_"):
            self._require_like_the_last_fit(rows)
            start = {"weights_": self.weights_, "means_": self.means_, "precisions_": self.precisions_}
            options.components = options.components or self.n_components_
            options.earlier_bound = self.lower_bound_
        if any(value is not None for value in start.values()):
            self._set_start(options, start, len(encoded_names(rows)))
        return options

    def _fitted_covariance(self) -> str:
        return getattr(self, "_covariance_type", self.covariance_type)  # The attributes may have been set by hand.

    def _require_like_the_last_fit(self, rows: Rows) -> None:
        if self.covariance_type != (fitted := self._fitted_covariance()):
            raise InputError(f"warm_start needs the covariance_type of the last fit, {fitted!r}.")
        has_names = rows.names is not None and hasattr(self, "feature_names_in_")
        if (has_names and rows.names != self._column_names()) or (
            list(rows.categories.values()) != list(getattr(self, "categories_", {}).values())
        ):
            raise InputError("warm_start needs the columns and categories of the last fit, in the same order.")

    def _set_start(self, options: _core.MixtureOptions, start: dict[str, Any], columns: int) -> None:
        components = options.components
        if components == 0:
            raise InputError("weights_init, means_init and precisions_init need a number as n_components.")
        shapes = (components,), (components, columns), self._matrix_shape(components, columns)
        parts = [np.empty(0) if value is None else doubles(value) for value in start.values()]
        for (name, value), part, shape in zip(start.items(), parts, shapes, strict=True):
            if value is not None and part.shape != shape:
                raise InputError(f"{name} has shape {part.shape}, but this mixture needs {shape}.")
        weights, _, precisions = parts
        if weights.size and not abs(weights.sum() - 1) <= 1e-6:
            raise InputError(f"weights_init must sum to 1, not {weights.sum()}.")
        if self.covariance_type in ("full", "tied") and precisions.size and not _is_symmetric(precisions):
            raise InputError("precisions_init must be finite, symmetric and positive definite.")
        options.weights, options.means, options.precisions = parts

    def _new_predictor(self) -> _core.Predictor:
        model = _core.MixtureModel()
        model.features = self._features()
        model.columns = self.n_features_in_
        model.covariance = _core.Covariance[self._fitted_covariance()]
        model.regularisation = float(self.reg_covar)
        model.weights = doubles(self.weights_)
        model.means = doubles(getattr(self, "standardized_means_", self.means_))
        model.factors = doubles(self.precisions_cholesky_)
        return model.predictor()


def _is_symmetric(matrices: NDArray[np.float64]) -> bool:
    return bool(np.all(abs(matrices - matrices.swapaxes(-1, -2)) <= 1e-5 * abs(matrices).max()))
