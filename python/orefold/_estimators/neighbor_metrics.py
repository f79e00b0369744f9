"""This module resolves scikit-learn's ways to name the metric of a search, and prepares rows for it."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from orefold import _core
from orefold._data.arrays import doubles, on_host
from orefold._data.long_arrays import joined, pieces_of
from orefold._data.sparse import is_sparse, sparse_source
from orefold._data.temporary import RESULT_SHARE
from orefold._errors import InputError

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski"}
_POWERS: dict[float, str] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_PARAMETERS = {"minkowski": {"p", "w"}, "seuclidean": {"p", "V"}}

METRICS = (*_core.Metric.__members__, "seuclidean", *_ALIASES)


class Metric(NamedTuple):
    """These are a model's `effective_metric_` and `effective_metric_params_`."""

    name: str
    params: Mapping[str, Any]

    @classmethod
    def of(cls, metric: str, p: float | None, params: Mapping[str, Any] | None) -> Self:
        name = _ALIASES.get(metric, metric)
        given = {key: value for key, value in (params or {}).items() if value is not None}
        if others := sorted(given.keys() - _PARAMETERS.get(name, {"p"})):
            raise InputError(f"metric_params has {others[0]!r}, which the metric {metric!r} does not take.")
        if "p" in given and p is not None:
            warnings.warn("metric_params has p, so the parameter p is ignored.", SyntaxWarning, stacklevel=6)
        if name == "seuclidean":
            return cls(name, {"V": _for_columns(given, "V", may_be_zero=False)})
        if name != "minkowski":
            return cls(name, {})
        if not (isinstance(power := given.get("p", p), Real) and float(power) > 0):
            raise InputError(f"The Minkowski metric needs a p above 0, not {power!r}.")
        if "w" in given:
            return cls(name, {"p": float(power), "w": _for_columns(given, "w", may_be_zero=True)})
        return cls(_POWERS[float(power)], {}) if float(power) in _POWERS else cls(name, {"p": float(power)})

    @property
    def kind(self) -> _core.Metric:
        """This is the metric between the rows that `prepared` gives."""
        is_power = self.name in ("minkowski", "seuclidean")
        return _core.Metric[_POWERS.get(self.params.get("p", 2), "minkowski") if is_power else self.name]

    def measure(self) -> _core.Measure:
        return _core.Measure(self.kind, self.params.get("p", 2))

    def width(self, features: int) -> int:
        """Returns the number of columns in a prepared row."""
        return features + (self.name in ("cosine", "haversine"))

    def prepared(self, rows: Any, magnitude: float) -> tuple[Any, float]:
        """Returns rows that the engine has encoded as it must compare them, with a bound on their values."""
        if self.name == "cosine" and is_sparse(rows):
            return _unit_rows(rows), 1
        if self.name == "haversine":
            if is_sparse(rows) or rows.shape[1] != 2:
                raise InputError("The haversine metric needs two dense columns: latitude and longitude, in radians.")
            points = (_on_the_sphere(piece) for _, piece in pieces_of(on_host(rows)))
            return joined(points, (len(rows), 3), np.float64, RESULT_SHARE), 1
        if not self.params.keys() & {"w", "V"}:
            return rows, magnitude
        factors = self._factors(rows.shape[1])
        if is_sparse(rows):
            scaled = csr_array((rows.data * factors[rows.indices], rows.indices, rows.indptr), rows.shape)
        else:
            pieces = (piece * factors for _, piece in pieces_of(on_host(rows)))
            scaled = joined(pieces, tuple(rows.shape), np.float64, RESULT_SHARE)
        return scaled, magnitude * factors.max()

    def _factors(self, features: int) -> NDArray[np.float64]:
        given = doubles(self.params.get("w", self.params.get("V")))
        if len(given) != features:
            raise InputError(f"metric_params has {len(given)} weights or variances, for {features} features.")
        return np.where(given > 0, given ** (1 / self.params["p"] if "w" in self.params else -0.5), 0)


def _for_columns(params: Mapping[str, Any], name: str, may_be_zero: bool) -> list[float]:
    values = doubles(params.get(name, np.nan))
    if values.ndim != 1 or not (np.isfinite(values) & ((values > 0) | (may_be_zero & (values == 0)))).all():
        raise InputError(f"metric_params needs {name!r}, with a positive number for each feature.")
    return list(values.tolist())


def _on_the_sphere(angles: NDArray[Any]) -> NDArray[np.float64]:
    latitude, longitude = angles.astype(np.float64).T
    if (beyond := abs(latitude) > math.pi / 2 + 1e-6).any():
        raise InputError(
            f"The haversine metric takes latitude and longitude in radians, and {latitude[beyond][0]:g} is no such "
            "latitude. Convert degrees with np.radians, or with --derive 'lat=radians(lat)'."
        )
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )


def _unit_rows(matrix: Any) -> Any:
    """Scales sparse rows as the engine does dense ones, with one more column that is 1 for a row of zeros."""
    count, width = matrix.shape
    unit = csr_array((_core.unit_values(sparse_source(matrix)), matrix.indices, matrix.indptr), (count, width + 1))
    if not unit.data.all():
        unit = unit.copy()
        unit.eliminate_zeros()
    zeros = np.flatnonzero(np.diff(unit.indptr) == 0)
    return (
        unit + csr_array((np.ones(len(zeros)), (zeros, np.full(len(zeros), width))), unit.shape) if len(zeros) else unit
    )
