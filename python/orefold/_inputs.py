"""Whatever a user passes as data, made into what the engine reads."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._arrays import as_matrix, as_weights, is_mapped_file, is_on_gpu, on_host, wrong_weight_count
from orefold._config import current_settings, engine_settings
from orefold._errors import InputError
from orefold._scan import source_of
from orefold._sources import Source, require_columns
from orefold._streams import open_stream
from orefold._text_files import numbered_names


@dataclasses.dataclass(frozen=True)
class Rows:
    """Several jobs may use these in turn, and a stream is still read only once."""

    columns: int
    names: list[str] | None
    open: Callable[[str], _core.Source]  # For a device.
    array: Any = None  # The caller's, if the rows are one. Results on a GPU take its type.

    @contextmanager
    def job(self, device: str, *, verbose: bool = False) -> Iterator[_core.Job]:
        with engine_settings(device, _plan_printer() if verbose else None) as settings:
            yield _core.Job(self.open(device), settings, current_settings().scatter_seed)


def _plan_printer() -> Callable[[str], None]:
    """Most passes repeat a choice, so each is printed once."""
    seen = set()

    def show(plan: str) -> None:
        choice = plan.partition(",")[0]
        if choice not in seen:
            seen.add(choice)
            print(plan, file=sys.stderr)

    return show


def _rows_of_array(values: Any, names: list[str] | None, weights: NDArray[np.float64] | None) -> Rows:
    rows, columns = values.shape
    if weights is not None and weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights is not None and len(weights) != rows:
        raise wrong_weight_count(weights, rows)

    def open_array(device: str) -> _core.Source:
        placed = on_host(values) if device == "cpu" and is_on_gpu(values) else values
        return _core.array_source(placed, weights, names or [], is_mapped_file(placed), current_settings().memory_limit)

    return Rows(columns, names, open_array, values)


def _columns_to_read(source: Source, known: Sequence[str] | None, weight_column: str | None) -> list[str]:
    present = [name for name in source.columns if name != weight_column]
    if known is None:
        return present
    # Where one side has numbers in place of names and none of them match, the order is all there is to go by.
    unnamed = not source._has_own_names() or list(known) == numbered_names(len(known))
    if unnamed and len(present) == len(known) and set(present).isdisjoint(known):
        return present
    return list(known)


def read_rows(data: Any, sample_weight: Any = None, known_names: Sequence[str] | None = None) -> Rows:
    """Read data. A table's columns are matched to `known_names`, and its other columns are left alone."""
    if isinstance(data, Rows):
        return data
    source = source_of(data)
    weight_column = sample_weight if isinstance(sample_weight, str) else None
    weights = None if sample_weight is None or weight_column is not None else as_weights(sample_weight)
    if source is None:
        if weight_column is not None:
            raise InputError(f"sample_weight={weight_column!r} names a column, but the data is an array without names.")
        return _rows_of_array(as_matrix(data), None, weights)

    names = _columns_to_read(source, known_names, weight_column)
    require_columns(names if weight_column is None else [*names, weight_column], source.columns)
    if not names:
        raise InputError("No columns are left to read.")
    if weight_column is None and (array := source._array(names)) is not None:
        return _rows_of_array(array, names, weights)
    stream = open_stream(source, names, weights if weight_column is None else weight_column)
    return Rows(len(names), names, lambda _device: stream)
