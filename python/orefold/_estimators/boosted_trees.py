"""Both estimators of boosted trees share this handling of their options, their state and their predictions."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from orefold import _core
from orefold._data.arrays import like_input
from orefold._data.id_columns import with_ids
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._errors import InputError
from orefold._estimators.base import MAX_COUNT, UNLIMITED, Estimator, seed_of
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    Constraints,
    interval,
    one_of,
    whole,
)
from orefold._estimators.derived import derived
from orefold._estimators.distributed_methods import per_row
from orefold._sources.base import require_columns

ColumnKey = str | int

_LISTS = (
    "baseline",
    "edges",
    "edge_starts",
    "category_bins",
    "tree_starts",
    "columns",
    "left",
    "left_bins",
    "values",
    "rows",
    "gains",
)
_SHARE = interval(Real, 0, 1, closed="right")
_MOST_PAIRED_COLUMNS = 256


class BoostedTrees(Estimator):
    """This base turns parameters into the engine's options, and keeps the engine's model as attributes."""

    _constraints: ClassVar[Constraints] = {
        "learning_rate": [interval(Real, 0, None, closed="neither")],
        "max_iter": [whole(1, MAX_COUNT)],
        "max_leaf_nodes": [whole(2), NONE],
        "max_depth": [whole(1), NONE],
        "min_samples_leaf": [whole(1)],
        "l2_regularization": [NOT_NEGATIVE],
        "max_features": [_SHARE],
        "subsample": [_SHARE],
        "max_bins": [whole(2, 255)],
        "categorical_features": [ARRAY_LIKE, one_of("from_dtype"), NONE],
        "monotonic_cst": [ARRAY_LIKE, NONE],
        "interaction_cst": [ARRAY_LIKE, one_of("pairwise", "no_interactions"), NONE],
        "warm_start": [BOOLEAN],
        "early_stopping": [one_of("auto"), BOOLEAN],
        "scoring": [one_of("loss")],
        "validation_fraction": [interval(Real, 0, 1, closed="neither"), NONE],
        "n_iter_no_change": [whole(1)],
        "tol": [NOT_NEGATIVE],
        "random_state": RANDOM_STATES,
        "device": DEVICES,
    }
    _saved_state = ("_loss", "_seed", *(f"_{name}" for name in _LISTS))
    _always_fitted: ClassVar[tuple[str, ...]] = (
        "categories_",
        "do_early_stopping_",
        "feature_importances_",
        "n_features_in_",
        "n_iter_",
        "n_trees_per_iteration_",
        "train_score_",
        "validation_score_",
        *_saved_state,
    )

    loss: str
    warm_start: bool
    n_iter_: int
    train_score_: NDArray[np.float64]
    validation_score_: NDArray[np.float64]
    _loss: str  # The fit used this loss and this seed, whatever the parameters were set to since.
    _seed: int
    _baseline: NDArray[np.float64]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = False
        return tags

    @per_row
    def shap_values(self, X: Any) -> Any:
        """Return each row's exact SHAP values, which sum to its margin.

        There is a column for each feature, and a last one for the base value. With more than two classes or several
        quantiles, a third axis has one entry for each. A margin is a log-odds for a classifier, the logarithm of the
        prediction for the Poisson and gamma losses, and otherwise the prediction itself.
        """
        rows = self._read_new_rows(X)
        flat = self._run(derived(self, "shap", lambda: _core.prepare_ensemble_shap(self._model())), rows)
        return flat if len(self._baseline) == 1 else flat.reshape(-1, self.n_features_in_ + 1, len(self._baseline))

    def _continues(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "n_iter_")

    def _untrained(self) -> ExpectedColumns:
        if self._continues():
            return self._expected()
        forced = self.get_params()["categorical_features"]
        return ExpectedColumns(
            learns_categories=True, forced=() if forced is None or isinstance(forced, str) else list(forced)
        )

    def _options(self, rows: Rows) -> _core.EnsembleOptions:
        given, options = self.get_params(), _core.EnsembleOptions()
        for name in ("learning_rate", "l2_regularization", "max_features", "subsample", "tol", "validation_fraction"):
            setattr(options, name, float(given[name] or 0))
        for name in ("max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "max_bins", "n_iter_no_change"):
            setattr(options, name, int(given[name] or UNLIMITED))
        options.early_stopping = None if given["early_stopping"] == "auto" else bool(given["early_stopping"])
        options.loss = _core.EnsembleLoss[self.loss]
        options.seed = self._seed if self._continues() else seed_of(given["random_state"])
        options.categories = category_counts(rows.shown_names, rows.categories)
        names = with_ids(rows.shown_names, rows.id_columns)  # Positions count the columns that are left out, too.
        ids = list(rows.id_columns.values())
        signs = _monotonic_signs(given["monotonic_cst"], names)
        if any(signs[ids] if signs.size else ()):
            raise InputError("A text column of ids is left out, and cannot have a monotonic constraint.")
        options.monotonic = np.delete(signs, ids if signs.size else [])
        options.interactions = np.delete(_interaction_sets(given["interaction_cst"], names), ids, axis=1).ravel()
        return options

    def _boost(self, rows: Rows, options: _core.EnsembleOptions, **more: Any) -> Self:
        earlier = self._model() if self._continues() else None
        if earlier is not None:
            self._require_width(rows.columns)
            if options.max_iter < self.n_iter_:
                raise InputError(
                    f"max_iter={options.max_iter} must be at least n_iter_={self.n_iter_} for a warm start."
                )
        with rows.job(self.device) as job:
            model = _core.boost_trees(job, options, earlier)
        self._set_fitted(
            rows,
            n_iter_=(len(model.tree_starts) - 1) // len(model.baseline),
            n_trees_per_iteration_=len(model.baseline),
            do_early_stopping_=len(model.training_losses) > 0,
            train_score_=-model.training_losses,
            validation_score_=-model.validation_losses,
            feature_importances_=model.importances(),
            categories_=dict(rows.categories),
            _loss=self.loss,
            _seed=options.seed,
            **{f"_{name}": getattr(model, name) for name in _LISTS},
            **more,
        )
        return self

    def _model(self) -> _core.EnsembleModel:
        self._require_fitted()
        model = _core.EnsembleModel()
        model.loss, model.categories = _core.EnsembleLoss[self._loss], self._category_counts()
        model.training_losses, model.validation_losses = -self.train_score_, -self.validation_score_
        for name in _LISTS:
            setattr(model, name, getattr(self, f"_{name}"))
        return model

    def _check_loaded(self) -> None:
        self._model().check()

    def _run(self, prepared: _core.EnsembleMap, rows: Rows) -> Any:
        with rows.job(self.device) as job:
            return like_input(prepared.run(job), rows.array)

    def _mapped(self, data: Any, kind: _core.EnsemblePredictionKind) -> Any:
        rows = self._read_new_rows(data)
        return self._run(
            derived(self, kind, lambda: _core.prepare_ensemble_prediction(self._model(), kind, UNLIMITED)), rows
        )

    def _staged(self, data: Any, kind: _core.EnsemblePredictionKind) -> Iterator[Any]:
        rows, model = self._read_new_rows(data), self._model()
        return (
            self._run(_core.prepare_ensemble_prediction(model, kind, done + 1), rows) for done in range(self.n_iter_)
        )

    def _without_single_output(self, values: Any) -> Any:
        return values[:, 0] if len(self._baseline) == 1 else values


def _position_of(column: Any, names: Sequence[str], parameter: str) -> int:
    if isinstance(column, str):
        require_columns([column], names, f"{parameter} names a column, but the data")
        return list(names).index(column)
    if not (isinstance(column, Integral) and 0 <= int(column) < len(names)):
        raise InputError(f"{parameter} must hold names, or positions below {len(names)}, not {column!r}.")
    return int(column)


def _monotonic_signs(given: Any, names: Sequence[str]) -> NDArray[np.int8]:
    if given is None:
        return np.empty(0, np.int8)
    if not isinstance(given, Mapping) and len(given) != len(names):
        raise InputError(f"monotonic_cst has {len(given)} entries, but there are {len(names)} features.")
    signs = np.zeros(len(names), np.int8)
    for column, sign in given.items() if isinstance(given, Mapping) else enumerate(given):
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise InputError(f"monotonic_cst must hold only -1, 0 and 1, not {sign!r}.")
        signs[_position_of(column, names, "monotonic_cst")] = float(sign)
    return signs


def _interaction_sets(given: Any, names: Sequence[str]) -> NDArray[np.uint8]:
    """Returns a row for each set, which flags its columns."""
    if given is None:
        return np.empty((0, len(names)), np.uint8)
    if isinstance(given, str):
        size = min(2 if given == "pairwise" else 1, len(names))
        if size == 2 and len(names) > _MOST_PAIRED_COLUMNS:
            raise InputError(
                f"interaction_cst='pairwise' takes {_MOST_PAIRED_COLUMNS} features at most. List the sets."
            )
        given = list(itertools.combinations(range(len(names)), size))
    flags = np.zeros((len(given) + 1, len(names)), np.uint8)
    for own, columns in zip(flags, given, strict=False):
        if isinstance(columns, str | Integral):
            raise InputError(f"interaction_cst must be a list of sets of columns, but it has {columns!r}.")
        own[[_position_of(column, names, "interaction_cst") for column in columns]] = 1
    flags[-1] = ~flags.any(axis=0)
    return flags
