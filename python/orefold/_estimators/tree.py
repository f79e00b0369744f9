"""This module has decision trees whose splits are exact."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import on_host
from orefold._data.id_columns import with_ids
from orefold._data.inputs import Rows
from orefold._estimators import tree_export
from orefold._estimators.base import documented, seed_of
from orefold._estimators.cart import (
    SHARED_PARAMETERS,
    CartClassifier,
    CartModel,
    CartRegressor,
    drawn_columns,
)
from orefold._estimators.class_outputs import ClassWeight
from orefold._estimators.constraints import NONE, Constraints, one_of, whole
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.tree_arrays import TreeArrays, TreeLists, partial_dependence, register_with_scikit_learn

_OWN_CONSTRAINTS: Constraints = {"splitter": [one_of("best", "random")], "max_bins": [whole(2, _core.MAX_BINS), NONE]}

_SHARED_DOCUMENTATION = f"""splitter : {{"best", "random"}}, default="best"
        With `"random"`, a node draws one split of each column, and takes the best of those.
    max_features : int, float, "sqrt" or "log2", optional
        Each node searches so many columns, drawn at random, and draws more if those have no split. A float is a share.
    random_state : int, RandomState or None, default=None
        It decides the draws of columns and splits, and nothing else.
    max_bins : int, optional
        Consider only the thresholds between so many ranges of each column, with about equally many rows.
    {SHARED_PARAMETERS}

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        They hold each column's share of the fall in impurity.
    tree_ : Bunch
        It has scikit-learn's arrays and methods, and `left_categories`.
    categories_ : dict
    is_categorical_, max_features_, n_outputs_, n_features_in_, feature_names_in_"""


class DecisionTree(CartModel):
    """This base fits one tree, and shows it."""

    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        _register_trees()
        return object.__new__(cls)

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. With a table, `y` and `sample_weight` may name columns. The input is always checked."""
        training = self._read_training(X, y, sample_weight)
        rows = training.rows
        with rows.job(self.device) as job:
            model = _core.grow_tree(job, training.options, self._tuning())
        lists = {name: getattr(model, name) for name in self._list_names}
        self._set_fitted(
            rows,
            categories_=dict(rows.categories),
            feature_importances_=model.importances(),
            **training.classes,
            **self._attributes_of(lists),
        )
        return self

    @collective
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which pruning takes a step, and the leaves' total `impurities` from each on."""
        training = self._read_training(X, y, sample_weight)
        with training.rows.job(self.device) as job:
            alphas, impurities = _core.tree_pruning_path(job, training.options)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def apply(self, X: Any, check_input: bool = True) -> Any:
        """Return the number of each row's leaf."""
        return super().apply(X)

    @per_row
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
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
    def tree_(self) -> TreeArrays:
        return TreeArrays(self, self._model())

    def _options(self, rows: Rows) -> _core.TreeOptions:
        options = super()._options(rows)
        options.splitter = _core.TreeSplitter[self.get_params()["splitter"]]
        if options.max_features < rows.columns or options.splitter == _core.TreeSplitter.random:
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
        classes = getattr(self, "classes_", None)
        if classes is not None:
            classes = [own.tolist() for own in (classes if self.n_outputs_ > 1 else [classes])]
        return tree_export.NamedTree(self.tree_, self._column_names(), classes, self._model().saw_missing)


@documented(_SHARED_DOCUMENTATION)
class DecisionTreeClassifier(DecisionTree, CartClassifier):
    """This is a CART tree whose every split is the best there is, the same in memory, out of core and on any device.

    It takes categorical columns and missing values as they are. Of splits that tie, that of the lowest column and then
    of the lowest threshold wins, so by default nothing is random.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The last two are the same.
    class_weight : dict, list of dicts or "balanced", optional
        It multiplies `sample_weight`. A list has a dict for each output.
    {shared}
    classes_ : ndarray of shape (n_classes,), or a list with one for each output
    class_count_ : ndarray of shape (n_classes,)
        These are the classes' weights, output after output.
    n_classes_ : int, or ndarray of shape (n_outputs,)

    Examples
    --------
    >>> import orefold as of
    >>> days = {"sky": ["sun", "fog", "rain", "sun", "fog"], "degrees": [25, 21, 22, 9, 24], "walk": [1, 1, 0, 0, 1]}
    >>> print(of.DecisionTreeClassifier(max_depth=1).fit(days, "walk").export_text())
    sky in {fog}: 1 (100.0% of 2 rows)
    sky not in {fog}: 0 (66.7% of 3 rows)
    """

    _constraints: ClassVar[Constraints] = {**CartClassifier._constraints, **_OWN_CONSTRAINTS}
    _saved_state = ("classes_", *(f"_{name}" for name in CartClassifier._list_names))
    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    _always_fitted = (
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
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        max_bins: int | None = None,
        categorical_features: Sequence[str | int] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return the heaviest class in each row's leaf, with a column for each of several outputs."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return each class's share of the weight in each row's leaf, with a matrix for each of several outputs."""
        return super().predict_proba(X)

    def _attributes_of(self, lists: TreeLists) -> dict[str, Any]:
        classes = len(lists["weights"]) // len(lists["rows"])
        return super()._attributes_of(lists) | {"class_count_": lists["weights"][:classes].copy()}


@documented(_SHARED_DOCUMENTATION)
class DecisionTreeRegressor(DecisionTree, CartRegressor):
    """This is a regression tree whose every split is the best there is, the same in memory, out of core and anywhere.

    It takes categorical columns and missing values as they are, and breaks ties as `DecisionTreeClassifier` does.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        With the absolute error, a leaf predicts its median. `"friedman_mse"` is another name for the first.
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
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        max_bins: int | None = None,
        categorical_features: Sequence[str | int] | str | None = None,
        device: Devices = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return the value of each row's leaf, with a column for each of several outputs."""
        return super().predict(X)

    def _compute_partial_dependence_recursion(self, grid: Any, positions: Sequence[int]) -> NDArray[np.float64]:
        """`sklearn.inspection.partial_dependence` calls this on anything that it takes for one of its own trees."""
        names = self._column_names()
        given = with_ids(names, getattr(self, "id_columns_", {}))
        return partial_dependence(self.tree_, np.asarray(grid, float), [names.index(given[at]) for at in positions])


def _register_trees() -> None:
    register_with_scikit_learn(DecisionTreeClassifier, is_classifier=True)
    register_with_scikit_learn(DecisionTreeRegressor, is_classifier=False)


# Importing scikit-learn's trees takes a third of a second, which otherwise waits until one of ours is made.
if "sklearn.tree" in sys.modules:
    _register_trees()
