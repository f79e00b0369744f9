"""Both estimators of boosted trees share this handling of their options, their state and their predictions."""

import copy
import functools
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import total_rows
from orefold._data.arrays import like_input
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._errors import InputError, as_input_errors
from orefold._estimators.base import MAX_COUNT, UNLIMITED, Estimator, seed_of
from orefold._estimators.column_constraints import (
    categorical_mask,
    interaction_flags,
    monotonic_signs,
    untrained_columns,
)
from orefold._estimators.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    DEVICES,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATES,
    VERBOSITIES,
    Constraint,
    Constraints,
    instance_of,
    interval,
    one_of,
    whole,
)
from orefold._estimators.derived import derived
from orefold._estimators.distributed_methods import per_row
from orefold._estimators.early_stopping import GivenRows, Judge, boost_until_stalled, first_rounds, rounds_of
from orefold._estimators.tree import DecisionTreeRegressor
from orefold._estimators.tree_arrays import TreeLists, shap_tree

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
_SHAP_OBJECTIVES = {"log_loss": "binary_crossentropy", "squared_error": "squared_error"}


class Boosting(NamedTuple):
    """This is what a fit has read: its rows, the engine's options, and the fitted attributes of its classes."""

    rows: Rows
    options: _core.EnsembleOptions
    classes: dict[str, Any]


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
        "scoring": [instance_of(str), Constraint("a function", callable), NONE],
        "validation_fraction": [interval(Real, 0, 1, closed="neither"), whole(1), NONE],
        "n_iter_no_change": [whole(1)],
        "tol": [NOT_NEGATIVE],
        "verbose": VERBOSITIES,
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
    scoring: Any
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

    @collective
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the trees. With a table, `y` and `sample_weight` may name columns.

        If `X_val` and `y_val` are given, early stopping goes by those rows, and none of `X` are held out.
        """
        self._check_parameters()
        return self._fit(GivenRows(X, y, sample_weight), GivenRows(X_val, y_val, sample_weight_val))

    def get_metadata_routing(self) -> Any:
        """Return what `fit` and `score` ask a meta-estimator for. With automatic requests, that includes `X_val`."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):  # It came with scikit-learn 1.10.
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        return categorical_mask(self)

    def to_trees(self) -> list[list[DecisionTreeRegressor]]:
        """Return the trees as [round][output], to plot or print. Each predicts what it adds to a margin."""
        trees = [self._single_tree(lists, gains) for lists, gains in self._tree_lists()]
        return [trees[first : first + len(self._baseline)] for first in range(0, len(trees), len(self._baseline))]

    def to_shap(self) -> dict[str, Any]:
        """Return the margins' model in the form that `shap.TreeExplainer` takes. It may not split on categories."""
        trees, outputs = self._tree_lists(), np.eye(len(self._baseline))
        return {
            "trees": [
                shap_tree(self, lists, np.outer(lists["means"], outputs[number % len(outputs)]))
                for number, (lists, _) in enumerate(trees)
            ],
            "base_offset": self._baseline.copy() if len(outputs) > 1 else self._baseline[0],
            "tree_output": "log_odds" if self._loss == "log_loss" else "raw_value",
            "objective": _SHAP_OBJECTIVES.get(self._loss),
        }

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
        return untrained_columns(self.get_params()["categorical_features"])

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
        if isinstance(held_out := given["validation_fraction"], Integral):
            options.validation_fraction = min(int(held_out) / total_rows(rows), 1)
        options.monotonic = monotonic_signs(given["monotonic_cst"], rows)
        options.interactions = interaction_flags(given["interaction_cst"], rows).ravel()
        return options

    def _read_training(self, given: GivenRows) -> Boosting:
        raise NotImplementedError

    def _read_validation(self, given: GivenRows) -> Rows:
        """Reads rows as the fitted model takes them."""
        raise NotImplementedError

    def _fit(self, given: GivenRows, validation: GivenRows) -> Self:
        has_validation = self._has_validation(validation)
        boosting = self._read_training(given)
        earlier = self._earlier_model(boosting)
        stops = boosting.options.early_stopping
        if not has_validation and (
            self.scoring == "loss"
            or not (total_rows(boosting.rows) > _core.MOST_ROWS_WITHOUT_STOPPING if stops is None else stops)
        ):
            return self._holding(boosting, self._grown(boosting, earlier, boosting.options.max_iter))
        if self.scoring == "loss":
            judge = self._judge_by_loss(boosting, validation)
        else:
            boosting, judge = self._judge_by_scorer(boosting, given, validation if has_validation else None)
        options = boosting.options
        limits = {"max_iter": options.max_iter, "n_iter_no_change": options.n_iter_no_change}
        # The engine then records the training loss at most, and neither holds out rows nor stops.
        options.early_stopping, options.validation_fraction = self.scoring == "loss", 0
        options.n_iter_no_change = UNLIMITED
        model = boost_until_stalled(functools.partial(self._grown, boosting), judge, earlier, **limits, tol=options.tol)
        return self._holding(boosting, model)

    def _has_validation(self, validation: GivenRows) -> bool:
        if validation.X is None and validation.y is None and validation.sample_weight is None:
            return False
        if validation.X is None or validation.y is None:
            raise InputError("Rows to validate on need both X_val and y_val.")
        if not self.get_params()["early_stopping"]:
            raise InputError("X_val and y_val are for early stopping, but early_stopping is False.")
        return True

    def _earlier_model(self, boosting: Boosting) -> _core.EnsembleModel | None:
        if not self._continues():
            return None
        self._require_width(boosting.rows.columns)
        if (most := boosting.options.max_iter) < self.n_iter_:
            raise InputError(f"max_iter={most} must be at least n_iter_={self.n_iter_} for a warm start.")
        return self._model()

    def _grown(self, boosting: Boosting, earlier: _core.EnsembleModel | None, rounds: int) -> _core.EnsembleModel:
        boosting.options.max_iter = rounds
        with boosting.rows.job(self.device, verbose=bool(self.get_params()["verbose"])) as job:
            return _core.boost_trees(job, boosting.options, earlier)

    def _judge_by_loss(self, boosting: Boosting, validation: GivenRows) -> Judge:
        rows: Rows | None = None

        def judge(model: _core.EnsembleModel, first: int) -> Iterator[tuple[float, float | None]]:
            nonlocal rows
            rows = rows or copy.copy(self)._holding(boosting, model)._read_validation(validation)
            with rows.job(self.device) as job:
                losses = _core.boosting_losses(job, boosting.options, model, first)
            return zip((-model.training_losses[-len(losses) :]).tolist(), (-losses).tolist(), strict=True)

        return judge

    def _judge_by_scorer(
        self, boosting: Boosting, given: GivenRows, validation: GivenRows | None
    ) -> tuple[Boosting, Judge]:
        """Returns the rows that are left to train on, too."""
        from sklearn.metrics import check_scoring

        with as_input_errors():
            scorer = check_scoring(self, self.scoring)
        given.require_arrays(boosting.rows.distributed is not None)
        seed, held_out = boosting.options.seed, self.get_params()["validation_fraction"]
        if validation is None and held_out is not None:
            given, validation = given.split(held_out, seed, by_class=bool(boosting.classes))
            boosting = self._read_training(given)
            boosting.options.seed = seed
        sample = given.sample(seed)

        def judge(model: _core.EnsembleModel, first: int) -> Iterator[tuple[float, float | None]]:
            for rounds in range(first, rounds_of(model) + 1):
                stage = copy.copy(self)._holding(boosting, first_rounds(model, rounds))
                yield sample.score(scorer, stage), None if validation is None else validation.score(scorer, stage)

        return boosting, judge

    def _holding(self, boosting: Boosting, model: _core.EnsembleModel) -> Self:
        self._set_fitted(
            boosting.rows,
            n_iter_=rounds_of(model),
            n_trees_per_iteration_=len(model.baseline),
            do_early_stopping_=len(model.training_losses) > 0,
            train_score_=-model.training_losses,
            validation_score_=-model.validation_losses,
            feature_importances_=model.importances(),
            categories_=dict(boosting.rows.categories),
            _loss=self.loss,
            _seed=boosting.options.seed,
            **{f"_{name}": getattr(model, name) for name in _LISTS},
            **boosting.classes,
        )
        return self

    def _tree_lists(self) -> list[tuple[TreeLists, NDArray[np.float64]]]:
        """Returns each tree as a single regression tree has it, with the gains of each column."""
        model = self._model()
        model.check()
        columns, gains = (np.split(values, model.tree_starts[1:-1]) for values in (model.columns, model.gains))
        return [
            (
                _core.boosted_tree(model, number),
                np.bincount(own + 1, gain, self.n_features_in_ + 1)[1:].astype(np.float64),
            )
            for number, (own, gain) in enumerate(zip(columns, gains, strict=True))
        ]

    def _single_tree(self, lists: TreeLists, gains: NDArray[np.float64]) -> DecisionTreeRegressor:
        tree = DecisionTreeRegressor(device=self.device)
        columns = ("n_features_in_", "feature_names_in_", "id_columns_", "categories_", "_read_spec", "_expressions")
        tree.__dict__.update({name: value for name, value in vars(self).items() if name in columns})
        tree.__dict__.update(tree._attributes_of(lists), feature_importances_=gains / (gains.sum() or 1))
        return tree

    def _saved_parameter(self, name: str) -> Any:
        """A file holds no code, so a function that scores becomes the default."""
        return "loss" if callable(value := getattr(self, name)) else value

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
