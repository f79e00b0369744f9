"""This module has gradient-boosted trees, which are the same on every device and cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from orefold import _core
from orefold._config import Devices
from orefold._data.arrays import doubles, on_host
from orefold._data.inputs import Rows
from orefold._errors import InputError
from orefold._estimators.base import documented
from orefold._estimators.boosted_trees import BoostedTrees, Boosting, ColumnKey
from orefold._estimators.classifier import Classifier, class_weights
from orefold._estimators.constraints import ARRAY_LIKE, NONE, Constraints, instance_of, interval, one_of
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.early_stopping import GivenRows
from orefold._estimators.regressor import Regressor, central_output

_Kind = _core.EnsemblePredictionKind

_SHARED_DOCUMENTATION = """
    learning_rate : float, default=0.1
    max_iter : int, default=100
        This is the most rounds. A round has a tree for each class if there are more than two, or for each quantile.
    max_leaf_nodes : int or None, default=31
        The splits that gain most are made first.
    max_depth : int, optional
    min_samples_leaf : int, default=20
    l2_regularization : float, default=0.0
    max_features : float, default=1.0
        This share of the columns is drawn for each split.
    subsample : float, default=1.0
        About this share of the rows is drawn for each round.
    max_bins : int, default=255
        Each column is cut into at most so many bins, and 255 is the limit. Missing values have one more.
    categorical_features : list of names or positions, a boolean mask, or "from_dtype", default="from_dtype"
        These columns of numbers hold categories. Text, booleans and categorical types always do.
    monotonic_cst : list or dict of 1, 0 and -1, optional
        With 1, the prediction never falls as the column rises, and with -1 it never rises.
    interaction_cst : "pairwise", "no_interactions", or list of sets of names or positions, optional
        Only the columns of one set may share a branch. Those that no set names form one more.
    warm_start : bool, default=False
        Keep the fitted trees and bins, and add rounds up to `max_iter`.
    early_stopping : "auto" or bool, default="auto"
        Stop when the loss on held-out rows no longer falls. `"auto"` does so above 10,000 rows, or with `X_val`.
    scoring : str, function or None, default="loss"
        Early stopping goes by the loss, by one of scikit-learn's scorers, or with `None` by `score`.
    validation_fraction : float, int or None, default=0.1
        About this share or number of the rows is held out. With `None`, early stopping goes by the training loss.
    n_iter_no_change : int, default=10
    tol : float, default=1e-7
    verbose : int, default=0
        If nonzero, `fit` shows its progress on standard error.
    random_state : int, RandomState or None, default=None
        It decides the held-out rows and the samples.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    n_iter_, n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        They hold the negated loss or the score before each round and after the last, with early stopping.
    feature_importances_ : ndarray of shape (n_features,)
        They hold each column's share of the gains of all splits.
    categories_ : dict
    is_categorical_, n_features_in_, feature_names_in_"""


@documented(_SHARED_DOCUMENTATION)
class HistGradientBoostingClassifier(BoostedTrees, Classifier):
    """These are gradient-boosted trees for classes. They take categorical columns and missing values as they are.

    Parameters
    ----------
    loss : "log_loss", default="log_loss"
    class_weight : dict or "balanced", optional
        It multiplies `sample_weight`.
    {shared}
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> import orefold as of
    >>> days = {"sky": ["sun", "fog", "rain"] * 40, "walk": [1, 1, 0] * 40}
    >>> of.HistGradientBoostingClassifier().fit(days, "walk").predict({"sky": ["rain", "sun"]}).tolist()
    [0, 1]
    """

    _constraints: ClassVar[Constraints] = {
        **BoostedTrees._constraints,
        "loss": [one_of("log_loss")],
        "class_weight": [instance_of(dict), one_of("balanced"), NONE],
    }
    _always_fitted = (*BoostedTrees._always_fitted, "classes_")

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Sequence[ColumnKey] | str | None = "from_dtype",
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        interaction_cst: Sequence[Sequence[ColumnKey]] | str | None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each row's probability of each class."""
        return self._mapped(X, _Kind.response)

    @per_row
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, on the host."""
        return np.log(on_host(self.predict_proba(X)))

    @per_row
    def decision_function(self, X: Any) -> Any:
        """Return the margins: the log-odds of the second class, or for more classes one column for each."""
        return self._without_single_output(self._mapped(X, _Kind.margins))

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the classes that are predicted after each round, on the host."""
        return (self.classes_[on_host(codes)] for codes in self._staged(X, _Kind.label))

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield the probabilities after each round."""
        return self._staged(X, _Kind.response)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """Yield the margins after each round."""
        return map(self._without_single_output, self._staged(X, _Kind.margins))

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        return self._mapped(X, _Kind.label)

    def _read_training(self, given: GivenRows) -> Boosting:
        rows, labels = self._read_labelled(*given, self._untrained())
        if self._continues():
            rows, labels = self._among_classes(rows, labels, None)
        if len(labels.classes) < 2:
            raise InputError(f"Boosting needs at least two classes, but y has only one class: {labels.classes[0]}.")
        options = self._options(rows)
        options.classes = len(labels.classes)
        options.class_weights = class_weights(self.get_params()["class_weight"], labels)
        return Boosting(rows, options, {"classes_": labels.classes})

    def _read_validation(self, given: GivenRows) -> Rows:
        return self._among_classes(*self._read_labelled(*given, self._expected()), None)[0]

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if self._loss != "log_loss" or len(self._baseline) != (len(self.classes_) if len(self.classes_) != 2 else 1):
            raise InputError("its trees do not fit its classes")


@documented(_SHARED_DOCUMENTATION)
class HistGradientBoostingRegressor(BoostedTrees, Regressor):
    """These are gradient-boosted trees for numbers. They take categorical columns and missing values as they are.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma"}, default="squared_error"
    quantile : float or list of floats, optional
        With `loss="quantile"`, this is the quantile to predict. An ascending list gives a column for each, and those
        never cross. `score` then judges the one nearest the median.
    {shared}
    """

    _constraints: ClassVar[Constraints] = {
        **BoostedTrees._constraints,
        "loss": [one_of("squared_error", "absolute_error", "quantile", "poisson", "gamma")],
        "quantile": [interval(Real, 0, 1, closed="neither"), ARRAY_LIKE, NONE],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | Sequence[float] | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Sequence[ColumnKey] | str | None = "from_dtype",
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        interaction_cst: Sequence[Sequence[ColumnKey]] | str | None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @per_row
    def predict(self, X: Any) -> Any:
        """Return each row's predicted value, or for several quantiles one column for each."""
        return self._without_single_output(self._mapped(X, _Kind.response))

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the predictions after each round."""
        return map(self._without_single_output, self._staged(X, _Kind.response))

    def _read_training(self, given: GivenRows) -> Boosting:
        rows = self._read_single_target(*given, self._untrained())
        options = self._options(rows)
        if (quantile := self.get_params()["quantile"]) is None and self.loss == "quantile":
            raise InputError("loss='quantile' needs quantile, such as 0.9 or [0.1, 0.5, 0.9].")
        options.quantiles = doubles(np.atleast_1d(quantile if self.loss == "quantile" else []))
        return Boosting(rows, options, {})

    def _read_validation(self, given: GivenRows) -> Rows:
        return self._read_single_target(*given, self._expected())

    def _scored_prediction(self, rows: Rows) -> Any:
        predicted = self.predict(rows)
        return predicted if len(self._baseline) == 1 else on_host(predicted)[:, central_output(self)]

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if self._loss == "log_loss":
            raise InputError("its trees are those of a classifier")
