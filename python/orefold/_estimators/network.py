"""Both perceptrons share these parameters, this saved state, and this training."""

import copy
import dataclasses
import itertools
import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from orefold import _core
from orefold._data.arrays import doubles, like_input
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._errors import InputError
from orefold._estimators.base import UNLIMITED, seed_of
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    DEVICES,
    NOT_NEGATIVE,
    RANDOM_STATES,
    VERBOSITIES,
    Constraint,
    Constraints,
    interval,
    one_of,
)
from orefold._estimators.features import FEATURE_CONSTRAINTS, NumericEstimator, encoded_names
from orefold._estimators.network_inputs import earlier_inputs, with_new_inputs, with_new_weights
from orefold._progress import print_loss

_COUNT = interval(Integral, 1, UNLIMITED, closed="both")
_POSITIVE = interval(Real, 0, None, closed="neither")
_FRACTION = interval(Real, 0, 1, closed="left")
_REALS = ("alpha", "tol", "learning_rate_init", "power_t", "momentum", "beta_1", "beta_2", "epsilon")
_OUT_ACTIVATIONS = {"squared_error": "identity", "poisson": "exp", "multilabel_log_loss": "logistic"}
_COUNTERS = ("steps", "run_start", "stalled_epochs", "slowdowns")


class _LayerViews(list[NDArray[Any]]):
    """This lists views of the layers' parameters, so assigning an item changes the model."""

    def __setitem__(self, position: Any, value: Any) -> None:
        changed = list(self)
        changed[position] = value
        _overwrite("The layers", self, changed)


class Network(NumericEstimator):
    """This base of both perceptrons trains the network and keeps its weights."""

    _constraints: ClassVar[Constraints] = {
        "hidden_layer_sizes": [ARRAY_LIKE, _COUNT],
        "activation": [one_of("identity", "logistic", "tanh", "relu")],
        "solver": [one_of("lbfgs", "sgd", "adam")],
        "alpha": [NOT_NEGATIVE],
        "batch_size": [one_of("auto"), _COUNT],
        "learning_rate": [one_of("constant", "invscaling", "adaptive")],
        "learning_rate_init": [_POSITIVE],
        "power_t": [NOT_NEGATIVE],
        "max_iter": [_COUNT],
        "shuffle": [BOOLEAN],
        "random_state": RANDOM_STATES,
        "tol": [NOT_NEGATIVE],
        "verbose": VERBOSITIES,
        "warm_start": [BOOLEAN],
        "momentum": [interval(Real, 0, 1, closed="both")],
        "nesterovs_momentum": [BOOLEAN],
        "early_stopping": [BOOLEAN],
        "validation_fraction": [_FRACTION],
        "beta_1": [_FRACTION],
        "beta_2": [_FRACTION],
        "epsilon": [_POSITIVE],
        "n_iter_no_change": [_COUNT, Constraint("infinity", lambda value: isinstance(value, Real) and value == np.inf)],
        "max_fun": [_COUNT],
        **FEATURE_CONSTRAINTS,
        "device": DEVICES,
    }
    _saved_state: ClassVar[tuple[str, ...]] = ("_widths", "_activation", "_weights", "_moments", "_counters", "_seed")
    _always_fitted: ClassVar[tuple[str, ...]] = ("n_features_in_", "out_activation_", "t_", *_saved_state)
    _takes_sparse = True

    hidden_layer_sizes: Any
    activation: str
    solver: str
    batch_size: int | str
    learning_rate: str
    max_iter: int
    shuffle: bool
    random_state: Any
    verbose: bool
    warm_start: bool
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: float
    max_fun: int

    categories_: dict[str, list[Any]]
    encoded_names_: NDArray[np.object_]
    out_activation_: str
    t_: int
    _widths: NDArray[np.int64]  # The width of the encoded rows comes first, and then that of each layer.
    _activation: str
    _weights: NDArray[np.floating[Any]]  # They are laid out as the parameters of the engine's model are.
    _moments: NDArray[np.floating[Any]]
    _counters: NDArray[np.int64]
    _seed: int

    @property
    def coefs_(self) -> list[NDArray[Any]]:
        return _LayerViews(layer[:, :-1].T for layer in self._layers())

    @coefs_.setter
    def coefs_(self, values: Sequence[Any]) -> None:
        _overwrite("coefs_", self.coefs_, values)

    @property
    def intercepts_(self) -> list[NDArray[Any]]:
        return _LayerViews(layer[:, -1] for layer in self._layers())

    @intercepts_.setter
    def intercepts_(self, values: Sequence[Any]) -> None:
        _overwrite("intercepts_", self.intercepts_, values)

    def _take_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _layers(self) -> list[NDArray[Any]]:
        self._require_fitted()
        shapes = [(units, inputs + 1) for inputs, units in itertools.pairwise(self._widths)]
        parts = np.split(self._weights, np.cumsum(np.prod(shapes, axis=1))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _answer_count(self) -> int:
        return len(self.classes_) if hasattr(self, "classes_") else int(self._widths[-1])

    def _has_several_labels(self) -> bool:
        return hasattr(self, "_widths") and self.out_activation_ == "logistic" and bool(self._widths[-1] > 1)

    def _fitted_loss(self) -> str:
        if self._has_several_labels():
            return "multilabel_log_loss"
        losses = {"identity": "squared_error", "exp": "poisson", "logistic": "log_loss", "softmax": "log_loss"}
        return losses[self.out_activation_]

    def _has_batches(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or 'sgd', as L-BFGS takes all the rows at once.")
        return True

    def _stops_early(self) -> bool:
        return bool(self.early_stopping) and self.solver != "lbfgs"

    def _resumes(self, is_partial: bool) -> bool:
        return hasattr(self, "_weights") and bool(is_partial or self.warm_start)

    def _expected_in_training(self, is_partial: bool) -> ExpectedColumns:
        if not self._resumes(is_partial):
            return self._untrained()
        return dataclasses.replace(self._expected(), learns_categories=bool(getattr(self, "categories_", None)))

    def _with_categories_of(self, rows: Rows) -> Self:
        """Give a copy that has an input for each new category, or the network itself if there is none."""
        self._require_width(rows.columns)
        before = self._expected().categories
        after = [rows.categories.get(name) for name in rows.shown_names]
        if before is None or before == after:
            return self
        earlier, names = earlier_inputs(before, after), self._column_names()
        categories = {name: values for name, values in zip(names, after, strict=True) if values is not None}
        widened = copy.copy(self)
        widened.categories_ = categories
        widened.encoded_names_ = np.array(
            encoded_names(dataclasses.replace(rows, names=names, categories=categories)), object
        )
        widened._widths = np.array([len(earlier), *self._widths[1:]], np.int64)
        widened._weights = with_new_weights(self._weights, self._widths, earlier)
        widened._moments = with_new_weights(self._moments, self._widths, earlier)
        for name, initial in (("fill_values_", 0), ("mean_", 0), ("scale_", 1)):
            if hasattr(self, name):
                setattr(widened, name, with_new_inputs(doubles(getattr(self, name)), earlier, initial))
        return widened

    def _hidden_sizes(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        listed = [sizes] if isinstance(sizes, Integral) else list(sizes)
        if not all(isinstance(size, Integral) and 0 < int(size) <= UNLIMITED for size in listed):
            raise InputError(f"hidden_layer_sizes must be whole numbers above 0, not {sizes!r}.")
        return [int(size) for size in listed]

    def _options(self, is_partial: bool) -> _core.NetworkOptions:
        if self.early_stopping and is_partial:
            raise InputError("partial_fit does not support early_stopping=True.")
        if self.early_stopping and not self._stops_early():
            warnings.warn("early_stopping has no effect with L-BFGS, which trains on all the rows.", stacklevel=6)
        options = _core.NetworkOptions()
        for name in (*_REALS, "validation_fraction"):
            setattr(options, name, float(getattr(self, name)))
        for name in ("shuffle", "nesterovs_momentum", "early_stopping"):
            setattr(options, name, bool(getattr(self, name)))
        options.solver, options.learning_rate = _core.Solver[self.solver], _core.Schedule[self.learning_rate]
        options.max_iter, options.max_fun = 1 if is_partial else int(self.max_iter), int(self.max_fun)
        options.batch_size = 200 if self.batch_size == "auto" else int(self.batch_size)
        options.n_iter_no_change = int(min(self.n_iter_no_change, UNLIMITED))
        return options

    def _model(self) -> _core.NetworkModel:
        model = _new_model(self._widths[1:-1].tolist(), self._activation, self._fitted_loss(), self._answer_count())
        model.columns, model.features = self.n_features_in_, self._features()
        model.lend_parameters(np.require(self._weights, requirements=["C", "A"]))
        return model

    def _model_to_resume(self, loss: str, answers: int) -> _core.NetworkModel:
        for name, old, new in (
            ("hidden_layer_sizes", self._widths[1:-1].tolist(), self._hidden_sizes()),
            ("activation", self._activation, self.activation),
            ("loss", self._fitted_loss(), loss),
            ("standardize", hasattr(self, "scale_"), bool(self.standardize)),
            ("The number of targets", self._answer_count(), answers),
        ):
            if old != new:
                raise InputError(f"{name} is {new!r}, but training began with {old!r}. Fit a new model.")
        return self._model_with_history()

    def _model_with_history(self) -> _core.NetworkModel:
        model = self._model()
        model.seed, history = self._seed, model.history
        history.rows_seen = self.t_
        history.lend_moments(np.require(self._moments, requirements=["C", "A"]))
        history.losses = doubles(getattr(self, "loss_curve_", []))
        history.validation_scores = doubles(getattr(self, "validation_scores_", None) or [])
        for name, value in zip(_COUNTERS, self._counters.tolist(), strict=True):
            setattr(history, name, value)
        return model

    def _train(self, rows: Rows, loss: str, answers: int, is_partial: bool, **attributes: Any) -> None:
        options = self._options(is_partial)
        if resumes := self._resumes(is_partial):
            widened = self._with_categories_of(rows)
            model = widened._model_to_resume(loss, answers)
        else:
            model = _new_model(self._hidden_sizes(), self.activation, loss, answers)
            model.seed = seed_of(self.random_state)
        with rows.job(self.device) as job:
            model = model.trained(job, options, self._feature_options(rows), print_loss if self.verbose else None)
        attributes |= self._trained_state(model, rows)
        if resumes:
            self.__dict__.update(vars(widened) | attributes)
        else:
            self._set_fitted(rows, **attributes, **self._feature_attributes(rows, model.features))
        if not (model.has_converged or is_partial):
            limit = "max_iter" if model.iterations == self.max_iter else "max_fun"
            advice = "Raise that." if self.standardize else "Raise that, or scale the columns with standardize=True."
            message = f"Training stopped at {limit}={getattr(self, limit)} while still improving. {advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _trained_state(self, model: _core.NetworkModel, rows: Rows) -> dict[str, Any]:
        history, weights = model.history, model.take_parameters()
        inputs = np.maximum(model.features.categories, 1).sum() if len(model.features.categories) else rows.columns
        loss, answers = model.design.loss.name, model.design.answers
        is_binary = loss == "log_loss" and answers == 2
        outputs = 1 if is_binary else answers
        losses, scores = history.losses.tolist(), history.validation_scores.tolist()
        return {
            "_widths": np.array([inputs, *self._hidden_sizes(), outputs], np.int64),
            "_activation": self.activation,
            "_weights": weights,
            "_moments": history.take_moments().astype(weights.dtype, copy=False),
            "_counters": np.array([getattr(history, name) for name in _COUNTERS], np.int64),
            "_seed": model.seed,
            "out_activation_": "logistic" if is_binary else _OUT_ACTIVATIONS.get(loss, "softmax"),
            "n_layers_": len(self._hidden_sizes()) + 2,
            "n_outputs_": outputs,
            "n_iter_": model.iterations,
            "t_": history.rows_seen,
            "loss_": model.loss,
            "loss_curve_": losses,
            "best_loss_": None if self._stops_early() else min(losses[history.run_start :], default=model.loss),
            "validation_scores_": scores or None,
            "best_validation_score_": model.best_score if self._stops_early() else None,
        }

    def _check_loaded(self) -> None:
        if isinstance(self.hidden_layer_sizes, np.ndarray):
            self.hidden_layer_sizes = tuple(self.hidden_layer_sizes.tolist())
        for name in ("loss_curve_", "validation_scores_"):
            if getattr(self, name) is not None:
                setattr(self, name, getattr(self, name).tolist())
        self._weights = self._weights.copy()
        self._model_with_history().check()
        self._layers()

    def _answers(self, data: Any, wants_labels: bool) -> Any:
        rows = self._read_new_rows(data)
        with rows.job(self.device) as job:
            return like_input(self._model().answers(job, wants_labels), rows.array)


def _new_model(hidden: list[int], activation: str, loss: str, answers: int) -> _core.NetworkModel:
    model = _core.NetworkModel()
    design = model.design
    design.hidden_layer_sizes, design.activation = np.array(hidden, np.int64), _core.Activation[activation]
    design.loss, design.answers = _core.Loss[loss], answers
    return model


def _overwrite(name: str, views: list[NDArray[Any]], values: Sequence[Any]) -> None:
    arrays = [doubles(value).copy() for value in values]
    given, wanted = ([array.shape for array in some] for some in (arrays, views))
    if given != wanted:
        raise InputError(f"{name} must have the shapes {wanted}, not {given}.")
    for view, array in zip(views, arrays, strict=True):
        view[...] = array
