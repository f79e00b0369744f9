"""This module cuts Dask's collections into partitions of whole rows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.utils import get_default_shuffle_method, key_split

from orefold._cluster.parts import is_for_dask
from orefold._data.arrays import on_host
from orefold._data.table_scan import TableScan
from orefold._errors import InputError

UNORDERED_SHUFFLE = (
    "Dask's shuffle, which a sort or a merge uses, may order the rows differently for each column that is computed "
    "by itself"
)
# These tasks mark a shuffle on disk, one between workers, and one in the task graph.
_SHUFFLE_TASKS = ("zpartd", "shuffle-barrier", "split-taskshuffle")


class Partitions(NamedTuple):
    """These are the delayed partitions of one Dask collection."""

    delayed: list[Any]  # They are in the order of the rows.
    lengths: tuple[float, ...]  # A length is NaN if it is not known without computing.

    @classmethod
    def of(cls, data: Any) -> "Partitions":
        if isinstance(data, TableScan):
            return cls.of(data._collection).scanned(data)
        if not hasattr(data, "to_delayed"):
            raise InputError(f"Of Dask's collections, only arrays, dataframes and bags have rows, not {type(data)}.")
        if not isinstance(data, da.Array):
            return cls.of_unknown_lengths(data.to_delayed())  # Dask's optimiser may leave fewer than `npartitions`.
        if data.ndim not in (1, 2):
            raise InputError(f"A Dask array must have rows, or rows and columns, but its shape is {data.shape}.")
        whole_rows = data if data.numblocks[1:] in ((), (1,)) else data.rechunk({1: -1})
        return cls(list(whole_rows.to_delayed().flat), tuple(data.chunks[0]))

    @classmethod
    def of_unknown_lengths(cls, delayed: Sequence[Any]) -> "Partitions":
        return cls(list(delayed), (math.nan,) * len(delayed))

    def scanned(self, scan: TableScan) -> "Partitions":
        delayed = list(map(dask.delayed(scan._for_partitions(), pure=False, traverse=False), self.delayed))
        return self.of_unknown_lengths(delayed) if scan._expressions.where else self._replace(delayed=delayed)

    def shuffles(self) -> set[str]:
        """Returns a name for each shuffle in the graph."""
        names = {key[0] if isinstance(key, tuple) else key for key in self.delayed[0].__dask_graph__()}
        return {name for name in names if key_split(name) in _SHUFFLE_TASKS}


def _is_frame(data: Any) -> bool:
    return is_for_dask(data) and hasattr(data, "divisions") and data.ndim > 0


def _are_of_one_frame(data: Any, values: Any) -> bool:
    if not (_is_frame(data) and _is_frame(values) and data.npartitions == values.npartitions):
        return False
    return not set(map(tokenize, data.expr.walk())).isdisjoint(map(tokenize, values.expr.walk()))


def _as_tuple(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _computed_together(frames: Sequence[Any]) -> list[Partitions]:
    """Partitions the frames in one graph. Dask would otherwise shuffle each by itself, into another order of rows."""
    options = {"align_dataframes": False, "enforce_metadata": False, "transform_divisions": False}
    zipped = frames[0].map_partitions(_as_tuple, *frames[1:], meta=(None, object), **options)
    method = get_default_shuffle_method()
    with dask.config.set({"dataframe.shuffle.method": "tasks" if method == "disk" else method}):
        tuples = zipped.to_delayed()
    return [Partitions.of_unknown_lengths([one[at] for one in tuples]) for at in range(len(frames))]


def _counted(collections: Mapping[str, Partitions]) -> dict[str, list[int]]:
    """Returns the length of each partition. All unknown lengths are found in one computation."""
    lengths = {
        name: [dask.delayed(len)(one) if math.isnan(length) else length for one, length in zip(*each, strict=True)]
        for name, each in collections.items()
    }
    return {name: list(map(int, each)) for name, each in dask.compute(lengths)[0].items()}


def _joined(*pieces: tuple[Any, int, int]) -> Any:
    return np.concatenate([np.asarray(on_host(values))[first:last] for values, first, last in pieces])


def _bounds(lengths: Sequence[int]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))


def _recut(delayed: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    """Repartitions to the `wanted` lengths.

    The pieces stay lazy, so they come from the same computation as their rows.
    """
    if lengths == wanted:
        return delayed
    spans = list(zip(delayed, _bounds(lengths), strict=True))
    pieces = [
        [
            (one, max(first - start, 0), last - start)
            for one, (start, end) in spans
            if max(first, start) < min(last, end)
        ]
        for first, last in _bounds(wanted)
    ]
    return [dask.delayed(_joined)(*some) if some else np.empty(0) for some in pieces]


def _paired(data: Any, columns: Mapping[str, Any]) -> dict[str, Partitions]:
    """Returns the partitions of the data, as "X", and of those columns that are Dask's."""
    siblings = {name: values for name, values in columns.items() if _are_of_one_frame(data, values)}
    apart = {name: Partitions.of(one) for name, one in columns.items() if name not in siblings and is_for_dask(one)}
    if not siblings or len(siblings) < len(columns):
        apart["X"] = Partitions.of(data)
    for name in (name for name in columns if name not in siblings):
        if apart["X"].shuffles() != (apart[name].shuffles() if name in apart else set()):
            raise InputError(
                f"{name} cannot be paired with the rows of the data: {UNORDERED_SHUFFLE}. Give both as columns of "
                "one Dask dataframe, or take them from the result of its persist()."
            )
    if not siblings:
        return apart
    return apart | dict(zip(["X", *siblings], _computed_together([data, *siblings.values()]), strict=True))


def aligned(data: Any, **beside: Any) -> list[list[Any]]:
    """Returns the partitions of the data, and then the matching pieces of y and the weights.

    Each of those may be a Dask collection, an array or a column's name.
    """
    columns = {name: values for name, values in beside.items() if not (values is None or np.isscalar(values))}
    if isinstance(data, TableScan):
        if columns and data._expressions.where:
            raise InputError(f"{next(iter(columns))} must name a column of a scan that has a filter.")
        plain, *others = aligned(data._collection, **beside)
        return [Partitions.of_unknown_lengths(plain).scanned(data).delayed, *others]
    collections = _paired(data, columns)
    lengths = _counted(collections) if columns else {}
    rows = collections["X"].delayed

    def cut(name: str, values: Any) -> list[Any]:
        if name not in columns:
            return [values] * len(rows)
        if (count := sum(lengths[name]) if name in lengths else len(values)) != sum(lengths["X"]):
            raise InputError(f"{name} has {count} entries, but the data has {sum(lengths['X'])} rows.")
        if name in collections:
            return _recut(collections[name].delayed, lengths[name], lengths["X"])
        whole = np.asarray(on_host(values))
        return [whole[first:last] for first, last in _bounds(lengths["X"])]

    return [rows, *itertools.starmap(cut, beside.items())]
