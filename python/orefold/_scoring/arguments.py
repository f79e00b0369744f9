"""This module reads the arrays that a user passes to a metric."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from orefold._cluster.parts import is_for_dask
from orefold._data.arrays import as_matrix, detached, is_on_gpu, on_host, require_unmasked
from orefold._data.labels import Labels, labels_of_array
from orefold._data.long_arrays import as_doubles, as_weights
from orefold._errors import InputError, as_input_errors
from orefold._scoring.predictions import Predictions, ScoredRows

Reader = Callable[[Any, Any, Any], Predictions]


def _numbers(values: Any, name: str) -> Any:
    """Returns an array of one or two dimensions that the engine can read."""
    require_unmasked(values, name)
    if not is_on_gpu(values):
        with as_input_errors():
            values = np.asarray(detached(values))
    if len(values.shape) not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, but its shape is {tuple(values.shape)}.")
    if is_on_gpu(values):
        return detached(values)
    if values.dtype.kind in "US":
        raise InputError(f"{name} must hold numbers, such as those of predict_proba, and not text.")
    return as_matrix(values) if values.ndim == 2 else as_matrix(values[:, None])[:, 0]


def _labels(values: Any, name: str, may_have_gaps: bool = False) -> Labels:
    try:
        return labels_of_array(values, may_have_gaps=may_have_gaps)
    except InputError as error:
        cause = str(error).partition(" Maybe you are trying to fit")[0]
        error.args = (f"{name} must hold a class for each row, and not scores or probabilities. {cause}",)
        raise


def labels_and_labels(predicted: Any, truth: Any, weights: Any) -> Predictions:
    return Predictions(_labels(predicted, "y_pred", may_have_gaps=True), _labels(truth, "y_true"), weights)


def scores_and_labels(scores: Any, truth: Any, weights: Any) -> Predictions:
    return Predictions(_numbers(scores, "The prediction"), _labels(truth, "y_true"), weights)


def numbers_and_targets(predicted: Any, truth: Any, weights: Any) -> Predictions:
    targets = as_doubles(on_host(_numbers(truth, "y_true")))
    return Predictions.of_targets(_numbers(predicted, "y_pred"), targets, weights)


def _length(values: Any, name: str) -> int:
    if shape := getattr(values, "shape", None):
        return int(shape[0])
    if isinstance(values, str | bytes | dict | set) or shape == () or not hasattr(values, "__len__"):
        raise InputError(f"{name} must be an array with an entry for each row, not {values!r:.60}.")
    return len(values)


def _read_part(read: Reader, predicted: Any, truth: Any, weights: Any) -> Predictions | None:
    if (rows := _length(truth, "y_true")) != (count := _length(predicted, "The prediction")):
        raise InputError(f"y_true has {rows} rows, but there are predictions for {count}.")
    if not rows:
        return None
    return read(predicted, truth, None if weights is None else as_weights(weights))


def scored_rows(read: Reader, truth: Any, predicted: Any, weights: Any) -> ScoredRows:
    """Reads the arrays, or each partition of them if the predictions are Dask's."""
    function = functools.partial(_read_part, read)
    if is_for_dask(predicted):
        from orefold._cluster.dask_results import results_as_parts

        return ScoredRows(results_as_parts(function, predicted, truth, weights))
    truth, weights = (one.compute() if is_for_dask(one) else one for one in (truth, weights))
    return ScoredRows.of(function(predicted, truth, weights))
