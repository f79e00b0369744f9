"""This module converts whatever a user passes as data into what the engine reads."""

import dataclasses
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold import _core
from orefold._config import Devices, current_settings, engine_settings
from orefold._data.arrays import (
    as_matrix,
    is_mapped_file,
    is_on_gpu,
    on_host,
    wrong_weight_count,
)
from orefold._data.categories import (
    Categories,
    EncodedSource,
    find_categories,
    hints_for,
    mixed_column,
    sorted_values,
    with_categories,
)
from orefold._data.id_columns import IdColumns, numbered_features, without_ids
from orefold._data.indicators import indicators_of
from orefold._data.labels import (
    Labels,
    checked_targets,
    gpu_targets_of,
    labels_of_array,
    labels_of_column,
    numbers_of_column,
    targets_of,
)
from orefold._data.long_arrays import as_doubles, as_weights
from orefold._data.row_numbers import RowNumberCheck
from orefold._data.scan import source_of
from orefold._data.selection import Selection, rows_of_the_input
from orefold._data.sparse import as_csr, is_sparse, sparse_source
from orefold._data.streams import open_stream
from orefold._data.vectors import VectorColumns, with_vectors_as_columns
from orefold._errors import InputError
from orefold._sources.base import Source, TypeHints, listing, require_columns
from orefold._sources.expressions import Expressions
from orefold._sources.names import numbered_names
from orefold._text.read_spec import ReadSpec

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class ExpectedColumns:
    """This holds what a model knows about its columns, or wants to learn about them."""

    names: Sequence[str] | None = None  # A table's columns are matched to these, and its others are left alone.
    # Each column has its categories, or `None` if it holds numbers.
    categories: Sequence[list[Any] | None] | None = None
    # The fit has left these out of `names` and `categories`.
    id_columns: IdColumns = dataclasses.field(default_factory=dict)
    learns_categories: bool = False
    forced: Sequence[str | int] = ()  # These columns are categorical even if they hold numbers.
    undecided: Sequence[int] = ()  # These columns count as numbers only because they have had no value yet.
    classes: Sequence[Any] = ()  # A target in a text file is read as these are.
    has_numeric_target: bool = False
    has_count_target: bool = False  # If it is true, the target may not be negative.
    has_indicator_target: bool = False  # If it is true, the target has a 0 or 1 for each of several labels.
    takes_sparse: bool = False
    has_counts: bool = False  # If it is true, sparse entries may come in any order, but may not be negative.
    takes_gpu_targets: bool = False  # If it is true, targets may stay on the GPU that has the rows.
    takes_ids: bool = False  # If it is true, a column that counts the rows gets no warning.
    reads_weights: bool = False  # It is true if `Rows.weights` will be called.
    # A text file's guessed types start from these, and are written back here.
    guessed: dict[str, pa.DataType] | None = None
    read_spec: ReadSpec | None = None  # It says how the model's first file was read.
    expressions: Expressions = dataclasses.field(default_factory=Expressions)  # These derive the model's columns.

    @property
    def has_own_names(self) -> bool:
        """Returns whether the fit's columns had names, and were not just c1, c2, ..."""
        return self.names is not None and list(self.names) != numbered_features(len(self.names), self.id_columns)

    def includes_ids(self, width: int) -> bool:
        """Returns whether `width` is the number of columns that the fit was given, before it left out some ids."""
        return bool(self.id_columns) and width == len(self.categories or ()) + len(self.id_columns)

    def categories_among(self, names: Sequence[str]) -> Categories | None:
        if self.categories is None or len(self.categories) != len(names):
            return None
        return {name: values for name, values in zip(names, self.categories, strict=True) if values is not None}


class Distribution(Protocol):
    """A distribution reaches the rows of all the processes that hold some. The cluster package implements it."""

    @property
    def data(self) -> Any:
        """Returns what the caller gave."""

    @property
    def is_remote(self) -> bool:
        """Returns whether this process only runs the driver, and holds no rows."""

    def each(self, function: Callable[["Rows"], Result]) -> list[Result]:
        """Calls the function on each part that has rows."""

    def link(self, device: Devices, labels: Labels | None) -> AbstractContextManager[_core.Link | None]:
        """Opens a job's link to the parts that have rows."""


@dataclasses.dataclass(frozen=True)
class Rows:
    """These are an estimator's input rows. Several jobs may use them in turn, and a stream is still read only once."""

    columns: int
    names: list[str] | None
    open: Callable[[Devices], _core.Source]  # It opens the rows for a device.
    array: Any = None  # This is the caller's array or CSR matrix, if the rows are one. Results on a GPU take its type.
    categories: Categories = dataclasses.field(default_factory=dict)  # The keys are among `shown_names`.
    labels: Labels | None = None
    weights: Callable[[], NDArray[np.float64]] | None = None  # It reads the weights, where the source allows that.
    targets: NDArray[np.float64] | None = None  # A regressor has these in place of labels.
    # It opens a table's rows with more categories, and without the named columns.
    recode: Callable[[Categories, Collection[str]], _core.Source] | None = None
    # It counts the values of the columns that may prove to be ids.
    value_counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    id_columns: IdColumns = dataclasses.field(default_factory=dict)  # These are left out.
    # It is set if other processes have rows too. The arrays above then cover only this process's rows.
    distributed: Distribution | None = None
    read_spec: ReadSpec | None = None  # It says how a model of these rows reads later files.
    expressions: Expressions = dataclasses.field(default_factory=Expressions)  # A model of these rows keeps them.
    origin: Selection | None = None  # This is the scan that gave the rows, if it has a filter.
    require_intact: Callable[[], None] = lambda: None  # It raises if the rows are mapped from a file that has changed.

    @property
    def shown_names(self) -> list[str]:
        return self.names or numbered_features(self.columns, self.id_columns)

    def recoded(self, categories: Categories, id_columns: IdColumns) -> "Rows":
        """Give these rows the categories of all the rows, and leave out the columns that have proved to be ids."""
        if id_columns == self.id_columns and categories == self.categories:
            return self
        if self.recode is None:
            raise mixed_column(next(iter({**categories, **id_columns})))
        left_out = id_columns.keys() - self.id_columns.keys()
        source = self.recode(categories, left_out)
        return dataclasses.replace(
            self,
            columns=self.columns - len(left_out),
            names=self.names and [name for name in self.names if name not in left_out],
            open=lambda _device: source,
            categories=categories,
            id_columns=id_columns,
        )

    def source(self, device: Devices) -> _core.Source:
        """Opens the engine's source, with the labels or the targets as columns."""
        source = self.open(device)
        if self.labels is not None:
            codes = self.labels.codes if device != "cpu" and is_on_gpu(self.array) else on_host(self.labels.codes)
            source = source.with_labels(codes, is_mapped_file(codes))
        if self.targets is not None:
            targets = on_host(self.targets) if device == "cpu" else self.targets
            targets = targets.reshape(len(targets), math.prod(targets.shape[1:]))
            source = source.with_targets(targets, is_mapped_file(targets))
        return source

    @contextmanager
    def job(self, device: Devices, *, verbose: bool = False) -> Iterator[_core.Job]:
        with (
            engine_settings(device, _plan_printer() if verbose else None) as settings,
            self.distributed.link(device, self.labels) if self.distributed else nullcontext() as link,
            rows_of_the_input(self.origin, counts_all_pieces=True),
        ):
            try:
                yield _core.Job(self.source(device), settings, current_settings().scatter_seed, link)
            finally:
                self.require_intact()


def category_counts(names: Sequence[str], categories: Categories) -> NDArray[np.int32]:
    return np.array([len(categories.get(name, ())) for name in names], np.int32)


def _plan_printer() -> Callable[[str], None]:
    """Returns a function that prints each distinct choice once, since most passes repeat a choice."""
    seen = set()

    def show(plan: str) -> None:
        choice = plan.partition(",")[0]
        if choice not in seen:
            seen.add(choice)
            print(plan, file=sys.stderr)

    return show


def _one_for_each(weights: NDArray[np.float64] | None, rows: int) -> NDArray[np.float64] | None:
    if weights is not None and weights.ndim == 0:
        return as_doubles(np.broadcast_to(weights, rows))
    if weights is not None and len(weights) != rows:
        raise wrong_weight_count(weights, rows)
    return weights


def _with_weights(source: _core.Source, weights: NDArray[np.float64] | None) -> _core.Source:
    return source if weights is None else source.with_weights(weights, is_mapped_file(weights))


def rows_of_array(values: Any, names: list[str] | None = None, weights: NDArray[np.float64] | None = None) -> Rows:
    rows, columns = values.shape
    weights = _one_for_each(weights, rows)

    def open_array(device: Devices) -> _core.Source:
        placed = on_host(values) if device == "cpu" and is_on_gpu(values) else values
        source = _core.array_source(placed, names or [], is_mapped_file(placed), current_settings().host_memory())
        return _with_weights(source, weights)

    return Rows(columns, names, open_array, values)


def _rows_of_sparse(data: Any, weights: NDArray[np.float64] | None, are_counts: bool) -> Rows:
    matrix = as_csr(data, keeps_order=are_counts)
    source = _with_weights(sparse_source(matrix, are_counts), _one_for_each(weights, matrix.shape[0]))
    return Rows(matrix.shape[1], None, lambda _device: source, matrix)


def as_unnamed_table(data: Any, expected: ExpectedColumns) -> dict[str, Any] | None:
    """Returns the columns of an array, if it may have categorical ones."""
    is_coded = len(expected.forced) > 0 or any(values is not None for values in expected.categories or ())
    if not (is_coded or expected.learns_categories or expected.id_columns):
        return None
    if hasattr(data, "iloc") and data.ndim == 2:
        return _numbered([data.iloc[:, position] for position in range(data.shape[1])], expected)
    values = np.array(data, dtype=object) if isinstance(data, list | tuple) else data
    kind = values.dtype.kind if isinstance(values, np.ndarray) and values.ndim == 2 else ""
    if kind == "U" or (kind == "O" and any(isinstance(value, str) for value in values.flat)):
        columns = [column if kind == "U" else _without_nan(column) for column in values.T]
    elif is_coded or (kind and expected.includes_ids(np.shape(values)[-1])):
        columns = list(on_host(as_matrix(data)).T)
    else:
        return None
    return _numbered(columns, expected)


def _numbered(columns: list[Any], expected: ExpectedColumns) -> dict[str, Any]:
    """Names the columns c1, c2 and so on, and leaves out those that stand where the fit found ids."""
    if expected.includes_ids(len(columns)):
        columns = without_ids(columns, expected.id_columns)
    return dict(zip(numbered_features(len(columns), expected.id_columns), columns, strict=True))


def _without_nan(column: NDArray[np.object_]) -> list[Any]:
    return [None if isinstance(value, float) and np.isnan(value) else value for value in column]


def columns_to_read(source: Source, known: Sequence[str] | None, others: Sequence[str]) -> list[str]:
    present = [name for name in source.columns if name not in others]
    if known is None:
        return present
    # Where one side has numbers in place of names and none of them match, the order is all there is to go by.
    unnamed = not source._has_own_names() or list(known) == numbered_names(len(known))
    if unnamed and len(present) == len(known) and set(present).isdisjoint(known):
        return present
    return list(known)


def _feature_columns(source: Source, expected: ExpectedColumns, others: Sequence[str]) -> list[str]:
    """Returns the columns to read as features.

    Where they are matched by position, the fit's ids may be there or not.
    """
    names = columns_to_read(source, expected.names, others)
    if not expected.id_columns or (expected.has_own_names and source._has_own_names()):
        return names
    present = columns_to_read(source, None, others)
    if expected.includes_ids(len(present)):
        return without_ids(present, expected.id_columns)
    return present if len(present) == len(names) and not set(names) <= set(present) else names


def _forced_names(forced: Sequence[str | int], names: Sequence[str]) -> list[str]:
    if len(forced) > 0 and all(isinstance(flag, bool | np.bool_) for flag in forced):
        if len(forced) != len(names):
            raise InputError(f"categorical_features has {len(forced)} booleans, but there are {len(names)} columns.")
        return [name for name, flag in zip(names, forced, strict=True) if flag]
    for column in forced:
        is_position = isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(names)
        if not (is_position or isinstance(column, str)):
            raise InputError(f"categorical_features must be names, or positions below {len(names)}, not {column!r}.")
    chosen = [str(column) if isinstance(column, str) else names[column] for column in forced]
    require_columns(chosen, names)
    return chosen


def _has_chosen_columns(source: Source) -> bool:
    source = source.source if isinstance(source, VectorColumns) else source
    return isinstance(source, Selection) and source._chosen is not None


def _is_float_matrix(array: NDArray[Any] | None) -> bool:
    return array is not None and array.dtype.kind == "f"


def _coded(
    source: Source,
    names: list[str],
    amounts: list[str],
    target: list[str],
    expected: ExpectedColumns,
    is_read_twice: bool,
) -> EncodedSource | None:
    """Encodes the source, or returns `None` if its own numbers will do. `amounts` are further columns of numbers."""
    known = expected.categories_among(names)
    everything = list(dict.fromkeys([*names, *amounts, *target]))
    if not (expected.learns_categories or target or is_read_twice):
        return with_categories(source, everything, known) if known else None
    if not (known or len(expected.forced) or target or amounts) and _is_float_matrix(source._array(names)):
        return None  # Its columns may be so many that looking at each would take much of the memory limit.
    may_be_ids: set[str] = set()
    if known is None and expected.learns_categories:
        known, open_names, forced = {}, names, _forced_names(expected.forced, names)
        if not _has_chosen_columns(source):
            may_be_ids = set(names) - set(forced)
    else:
        known = known or {}
        open_names, forced = [names[at] for at in expected.undecided if at < len(names)], list(known)
    not_numbers = {*known, *open_names}
    numbers = [name for name in [*names, *amounts] if name not in not_numbers]
    text_classes = {name: [""] for name in target if any(isinstance(value, str) for value in expected.classes)}
    hints = hints_for(numbers, {**known, **text_classes}, [*forced, *target])
    if expected.names is None:  # A fitted model cannot take the advice to leave a column out.
        hints = dataclasses.replace(hints, numbers=set(names) - not_numbers)
    if expected.guessed is not None:
        hints = dataclasses.replace(hints, guessed=expected.guessed)
    coded = find_categories(source, everything, [*forced, *target], hints, is_read_twice, may_be_ids)
    if coded is None:
        return None
    categories = {name: values for name, values in coded.categories.items() if name not in numbers}
    for name, values in known.items():
        categories[name] = sorted_values(name, [*values, *categories[name]]) if expected.learns_categories else values
    return dataclasses.replace(coded, categories=categories, has_model_categories=not expected.learns_categories)


def _rows_of_table(source: Source, weights: Any, y: Any, expected: ExpectedColumns) -> Rows:
    weight_column, target = ([name] if isinstance(name, str) else [] for name in (weights, y))
    # The engine cannot start a stream again, which it would have to if the guess for an expression's input widened.
    may_restart = isinstance(source, Selection) and bool(source._expressions) and source._guesses_types()
    source = with_vectors_as_columns(source, expected.names, [*weight_column, *target])
    names = _feature_columns(source, expected, [*weight_column, *target])
    require_columns([*names, *weight_column, *target], source.columns)
    if not names:
        raise InputError("No columns are left to read.")
    if target and y in (*names, *weight_column):
        raise InputError(f"Column {y!r} cannot be the target, as it is a feature or the weights.")
    numeric_target, target = (target, []) if expected.has_numeric_target else ([], target)
    is_read_twice = bool(may_restart or numeric_target or (expected.reads_weights and weight_column))
    coded = _coded(source, names, [*weight_column, *numeric_target], target, expected, is_read_twice)
    if coded is None and not weight_column and (array := source._array(names)) is not None:
        return dataclasses.replace(rows_of_array(array, names, weights), require_intact=source._require_intact)
    categories = {name: coded.categories[name] for name in names if name in coded.categories} if coded else {}
    is_settled = expected.takes_ids or expected.names is not None or _has_chosen_columns(source)
    check = RowNumberCheck([] if is_settled else [name for name in names if name not in categories])
    stream = open_stream(coded or source, names, weights, check)
    labels = labels_of_column(coded, y) if coded and target else None
    targets = None
    if coded and numeric_target:
        targets = checked_targets(numbers_of_column(coded, y), expected.has_count_target, y)

    def recode(more: Categories, left_out: Collection[str]) -> _core.Source:
        kept = coded or find_categories(source, [*names, *weight_column], (), TypeHints(), always=True)
        assert kept is not None
        return open_stream(kept.among(more), [name for name in names if name not in left_out], weights, check)

    rows = Rows(len(names), names, lambda _device: stream, None, categories, labels, targets=targets, recode=recode)
    if coded and coded.value_counts:
        rows = dataclasses.replace(rows, value_counts=coded.value_counts)
    if not (coded and weight_column):
        return rows
    return dataclasses.replace(rows, weights=lambda: numbers_of_column(coded, weights))


def _warn_if_matched_by_position(rows: Rows, expected: ExpectedColumns) -> None:
    if expected.names is None or rows.columns != len(expected.names):
        return
    if rows.names != (names := list(expected.names)) and expected.has_own_names:
        text = "The data has no feature names, but the model was fitted with them."
        if derived := [name for name in names if name in expected.expressions.derive]:
            raise InputError(
                f"{text} It derives {listing(derived)}, and cannot tell whether that has been done to these columns. "
                "Give a table with named columns, or name those of a text file with --names, or names= in of.scan."
            )
        current_settings().tell(f"{text} Its columns are taken by position, as {listing(names)}.", False)


def read_own_rows(data: Any, sample_weight: Any, expected: ExpectedColumns, y: Any = None) -> Rows:
    """Reads the rows of this process. With a table, `sample_weight` and `y` may name columns."""
    weights = sample_weight if sample_weight is None or isinstance(sample_weight, str) else as_weights(sample_weight)
    source = source_of(data)
    if source is not None:
        rows = _rows_of_table(source, weights, y, expected)
    elif isinstance(weights, str) or isinstance(y, str):
        name = f"sample_weight={weights!r}" if isinstance(weights, str) else f"y={y!r}"
        raise InputError(f"{name} names a column, but the data is an array without names.")
    elif expected.takes_sparse and is_sparse(data):
        rows = _rows_of_sparse(data, weights, expected.has_counts)
    elif (columns := as_unnamed_table(data, expected)) is not None:
        named = read_own_rows(columns, weights, dataclasses.replace(expected, names=None))
        rows = dataclasses.replace(named, names=None)
    else:
        rows = rows_of_array(as_matrix(data), None, weights)
    _warn_if_matched_by_position(rows, expected)
    if expected.id_columns:
        rows = dataclasses.replace(rows, id_columns=expected.id_columns)
    if isinstance(weights, np.ndarray):
        rows = dataclasses.replace(rows, weights=lambda: weights)
    if y is None or isinstance(y, str):
        return rows
    if expected.has_indicator_target:
        return dataclasses.replace(rows, targets=indicators_of(y))
    if expected.has_numeric_target:
        kept = gpu_targets_of(y) if expected.takes_gpu_targets and is_on_gpu(rows.array) else None
        return dataclasses.replace(rows, targets=targets_of(y, expected.has_count_target) if kept is None else kept)
    return dataclasses.replace(rows, labels=labels_of_array(y))
