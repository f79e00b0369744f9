"""This module reads distributed rows.

Each part is read alone, and then all get the same columns, categories and classes.
"""

import dataclasses
import functools
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold import _core
from orefold._cluster.choice import parts_of
from orefold._cluster.mpi import all_gather, concatenated, own_rank
from orefold._cluster.parts import Part, PartLayout, Parts, is_empty, is_for_dask, layout_of
from orefold._config import Devices
from orefold._data.arrays import on_host
from orefold._data.categories import Categories, array_of, require_few_enough, sorted_values
from orefold._data.file_scan import Scan
from orefold._data.id_columns import IdColumns, find_id_columns, numbered_features, warn_of_id_columns
from orefold._data.inputs import ExpectedColumns, Rows, read_own_rows, rows_of_array
from orefold._data.labels import Labels
from orefold._data.long_arrays import converted
from orefold._data.scan import as_scan, source_of, with_saved
from orefold._data.selection import Selection, rows_of_the_input
from orefold._data.vectors import with_vectors_as_columns
from orefold._errors import InputError, NoRows, as_input_errors
from orefold._sources.base import Source, listing
from orefold._sources.expressions import Expressions
from orefold._text.types import common_guesses

Result = TypeVar("Result")


class _RowSchema(NamedTuple):
    """The schema has the columns, categories and classes that reading found in one part, or in all."""

    columns: int
    names: list[str] | None
    categories: Categories
    classes: NDArray[Any] | None
    target_shape: tuple[int, ...] | None  # This is the shape of one row's targets.
    value_counts: Mapping[str, int]
    id_columns: IdColumns

    @classmethod
    def of(cls, rows: Rows) -> "_RowSchema":
        classes = None if rows.labels is None else rows.labels.classes
        shape = None if rows.targets is None else rows.targets.shape[1:]
        return cls(rows.columns, rows.names, rows.categories, classes, shape, rows.value_counts, rows.id_columns)

    @classmethod
    def uniting(cls, parts: Sequence["_RowSchema"]) -> "_RowSchema":
        first = parts[0]
        if len({(part.classes is None, part.target_shape) for part in parts}) > 1:
            raise InputError("The parts of the data differ in y: some have none, or other numbers of targets.")
        found = find_id_columns(
            first.names or numbered_features(first.columns, first.id_columns),
            [part.categories for part in parts],
            [part.value_counts for part in parts],
        )
        categories = {}
        for name in dict.fromkeys(name for part in parts for name in part.categories if name not in found):
            categories[name] = sorted_values(name, [value for part in parts for value in part.categories.get(name, ())])
            require_few_enough(name, categories[name])
        classes = None
        if all_classes := [part.classes for part in parts if part.classes is not None]:
            values = sorted_values("y", [value for some in all_classes for value in some.tolist()])
            are_integers = all(some.dtype.kind in "iu" for some in all_classes)
            classes = np.unique(np.concatenate(all_classes))
            if are_integers and classes.dtype.kind == "f":  # NumPy joins signed and unsigned integers as floats.
                with as_input_errors():
                    classes = array_of(values).to_numpy(zero_copy_only=False, writable=True)
        ordered = {name: categories[name] for name in first.names or categories if name in categories}
        return first._replace(
            columns=first.columns - len(found),
            names=first.names and [name for name in first.names if name not in found],
            categories=ordered,
            classes=classes,
            id_columns=found or first.id_columns,
        )

    def without_rows(self) -> Rows:
        return dataclasses.replace(
            rows_of_array(np.empty((0, self.columns), np.float32), self.names),
            categories=self.categories,
            id_columns=self.id_columns,
            labels=None if self.classes is None else Labels(self.classes, np.empty(0, np.int32)),
            targets=None if self.target_shape is None else np.empty((0, *self.target_shape)),
        )


def _data_of(part: Part) -> Any:
    return part.cached("data", lambda: source_of(part.data) or part.data)


def _features_of(part: Part) -> list[str] | None:
    data = None if is_empty(part.data) else _data_of(part)
    others = [name for name in (part.y, part.weights) if isinstance(name, str)]
    if not isinstance(data, Source):
        return None
    return [name for name in with_vectors_as_columns(data, None, others).columns if name not in others]


def _in_one_order(parts: Parts, expected: ExpectedColumns) -> ExpectedColumns:
    """Gives all parts one order of columns. Tables are matched by name, as the files of a scan are."""
    if expected.names is not None:
        return expected
    first, *others = [names for names in parts.each(_features_of) if names] or [[]]
    if odd := next((set(first) ^ set(names) for names in others if set(names) != set(first)), None):
        raise InputError(f"Only some parts of the data have the column {listing(sorted(odd))}.")
    return expected if all(names == first for names in others) else dataclasses.replace(expected, names=first)


def _read_alone(expected: ExpectedColumns, part: Part) -> tuple[Rows | None, dict[str, pa.DataType]]:
    """Returns the part's rows, and the types that have been guessed for a text file's columns."""
    guessed = dict(expected.guessed or {})

    def read() -> tuple[Rows | None, dict[str, pa.DataType]]:
        if is_empty(part.data):
            if not (part.y is None or isinstance(part.y, str) or is_empty(part.y)):
                raise InputError("y has entries, but the data has no rows.")
            return None, {}
        own = dataclasses.replace(expected, guessed=guessed)
        try:
            with rows_of_the_input(part.data):
                return read_own_rows(_data_of(part), part.weights, own, part.y), guessed
        except NoRows:
            return None, {}

    rows, reached = part.cached("alone", read)
    if any(guessed.get(name, kind) != kind for name, kind in reached.items()):
        return part.cached("alone again", read, tuple(guessed.items()))
    return rows, reached


def _schema_of(expected: ExpectedColumns, part: Part) -> tuple[_RowSchema | None, dict[str, pa.DataType]]:
    rows, guessed = _read_alone(expected, part)
    return None if rows is None else _RowSchema.of(rows), guessed


class _PreparedPart(NamedTuple):
    """These are one part's rows in the common schema, with their metadata and count."""

    rows: Rows
    metadata: tuple[bytes, int]


@dataclasses.dataclass(frozen=True)
class _RowPartReader:
    """The reader has all that is needed to read any part in the common schema."""

    expected: ExpectedColumns
    schema: _RowSchema
    version: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

    def ready(self, part: Part) -> _PreparedPart | None:
        return part.cached("ready", lambda: self._prepare(part), self.version)

    def _prepare(self, part: Part) -> _PreparedPart | None:
        rows, _ = _read_alone(self.expected, part)
        if rows is None:
            return None
        rows = rows.recoded(self.schema.categories, self.schema.id_columns)
        if rows.labels is not None and self.schema.classes is not None:
            rows = dataclasses.replace(rows, labels=rows.labels.among(self.schema.classes))
        try:
            with rows.job("auto") as job:
                return _PreparedPart(rows, _core.metadata_of(job))
        except NoRows:
            return None

    def measure(self, part: Part) -> tuple[tuple[bytes, int] | None, Any]:
        """Returns the part's metadata, and the number of rows in each class."""
        if (ready := self.ready(part)) is None:
            return None, 0
        return ready.metadata, 0 if ready.rows.labels is None else ready.rows.labels.counts()

    def apply(self, function: Callable[[Rows], Result], part: Part) -> Result | None:
        ready = self.ready(part)
        return None if ready is None else function(ready.rows)


def _source_among(classes: NDArray[Any] | None, device: Devices, rows: Rows) -> _core.Source:
    if rows.labels is not None and classes is not None:
        rows = dataclasses.replace(rows, labels=rows.labels.among(classes))
    return rows.source(device)


def _on_scaled_targets(function: Callable[[Rows], Result], offset: float, scale: float, rows: Rows) -> Result:
    return function(with_scaled_targets(rows, offset, scale))


def _target_of(rows: Rows) -> NDArray[Any]:
    return np.asarray(rows.targets if rows.labels is None else on_host(rows.labels.codes))


@dataclasses.dataclass(frozen=True)
class DistributedRows:
    """This is the `Distribution` of an estimator's rows over MPI's ranks or Dask's workers."""

    data: Any  # This is what the caller gave.
    parts: Parts
    reader: _RowPartReader
    layout: PartLayout
    target_scaling: tuple[float, float] | None = None  # Each part's targets are standardised by this offset and scale.

    @property
    def is_remote(self) -> bool:
        return self.parts.own is None

    def on_parts(self, function: Callable[[Rows], Result]) -> Callable[[Part], Any]:
        if self.target_scaling:
            function = functools.partial(_on_scaled_targets, function, *self.target_scaling)
        return functools.partial(self.reader.apply, function)

    def each(self, function: Callable[[Rows], Result]) -> list[Result]:
        results = self.parts.each(self.on_parts(function))
        return [result for result, count in zip(results, self.layout.counts, strict=True) if count]

    def link(self, device: Devices, labels: Labels | None) -> AbstractContextManager[_core.Link | None]:
        source = functools.partial(_source_among, None if labels is None else labels.classes, device)
        return self.parts.link(self.on_parts(source), self.layout, device)


def total_rows(rows: Rows) -> int:
    """Counts the rows of all processes, which must have labels or targets."""
    if isinstance(parts := rows.distributed, DistributedRows):
        return sum(parts.layout.counts)
    return len(rows.labels.codes if rows.labels is not None else np.asarray(rows.targets))


def whole_target(rows: Rows, *, everywhere: bool) -> NDArray[Any]:
    """Returns the label codes or the targets of all parts. Unless `everywhere`, only the first rank gets them."""
    if rows.distributed is not None and rows.distributed.is_remote:
        return np.concatenate(rows.distributed.each(_target_of))
    return concatenated(_target_of(rows), everywhere=everywhere)


def with_scaled_targets(rows: Rows, offset: float, scale: float) -> Rows:
    """Returns the rows with `(target - offset) / scale` in place of each target, in every part."""
    assert rows.targets is not None
    targets = converted(rows.targets, lambda piece: (piece - offset) / scale, np.float64)
    if isinstance(distributed := rows.distributed, DistributedRows):
        distributed = dataclasses.replace(distributed, target_scaling=(offset, scale))
    return dataclasses.replace(rows, targets=targets, distributed=distributed)


def _agree_on_schema(parts: Parts, expected: ExpectedColumns) -> _RowPartReader:
    expected = _in_one_order(parts, expected)
    while True:
        schemas, guesses = zip(*parts.each(functools.partial(_schema_of, expected)), strict=True)
        expected = dataclasses.replace(expected, guessed=(common := common_guesses(guesses)))
        if all(guessed.items() <= common.items() for guessed in guesses):
            break
    if not any(schemas):
        raise NoRows
    return _RowPartReader(expected, _RowSchema.uniting(list(filter(None, schemas))))


def _without_id_columns(rows: Rows) -> Rows:
    """Leaves out the id columns, in the case that this process has all the rows."""
    if not (rows.value_counts and (found := find_id_columns(rows.shown_names, [rows.categories], [rows.value_counts]))):
        return rows
    warn_of_id_columns(found)
    return rows.recoded({name: values for name, values in rows.categories.items() if name not in found}, found)


def read_rows(data: Any, sample_weight: Any = None, expected: ExpectedColumns | None = None, y: Any = None) -> Rows:
    """Reads the rows, whether local or distributed. With a table, `sample_weight` and `y` may name columns."""
    if isinstance(data, Rows):
        return data
    expected = expected or ExpectedColumns()
    scan = as_scan(data)
    scan = scan and scan._read_as(expected.read_spec)
    data = scan or data
    data = data if not is_for_dask(data) and is_empty(data) else with_saved(data, expected.expressions)
    rows = _read_anywhere(data, sample_weight, expected, y)
    spec = (scan and (data if isinstance(data, Scan) else scan)._read_spec()) or expected.read_spec
    given = data._to_save() if isinstance(data, Selection) else Expressions()
    if rows.distributed and not rows.distributed.is_remote:  # Every rank gets the same model.
        specs, of_ranks = zip(*all_gather((spec, given)), strict=True)
        spec, given = next(filter(None, specs), None), next(filter(None, of_ranks), given)
    # A rank cannot find a row among the other ranks' tables.
    is_findable = isinstance(data, Scan) or rows.distributed is None
    origin = data if (given.where or given.derive) and is_findable else None
    expressions = expected.expressions or given.without_filter()
    return dataclasses.replace(rows, read_spec=spec, expressions=expressions, origin=origin)


def _read_anywhere(data: Any, sample_weight: Any, expected: ExpectedColumns, y: Any) -> Rows:
    parts = parts_of(data, y, sample_weight)
    if parts is None:
        with rows_of_the_input(data):
            return _without_id_columns(read_own_rows(data, sample_weight, expected, y))
    reader = _agree_on_schema(parts, expected)
    if own_rank() == 0 and not expected.id_columns:
        warn_of_id_columns(reader.schema.id_columns)
    part_metadata, class_counts = zip(*parts.each(reader.measure), strict=True)
    if not any(part_metadata):
        raise NoRows
    ready = None if parts.own is None else reader.ready(parts.own)
    rows = reader.schema.without_rows() if ready is None else ready.rows
    labels = None if rows.labels is None else rows.labels._replace(global_counts=np.asarray(sum(class_counts)))
    return dataclasses.replace(
        rows, labels=labels, distributed=DistributedRows(data, parts, reader, layout_of(list(part_metadata)))
    )
