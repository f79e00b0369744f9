"""This module has decision trees whose splits are exact."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Bunch, Tags

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import like_input, on_host
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._data.labels import Labels
from orefold._estimators import tree_export
from orefold._estimators.base import UNLIMITED
from orefold._estimators.classifier import Classifier, class_weights
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    Constraints,
    instance_of,
    interval,
    one_of,
    whole,
)
from orefold._estimators.derived import derived
from orefold._estimators.distributed_methods import per_row

_LISTS = (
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


class DecisionTreeClassifier(Classifier):
    """This is a CART tree whose every split is the best there is, the same in memory, out of core and on any device.

    It takes categorical columns and missing values as they are. Of splits that tie, that of the lowest column and then
    of the lowest threshold wins, so nothing is random.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The last two are the same.
    max_depth, max_leaf_nodes : int, optional
        With a limit on the leaves, the splits that gain most are made first.
    min_samples_split : int or float, default=2
    min_samples_leaf : int or float, default=1
        These two count rows. A float is a share of all of them.
    min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha : float, default=0.0
        They are as in scikit-learn.
    class_weight : dict or "balanced", optional
        It multiplies `sample_weight`.
    max_bins : int, optional
        Consider only the thresholds between so many ranges of each column, with about equally many rows.
    categorical_features : list of names or positions, or a boolean mask, optional
        These columns of numbers hold categories. Text, booleans and categorical types always do.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_ : ndarray of shape (n_classes,)
        These are the classes' weights.
    feature_importances_ : ndarray of shape (n_features,)
        They hold each column's share of the fall in impurity.
    tree_ : Bunch
        It has scikit-learn's arrays, and `left_categories`.
    categories_ : dict
    n_classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import orefold as of
    >>> days = {"sky": ["sun", "fog", "rain", "sun", "fog"], "degrees": [25, 21, 22, 9, 24], "walk": [1, 1, 0, 0, 1]}
    >>> print(of.DecisionTreeClassifier(max_depth=1).fit(days, "walk").export_text())
    sky in {fog}: 1 (100.0% of 2 rows)
    sky not in {fog}: 0 (66.7% of 3 rows)
    """

    _constraints: ClassVar[Constraints] = {
        "criterion": [one_of("gini", "entropy", "log_loss")],
        "max_depth": [whole(1), NONE],
        "min_samples_split": [whole(2), interval(float, 0, 1, closed="right")],
        "min_samples_leaf": [whole(1), interval(float, 0, 1, closed="neither")],
        "min_weight_fraction_leaf": [interval(Real, 0, 0.5, closed="both")],
        "max_leaf_nodes": [whole(2), NONE],
        "min_impurity_decrease": [NOT_NEGATIVE],
        "class_weight": [instance_of(dict), one_of("balanced"), NONE],
        "ccp_alpha": [NOT_NEGATIVE],
        "max_bins": [whole(2, _core.MAX_BINS), NONE],
        "categorical_features": [ARRAY_LIKE, NONE],
        "device": DEVICES,
    }
    _saved_state = tuple(f"_{name}" for name in _LISTS)
    _always_fitted = (
        "classes_",
        "class_count_",
        "categories_",
        "feature_importances_",
        "n_features_in_",
        *_saved_state,
    )

    # Tests and benchmarks set these, which make the engine's `TreeTuning`.
    _strategy = "mixed"
    _most_gathered_rows = UNLIMITED

    categories_: dict[str, list[Any]]

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        categorical_features: Sequence[str | int] | None = None,
        device: Devices = "auto",
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. With a table, `y` and `sample_weight` may name columns."""
        rows, labels = self._read_training_rows(X, y, sample_weight)
        tuning = _core.TreeTuning(_core.TreeStrategy[self._strategy], self._most_gathered_rows)
        with rows.job(self.device) as job:
            model = _core.grow_tree(job, self._options(rows, labels), tuning)
        lists = {f"_{name}": getattr(model, name) for name in _LISTS}
        self._set_fitted(
            rows,
            classes_=labels.classes,
            n_classes_=len(labels.classes),
            class_count_=lists["_weights"][: model.classes].copy(),
            categories_=dict(rows.categories),
            feature_importances_=model.importances(),
            **lists,
        )
        return self

    @collective
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which pruning takes a step, and the leaves' total `impurities` from each on."""
        rows, labels = self._read_training_rows(X, y, sample_weight)
        with rows.job(self.device) as job:
            alphas, impurities = _core.tree_pruning_path(job, self._options(rows, labels))
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the weight in each row's leaf."""
        return self._answers(X, _core.TreePredictionKind.probabilities)

    @per_row
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, on the host."""
        with np.errstate(divide="ignore"):
            return np.log(on_host(self.predict_proba(X)))

    @per_row
    def apply(self, X: Any) -> Any:
        """Return the number of each row's leaf."""
        return self._answers(X, _core.TreePredictionKind.leaf)

    @per_row
    def decision_path(self, X: Any) -> Any:
        """Return a SciPy CSR matrix with a 1 for each row and each node that it passes."""
        from scipy.sparse import csr_matrix

        nodes = on_host(self.apply(X))
        model = self._model()
        parents, depths = model.parents(), model.depths()
        starts = np.concatenate([[0], np.cumsum(depths[nodes] + 1)])
        passed, places = np.empty(starts[-1], np.int32), starts[1:] - 1
        while len(nodes):
            passed[places] = nodes
            nodes, places = parents[nodes[nodes > 0]], places[nodes > 0] - 1
        return csr_matrix((np.ones(len(passed), np.int64), passed, starts), (len(starts) - 1, len(parents)))

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return int(self._model().depths().max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._model().left) // 2 + 1

    def export_text(self, *, max_depth: int | None = 10) -> str:
        """Return the tree as indented conditions, with the nodes at `max_depth` shown as leaves."""
        return tree_export.as_text(self._named_tree(), max_depth)

    def export_graphviz(self, *, max_depth: int | None = None) -> str:
        """Return the tree in Graphviz's DOT language, with the nodes at `max_depth` shown as leaves."""
        return tree_export.as_dot(self._named_tree(), max_depth)

    @property
    def tree_(self) -> Bunch:
        model = self._model()
        weights = model.weights.reshape(-1, 1, model.classes)
        columns, codes, starts = model.columns, model.codes, model.code_starts
        values = [self.categories_.get(name, []) for name in self._column_names()]
        left_categories = {
            node: [values[columns[node]][code] for code in codes[starts[node] : starts[node + 1]]]
            for node in np.flatnonzero(np.diff(starts)).tolist()
        }
        thresholds = np.where(columns < 0, -2, np.where(np.diff(starts) > 0, np.nan, model.thresholds))
        return Bunch(
            node_count=len(columns),
            n_leaves=len(columns) // 2 + 1,
            max_depth=int(model.depths().max()),
            children_left=model.left,
            children_right=model.right,
            feature=np.where(columns < 0, -2, columns),
            threshold=thresholds,
            missing_go_to_left=model.missing_goes_left,
            left_categories=left_categories,
            value=weights / weights.sum(axis=2, keepdims=True),
            impurity=model.impurities,
            n_node_samples=model.rows,
            weighted_n_node_samples=weights.sum(axis=(1, 2)),
        )

    def _untrained(self) -> ExpectedColumns:
        forced = () if self.categorical_features is None else list(self.categorical_features)
        return ExpectedColumns(learns_categories=True, forced=forced)

    def _read_training_rows(self, data: Any, y: Any, sample_weight: Any) -> tuple[Rows, Labels]:
        self._check_parameters()
        return self._read_labelled(data, y, sample_weight, self._untrained())

    def _options(self, rows: Rows, labels: Labels) -> _core.TreeOptions:
        def as_rows(amount: float, least: int) -> int:
            return (
                int(amount)
                if isinstance(amount, Integral)
                else max(least, math.ceil(amount * int(labels.counts().sum())))
            )

        options = _core.TreeOptions()
        options.classes = len(labels.classes)
        options.categories = category_counts(rows.shown_names, rows.categories)
        options.criterion = _core.Criterion.gini if self.criterion == "gini" else _core.Criterion.entropy
        options.max_depth = int(self.max_depth or UNLIMITED)
        options.min_samples_split = as_rows(self.min_samples_split, 2)
        options.min_samples_leaf = as_rows(self.min_samples_leaf, 1)
        options.min_weight_fraction_leaf = float(self.min_weight_fraction_leaf)
        options.max_leaf_nodes = int(self.max_leaf_nodes or UNLIMITED)
        options.min_impurity_decrease = float(self.min_impurity_decrease)
        options.ccp_alpha = float(self.ccp_alpha)
        options.max_bins = int(self.max_bins or 0)
        options.class_weights = class_weights(self.class_weight, labels)
        return options

    def _model(self) -> _core.TreeModel:
        self._require_fitted()
        model = _core.TreeModel()
        model.classes, model.categories = len(self.classes_), self._category_counts()
        for name in _LISTS:
            setattr(model, name, getattr(self, f"_{name}"))
        model.check()
        return model

    def _check_loaded(self) -> None:
        self._model()

    def _named_tree(self) -> tree_export.NamedTree:
        return tree_export.NamedTree(
            self.tree_, self._column_names(), self.classes_.tolist(), self._model().saw_missing
        )

    def _answers(self, data: Any, answer: _core.TreePredictionKind) -> Any:
        rows = self._read_new_rows(data)
        predictor = derived(self, answer, lambda: _core.TreePredictor(self._model(), answer))
        with rows.job(self.device) as job:
            return like_input(predictor.answers(job), rows.array)

    @per_row
    def _predict_codes(self, X: Any) -> Any:
        return self._answers(X, _core.TreePredictionKind.label)
