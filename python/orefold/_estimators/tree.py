"""This module has decision trees whose splits are exact."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Bunch

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import on_host
from orefold._data.inputs import Rows
from orefold._estimators import tree_export
from orefold._estimators.base import documented, seed_of
from orefold._estimators.cart import (
    SHARED_PARAMETERS,
    CartClassifier,
    CartModel,
    CartRegressor,
    TreeLists,
    drawn_columns,
)
from orefold._estimators.constraints import NONE, Constraints, one_of, whole
from orefold._estimators.distributed_methods import per_row

_OWN_CONSTRAINTS: Constraints = {"splitter": [one_of("best")], "max_bins": [whole(2, _core.MAX_BINS), NONE]}

_SHARED_DOCUMENTATION = f"""splitter : "best", default="best"
    max_features : int, float, "sqrt" or "log2", optional
        Each node searches so many columns, drawn at random, and draws more if those have no split. A float is a share.
    random_state : int, RandomState or None, default=None
        It decides those draws, and nothing else.
    max_bins : int, optional
        Consider only the thresholds between so many ranges of each column, with about equally many rows.
    {SHARED_PARAMETERS}

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        They hold each column's share of the fall in impurity.
    tree_ : Bunch
        It has scikit-learn's arrays, and `left_categories`.
    categories_ : dict
    max_features_, n_features_in_, feature_names_in_"""


class DecisionTree(CartModel):
    """This base fits one tree, and shows it."""

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. With a table, `y` and `sample_weight` may name columns."""
        rows = self._read_training_rows(X, y, sample_weight)
        options = self._options(rows)
        with rows.job(self.device) as job:
            model = _core.grow_tree(job, options, self._tuning())
        lists = {name: getattr(model, name) for name in self._list_names}
        self._set_fitted(
            rows,
            categories_=dict(rows.categories),
            feature_importances_=model.importances(),
            **self._fitted_targets(rows),
            **self._attributes_of(lists),
        )
        return self

    @collective
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which pruning takes a step, and the leaves' total `impurities` from each on."""
        rows = self._read_training_rows(X, y, sample_weight)
        with rows.job(self.device) as job:
            alphas, impurities = _core.tree_pruning_path(job, self._options(rows))
        return Bunch(ccp_alphas=alphas, impurities=impurities)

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
    def max_features_(self) -> int:
        self._require_fitted()
        return drawn_columns(self.get_params()["max_features"], self.n_features_in_)

    @property
    def tree_(self) -> Bunch:
        model = self._model()
        weights = model.weights.reshape(-1, 1, model.classes)
        columns, codes, starts, means = model.columns, model.codes, model.code_starts, model.means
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
            value=means.reshape(-1, 1, 1) if len(means) else weights / weights.sum(axis=2, keepdims=True),
            impurity=model.impurities,
            n_node_samples=model.rows,
            weighted_n_node_samples=weights.sum(axis=(1, 2)),
        )

    def _options(self, rows: Rows) -> _core.TreeOptions:
        options = super()._options(rows)
        if options.max_features < rows.columns:
            options.seed = seed_of(self.get_params()["random_state"])
        return options

    def _attributes_of(self, lists: TreeLists) -> dict[str, Any]:
        return {f"_{name}": lists[name] for name in self._list_names}

    def _tree_lists(self) -> list[TreeLists]:
        return [{name: getattr(self, f"_{name}") for name in self._list_names}]

    def _model(self) -> _core.TreeModel:
        self._require_fitted()
        model = self._filled(_core.TreeModel(), *self._tree_lists())
        model.check()
        return model

    def _named_tree(self) -> tree_export.NamedTree:
        classes = self.classes_.tolist() if hasattr(self, "classes_") else None
        return tree_export.NamedTree(self.tree_, self._column_names(), classes, self._model().saw_missing)


@documented(_SHARED_DOCUMENTATION)
class DecisionTreeClassifier(DecisionTree, CartClassifier):
    """This is a CART tree whose every split is the best there is, the same in memory, out of core and on any device.

    It takes categorical columns and missing values as they are. Of splits that tie, that of the lowest column and then
    of the lowest threshold wins, so without `max_features` nothing is random.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The last two are the same.
    class_weight : dict or "balanced", optional
        It multiplies `sample_weight`.
    {shared}
    classes_ : ndarray of shape (n_classes,)
    class_count_ : ndarray of shape (n_classes,)
        These are the classes' weights.
    n_classes_ : int

    Examples
    --------
    >>> import orefold as of
    >>> days = {"sky": ["sun", "fog", "rain", "sun", "fog"], "degrees": [25, 21, 22, 9, 24], "walk": [1, 1, 0, 0, 1]}
    >>> print(of.DecisionTreeClassifier(max_depth=1).fit(days, "walk").export_text())
    sky in {fog}: 1 (100.0% of 2 rows)
    sky not in {fog}: 0 (66.7% of 3 rows)
    """

    _constraints: ClassVar[Constraints] = {**CartClassifier._constraints, **_OWN_CONSTRAINTS}
    _saved_state = tuple(f"_{name}" for name in CartClassifier._list_names)
    _always_fitted = (
        "classes_",
        "class_count_",
        "categories_",
        "feature_importances_",
        "n_features_in_",
        *_saved_state,
    )

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        max_bins: int | None = None,
        categorical_features: Sequence[str | int] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _attributes_of(self, lists: TreeLists) -> dict[str, Any]:
        classes = len(lists["weights"]) // len(lists["rows"])
        return super()._attributes_of(lists) | {"class_count_": lists["weights"][:classes].copy()}


@documented(_SHARED_DOCUMENTATION)
class DecisionTreeRegressor(DecisionTree, CartRegressor):
    """This is a regression tree whose every split is the best there is, the same in memory, out of core and anywhere.

    It takes categorical columns and missing values as they are, and breaks ties as `DecisionTreeClassifier` does.

    Parameters
    ----------
    criterion : "squared_error", default="squared_error"
    {shared}

    Examples
    --------
    >>> import orefold as of
    >>> flats = {"town": ["Ayr", "Bath", "Ayr", "Bath"], "rooms": [2, 2, 3, 3], "rent": [500, 900, 600, 1100]}
    >>> print(of.DecisionTreeRegressor(max_depth=1).fit(flats, "rent").export_text())
    town in {Bath}: 1,000 (2 rows)
    town not in {Bath}: 550 (2 rows)
    """

    _constraints: ClassVar[Constraints] = {**CartRegressor._constraints, **_OWN_CONSTRAINTS}
    _saved_state = tuple(f"_{name}" for name in CartRegressor._list_names)
    _always_fitted = ("categories_", "feature_importances_", "n_features_in_", *_saved_state)

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        max_bins: int | None = None,
        categorical_features: Sequence[str | int] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())
