"""This module encodes categorical columns as codes, which number a column's values in sorted order."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings
from orefold._data.temporary import BatchFile
from orefold._data.unseen import UNSEEN_CODE, UnseenValues
from orefold._errors import InputError, as_input_errors
from orefold._sources.base import (
    NUMBERS,
    RereadRequired,
    Source,
    Stream,
    TypeHints,
    batch_rows,
    read_through,
    require_columns,
)
from orefold._sources.parallel import parallel_map
from orefold._text.types import NUMBER

MAX_CATEGORIES = 1_000_000

Categories = Mapping[str, list[Any]]
Result = TypeVar("Result")

_BYTES_UNDER_WAY = 64  # For each value of a batch, a thread has two batches of short texts and their codes.


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _is_coded_text(column: pa.Array) -> bool:
    """Returns whether the column has a dictionary of text that is quicker to go through than its rows."""
    kind = column.type
    return bool(pa.types.is_dictionary(kind) and _is_text(kind.value_type) and len(column.dictionary) < len(column))


def is_categorical(kind: pa.DataType) -> bool:
    return bool(_is_text(kind) or pa.types.is_boolean(kind) or pa.types.is_dictionary(kind))


def plain(column: pa.Array) -> pa.Array:
    """Converts the column to a type that every Arrow function takes, with NaN as null."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int64(), column.type.value_type))
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        numbers = pc.add(column.cast(pa.float64()), 0.0)  # Both zeros are one value.
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    return column.cast(pa.large_string()) if _is_text(column.type) else column


def array_of(values: list[Any]) -> pa.Array:
    """Converts sorted values to an Arrow array, which is unsigned if the last of them needs that."""
    is_unsigned = values and isinstance(values[-1], int) and values[-1] >= 2**63
    return pa.array(values, pa.uint64() if is_unsigned else None)


def codes_of(name: str, given: pa.Array, values: pa.Array) -> pa.Array:
    """Returns each value's position in `values`, with null where it is missing, and -1 where it is not among them."""
    if _is_coded_text(given) and _is_text(values.type):
        if plain(given.dictionary).equals(plain(values)) and pa.types.is_signed_integer(given.type.index_type):
            return given.indices
        return codes_of(name, given.dictionary, values).take(given.indices)
    column, values = plain(given), plain(values)
    if len(values) == 0 or column.null_count == len(column):
        return pa.nulls(len(column), pa.int32())
    if _is_text(values.type) and (keys := _spelt_as(column.type, values)) is not None:
        return _codes_by_value(name, given, keys, values)
    if pa.types.is_floating(column.type):  # pandas also holds integers with gaps as floats.
        rounded = values.cast(pa.float32(), safe=False) if pa.types.is_float32(given.type) else values
        values = rounded.cast(pa.float64(), safe=False)
    elif pa.types.is_integer(column.type) and pa.types.is_boolean(values.type):
        values = values.cast(column.type)
    try:
        codes = pc.index_in(column.cast(values.type), values)
    except pa.ArrowException as error:
        raise InputError(f"Column {name!r} does not have the type of the model's categories: {error}") from None
    if codes.null_count == column.null_count:
        return codes
    return pc.if_else(column.is_valid(), codes.fill_null(UNSEEN_CODE), None)


def _spelt_as(kind: pa.DataType, texts: pa.Array) -> pa.Array | None:
    """Converts text categories to a form that numbers or booleans of this type can match, as 7 matches 007."""
    if pa.types.is_integer(kind):
        return pc.replace_substring_regex(texts, r"^(?:\+|(-))?0*(\d+?)(?:\.0*)?$", r"\1\2")
    if pa.types.is_floating(kind):
        return plain(pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None).cast(pa.float64()))
    return pc.ascii_lower(texts) if pa.types.is_boolean(kind) else None


def _codes_by_value(name: str, given: pa.Array, keys: pa.Array, texts: pa.Array) -> pa.Array:
    if pa.types.is_float32(given.type):
        keys = plain(keys.cast(pa.float32(), safe=False))
    column = plain(given).cast(keys.type)
    first = pc.index_in(column, keys, skip_nulls=True)
    last = pc.subtract(len(keys) - 1, pc.index_in(column, keys[::-1], skip_nulls=True))
    if (row := pc.index(pc.not_equal(first, last), True).as_py()) >= 0:
        one, other = (texts[codes[row].as_py()].as_py() for codes in (first, last))
        raise InputError(
            f"Column {name!r} has {given[row]}, which could be the category {one!r} or {other!r}. Give it as text."
        )
    return pc.if_else(column.is_valid(), first.fill_null(UNSEEN_CODE), None)


def mixed_column(name: str) -> InputError:
    return InputError(f"Column {name!r} mixes text, numbers or booleans as categories. Give it one type.")


def sorted_values(name: str, values: Collection[Any]) -> list[Any]:
    if len({float if type(value) is int else type(value) for value in values}) > 1:
        raise mixed_column(name)
    return sorted(set(values))


def require_few_enough(name: str, values: Collection[Any]) -> None:
    if len(values) > MAX_CATEGORIES:
        raise InputError(f"Column {name!r} has over {MAX_CATEGORIES:,} categories, which is the limit. Leave it out.")


def _distinct_values(name: str, column: pa.Array) -> tuple[pa.Array, int]:
    """Returns the column's distinct values, and how many of its cells are text."""
    if _is_coded_text(column) and not column.dictionary.null_count:
        return pc.drop_null(plain(column.dictionary).take(pc.unique(column.indices))), len(column) - column.null_count
    values = pc.drop_null(plain(column))
    tests = (is_categorical, pa.types.is_integer, pa.types.is_floating, pa.types.is_null)
    if not any(test(values.type) for test in tests):
        raise InputError(f"Column {name!r} is {values.type}, which cannot be a category. Cast it to text.")
    return pc.unique(values), len(values) if _is_text(values.type) else 0


def _values_where(column: pa.Array, is_chosen: pa.Array) -> pa.Array:
    return plain(column).filter(is_chosen)


def _short_batches(stream: Stream) -> Iterator[pa.RecordBatch]:
    step = batch_rows(stream.types)
    watch = current_settings().watch
    for batch in stream.batches():
        if watch is not None:
            watch()
        for first in range(0, len(batch), step):
            yield batch.slice(first, step)


def _has_small_dictionary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) and _is_text(kind.value_type) and kind.index_type.bit_width <= 16)


def _on_all_threads(
    work: Callable[[pa.RecordBatch], Result], stream: Stream, worked_on: Sequence[pa.DataType]
) -> Iterator[tuple[pa.RecordBatch, Result]]:
    """Yields each short batch with the work's result. The batches under way take a sixteenth of the memory limit."""
    settings, step = current_settings(), batch_rows(stream.types)
    affordable = settings.host_memory() // 16 // (step * len(stream.types) * _BYTES_UNDER_WAY)
    is_short = stream.rows is not None and stream.rows <= step
    is_light = all(map(_has_small_dictionary, worked_on))  # Handing it to threads would take longer than the work.
    threads = 1 if is_short or is_light else min(settings.thread_count(), affordable)
    return parallel_map(lambda batch: (batch, work(batch)), _short_batches(stream), threads)


@dataclasses.dataclass(frozen=True)
class EncodedSource(Source):
    """This source gives some columns of another as numbers, with codes in place of categories."""

    names: list[str]
    categories: Categories
    open: Callable[[Sequence[str]], Stream]  # It opens the named columns without encoding them.
    # It counts the values of the columns that may prove to be ids.
    value_counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    has_model_categories: bool = False  # If it is true, the rows may hold unseen categories.

    @property
    def columns(self) -> list[str]:
        return self.names

    def among(self, categories: Categories) -> "EncodedSource":
        """Returns a copy that has the categories of other rows too.

        A column of numbers can take them only if all its values are missing.
        """
        for name in (name for name in categories if name not in self.categories):
            if any(plain(batch[0]).null_count < len(batch) for batch in self.open([name]).batches()):
                raise mixed_column(name)
        return dataclasses.replace(self, categories={**self.categories, **categories})

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        stream = self.open(names)
        values = {name: array_of(self.categories[name]) for name in names if name in self.categories}
        types = [pa.float32() if name in values else kind for name, kind in zip(names, stream.types, strict=True)]
        coded_types = [kind for name, kind in zip(names, stream.types, strict=True) if name in values]
        unseen = UnseenValues({name: self.categories[name] for name in values})

        def coded(batch: pa.RecordBatch) -> dict[str, pa.Array]:
            return {name: codes_of(name, batch[name], values[name]) for name in values}

        def batches() -> Iterator[pa.RecordBatch]:
            unseen.restart()
            for batch, codes in _on_all_threads(coded, stream, coded_types):
                for name in codes if self.has_model_categories else ():
                    unseen.count(name, codes[name], functools.partial(_values_where, batch[name]))
                yield pa.record_batch([codes.get(name, batch[name]) for name in names], names=list(names))
            unseen.finish()

        return stream._replace(batches=batches, types=hints.accept(names, types))


def hints_for(numbers: Collection[str], categories: Categories, labels: Collection[str] = ()) -> TypeHints:
    """Returns hints under which text is read as a model's numbers and categories were, and the rest is guessed."""
    stated = dict.fromkeys(numbers, pa.float64())
    stated |= {name: array_of(values).type for name, values in categories.items() if values}
    return TypeHints(stated=stated, quantities=set(stated), labels=labels)


def _as_model(names: Sequence[str], categories: Categories) -> TypeHints:
    # A column without categories may hold anything.
    texts = {name: values or [""] for name, values in categories.items()}
    return hints_for([name for name in names if name not in categories], texts)


def with_categories(source: Source, names: Sequence[str], categories: Categories) -> EncodedSource:
    """Encodes a source with a model's categories. Every other column must hold numbers."""
    hints = dataclasses.replace(_as_model(names, categories), takes_dictionaries=True)
    return EncodedSource(
        list(names), categories, lambda wanted: source._stream(wanted, hints), has_model_categories=True
    )


def find_categories(
    source: Source,
    names: Sequence[str],
    forced: Collection[str],
    hints: TypeHints,
    always: bool = False,
    may_be_ids: Collection[str] = (),
) -> EncodedSource | None:
    """Collects the values of the categorical columns.

    If there are none, it returns `None` without reading, unless `always` is set.

    A source that is costly to read again is kept in a temporary file, so that text is parsed once. Text in
    the columns that `may_be_ids` is counted, and may pass the limit on categories. Its list is then incomplete.
    """
    hints = dataclasses.replace(hints, takes_dictionaries=True)
    while True:
        stream = source._stream(names, hints)
        types = dict(zip(names, stream.types, strict=True))
        chosen = [name for name in names if name in forced or is_categorical(types[name])]
        numbers = [name for name in names if name not in chosen]
        NUMBERS.accept(numbers, [types[name] for name in numbers])
        if not (chosen or always or any(map(pa.types.is_null, stream.types))):
            return None
        try:
            return _read_through(source, stream, types, chosen, hints, may_be_ids)
        except RereadRequired:
            continue


def _read_through(
    source: Source,
    stream: Stream,
    types: Mapping[str, pa.DataType],
    chosen: list[str],
    hints: TypeHints,
    may_be_ids: Collection[str],
) -> EncodedSource:
    found: dict[str, set[Any]] = {name: set() for name in chosen}
    counts = {name: 0 for name in chosen if name in may_be_ids}
    kept = BatchFile() if stream.rows is None else None
    if kept is None:
        stream = source._stream(chosen or list(types), hints)

    def distinct(batch: pa.RecordBatch) -> dict[str, tuple[pa.Array, int]]:
        return {name: _distinct_values(name, batch[name]) for name in chosen if len(found[name]) <= MAX_CATEGORIES}

    for batch, columns in _on_all_threads(distinct, stream, [types[name] for name in chosen]):
        if kept is not None:
            copied = [plain(batch[name]) if name in found else batch[name] for name in types]
            kept.append(pa.record_batch(copied, names=list(types)))
        for name in (name for name in columns if len(found[name]) <= MAX_CATEGORIES):
            values, texts = columns[name]
            found[name].update(values.to_pylist())
            if texts and name in counts:
                counts[name] += texts
            else:
                require_few_enough(name, found[name])

    def open_columns(wanted: Sequence[str]) -> Stream:
        if kept is None:
            return source._stream(wanted, hints)
        kinds = [types[name] for name in wanted]
        return Stream(lambda: (kept[number].select(wanted) for number in range(len(kept))), kinds, kept.rows)

    categories = {name: sorted_values(name, values) for name, values in found.items()}
    return EncodedSource(list(types), categories, open_columns, counts)


def read_table(source: Source, names: Sequence[str], categories: Categories) -> pa.Table:
    """Reads whole columns into memory, as a model with these categories reads them."""
    require_columns(names, source.columns)
    stream = source._stream(names, _as_model(names, categories))
    schema = pa.schema(zip(names, stream.types, strict=True))
    with as_input_errors():
        return pa.Table.from_batches([batch.cast(schema) for batch in stream.batches()], schema)


def copy_columns(source: Source, names: Sequence[str], as_written: bool) -> BatchFile:
    """Copies any columns to a temporary file, in one type for each.

    With `as_written`, a text file's columns stay text.
    """

    def copied(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> BatchFile:
        kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in schema.types]
        copy = BatchFile()
        with as_input_errors():
            for batch in _short_batches(Stream(lambda: batches, schema.types, None)):
                copy.append(batch.cast(pa.schema(zip(names, kinds, strict=True))))
        return copy

    stated = dict.fromkeys(names if as_written else (), pa.string())
    return read_through(source, names, TypeHints(stated=stated, labels=names), copied)
