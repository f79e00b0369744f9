"""This module computes accuracy and R² from sums over parts of the rows, and holds a classifier's evaluation."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from orefold._data.inputs import Rows
from orefold._data.unseen import respellings
from orefold._errors import InputError
from orefold._sources.base import listing


class Evaluation(NamedTuple):
    """An evaluation holds a classifier's accuracy and confusion matrix, beside the majority baseline."""

    evaluated_on: str
    evaluated_rows: int
    accuracy: float
    majority_class: Any  # This class has the most training rows.
    baseline: float
    confusion_labels: list[Any]  # The model's classes come first, and then those that it has never seen.
    confusion_matrix: list[list[int]] | None  # It is indexed by [true class][predicted class].


class AccuracySums(NamedTuple):
    """These sums over one part of the rows add up to an accuracy."""

    kept_rows: int
    weight: float
    correct_weight: float
    classes: list[Any]  # These classes occur among the true labels.

    @classmethod
    def of(
        cls, rows: Rows, classes: list[Any], is_kept: NDArray[np.bool_], is_right: NDArray[np.bool_]
    ) -> "AccuracySums":
        weights = _weights_of(rows, is_kept)
        return cls(int(is_kept.sum()), weights.sum(), weights[is_right].sum(), classes)


class ResidualSums(NamedTuple):
    """These sums over one part of the rows add up to R². The arrays have an entry for each target."""

    kept_rows: int
    weight: float
    mean: NDArray[np.float64]
    total_squares: NDArray[np.float64]  # This is the weighted sum of squares about the mean.
    error: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Rows, targets: NDArray[np.float64], predicted: NDArray[np.floating]) -> "ResidualSums":
        truth, guesses = (values[:, None] if values.ndim == 1 else values for values in (targets, predicted))
        if truth.shape != guesses.shape:
            raise InputError(f"y has the shape {targets.shape}, but the predictions have {predicted.shape}.")
        is_kept = ~np.isnan(guesses[:, 0])
        weights = _weights_of(rows, is_kept)
        # This origin gives a constant target a sum of squares of exactly zero.
        origin = truth[weights.argmax()] if len(truth) else 0
        mean = origin + weights @ (truth - origin) / (weights.sum() or 1)
        error = weights @ np.square(truth - np.nan_to_num(guesses))
        return cls(int(is_kept.sum()), weights.sum(), mean, weights @ np.square(truth - mean), error)


def _weights_of(rows: Rows, is_kept: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Returns the rows' weights, with zero for a dropped row."""
    return np.where(is_kept, 1.0 if rows.weights is None else rows.weights(), 0.0)


def _total_weight(parts: Sequence[AccuracySums | ResidualSums]) -> float:
    if not parts:
        raise InputError("The data has no rows.")
    if not any(part.kept_rows for part in parts):
        raise InputError("Every row has a missing value, so on_missing='drop' leaves none to score.")
    if not (weight := sum(part.weight for part in parts)):
        raise InputError("sample_weight is zero for every row. At least one weight must be above zero.")
    return weight


def label_mismatch_message(given: list[Any], trained: list[Any]) -> str | None:
    """Returns a message if no label is one of the model's classes, which is usually a matter of spelling."""
    if not set(trained).isdisjoint(given):
        return None
    return f"None of the test labels {listing(given)} is among the training labels {listing(trained)}."


def warn_of_respelled_labels(given: list[Any], trained: list[Any]) -> None:
    if meant := respellings(given, trained):
        label, near = next(iter(meant.items()))
        text = f"The test label {label!r} is not among the training labels, so its rows count as wrong."
        warnings.warn(f"{text} Did you mean {near!r}?", stacklevel=4)


def accuracy(parts: Sequence[AccuracySums]) -> float:
    return float(sum(part.correct_weight for part in parts) / _total_weight(parts))


def r2_score(parts: Sequence[ResidualSums]) -> float:
    """Returns the mean R² over the targets. A constant target scores 1 if it is predicted exactly, and otherwise 0."""
    weight = _total_weight(parts)
    if sum(part.kept_rows for part in parts) < 2:
        warnings.warn("R^2 is not defined for fewer than two rows.", UndefinedMetricWarning, stacklevel=4)
        return float("nan")
    origin = max(parts, key=lambda part: part.weight).mean
    mean = origin + sum(part.weight / weight * (part.mean - origin) for part in parts)
    total_squares = np.sum([part.total_squares + part.weight * np.square(part.mean - mean) for part in parts], axis=0)
    error = np.sum([part.error for part in parts], axis=0)
    return float(np.mean(1 - np.divide(error, total_squares, out=np.sign(error), where=total_squares > 0)))
