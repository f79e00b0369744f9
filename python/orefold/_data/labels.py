"""This module converts a classifier's target to codes, and a regressor's to numbers."""

from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from orefold import _core
from orefold._config import current_settings, engine_settings
from orefold._data.arrays import detached, is_on_gpu, is_readable_in_place, on_host, require_unmasked
from orefold._data.categories import EncodedSource, array_of
from orefold._data.temporary import append, temporary_file
from orefold._errors import InputError, NoRows, as_input_errors
from orefold._sources.base import NUMBERS, listing


class Labels(NamedTuple):
    """Labels are the distinct classes, and each row's position among them."""

    classes: NDArray[Any]  # They are sorted.
    codes: Any  # They are int32, on the host or a GPU.
    global_counts: NDArray[np.int64] | None = None  # They are set if other processes have rows too.

    def counts(self) -> NDArray[np.int64]:
        """Returns the rows of each class, in all processes."""
        if self.global_counts is not None:
            return self.global_counts
        return np.bincount(on_host(self.codes), minlength=len(self.classes))

    def among(self, classes: NDArray[Any]) -> "Labels":
        """Recodes the labels by a list of classes, which must hold them all."""
        positions = {value: code for code, value in enumerate(classes.tolist())}
        if others := [value for value in self.classes.tolist() if value not in positions]:
            raise InputError(f"The labels {listing(others)} are not among the classes {listing(classes.tolist())}.")
        recoding = np.array([positions[value] for value in self.classes.tolist()], np.int32)
        is_same = np.array_equal(recoding, np.arange(len(recoding)))
        counts = None
        if self.global_counts is not None:
            counts = np.zeros(len(classes), np.int64)
            counts[recoding] = self.global_counts
        return Labels(classes, self.codes if is_same else recoding[on_host(self.codes)], counts)


def labels_of_array(y: Any) -> Labels:
    from sklearn.utils import assert_all_finite, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets

    require_unmasked(y, "y")
    with as_input_errors():
        values = detached(y) if is_on_gpu(y) and len(y.shape) == 1 else column_or_1d(on_host(y), warn=True)
    if is_on_gpu(values) or (values.dtype.kind in "iu" and is_readable_in_place(values)):
        with engine_settings("auto") as settings:
            if found := _core.label_codes(values, settings):
                return Labels(found[0] if is_on_gpu(values) else found[0].astype(values.dtype), found[1])
    values = on_host(values)
    if values.dtype.kind not in "biufUO":
        raise InputError(f"Unknown label type: y must be text, whole numbers or booleans, not {values.dtype}.")
    if values.dtype.kind == "O" or (values.dtype.kind == "U" and isinstance(y, list | tuple)):
        for row, value in enumerate(np.array(y, dtype=object).flat):  # Among text, NumPy spells NaN as a word.
            if not isinstance(value, str | Number | np.bool_) or value != value:
                raise InputError(f"y has no label at row {row} (counting from 0), but {value!r}. Leave that row out.")
    with as_input_errors():
        assert_all_finite(values, input_name="y")
        check_classification_targets(values)
        classes, codes = np.unique(values, return_inverse=True)
    return Labels(classes, codes.astype(np.int32))


def labels_of_column(coded: EncodedSource, name: str) -> Labels:
    """Reads a column as labels. Codes that would exceed a quarter of the memory limit stay in a temporary file."""
    values = coded.categories[name]
    if any(isinstance(value, float) and not value.is_integer() for value in values):
        raise InputError(
            f"Unknown label type: column {name!r} has fractions, so it is continuous and holds no classes."
        )
    stream = coded._stream([name], NUMBERS)
    if not stream.rows:
        raise NoRows
    with temporary_file() as file:
        for batch in stream.batches():
            if batch[0].null_count:
                row = file.tell() // 4 + pc.index(batch[0].is_null(), True).as_py()
                raise InputError(f"Column {name!r} has no label at row {row} (counting from 0). Leave that row out.")
            append(file, batch[0].to_numpy().view(np.uint8))
        codes = np.memmap(file, np.int32, "r")
    classes = array_of(values).to_numpy(zero_copy_only=False, writable=True)
    return Labels(classes, codes if codes.nbytes > current_settings().host_memory() // 4 else np.array(codes))


def targets_of(values: Any, are_counts: bool) -> NDArray[np.float64]:
    """Returns a checked copy of the targets, with one target or a row of them for each row."""
    if isinstance(values, list | tuple) and values and all(isinstance(name, str) for name in values):
        raise InputError(f"y must be numbers or the name of one column, not a list of text such as {values[0]!r}.")
    require_unmasked(values, "y")
    with as_input_errors():
        targets = np.array(on_host(values), np.float64, order="C", ndmin=1)
    if targets.ndim > 2 or targets.size == 0:
        raise InputError(f"y must have a target or a row of them for each row, but its shape is {targets.shape}.")
    if len(bad := np.argwhere(~(np.abs(targets) <= _core.MAX_VALUE))):
        raise InputError(
            f"y is {targets[tuple(bad[0])]} at row {bad[0, 0]} (counting from 0). Targets cannot be NaN or "
            f"infinity, or exceed {_core.MAX_VALUE}. Leave that row out."
        )
    if are_counts and len(negative := np.argwhere(targets < 0)):
        raise InputError(f"y is negative at row {negative[0, 0]} (counting from 0), which loss='poisson' forbids.")
    return targets
