"""This module presents the columns of typed data, in memory or in files, as numbers, text, times and lists."""

import dataclasses
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orefold._errors import InputError
from orefold._sources.base import RereadRequired, Source, Stream, TypeHints, is_list
from orefold._sources.stored_index import ColumnNames, stored_index_of, with_stored_index

_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
_TENSOR = "arrow.fixed_shape_tensor"
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}


def _periods_as_text(ordinals: pa.Array, parameters: dict[str, Any]) -> Any:
    try:
        import pandas  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("A column holds periods of pandas. Install pandas to read them.") from None
    return [str(pandas.Period(ordinal=ordinal, freq=parameters["freq"])) for ordinal in ordinals.to_pylist()]


def _intervals_as_text(intervals: pa.Array, parameters: dict[str, Any]) -> Any:
    opening, closing = tuple(_BRACKETS[parameters["closed"]])
    return [f"{opening}{ends['left']}, {ends['right']}{closing}" for ends in intervals.to_pylist()]


# Each function spells the stored values of one of Arrow's extension types, given the type's parameters.
_SPELLINGS: dict[str, Callable[[pa.Array, dict[str, Any]], Any]] = {
    "arrow.json": lambda texts, _: texts,
    "arrow.uuid": lambda values, _: [str(uuid.UUID(bytes=value)) for value in values.to_pylist()],
    "pandas.interval": _intervals_as_text,
    "pandas.period": _periods_as_text,
}


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _extension_of(field: pa.Field) -> tuple[str, bytes]:
    """Returns the name and the parameters of the field's extension type, whether or not Python has registered it."""
    kind, metadata = _value_type(field.type), field.metadata or {}
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
    return metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata", b"")


def _stored(values: pa.Array) -> pa.Array:
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def _spelt(column: pa.Array, extension: str, parameters: bytes) -> pa.Array:
    """Converts an extension type's values to text, each distinct one once where Arrow can tell them apart."""
    column = _stored(column)
    if pa.types.is_integer(column.type):
        column = column.dictionary_encode()
    if pa.types.is_dictionary(column.type):
        values, positions = _stored(column.dictionary), column.indices
    else:
        values, positions = column, None
    is_valid = values.is_valid()
    texts = _SPELLINGS[extension](values.filter(is_valid), json.loads(parameters or "{}"))
    texts = pc.replace_with_mask(pa.nulls(len(values), pa.large_string()), is_valid, pa.array(texts, pa.large_string()))
    return texts if positions is None else texts.take(positions)


class _Column(NamedTuple):
    """A column is a stored one, or a field within one."""

    root: str
    path: tuple[int, ...]  # These are the positions of the fields, from the outermost struct inwards.
    field: pa.Field

    def leaves(self, name: str) -> Iterator[tuple[str, "_Column"]]:
        if not pa.types.is_struct(self.field.type) or _extension_of(self.field)[0]:
            yield name, self
            return
        for position, field in enumerate(self.field.type):
            yield from _Column(self.root, (*self.path, position), field).leaves(f"{name}.{field.name}")

    @property
    def is_binary(self) -> bool:
        kind = _value_type(self.field.type)
        return kind in _BINARY_TYPES or (isinstance(kind, pa.FixedSizeBinaryType) and not pa.types.is_decimal(kind))

    @property
    def is_converted(self) -> bool:
        return bool(self.path) or self.is_binary or _extension_of(self.field)[0] in (*_SPELLINGS, _TENSOR)

    def read(self, batch: pa.RecordBatch, name: str, hints: TypeHints) -> pa.Array:
        column = pc.struct_field(batch[self.root], self.path) if self.path else batch[self.root]
        extension, parameters = _extension_of(self.field)
        if extension in _SPELLINGS:
            return _spelt(column, extension, parameters)
        if not self.is_binary or hints.guessed.get(name) == pa.binary():
            return _stored(column) if extension == _TENSOR else column
        try:
            return column.cast(pa.large_binary()).cast(pa.large_string())
        except pa.ArrowInvalid:
            hints.guessed[name] = pa.binary()
            raise RereadRequired(f"Column {name!r} has bytes that are not UTF-8 text.") from None


class TypedColumns(Source):
    """This source converts the columns of another that nothing else could use.

    A struct's fields are columns such as `a.b`, and the struct itself can still be read by its name. UUIDs, periods and
    intervals are text. So are bytes, unless some are not UTF-8.
    """

    def __init__(self, source: Source, schema: pa.Schema) -> None:
        """`schema` may leave out any column of the source that holds only numbers, text or times."""
        self.source = source
        self._known = {field.name: _Column(field.name, (), field) for field in schema if _may_be_unusual(field)}
        stored, taken = source.columns, set(with_stored_index(source.columns))
        listed, structs = [], []
        for name in stored:
            leaves = dict(self._known[name].leaves(name)) if name in self._known else {name: None}
            if name in leaves:
                listed.append(name)
                continue
            fields = {leaf: column for leaf, column in leaves.items() if column and leaf not in taken}
            self._known |= fields
            listed += fields
            structs.append(name)
        self._columns = ColumnNames(listed, stored_index_of(stored), structs) if structs else stored

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _holds_lists(self, name: str) -> bool:
        field = self._known[name].field if name in self._known else None
        return field is not None and (is_list(field.type) or _extension_of(field)[0] == _TENSOR)

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        converted = {name: self._known[name] for name in names if name in self._known}
        if not any(column.is_converted for column in converted.values()):
            return self.source._stream(names, hints)
        roots = list(dict.fromkeys(converted[name].root if name in converted else name for name in names))
        stream = self.source._stream(roots, dataclasses.replace(hints, numbers_only=False))

        def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = [converted[name].read(batch, name, hints) if name in converted else batch[name] for name in names]
            return pa.record_batch(columns, names=list(names))

        empty = pa.record_batch([pa.nulls(0, kind) for kind in stream.types], names=roots)
        types = hints.accept(names, convert(empty).schema.types)
        return stream._replace(batches=lambda: map(convert, stream.batches()), types=types)


def _may_be_unusual(field: pa.Field) -> bool:
    return bool(field.metadata) or not pa.types.is_primitive(field.type)
