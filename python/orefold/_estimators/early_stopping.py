"""This module stops boosting by a scorer, or by the loss on rows that the user gives. The engine does the usual case.

A round never depends on later ones. So rounds are grown in batches and judged afterwards, and those beyond the stop are
dropped.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from orefold import _core
from orefold._errors import InputError, as_input_errors

_MOST_SCORED_TRAINING_ROWS = 10_000

# It yields the training and the validation score of a model's stages, from some number of rounds on.
Judge = Callable[[_core.EnsembleModel, int], Iterator[tuple[float, float | None]]]


class GivenRows(NamedTuple):
    """These are rows with their truth, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any

    def require_arrays(self, is_distributed: bool) -> None:
        is_array = hasattr(self.X, "shape") or isinstance(self.X, list)
        if is_distributed or not is_array or isinstance(self.y, str) or isinstance(self.sample_weight, str):
            raise InputError(
                "Early stopping by a scorer needs X, y and sample_weight as arrays or DataFrames, in one process. "
                "For other data, use scoring='loss'."
            )

    def split(self, held_out: float, seed: int, by_class: bool) -> tuple["GivenRows", "GivenRows"]:
        """Returns the rows that are kept, and a random count or share of them that are held out."""
        from sklearn.model_selection import train_test_split

        given = [part for part in self if part is not None]
        with as_input_errors():
            parts = train_test_split(
                *given, test_size=held_out, stratify=self.y if by_class else None, random_state=seed % 2**32
            )
        parts += [None] * (2 * len(self) - len(parts))
        return GivenRows(*parts[::2]), GivenRows(*parts[1::2])

    def sample(self, seed: int) -> "GivenRows":
        """Returns as many of the training rows as are worth scoring in every round."""
        is_small = len(self.y) <= _MOST_SCORED_TRAINING_ROWS
        return self if is_small else self.split(_MOST_SCORED_TRAINING_ROWS, seed, by_class=False)[1]

    def score(self, scorer: Callable[..., float], model: Any) -> float:
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return float(scorer(model, self.X, self.y, **weights))


def rounds_of(model: _core.EnsembleModel) -> int:
    return (len(model.tree_starts) - 1) // len(model.baseline)


def first_rounds(model: _core.EnsembleModel, rounds: int) -> _core.EnsembleModel:
    """Returns a model with only the first rounds, and without losses."""
    cut = _core.EnsembleModel()
    for name in ("loss", "baseline", "categories", "edges", "edge_starts", "category_bins"):
        setattr(cut, name, getattr(model, name))
    starts = model.tree_starts
    cut.tree_starts = starts[: rounds * len(model.baseline) + 1]
    for name in ("columns", "left", "left_bins", "values", "rows", "gains"):
        values = getattr(model, name)
        setattr(cut, name, values[: cut.tree_starts[-1] * (len(values) // max(starts[-1], 1))])
    return cut


def boost_until_stalled(
    grow: Callable[[_core.EnsembleModel | None, int], _core.EnsembleModel],
    judge: Judge,
    earlier: _core.EnsembleModel | None,
    *,
    max_iter: int,
    n_iter_no_change: int,
    tol: float,
) -> _core.EnsembleModel:
    """Returns the model, with the negated scores as its losses. `grow(model, rounds)` extends one to so many rounds."""
    first = 0 if earlier is None else rounds_of(earlier)
    training: list[float] = []
    validation: list[float] = []
    if earlier is not None and len(earlier.training_losses) == first + 1:  # The last is judged again, on these rows.
        training, validation = (-earlier.training_losses[:-1]).tolist(), (-earlier.validation_losses[:-1]).tolist()
    model, judged = earlier, first
    while True:
        model = grow(model, min(judged + max(n_iter_no_change, judged // 2), max_iter))
        for own, held_out in judge(model, judged):
            training.append(own)
            if held_out is not None:
                validation.append(held_out)
            has_stalled = _has_stalled(training if held_out is None else validation, n_iter_no_change, tol)
            if judged == max_iter or (has_stalled and judged > first):
                model = first_rounds(model, judged)
                model.training_losses, model.validation_losses = -np.array(training), -np.array(validation)
                return model
            judged += 1


def _has_stalled(scores: Sequence[float], rounds: int, tol: float) -> bool:
    return len(scores) > rounds and not any(score > scores[-rounds - 1] + tol for score in scores[-rounds:])
