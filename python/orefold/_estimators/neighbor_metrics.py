"""This module resolves scikit-learn's ways to name the metric of a search for neighbours."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

from orefold._errors import InputError

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski"}
_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}

METRICS = ("minkowski", "euclidean", "cosine", "manhattan", "chebyshev", "inner_product", *_ALIASES)


def effective_metric(metric: str, p: float | None, params: Mapping[str, Any] | None) -> tuple[str, dict[str, float]]:
    """Returns the engine's name for the metric, and its power if it needs one."""
    given = {name: value for name, value in (params or {}).items() if value is not None}
    if others := sorted(given.keys() - {"p"}):
        raise InputError(f"metric_params can hold only 'p', not {others[0]!r}. To weigh the columns, scale them.")
    if "p" in given and p is not None:
        warnings.warn("metric_params has p, so the parameter p is ignored.", SyntaxWarning, stacklevel=5)
    if (name := _ALIASES.get(metric, metric)) != "minkowski":
        return name, {}
    if not (isinstance(power := given.get("p", p), Real) and float(power) > 0):
        raise InputError(f"The Minkowski metric needs a p above 0, not {power!r}.")
    return (_POWERS[float(power)], {}) if float(power) in _POWERS else (name, {"p": float(power)})
