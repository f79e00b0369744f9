"""This module reads the parameters of tree models that say something about each column."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._data.id_columns import with_ids
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._errors import InputError
from orefold._sources.base import require_columns

_MOST_PAIRED_COLUMNS = 256


def untrained_columns(categorical_features: Any, *, takes_sparse: bool = False) -> ExpectedColumns:
    is_listed = not (categorical_features is None or isinstance(categorical_features, str))
    forced = list(categorical_features) if is_listed else []
    return ExpectedColumns(learns_categories=True, forced=forced, takes_sparse=takes_sparse)


def categorical_mask(model: Any) -> NDArray[np.bool_] | None:
    """Returns `is_categorical_`. It has a place for each column that the fit was given, and one of ids counts."""
    model._require_fitted()
    ids = getattr(model, "id_columns_", {})
    if not (model.categories_ or ids):
        return None
    return np.array([name in model.categories_ or name in ids for name in with_ids(model._column_names(), ids)])


def monotonic_signs(given: Any, rows: Rows) -> NDArray[np.int8]:
    """Returns a sign for each of the rows' columns, or none if no column is constrained."""
    if given is None:
        return np.empty(0, np.int8)
    names = with_ids(rows.shown_names, rows.id_columns)  # Positions count the columns that are left out, too.
    if not isinstance(given, Mapping) and len(given) != len(names):
        raise InputError(f"monotonic_cst has {len(given)} entries, but there are {len(names)} features.")
    signs = np.zeros(len(names), np.int8)
    for column, sign in given.items() if isinstance(given, Mapping) else enumerate(given):
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise InputError(f"monotonic_cst must hold only -1, 0 and 1, not {sign!r}.")
        signs[_position_of(column, names, "monotonic_cst")] = float(sign)
    if signs[ids := list(rows.id_columns.values())].any():
        raise InputError("A text column of ids is left out, and cannot have a monotonic constraint.")
    return np.delete(signs, ids) if signs.any() else signs[:0]


def interaction_flags(given: Any, rows: Rows) -> NDArray[np.uint8]:
    """Returns a row for each set, which flags its columns."""
    if given is None:
        return np.empty((0, rows.columns), np.uint8)
    names = with_ids(rows.shown_names, rows.id_columns)
    if isinstance(given, str):
        size = min(2 if given == "pairwise" else 1, len(names))
        if size == 2 and len(names) > _MOST_PAIRED_COLUMNS:
            raise InputError(
                f"interaction_cst='pairwise' takes {_MOST_PAIRED_COLUMNS} features at most. List the sets."
            )
        given = list(itertools.combinations(range(len(names)), size))
    flags = np.zeros((len(given) + 1, len(names)), np.uint8)
    for own, columns in zip(flags, given, strict=False):
        if isinstance(columns, str | Integral):
            raise InputError(f"interaction_cst must be a list of sets of columns, but it has {columns!r}.")
        own[[_position_of(column, names, "interaction_cst") for column in columns]] = 1
    flags[-1] = ~flags.any(axis=0)
    return np.delete(flags, list(rows.id_columns.values()), axis=1)


def _position_of(column: Any, names: Sequence[str], parameter: str) -> int:
    if isinstance(column, str):
        require_columns([column], names, f"{parameter} names a column, but the data")
        return list(names).index(column)
    if not (isinstance(column, Integral) and 0 <= int(column) < len(names)):
        raise InputError(f"{parameter} must hold names, or positions below {len(names)}, not {column!r}.")
    return int(column)
