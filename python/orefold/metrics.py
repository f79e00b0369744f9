"""Exact metrics, with scikit-learn's names and arguments.

Each takes arrays of NumPy, pandas, Dask or a GPU library, or under `config(comm=...)` the rows of each rank. Its result
has the same bits on every device, and for any threads, memory limit and split of the rows. A row whose prediction is
`None` or NaN, as `on_missing="drop"` makes it, is left out with a warning.
"""

import math
import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices
from orefold._data.arrays import doubles, on_host
from orefold._errors import InputError
from orefold._printable import counted
from orefold._scoring import averages
from orefold._scoring.arguments import labels_and_labels, numbers_and_targets, scored_rows, scores_and_labels
from orefold._scoring.predictions import ScoredRows, require_scored
from orefold._sources.base import listing

__all__ = [
    "accuracy_score",
    "confusion_matrix",
    "log_loss",
    "mean_absolute_error",
    "mean_squared_error",
    "r2_score",
    "roc_auc_score",
]


@collective
def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None, device: Devices = "auto"
) -> float:
    """Return the share of rows whose predicted label is right. Without `normalize`, return their number or weight.

    Examples
    --------
    >>> from orefold import metrics
    >>> metrics.accuracy_score(["a", "b", "b", "c"], ["a", "b", "c", "c"])
    0.75
    """
    rows = scored_rows(labels_and_labels, y_true, y_pred, sample_weight)
    score = _checked(rows.fold(_core.accuracy, classes=_all_classes(rows), device=device))
    return float((score.values if normalize else score.totals)[0])


@collective
def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    device: Devices = "auto",
) -> NDArray[Any]:
    """Return the number of rows, or their weight as float64, by [true class, predicted class].

    Parameters
    ----------
    labels : array-like, optional
        The matrix has these classes, in this order. By default it has all that occur, sorted.
    normalize : {"true", "pred", "all"}, optional
        Divide by the total of each row, of each column or of the whole matrix.

    Examples
    --------
    >>> from orefold import metrics
    >>> metrics.confusion_matrix([0, 0, 1], [0, 1, 1]).tolist()
    [[1, 1], [0, 1]]
    """
    _require_among("normalize", normalize, "true", "pred", "all", None)
    rows = scored_rows(labels_and_labels, y_true, y_pred, sample_weight)
    found = _all_classes(rows)
    shown = found if labels is None else _listed(labels)
    if set(shown).isdisjoint(rows.true_classes):
        raise InputError(f"None of the labels {listing(shown)} occurs in y_true.")
    classes = list(dict.fromkeys([*shown, *found]))
    score = _checked(rows.fold(_core.confusion_matrix, len(shown), classes=classes, device=device))
    matrix: NDArray[np.float64] = score.values.reshape(len(shown), -1)
    if normalize is None:
        return matrix.astype(np.int64) if sample_weight is None else matrix
    lines = {"true": matrix, "pred": matrix.T, "all": matrix.reshape(1, -1)}[normalize]
    for line in lines:
        line /= math.fsum(line) or 1
    return matrix


@collective
def log_loss(
    y_true: Any,
    y_proba: Any,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    device: Devices = "auto",
) -> float:
    """Return the mean of minus the logarithm of the true class's probability. Without `normalize`, return the sum.

    Parameters
    ----------
    y_proba : array-like
        It has a column for each class, in sorted order, or for two classes the probability of the greater. Values are
        kept from 0 and 1 by the machine epsilon of float32 if they are of that type, and otherwise of float64.
    labels : array-like, optional
        These are all the classes. They are needed if `y_true` lacks some.

    Examples
    --------
    >>> from orefold import metrics
    >>> round(metrics.log_loss(["no", "yes"], [0.2, 0.9]), 4)
    0.1643
    """
    rows = scored_rows(scores_and_labels, y_true, y_proba, sample_weight)
    classes = _classes_of_columns(rows, labels)
    if len(classes) < 2:
        raise InputError(f"There is only the class {listing(classes)}. Give all the classes as labels.")
    _require_a_column_each(rows, classes)
    score = _checked(rows.fold(_core.log_loss, classes=classes, device=device))
    if (row := score.not_normalised) is not None:
        warnings.warn(f"The probabilities at row {row} (counting from 0) do not add up to 1.", stacklevel=3)
    return float((score.values if normalize else score.totals)[0])


@collective
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Literal["macro", "weighted"] | None = "macro",
    sample_weight: Any = None,
    multi_class: Literal["ovr"] = "ovr",
    labels: Any = None,
    device: Devices = "auto",
) -> Any:
    """Return the area under the ROC curve: the chance that a row of a class outscores a row outside it.

    A tie counts half. The area is NaN, with a warning, for a class that has all the rows or none.

    Parameters
    ----------
    y_score : array-like
        For two classes, this is the score of the greater. Otherwise it has a column for each class, in sorted order.
        Scores need not be probabilities.
    average : {"macro", "weighted"} or None, default="macro"
        With a column for each class, return the plain mean of their areas, the mean by their weights, or an array.
    multi_class : {"ovr"}, default="ovr"
        Each class is compared with all the rest.
    labels : array-like, optional
        These are all the classes. They are needed if `y_true` lacks some.

    Examples
    --------
    >>> from orefold import metrics
    >>> metrics.roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    0.875
    """
    _require_among("average", average, "macro", "weighted", None)
    _require_among("multi_class", multi_class, "ovr")
    rows = scored_rows(scores_and_labels, y_true, y_score, sample_weight)
    classes = _classes_of_columns(rows, labels)
    if rows.columns > 1 or len(classes) > 1:
        _require_a_column_each(rows, classes)
    ranked = [len(classes) - 1] if rows.columns == 1 else list(range(len(classes)))
    score = _checked(rows.fold(_core.roc_auc, ranked, classes=classes, device=device))
    areas = score.values
    if undefined := [classes[code] for code, area in zip(ranked, areas, strict=True) if math.isnan(area)]:
        text = f"ROC AUC is not defined for the class {listing(undefined)}, which has all the rows or none."
        warnings.warn(text, UndefinedMetricWarning, stacklevel=3)
    if average is None and rows.columns > 1:
        return areas
    return averages.average(areas.tolist(), score.totals.tolist() if average == "weighted" else None)


@collective
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    device: Devices = "auto",
) -> Any:
    """Return the coefficient of determination. A constant target scores 1 if it is predicted exactly, and otherwise 0.

    Parameters
    ----------
    multioutput : {"uniform_average", "variance_weighted", "raw_values"} or array-like, default="uniform_average"
        Return the mean over the targets, that mean weighted by their variances or by these weights, or an array.

    Examples
    --------
    >>> from orefold import metrics
    >>> metrics.r2_score([1, 2, 3], [1, 2, 4])
    0.5
    """
    score = _checked(scored_rows(numbers_and_targets, y_true, y_pred, sample_weight).fold(_core.r2, device=device))
    if not averages.has_r2(score):
        return math.nan
    if isinstance(multioutput, str):
        _require_among("multioutput", multioutput, "uniform_average", "variance_weighted", "raw_values")
        if multioutput == "variance_weighted":
            multioutput = score.totals if score.totals.any() else "uniform_average"
    return _over_targets(score, multioutput)


@collective
def mean_squared_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    device: Devices = "auto",
) -> Any:
    """Return the mean of the squared errors.

    Parameters
    ----------
    multioutput : {"uniform_average", "raw_values"} or array-like, default="uniform_average"
        Return the mean over the targets, an array, or the mean by these weights.

    Examples
    --------
    >>> from orefold import metrics
    >>> metrics.mean_squared_error([1, 2], [1, 5])
    4.5
    """
    rows = scored_rows(numbers_and_targets, y_true, y_pred, sample_weight)
    return _over_targets(_checked(rows.fold(_core.mean_squared_error, device=device)), multioutput)


@collective
def mean_absolute_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    device: Devices = "auto",
) -> Any:
    """Return the mean of the absolute errors. `multioutput` is as in `mean_squared_error`.

    Examples
    --------
    >>> from orefold import metrics
    >>> metrics.mean_absolute_error([1, 2], [1, 5])
    1.5
    """
    rows = scored_rows(numbers_and_targets, y_true, y_pred, sample_weight)
    return _over_targets(_checked(rows.fold(_core.mean_absolute_error, device=device)), multioutput)


def _checked(score: _core.Score) -> _core.Score:
    require_scored(score, "Every prediction is None or NaN, so no row is left to score.")
    if score.dropped_rows:
        warnings.warn(f"Left out {counted(score.dropped_rows, 'row')} whose prediction is None or NaN.", stacklevel=4)
    return score


def _require_among(name: str, value: Any, *choices: str | None) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def _in_order(classes: list[Any]) -> list[Any]:
    try:
        return sorted(set(classes))
    except TypeError:
        raise InputError(f"The labels {listing(classes)} mix text and numbers. Give them one type.") from None


def _all_classes(rows: ScoredRows) -> list[Any]:
    return _in_order(rows.true_classes + rows.predicted_classes)


def _listed(labels: Any) -> list[Any]:
    given = np.asarray(on_host(labels))
    if given.ndim != 1 or not 0 < len(given) == len(set(given.tolist())):
        raise InputError(f"labels must list at least one class, and each only once, not {labels!r:.200}.")
    return list(given.tolist())


def _classes_of_columns(rows: ScoredRows, labels: Any) -> list[Any]:
    if labels is None:
        return _in_order(rows.true_classes)
    if (classes := _listed(labels)) != _in_order(classes):
        raise InputError(f"labels must be sorted, as the columns of the predictions are, not {listing(classes)}.")
    return classes


def _require_a_column_each(rows: ScoredRows, classes: list[Any]) -> None:
    if max(rows.columns, 2) != len(classes):
        raise InputError(
            f"The predictions have {counted(rows.columns, 'column')}, but the classes are {listing(classes)}. Give a "
            "column for each class, and all the classes as labels if y_true lacks some."
        )


def _over_targets(score: _core.Score, multioutput: Any) -> Any:
    values = score.values
    if isinstance(multioutput, str):
        _require_among("multioutput", multioutput, "uniform_average", "raw_values")
        return values if multioutput == "raw_values" else averages.average(values.tolist())
    weights = doubles(multioutput)
    if weights.shape != values.shape or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(
            f"multioutput must have a weight for each of {counted(len(values), 'target')}, none negative and not all "
            f"zero, not {multioutput!r:.200}."
        )
    return averages.average(values.tolist(), weights.tolist())
