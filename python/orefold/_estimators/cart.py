"""Single trees and forests share this handling of their options and their predictions."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.rows import total_rows
from orefold._data.arrays import like_input, on_host
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._estimators.base import UNLIMITED, Estimator
from orefold._estimators.classifier import Classifier, class_weights
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    Constraints,
    instance_of,
    interval,
    one_of,
    whole,
)
from orefold._estimators.derived import derived
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.regressor import Regressor

TreeLists = Mapping[str, NDArray[Any]]  # These are the engine's arrays for one tree, by name.

_Kind = _core.TreePredictionKind

SHARED_PARAMETERS = """max_depth, max_leaf_nodes : int, optional
        With a limit on the leaves, the splits that gain most are made first.
    min_samples_split : int or float, default=2
    min_samples_leaf : int or float, default=1
        These two count rows. A float is a share of all of them.
    min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha : float, default=0.0
        They are as in scikit-learn.
    monotonic_cst : None
        Only boosted trees take such constraints.
    categorical_features : list of names or positions, a boolean mask, or "from_dtype", optional
        These columns of numbers hold categories. Text, booleans and categorical types always do.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto\""""


class CartModel(Estimator):
    """This base turns parameters into the engine's options, and predicts with the mean of one or more trees."""

    _constraints: ClassVar[Constraints] = {
        "max_depth": [whole(1), NONE],
        "min_samples_split": [whole(2), interval(float, 0, 1, closed="right")],
        "min_samples_leaf": [whole(1), interval(float, 0, 1, closed="neither")],
        "min_weight_fraction_leaf": [interval(Real, 0, 0.5, closed="both")],
        "max_features": [whole(1), interval(float, 0, 1, closed="right"), one_of("sqrt", "log2"), NONE],
        "max_leaf_nodes": [whole(2), NONE],
        "min_impurity_decrease": [NOT_NEGATIVE],
        "ccp_alpha": [NOT_NEGATIVE],
        "monotonic_cst": [NONE],
        "categorical_features": [ARRAY_LIKE, one_of("from_dtype"), NONE],
        "random_state": RANDOM_STATES,
        "device": DEVICES,
    }
    _list_names: ClassVar[tuple[str, ...]] = (
        "left",
        "right",
        "columns",
        "thresholds",
        "missing_goes_left",
        "saw_missing",
        "codes",
        "code_starts",
        "rows",
        "weights",
        "impurities",
    )

    # Tests and benchmarks set these, which make the engine's `TreeTuning`.
    _strategy = "mixed"
    _most_gathered_rows = UNLIMITED

    categories_: dict[str, list[Any]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = False
        return tags

    @per_row
    def apply(self, X: Any) -> Any:
        """Return the number of each row's leaf. A forest gives a column for each tree."""
        return self._answers(X, _Kind.leaves)

    @per_row
    def shap_values(self, X: Any) -> Any:
        """Return each row's exact SHAP values, which sum to its predicted value or probability.

        There is a column for each feature, and a last one for the base value. With two classes they explain the second
        one's probability. With more, a third axis has one entry for each.
        """
        rows = self._read_new_rows(X)
        flat = self._run(derived(self, "shap", lambda: _core.prepare_tree_shap(self._engine_trees())), rows)
        outputs = flat.shape[1] // (self.n_features_in_ + 1)
        return flat if outputs == 1 else flat.reshape(-1, self.n_features_in_ + 1, outputs)

    def _tree_lists(self) -> list[TreeLists]:
        raise NotImplementedError

    def _read_training_rows(self, data: Any, y: Any, sample_weight: Any) -> Rows:
        raise NotImplementedError

    def _fitted_targets(self, rows: Rows) -> dict[str, Any]:
        """Returns the fitted attributes that describe the classes."""
        return {}

    def _untrained(self) -> ExpectedColumns:
        forced = self.get_params()["categorical_features"]
        return ExpectedColumns(
            learns_categories=True, forced=() if forced is None or isinstance(forced, str) else list(forced)
        )

    def _tuning(self) -> _core.TreeTuning:
        return _core.TreeTuning(_core.TreeStrategy[self._strategy], self._most_gathered_rows)

    def _options(self, rows: Rows) -> _core.TreeOptions:
        def as_rows(amount: float, least: int) -> int:
            return int(amount) if isinstance(amount, Integral) else max(least, math.ceil(amount * total_rows(rows)))

        given, options = self.get_params(), _core.TreeOptions()
        options.categories = category_counts(rows.shown_names, rows.categories)
        options.max_depth = int(given["max_depth"] or UNLIMITED)
        options.min_samples_split = as_rows(given["min_samples_split"], 2)
        options.min_samples_leaf = as_rows(given["min_samples_leaf"], 1)
        options.max_leaf_nodes = int(given["max_leaf_nodes"] or UNLIMITED)
        options.max_bins = int(given["max_bins"] or 0)
        options.max_features = drawn_columns(given["max_features"], rows.columns)
        for name in ("min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha"):
            setattr(options, name, float(given[name]))
        return options

    def _filled(self, model: _core.TreeModel, lists: TreeLists) -> _core.TreeModel:
        model.classes, model.categories = len(getattr(self, "classes_", [None])), self._category_counts()
        for name in self._list_names:
            setattr(model, name, lists[name])
        return model

    def _engine_trees(self) -> _core.Trees:
        """Returns the trees, which take turns in one engine model."""
        model, trees = _core.TreeModel(), self._tree_lists()
        nodes = sum(len(lists["left"]) for lists in trees)
        return _core.Trees(len(trees), nodes, lambda number: self._filled(model, trees[number]))

    def _check_loaded(self) -> None:
        model = _core.TreeModel()
        for lists in self._tree_lists():
            self._filled(model, lists).check()
            if "means" in self._list_names and not len(lists["means"]):
                raise ValueError("a regression tree has no values")

    def _run(self, prepared: _core.EnsembleMap, rows: Rows) -> Any:
        with rows.job(self.device) as job:
            return like_input(prepared.run(job), rows.array)

    def _answers(self, data: Any, kind: _core.TreePredictionKind) -> Any:
        rows = self._read_new_rows(data)
        return self._run(derived(self, kind, lambda: _core.prepare_tree_prediction(self._engine_trees(), kind)), rows)


class CartClassifier(CartModel, Classifier):
    """This base has what trees and forests of classes share."""

    _constraints: ClassVar[Constraints] = {
        **CartModel._constraints,
        "criterion": [one_of("gini", "entropy", "log_loss")],
        "class_weight": [instance_of(dict), one_of("balanced"), NONE],
    }

    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the weight in each row's leaf. A forest gives the mean over its trees."""
        return self._answers(X, _Kind.values)

    @per_row
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, on the host."""
        with np.errstate(divide="ignore"):
            return np.log(on_host(self.predict_proba(X)))

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        return self._answers(X, _Kind.label)

    def _read_training_rows(self, data: Any, y: Any, sample_weight: Any) -> Rows:
        self._check_parameters()
        return self._read_labelled(data, y, sample_weight, self._untrained())[0]

    def _fitted_targets(self, rows: Rows) -> dict[str, Any]:
        assert rows.labels is not None
        return {"classes_": rows.labels.classes, "n_classes_": len(rows.labels.classes)}

    def _options(self, rows: Rows) -> _core.TreeOptions:
        assert rows.labels is not None
        given, options = self.get_params(), super()._options(rows)
        options.criterion = _core.Criterion.gini if given["criterion"] == "gini" else _core.Criterion.entropy
        options.classes = len(rows.labels.classes)
        options.class_weights = class_weights(given["class_weight"], rows.labels)
        return options


class CartRegressor(CartModel, Regressor):
    """This base has what trees and forests of numbers share."""

    _constraints: ClassVar[Constraints] = {**CartModel._constraints, "criterion": [one_of("squared_error")]}
    _list_names = (*CartModel._list_names, "means")

    @per_row
    def predict(self, X: Any) -> Any:
        """Return the mean target in each row's leaf. A forest gives the mean over its trees."""
        return self._answers(X, _Kind.values)[:, 0]

    def _read_training_rows(self, data: Any, y: Any, sample_weight: Any) -> Rows:
        self._check_parameters()
        return self._read_single_target(data, y, sample_weight, self._untrained())

    def _options(self, rows: Rows) -> _core.TreeOptions:
        options = super()._options(rows)
        options.criterion = _core.Criterion.squared_error
        return options


def drawn_columns(max_features: float | str | None, columns: int) -> int:
    if isinstance(max_features, str):
        return max(math.isqrt(columns) if max_features == "sqrt" else columns.bit_length() - 1, 1)
    if max_features is None or isinstance(max_features, Integral):
        return min(int(max_features or columns), columns)
    return max(int(max_features * columns), 1)
