"""This module converts a classifier's target to codes, and a regressor's to numbers."""

from collections.abc import Iterable, Iterator
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orefold import _core
from orefold._config import changed_settings, current_settings, engine_settings
from orefold._data.arrays import (
    as_columns,
    detached,
    is_mapped_file,
    is_on_gpu,
    is_readable_in_place,
    like_input,
    on_host,
    require_unmasked,
)
from orefold._data.categories import EncodedSource, array_of
from orefold._data.long_arrays import as_numpy, converted, joined, piece_rows, pieces_of
from orefold._errors import InputError, NoRows, as_input_errors
from orefold._sources.base import NUMBERS, listing
from orefold._sources.decimals import without_decimals


class Labels(NamedTuple):
    """Labels are the distinct classes, and each row's position among them."""

    classes: NDArray[Any]  # They are sorted.
    codes: Any  # They are int32, on the host or a GPU. A row without a prediction has -1.
    global_counts: NDArray[np.int64] | None = None  # They are set if other processes have rows too.

    def counts(self) -> NDArray[np.int64]:
        """Returns the rows of each class, in all processes."""
        return code_counts(self.codes, len(self.classes)) if self.global_counts is None else self.global_counts

    def among(self, classes: NDArray[Any]) -> "Labels":
        """Recodes the labels by a list of classes, which must hold them all."""
        positions = {value: code for code, value in enumerate(classes.tolist())}
        if others := [value for value in self.classes.tolist() if value not in positions]:
            raise InputError(f"The labels {listing(others)} are not among the classes {listing(classes.tolist())}.")
        recoding = [positions[value] for value in self.classes.tolist()]
        counts = None
        if self.global_counts is not None:
            counts = np.zeros(len(classes), np.int64)
            counts[recoding] = self.global_counts
        is_same = recoding == list(range(len(recoding)))
        return Labels(classes, self.codes if is_same else _recoded(on_host(self.codes), recoding), counts)


def _recoded(codes: NDArray[np.int32], recoding: Iterable[int]) -> NDArray[np.int32]:
    return converted(codes, np.array([*recoding, -1], np.int32).__getitem__, np.int32)


def code_counts(codes: Any, classes: int) -> NDArray[np.int64]:
    """Returns the rows of this process that have each code. A negative code is not counted."""
    column, settings = as_columns(codes), current_settings()
    source = _core.array_source(column, [], is_mapped_file(column), settings.host_memory())
    with changed_settings(ranks=settings.ranks and settings.ranks.alone()), engine_settings("auto") as alone:
        return np.array(_core.class_counts(_core.Job(source, alone, None), classes), np.int64)


def labels_of_array(y: Any, *, may_have_gaps: bool = False) -> Labels:
    """Codes the labels. If they `may_have_gaps`, as predictions do, then `None` and NaN get the code -1."""
    values = _as_vector(y)
    if is_on_gpu(values) and (labels := _close_integers(values)):
        return labels
    values = on_host(values)
    if values.dtype.kind not in "biufUO":
        raise InputError(f"Unknown label type: y must be text, whole numbers or booleans, not {values.dtype}.")
    if values.dtype.kind == "U" and isinstance(y, list | tuple) and set(map(type, y)) != {str}:
        objects = np.array(y, dtype=object).ravel()  # Among text, NumPy spells NaN as a word.
        if may_have_gaps:
            values = objects
        else:
            _require_labels(objects, 0)
    if len(values) <= piece_rows(values):
        return _coded(values, 0, may_have_gaps)

    def coded_pieces() -> Iterator[Labels]:
        return (_coded(piece, first, may_have_gaps) for first, piece in pieces_of(values))

    classes = values[:0]
    for labels in coded_pieces():
        with as_input_errors():
            classes = np.union1d(classes, labels.classes)
    return Labels(classes, joined((labels.among(classes).codes for labels in coded_pieces()), values.shape, np.int32))


def _as_vector(y: Any) -> Any:
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biufUO":
        return y
    from sklearn.utils import column_or_1d

    require_unmasked(y, "y")
    with as_input_errors():
        return detached(y) if is_on_gpu(y) and len(y.shape) == 1 else column_or_1d(on_host(y), warn=True)


def _require_labels(values: Iterable[Any], first_row: int) -> None:
    for row, value in enumerate(values, first_row):
        if not isinstance(value, str | Number | np.bool_) or value != value:
            raise InputError(f"y has no label at row {row} (counting from 0), but {value!r}. Leave that row out.")


def _coded(values: NDArray[Any], first_row: int, may_have_gaps: bool) -> Labels:
    is_integer = values.dtype.kind in "biu" and is_readable_in_place(values)
    if labels := (is_integer and _close_integers(values)) or _hashed(values, may_have_gaps):
        return labels
    from sklearn.utils import assert_all_finite
    from sklearn.utils.multiclass import check_classification_targets

    if values.dtype.kind == "O":
        _require_labels(values, first_row)
    with as_input_errors():
        assert_all_finite(values, input_name="y")
        check_classification_targets(values)
        classes, codes = np.unique(values, return_inverse=True)
    return Labels(classes, codes.astype(np.int32))


def _close_integers(values: Any) -> Labels | None:
    """Codes integers that lie close together, on their own device. It returns `None` for any other values."""
    with engine_settings("auto") as settings:
        if not (found := _core.label_codes(values, settings)):
            return None
    return Labels(found[0] if is_on_gpu(values) else found[0].astype(values.dtype), like_input(found[1], values))


def _hashed(values: NDArray[Any], may_have_gaps: bool) -> Labels | None:
    """Codes the values without sorting them. It returns `None` unless they are plainly labels."""
    try:
        if is_fixed_text := values.dtype.kind == "U":
            buffers = [None, pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))]
            column = pa.Array.from_buffers(pa.binary(values.itemsize), len(values), buffers)
        else:
            column = pa.array(values, from_pandas=True)
        encoded = column.dictionary_encode()
    except (pa.ArrowException, ValueError, OverflowError):
        return None
    if not isinstance(encoded, pa.DictionaryArray):  # Gigabytes of text come in chunks.
        return None
    if is_fixed_text:
        distinct = np.frombuffer(b"".join(encoded.dictionary.to_pylist()), values.dtype)
    else:
        distinct = encoded.dictionary.drop_null().to_numpy(zero_copy_only=False)
    is_text = is_fixed_text or column.type in (pa.string(), pa.null())
    is_whole = distinct.dtype.kind in "biu" or (
        distinct.dtype.kind == "f" and all(map(float.is_integer, distinct.tolist()))
    )
    if may_have_gaps:
        is_plain = is_text or is_whole
    else:  # scikit-learn refuses numbers as objects, and warns if most values are distinct.
        is_plain = is_text or (is_whole and values.dtype.kind != "O")
        is_plain = is_plain and not column.null_count and 2 * len(distinct) <= len(values)
    if not is_plain:
        return None
    classes, positions = np.unique(distinct, return_inverse=True)
    return Labels(classes, _recoded(encoded.indices.fill_null(-1).to_numpy(), positions))


def _leaving_out(column: str) -> str:
    quoted = '"' + column.replace('"', '""') + '"'
    return f"Leave that row out, with the condition {quoted} IS NOT NULL in --where, or in where= of of.scan."


def labels_of_column(coded: EncodedSource, name: str) -> Labels:
    values = coded.categories[name]
    if any(isinstance(value, float) and not value.is_integer() for value in values):
        raise InputError(
            f"Unknown label type: column {name!r} has fractions, so it is continuous and holds no classes."
        )

    def checked(pieces: Iterator[pa.Array]) -> Iterator[NDArray[np.int32]]:
        first = 0
        for codes in pieces:
            if codes.null_count:
                row = first + pc.index(codes.is_null(), True).as_py()
                raise InputError(f"Column {name!r} has no label at row {row} (counting from 0). {_leaving_out(name)}")
            yield codes.to_numpy()
            first += len(codes)

    rows, pieces = _column_of(coded, name)
    classes = array_of(values).to_numpy(zero_copy_only=False, writable=True)
    return Labels(classes, joined(checked(pieces), (rows,), np.int32))


def _column_of(coded: EncodedSource, name: str) -> tuple[int, Iterator[pa.Array]]:
    stream = coded._stream([name], NUMBERS)
    if not stream.rows:
        raise NoRows
    return stream.rows, (batch[0] for batch in stream.batches())


def numbers_of_column(coded: EncodedSource, name: str) -> NDArray[np.float64]:
    """Reads a column of targets or weights, with NaN for a gap."""
    rows, pieces = _column_of(coded, name)
    with as_input_errors():
        numbers = (without_decimals(one).cast(pa.float64()) for one in pieces)
        return joined((one.to_numpy(zero_copy_only=False) for one in numbers), (rows,), np.float64)


def targets_of(values: Any, are_counts: bool) -> NDArray[np.float64]:
    """Returns a checked copy of the targets, with one target or a row of them for each row."""
    if isinstance(values, list | tuple) and values and all(isinstance(name, str) for name in values):
        raise InputError(f"y must be numbers or the name of one column, not a list of text such as {values[0]!r}.")
    require_unmasked(values, "y")
    given = np.atleast_1d(as_numpy(values))
    if given.ndim > 2 or given.size == 0:
        raise InputError(f"y must have a target or a row of them for each row, but its shape is {given.shape}.")
    with as_input_errors():
        targets = converted(given, lambda piece: np.array(piece, np.float64, order="C"), np.float64)
    return checked_targets(targets, are_counts)


def gpu_targets_of(values: Any) -> Any:
    """Returns targets as float64 on the GPU that has them. For any others, or invalid ones, it returns `None`."""
    is_shaped = hasattr(values, "reshape") and values.ndim in (1, 2) and 0 not in values.shape
    if not (is_on_gpu(values) and is_shaped) or current_settings().ranks:
        return None
    try:
        with engine_settings("auto") as settings:
            source = _core.array_source(as_columns(detached(values)), [], False, current_settings().host_memory())
            targets = like_input(_core.widened(_core.Job(source, settings, None)), values).reshape(values.shape)
    except InputError:  # `targets_of` says what is wrong with them.
        return None
    return targets if targets.itemsize == 8 else None  # JAX may narrow them again.


def checked_targets(targets: NDArray[np.float64], are_counts: bool, column: str | None = None) -> NDArray[np.float64]:
    """Returns the targets if they are valid. An error names the `column` that they come from, if there is one."""
    name = "y" if column is None else f"Column {column!r}"
    for first, piece in pieces_of(targets):
        least = piece.min()
        if not -_core.MAX_VALUE <= least <= piece.max() <= _core.MAX_VALUE:
            bad = np.argwhere(~(np.abs(piece) <= _core.MAX_VALUE))[0]
            value = piece[tuple(bad)]
            problem = "has no target" if column is not None and np.isnan(value) else f"is {value}"
            advice = _leaving_out(column) if column is not None and np.isnan(value) else "Leave that row out."
            raise InputError(
                f"{name} {problem} at row {first + bad[0]} (counting from 0). Targets cannot be NaN or "
                f"infinity, or exceed {_core.MAX_VALUE}. {advice}"
            )
        if are_counts and least < 0:
            row = first + np.argwhere(piece < 0)[0, 0]
            raise InputError(f"{name} is negative at row {row} (counting from 0), which loss='poisson' forbids.")
    return targets
