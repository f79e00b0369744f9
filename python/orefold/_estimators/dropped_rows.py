"""This module lets scikit-learn's scorers score a model that drops rows with missing values."""

import functools
import inspect
import warnings
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from orefold._cluster.mpi import Method
from orefold._data.inputs import Rows
from orefold._errors import InputError
from orefold._estimators.scores import ALL_DROPPED


def scorable(method: Method) -> Method:
    """Decorates a prediction for scorers, which compare every row with its target, and take neither `None` nor NaN.

    So for a scorer alone, the decorated method answers each dropped row with a guess that needs none of its values.
    """

    @functools.wraps(method)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        answers = method(self, *arguments, **options)
        data = arguments[0] if arguments else options.get("X")
        may_drop = getattr(self, "on_missing", None) == "drop" and isinstance(answers, np.ndarray)
        if may_drop and data is not None and not isinstance(data, Rows) and _is_called_by_scorer():
            return _with_guesses(answers, getattr(self, "classes_", None))
        return answers

    return cast("Method", wrapper)


def _is_called_by_scorer() -> bool:
    """Looks for a scorer on the stack. A user's own scoring function lies outside both packages, and does not count."""
    frame = inspect.currentframe()
    while frame is not None and (module := frame.f_globals.get("__name__", "")).startswith(("orefold.", "sklearn.")):
        if module.startswith("sklearn.metrics."):
            return True
        frame = frame.f_back
    return False


def _with_guesses(answers: NDArray[Any], classes: Any) -> NDArray[Any]:
    """Fills each dropped row with the commonest of the other rows' labels, or with the mean of their numbers."""
    are_labels = answers.dtype == object
    is_dropped = (answers == np.array(None) if are_labels else answers != answers).reshape(len(answers), -1)[:, 0]
    if not is_dropped.any():
        return answers
    if is_dropped.all():
        raise InputError(ALL_DROPPED)
    warnings.warn(
        "on_missing='drop' predicts nothing for a row with a missing value, but scikit-learn's scorers need every row. "
        "Such rows are scored with the mean or commonest prediction of the others. To leave them out, use the model's "
        "own score, with scoring=None. To predict them, use on_missing='mean'.",
        stacklevel=3,
    )
    filled = answers.copy()
    if not are_labels:
        filled[is_dropped] = answers[~is_dropped].mean(axis=0)
        return filled
    labels, counts = np.unique(answers[~is_dropped], return_counts=True)
    filled[is_dropped] = labels[counts.argmax()]
    return filled.astype(classes.dtype)
