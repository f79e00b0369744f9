"""Single trees and forests share this handling of their options and their predictions."""

import dataclasses
import functools
import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.mpi import all_gather, collective
from orefold._cluster.parts import is_for_dask
from orefold._cluster.rows import read_rows, total_rows
from orefold._data.arrays import like_input, on_host
from orefold._data.indicators import has_several_columns, matching_rows
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._data.sparse import is_sparse
from orefold._errors import InputError, InputTypeError
from orefold._estimators.base import UNLIMITED, Estimator, NotFittedError
from orefold._estimators.class_outputs import ClassOutputs, decoded, likeliest_codes, split_by_output
from orefold._estimators.classifier import Classifier, class_weights
from orefold._estimators.column_constraints import categorical_mask, monotonic_signs, untrained_columns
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
from orefold._estimators.tree_arrays import TreeLists, shap_tree
from orefold.metrics import accuracy_score

_Kind = _core.TreePredictionKind

SHARED_PARAMETERS = """max_depth, max_leaf_nodes : int, optional
        With a limit on the leaves, the splits that gain most are made first.
    min_samples_split : int or float, default=2
    min_samples_leaf : int or float, default=1
        These two count rows. A float is a share of all of them.
    min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha : float, default=0.0
        They are as in scikit-learn.
    monotonic_cst : list or dict of 1, 0 and -1, optional
        With 1, the prediction never falls as the column rises, and with -1 it never rises. A classifier must have two
        classes, and this holds for the second one's probability.
    categorical_features : list of names or positions, a boolean mask, or "from_dtype", optional
        These columns of numbers hold categories. Text, booleans and categorical types always do.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto\""""


_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}  # These are other names for the engine's.


class SparseCategoriesError(InputError, NotImplementedError):
    """Sparse rows were given to a model that has categorical features."""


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
        "monotonic_cst": [ARRAY_LIKE, NONE],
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

    _takes_sparse = True

    # Tests and benchmarks set these, which make the engine's `TreeTuning`.
    _strategy = "mixed"
    _most_gathered_rows = UNLIMITED

    categories_: dict[str, list[Any]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    @functools.cached_property
    def feature_importances_(self) -> NDArray[np.float64]:  # A fit puts the attribute in its place.
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def n_outputs_(self) -> int:
        self._require_fitted()
        return self._output_count()

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        return categorical_mask(self)

    @per_row
    def apply(self, X: Any) -> Any:
        """Return the number of each row's leaf. A forest gives a column for each tree."""
        return self._answers(X, _Kind.leaves)

    @per_row
    def shap_values(self, X: Any) -> Any:
        """Return each row's exact SHAP values, which sum to its predicted value or probability.

        There is a column for each feature, and a last one for the base value. With two classes they explain the second
        one's probability. With more, or with several outputs, a third axis has an entry for each class or output.
        """
        rows = self._read_new_rows(X)
        flat = self._run(derived(self, "shap", lambda: _core.prepare_tree_shap(self._engine_trees())), rows)
        outputs = flat.shape[1] // (self.n_features_in_ + 1)
        return flat if outputs == 1 else flat.reshape(-1, self.n_features_in_ + 1, outputs)

    def to_shap(self) -> dict[str, Any]:
        """Return the model in the form that `shap.TreeExplainer` takes. It must have no split on categories."""
        self._require_fitted()
        trees, is_classifier = self._tree_lists(), hasattr(self, "classes_")
        return {
            "trees": [shap_tree(self, lists, self._node_values(lists) / len(trees)) for lists in trees],
            "tree_output": "probability" if is_classifier else "raw_value",
            "objective": "binary_crossentropy" if is_classifier else "squared_error",
        }

    def _tree_lists(self) -> list[TreeLists]:
        raise NotImplementedError

    def _output_count(self) -> int:
        raise NotImplementedError

    def _class_counts(self) -> list[int]:
        """Returns the number of classes in each output. The engine takes all of a regressor's outputs as one class."""
        return [1]

    def _node_values(self, lists: TreeLists) -> NDArray[np.float64]:
        """Returns what each node predicts, as [node][output] or [node][class]."""
        raise NotImplementedError

    def _read_training(self, data: Any, y: Any, sample_weight: Any) -> "Training":
        raise NotImplementedError

    def _continues(self) -> bool:
        """Returns whether a fit adds to the trees that there are."""
        return False

    def _require_same_outputs(self, count: int) -> None:
        if self._continues() and count != self.n_outputs_:
            raise InputError(f"A warm start must keep the model's {self.n_outputs_} outputs, but y has {count}.")

    def _read_new_rows(self, data: Any, sample_weight: Any = None) -> Rows:
        rows = super()._read_new_rows(data, sample_weight)
        _refuse_sparse_categories(rows, bool(self.categories_))
        return rows

    def _untrained(self) -> ExpectedColumns:
        if self._continues():
            return self._expected()
        return untrained_columns(self.get_params()["categorical_features"], takes_sparse=True)

    def _tuning(self) -> _core.TreeTuning:
        return _core.TreeTuning(_core.TreeStrategy[self._strategy], self._most_gathered_rows)

    def _options(self, rows: Rows) -> _core.TreeOptions:
        def as_rows(amount: float, least: int) -> int:
            return int(amount) if isinstance(amount, Integral) else max(least, math.ceil(amount * total_rows(rows)))

        given, options = self.get_params(), _core.TreeOptions()
        forced = self._untrained().forced
        _refuse_sparse_categories(rows, any(not isinstance(one, bool | np.bool_) or one for one in forced))
        options.criterion = _core.Criterion[_CRITERIA.get(given["criterion"], given["criterion"])]
        options.monotonic = monotonic_signs(given["monotonic_cst"], rows)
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
        model.classes, model.outputs = sum(self._class_counts()), self._output_count()
        model.categories = self._category_counts()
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
        with self._job(rows) as job:
            return like_input(prepared.run(job), rows.array)

    def _answers(self, data: Any, kind: _core.TreePredictionKind) -> Any:
        rows = self._read_new_rows(data)
        return self._run(derived(self, kind, lambda: _core.prepare_tree_prediction(self._engine_trees(), kind)), rows)


@dataclasses.dataclass(frozen=True)
class Training:
    """This is what a fit has read: its rows, the engine's options, and the fitted attributes of its classes."""

    rows: Rows
    options: _core.TreeOptions
    classes: dict[str, Any] = dataclasses.field(default_factory=dict)


class CartClassifier(CartModel, Classifier):
    """This base has what trees and forests of classes share."""

    _constraints: ClassVar[Constraints] = {
        **CartModel._constraints,
        "criterion": [one_of("gini", "entropy", "log_loss")],
        "class_weight": [instance_of(dict, list), one_of("balanced"), NONE],
    }

    classes_: Any  # With several outputs, it is a list of arrays.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: Any) -> Any:
        """Return each row's most probable class, or with several outputs a column for each. The first wins a tie."""
        return super().predict(X) if self.n_outputs_ == 1 else self._predict_outputs(X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the weight in each row's leaf. A forest gives the mean over its trees.

        With several outputs, it returns a list with a matrix for each.
        """
        return self._by_output(self._shares(X))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, on the host."""
        return self._by_output(self._log_shares(X))

    @collective
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows predicted rightly. With several outputs, a row counts only if all of them are."""
        if self.n_outputs_ == 1:
            return super().score(X, y, sample_weight)
        if is_for_dask(X):
            raise InputError("A classifier with several outputs cannot be scored on Dask. Compare its predictions.")
        rows = read_rows(X, sample_weight, dataclasses.replace(self._expected(), reads_weights=True))
        truth = ClassOutputs.of(y)
        if len(truth.classes) != self.n_outputs_:
            raise InputError(f"y has {len(truth.classes)} columns, but the model has {self.n_outputs_} outputs.")
        right = matching_rows(self._predict_codes(rows), truth.codes_among(self.classes_))
        return accuracy_score(np.ones_like(right), right, sample_weight=rows.weights and rows.weights())

    @per_row
    def _shares(self, X: Any) -> Any:
        return self._answers(X, _Kind.values)

    @per_row
    def _log_shares(self, X: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(on_host(self._shares(X)))

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        if self.n_outputs_ > 1:
            return likeliest_codes(on_host(self._shares(X)), self.classes_)
        return self._answers(X, _Kind.label)

    @per_row
    def _predict_outputs(self, X: Any) -> Any:
        return decoded(self._predict_codes(X), self.classes_)

    def _by_output(self, shares: Any) -> Any:
        return shares if self.n_outputs_ == 1 else split_by_output(shares, self.classes_)

    def _output_count(self) -> int:
        return len(self.classes_) if isinstance(self.classes_, list) else 1

    def _class_counts(self) -> list[int]:
        return [len(own) for own in self.classes_] if self._output_count() > 1 else [len(self.classes_)]

    def _node_values(self, lists: TreeLists) -> NDArray[np.float64]:
        weights = lists["weights"].reshape(len(lists["left"]), -1)
        shares: NDArray[np.float64] = weights / weights[:, : self._class_counts()[0]].sum(axis=1, keepdims=True)
        return shares

    def _expected(self) -> ExpectedColumns:
        return super()._expected() if self.n_outputs_ == 1 else Estimator._expected(self)

    def _class_weight(self) -> Any:
        return self.get_params()["class_weight"]

    def _read_training(self, data: Any, y: Any, sample_weight: Any) -> Training:
        self._check_parameters()
        if any(of_ranks := all_gather(has_several_columns(y))):
            if len(of_ranks) > 1 or is_for_dask(data):
                raise InputError("On a cluster, a classifier takes one output. Fit a model for each column of y.")
            return self._read_outputs(data, ClassOutputs.of(y), sample_weight)
        self._require_same_outputs(1)
        rows, labels = self._read_labelled(data, y, sample_weight, self._untrained())
        if self._continues():
            rows, labels = self._among_classes(rows, labels, None)
        if isinstance(given := self._class_weight(), list):
            if len(given) != 1:
                raise InputError(f"class_weight is a list of {len(given)}, but y has one output.")
            given = given[0]
        options = self._options(rows)
        options.classes, options.class_weights = len(labels.classes), class_weights(given, labels)
        return Training(rows, options, {"classes_": labels.classes, "n_classes_": len(labels.classes)})

    def _read_outputs(self, data: Any, outputs: ClassOutputs, sample_weight: Any) -> Training:
        self._require_same_outputs(len(outputs.classes))
        outputs = outputs.among(self.classes_) if self._continues() else outputs
        expected = dataclasses.replace(self._untrained(), has_numeric_target=True)
        rows = read_rows(data, outputs.weights(self._class_weight(), sample_weight), expected, outputs.targets())
        counts, options = np.array([len(own) for own in outputs.classes]), self._options(rows)
        options.classes = int(counts.sum())
        return Training(rows, options, {"classes_": outputs.classes, "n_classes_": counts})

    def _saved_parameter(self, name: str) -> Any:
        if name == "class_weight" and isinstance(given := getattr(self, name), list):  # JSON's keys can only be text.
            return [{str(value): float(weight) for value, weight in own.items()} for own in given]
        return super()._saved_parameter(name)

    def _saved_value(self, name: str) -> Any:
        """A file has several outputs' classes by the outputs' numbers."""
        if name == "classes_" and self.n_outputs_ > 1:
            return {str(output): own.tolist() for output, own in enumerate(self.classes_)}
        return super()._saved_value(name)

    def _check_loaded(self) -> None:
        if isinstance(self.classes_, dict):
            self.classes_ = [np.array(own) for own in self.classes_.values()]
        super()._check_loaded()


class CartRegressor(CartModel, Regressor):
    """This base has what trees and forests of numbers share."""

    _constraints: ClassVar[Constraints] = {
        **CartModel._constraints,
        "criterion": [one_of("squared_error", "absolute_error", "poisson", "friedman_mse")],
    }
    _list_names = (*CartModel._list_names, "means")

    @per_row
    def predict(self, X: Any) -> Any:
        """Return the value of each row's leaf, or with several outputs a column for each. A forest gives the mean."""
        values = self._answers(X, _Kind.values)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _output_count(self) -> int:
        lists = self._tree_lists()[0]
        return len(lists["means"]) // max(len(lists["left"]), 1)

    def _node_values(self, lists: TreeLists) -> NDArray[np.float64]:
        return lists["means"].reshape(len(lists["left"]), -1)

    def _read_training(self, data: Any, y: Any, sample_weight: Any) -> Training:
        if is_sparse(y):
            raise InputTypeError("A tree's y must be dense. Use y.toarray().")
        rows, targets = self._read_targeted(data, y, sample_weight, self._untrained())
        self._require_same_outputs(math.prod(targets.shape[1:]))
        return Training(rows, self._options(rows))


def _refuse_sparse_categories(rows: Rows, has_categories: bool) -> None:
    if has_categories and is_sparse(rows.array):
        raise SparseCategoriesError("Sparse rows cannot have categorical features. Give them as a table.")


def drawn_columns(max_features: float | str | None, columns: int) -> int:
    if isinstance(max_features, str):
        return max(math.isqrt(columns) if max_features == "sqrt" else columns.bit_length() - 1, 1)
    if max_features is None or isinstance(max_features, Integral):
        return min(int(max_features or columns), columns)
    return max(int(max_features * columns), 1)
