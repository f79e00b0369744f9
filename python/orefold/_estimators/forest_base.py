"""Both random forests share this fitting, their out-of-bag scores and their state."""

import math
import warnings
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._cluster.mpi import alone, collective, concatenated
from orefold._cluster.rows import total_rows
from orefold._data.arrays import on_host
from orefold._data.inputs import Rows
from orefold._errors import InputError
from orefold._estimators.base import capped_threads, seed_of
from orefold._estimators.cart import CartModel, Training
from orefold._estimators.constraints import BOOLEAN, JOBS, NONE, VERBOSITIES, Constraint, Constraints, interval, whole
from orefold._estimators.derived import derived
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.tree import DecisionTree
from orefold._estimators.tree_arrays import TreeLists

FOREST_CONSTRAINTS: Constraints = {
    "n_estimators": [whole(1, 2**20)],
    "bootstrap": [BOOLEAN],
    "oob_score": [BOOLEAN, Constraint("a function", callable)],
    "n_jobs": JOBS,
    "verbose": VERBOSITIES,
    "warm_start": [BOOLEAN],
    "max_samples": [whole(1), interval(float, 0, _core.MAX_SAMPLE_RATE, closed="right"), NONE],
    "max_bins": [whole(2, 255)],
}

# Each of these has an entry for each tree.
_PER_TREE = ("_importances", "_sample_seeds", "_sample_rates")


def saved_state_of(list_names: tuple[str, ...]) -> tuple[str, ...]:
    return ("_seed", "_training_rows", "_is_weighted", "_list_sizes", *_PER_TREE, *(f"_{name}" for name in list_names))


class RandomForest(CartModel):
    """This base grows the trees, and keeps the engine's lists for each."""

    _tree_kind: ClassVar[type[DecisionTree]]

    n_estimators: int
    bootstrap: bool
    oob_score: bool | Callable[..., float]
    warm_start: bool
    max_samples: float | None
    _trees: list[TreeLists]
    _seed: int
    _training_rows: int
    _is_weighted: bool
    _importances: NDArray[np.float64]
    _sample_seeds: NDArray[np.uint64]
    _sample_rates: NDArray[np.float64]

    @collective
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With a table, `y` and `sample_weight` may name columns."""
        self._check_parameters()
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise InputError(f"{'oob_score' if self.oob_score else 'max_samples'} needs bootstrap=True.")
        with capped_threads(self.get_params()["n_jobs"]):
            training = self._read_training(X, y, sample_weight)
            rows, class_weight = training.rows, self.get_params().get("class_weight")
            is_weighted = sample_weight is not None or not (class_weight is None or self._balances_samples())
            fitted = self._grown(training) | {"_is_weighted": is_weighted}
            if self.oob_score:
                grown = type(self)()
                grown.__dict__.update(self.get_params())
                grown._set_fitted(rows, **fitted)
                fitted |= grown._out_of_bag_attributes(training)
        self._set_fitted(rows, **fitted)
        return self

    @per_row
    def apply(self, X: Any) -> Any:
        """Return the number of each row's leaf in each tree."""
        return super().apply(X).reshape(-1, len(self._trees))

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """Return the trees' `decision_path` matrices side by side, and the column at which each starts and ends."""
        from scipy.sparse import hstack

        rows = self._read_new_rows(X)
        paths = [tree.decision_path(rows) for tree in self.estimators_]
        return hstack(paths).tocsr(), np.cumsum([0, *(path.shape[1] for path in paths)])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask an unfitted forest for its length.

    @property
    def estimator(self) -> DecisionTree:
        return self._tree_kind()

    @property
    def estimator_(self) -> DecisionTree:
        self._require_fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[Any]:
        self._require_fitted()
        return derived(self, "estimators", lambda: list(map(self._estimator, range(len(self._trees)))))

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        self._require_fitted()
        if self._is_weighted:
            raise AttributeError("A forest that was fitted with weights does not keep them, and so not its samples.")
        rows, ones = np.arange(self._training_rows), np.ones(self._training_rows)
        draws = zip(self._sample_seeds.tolist(), self._sample_rates.tolist(), strict=True)
        return [np.repeat(rows, _core.bootstrap_counts(seed, rate * ones)) if rate else rows for seed, rate in draws]

    def _continues(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "_trees")

    def _balances_samples(self) -> bool:
        return bool(self.bootstrap) and self.get_params().get("class_weight") == "balanced_subsample"

    def _grown(self, training: Training) -> dict[str, Any]:
        """Returns the fitted attributes, with any earlier trees of a warm start."""
        rows = training.rows
        earlier = self._trees if self._continues() else []
        if earlier:
            self._require_width(rows.columns)
        if self.n_estimators < len(earlier):
            raise InputError(f"n_estimators={self.n_estimators} must be at least {len(earlier)} for a warm start.")
        if self.n_estimators == len(earlier):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=4)
        seed = self._seed if earlier else seed_of(self.get_params()["random_state"])
        with rows.job(self.device, verbose=bool(self.get_params()["verbose"])) as job:
            trees, importances, *draws = _core.grow_forest(
                job, self._forest_options(training, seed), len(earlier), self._tuning()
            )
        per_tree = [np.reshape(importances, (len(trees), rows.columns)), *draws]
        state = {
            name: np.concatenate([getattr(self, name), own]) if earlier else own
            for name, own in zip(_PER_TREE, per_tree, strict=True)
        }
        totals = state["_importances"].sum(axis=0)
        return {
            "_trees": [*earlier, *({name: lists[name] for name in self._list_names} for lists in trees)],
            "_seed": seed,
            "_training_rows": total_rows(rows),
            "categories_": dict(rows.categories),
            "feature_importances_": totals / (math.fsum(totals) or 1),
            **training.classes,
            **state,
        }

    def _forest_options(self, training: Training, seed: int) -> _core.ForestOptions:
        training.options.seed = seed
        draws = bool(self.bootstrap), self._rate(training.rows), self._balances_samples()
        return _core.ForestOptions(training.options, int(self.n_estimators), *draws)

    def _rate(self, rows: Rows) -> float:
        """Returns the mean number of times that a tree draws a row."""
        count = total_rows(rows)
        if not isinstance(self.max_samples, Integral):
            return max(float(self.max_samples or 1), 1 / count)
        if self.max_samples > _core.MAX_SAMPLE_RATE * count:
            raise InputError(
                f"max_samples={self.max_samples} is more than {_core.MAX_SAMPLE_RATE:g} times the {count:,} rows."
            )
        return int(self.max_samples) / count

    def _out_of_bag(self, training: Training) -> NDArray[np.float64]:
        """Returns each of this process's training rows' values by the trees that left it out, and then its truth."""
        draws = self._sample_seeds.tolist(), self._sample_rates.tolist()
        options = self._forest_options(training, self._seed)
        with training.rows.job(self.device) as job:
            found: NDArray[np.float64] = on_host(_core.out_of_bag(job, options, self._engine_trees(), *draws))
        return found

    def _out_of_bag_attributes(self, training: Training) -> dict[str, Any]:
        found = concatenated(self._out_of_bag(training), everywhere=True)
        values, truth = np.ascontiguousarray(found[:, : -self.n_outputs_]), found[:, -self.n_outputs_ :]
        if not (is_judged := ~np.isnan(values[:, 0])).all():
            warnings.warn(
                f"Every tree has drawn {len(found) - is_judged.sum():,} of the rows, so oob_score_ leaves those out. "
                "Raise n_estimators.",
                stacklevel=4,
            )
        with alone():
            score = self._out_of_bag_score(truth[is_judged], values[is_judged]) if is_judged.any() else math.nan
        return {"oob_score_": float(score), **self._out_of_bag_values(values)}

    def _out_of_bag_score(self, truth: NDArray[np.float64], values: NDArray[np.float64]) -> float:
        raise NotImplementedError

    def _out_of_bag_values(self, values: NDArray[np.float64]) -> dict[str, Any]:
        raise NotImplementedError

    def _estimator(self, number: int) -> DecisionTree:
        names = set(self._tree_kind._get_param_names()) - {"random_state"}
        tree = self._tree_kind(**{name: value for name, value in self.get_params().items() if name in names})
        if getattr(tree, "class_weight", None) == "balanced_subsample":
            tree.set_params(class_weight="balanced")
        shared = {name: value for name, value in self._fitted_attributes().items() if not name.startswith("oob_")}
        tree.__dict__.update(shared, _read_spec=self._read_spec, _expressions=self._expressions)
        tree.__dict__.update(tree._attributes_of(self._trees[number]), feature_importances_=self._importances[number])
        return tree

    def _tree_lists(self) -> list[TreeLists]:
        return self._trees

    def _saved_parameter(self, name: str) -> Any:
        return True if callable(getattr(self, name)) else super()._saved_parameter(name)

    def _saved_value(self, name: str) -> Any:
        """A file has each list for all the trees, one after another, and the sizes as [list][tree]."""
        if name == "_list_sizes":
            return np.array([[len(lists[own]) for lists in self._trees] for own in self._list_names], np.int64)
        if name[1:] in self._list_names:
            return np.concatenate([lists[name[1:]] for lists in self._trees])
        return super()._saved_value(name)

    def _check_loaded(self) -> None:
        take = self.__dict__.pop
        sizes = take("_list_sizes")
        parts = [
            np.split(take(f"_{name}"), np.cumsum(own)[:-1]) for name, own in zip(self._list_names, sizes, strict=True)
        ]
        self._trees = [dict(zip(self._list_names, lists, strict=True)) for lists in zip(*parts, strict=True)]
        if any(len(getattr(self, name)) != len(self._trees) for name in _PER_TREE):
            raise InputError("its trees do not fit their samples")
        super()._check_loaded()
