"""This module converts whatever a user passes as data into the rows that a cube reads."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from orefold import _core
from orefold._cube.wide_decimals import fitting_type, undecided_decimals, with_fewer_places
from orefold._data.arrays import columns_of_array, detached, is_on_gpu, is_readable_in_place, on_host
from orefold._data.categories import copy_columns
from orefold._data.file_scan import Scan
from orefold._data.scan import source_of
from orefold._data.temporary import BatchFile
from orefold._data.time_zones import with_epoch_times
from orefold._errors import InputError, InputTypeError
from orefold._sources.base import RereadRequired, Source, Stream, TypeHints, as_schema, require_columns
from orefold._sources.stored_index import with_stored_index
from orefold._text.types import can_widen

Result = TypeVar("Result")
CubeRows = dict[str, Any] | tuple[pa.Schema, Iterator[pa.RecordBatch]]


def _is_plain(column: Any) -> bool:
    is_numpy = isinstance(column, np.ndarray) and not np.ma.isMaskedArray(column)
    return is_numpy and column.ndim == 1 and column.dtype.kind in "biuf" and is_readable_in_place(column)


def _source_of(data: Any) -> Source:
    source = source_of(data)
    if source is None:
        raise InputTypeError(f"The data must be a table, a dict of columns, a matrix or a path, not {type(data)}.")
    return source


class _SpooledSource(Source):
    """This source reads a one-shot stream back from its temporary copy."""

    def __init__(self, names: list[str], batches: BatchFile, types: list[pa.DataType]) -> None:
        self._names, self._batches = names, batches
        self._types = batches[0].schema.types if len(batches) else types

    @property
    def columns(self) -> list[str]:
        return self._names

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        batches, types = self._batches, [self._types[self._names.index(name)] for name in names]
        return Stream(lambda: (batches[number].select(names) for number in range(len(batches))), types, batches.rows)


class InputTable:
    """This wraps the data that a user gives to a cube, and opens its columns as arrays or as a stream."""

    def __init__(self, data: Any) -> None:
        self._data = columns_of_array(data)
        self._source = _source_of(self._data)
        self.columns = self._source.columns
        self._decimal_types: dict[str, pa.DataType] = {}

    def allow_rereading(self, names: list[str], hints: TypeHints) -> None:
        """Copies an Arrow stream to a temporary file if its types may widen the cube's, as it can be read only once."""
        if hints.widening and not isinstance(self._data, Scan | Mapping):
            require_columns(names, self.columns)
            stream = self._source._stream(names, hints)
            types = dict(zip(names, stream.types, strict=True))
            if stream.rows is None and any(
                can_widen(hints.stated[name]) and types[name] != hints.stated[name] for name in hints.widening
            ):
                self._spool(names, stream)

    def feed(self, names: list[str], hints: TypeHints, device: str, use: Callable[[CubeRows], Result]) -> Result:
        """Call `use` on the named columns, and again from their start whenever a guessed type proves too narrow."""
        while True:
            try:
                return use(self.rows(names, hints, device))
            except RereadRequired:
                continue

    def rows(self, names: list[str], hints: TypeHints, device: str, types: list[pa.DataType] | None = None) -> CubeRows:
        """Returns the named columns as the engine takes them. If `types` are given, the columns are cast to those."""
        arrays, stream = self._open(names, hints, device)
        are_plain = arrays and all(map(_is_plain, arrays.values())) and not hints.times
        if stream is None or (are_plain and types in (None, stream.types)):
            return arrays
        schema = pa.schema(zip(names, types or stream.types, strict=True))
        for field in schema:
            if isinstance(field.type, pa.BaseExtensionType):  # Its storage would pass for its meaning.
                raise InputError(f"Column {field.name!r} is {field.type}, which a cube cannot hold. Cast it.")
        return schema, as_schema(stream.batches(), schema)

    def stream(self, names: list[str], hints: TypeHints, device: str) -> Stream | None:
        """Returns a stream of the named columns, or `None` for arrays that are read on a GPU."""
        return self._open(names, hints, device)[1]

    def _open(self, names: list[str], hints: TypeHints, device: str) -> tuple[dict[str, Any], Stream | None]:
        require_columns(names, self.columns)
        if not (isinstance(self._data, Mapping) and all(name in self._data for name in names)):
            return {}, self._fitted(self._source._stream(names, hints), names, hints)
        arrays = {name: detached(self._data[name]) for name in names}
        if device != "cpu" and all(map(is_on_gpu, arrays.values())):
            return arrays, None
        arrays = {name: on_host(column) for name, column in arrays.items()}
        return arrays, self._fitted(_source_of(arrays)._stream(names, hints), names, hints)

    def _fitted(self, stream: Stream, names: list[str], hints: TypeHints) -> Stream:
        """Fits wide decimals into the cube's values. For a new cube, that takes one more read of their columns."""
        if undecided := [n for n in undecided_decimals(names, stream.types, hints) if n not in self._decimal_types]:
            source = self._source
            if isinstance(source, Scan):
                source = source._with_all_columns() if source._splits else source  # All pieces must decide alike.
            elif stream.rows is None:
                source = self._spool(names, stream)
                stream = source._stream(names, hints)
            self._decimal_types |= {name: fitting_type(source, name) for name in undecided}
        stream = with_epoch_times(stream, names, hints.times)
        return with_fewer_places(stream, names, {**hints.stated, **self._decimal_types})

    def _spool(self, names: list[str], stream: Stream) -> Source:
        self._source = _SpooledSource(names, copy_columns(self._source, names, as_written=False), stream.types)
        return self._source


def hints_of_new_cube(dimensions: list[str], measures: list[str], present: list[str]) -> tuple[list[str], TypeHints]:
    """Returns the columns that a new cube reads, and their type hints."""
    fields = _core.cube_columns(dimensions, measures, with_stored_index(present))
    hints = hints_for_fields(fields)
    return [field.name for field in fields], dataclasses.replace(hints, in_utc=hints.members)


def hints_for_fields(fields: Sequence[_core.CubeField]) -> TypeHints:
    """Returns the hints that follow from the columns' parts in a cube, whatever their types."""
    return TypeHints(
        quantities={field.name for field in fields if not field.has_members},
        members={field.name for field in fields if field.has_members},
        times={field.name for field in fields if field.has_grain},
        takes_dictionaries=True,
    )
