import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import as_matrix, doubles, like_input, on_host
from orefold._data.inputs import Rows
from orefold._data.sparse import is_sparse
from orefold._errors import InputError
from orefold._estimators.base import MAX_COUNT, seed_of
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    DEVICES,
    NOT_NEGATIVE,
    RANDOM_STATES,
    VERBOSITIES,
    Constraints,
    interval,
    one_of,
)
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.features import FEATURE_CONSTRAINTS, NumericEstimator, encoded_names
from orefold._estimators.transformer import Transformer

_RANDOM_RESTARTS = 10


class KMeans(Transformer, ClusterMixin, NumericEstimator):
    """This is exact k-means, with the same bits on any number of threads, on any CPU and on the GPU.

    Each row's label is the centre that float64 arithmetic finds nearest, and the lowest index wins a tie.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        This says how to start. An array is in the units of the data. `init(X, n_clusters, random_state=...)` returns
        one for each start, and needs `X` to be an array or a sparse matrix.
    n_init : "auto" or int, default="auto"
        This is the number of starts, of which the lowest inertia is kept. "auto" is 10 for "random" or a
        callable, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once the centres' squared steps sum to at most `tol` times the mean variance of the columns.
    verbose : int, default=0
        If nonzero, `fit` shows its progress, and how threads share their sums, on standard error.
    random_state : int, RandomState or None, default=None
    copy_x, algorithm
        These have no effect. The rows are never changed, and every algorithm gives the same labels.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", rows and centres are scaled to unit length, and distances are Euclidean between those.
    standardize : bool, default=False
        Give each column mean 0 and variance 1 first. Distances and inertia are then in those units.
    categorical : {"error", "onehot"}, default="error"
        "onehot" gives each value of a text, boolean or categorical column a column of its own, which holds 0 or 1.
    on_missing : {"error", "drop", "mean"}, default="error"
        A dropped row keeps its place in every result, with the label -1 and NaN for the rest.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"
        "auto" uses a GPU if the data is on one, or if the job is large.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        They are in the units of the data. They are float32 for float32 data, and otherwise float64.
    labels_ : int32 array of shape (n_samples,)
        They are on the GPU if the data was. Labels that exceed a quarter of `memory_limit` are in a mapped temporary
        file. A rank has those of its own rows, and Dask's data has lazy ones.
    inertia_ : float
        This is the weighted sum of squared distances to the nearest centre.
    cluster_sizes_, cluster_inertia_ : ndarray of shape (n_clusters,)
        They hold each cluster's number of rows, and its share of the inertia.
    center_shifts_ : ndarray of shape (n_iter_,)
        For each iteration, it has the sum of the squared distances that the centres moved.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        They are set only for data with named columns. Later tables are matched to these by name.
    mean_, scale_, standardized_centers_ : ndarray
        They are set only with `standardize`. Distances are measured to `standardized_centers_`.
    categories_, encoded_names_ : dict, ndarray of str
        They are set only with "onehot", and hold each categorical column's values in order, and the names of the
        centres' columns.
    fill_values_ : ndarray
        They are set only with `on_missing="mean"`.

    Examples
    --------
    >>> import orefold as of
    >>> model = of.KMeans(2, init=[[0], [5]]).fit([[0], [1], [10], [11]])
    >>> model.cluster_centers_.ravel().tolist(), model.predict([[9]]).tolist()
    ([0.5, 10.5], [1])
    """

    _constraints: ClassVar[Constraints] = {
        "n_clusters": [interval(Integral, 1, _core.MAX_CLUSTERS, closed="both")],
        "init": [one_of("k-means++", "random"), ARRAY_LIKE, CALLABLE],
        "n_init": [one_of("auto"), interval(Integral, 1, MAX_COUNT, closed="both")],
        "max_iter": [interval(Integral, 1, None, closed="left")],
        "tol": [NOT_NEGATIVE],
        "verbose": VERBOSITIES,
        "random_state": RANDOM_STATES,
        "copy_x": [BOOLEAN],
        "algorithm": [one_of("lloyd", "elkan")],
        "metric": [one_of("euclidean", "cosine")],
        **FEATURE_CONSTRAINTS,
        "device": DEVICES,
    }
    _always_fitted = ("cluster_centers_", "labels_", "inertia_", "n_features_in_", "_metric")
    _saved_state = ("_metric",)
    _takes_sparse = True

    cluster_centers_: NDArray[np.floating]
    labels_: Any
    inertia_: float
    cluster_sizes_: NDArray[np.int64]
    cluster_inertia_: NDArray[np.float64]
    center_shifts_: NDArray[np.float64]
    n_iter_: int
    mean_: NDArray[np.float64]
    scale_: NDArray[np.float64]
    standardized_centers_: NDArray[np.floating]
    _metric: str

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.standardize = standardize
        self.categorical = categorical
        self.on_missing = on_missing
        self.device = device

    @collective
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `y` is there for pipelines. With a table, `sample_weight` may name a column."""
        rows = self._read_training_rows(X, sample_weight)
        fit, labels = min((self._run(rows, each) for each in self._starts(rows)), key=lambda run: run[0].inertia)
        if (found := np.count_nonzero(fit.cluster_sizes)) < self.n_clusters:
            warnings.warn(
                f"Only {found} of the {self.n_clusters} clusters have rows. The data may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._set_fitted(rows, labels_=like_input(labels, rows.array), **self._attributes_of(rows, fit))
        if rows.distributed is not None and rows.distributed.is_remote:
            self.labels_ = self.predict(rows)
        return self

    @collective
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @collective
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit and transform, reading the data once."""
        rows = self._read_training_rows(X, sample_weight)
        return self.fit(rows)._distances(rows)

    @per_row
    def predict(self, X: Any) -> Any:
        """Return the index of each row's nearest centre."""
        return self._apply(_core.kmeans_predict, self._read_new_rows(X))

    def transform(self, X: Any) -> Any:
        """Return each row's distance to every centre."""
        return self._distances(X)

    @per_row
    def score_samples(self, X: Any) -> Any:
        """Return each row's squared distance to its nearest centre, negated: outliers score lowest.

        An unseen category counts as a column of its own, which is 0 in every centre.
        """
        return self._apply(_core.kmeans_score_rows, self._read_new_rows(X))

    @collective
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the inertia of these rows, negated."""
        with self._read_new_rows(X, sample_weight).job(self.device) as job:
            return -_core.kmeans_inertia(job, self._model())

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @per_row
    def _distances(self, X: Any) -> Any:
        return self._apply(_core.kmeans_transform, self._read_new_rows(X))

    def _saved_parameter(self, name: str) -> Any:
        return self.cluster_centers_ if name == "init" and callable(self.init) else super()._saved_parameter(name)

    def _run(self, rows: Rows, options: _core.KMeansOptions) -> tuple[_core.KMeansFit, Any]:
        with self._job(rows, verbose=bool(self.verbose)) as job:
            return _core.kmeans_fit(job, options)

    def _starts(self, rows: Rows) -> list[_core.KMeansOptions]:
        """Returns the options of each call to the engine, which makes its own restarts unless `init` is a callable."""
        if not callable(self.init):
            if not isinstance(self.init, str) and self.n_init not in ("auto", 1):
                warnings.warn(f"init is an array, so there is one start, not n_init={self.n_init}.", RuntimeWarning, 4)
            return [self._options(rows, self.init)]
        if rows.array is None or rows.distributed is not None:
            raise InputError("A callable init needs all the rows in one array. Give the starting centres instead.")
        random = check_random_state(self.random_state)
        count = _RANDOM_RESTARTS if self.n_init == "auto" else int(self.n_init)
        return [self._options(rows, self.init(rows.array, self.n_clusters, random_state=random)) for _ in range(count)]

    def _options(self, rows: Rows, init: Any) -> _core.KMeansOptions:
        options = _core.KMeansOptions()
        options.clusters = int(self.n_clusters)
        options.max_iterations = min(int(self.max_iter), MAX_COUNT)
        options.tolerance = float(self.tol)
        options.metric = _core.Metric[self.metric]
        options.features = self._feature_options(rows)
        if not isinstance(init, str):
            options.start_from(self._start(init, len(encoded_names(rows)) if rows.categories else rows.columns))
            return options
        random = init == "random"
        options.seeding = _core.Seeding.random if random else _core.Seeding.plus_plus
        options.restarts = (_RANDOM_RESTARTS if random else 1) if self.n_init == "auto" else int(self.n_init)
        options.seed = seed_of(self.random_state)
        return options

    def _start(self, init: Any, columns: int) -> NDArray[Any]:
        given = as_matrix(init.toarray() if is_sparse(init) else on_host(init))
        start: NDArray[Any] = np.ascontiguousarray(given, np.float32 if given.dtype == np.float32 else np.float64)
        if start.shape != (self.n_clusters, columns):
            raise InputError(
                f"init has shape {start.shape}, not (n_clusters, n_features) = {(self.n_clusters, columns)}."
            )
        return start

    def _attributes_of(self, rows: Rows, fit: _core.KMeansFit) -> dict[str, Any]:
        attributes = {
            "cluster_centers_": fit.centres(unstandardizes=bool(self.standardize)).reshape(self.n_clusters, -1),
            "inertia_": fit.inertia,
            "cluster_sizes_": fit.cluster_sizes,
            "cluster_inertia_": fit.cluster_inertia,
            "center_shifts_": fit.shifts,
            "n_iter_": fit.iterations,
            "_metric": self.metric,
        }
        if self.standardize:
            attributes["standardized_centers_"] = fit.centres(unstandardizes=False).reshape(self.n_clusters, -1)
        return attributes | self._feature_attributes(rows, fit.model.features)

    def _model(self) -> _core.KMeansModel:
        model = _core.KMeansModel()
        model.features = self._features()
        model.columns = self.n_features_in_
        model.metric = _core.Metric[getattr(self, "_metric", self.metric)]  # Centres may have been set by hand.
        model.centres = doubles(getattr(self, "standardized_centers_", self.cluster_centers_))
        return model

    def _apply(self, method: Callable[[_core.Job, _core.KMeansModel], Any], rows: Rows) -> Any:
        model = self._model()
        with rows.job(self.device) as job:
            return like_input(method(job, model), rows.array)
