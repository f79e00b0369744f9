"""Dask's collections, cut into runs of whole rows."""

import itertools
import math
from typing import Any

import dask
import dask.array as da
import numpy as np

from orefold._cluster.choice import is_for_dask
from orefold._data.arrays import on_host
from orefold._errors import InputError


def _with_whole_rows(data: Any) -> Any:
    if isinstance(data, da.Array) and data.ndim not in (1, 2):
        raise InputError(f"A Dask array must have rows, or rows and columns, but its shape is {data.shape}.")
    return data.rechunk({1: -1}) if isinstance(data, da.Array) and data.numblocks[1:] not in ((), (1,)) else data


def partitions_of(data: Any) -> list[Any]:
    """Delayed, in order."""
    if not hasattr(data, "to_delayed"):
        raise InputError(f"Of Dask's collections, only arrays, dataframes and bags have rows, not {type(data)}.")
    partitions = _with_whole_rows(data).to_delayed()
    return list(partitions.flat if isinstance(data, da.Array) else partitions)


def lengths_of(data: Any) -> tuple[float, ...]:
    """NaN where that is not known without computing."""
    return tuple(data.chunks[0]) if isinstance(data, da.Array) else (math.nan,) * data.npartitions


def _counted(data: Any) -> tuple[int, ...]:
    lengths = lengths_of(data)
    if any(map(math.isnan, lengths)):
        lengths = dask.compute(*map(dask.delayed(len), partitions_of(data)))
    return tuple(map(int, lengths))


def beside(data: Any, values: Any, name: str) -> list[Any]:
    """What each partition of `data` has of y or of the weights, which may be Dask's, an array, or a column's name."""
    count = len(lengths_of(data))
    if not is_for_dask(values) and (values is None or np.isscalar(values)):
        return [values] * count
    if is_for_dask(values) and (ours := lengths_of(data)) == lengths_of(values) and not any(map(math.isnan, ours)):
        return partitions_of(values)
    lengths = _counted(data)
    theirs = _counted(values) if is_for_dask(values) else (len(values),)
    if sum(theirs) != sum(lengths):
        raise InputError(f"{name} has {sum(theirs)} entries, but the data has {sum(lengths)} rows.")
    if is_for_dask(values) and theirs == lengths:
        return partitions_of(values)
    whole = np.asarray(on_host(values.compute() if is_for_dask(values) else values))
    return [whole[first:last] for first, last in itertools.pairwise(np.cumsum([0, *lengths]))]
