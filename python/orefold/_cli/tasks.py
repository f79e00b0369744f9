"""This module decides from a target's values whether to classify or to regress."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import without_notes
from orefold._data.categories import is_categorical, plain
from orefold._data.file_scan import Scan
from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.base import TypeHints, read_through
from orefold._text.types import holds_numbers

_MOST_NUMBERED_CLASSES = 20
_SURVEYED_ROWS, _SURVEYED_VALUES = 1_000_000, 1000
_QUANTITY = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?")  # A leading zero marks a code.


class TargetKind(NamedTuple):
    """This says what a target's values are fit for."""

    task: str | None  # It is `None` if only the user can tell.
    values: str  # These words describe them.
    may_be_classes: bool = True
    is_guess: bool = False  # Whole numbers may be classes or quantities.


def chosen_task(source: Scan, target: str, has_regressor: bool) -> tuple[str, str]:
    """Returns "classify" or "regress", and a note that says why."""
    with without_notes():  # A fresh scan leaves the notes to the fit, and gives every rank the same rows.
        kind = read_through(source._whole(), [target], TypeHints(labels=[target]), _kind_of)
    finding = f"Column {target!r} holds {kind.values}"
    if not has_regressor:
        if not kind.may_be_classes:
            raise no_regressor(f"{finding}, which are not classes")
        advice = "" if kind.task == "classify" else " This model only classifies; all the others also regress."
        return "classify", f"{finding}. The task is to classify.{advice}"
    if kind.task is None:
        raise InputError(
            f"{finding}. If they are classes, give --task classify. If they are quantities, give --task regress, which "
            "names the first cell that is not a number."
        )
    other = "regress" if kind.task == "classify" else "classify"
    advice = f" Otherwise give --task {other}." if kind.is_guess else ""
    return kind.task, f"{finding}. The task is to {kind.task}.{advice}"


def no_regressor(reason: str) -> InputError:
    return InputError(f"{reason}, and this model only classifies. To predict a number, train any other, such as boost.")


def _kind_of(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> TargetKind:
    [kind] = schema.types
    if pa.types.is_decimal(kind):
        return TargetKind("regress", "decimal numbers", may_be_classes=False)
    if not (holds_numbers(kind) or is_categorical(kind) or pa.types.is_null(kind)):
        raise InputError(f"The target {schema.names[0]!r} is {kind}. Make it a class or a number, with --derive.")
    rows, values = _first_values(batches)
    if pa.types.is_boolean(kind) or pa.types.is_dictionary(kind) or not values:
        return TargetKind("classify", "categories" if values else "no values")
    if is_categorical(kind):
        if sum(1 for value in values if _QUANTITY.fullmatch(value)) > max(_MOST_NUMBERED_CLASSES, len(values) / 2):
            return TargetKind(None, "text, but most of its values look like numbers")
        return TargetKind("classify", "text")
    if not all(float(value).is_integer() for value in values):
        return TargetKind("regress", "numbers with fractions", may_be_classes=False)
    if len(values) > _MOST_NUMBERED_CLASSES:
        return TargetKind("regress", f"over {_MOST_NUMBERED_CLASSES} distinct whole numbers", is_guess=True)
    if len(values) > max(2, rows / 2):
        return TargetKind("regress", "whole numbers that seldom repeat", is_guess=True)
    return TargetKind("classify", counted(len(values), "distinct whole number"), is_guess=True)


def _first_values(batches: Iterator[pa.RecordBatch]) -> tuple[int, list[Any]]:
    """Returns how many rows it has looked at, and their first distinct values."""
    rows, values = 0, dict[Any, None]()
    for batch in batches:
        column = plain(batch[0][: _SURVEYED_ROWS - rows])
        rows += len(column)
        values |= dict.fromkeys(pc.unique(pc.drop_null(column))[:_SURVEYED_VALUES].to_pylist())
        if rows == _SURVEYED_ROWS or len(values) >= _SURVEYED_VALUES:
            break
    return rows, list(values)[:_SURVEYED_VALUES]
