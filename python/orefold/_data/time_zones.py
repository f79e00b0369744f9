"""This module gives a zone to the times that name an instant, and reads numbers as such times."""

import dataclasses
from collections.abc import Collection, Sequence

import pyarrow as pa

from orefold._errors import InputError
from orefold._sources.base import Source, Stream, TypeHints
from orefold._text.dates import epoch_times


def _in_zone(kind: pa.DataType, zone: str) -> pa.DataType:
    return pa.timestamp(kind.unit, zone) if getattr(kind, "tz", None) else kind


@dataclasses.dataclass(frozen=True)
class InTimeZone(Source):
    """This source has the same instants as another, in one zone. Times without a zone stay as they are."""

    source: Source
    zone: str

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        stream = with_epoch_times(self.source._stream(names, dataclasses.replace(hints, in_utc=())), names, hints.times)

        def zoned(batch: pa.RecordBatch) -> pa.RecordBatch:
            return batch.cast(pa.schema(field.with_type(_in_zone(field.type, self.zone)) for field in batch.schema))

        types = [_in_zone(kind, self.zone) for kind in stream.types]
        return stream._replace(batches=lambda: map(zoned, stream.batches()), types=types)

    def _holds_lists(self, name: str) -> bool:
        return self.source._holds_lists(name)

    def _guesses_types(self) -> bool:
        return self.source._guesses_types()

    def _has_own_names(self) -> bool:
        return self.source._has_own_names()

    def _place_of_row(self, row: int) -> str:
        return self.source._place_of_row(row)


def with_epoch_times(stream: Stream, names: Sequence[str], times: Collection[str], zone: str = "UTC") -> Stream:
    """Converts those of the `times` that are numbers, which count from 1970."""
    kinds = dict(zip(names, stream.types, strict=True))
    numbers = {
        name
        for name in times
        if name in kinds and (pa.types.is_integer(kinds[name]) or pa.types.is_floating(kinds[name]))
    }
    if not numbers:
        return stream

    def converted(name: str, column: pa.Array) -> pa.Array:
        if name not in numbers:
            return column
        if (instants := epoch_times(column)).null_count > column.is_null(nan_is_null=True).true_count:
            odd = column.filter(instants.is_null()).drop_null()[0]
            raise InputError(
                f"Column {name!r} has a grain, and the number {odd}. A number is a time only if it counts from 1970 to "
                "a year between 1980 and 2100. Derive a date or a timestamp from it, with --derive or derive=."
            )
        return instants.cast(pa.timestamp("us", zone))

    def batch_of(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(converted, names, batch.columns)), names=list(names))

    types = [pa.timestamp("us", zone) if name in numbers else kinds[name] for name in names]
    return stream._replace(batches=lambda: map(batch_of, stream.batches()), types=types)
