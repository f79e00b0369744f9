"""This module holds the reference rows of a neighbours model that was fitted on a cluster.

If every process has room for them all, each gets a copy, and a search needs no messages. Otherwise they stay where they
are, and each batch of queries is a pass.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import vstack

from orefold import _core
from orefold._cluster.mpi import all_gather, concatenated, own_rank, several_ranks
from orefold._cluster.rows import DistributedRows, read_rows
from orefold._config import Devices, current_settings
from orefold._data.arrays import is_mapped_file, on_host
from orefold._data.inputs import Distribution, ExpectedColumns, Rows
from orefold._data.sparse import as_csr, is_sparse
from orefold._errors import InputError, LimitError
from orefold._estimators.neighbor_metrics import Metric
from orefold._estimators.references import EncodedRows, References, Search, encode, job_of

_FEATURE_FIELDS = ("categories", "on_missing", "fill", "mean", "scale")


class _RankReferences(References):
    """Each MPI rank keeps only its own share of these reference rows."""

    def __init__(self, rows: EncodedRows, own: range, total: int) -> None:
        super().__init__(rows, own)
        self._layout = own, total

    def whole(self) -> Any:
        raise LimitError(
            "The model's rows take over a quarter of a rank's memory limit, so each rank has kept only its own. To "
            "save it, fit it with a higher memory_limit."
        )

    def _search_own_rows(self, device: Devices, search: Search, rows: EncodedRows) -> tuple[Any, ...]:
        return self._search_rows(device, search, rows, self.own_rows().start)

    @contextmanager
    def _job(self, rows: EncodedRows, device: Devices) -> Iterator[_core.Job]:
        own, total = self._layout
        counts = all_gather(len(own))
        if not several_ranks() or (sum(counts[: own_rank()]), sum(counts)) != (own.start, total):
            raise InputError("The model's rows are spread over ranks. Ask it with those ranks, in of.config(comm=...).")
        with job_of(rows, device) as job:
            yield job


class _DaskReferences(References):
    """These reference rows stay on Dask's workers, as a Dask array."""

    needs_client = True

    def __init__(self, values: Any) -> None:
        super().__init__(EncodedRows(values, False))
        self._distributed_rows: Rows | None = None

    def _search_own_rows(self, device: Devices, search: Search, rows: EncodedRows) -> tuple[Any, ...]:
        starts = np.cumsum([0, *rows.values.chunks[0]]).tolist()
        results = [
            self._search_rows(device, search, EncodedRows(_plain(block.compute()), False), start)
            for block, start in zip(rows.values.blocks, starts, strict=False)
        ]
        return tuple(None if some[0] is None else np.concatenate(some) for some in zip(*results, strict=True))

    @contextmanager
    def _job(self, rows: EncodedRows, device: Devices) -> Iterator[_core.Job]:
        distributed_rows = self._distributed_rows or read_rows(rows.values, None, ExpectedColumns(takes_sparse=True))
        self._distributed_rows = None
        with distributed_rows.job(device) as job:
            yield job
        self._distributed_rows = distributed_rows  # A failure skips this, since it has cancelled the parts.


def _plain(rows: Any) -> Any:
    return rows if is_sparse(rows) else np.ascontiguousarray(rows)


def _stacked(parts: list[Any]) -> Any:
    return as_csr(vstack(parts, "csr")) if is_sparse(parts[0]) else np.concatenate(parts)


def _sparse_bytes(rows: Rows) -> int:
    return 12 * int(rows.array.nnz)


def _encoded(metric: Metric, fields: dict[str, Any], rows: Rows) -> Any:
    features = _core.Features()
    for name, value in fields.items():
        setattr(features, name, value)
    return _plain(encode(rows, "cpu", metric, features)[0].values)


def _from_workers(distributed: DistributedRows, metric: Metric, features: _core.Features, empty: Any) -> References:
    import dask.array as da

    from orefold._cluster.dask_parts import DaskParts

    assert isinstance(distributed.parts, DaskParts)
    function = functools.partial(_encoded, metric, {name: getattr(features, name) for name in _FEATURE_FIELDS})
    if _has_room(distributed, empty, min(distributed.parts.least_memory(), current_settings().host_memory())):
        return References(EncodedRows(_stacked(distributed.each(function)), False))
    blocks = zip(distributed.parts.delayed_each(distributed.on_parts(function)), distributed.layout.counts, strict=True)
    arrays = [da.from_delayed(block, (count, empty.shape[1]), meta=empty) for block, count in blocks if count]
    return _DaskReferences(da.concatenate(arrays))


def _has_room(distributed: DistributedRows, like: Any, memory: int) -> bool:
    if is_sparse(like):
        return sum(distributed.each(_sparse_bytes)) <= memory // 4
    return bool(8 * like.shape[1] * sum(distributed.layout.counts) <= memory // 4)


def distributed_references(
    distributed: Distribution, own: EncodedRows, metric: Metric, features: _core.Features
) -> References:
    """Replicates the references if they fit, and otherwise leaves them distributed.

    `own` has this process's encoded rows.
    """
    assert isinstance(distributed, DistributedRows)
    if distributed.is_remote:
        return _from_workers(distributed, metric, features, own.values)
    counts = distributed.layout.counts
    given = range(sum(counts[: own_rank()]), sum(counts[: own_rank() + 1]))
    if not _has_room(distributed, own.values, min(all_gather(current_settings().host_memory()))):
        return _RankReferences(own, given, sum(counts))
    if is_sparse(own.values):
        return References(EncodedRows(_stacked(all_gather(own.values)), False), given)
    values = concatenated(on_host(own.values), everywhere=True)
    return References(EncodedRows(values, is_mapped_file(values)), given)
