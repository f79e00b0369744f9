"""This module has the multilayer perceptrons."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from orefold._cluster.mpi import all_gather, collective
from orefold._cluster.rows import read_rows, with_scaled_targets
from orefold._config import Devices
from orefold._data.arrays import on_host
from orefold._data.indicators import as_sparse, has_several_columns, matching_rows
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.labels import Labels
from orefold._data.long_arrays import converted
from orefold._data.sparse import is_sparse
from orefold._errors import InputError
from orefold._estimators.classifier import Classifier
from orefold._estimators.constraints import Constraints, one_of
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.network import Network
from orefold._estimators.regressor import Regressor
from orefold._scoring.predictions import Predictions


class MLPClassifier(Classifier, Network):
    """This neural network gives each class a probability, or each of several labels.

    One seed gives the same weights on any number of threads, in memory and out of core.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
    alpha : float, default=0.0001
        This is the strength of the L2 penalty.
    max_iter : int, default=200
        Train for at most this many epochs, or iterations of L-BFGS.
    tol : float, default=1e-4
        This is the least gain that counts as progress, or for L-BFGS the slope that counts as level.
    batch_size, shuffle, learning_rate_init, n_iter_no_change
        These are for Adam and SGD. They and the next three rows are as in scikit-learn.
    beta_1, beta_2, epsilon
        These are for Adam.
    learning_rate, power_t, momentum, nesterovs_momentum
        These are for SGD.
    max_fun : int, default=15000
        L-BFGS takes at most this many passes.
    early_stopping : bool, default=False
        Hold out `validation_fraction` of the rows, and keep the weights that score best on them. L-BFGS does not.
    warm_start : bool, default=False
        `fit` goes on from where the last call stopped, with the optimiser's state.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Print each iteration's loss on standard error.
    standardize, categorical, on_missing
        They are as in `KMeans`. The first call learns them, and those that go on from it add only new categories.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        There is one for each layer. They are float32 if all the training rows were.
    classes_, class_count_ : ndarray of shape (n_classes,)
        With several labels, `classes_` numbers the columns of `y`, and there is no `class_count_`.
    loss_, loss_curve_, best_loss_, validation_scores_, best_validation_score_
    n_iter_, t_, n_layers_, n_outputs_, out_activation_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import orefold as of
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> of.MLPClassifier(20, solver="lbfgs", random_state=0).fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
    [0, 1, 1, 0]
    """

    _always_fitted = (*Network._always_fitted, "classes_")
    _saved_state = (*Network._saved_state, "_predicts_sparse")

    class_count_: NDArray[np.int64]
    _predicts_sparse: bool  # It is true if the labels first came as a sparse matrix.

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._take_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until it converges. With a table, `y` and `sample_weight` may name columns.

        For several labels, `y` is a dense or sparse matrix with a column of 0 and 1 for each.
        """
        return self._fit(X, y, sample_weight, None, is_partial=False)

    @available_if(Network._has_batches)  # type: ignore[untyped-decorator]
    @collective
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch, on these rows. The first call must list all the `classes` of a 1-D `y`."""
        return self._fit(X, y, sample_weight, classes, is_partial=True)

    def predict(self, X: Any) -> Any:
        """Return each row's most probable class. The first wins a tie, and a dropped row gets `None`.

        With several labels, a row gets 1 for each that is more likely than not, and 0 for the others.
        """
        if not self._has_several_labels():
            return super().predict(X)
        indicators = self._predict_indicators(X)
        is_plain = isinstance(indicators, np.ndarray) and indicators.dtype != object
        return as_sparse(indicators) if self._predicts_sparse and is_plain else indicators

    @scorable
    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each class's or label's probability for each row."""
        return self._answers(X, wants_labels=False)

    @per_row
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, on the host."""
        with np.errstate(divide="ignore"):
            return np.log(on_host(self.predict_proba(X)))

    def _fit(self, data: Any, y: Any, weights: Any, classes: Any, is_partial: bool) -> Self:
        expected, resumes = self._expected_in_training(is_partial), self._resumes(is_partial)
        if self._takes_several_labels(y, resumes):
            rows, indicators = self._read_indicated(data, y, weights, expected)
            columns = np.arange(indicators.shape[1])
            if classes is not None and not np.array_equal(np.unique(on_host(classes)), columns):
                raise InputError(f"classes must number the {len(columns)} columns of y from 0, or be left out.")
            is_first_sparse = self._predicts_sparse if resumes else any(all_gather(is_sparse(y)))
            state = {"classes_": columns, "_predicts_sparse": is_first_sparse}
            self._train(rows, "multilabel_log_loss", len(columns), is_partial, **state)
            return self
        rows, labels = self._read_labelled(data, y, weights, expected)
        if resumes or is_partial:
            rows, labels = self._among_classes(rows, labels, classes)
        seen = labels.counts() + (self.class_count_ if resumes else 0)
        state = {"classes_": labels.classes, "class_count_": seen, "_predicts_sparse": False}
        self._train(rows, "log_loss", len(labels.classes), is_partial, **state)
        return self

    def _takes_several_labels(self, y: Any, resumes: bool) -> bool:
        """Returns whether `y` is an indicator matrix. Training must go on as it began."""
        is_matrix = any(all_gather(has_several_columns(y)))  # A rank without rows cannot tell.
        if resumes and is_matrix != self._has_several_labels():
            began = "one class" if is_matrix else "several labels"
            raise InputError(f"Training began with {began} for each row, and y must keep that form. Fit a new model.")
        return is_matrix

    def _read_indicated(
        self, data: Any, y: Any, weights: Any, expected: ExpectedColumns
    ) -> tuple[Rows, NDArray[np.float64]]:
        self._check_parameters()
        expected = dataclasses.replace(expected, has_indicator_target=True, reads_weights=True)
        rows = read_rows(data, weights, expected, y)
        if rows.targets is None:
            raise InputError(f"This model has several labels, so y must be a matrix with a column for each, not {y!r}.")
        return rows, rows.targets

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        """With several labels, a row counts as right only if all of them are."""
        if not self._has_several_labels():
            return super()._predictions(X, y, sample_weight)
        rows, truth = self._read_indicated(X, y, sample_weight, self._expected())
        self._require_width(rows.columns)
        predicted = on_host(self._predict_codes(dataclasses.replace(rows, targets=None)))
        outcomes = np.array([0, 1])
        return Predictions(
            Labels(outcomes, matching_rows(predicted, truth)),
            Labels(outcomes, converted(truth[:, 0], lambda piece: np.ones(len(piece), np.int32), np.int32)),
            rows.weights and rows.weights(),
        )

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._predicts_sparse = bool(getattr(self, "_predicts_sparse", False))
        if not self._has_several_labels():
            self.class_count_ = self.class_count_.astype(np.int64).reshape(len(self.classes_))

    @scorable
    @per_row
    def _predict_indicators(self, X: Any) -> Any:
        return self._decoded(self._predict_codes(X), np.array([0, 1]))

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        return self._answers(X, wants_labels=True)


class MLPRegressor(Regressor, Network):
    """This neural network predicts one number for each row, or several.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        With several targets it is the sum of theirs. Poisson's is for counts, and predicts only numbers above zero.
    hidden_layer_sizes, activation, solver, alpha, batch_size, learning_rate, learning_rate_init, power_t, max_iter, \
shuffle, random_state, tol, verbose, warm_start, momentum, nesterovs_momentum, early_stopping, validation_fraction, \
beta_1, beta_2, epsilon, n_iter_no_change, max_fun, standardize, categorical, on_missing, device
        They are as in `MLPClassifier`, whose attributes it has too, except for the classes. Targets are never scaled.

    Examples
    --------
    >>> import orefold as of
    >>> model = of.MLPRegressor(hidden_layer_sizes=(), solver="lbfgs").fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2).tolist()
    [7.0]
    """

    _constraints: ClassVar[Constraints] = {
        **Network._constraints,
        "loss": [one_of("squared_error", "poisson")],
    }

    loss: str

    loss_: float
    loss_curve_: list[float]
    best_loss_: float | None

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._take_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until it converges. With a table, `y` and `sample_weight` may name columns."""
        return self._fit(X, y, sample_weight, is_partial=False)

    @available_if(Network._has_batches)  # type: ignore[untyped-decorator]
    @collective
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows."""
        return self._fit(X, y, sample_weight, is_partial=True)

    @scorable
    @per_row
    def predict(self, X: Any) -> Any:
        """Return each row's target or targets, or NaN for a dropped row."""
        values = self._answers(X, wants_labels=False)
        return values[:, 0] if self._answer_count() == 1 else values

    def _untrained(self) -> ExpectedColumns:
        return dataclasses.replace(super()._untrained(), has_count_target=self.loss == "poisson")

    def _fit(self, data: Any, y: Any, weights: Any, is_partial: bool) -> Self:
        expected = dataclasses.replace(self._expected_in_training(is_partial), has_count_target=self.loss == "poisson")
        rows, targets = self._read_targeted(data, y, weights, expected)
        self._train(rows, self.loss, targets.shape[1] if targets.ndim == 2 else 1, is_partial)
        return self

    def _fit_standardized(self, rows: Rows, mean: float, deviation: float) -> None:
        """Trains on targets near 1, and then changes the output layer so that it predicts in the targets' own units."""
        is_poisson = self.loss == "poisson"  # Counts may not become negative, so they are only divided by their mean.
        offset, scale = (0.0, mean or 1.0) if is_poisson else (mean, deviation)
        self.fit(with_scaled_targets(rows, offset, scale or 1.0), None)
        # In float32, a large offset would swallow the differences between the predictions.
        self._weights, self._moments = self._weights.astype(np.float64), self._moments.astype(np.float64)
        output = self._layers()[-1]
        if is_poisson:
            output[:, -1] += math.log(scale)
        else:
            output *= scale
            output[:, -1] += offset
        self._scale_losses(scale if is_poisson else scale**2)

    def _scale_losses(self, factor: float) -> None:
        """Converts the recorded losses, with which any further training compares its own."""
        self.loss_ *= factor
        self.loss_curve_ = [loss * factor for loss in self.loss_curve_]
        if self.best_loss_ is not None:
            self.best_loss_ *= factor
