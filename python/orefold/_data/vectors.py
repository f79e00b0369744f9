"""This module presents a column of vectors to a model as one column for each position, such as `v[0]` and `v[1]`."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orefold._data.file_scan import Scan
from orefold._errors import InputError
from orefold._sources.base import NUMBERS, Source, Stream, TypeHints, batch_rows, not_numbers
from orefold._sources.decimals import without_decimals
from orefold._sources.names import numbered_names
from orefold._sources.stored_index import ColumnNames, with_stored_index


def _element(name: str, position: int) -> str:
    return f"{name}[{position}]"


def _first_length(source: Source, name: str) -> int | None:
    """Returns the length of the column's first list, or `None` if it has none."""
    if isinstance(source, Scan) and source._splits:  # All pieces must decide alike.
        source = source._with_all_columns()
    stream = source._stream([name], TypeHints())
    [kind] = stream.types
    try:
        NUMBERS.accept([name], [kind.value_type])
    except InputError:
        raise not_numbers([name], f"{name!r} is {kind}") from None
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size)
    lengths = (pc.list_value_length(batch[0]).drop_null() for batch in stream.batches())
    return next((found[0].as_py() for found in lengths if len(found)), None)


def _by_position(name: str, vectors: pa.Array, length: int, first_row: int) -> Sequence[pa.Array]:
    """Returns a column for each position in the vectors. A missing vector is missing in all of them."""
    lengths = pc.list_value_length(vectors)
    if (row := pc.index(pc.not_equal(lengths, length), True).as_py()) >= 0:
        raise InputError(
            f"Row {first_row + row} (from 0) has a list of length {lengths[row]} in column {name!r}, where {length} is "
            f"expected. Vectors must be equally long. To leave the column out, give --exclude, or exclude= in of.scan."
        )
    values = without_decimals(vectors.flatten())
    if not (vectors.null_count or values.null_count):
        return list(map(pa.array, values.to_numpy(zero_copy_only=False).reshape(len(vectors), length).T.copy()))
    is_valid = vectors.is_valid().to_numpy(zero_copy_only=False)
    starts = (np.cumsum(is_valid) - 1) * length
    return [values.take(pa.array(starts + position, mask=~is_valid)) for position in range(length)]


class VectorColumns(Source):
    """This source lists the elements of some columns of another in their place."""

    def __init__(self, source: Source, lengths: Mapping[str, int]) -> None:
        self.source, self._lengths = source, lengths
        self._places = {_element(name, at): (name, at) for name, length in lengths.items() for at in range(length)}
        listed = [
            [_element(name, at) for at in range(lengths[name])] if name in lengths else [name]
            for name in source.columns
        ]
        hidden = with_stored_index(source.columns)[len(source.columns) :]
        self._columns = ColumnNames((name for names in listed for name in names), hidden=hidden)

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        places = [self._places.get(name, (name, None)) for name in names]
        roots = list(dict.fromkeys(root for root, _ in places))
        # A text file's other columns are still to be read as numbers.
        stated = {name: pa.float64() for name in roots if hints.numbers_only and name not in self._lengths}
        own_hints = dataclasses.replace(hints, numbers_only=False, stated=stated, quantities=stated)
        stream = self.source._stream(roots, own_hints if hints.numbers_only else hints)
        kinds = dict(zip(roots, stream.types, strict=True))
        for name in kinds.keys() & self._lengths.keys():
            kinds[name] = without_decimals(pa.nulls(0, kinds[name].value_type)).type
        types = hints.accept(names, [kinds[root] for root, _ in places])
        step = batch_rows(types)

        def batches() -> Iterator[pa.RecordBatch]:
            rows = 0
            for whole in stream.batches():
                for batch in (whole.slice(first, step) for first in range(0, len(whole), step)):
                    split = {
                        name: _by_position(name, batch[name], length, rows)
                        for name, length in self._lengths.items()
                        if name in kinds
                    }
                    rows += len(batch)
                    columns = [batch[root] if at is None else split[root][at] for root, at in places]
                    yield pa.record_batch(columns, names=list(names))

        return stream._replace(batches=batches, types=types)


def with_vectors_as_columns(source: Source, known: Sequence[str] | None, others: Collection[str] = ()) -> Source:
    """Splits the vectors that a model of the `known` columns reads. `others` are its targets and weights."""
    lists = [name for name in source.columns if name not in others and source._holds_lists(name)]
    if not lists:
        return source
    wanted = set(() if known is None else known)
    is_by_position = known is None or (list(known) == numbered_names(len(known)) and wanted.isdisjoint(source.columns))
    lengths = {}
    for name in lists:
        if is_by_position:
            lengths[name] = _first_length(source, name) or 1
        elif length := next(at for at in range(len(wanted) + 1) if _element(name, at) not in wanted):
            lengths[name] = length
    return VectorColumns(source, lengths) if lengths else source
