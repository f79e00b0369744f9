"""This module filters the rows of a source, and adds its derived columns."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings, without_notes
from orefold._data.time_zones import InTimeZone
from orefold._errors import InputError
from orefold._sources.base import Source, Stream, TypeHints, as_schema, batch_rows, is_list, listing, read_through
from orefold._sources.bound_expressions import BoundExpressions, Evaluated, ExpressionTypeError, RowFailure
from orefold._sources.column_uses import Use, allows_text, prefers_text
from orefold._sources.expressions import Expressions
from orefold._sources.names import matched
from orefold._sources.parallel import parallel_map
from orefold._sources.stored_index import ColumnNames, hidden_of, stored_index_of
from orefold._text.options import option
from orefold._text.types import name_of, type_named

# DuckDB takes over a millisecond to plan for any batch, so batches are long, and short ones are joined.
_LEAST_BATCH_ROWS, _MOST_BATCH_ROWS = 1 << 17, 1 << 19
_BATCH_COPIES = 4  # A thread has a batch as it came, in DuckDB, as its result, and waiting to be used.


class ExpressionError(InputError):
    """An expression fails on a row. `failures` yields that row and the others of its batch on which one fails."""

    failures: Callable[[], Iterator[RowFailure]]

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


class _InputGuesses(MutableMapping[str, pa.DataType]):
    """This view keeps the guessed types of the expressions' inputs apart from those of results with the same names."""

    _MARK = "\0"

    def __init__(self, guessed: dict[str, pa.DataType], inputs: Collection[str]) -> None:
        self._guessed, self._inputs = guessed, inputs

    def _key(self, name: str) -> str:
        return self._MARK + name if name in self._inputs else name

    def __getitem__(self, name: str) -> pa.DataType:
        return self._guessed[self._key(name)]

    def __setitem__(self, name: str, kind: pa.DataType) -> None:
        self._guessed[self._key(name)] = kind

    def __delitem__(self, name: str) -> None:
        del self._guessed[self._key(name)]

    def __iter__(self) -> Iterator[str]:
        return (key.removeprefix(self._MARK) for key in list(self._guessed) if key not in self._inputs)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _ConditionFilter:
    """This `PartFilter` applies the conditions, and remembers whether it has ruled out a part."""

    def __init__(self, bound: BoundExpressions) -> None:
        self._bound, self.bounded, self.has_skipped = bound, bound.bounded, False

    def __call__(self, least: pa.RecordBatch, most: pa.RecordBatch | None = None) -> list[bool]:
        keeps = self._bound.may_match(least, most)
        self.has_skipped |= not all(keeps)
        return keeps


class _Plan(NamedTuple):
    """A plan says how the wanted columns are made."""

    read: list[str]  # These are the source's columns, in the order of `stream`.
    stream: Stream
    derived: list[str]
    derived_types: list[pa.DataType]


class DerivedSource(Source):
    """This source has the rows of another that meet some conditions, with derived columns.

    An expression's inputs get the types that they would have by themselves, whatever a reader asks of the results. So
    every reader gets the same rows.
    """

    def __init__(self, source: Source, expressions: Expressions) -> None:
        self._source = InTimeZone(source, expressions.timezone) if expressions.timezone else source
        self._expressions = expressions
        self.bound = BoundExpressions(expressions, source.columns)
        added = [name for name in expressions.derive if name not in source.columns]
        unlisted = (stored_index_of(source.columns), hidden_of(source.columns))
        self._columns = ColumnNames(
            [*source.columns, *added], *([name for name in names if name not in added] for names in unlisted)
        )
        self._input_types: dict[str, pa.DataType] = {}  # These are the latest guesses.

    @property
    def columns(self) -> list[str]:
        return self._columns

    def reading(self, names: Sequence[str], hints: TypeHints) -> tuple[list[str], TypeHints]:
        """Returns the source's columns that these need, with their hints."""
        derived = [name for name in names if name in self._expressions.derive]
        copied = [name for name in names if name not in derived]
        read = list(dict.fromkeys([*copied, *self.bound.inputs(derived)])) or self._source.columns[:1]
        inputs = self.bound.all_inputs | set(self._expressions.derive)
        numbers = copied if hints.numbers_only else []

        def others(columns: Iterable[str]) -> list[str]:
            return [name for name in columns if name not in inputs]

        guessed = _InputGuesses(hints.guessed, inputs)
        saved = self._expressions.input_types
        for name, kind in zip(matched(list(saved), self._source.columns), saved.values(), strict=True):
            if name in inputs and name in read:
                guessed.setdefault(name, type_named(kind))
        stated = {**dict.fromkeys(numbers, pa.float64()), **hints.stated}
        return read, dataclasses.replace(
            hints,
            numbers_only=False,
            numbers=[name for name in copied if hints.numbers_only or name in hints.numbers],
            stated={name: stated[name] for name in others(stated)},
            quantities=others([*hints.quantities, *numbers]),
            labels=others(hints.labels),
            guessed=cast("dict[str, pa.DataType]", guessed),
            widening=others(hints.widening),
            members=others(hints.members),
            times=others(hints.times),
            nan_is_missing=self.bound.all_inputs,
            in_utc=() if self._expressions.timezone else [*hints.in_utc, *self.bound.all_inputs],
        )

    def _plan(self, names: Sequence[str], hints: TypeHints) -> _Plan:
        derived = [name for name in names if name in self._expressions.derive]
        read, own = self.reading(names, hints)

        def guesses() -> list[tuple[str, pa.DataType]]:
            return [(name, own.guessed[name]) for name in self.bound.inputs(derived) if name in own.guessed]

        def attempt() -> _Plan:
            stream = self._source._stream(read, own)
            if as_written := [name for name, kind in guesses() if prefers_text(self.bound.uses[name], kind)]:
                own.guessed.update(dict.fromkeys(as_written, pa.string()))
                stream = self._source._stream(read, own)
            self._input_types |= dict(guesses())
            return _Plan(read, stream, derived, self.bound.types(dict(zip(read, stream.types, strict=True)), derived))

        try:
            return attempt()
        except ExpressionTypeError as error:
            refusal = error
        # Codes such as invoice numbers may look like numbers at first. An expression that takes only text settles it.
        inputs = [name for name, kind in guesses() if allows_text(self.bound.uses[name], kind)]
        for chosen in [*([name] for name in inputs), *[inputs] * (len(inputs) > 1)]:
            earlier = {name: own.guessed[name] for name in chosen}
            own.guessed.update(dict.fromkeys(chosen, pa.string()))
            try:
                plan = attempt()
            except ExpressionTypeError:
                own.guessed.update(earlier)
                continue
            current_settings().tell(f"An expression needs {listing(chosen)} as text.", True)
            return plan
        retyping = self._source._guesses_types() and f"To choose a column's type, give {option('types')}."
        raise InputError(f"{refusal} {refusal.advice or retyping or ''}".rstrip())

    def check_names(self) -> None:
        """Checks the names in all the expressions, of which an unused one would never be computed."""
        self.bound.inputs(list(self._expressions.derive))
        if replaced := self.bound.replaced_in_conditions():
            advice = "To test the data's own values, give the derived column another name."
            current_settings().tell(f"The filter tests {listing(replaced)} as derived. {advice}", False)

    def to_save(self) -> Expressions:
        """Returns the expressions with the guessed types of their inputs, by all the rows if those were read here."""
        if self._expressions and not self._input_types and self._source._guesses_types():
            with without_notes(), contextlib.suppress(InputError):  # An unused expression may not fit the types.
                self._plan(list(filter(self.bound.can_derive, self._expressions.derive)), TypeHints())
        names = {name: name_of(kind) for name, kind in sorted(self._input_types.items()) if kind != pa.null()}
        return dataclasses.replace(self._expressions, input_types=names)

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        if not self._expressions.where and not set(names) & set(self._expressions.derive):
            return self._source._stream(names, hints)
        may_match = _ConditionFilter(self.bound)
        skipping = dataclasses.replace(hints, may_match=may_match if self._expressions.where else None)
        plan = self._plan(names, skipping)
        again, second = self._second_reading(plan, names, skipping)
        kinds = dict(zip(plan.read, plan.stream.types, strict=True)) | again
        kinds |= dict(zip(plan.derived, plan.derived_types, strict=True))
        step, threads, held = _batch_plan([*plan.stream.types, *again.values(), *plan.derived_types])

        def result_of(batch: pa.RecordBatch, evaluated: Evaluated) -> pa.RecordBatch:
            columns = dict(zip([*plan.read, *again], batch.columns, strict=True))  # The second reading wins.
            derived = dict(zip(plan.derived, evaluated.columns, strict=True))
            copied = {name: columns[name] for name in names if name not in derived}
            if evaluated.kept is not None:
                copied = {name: taken_rows(column, evaluated.kept) for name, column in copied.items()}
            return pa.record_batch([(copied | derived)[name] for name in names], names=list(names))

        def batches() -> Iterator[pa.RecordBatch]:
            inputs = self._batches(plan)
            if second:
                inputs = _zipped(inputs, as_schema(second.batches(), pa.schema(again)))
            try:
                yield from self._evaluated(plan, _in_groups(inputs, step), result_of, threads)
            except ExpressionError:
                if may_match.has_skipped:  # The failing row's number is right only if none before it was skipped.
                    whole = self._plan(names, hints)
                    for _ in self._evaluated(whole, _in_groups(self._batches(whole), step), lambda *_: None, threads):
                        pass
                raise

        rows = None if self._expressions.where else plan.stream.rows
        types = hints.accept(names, [kinds[name] for name in names])
        return Stream(batches, types, rows, plan.stream.decoder_bytes + held)

    def _second_reading(
        self, plan: _Plan, names: Sequence[str], hints: TypeHints
    ) -> tuple[dict[str, pa.DataType], Stream | None]:
        """Opens those inputs of the expressions that the reader wants in types of its own."""
        copied = {name: kind for name, kind in zip(plan.read, plan.stream.types, strict=True) if name in names}
        again = [
            name for name in copied if name not in plan.derived and self._must_read_again(name, copied[name], hints)
        ]
        stream = self._source._stream(again, hints) if again else None
        return dict(zip(again, stream.types if stream else (), strict=True)), stream

    def _must_read_again(self, name: str, kind: pa.DataType, hints: TypeHints) -> bool:
        if not (self._source._guesses_types() and name in self.bound.all_inputs):
            return False
        if kind != pa.string():  # As members, the versions 1.1 and 1.10 differ.
            return hints.stated.get(name) == pa.string() or (name in hints.members and kind == pa.float64())
        if name in hints.times or (name in hints.members and Use.JOINED in self.bound.uses[name]):
            return True
        wanted = hints.stated.get(name, pa.float64() if hints.numbers_only or name in hints.quantities else kind)
        return wanted != pa.string() and name not in hints.widening

    @staticmethod
    def _batches(plan: _Plan) -> Iterator[pa.RecordBatch]:
        return as_schema(plan.stream.batches(), pa.schema(zip(plan.read, plan.stream.types, strict=True)))

    def _evaluated(self, plan: _Plan, groups: Iterator[list[pa.RecordBatch]], use: Any, threads: int) -> Iterator[Any]:
        """Joins each group into one batch, and yields `use(batch, evaluated)` for it, in order."""

        def numbered() -> Iterator[tuple[int, list[pa.RecordBatch]]]:
            first = 0
            for group in groups:
                yield first, group
                first += sum(map(len, group))

        def evaluate(item: tuple[int, list[pa.RecordBatch]]) -> Any:
            first, group = item
            batch = pa.concat_batches(group) if len(group) > 1 else group[0]
            inputs = batch.select(range(len(plan.read)))
            if (evaluated := self.bound.evaluate(inputs, plan.derived)) is not None:
                return use(batch, evaluated)

            def failures() -> Iterator[RowFailure]:
                return (one._replace(row=first + one.row) for one in self.bound.failures(inputs, plan.derived))

            error = ExpressionError()
            error.failures = failures
            return error

        for result in parallel_map(evaluate, numbered(), threads):
            if isinstance(result, ExpressionError):  # Only this thread has the settings that reading again needs.
                row, what, cause = next(result.failures())
                with without_notes():
                    result.args = (f"{what} fails at {self._source._place_of_row(row)}: {cause}",)
                raise result
            yield result

    def _holds_lists(self, name: str) -> bool:
        if name not in self._expressions.derive:
            return self._source._holds_lists(name)
        if not self.bound.can_derive(name):
            return False
        with without_notes():
            return is_list(self._plan([name], TypeHints()).derived_types[0])

    def _guesses_types(self) -> bool:
        return self._source._guesses_types()

    def _has_own_names(self) -> bool:
        return self._source._has_own_names()

    def _place_of_row(self, row: int) -> str:
        """Finds the row among those that are kept, by filtering the source again."""

        def place(_schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> str:
            left, first = row, 0
            for batch in batches:
                kept = (self.bound.evaluate(batch, []) or Evaluated(None, [])).kept
                if left < (count := len(batch if kept is None else kept)):
                    return self._source._place_of_row(first + (left if kept is None else kept[left].as_py()))
                left, first = left - count, first + len(batch)
            raise InputError("The data has changed.")

        if not self._expressions.where:
            return self._source._place_of_row(row)
        hints = TypeHints()
        _InputGuesses(hints.guessed, self.bound.all_inputs).update(self._input_types)
        return read_through(self._source, self._plan([], hints).read, self.reading([], hints)[1], place)


def taken_rows(column: pa.Array, rows: pa.Array) -> pa.Array:
    """pyarrow cannot take rows of text views."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string()).take(rows).cast(column.type)
    return pc.take(column, rows, boundscheck=False)


def _batch_plan(types: Sequence[pa.DataType]) -> tuple[int, int, int]:
    """Returns the most rows in a batch, the number of threads, and the memory that their batches hold."""
    allowance, threads = current_settings().host_memory() // 4, current_settings().thread_count()
    row_bytes = _BATCH_COPIES * 8 * len(types)
    step = max(min(allowance // threads // row_bytes // 4, _MOST_BATCH_ROWS), batch_rows(types))
    threads = max(min(threads, allowance // (step * row_bytes)), 1)
    return step, threads, threads * step * row_bytes


def _in_groups(batches: Iterator[pa.RecordBatch], step: int) -> Iterator[list[pa.RecordBatch]]:
    """Cuts batches to `step` rows, and groups short ones."""
    group: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        for first in range(0, len(batch), step):
            piece = batch.slice(first, step)
            if group and (rows >= _LEAST_BATCH_ROWS or rows + len(piece) > step):
                yield group
                group, rows = [], 0
            group.append(piece)
            rows += len(piece)
    if group:
        yield group


def _zipped(batches: Iterator[pa.RecordBatch], others: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Appends the columns of another reading of the same rows, whose batches may end elsewhere."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        while sum(map(len, waiting)) < len(batch):
            if (more := next(others, None)) is None:
                raise InputError("The data changed while it was being read.")
            waiting.append(more)
        joined = pa.concat_batches(waiting)
        waiting = [joined[len(batch) :]]
        columns = [*batch.columns, *joined[: len(batch)].columns]
        yield pa.record_batch(columns, names=[*batch.schema.names, *joined.schema.names])
