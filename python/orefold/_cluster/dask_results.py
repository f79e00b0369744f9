"""This module computes a result for each row of Dask's data, as a lazy collection."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import pyarrow as pa

from orefold._cluster.dask_partitions import UNORDERED_SHUFFLE, Partitions
from orefold._cluster.dask_parts import DaskParts, current_client, delayed_parts
from orefold._cluster.dask_workers import Task, WorkerSettings, run_on_partition
from orefold._cluster.parts import Part, is_empty
from orefold._data.table_scan import TableScan
from orefold._errors import InputError, NoRows


def _unless_empty(function: Callable[[Any], Any], empty: Any, partition: Any) -> Any:
    with contextlib.suppress(NoRows):  # A filter may leave none.
        if not is_empty(partition):
            return function(partition)
    return empty


def _on_partitions(function: Callable[[Any], Any], partitions: list[Any], is_on_client: bool) -> list[Any]:
    """Maps the function over the partitions.

    With `is_on_client`, they come here now, one at a time, because the function needs the client.
    """
    if is_on_client:
        return [dask.delayed(function(partition.compute()), traverse=False) for partition in partitions]
    task = dask.delayed(
        Task(function, WorkerSettings.among(current_client()), None if len(partitions) > 1 else 1), traverse=False
    )
    return [dask.delayed(run_on_partition)(task, number, partition) for number, partition in enumerate(partitions)]


def _as_array(blocks: list[Any], lengths: tuple[float, ...], empty: Any) -> da.Array:
    arrays = [
        da.from_delayed(block, (length, *empty.shape[1:]), meta=empty)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(arrays)


def _warn_of_the_order(block: Any) -> Any:
    """Warns when the result is computed, and no earlier, because every fit makes lazy labels."""
    warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)  # A worker's warning goes to its client.
    warn(
        f"These results may not line up with the rows of their dataframe: {UNORDERED_SHUFFLE}. Call persist() on it, "
        "and take the features and all other columns from what that returns.",
        stacklevel=1,
    )
    return block


def lazily(function: Callable[[Any], Any], data: Any, sample: Any, is_on_client: bool = False) -> Any:
    """Applies `function` lazily to each partition.

    `sample` is its result for some rows: an array, or a tuple of them.
    """
    empty = tuple(array[:0] for array in sample) if isinstance(sample, tuple) else sample[:0]
    partitions = Partitions.of(data)
    blocks = _on_partitions(functools.partial(_unless_empty, function, empty), partitions.delayed, is_on_client)
    if not isinstance(data, da.Array) and partitions.shuffles():
        blocks[0] = dask.delayed(_warn_of_the_order)(blocks[0])
    if not isinstance(empty, tuple):
        return _as_array(blocks, partitions.lengths, empty)
    return tuple(_as_array([block[at] for block in blocks], partitions.lengths, one) for at, one in enumerate(empty))


def _as_frame(function: Callable[[Any], pa.Table], frame: Any) -> Any:
    return function(frame).to_pandas().set_axis(frame.index)


def lazy_table(function: Callable[[Any], Any], data: Any) -> Any:
    """Applies a function lazily. It must return a table for a table, and an array of the same shape for an array."""
    if isinstance(data, da.Array):
        return lazily(function, data, np.empty((0, data.shape[-1])))
    if isinstance(data, TableScan):
        raise InputError("The result has the index of a Dask dataframe. Give the dataframe itself, and not a scan.")
    import dask.dataframe as dd

    of_frame = functools.partial(_as_frame, function)
    empty = of_frame(data.head(1, npartitions=-1))[:0]
    frames = _on_partitions(functools.partial(_unless_empty, of_frame, empty), Partitions.of(data).delayed, False)
    return dd.from_delayed(frames, empty, verify_meta=False)


def _of_part(function: Callable[[Any, Any, Any], Any], part: Part) -> Part:
    return Part(_unless_empty(lambda data: function(data, part.y, part.weights), None, part.data))


def results_as_parts(
    function: Callable[[Any, Any, Any], Any], data: Any, y: Any, weights: Any, is_on_client: bool = False
) -> DaskParts:
    """Computes `function(rows, y, weights)` for each partition, and keeps only the results, as the data of parts.

    A partition without rows gives `None`.
    """
    parts = delayed_parts(data, y, weights)
    return DaskParts.computed(_on_partitions(functools.partial(_of_part, function), parts, is_on_client))
