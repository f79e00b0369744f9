"""This module has naive Bayes for numbers, for mixed tables and for counts."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import doubles
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._errors import InputError
from orefold._estimators.classes import WITHOUT_BERNOULLI, ClassEstimator, bernoulli_state, class_model
from orefold._estimators.classifier import Classifier
from orefold._estimators.constraints import ARRAY_LIKE, BOOLEAN, DEVICES, NONE, NOT_NEGATIVE, Constraints
from orefold._estimators.distributed_methods import per_row

_SUMS_PER_NUMBER = 3
_LEAST_ALPHA = 1e-10


class _Bayes(Classifier, ClassEstimator):
    """This base of the naive Bayes classifiers implements `fit`, `partial_fit` and the log-probabilities."""

    class_count_: NDArray[np.float64]

    def _untrained(self) -> ExpectedColumns:
        return ExpectedColumns()

    def _columns_without_values(self) -> list[int]:
        return []

    def _attributes(self, rows: Rows, classes: int, is_more: bool) -> dict[str, Any]:
        raise NotImplementedError

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone. With a table, `y` and `sample_weight` may name columns."""
        self._check_parameters()
        rows, labels = self._read_labelled(X, y, sample_weight, self._untrained())
        self._set_fitted(rows, classes_=labels.classes, **self._attributes(rows, len(labels.classes), False))
        return self

    @collective
    def partial_fit(self, X: Any, y: Any, classes: ArrayLike | None = None, sample_weight: Any = None) -> Self:
        """Learn from these rows as well. The first call must name all `classes`."""
        self._check_parameters()
        is_more = hasattr(self, "classes_")
        expected = self._untrained()
        if is_more:
            undecided = self._columns_without_values() if expected.learns_categories else []
            expected = dataclasses.replace(
                self._expected(), learns_categories=expected.learns_categories, undecided=undecided
            )
        rows, labels = self._among_classes(*self._read_labelled(X, y, sample_weight, expected), classes)
        if is_more:
            rows = self._as_fitted_columns(rows)
        self._set_fitted(rows, classes_=labels.classes, **self._attributes(rows, len(labels.classes), is_more))
        return self

    @per_row
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`."""
        return self._answers(X, _core.Answer.log_probabilities)

    @per_row
    def predict_joint_log_proba(self, X: Any) -> Any:
        """For each row and class, return the logarithm of the class's prior times its density at the row."""
        return self._answers(X, _core.Answer.log_joints)

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        return self._answers(X, _core.Answer.label)

    def _as_fitted_columns(self, rows: Rows) -> Rows:
        self._require_width(rows.columns)
        renamed = dict(zip(rows.shown_names, self._column_names(), strict=True))
        categories = {renamed[name]: values for name, values in rows.categories.items()}
        names = self._column_names() if hasattr(self, "feature_names_in_") else None
        return dataclasses.replace(rows, names=names, categories=categories)


def _given_priors(priors: ArrayLike | None, classes: int, name: str) -> NDArray[np.float64]:
    given = np.empty(0) if priors is None else doubles(priors)
    if priors is not None and given.shape != (classes,):
        raise InputError(
            f"Number of priors must match number of classes: {name} has shape {given.shape}, not ({classes},)."
        )
    return given


class _ColumnBayes(_Bayes):
    """This base models each column by itself. It keeps exact sums, so any split into batches gives the same bits."""

    _saved_state: ClassVar[tuple[str, ...]] = ("_sums",)
    _predictor_sources = ("class_prior_", "theta_", "var_", "category_probabilities_")
    _is_gaussian: ClassVar[bool]
    _sums: NDArray[np.float64]  # It is indexed by [term][class][slot]; see docs/formats.md.

    priors: ArrayLike | None
    var_smoothing: float
    class_prior_: NDArray[np.float64]
    theta_: NDArray[np.float64]
    var_: NDArray[np.float64]

    def _estimate(
        self, rows: Rows, classes: int, is_more: bool, alpha: float
    ) -> tuple[_core.BayesEstimate, dict[str, Any]]:
        options = _core.BayesOptions()
        options.classes = classes
        options.categories = category_counts(rows.shown_names, rows.categories)
        options.alpha = alpha
        options.var_smoothing = float(self.var_smoothing)
        options.priors = _given_priors(self.priors, classes, "priors")
        if self.priors is not None and not np.isclose(options.priors.sum(), 1):
            raise InputError(f"The sum of the priors should be 1, not {options.priors.sum()}.")
        with rows.job(self.device) as job:
            earlier = self._earlier_statistics(rows) if is_more else _core.BayesStatistics()
            estimate = _core.bayes_fit(job, options, self._is_gaussian, earlier)
        slots = 1 + int(np.where(options.categories > 0, options.categories, _SUMS_PER_NUMBER).sum())
        return estimate, {
            "class_count_": estimate.class_weights,
            "class_prior_": estimate.model.priors,
            "theta_": estimate.model.means.reshape(classes, -1),
            "var_": estimate.model.variances.reshape(classes, -1),
            "_sums": estimate.statistics.sums.reshape(-1, classes, slots),
        }

    def _columns_without_values(self) -> list[int]:
        counts = self._category_counts()
        last_slots = np.cumsum(np.where(counts > 0, counts, _SUMS_PER_NUMBER))
        is_all_missing = (self._sums[..., last_slots] == self._sums[..., :1]).all(axis=(0, 1))
        return np.flatnonzero(is_all_missing & (counts == 0)).tolist()

    def _earlier_statistics(self, rows: Rows) -> _core.BayesStatistics:
        statistics = _core.BayesStatistics()
        statistics.sums = self._earlier_sums(rows)
        return statistics

    def _earlier_sums(self, rows: Rows) -> NDArray[np.float64]:
        """Returns the sums so far, with zeros for the categories that are new in these rows."""
        if not rows.categories:
            return doubles(self._sums)
        padded = np.pad(self._sums, ((0, 0), (0, 0), (0, 1)))
        slots = [0]
        first = 1
        for name in rows.shown_names:
            earlier = getattr(self, "categories_", {}).get(name, ())
            positions = {value: first + code for code, value in enumerate(earlier)}
            now = rows.categories.get(name)
            slots += [positions.get(value, -1) for value in now] if now else range(first, first + _SUMS_PER_NUMBER)
            first += len(earlier) or _SUMS_PER_NUMBER
        return doubles(padded[..., slots])

    def _new_predictor(self) -> _core.Predictor:
        return class_model(self, self.class_prior_, self.theta_, self.var_).predictor(not self._is_gaussian)


class GaussianNB(_ColumnBayes):
    """This is Gaussian naive Bayes. Its means and variances are exact, and the same on any device and in any batches.

    Parameters
    ----------
    priors : array of shape (n_classes,), optional
        The default is each class's share of the weight.
    var_smoothing : float, default=1e-9
        This share of the greatest variance of a column is added to every variance.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : float64 ndarray of shape (n_classes, n_features)
    epsilon_ : float
        This was added to the variances. It comes from all rows so far, with their weights.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import orefold as of
    >>> of.GaussianNB().fit([[0], [2], [10], [12]], ["a", "a", "b", "b"]).predict([[9]]).tolist()
    ['b']
    """

    _constraints: ClassVar[Constraints] = {
        "priors": [ARRAY_LIKE, NONE],
        "var_smoothing": [NOT_NEGATIVE],
        "device": DEVICES,
    }
    _always_fitted = ("classes_", "class_prior_", "theta_", "var_", "_sums", "n_features_in_")
    _is_gaussian = True

    def __init__(
        self, *, priors: ArrayLike | None = None, var_smoothing: float = 1e-9, device: Devices = "auto"
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.device = device

    def _attributes(self, rows: Rows, classes: int, is_more: bool) -> dict[str, Any]:
        estimate, attributes = self._estimate(rows, classes, is_more, 0)
        return attributes | {"epsilon_": estimate.smoothing}


class NaiveBayes(_ColumnBayes):
    """This is naive Bayes on a table whose columns are each Gaussian or categorical.

    A column of numbers that has only two values counts as a boolean one would. One that is mostly zero in some class
    has a probability of zero, and a Gaussian of its other values. Missing values, and categories that the training
    rows lacked, are skipped.

    Parameters
    ----------
    alpha : float, default=1.0
        This is added in each class to the count of each category, of each of a column's two values, and of the zeros
        and the other values of a column that is mostly zero.
    var_smoothing : float, default=1e-9
        This share of a column's own variance is added to each class's, so a column's units do not matter.
    priors : array of shape (n_classes,), optional
        The default is each class's share of the weight.
    categorical_features : list of names or positions, or a boolean mask, optional
        These columns of numbers are categories. Text, boolean and categorical columns always are.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        They are NaN in a categorical column. In one that is mostly zero, they describe the other values.
    categories_ : dict
        It has each categorical column's values, in order. `partial_fit` adds those that are new.
    category_probabilities_ : ndarray of shape (n_classes, all categories)
        The columns are in the order of `categories_`.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import orefold as of
    >>> days = {"sky": ["sun", "sun", "rain", None], "degrees": [25, 21, 9, 12], "walk": [True, True, False, False]}
    >>> of.NaiveBayes().fit(days, "walk").predict({"sky": [None], "degrees": [22]}).tolist()
    [True]
    """

    _constraints: ClassVar[Constraints] = {
        "alpha": [NOT_NEGATIVE],
        "categorical_features": [ARRAY_LIKE, NONE],
        **GaussianNB._constraints,
    }
    _always_fitted = (*GaussianNB._always_fitted, "categories_", "category_probabilities_")
    _optional_state: ClassVar[dict[str, Any]] = {
        **WITHOUT_BERNOULLI,
        "_zeros": np.empty((0, 0, 0)),
        "_zero_probabilities": np.empty((0, 0)),
    }
    _saved_state = (*GaussianNB._saved_state, *_optional_state)
    _is_gaussian = False
    _two_values: NDArray[np.float64]
    _zeros: NDArray[np.float64]

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        priors: ArrayLike | None = None,
        categorical_features: Sequence[str | int] | None = None,
        device: Devices = "auto",
    ) -> None:
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.priors = priors
        self.categorical_features = categorical_features
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _untrained(self) -> ExpectedColumns:
        forced = () if self.categorical_features is None else list(self.categorical_features)
        return ExpectedColumns(learns_categories=True, forced=forced)

    def _attributes(self, rows: Rows, classes: int, is_more: bool) -> dict[str, Any]:
        estimate, attributes = self._estimate(rows, classes, is_more, float(self.alpha))
        return {
            **attributes,
            **bernoulli_state(estimate.model),
            "categories_": dict(rows.categories),
            "category_probabilities_": estimate.model.probabilities.reshape(classes, -1),
            "_zeros": estimate.statistics.zeros.reshape(-1, classes, 1 + rows.columns),
            "_zero_probabilities": estimate.model.zero_probabilities.reshape(classes, -1),
        }

    def _earlier_statistics(self, rows: Rows) -> _core.BayesStatistics:
        statistics = super()._earlier_statistics(rows)
        statistics.two_values, statistics.zeros = doubles(self._two_values), doubles(self._zeros)
        return statistics


class MultinomialNB(_Bayes):
    """This is naive Bayes on counts, such as those of words. A SciPy sparse matrix stays sparse, on the GPU too.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        This is added to the counts. With 0, a row that no class could have produced gets the priors.
    force_alpha : bool, default=True
        If false, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If false, the classes are equally likely.
    class_prior : array of shape (n_classes,), optional
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import orefold as of
    >>> of.MultinomialNB().fit([[5, 0], [0, 4]], ["ham", "spam"]).predict([[1, 3]]).tolist()
    ['spam']
    """

    _constraints: ClassVar[Constraints] = {
        "alpha": [NOT_NEGATIVE, ARRAY_LIKE],
        "force_alpha": [BOOLEAN],
        "fit_prior": [BOOLEAN],
        "class_prior": [ARRAY_LIKE, NONE],
        "device": DEVICES,
    }
    _always_fitted = ("classes_", "class_log_prior_", "feature_count_", "feature_log_prob_", "n_features_in_")
    _predictor_sources = ("class_log_prior_", "feature_log_prob_")

    class_log_prior_: NDArray[np.float64]
    feature_count_: NDArray[np.float64]
    feature_log_prob_: NDArray[np.float64]

    def __init__(
        self,
        *,
        alpha: float | ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        device: Devices = "auto",
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags

    def _untrained(self) -> ExpectedColumns:
        return ExpectedColumns(takes_sparse=True, has_counts=True)

    def _expected(self) -> ExpectedColumns:
        return dataclasses.replace(super()._expected(), takes_sparse=True, has_counts=True)

    def _options(self, classes: int) -> _core.CountOptions:
        options = _core.CountOptions()
        options.classes = classes
        alpha = doubles(self.alpha)
        if not self.force_alpha and (is_tiny := (alpha >= 0) & (alpha < _LEAST_ALPHA)).any():
            warnings.warn(
                f"alpha is raised to {_LEAST_ALPHA}. To keep it as it is, set force_alpha=True.", stacklevel=5
            )
            alpha = np.where(is_tiny, _LEAST_ALPHA, alpha)
        options.alpha = alpha
        is_uniform = self.class_prior is None and not self.fit_prior
        options.priors = _given_priors(
            np.full(classes, 1 / classes) if is_uniform else self.class_prior, classes, "class_prior"
        )
        return options

    def _attributes(self, rows: Rows, classes: int, is_more: bool) -> dict[str, Any]:
        earlier = np.column_stack([self.feature_count_, self.class_count_]) if is_more else ()
        with rows.job(self.device) as job:
            totals, log_priors, log_shares = _core.bayes_fit_counts(job, self._options(classes), doubles(earlier))
        totals = totals.reshape(classes, -1)
        return {
            "class_count_": totals[:, -1].copy(),
            "feature_count_": totals[:, :-1],
            "class_log_prior_": log_priors,
            "feature_log_prob_": log_shares.reshape(classes, -1),
        }

    def _new_predictor(self) -> _core.Predictor:
        model = _core.CountModel()
        model.log_priors, model.log_probabilities = doubles(self.class_log_prior_), doubles(self.feature_log_prob_)
        return model.predictor()
