import dataclasses
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.mpi import alone, collective, several_ranks
from orefold._cluster.parts import is_empty, is_for_dask
from orefold._cluster.rows import read_rows
from orefold._config import Devices
from orefold._data.categories import array_of, plain, read_table
from orefold._data.inputs import ExpectedColumns, Rows, as_unnamed_table, category_counts, columns_to_read
from orefold._data.scan import as_scan, source_of, with_saved
from orefold._data.vectors import with_vectors_as_columns
from orefold._errors import as_input_errors
from orefold._estimators.base import MAX_COUNT, seed_of
from orefold._estimators.classes import WITHOUT_BERNOULLI, Mixture, bernoulli_state, class_model
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    VERBOSITIES,
    Constraints,
    interval,
    one_of,
)
from orefold._estimators.distributed_methods import snapshot_of
from orefold._estimators.profiles import number_text, profiles
from orefold._sources.expressions import Expressions


class LatentClasses(Mixture):
    """This model clusters a table of numbers, categories and gaps, in the manner of AutoClass.

    Within a class the columns are independent, and each is Gaussian or categorical. A column of numbers that has only
    two values counts as a boolean one would. Missing values are skipped. A category that the training rows lacked
    favours no class, and is less likely than any that they had.

    Parameters
    ----------
    n_classes : int or "auto", default="auto"
        "auto" searches for the number with the lowest BIC, and warns if that is near `max_classes`.
    max_classes : int, default=20
        "auto" tries at most this many.
    categorical_features : list of names or positions, or a boolean mask, optional
        These columns of numbers are categories. Text, boolean and categorical columns always are.
    prior_strength : float, default=1.0
        Each prior is worth this many rows. The priors draw the classes' shares and each column's categories towards
        being equal, and each variance towards the classes' mean.
    tol : float, default=1e-4
        Stop once the lower bound changes by less.
    max_iter : int, default=200
    n_init : int, default=3
        This is the number of starts, of which the one with the highest `lower_bound_` is kept.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        If nonzero, `fit` shows its progress, and how threads share their sums, on standard error.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    n_classes_, n_iter_, n_features_in_ : int
    weights_ : ndarray of shape (n_classes_,)
        They hold each class's share, the largest first.
    means_, variances_ : ndarray of shape (n_classes_, n_features)
        They are NaN in a categorical column.
    categories_ : dict
        It has each categorical column's values, in order. The columns of an array are `c1`, `c2`, ...
    category_probabilities_ : ndarray of shape (n_classes_, all categories)
        The columns are in the order of `categories_`.
    converged_ : bool
    lower_bound_, lower_bounds_ : float, ndarray
        They hold the log-likelihood and log-prior for each row, at the start of the last iteration, and of each.
    bics_ : ndarray
        It is set only with "auto". It has the BIC of 1, 2, ... classes, which is infinite for a number that was
        skipped.
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import orefold as of
    >>> pets = {"says": ["woof"] * 30 + ["miaow"] * 20, "kilos": [20, 25, 30] * 10 + [3, 5] * 10}
    >>> model = of.LatentClasses(2, random_state=0).fit(pets)
    >>> model.impute({"says": [None], "kilos": [4]}).to_pylist()
    [{'says': 'miaow', 'kilos': 4}]
    """

    _constraints: ClassVar[Constraints] = {
        "n_classes": [interval(Integral, 1, _core.MAX_CLASSES, closed="both"), one_of("auto")],
        "max_classes": [interval(Integral, 1, _core.MAX_CLASSES, closed="both")],
        "categorical_features": [ARRAY_LIKE, NONE],
        "prior_strength": [interval(Real, 0, None, closed="neither")],
        "tol": [NOT_NEGATIVE],
        "max_iter": [interval(Integral, 1, None, closed="left")],
        "n_init": [interval(Integral, 1, MAX_COUNT, closed="both")],
        "random_state": RANDOM_STATES,
        "verbose": VERBOSITIES,
        "device": DEVICES,
    }
    _predictor_sources = ("weights_", "means_", "variances_", "category_probabilities_")
    _always_fitted = ("weights_", "means_", "variances_", "categories_", "category_probabilities_", "n_features_in_")
    _optional_state: ClassVar[dict[str, Any]] = {**WITHOUT_BERNOULLI, "_unseen_probability": 1.0}
    _saved_state = tuple(_optional_state)

    n_classes_: int
    weights_: NDArray[np.float64]
    means_: NDArray[np.float64]
    variances_: NDArray[np.float64]
    categories_: dict[str, list[Any]]
    category_probabilities_: NDArray[np.float64]
    _two_values: NDArray[np.float64]
    _high_probabilities: NDArray[np.float64]

    def __init__(
        self,
        n_classes: int | str = "auto",
        *,
        max_classes: int = 20,
        categorical_features: Sequence[str | int] | None = None,
        prior_strength: float = 1.0,
        tol: float = 1e-4,
        max_iter: int = 200,
        n_init: int = 3,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        device: Devices = "auto",
    ) -> None:
        self.n_classes = n_classes
        self.max_classes = max_classes
        self.categorical_features = categorical_features
        self.prior_strength = prior_strength
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    @collective
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the classes. `y` is there for pipelines. With a table, `sample_weight` may name a column."""
        rows = self._read_training_rows(X, sample_weight)
        with rows.job(self.device, verbose=bool(self.verbose)) as job:
            fit = _core.latent_fit(job, self._options(rows))
        model = fit.model
        classes = len(model.priors)
        self._set_fitted(
            rows,
            n_classes_=classes,
            weights_=model.priors,
            means_=model.means.reshape(classes, -1),
            variances_=model.variances.reshape(classes, -1),
            categories_=dict(rows.categories),
            category_probabilities_=model.probabilities.reshape(classes, -1),
            _unseen_probability=model.unseen_probability,
            **bernoulli_state(model),
            **self._search_attributes(fit, "max_classes"),
        )
        return self

    @collective
    def impute(self, X: Any) -> Any:
        """Fill each gap with the expected number or the most probable category, given the rest of its row.

        An array of numbers gives an array. Anything else gives a `pyarrow.Table` of the model's columns.
        """
        self._require_fitted()
        if is_for_dask(X):
            from orefold._cluster.dask_results import lazy_table

            return lazy_table(snapshot_of(self).impute, X)
        if several_ranks() and is_empty(X):
            return X
        with alone():
            return self._imputed(X)

    def _imputed(self, X: Any) -> Any:
        expected = self._expected()
        scan = as_scan(X)
        data = with_saved(scan._read_as(expected.read_spec) if scan else X, expected.expressions)
        source, known = source_of(data), expected.names
        if source is None:
            columns = as_unnamed_table(X, expected)
            if columns is None:
                return self._answers(X, _core.Answer.filled_row)
            source, known = source_of(columns), None
        assert source is not None
        source = with_vectors_as_columns(source, known)
        names = columns_to_read(source, known, [])
        self._require_width(len(names))
        table = read_table(source, names, expected.categories_among(names) or {}).rename_columns(self._column_names())
        rows = read_rows(table, None, dataclasses.replace(expected, expressions=Expressions()))
        filled = self._answers(rows, _core.Answer.filled_row)
        result = [self._filled(name, table[name], filled[:, at]) for at, name in enumerate(table.column_names)]
        if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
            return np.column_stack(result).astype(np.float64)
        return pa.table(result, names=table.column_names)

    def describe(self) -> pa.Table:
        """Say which columns set each class apart: a row for each class and column, the most telling first.

        `influence` is the Kullback-Leibler divergence, in nats, of the class's values from those of all classes.
        """
        self._require_fitted()
        return profiles(self._column_names(), self.weights_, self.means_, self.variances_, self._discrete_columns())

    def _discrete_columns(self) -> dict[str, tuple[Sequence[Any], NDArray[np.float64]]]:
        """Returns the values of each column that is not Gaussian, and each class's probabilities of them."""
        names = self._column_names()
        shares = np.split(self.category_probabilities_, np.cumsum(self._category_counts())[:-1], axis=1)
        found: dict[str, tuple[Sequence[Any], NDArray[np.float64]]] = {
            name: (self.categories_[name], own) for name, own in zip(names, shares, strict=True) if own.size
        }
        for name, (low, high), highs in zip(names, self._two_values, self._high_probabilities.T, strict=False):
            if low < high:
                found[name] = [number_text(low), number_text(high)], np.column_stack([1 - highs, highs])
        return found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _filled(self, name: str, given: pa.ChunkedArray, filled: NDArray[np.float64]) -> pa.ChunkedArray:
        if name not in self.categories_:
            return pa.chunked_array([filled]) if pc.any(pc.is_null(given, nan_is_null=True)).as_py() else given
        column = plain(given.combine_chunks())
        if column.null_count == 0 or not self.categories_[name]:
            return given
        guesses = plain(array_of(self.categories_[name])).take(np.maximum(filled, 0).astype(np.int64))
        kind = column.type if pa.types.is_floating(column.type) and column.null_count < len(column) else guesses.type
        with as_input_errors():
            return pa.chunked_array([pc.coalesce(column.cast(kind), guesses.cast(kind))])

    def _read_training_rows(self, data: Any, sample_weight: Any = None) -> Rows:
        self._check_parameters()
        forced = () if self.categorical_features is None else list(self.categorical_features)
        return read_rows(data, sample_weight, ExpectedColumns(learns_categories=True, forced=forced))

    def _options(self, rows: Rows) -> _core.LatentOptions:
        options = _core.LatentOptions()
        options.classes = 0 if self.n_classes == "auto" else int(self.n_classes)
        options.max_classes = int(self.max_classes)
        options.categories = category_counts(rows.shown_names, rows.categories)
        options.prior_strength = float(self.prior_strength)
        options.tolerance = float(self.tol)
        options.max_iterations = min(int(self.max_iter), MAX_COUNT)
        options.restarts = int(self.n_init)
        options.seed = seed_of(self.random_state)
        return options

    def _new_predictor(self) -> _core.Predictor:
        model = class_model(self, self.weights_, self.means_, self.variances_)
        model.unseen_probability = getattr(
            self, "_unseen_probability", 1.0
        )  # The attributes may have been set by hand.
        return model.predictor(True)
