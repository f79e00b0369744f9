"""This module makes an estimator's public methods work on a cluster."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pyarrow as pa

from orefold._cluster.mpi import Method, together
from orefold._cluster.parts import is_for_dask
from orefold._data.file_scan import Scan
from orefold._data.inputs import Rows, rows_of_array
from orefold._data.long_arrays import joined
from orefold._data.scan import with_saved
from orefold._data.table_scan import TableScan
from orefold._data.temporary import RESULT_SHARE
from orefold._estimators.base import Estimator
from orefold._scoring.predictions import Predictions, ScoredRows
from orefold._sources.base import TypeHints


def snapshot_of(model: Estimator) -> Any:
    """Returns a copy that workers can use later, whatever happens to the model.

    One that needs the client is not copied.
    """
    model._require_fitted()
    if model._needs_client():
        return model
    snapshot: Any = copy.copy(model)
    vars(snapshot).pop("labels_", None)
    return snapshot


def _call(model: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any], data: Any) -> Any:
    return inspect.unwrap(getattr(type(model), name))(model, data, *arguments, **options)


def _concatenated(results: list[Any]) -> Any:
    if isinstance(results[0], tuple):
        return tuple(_concatenated(list(arrays)) for arrays in zip(*results, strict=True))
    shape = (sum(map(len, results)), *results[0].shape[1:])
    return joined(results, shape, np.result_type(*results), RESULT_SHARE)


def _feature_types(model: Estimator, data: Any) -> list[Any]:
    """Returns the types of the columns that the model takes as numbers."""
    names = [name for name in model._column_names() if name not in getattr(model, "categories_", ())]
    if isinstance(scan := with_saved(data, model._expressions), TableScan):
        present = [name for name in names if name in scan.columns] or scan.columns
        return [
            np.float32 if kind == pa.float32() else object for kind in scan._rows._stream(present, TypeHints()).types
        ]
    if not hasattr(data, "dtype"):
        return [kind for name, kind in data.dtypes.items() if name in names]
    if not model._expected().includes_ids(width := data.shape[-1] if data.ndim == 2 else 1):
        model._require_width(width)
    return [data.dtype]


def _row_of_zeros(model: Estimator, data: Any) -> Rows:
    """Returns a row whose result has the width and the type of the data's result."""
    is_float32 = all(kind == np.float32 for kind in _feature_types(model, data))
    return rows_of_array(np.zeros((1, model.n_features_in_), np.float32 if is_float32 else np.float64))


def _on_dask(model: Estimator, name: str, given: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    from orefold._cluster.dask_results import lazily

    snapshot = snapshot_of(model)
    function = functools.partial(_call, snapshot, name, arguments, options)
    data = given.distributed.data if isinstance(given, Rows) and given.distributed else given
    if isinstance(data, Scan):  # A scan comes from the command line, which wants the result at once.
        if model._needs_client():
            return function(data._piece(0, 1))
        distributed = model._read_new_rows(given).distributed
        assert distributed is not None
        return _concatenated(distributed.each(function))
    on_cpu = snapshot if model._needs_client() else copy.copy(snapshot).set_params(device="cpu")
    sample = _call(on_cpu, name, arguments, options, _row_of_zeros(model, data))
    return lazily(function, data, sample, model._needs_client())


def per_row(method: Method) -> Method:
    """Decorates a method with a result for each row of `X`. A rank gets that of its own rows, and Dask a lazy one."""

    @functools.wraps(method)
    def wrapper(self: Estimator, *arguments: Any, **options: Any) -> Any:
        data = arguments[0] if arguments else options.get("X")
        with together():
            if not is_for_dask(data.distributed.data if isinstance(data, Rows) and data.distributed else data):
                return method(self, *arguments, **options)
            options.pop("X", None)
            return _on_dask(self, method.__name__, data, arguments[1:], options)

    return cast("Method", wrapper)


def scored_rows_of(
    model: Estimator, predict: Callable[..., Predictions], data: Any, y: Any, weights: Any
) -> ScoredRows:
    """Calls `predict(model, rows, y, weights)` for each rank or Dask partition, or just once without a cluster."""
    if not is_for_dask(data):
        return ScoredRows.of(predict(model, data, y, weights))
    from orefold._cluster.dask_results import results_as_parts

    function = functools.partial(predict, snapshot_of(model))
    return ScoredRows(results_as_parts(function, data, y, weights, model._needs_client()))
