"""This module has random forests, which are the same on every device and cluster."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from orefold._config import Devices
from orefold._data.indicators import matching_rows
from orefold._estimators.base import documented
from orefold._estimators.cart import SHARED_PARAMETERS, CartClassifier, CartRegressor
from orefold._estimators.class_outputs import ClassWeight, decoded, likeliest_codes, split_by_output
from orefold._estimators.constraints import Constraints, one_of
from orefold._estimators.forest_base import FOREST_CONSTRAINTS, RandomForest, saved_state_of
from orefold._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from orefold.metrics import accuracy_score, r2_score

_SHARED_DOCUMENTATION = f"""bootstrap : bool, default=True
        Each tree draws its rows with replacement, and in proportion to their weights.
    max_samples : int or float, optional
        A tree draws about so many rows, and by default as many as there are. A float is a share of them, up to 8.
    oob_score : bool or function, default=False
        Judge each training row by the trees that did not draw it. A function takes the truth and the predictions.
    max_bins : int, default=255
        A node of more than 128 rows is split between so many bins of a column, and a smaller one between its values.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    random_state : int, RandomState or None, default=None
    n_jobs : int, optional
        Use at most so many threads. The default is all that `orefold.config` allows.
    verbose : int, default=0
        If nonzero, `fit` shows its progress on standard error.
    {SHARED_PARAMETERS}

    Attributes
    ----------
    estimators_ : list of decision trees
    estimators_samples_ : list of ndarray
        Each has the numbers of the rows that a tree drew. A fit with weights lacks it.
    feature_importances_ : ndarray of shape (n_features,)
        They hold each column's mean share of a tree's fall in impurity.
    categories_ : dict
    estimator_, is_categorical_, n_outputs_, n_features_in_, feature_names_in_"""

_ALWAYS_FITTED = ("categories_", "feature_importances_", "n_features_in_")


@documented(_SHARED_DOCUMENTATION)
class RandomForestClassifier(RandomForest, CartClassifier):
    """This is Breiman's random forest for classes. It takes categorical columns and missing values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        Each node searches so many columns, drawn at random, and draws more if those have no split. A float is a share.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        It multiplies `sample_weight`, and a list has a dict for each output. The last gives equal weights to the
        classes that each tree has drawn.
    {shared}
    classes_, n_classes_
    oob_score_ : float
        It is the out-of-bag accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        It has the out-of-bag probabilities, and NaN for a row that every tree drew. Several outputs are a third axis.

    Examples
    --------
    >>> import orefold as of
    >>> days = {"sky": ["sun", "fog", "rain"] * 40, "walk": [1, 1, 0] * 40}
    >>> of.RandomForestClassifier(oob_score=True, random_state=0).fit(days, "walk").oob_score_
    1.0
    """

    _constraints: ClassVar[Constraints] = {
        **CartClassifier._constraints,
        **FOREST_CONSTRAINTS,
        "class_weight": [*CartClassifier._constraints["class_weight"], one_of("balanced_subsample")],
    }
    _saved_state = ("classes_", *saved_state_of(CartClassifier._list_names))
    _always_fitted = (*_ALWAYS_FITTED, *_saved_state)
    _tree_kind = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        max_bins: int = 255,
        categorical_features: Sequence[str | int] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _class_weight(self) -> Any:
        if (given := super()._class_weight()) != "balanced_subsample":
            return given
        return None if self.bootstrap else "balanced"

    def _out_of_bag_score(self, truth: NDArray[np.float64], values: NDArray[np.float64]) -> float:
        if self.n_outputs_ == 1:
            score = self.oob_score if callable(self.oob_score) else accuracy_score
            return score(self.classes_[truth[:, 0].astype(np.intp)], self.classes_[values.argmax(axis=1)])
        truth, predicted = truth - np.cumsum([0, *self._class_counts()[:-1]]), likeliest_codes(values, self.classes_)
        if callable(self.oob_score):
            return self.oob_score(decoded(truth.astype(np.intp), self.classes_), decoded(predicted, self.classes_))
        right = matching_rows(predicted, truth)
        return accuracy_score(np.ones_like(right), right)

    def _out_of_bag_values(self, values: NDArray[np.float64]) -> dict[str, Any]:
        if self.n_outputs_ > 1:
            outputs, most = split_by_output(values, self.classes_), max(self._class_counts())
            values = np.stack([np.pad(own, [(0, 0), (0, most - own.shape[1])]) for own in outputs], axis=2)
        return {"oob_decision_function_": values}


@documented(_SHARED_DOCUMENTATION)
class RandomForestRegressor(RandomForest, CartRegressor):
    """This is Breiman's random forest for numbers. It takes categorical columns and missing values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        With the absolute error, a leaf predicts its median. `"friedman_mse"` is another name for the first.
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        Each node searches so many columns, drawn at random, and draws more if those have no split. A float is a share.
    {shared}
    oob_score_ : float
        It is the out-of-bag R².
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        It has NaN for a row that every tree drew.
    """

    _constraints: ClassVar[Constraints] = {**CartRegressor._constraints, **FOREST_CONSTRAINTS}
    _saved_state = saved_state_of(CartRegressor._list_names)
    _always_fitted = (*_ALWAYS_FITTED, *_saved_state)
    _tree_kind = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        max_bins: int = 255,
        categorical_features: Sequence[str | int] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _out_of_bag_score(self, truth: NDArray[np.float64], values: NDArray[np.float64]) -> float:
        truth, values = (truth[:, 0], values[:, 0]) if self.n_outputs_ == 1 else (truth, values)
        return (self.oob_score if callable(self.oob_score) else r2_score)(truth, values)

    def _out_of_bag_values(self, values: NDArray[np.float64]) -> dict[str, Any]:
        return {"oob_prediction_": values[:, 0] if self.n_outputs_ == 1 else values}
