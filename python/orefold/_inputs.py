"""Whatever a user passes as data, made into what the engine reads."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._arrays import as_matrix, as_weights, on_host
from orefold._config import current_settings
from orefold._errors import InputError
from orefold._progress import progress_bar
from orefold._scan import scan
from orefold._sources import Source, source_of_table
from orefold._text_files import numbered_names


@dataclasses.dataclass(frozen=True)
class Rows:
    values: Any  # A NumPy array, or any library's array on a GPU.
    names: list[str] | None = None
    weights: NDArray[np.float64] | None = None

    @contextmanager
    def job(self, device: str, *, verbose: bool = False) -> Iterator[_core.Job]:
        settings = current_settings()
        with progress_bar(settings.progress or verbose) as report:
            yield _core.Job(
                on_host(self.values) if device == "cpu" else self.values,
                self.weights,
                self.names or [],
                device,
                settings.threads,
                settings.memory_limit,
                report,
                settings.scatter_seed,
            )


def _source_of(data: Any) -> Source | None:
    is_path_list = isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], str | os.PathLike)
    return scan(data) if is_path_list or isinstance(data, str | os.PathLike) else source_of_table(data)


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
    source = _source_of(data)
    weight_column = sample_weight if isinstance(sample_weight, str) else None
    if source is None:
        if weight_column is not None:
            raise InputError(f"sample_weight={weight_column!r} names a column, but the data is an array without names.")
        names, values = None, as_matrix(data)
    else:
        names = _columns_to_read(source, known_names, weight_column)
        piece = source._read(names, weight_column)
        values = as_matrix(piece.values)
        if weight_column is not None:
            sample_weight = piece.weights
    return Rows(values, names, None if sample_weight is None else as_weights(sample_weight, values.shape[0]))
