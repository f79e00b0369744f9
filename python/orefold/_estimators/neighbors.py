"""This module has exact nearest neighbours, and the classifier and the regressor that use them."""

import itertools
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import whole_target
from orefold._config import Devices, current_settings
from orefold._data.arrays import doubles, is_mapped_file, on_host
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.labels import Labels
from orefold._data.paths import PathLike
from orefold._data.sparse import is_sparse, sparse_result, sparse_source
from orefold._errors import FormatError, InputError
from orefold._estimators.classifier import Classifier
from orefold._estimators.constraints import (
    CALLABLE,
    DEVICES,
    JOBS,
    NONE,
    Constraints,
    instance_of,
    interval,
    one_of,
    whole,
)
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.distributed_references import distributed_references
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.features import FEATURE_CONSTRAINTS, NumericEstimator
from orefold._estimators.neighbor_metrics import METRICS, Metric
from orefold._estimators.references import EncodedRows, References, Search, encode
from orefold._estimators.regressor import Regressor
from orefold._scoring.predictions import Predictions

_CONSTRAINTS: Constraints = {
    "n_neighbors": [interval(Integral, 1, _core.MAX_NEIGHBORS, closed="both")],
    "algorithm": [one_of("auto", "ball_tree", "kd_tree", "brute")],
    "leaf_size": [whole(1)],
    "metric": [one_of(*METRICS)],
    "p": [interval(Real, 0, None, closed="right"), NONE],
    "metric_params": [instance_of(dict), NONE],
    "n_jobs": JOBS,
    **FEATURE_CONSTRAINTS,
    "device": DEVICES,
}


class _Neighbors(NumericEstimator):
    """This base keeps the reference rows, and searches them."""

    _constraints = _CONSTRAINTS
    _always_fitted = ("n_features_in_", "n_samples_fit_", "effective_metric_", "_rows", "_kept_rows")
    _saved_state: ClassVar[tuple[str, ...]] = ("_rows", "_row_starts", "_row_columns", "_kept_rows")
    _takes_sparse = True

    n_neighbors: int
    metric: str
    p: float | None
    metric_params: dict[str, Any] | None
    n_samples_fit_: int
    effective_metric_: str
    effective_metric_params_: dict[str, Any]
    _references: References
    _kept_rows: int

    @per_row
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return each query's distances and row numbers, the nearest first. The lowest row number wins a tie.

        Without `X`, each fitted row is a query, and is not its own neighbour.
        """
        distances, rows = self._search(X, _core.NeighborResultKind.neighbors, n_neighbors)
        return (distances, rows) if return_distance else rows

    @per_row
    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """Return a SciPy CSR matrix with a row for each query, holding 1 or the distance for each neighbour."""
        _check_mode(mode)
        distances, rows = map(on_host, self.kneighbors(X, n_neighbors))
        found = rows >= 0
        return self._graph(found.sum(axis=1), distances[found], rows[found], mode)

    def save(self, path: PathLike) -> None:
        """Write the model, with all of its rows, to a file that `orefold.load` reads in this and later releases."""
        self._require_fitted()
        current_settings().require_memory(
            2 * on_host(self._saved_value("_rows")).nbytes, "a model file with all of its rows"
        )
        super().save(path)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_references", None) is not None:
            state["_rows"] = on_host(self._rows)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_rows"})
        if "_rows" in state:
            self._rows = state["_rows"]

    @property
    def _rows(self) -> Any:
        return self._references.whole()

    @_rows.setter
    def _rows(self, values: Any) -> None:
        values = values if is_sparse(values) else np.ascontiguousarray(values)
        self._references = References(EncodedRows(values, is_mapped_file(values)))

    def _needs_client(self) -> bool:
        return self._references.needs_client

    def _saved_value(self, name: str) -> Any:
        """A model file holds sparse rows as their three arrays."""
        part = {"_rows": "data", "_row_starts": "indptr", "_row_columns": "indices"}.get(name)
        if part and is_sparse(self._rows):
            return getattr(self._rows, part)
        return None if part and name != "_rows" else super()._saved_value(name)

    def _check_loaded(self) -> None:
        self.__dict__.setdefault("effective_metric_params_", {})
        starts, columns = (self.__dict__.pop(name, None) for name in ("_row_starts", "_row_columns"))
        if starts is not None:
            width = self._metric().width(self.n_features_in_)
            self._rows = csr_array((self._rows, columns, starts), (self.n_samples_fit_, width))
            sparse_source(self._rows)
        is_matrix = self._rows.ndim == 2 and (starts is not None or self._rows.dtype in (np.float32, np.float64))
        if not is_matrix or self._rows.shape[0] != self.n_samples_fit_:
            raise FormatError("The model's rows do not fit its description.")
        self._metric().measure()

    def _fit(self, rows: Rows, **attributes: Any) -> Self:
        with self._own_threads():
            return self._keep_references(rows, attributes)

    def _keep_references(self, rows: Rows, attributes: dict[str, Any]) -> Self:
        metric = Metric.of(self.metric, self.p, self.metric_params)
        if metric.name == "haversine" and self.standardize:
            raise InputError("The haversine metric needs the angles as they are. Give standardize=False.")
        if metric.name == "inner_product" and getattr(self, "weights", None) == "distance":
            raise InputError("weights='distance' needs a distance, and an inner product is not one.")
        plain, encoded = encode(rows, self.device, metric, self._feature_options(rows))
        if rows.labels is not None or rows.targets is not None:
            attributes["_targets"] = whole_target(rows, everywhere=True)
        references = References(plain)
        if rows.distributed is not None:
            references = distributed_references(rows.distributed, plain, metric, encoded.features)
        if rows.distributed is None or not rows.distributed.is_remote:  # A client may lack the workers' devices.
            references.prepare(self.device)
        attributes |= self._feature_attributes(rows, encoded.features)
        self._set_fitted(
            rows,
            n_samples_fit_=encoded.rows,
            effective_metric_=metric.name,
            effective_metric_params_=metric.params,
            _references=references,
            _kept_rows=encoded.kept_rows,
            **attributes,
        )
        return self

    def _count_to_find(self, asked: int | None, skips_self: bool) -> int:
        count = self.n_neighbors if asked is None else asked
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise InputError(f"n_neighbors must be a whole number of at least 1, not {count!r}.")
        if int(count) + skips_self > self._kept_rows:
            raise InputError(
                f"There are too few rows for {count} neighbours: n_neighbors = {count}, n_samples_fit = "
                f"{self._kept_rows}{', and a row is not its own neighbour' if skips_self else ''}. Ask for fewer."
            )
        return int(count)

    def _metric(self) -> Metric:
        return Metric(self.effective_metric_, self.effective_metric_params_)

    def _search(self, data: Any, kind: _core.NeighborResultKind, count: int | None = None, width: int = 0) -> Any:
        self._require_fitted()
        self._check_parameters()
        count, by_distance = self._count_to_find(count, data is None), getattr(self, "weights", None) == "distance"
        spec = _core.NeighborResultSpec(kind, count, self._metric().measure(), data is None, by_distance, width)

        def search(job: _core.Job, references: _core.References, queries: EncodedRows, first: int) -> tuple[Any, ...]:
            known = getattr(self, "_targets", None)
            return _core.search_neighbors(job, references, spec, *queries.for_engine(), known, first)

        return self._run(data, search)

    def _run(self, data: Any, search: Search) -> tuple[Any, ...]:
        with self._own_threads():
            queries = None
            if data is not None:
                queries = encode(self._read_new_rows(data), self.device, self._metric(), self._features())[0]
            return self._references.search(self.device, search, queries)

    def _graph(self, counts: NDArray[Any], distances: NDArray[Any], rows: NDArray[Any], mode: str) -> Any:
        values = distances if mode == "distance" else np.ones(len(rows))
        return sparse_result((values, rows, np.append(0, counts.cumsum())), shape=(len(counts), self.n_samples_fit_))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise InputError(f"mode must be 'connectivity' or 'distance', not {mode!r}.")


def _as_lists(values: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.object_]:
    bounds = itertools.pairwise([0, *counts.cumsum().tolist()])
    return np.fromiter((values[first:last] for first, last in bounds), object, len(counts))


class NearestNeighbors(_Neighbors):
    """This finds the rows that are nearest to each query in float64 arithmetic, the same on any CPU and on the GPU.

    An array of floats in memory that needs no encoding is not copied, so it must not change while in use.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
        This is the default of `radius_neighbors`.
    metric : str, default="minkowski"
        The others are "euclidean", "sqeuclidean", "seuclidean", "manhattan", "chebyshev", "canberra", "haversine",
        "cosine", "inner_product", "hamming", "jaccard", "dice", "rogerstanimoto", "russellrao" and "sokalsneath".
        "cosine" is one less the cosine. A row of zeros is 1 from every row but another of zeros. The distance of
        "inner_product" is the negated product, so the largest product is nearest.
    p : float, default=2
        This is the power of "minkowski", which is Manhattan for 1 and Euclidean for 2.
    metric_params : dict, optional
        "minkowski" takes `p`, and `w` with a weight for each feature. "seuclidean" needs `V`, with their variances.
    algorithm, leaf_size
        These have no effect, as every method finds the same rows.
    n_jobs : int, optional
        The most threads to use. By default, all that `orefold.config` allows.
    standardize : bool, default=False
        Give each column mean 0 and variance 1 first. Distances are then in those units.
    categorical : {"error", "onehot"}, default="error"
        "onehot" gives each value of a text, boolean or categorical column a column of its own, which holds 0 or 1.
    on_missing : {"error", "drop", "mean"}, default="error"
        A dropped row keeps its number, and is nobody's neighbour. A dropped query gets -1 and NaN.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"
        "auto" uses a GPU if either side is on one, or if the search is large.

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
    effective_metric_, effective_metric_params_ : str, dict
        This was the metric at the time of the fit.
    feature_names_in_, mean_, scale_, categories_, encoded_names_, fill_values_
        They are as in `KMeans`.

    Examples
    --------
    >>> import orefold as of
    >>> distances, rows = of.NearestNeighbors(2).fit([[0], [2], [7]]).kneighbors([[6]])
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 4.0]], [[2, 1]])
    """

    _constraints: ClassVar[Constraints] = {**_CONSTRAINTS, "radius": [interval(Real, -math.inf, None, "right"), NONE]}

    radius: float

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @collective
    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows to search. `y` is there for pipelines."""
        return self._fit(self._read_training_rows(X))

    @per_row
    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Return, for each query, an array of the distances that are at most `radius`, and one of those rows' numbers.

        They are in the order of the rows, or with `sort_results` the nearest first. `radius` may have a value for each
        query. Without `X`, each fitted row is a query, and is not its own neighbour.
        """
        counts, distances, rows = self._search_radius(X, radius, sort_results)
        return (_as_lists(distances, counts), _as_lists(rows, counts)) if return_distance else _as_lists(rows, counts)

    @per_row
    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Return a SciPy CSR matrix with a row for each query, holding 1 or the distance for each row within `radius`.

        A row's entries always have the nearest first, as scikit-learn's `metric="precomputed"` wants.
        """
        _check_mode(mode)
        counts, distances, rows = self._search_radius(X, radius, True)
        return self._graph(counts, distances, rows, mode)

    @per_row
    def _search_radius(self, X: Any, asked: Any, nearest_first: bool) -> tuple[Any, ...]:
        """Returns each query's number of neighbours, and then the distances and the row numbers of them all."""
        self._require_fitted()
        radii = doubles(self.radius if asked is None else asked)
        if not radii.size or np.isnan(radii).any():
            raise InputError("radius must be a number, or have one for each query.")
        spec = _core.NeighborResultSpec(
            _core.NeighborResultKind.neighbors, 1, self._metric().measure(), X is None, False, 0
        )

        def search(job: _core.Job, references: _core.References, queries: EncodedRows, first: int) -> tuple[Any, ...]:
            return _core.search_radius(
                job, references, spec, *queries.for_engine(), radii.max(), bool(nearest_first), first
            )

        counts, distances, rows = self._run(X, search)
        if radii.size == 1:
            return counts, distances, rows
        if radii.shape != counts.shape:
            raise InputError(f"radius has the shape {radii.shape}, but there are {len(counts)} queries.")
        queries = np.repeat(np.arange(len(counts)), counts)
        kept = distances <= radii[queries]
        return np.bincount(queries[kept], minlength=len(counts)), distances[kept], rows[kept]


class _SupervisedNeighbors(_Neighbors):
    """This base also keeps a target for each reference row, for the classifier and the regressor."""

    _constraints: ClassVar[Constraints] = {
        **_CONSTRAINTS,
        "weights": [one_of("uniform", "distance"), CALLABLE, NONE],
    }
    _saved_state = (*_Neighbors._saved_state, "_targets")
    _targets: NDArray[Any]
    weights: str | Callable[[Any], Any] | None

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Any], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _shares_by_function(self, data: Any) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """Returns each neighbour's share under a callable `weights`, and its target. A dropped query has NaNs."""
        assert callable(self.weights)
        distances, rows = map(on_host, self._search(data, _core.NeighborResultKind.neighbors))
        weights = np.where(rows < 0, np.nan, self.weights(distances))
        if not (totals := weights.sum(axis=1, keepdims=True)).all():
            raise InputError("The function in weights gives all of a query's neighbours a weight of zero.")
        return weights / totals, self._targets[rows]

    def _stand_in(self) -> NDArray[np.float64]:
        """Returns a placeholder for the fitted rows, beside which their targets and weights can be read."""
        self._require_fitted()
        return np.broadcast_to(0.0, (len(self._references.own_rows()), 1))

    def _targets_are_valid(self) -> bool:
        raise NotImplementedError

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if len(self._targets) != self.n_samples_fit_ or not self._targets_are_valid():
            raise FormatError("The model's targets do not fit its rows.")


class KNeighborsClassifier(Classifier, _SupervisedNeighbors):
    """This model classifies a row by the votes of its exact nearest neighbours.

    Parameters
    ----------
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", a vote weighs the inverse of its distance. If any neighbour is an exact match, only those vote.
        A callable takes an array of distances, and returns their weights.
    n_neighbors, metric, p, metric_params, algorithm, leaf_size, n_jobs, standardize, categorical, on_missing, device
        They are as in `NearestNeighbors`.

    Attributes
    ----------
    classes_, class_count_ : ndarray of shape (n_classes,)
        The model also has the attributes of `NearestNeighbors`.

    Examples
    --------
    >>> import orefold as of
    >>> of.KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"]).predict([[0.5]]).tolist()
    ['a']
    """

    class_count_: NDArray[np.int64]

    @collective
    def fit(self, X: Any, y: Any) -> Self:
        """Take the rows to search, and their classes. With a table, `y` may name a column."""
        rows, labels = self._read_labelled(X, y, None, self._untrained())
        return self._fit(rows, classes_=labels.classes, class_count_=labels.counts())

    @scorable
    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes. If `X` is `None`, each fitted row is judged by the others."""
        self._require_fitted()
        if callable(self.weights):
            shares, codes = self._shares_by_function(X)
            return np.stack([(shares * (codes == code)).sum(axis=1) for code in range(len(self.classes_))], axis=1)
        return self._search(X, _core.NeighborResultKind.shares, width=len(self.classes_))[0]

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        if X is not None:
            return super()._predictions(X, y, sample_weight)
        rows, labels = self._read_labelled(self._stand_in(), y, sample_weight, ExpectedColumns())
        return Predictions(Labels(self.classes_, self._predict_codes(None)), labels, rows.weights and rows.weights())

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        self._require_fitted()
        if callable(self.weights):
            shares = self.predict_proba(X)
            return np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1)).astype(np.int32)
        return self._search(X, _core.NeighborResultKind.winner, width=len(self.classes_))[1]

    def _targets_are_valid(self) -> bool:
        codes = self._targets
        return bool(
            codes.dtype == np.int32 and codes.ndim == 1 and 0 <= codes.min() <= codes.max() < len(self.classes_)
        )


class KNeighborsRegressor(Regressor, _SupervisedNeighbors):
    """This model predicts the mean target of a row's exact nearest neighbours.

    Parameters
    ----------
    weights, n_neighbors, metric, p, metric_params
    algorithm, leaf_size, n_jobs, standardize, categorical, on_missing, device
        They are as in `KNeighborsClassifier`. The attributes are those of `NearestNeighbors`.

    Examples
    --------
    >>> import orefold as of
    >>> of.KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.2]]).tolist()
    [15.0]
    """

    @collective
    def fit(self, X: Any, y: Any) -> Self:
        """Take the rows to search, and one target or several for each. With a table, `y` may name a column."""
        return self._fit(self._read_targeted(X, y, None, self._untrained())[0])

    @scorable
    @per_row
    def predict(self, X: Any) -> Any:
        """Return the neighbours' mean, or NaN for a dropped row.

        If `X` is `None`, each fitted row is judged by the others.
        """
        self._require_fitted()
        if callable(self.weights):
            return np.einsum("qk,qk...->q...", *self._shares_by_function(X))
        means = self._search(X, _core.NeighborResultKind.means, width=self._targets[0].size)[0]
        return means[:, 0] if self._targets.ndim == 1 else means

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        if X is not None:
            return super()._predictions(X, y, sample_weight)
        rows, targets = self._read_targeted(self._stand_in(), y, sample_weight, ExpectedColumns())
        return Predictions.of_targets(self.predict(None), targets, rows.weights and rows.weights())

    def _targets_are_valid(self) -> bool:
        return self._targets.dtype == np.float64 and self._targets.ndim <= 2 and self._targets.size > 0
