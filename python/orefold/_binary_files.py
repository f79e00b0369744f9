"""Parquet and NumPy files."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.parquet

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._sources import Piece, Source, pieces_of, with_weight
from orefold._text_files import numbered_names


class ParquetFile(Source):
    def __init__(self, path: str) -> None:
        self._path = path
        schema = pyarrow.parquet.read_schema(path)
        # pandas stores an unnamed row index as a column, which is no part of the data.
        self._columns = [name for name in schema.names if not name.startswith("__index_level_")]

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _pieces(self, names: Sequence[str], weight: str | None) -> Iterator[Piece]:
        with pyarrow.parquet.ParquetFile(self._path) as file:
            yield from pieces_of(file.iter_batches(columns=with_weight(names, weight)), names, weight)


class NumpyFile(Source):
    """Mapped into memory, and not copied unless columns are picked from it."""

    def __init__(self, path: str) -> None:
        values = np.lib.format.open_memmap(path, mode="r")
        if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
            raise InputError(f"{path} must hold a matrix of numbers, not {values.dtype} of shape {values.shape}.")
        self._values = values[:, np.newaxis] if values.ndim == 1 else values

    @property
    def columns(self) -> list[str]:
        return numbered_names(self._values.shape[1])

    def _has_own_names(self) -> bool:
        return False

    def _pieces(self, names: Sequence[str], weight: str | None) -> Iterator[Piece]:
        positions = {name: position for position, name in enumerate(self.columns)}
        values = self._values
        if list(names) != self.columns:
            current_settings().require_memory(len(values) * len(names) * values.itemsize, "the chosen columns")
            values = np.asarray(values).take([positions[name] for name in names], axis=1)
        yield Piece(values, None if weight is None else self._values[:, positions[weight]])
