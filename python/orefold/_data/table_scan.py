"""This module scans data that is not in files: a table, a stream, a matrix or a collection of Dask's."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from orefold._data.arrays import columns_of_array, on_host
from orefold._data.selection import Selection
from orefold._data.tables import source_of_table
from orefold._errors import InputError
from orefold._sources.base import Source, Stream, TypeHints
from orefold._sources.expressions import Expressions
from orefold._text.options import TextOptions
from orefold._text.value_format import ValueFormat


def _is_lazy(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _opened(data: Any) -> Source | None:
    """Opens the data. For a collection of Dask's, that is an example without rows."""
    if _is_lazy(data) and hasattr(data, "chunks") and data.ndim == 2:
        return _opened(data._meta.reshape(0, data.shape[1]))
    data = columns_of_array(getattr(data, "_meta", None) if _is_lazy(data) else data)
    if isinstance(data, Mapping) and not hasattr(data, "tocsr"):
        data = {name: on_host(column) for name, column in data.items()}
    return source_of_table(data)


@dataclasses.dataclass(frozen=True)
class _WithoutMarkers(Source):
    """This source turns the markers of missing values into nulls."""

    source: Source
    value_format: ValueFormat

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    def _holds_lists(self, name: str) -> bool:
        return self.source._holds_lists(name)

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        stream = self.source._stream(names, hints)
        return stream._replace(batches=lambda: map(self.value_format.without_markers, stream.batches()))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableScan(Selection):
    """`scan` returns this description of a table or a stream. `columns` lists the columns that it provides."""

    _source: Source
    _collection: Any = None  # This is the collection of Dask's, of which `_source` is only an example.
    _chosen: list[str] | None = None
    _excluded: list[str] = dataclasses.field(default_factory=list)
    _options: TextOptions = dataclasses.field(default_factory=TextOptions)
    _expressions: Expressions = dataclasses.field(default_factory=Expressions)

    @classmethod
    def _of(cls, data: Any) -> "TableScan | None":
        """Returns a scan of all the data, or `None` if it has no rows and columns."""
        if isinstance(data, TableScan):
            return data
        source = None if getattr(data, "ndim", 2) != 2 and not _has_fields(data) else _opened(data)
        return None if source is None else cls(source, data if _is_lazy(data) else None)

    def __repr__(self) -> str:
        return f"<scan of {len(self.columns):,} columns>"

    @property
    def _is_for_workers(self) -> bool:
        return self._collection is not None

    def _for_partitions(self) -> "functools.partial[TableScan]":
        """Returns a function that scans one partition of the collection in the same way."""
        fields = {name: getattr(self, name) for name in ("_chosen", "_excluded", "_options", "_expressions")}
        return functools.partial(_scan_partition, **fields)

    def _plain(self) -> Source:
        return _WithoutMarkers(self._source, ValueFormat(self._options)) if self._options.missing else self._source

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        if self._is_for_workers:
            raise InputError("Dask's workers hold these rows. To have them here, scan the result of compute().")
        return self._rows._stream(names, hints)


def _has_fields(data: Any) -> bool:
    return bool(getattr(getattr(data, "dtype", None), "names", None))


def _scan_partition(partition: Any, **fields: Any) -> TableScan:
    source = _opened(partition)
    assert source is not None
    return TableScan(source, **fields)
