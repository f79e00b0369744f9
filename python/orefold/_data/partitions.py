"""This module turns the `key=value` folders of Hive's partitions into columns."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from orefold._data.paths import InputFile
from orefold._errors import InputError
from orefold._sources.base import Stream, TypeHints
from orefold._sources.names import respelled
from orefold._sources.stored_index import ColumnNames, hidden_of, stored_index_of, with_stored_index
from orefold._text import types

_SHORT_NUMBER = re.compile(r"\d\d?")


def _type_of(values: set[str]) -> pa.DataType:
    """Guesses as for a column of text, except that `month=01` is a number. A fraction may be a version, and is text."""
    cells = pa.array(sorted(values), pa.string())
    kind = types.guess(cells, all(map(_SHORT_NUMBER.fullmatch, values)))
    converted = None if kind in (pa.null(), pa.float64()) else types.convert(cells, kind)
    return pa.string() if converted is None or converted.null_count else kind


class Partitioning(NamedTuple):
    """This has the columns that the folders of a scan's files give."""

    types: Mapping[str, pa.DataType]
    listed: Sequence[str]  # The other keys lie above what was given, and are read only by name.

    @classmethod
    def of(cls, files: Sequence[InputFile], stated: Mapping[str, pa.DataType]) -> "Partitioning":
        keys = dict.fromkeys(key for file in files for key in file.partition)
        values = {key: {file.partition.get(key) for file in files} for key in keys}
        own = {key for file in files for key in file.own_keys}
        kinds = {key: stated.get(key) or _type_of(set(filter(None, values[key]))) for key in keys}
        return cls(kinds, [key for key in keys if key in own or len(values[key]) > 1])

    def keys_beyond(self, columns: Sequence[str], like: Sequence[str]) -> dict[str, str]:
        """Maps the names of the columns that it adds to their keys. A column that the files have themselves wins."""
        present = with_stored_index(columns)
        names = respelled(list(self.types), [*present, *like]) if self.types else []
        return {name: key for name, key in zip(names, self.types, strict=True) if name not in present}

    def columns_after(self, columns: list[str], keys: Mapping[str, str]) -> list[str]:
        if not keys:
            return columns
        listed = [name for name, key in keys.items() if key in self.listed]
        hidden = [name for name in keys if name not in listed]
        return ColumnNames([*columns, *listed], stored_index_of(columns), [*hidden_of(columns), *hidden])

    def values(self, files: Sequence[InputFile], key: str, kind: pa.DataType | None = None) -> pa.Array:
        """Returns the key's value for each file, as text if that is the wanted `kind`."""
        kind = kind if kind == pa.string() else self.types[key]
        if (values := types.convert(pa.array([file.partition.get(key) for file in files], pa.string()), kind)) is None:
            raise InputError(f"Some folder named {key}=... does not give {types.describe(kind)}.")
        return values

    def added_to(
        self,
        stream: Stream,
        file: InputFile,
        own: Sequence[str],
        names: Sequence[str],
        keys: Mapping[str, str],
        hints: TypeHints,
    ) -> Stream:
        """Returns the named columns, of which the file's stream has its `own`."""
        values = {name: self.values([file], keys[name], hints.stated.get(name)) for name in names if name in keys}
        if hints.takes_dictionaries:
            values = {name: one.dictionary_encode() if one.type == pa.string() else one for name, one in values.items()}
        kinds = dict(zip(own, stream.types, strict=True)) | {name: value.type for name, value in values.items()}

        def extended(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = [_repeated(values[name], len(batch)) if name in values else batch[name] for name in names]
            return pa.record_batch(columns, names=list(names))

        return stream._replace(
            batches=lambda: map(extended, stream.batches()), types=hints.accept(names, [kinds[name] for name in names])
        )


def _repeated(value: pa.Array, count: int) -> pa.Array:
    if pa.types.is_dictionary(value.type):
        return pa.DictionaryArray.from_arrays(pa.repeat(value.indices[0], count), value.dictionary, safe=False)
    return pa.repeat(value[0], count)
