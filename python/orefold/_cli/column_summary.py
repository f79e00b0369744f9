"""This module summarises what each column of some files holds."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from rich import box
from rich.table import Column, Table

from orefold._cli.summary import new_console
from orefold._config import current_settings
from orefold._data.categories import is_categorical, plain
from orefold._data.file_scan import Scan
from orefold._estimators.profiles import number_text
from orefold._printable import counted, printable
from orefold._sources.base import TypeHints, read_through
from orefold._sources.names import loosely
from orefold._text.file import TextFile
from orefold._text.types import holds_numbers, name_of

_MOST_COUNTED = 10_000
_COMMONEST = 3
_SHOWN_LETTERS = 30


class ColumnSummary(NamedTuple):
    """The summary holds what `orefold describe` shows of one column."""

    name: str
    type: str
    date_format: str | None
    missing: int
    min: Any
    max: Any
    mean: float | None
    distinct: int | None  # Only text and booleans are counted, unless there are too many values.
    commonest: list[tuple[Any, int]]


class _ColumnAccumulator:
    """The accumulator gathers one column's statistics, a batch at a time."""

    def __init__(self, kind: pa.DataType) -> None:
        self._kind = kind
        self._missing = 0
        self._extremes: list[pa.Scalar] = []
        self._sum, self._count = 0.0, 0
        self._counts: Counter[Any] | None = Counter() if is_categorical(kind) else None

    def add(self, column: pa.Array) -> None:
        column = plain(column)
        self._missing += column.null_count
        if holds_numbers(self._kind) or pa.types.is_date(self._kind) or pa.types.is_timestamp(self._kind):
            extremes = pc.min_max(column).values()
            self._extremes = list(pc.min_max(pa.array([*self._extremes, *extremes])).values())
        if holds_numbers(self._kind):
            self._sum += pc.sum(column.cast(pa.float64(), safe=False), min_count=0).as_py()
            self._count += len(column) - column.null_count
        if self._counts is not None:
            found = pc.value_counts(pc.drop_null(column))[: _MOST_COUNTED + 1]
            self._counts.update(dict(zip(*(field.to_pylist() for field in found.flatten()), strict=True)))
            if len(self._counts) > _MOST_COUNTED:
                self._counts = None

    def look_alikes(self) -> tuple[str, str] | None:
        seen: dict[str, str] = {}
        pairs = ((seen.setdefault(loosely(value), value), value) for value in self._counts or ())
        return next(((first, value) for first, value in pairs if first != value), None)

    def described(self, name: str, date_format: str | None) -> ColumnSummary:
        least, most = map(_json_value, self._extremes) if self._extremes else (None, None)
        mean = self._sum / self._count if self._count and math.isfinite(self._sum) else None
        counts = sorted((self._counts or {}).items(), key=lambda pair: (-pair[1], pair[0]))
        distinct = None if self._counts is None else len(counts)
        is_text = is_categorical(self._kind) and plain(pa.array([], self._kind)).type == pa.large_string()
        kind = "text" if is_text else name_of(self._kind)
        return ColumnSummary(name, kind, date_format, self._missing, least, most, mean, distinct, counts[:_COMMONEST])


def _json_value(value: pa.Scalar) -> Any:
    if pa.types.is_integer(value.type) or (pa.types.is_floating(value.type) and math.isfinite(value.as_py() or 0)):
        return value.as_py()
    text = value.cast(pa.string()).as_py()
    return text and (re.sub(r"\.0+(?!\d)", "", text) if pa.types.is_temporal(value.type) else text)


def summarize(source: Scan) -> tuple[int, list[ColumnSummary]]:
    """Returns the number of rows, and a summary of each column."""

    def tally(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> tuple[int, list[_ColumnAccumulator]]:
        rows, tallies = 0, [_ColumnAccumulator(kind) for kind in schema.types]
        for batch in batches:
            rows += len(batch)
            for one, column in zip(tallies, batch.columns, strict=True):
                one.add(column)
        return rows, tallies

    rows, tallies = read_through(source, source.columns, TypeHints(), tally)
    for name, one in zip(source.columns, tallies, strict=True):
        if pair := one.look_alikes():
            current_settings().tell(
                f"Column {name!r} has values that look alike and are kept apart: {pair[0]!a} and {pair[1]!a}.", False
            )
    file = source._first_file
    formats = [
        file.date_format_of(name) if isinstance(file, TextFile) and name not in source._expressions.derive else None
        for name in source.columns
    ]
    return rows, list(map(_ColumnAccumulator.described, tallies, source.columns, formats))


def _short(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    text = str(value)
    return text if len(text) <= _SHOWN_LETTERS else text[: _SHOWN_LETTERS - 3] + "..."


def _values_in_words(one: ColumnSummary) -> str:
    if one.min is not None:
        mean = "" if one.mean is None else f", mean {number_text(one.mean)}"
        return f"{_short(one.min)} to {_short(one.max)}{mean}"
    if one.distinct:
        commonest = ", ".join(f"{_short(value)} ({count:,})" for value, count in one.commonest)
        return f"{one.distinct:,} distinct: {commonest}{', ...' if one.distinct > _COMMONEST else ''}"
    return f"over {_MOST_COUNTED:,} distinct" if one.type == "text" and one.distinct is None else ""


def show(rows: int, described: Sequence[ColumnSummary]) -> None:
    headings = (
        Column("column", overflow="fold"),
        "type",
        Column("missing", justify="right"),
        Column("values", overflow="fold"),
    )
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for one in described:
        kind = f"{one.type} like {one.date_format}" if one.date_format else one.type
        table.add_row(*map(printable, (one.name, kind, f"{one.missing:,}", _values_in_words(one))))
    console = new_console()
    console.print(f"{counted(rows, 'row')} in {counted(len(described), 'column')}.\n")
    console.print(table)
