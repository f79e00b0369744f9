"""This module converts the columns of Polars one at a time, since some have types that Arrow lacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from orefold._errors import InputError
from orefold._sources.base import Source, Stream, TypeHints, batch_rows

_WIDE_INTEGERS = ("Int128", "UInt128")


@contextmanager
def as_polars_errors() -> Iterator[None]:
    import polars

    try:
        yield
    except (polars.exceptions.PolarsError, OSError) as error:
        raise InputError(f"Polars cannot give the rows: {error}") from None


def arrow_column(series: Any) -> pa.ChunkedArray:
    if str(series.dtype) in _WIDE_INTEGERS:
        import polars

        with as_polars_errors():
            series = series.cast(polars.Decimal(38, 0))
    try:
        if not series.dtype.is_object():
            return pa.chunked_array(series)
    except pa.ArrowException:
        pass
    raise InputError(f"Column {series.name!r} is {series.dtype}, which Arrow cannot hold. Cast it, or leave it out.")


def arrow_schema(frame: Any) -> pa.Schema:
    """Returns the types of the columns that are not numbers, as far as Arrow has them."""
    fields = []
    for name in (name for name, kind in frame.schema.items() if not kind.is_numeric()):
        with suppress(InputError):
            fields.append((name, arrow_column(frame[name].clear()).type))
    return pa.schema(fields)


class LazyFrameSource(Source):
    """This source runs the query of a Polars LazyFrame, for the columns that are read."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        with as_polars_errors():
            self._empty = frame.collect_schema().to_frame()
        self.schema = arrow_schema(self._empty)

    @property
    def columns(self) -> list[str]:
        return list(self._empty.columns)

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        import polars

        types = hints.accept(names, [arrow_column(self._empty[name]).type for name in names])
        positions = [self._empty.get_column_index(name) for name in names]  # Polars takes some names for patterns.

        def batches() -> Iterator[pa.RecordBatch]:
            with as_polars_errors():
                for part in self._frame.select(polars.nth(positions)).collect_batches(chunk_size=batch_rows(types)):
                    yield from pa.table(list(map(arrow_column, part.get_columns())), names=list(names)).to_batches()

        return Stream(batches, types, None)  # Another run may give the rows in another order.
