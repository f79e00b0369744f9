"""This module has exact nearest neighbours, and the classifier and the regressor that use them."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import whole_target
from orefold._config import Devices, current_settings
from orefold._data.arrays import is_mapped_file, on_host
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.labels import Labels
from orefold._data.paths import PathLike
from orefold._errors import FormatError, InputError
from orefold._estimators.classifier import Classifier
from orefold._estimators.constraints import DEVICES, Constraints, interval, one_of
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.distributed_references import distributed_references
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.features import FEATURE_CONSTRAINTS, NumericEstimator
from orefold._estimators.references import EncodedRows, References, encode
from orefold._estimators.regressor import Regressor
from orefold._scoring.predictions import Predictions

_CONSTRAINTS: Constraints = {
    "n_neighbors": [interval(Integral, 1, _core.MAX_NEIGHBORS, closed="both")],
    "metric": [one_of("euclidean", "cosine")],
    **FEATURE_CONSTRAINTS,
    "device": DEVICES,
}


class _Neighbors(NumericEstimator):
    """This base keeps the reference rows, and searches them."""

    _constraints = _CONSTRAINTS
    _always_fitted = ("n_features_in_", "n_samples_fit_", "effective_metric_", "_rows", "_kept_rows")
    _saved_state: ClassVar[tuple[str, ...]] = ("_rows", "_kept_rows")

    n_neighbors: int
    metric: str
    n_samples_fit_: int
    effective_metric_: str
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
        from scipy.sparse import csr_matrix

        if mode not in ("connectivity", "distance"):
            raise InputError(f"mode must be 'connectivity' or 'distance', not {mode!r}.")
        distances, rows = map(on_host, self.kneighbors(X, n_neighbors))
        found = rows >= 0
        values = distances[found] if mode == "distance" else np.ones(np.count_nonzero(found))
        starts = np.concatenate([[0], found.sum(axis=1).cumsum()])
        return csr_matrix((values, rows[found], starts), shape=(len(rows), self.n_samples_fit_))

    def save(self, path: PathLike) -> None:
        """Write the model, with all of its rows, to a file that `orefold.load` reads in this and later releases."""
        self._require_fitted()
        current_settings().require_memory(2 * on_host(self._rows).nbytes, "a model file with all of its rows")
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
    def _rows(self, values: NDArray[np.floating]) -> None:
        values = np.ascontiguousarray(values)
        self._references = References(EncodedRows(values, is_mapped_file(values)))

    def _needs_client(self) -> bool:
        return self._references.needs_client

    def _check_loaded(self) -> None:
        is_matrix = self._rows.ndim == 2 and self._rows.dtype in (np.float32, np.float64)
        if not is_matrix or len(self._rows) != self.n_samples_fit_:
            raise FormatError("The model's rows do not fit its description.")

    def _fit(self, rows: Rows, **attributes: Any) -> Self:
        plain, encoded = encode(rows, self.device, self.metric, self._feature_options(rows))
        if rows.labels is not None or rows.targets is not None:
            attributes["_targets"] = whole_target(rows, everywhere=True)
        references = References(plain)
        if rows.distributed is not None:
            references = distributed_references(rows.distributed, plain, self.metric, encoded.features)
        if rows.distributed is None or not rows.distributed.is_remote:  # A client may lack the workers' devices.
            references.prepare(self.device)
        attributes |= self._feature_attributes(rows, encoded.features)
        self._set_fitted(
            rows,
            n_samples_fit_=encoded.rows,
            effective_metric_=self.metric,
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

    def _search(self, data: Any, kind: _core.NeighborResultKind, count: int | None = None, width: int = 0) -> Any:
        self._require_fitted()
        features = self._features()
        count = self._count_to_find(count, data is None)
        queries = None
        if data is not None:
            queries = encode(self._read_new_rows(data), self.device, self.effective_metric_, features)[0]
        by_distance = getattr(self, "weights", None) == "distance"
        metric = _core.Metric[self.effective_metric_]
        spec = _core.NeighborResultSpec(kind, count, metric, data is None, by_distance, width)
        return self._references.search(self.device, spec, queries, getattr(self, "_targets", None))


class NearestNeighbors(_Neighbors):
    """This finds the rows that are nearest to each query in float64 arithmetic, the same on any CPU and on the GPU.

    An array of floats in memory that needs no encoding is not copied, so it must not change while in use.

    Parameters
    ----------
    n_neighbors : int, default=5
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is one less the cosine. A row of zeros is 1 from every row but another of zeros.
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
    effective_metric_ : str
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

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "euclidean",
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.standardize = standardize
        self.categorical = categorical
        self.on_missing = on_missing
        self.device = device

    @collective
    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows to search. `y` is there for pipelines."""
        return self._fit(self._read_training_rows(X))


class _SupervisedNeighbors(_Neighbors):
    """This base also keeps a target for each reference row, for the classifier and the regressor."""

    _constraints: ClassVar[Constraints] = {
        **_CONSTRAINTS,
        "weights": [one_of("uniform", "distance")],
    }
    _saved_state = (*_Neighbors._saved_state, "_targets")
    _targets: NDArray[Any]

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        metric: str = "euclidean",
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.standardize = standardize
        self.categorical = categorical
        self.on_missing = on_missing
        self.device = device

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
    weights : {"uniform", "distance"}, default="uniform"
        With "distance", a vote weighs the inverse of its distance. If any neighbour is an exact match, only those vote.
    n_neighbors, metric, standardize, categorical, on_missing, device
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
        return self._search(X, _core.NeighborResultKind.shares, width=len(self.classes_))[0]

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        if X is not None:
            return super()._predictions(X, y, sample_weight)
        rows, labels = self._read_labelled(self._stand_in(), y, sample_weight, ExpectedColumns())
        return Predictions(Labels(self.classes_, self._predict_codes(None)), labels, rows.weights and rows.weights())

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        self._require_fitted()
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
    n_neighbors, weights, metric, standardize, categorical, on_missing, device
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
        means = self._search(X, _core.NeighborResultKind.means, width=self._targets[0].size)[0]
        return means[:, 0] if self._targets.ndim == 1 else means

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        if X is not None:
            return super()._predictions(X, y, sample_weight)
        rows, targets = self._read_targeted(self._stand_in(), y, sample_weight, ExpectedColumns())
        return Predictions.of_targets(self.predict(None), targets, rows.weights and rows.weights())

    def _targets_are_valid(self) -> bool:
        return self._targets.dtype == np.float64 and self._targets.ndim <= 2 and self._targets.size > 0
