"""This module holds and searches the reference rows of a neighbours model."""

import math
import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from orefold import _core
from orefold._cluster.mpi import alone, several_ranks
from orefold._config import Devices, current_settings, engine_settings
from orefold._data.arrays import is_mapped_file, is_on_gpu, like_input, on_host
from orefold._data.inputs import Rows
from orefold._data.sparse import is_sparse, sparse_source
from orefold._estimators.neighbor_metrics import Metric


class EncodedRows(NamedTuple):
    """These are row-major encoded floats on the host or a GPU, or a CSR matrix. A dropped row is all NaN."""

    values: Any
    is_mapped: bool
    magnitude: float = 0  # This is the magnitude of the largest value. Only queries need it.

    def for_engine(self) -> tuple[Any, bool, float]:
        return sparse_source(self.values) if is_sparse(self.values) else self.values, self.is_mapped, self.magnitude


# It searches a job's rows for some queries, the first of which has this number among the rows if they are the same.
Search = Callable[[_core.Job, _core.References, EncodedRows, int], tuple[Any, ...]]


def encode(
    rows: Rows, device: Devices, metric: Metric, how: _core.FeatureOptions | _core.Features
) -> tuple[EncodedRows, _core.Encoded]:
    """Encodes the rows where they lie.

    An array that needs no change is not copied, unless the model would depend on a file.
    """
    may_stay = rows.array is not None and (isinstance(how, _core.Features) or not _lies_in_file(rows.array))
    arguments = metric.kind, may_stay
    with rows.job(device if is_on_gpu(rows.array) else "cpu") as job:
        if isinstance(how, _core.Features):
            encoded = _core.encode_queries(job, *arguments, how)
        else:
            encoded = _core.encode_references(job, *arguments, how)
    if encoded.is_sparse:
        values = rows.array if is_sparse(rows.array) else csr_array((0, rows.columns))  # A process may have no rows.
    elif encoded.copy is not None:
        values = like_input(encoded.copy, rows.array)
    elif rows.distributed is not None and rows.distributed.is_remote:
        values = np.empty((0, int(np.maximum(encoded.features.categories, 1).sum()) + (metric.name == "cosine")))
    else:
        values = on_host(rows.array) if device == "cpu" else rows.array
    values, magnitude = metric.prepared(values, encoded.magnitude)
    return EncodedRows(values, is_mapped_file(values), magnitude), encoded


def _lies_in_file(values: Any) -> bool:
    """Returns whether the array is a mapped file.

    Rewriting one changes the array, and truncating it ends the process.
    """
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values.obj if isinstance(values, memoryview) else values, mmap.mmap)


class References:
    """This holds all the reference rows in this process.

    It keeps what the last device to search them has prepared: a tree, or a copy on the GPU.
    """

    needs_client = False

    def __init__(self, rows: EncodedRows, own: range | None = None) -> None:
        """Takes the rows. `own` is the range of those that this rank gave."""
        self.rows = rows
        self._own = own
        self._prepared: tuple[Devices, _core.References, EncodedRows] | None = None

    def whole(self) -> Any:
        return self.rows.values

    def own_rows(self) -> range:
        """Returns the range of the rows that are the queries when none are given."""
        return self._own if self._own is not None and several_ranks() else range(self.rows.values.shape[0])

    def prepare(self, device: Devices) -> tuple[_core.References, EncodedRows]:
        prepared = self._prepared
        if prepared is None or prepared[0] != device:
            self._prepared = None
            rows = self.rows._replace(values=on_host(self.rows.values)) if device == "cpu" else self.rows
            with self._job(rows, device) as job:
                references, copy = _core.prepare_references(job)
            self._prepared = prepared = device, references, rows if copy is None else EncodedRows(copy, False)
        return prepared[1:]

    def search(self, device: Devices, search: Search, queries: EncodedRows | None) -> tuple[Any, ...]:
        """Returns the arrays that `search` gives. Without queries, the references are the queries."""
        if device == "auto" and queries is not None and is_on_gpu(queries.values) and not is_on_gpu(self.rows.values):
            device = f"cuda:{queries.values.__dlpack_device__()[1]}"
        if queries is not None:
            return self._search_rows(device, search, queries._replace(values=self._in_own_form(queries.values)))
        rows = self.prepare(device)[1] if device == "cpu" else self.rows
        return self._search_own_rows(device, search, rows)

    def _in_own_form(self, queries: Any) -> Any:
        """Makes the queries sparse if the references are, and otherwise dense."""
        if is_sparse(getattr(self.rows.values, "_meta", self.rows.values)):
            return queries if is_sparse(queries) else csr_array(on_host(queries))
        if not is_sparse(queries):
            return queries
        current_settings().require_memory(8 * math.prod(queries.shape), "the sparse queries of dense rows")
        return queries.astype(np.float64).toarray()

    def _search_own_rows(self, device: Devices, search: Search, rows: EncodedRows) -> tuple[Any, ...]:
        own = self.own_rows()
        if len(own) < rows.values.shape[0]:
            rows = rows._replace(values=rows.values[own.start : own.stop])
        return self._search_rows(device, search, rows, own.start)

    def _search_rows(
        self, device: Devices, search: Search, queries: EncodedRows, first_row: int = 0
    ) -> tuple[Any, ...]:
        references, rows = self.prepare(device)
        with self._job(rows, device) as job:
            return tuple(like_input(array, queries.values) for array in search(job, references, queries, first_row))

    @contextmanager
    def _job(self, rows: EncodedRows, device: Devices) -> Iterator[_core.Job]:
        with alone(), job_of(rows, device) as job:
            yield job


@contextmanager
def job_of(rows: EncodedRows, device: Devices) -> Iterator[_core.Job]:
    with engine_settings(device) as settings:
        if is_sparse(rows.values):
            source = sparse_source(rows.values)
        else:
            source = _core.array_source(rows.values, [], rows.is_mapped, current_settings().host_memory())
        yield _core.Job(source, settings, current_settings().scatter_seed)
