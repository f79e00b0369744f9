"""This module has logistic regression."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import doubles
from orefold._data.inputs import Rows
from orefold._data.labels import Labels
from orefold._data.sparse import is_sparse, sparse_result
from orefold._errors import InputError
from orefold._estimators.classifier import Classifier, class_weights
from orefold._estimators.constraints import (
    BOOLEAN,
    DEVICES,
    JOBS,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    VERBOSITIES,
    Constraints,
    instance_of,
    interval,
    one_of,
    whole,
)
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.eigenproblems import Floats, largest_eigenpairs
from orefold._estimators.features import FEATURE_CONSTRAINTS, encoded_names
from orefold._estimators.linear_base import LinearEstimator
from orefold._progress import print_loss
from orefold._sources.base import listing


class LogisticRegression(Classifier, LinearEstimator):
    """This is binary or multinomial logistic regression, with an L2, L1 or elastic-net penalty.

    It minimises the weighted sum of the rows' log losses, plus
    `alpha * (l1_ratio * sum(abs(coef_)) + (1 - l1_ratio) * sum(coef_**2) / 2)`. Columns need no scaling to converge.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. With 0 there is none.
    C : float, optional
        If given, `1 / C` takes the place of `alpha`, which must be left as it is.
    l1_ratio : float, default=0.0
        With 0 the penalty is L2, and with 1 it is L1, which sets some coefficients to zero.
    tol : float, default=1e-4
        The fit stops when the mean loss has no larger slope, for a typical deviation of any feature.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    max_iter : int, default=100
    verbose : bool, default=False
        Print the loss after each iteration.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    n_jobs : int, optional
        The most threads to use. By default, all that `orefold.config` allows.
    solver, intercept_scaling
        The method is always L-BFGS, or OWL-QN with an L1 penalty. "liblinear" takes two classes only, and penalises the
        intercept as the coefficient of a constant feature whose value is `intercept_scaling`.
    dual, random_state
        These have no effect.
    standardize, categorical, on_missing, device
        These are as for `KMeans`. With `standardize`, a coefficient is for one standard deviation.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        With two classes, these are for the log-odds of the second. `encoded_names_` names one-hot features.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    unbounded_ : ndarray of shape (n_features,)
        With `alpha=0`, it marks the features that were found to have no finite best coefficient.
    standard_errors_, intercept_standard_error_, rank_
        A fit with `alpha=0` has these, for dense rows with up to 10 classes and 2,000 coefficients.
    classes_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import orefold as of
    >>> model = of.LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1], [6]]).tolist()
    ['no', 'yes']
    """

    _constraints: ClassVar[Constraints] = {
        "alpha": [NOT_NEGATIVE],
        "C": [interval(Real, 0, None, closed="right"), NONE],
        "l1_ratio": [interval(Real, 0, 1, closed="both")],
        "dual": [BOOLEAN],
        "tol": [NOT_NEGATIVE],
        "fit_intercept": [BOOLEAN],
        "intercept_scaling": [interval(Real, 0, None, closed="neither")],
        "class_weight": [instance_of(dict), one_of("balanced"), NONE],
        "random_state": RANDOM_STATES,
        "solver": [
            one_of(
                "auto",
                "lbfgs",
                "liblinear",
                "newton-cd",
                "newton-cd-gram",
                "newton-cg",
                "newton-cholesky",
                "sag",
                "saga",
            )
        ],
        "max_iter": [whole(0)],
        "verbose": VERBOSITIES,
        "warm_start": [BOOLEAN],
        "n_jobs": JOBS,
        **FEATURE_CONSTRAINTS,
        "device": DEVICES,
    }
    _always_fitted: ClassVar[tuple[str, ...]] = ("n_features_in_", "coef_", "intercept_", "classes_", "class_count_")

    alpha: float
    C: float | None
    l1_ratio: float
    tol: float
    fit_intercept: bool
    class_weight: Mapping[Any, float] | str | None
    max_iter: int
    verbose: bool
    warm_start: bool
    solver: str
    intercept_scaling: float
    coef_: Floats
    intercept_: Floats

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        C: float | None = None,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        standardize: bool = False,
        categorical: str = "error",
        on_missing: str = "error",
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # Standardising changes the coefficients, and not the rows.
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients. With a table, `y` and `sample_weight` may name columns."""
        rows, labels = self._read_labelled(X, y, sample_weight, self._untrained())
        if len(labels.classes) < 2:
            raise InputError(
                f"The target needs 2 classes or more, but it has only one class: {labels.classes.tolist()[0]!r}."
            )
        options = self._options(rows, labels)
        with self._job(rows) as job:
            fit = _core.logistic_fit(job, options, largest_eigenpairs, print_loss if self.verbose else None)
        model, errors = fit.model, fit.standard_errors
        attributes = self._feature_attributes(rows, model.features)
        if len(errors.intercepts):
            attributes["standard_errors_"] = errors.coefficients.reshape(len(errors.intercepts), -1)
            attributes["intercept_standard_error_"] = errors.intercepts
            attributes["rank_"] = fit.rank
        if options.alpha == 0:
            attributes["unbounded_"] = (
                np.isin(np.arange(len(model.coefficients) // len(model.intercepts)), fit.unbounded) | fit.separates
            )
        self._set_fitted(
            rows,
            classes_=labels.classes,
            class_count_=labels.counts(),
            coef_=model.coefficients.reshape(len(model.intercepts), -1),
            intercept_=model.intercepts,
            n_iter_=np.array([fit.iterations]),
            **attributes,
        )
        _warn_of_doubts(fit, rows)
        return self

    @scorable
    @per_row
    def decision_function(self, X: Any) -> Any:
        """Return each row's log-odds of the second class, or with more classes a score for each."""
        values = self._answers(X, _core.LinearAnswer.scores)
        return values[:, 0] if self.coef_.shape[0] == 1 else values

    @scorable
    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability for each row."""
        return self._answers(X, _core.LinearAnswer.probabilities)

    @per_row
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, which stay finite however small it is."""
        return self._answers(X, _core.LinearAnswer.log_probabilities)

    def sparsify(self) -> Self:
        """Make `coef_` a sparse matrix, which takes less memory after an L1 penalty."""
        self._require_fitted()
        self.coef_ = sparse_result(self.coef_)
        return self

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        self._require_fitted()
        self.coef_ = self._model().coefficients.reshape(self.coef_.shape)
        return self

    def _fitted_attributes(self) -> dict[str, Any]:
        return {
            name: value.toarray() if is_sparse(value) else value for name, value in super()._fitted_attributes().items()
        }

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        return self._answers(X, _core.LinearAnswer.label)

    def _model(self) -> _core.LinearModel:
        if self.coef_.shape[0] != (len(self.classes_) if len(self.classes_) > 2 else 1):
            raise InputError("coef_ must have one row for two classes, and otherwise one for each.")
        return self._model_with(self.coef_, self.intercept_)

    def _options(self, rows: Rows, labels: Labels) -> _core.LogisticOptions:
        if self.C is not None and self.alpha != 1:
            raise InputError(f"Give C or alpha, but not both: C={self.C} stands for alpha={1 / self.C:g}.")
        options = _core.LogisticOptions()
        options.classes, options.fit_intercept = len(labels.classes), bool(self.fit_intercept)
        options.alpha, options.l1_ratio = float(self.alpha if self.C is None else 1 / self.C), float(self.l1_ratio)
        options.tolerance, options.max_iterations = float(self.tol), int(self.max_iter)
        if self.solver == "liblinear":
            if options.classes > 2:
                raise InputError("solver='liblinear' does not support multiclass classification. Leave the solver out.")
            options.intercept_scaling = float(self.intercept_scaling)
        options.class_weights = class_weights(self.class_weight, labels)
        options.balances_classes = self.class_weight == "balanced"
        options.features = self._feature_options(rows)
        if self.warm_start and hasattr(self, "coef_"):
            self._require_width(rows.columns)
            options.start_coefficients, options.start_intercepts = self._model().coefficients, doubles(self.intercept_)
        return options


def _warn_of_doubts(fit: _core.LogisticFit, rows: Rows) -> None:
    if fit.separates:
        message = (
            "The classes are perfectly separable, so without a penalty the coefficients have no bound, and neither "
            "they nor their standard errors can be trusted. Give alpha above 0."
        )
    elif not fit.has_converged:
        message = f"The fit has not converged in {fit.iterations} iterations. Raise max_iter, tol or alpha."
    elif len(fit.unbounded):
        names = encoded_names(rows)
        message = (
            f"The rows of {listing([names[at] for at in fit.unbounded])} lack a class, so without a penalty those "
            "coefficients have no bound. The others hold. Give alpha above 0, or merge rare categories."
        )
    else:
        return
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
