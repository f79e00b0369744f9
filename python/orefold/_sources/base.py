"""This module defines sources: tables in memory or in files, whose named columns are read a batch at a time."""

import abc
import dataclasses
import difflib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa
from numpy.typing import NDArray

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._sources.decimals import without_decimals
from orefold._sources.stored_index import with_stored_index

_SHOWN_NAMES = 20
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)

_Result = TypeVar("_Result")


class Stream(NamedTuple):
    """A stream gives some columns of a source as Arrow record batches."""

    batches: Callable[[], Iterator[pa.RecordBatch]]
    types: list[pa.DataType]
    rows: int | None  # It is given if `batches` is cheap to call again, and then yields the same rows.
    decoder_bytes: int = 0  # Reading holds this much memory, besides the batches.
    threads: int = 1  # Reading keeps this many busy.


class PartFilter(Protocol):
    """A filter tells whether each part of the data, such as a file or a row group, may have a row that is wanted.

    Each part is a row of `least`. Alone, that has values which all the part's rows share, as a partition's do. With
    `most`, the two have bounds on the values, as a row group's statistics do, and a null bound is unknown.
    """

    @property
    def bounded(self) -> Collection[str]:
        """Returns the columns whose bounds may rule out a part."""

    def __call__(self, least: pa.RecordBatch, most: pa.RecordBatch | None = None) -> list[bool]: ...


@dataclasses.dataclass(frozen=True)
class TypeHints:
    """The hints say what a reader needs of its columns. A text file has no types of its own, and goes by them."""

    numbers_only: bool = False
    numbers: Collection[str] = ()  # Where others may hold anything, these are as under `numbers_only`.
    stated: Mapping[str, pa.DataType] = dataclasses.field(default_factory=dict)
    quantities: Collection[str] = ()  # They are numbers even with leading zeros.
    labels: Collection[str] = ()  # They are text unless all of their cells are numbers, or all booleans.
    guessed: dict[str, pa.DataType] = dataclasses.field(default_factory=dict)  # Sources fill it in, and widen it.
    widening: Collection[str] = ()  # Their stated types were guessed from earlier files, and so may widen too.
    may_match: PartFilter | None = None  # A source may skip the parts that it rules out.
    members: Collection[str] = ()  # Their values name groups of rows, so 3.10 must not become 3.1.
    times: Collection[str] = ()  # They hold times, so a number counts from 1970.
    in_utc: Collection[str] = ()  # Their instants will get the calendar of UTC, as no zone was given.
    nan_is_missing: Collection[str] = ()  # In a NumPy array or a list, which have no nulls, their NaNs become nulls.
    takes_dictionaries: bool = False  # If it is true, a source may give text as a dictionary.

    @staticmethod
    def for_counting(name: str) -> "TypeHints":
        """Returns hints under which a column is read whatever it holds, and so tells the number of rows."""
        return TypeHints(stated={name: pa.string()}, takes_dictionaries=True)

    def accept(self, names: Sequence[str], types: Sequence[pa.DataType]) -> list[pa.DataType]:
        tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)
        others = {name: kind for name, kind in zip(names, types, strict=True) if not any(test(kind) for test in tests)}
        if others and self.numbers_only:
            name, kind = next(iter(others.items()))
            if pa.types.is_dictionary(kind) and any(test(kind.value_type) for test in tests):
                raise InputError(
                    f"Column {name!r} is categorical, where numbers are needed. If it is a quantity, convert it, as "
                    "with astype(float). Otherwise leave it out, or fit with categorical='onehot'."
                )
            raise not_numbers(list(others), f"{name!r} is {kind}")
        return list(types)

    def types_in(self, schema: pa.Schema, names: Sequence[str]) -> list[pa.DataType]:
        return self.accept(names, [schema.field(name).type for name in names])


NUMBERS = TypeHints(numbers_only=True)


class FileSplit(NamedTuple):
    """A split is a part of a file, with its ends as fractions of the file.

    Each format rounds both ends alike, so that adjacent splits have each row once.
    """

    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)

    def holds(self, first: int, count: int, total: int) -> bool:
        """Returns whether the split holds an indivisible range, such as a row group, going by its middle."""
        return count > 0 and self.start <= Fraction(2 * first + count, 2 * total) < self.end


WHOLE = FileSplit()


class RereadRequired(InputError):
    """A guessed type was too narrow and has been widened. Read again from the start, with the same `TypeHints`."""


class Source(abc.ABC):
    """A source is a table with named columns, which can be streamed in batches."""

    @property
    @abc.abstractmethod
    def columns(self) -> list[str]:
        """Returns the names of the columns, in order."""

    @abc.abstractmethod
    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        """Streams the named columns in this order. They must exist and be distinct."""

    def _array(self, names: Sequence[str]) -> NDArray[Any] | None:
        """Returns the named columns as a matrix, if that takes no copy."""
        return None

    def _holds_lists(self, name: str) -> bool:
        """Returns whether the column is known to hold lists, without reading it."""
        return False

    def _require_intact(self) -> None:  # noqa: B027 (only files can change)
        """Raises if what `_array` gave has changed since."""

    def _guesses_types(self) -> bool:
        """Returns whether the columns' types are guesses, so that reading may raise `RereadRequired`."""
        return False

    def _place_of_row(self, row: int) -> str:
        """Names a row, which counts from 0, for a message. It may read the data again."""
        return f"row {row} of the data (counting from 0)"

    def _has_own_names(self) -> bool:
        """Returns whether the names came with the data, and are not just c1, c2, ..."""
        return True


class RenamedSource(Source):
    """This source renames the columns of another, which must have types of its own."""

    def __init__(self, source: Source, columns: list[str]) -> None:
        self._source = source
        self._columns = columns
        self._own = dict(zip(with_stored_index(columns), with_stored_index(source.columns), strict=True))

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _holds_lists(self, name: str) -> bool:
        return name in self._own and self._source._holds_lists(self._own[name])

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        stream = self._source._stream([self._own[name] for name in names], dataclasses.replace(hints, may_match=None))
        return stream._replace(batches=lambda: (batch.rename_columns(list(names)) for batch in stream.batches()))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LIST_TYPES) and not pa.types.is_map(kind)


def batch_rows(types: Sequence[pa.DataType]) -> int:
    """Returns a batch size that repays the work for each column, and is no more than one of the engine's windows."""
    row_bytes = len(types) * (4 if all(map(pa.types.is_float32, types)) else 8)
    allowed = current_settings().host_memory() // 16 // row_bytes
    return max(min(allowed, max((4 << 20) // row_bytes, 65536)), 16)


def _cast(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    pairs = zip(batch.columns, schema.types, strict=True)
    columns = [without_decimals(column) if pa.types.is_floating(kind) else column for column, kind in pairs]
    return pa.record_batch(columns, names=batch.schema.names).cast(schema)


def as_schema(batches: Iterator[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Casts the batches to one schema, since each of several files has types of its own."""
    for batch in filter(len, batches):
        try:
            yield batch if batch.schema == schema else _cast(batch, schema)
        except pa.ArrowException as error:
            raise InputError(f"The files give a column different types, and neither holds both: {error}") from None


def read_through(
    source: Source,
    names: Sequence[str],
    hints: TypeHints,
    use: Callable[[pa.Schema, Iterator[pa.RecordBatch]], _Result],
) -> _Result:
    """Call `use` on the named columns, and again from their start whenever a guessed type proves too narrow."""
    require_columns(names, source.columns)
    if not names:
        raise InputError("No columns are left to read.")
    while True:
        stream = source._stream(names, hints)
        schema = pa.schema(zip(names, stream.types, strict=True))
        try:
            return use(schema, as_schema(stream.batches(), schema))
        except RereadRequired:
            continue


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:_SHOWN_NAMES])
    return shown if len(names) <= _SHOWN_NAMES else f"{shown} and {len(names) - _SHOWN_NAMES} more"


def require_columns(wanted: Sequence[str], present: Sequence[str], holder: str = "The data") -> None:
    present = with_stored_index(present)
    counts = Counter(present)
    if missing := [name for name in wanted if name not in counts]:
        near = difflib.get_close_matches(str(missing[0]), present, n=1, cutoff=0.8)
        hint = f"Did you mean {near[0]!r}?" if near and near[0] not in wanted else f"It has {listing(present)}."
        if len(present) > 1 and list(present) == [f"c{number + 1}" for number in range(len(present))]:
            hint = f"Its columns are c1 to c{len(present)}. To name them, give --names, or names= in of.scan."
        raise InputError(f"{holder} has no column {listing(missing)}. {hint}")
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise InputError(f"{holder} has more than one column named {listing(repeated)}. Rename them.")


def not_numbers(names: Sequence[str], example: str) -> InputError:
    subject = f"Column {listing(names)} does" if len(names) == 1 else f"Columns {listing(names)} do"
    return InputError(
        f"{subject} not hold numbers ({example}). "
        f"Leave {'it' if len(names) == 1 else 'them'} out: --exclude {','.join(names)}, or exclude= in of.scan. "
        "Or make numbers with --derive or derive=, such as epoch(NAME) for a date or a time. "
        "A model with the option --categorical onehot, or categorical='onehot', can take text that way."
    )


def common_type(name: str, kinds: Sequence[pa.DataType], hints: TypeHints) -> pa.DataType:
    if len(set(kinds)) == 1:
        return kinds[0]
    if hints.numbers_only:
        return pa.float64()
    if any(map(pa.types.is_floating, kinds)):  # pyarrow would round a decimal to float32.
        kinds = [pa.float64() if pa.types.is_decimal(kind) else kind for kind in kinds]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        return pa.unify_schemas([pa.schema([(name, kind)]) for kind in plain], promote_options="permissive").types[0]
    except pa.ArrowException:
        found = " and ".join(str(kind) for kind in dict.fromkeys(kinds))
        raise InputError(f"The files give column {name!r} the types {found}, which do not mix.") from None
