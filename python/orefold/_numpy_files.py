"""NumPy files, which are mapped."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold._arrays import is_readable_in_place
from orefold._errors import InputError
from orefold._sources import Source, Stream, batch_rows
from orefold._text_files import numbered_names


class NumpyFile(Source):
    def __init__(self, path: str) -> None:
        self._path = path
        self._columns = numbered_names(self._map().shape[1])

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _has_own_names(self) -> bool:
        return False

    def _map(self) -> NDArray[Any]:
        values = np.lib.format.open_memmap(self._path, mode="r")
        if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
            raise InputError(f"{self._path} must hold a matrix of numbers, not {values.dtype} of shape {values.shape}.")
        return values[:, np.newaxis] if values.ndim == 1 else values

    def _array(self, names: Sequence[str]) -> NDArray[Any] | None:
        values = self._map()
        return values if list(names) == self._columns and is_readable_in_place(values) and values.size else None

    def _stream(self, names: Sequence[str]) -> Stream:
        positions = {name: position for position, name in enumerate(self._columns)}
        values = self._map()
        rows = len(values)
        dtype = np.float32 if values.dtype.newbyteorder("=") == np.float32 else np.float64
        step = batch_rows([pa.from_numpy_dtype(dtype)] * len(self._columns))

        def batches() -> Iterator[pa.RecordBatch]:
            for first in range(0, rows, step):
                part = np.asarray(self._map()[first : first + step])  # Mapped anew, so that earlier pages leave.
                yield pa.record_batch([part[:, positions[name]].astype(dtype) for name in names], names=list(names))

        return Stream(batches, [pa.from_numpy_dtype(dtype)] * len(names), rows)
