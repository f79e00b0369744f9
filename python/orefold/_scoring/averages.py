"""This module turns a metric's values for each target or class into one number."""

import math
import warnings
from collections.abc import Sequence

from sklearn.exceptions import UndefinedMetricWarning

from orefold import _core


def average(values: Sequence[float], weights: Sequence[float] | None = None) -> float:
    """Returns the mean, with the same bits on every machine. A value that weighs nothing may be NaN."""
    if weights is None or len(values) == 1:
        return math.fsum(values) / len(values)
    terms = (value * weight for value, weight in zip(values, weights, strict=True) if weight)
    return math.fsum(terms) / math.fsum(weights)


def has_r2(score: _core.Score) -> bool:
    """Returns whether R² is defined, and warns the caller of a collective method if it is not."""
    if score.rows < 2:
        warnings.warn("R^2 is not defined for fewer than two rows.", UndefinedMetricWarning, stacklevel=4)
    return score.rows >= 2
