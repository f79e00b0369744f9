"""This module fits decimals of many places, such as Spark's decimal(38, 18), into the 18 digits of a cube's values."""

import decimal
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from orefold._errors import InputError
from orefold._sources.base import Source, Stream, TypeHints, as_schema

_DIGITS = 18
_USUAL_PLACES = 6  # These leave room for later values, whether finer or larger.


def _is_wide(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.precision > _DIGITS and kind.scale > _USUAL_PLACES)


def _with_places(column: pa.Array, places: int) -> pa.Array | None:
    """Returns the decimals with this many places, or `None` if that would round one."""
    try:
        return column.cast(pa.decimal128(38, places))
    except pa.ArrowInvalid:
        return None


def fitting_type(source: Source, name: str) -> pa.DataType:
    """Returns the column's own type if the cube can hold every value in it, or else one that loses no digit."""
    needed, largest = 0, decimal.Decimal(0)
    stream = source._stream([name], TypeHints())
    [kind] = stream.types
    for batch in as_schema(stream.batches(), pa.schema({name: kind})):
        largest = max([largest, *(end.copy_abs() for end in pc.min_max(batch[0]).as_py().values() if end)])
        while needed < kind.scale and _with_places(batch[0], needed) is None:
            needed += 1
    if kind.scale <= _DIGITS and largest.scaleb(kind.scale) < 2**63:
        return kind
    return pa.decimal128(38, max(needed, min(_USUAL_PLACES, _DIGITS - largest.adjusted() - 1)))


def undecided_decimals(names: Sequence[str], types: Sequence[pa.DataType], hints: TypeHints) -> list[str]:
    """Returns the columns whose places are not yet the cube's, so that all their values must be seen first."""
    return [name for name, kind in zip(names, types, strict=True) if _is_wide(kind) and name not in hints.stated]


def with_fewer_places(stream: Stream, names: Sequence[str], stated: Mapping[str, pa.DataType]) -> Stream:
    """Gives the wide decimals the places of their stated types, if those are exact."""
    places = {
        name: getattr(stated[name], "scale", 0)
        for name, kind in zip(names, stream.types, strict=True)
        if _is_wide(kind) and (pa.types.is_decimal(stated[name]) or pa.types.is_integer(stated[name]))
    }
    if not places:
        return stream

    def narrowed(name: str, column: pa.Array) -> pa.Array:
        if (fitting := _with_places(column, places[name]) if name in places else column) is None:
            raise InputError(
                f"Column {name!r} has a value with more than {places[name]} digits after the point, which its type in "
                "the cube cannot hold. Round it, or cast it to a float."
            )
        return fitting

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in stream.batches():
            yield pa.record_batch(list(map(narrowed, names, batch.columns)), names=list(names))

    pairs = zip(names, stream.types, strict=True)
    types = [pa.decimal128(38, places[name]) if name in places else kind for name, kind in pairs]
    return stream._replace(batches=batches, types=types)
