"""This module reads NumPy files, which are mapped if their rows can be used in place."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold import _core
from orefold._config import current_settings
from orefold._data.arrays import is_readable_in_place
from orefold._errors import InputError
from orefold._sources.base import FileSplit, Source, Stream, TypeHints, batch_rows
from orefold._sources.names import numbered_names


class NumpyFile(Source):
    """This source reads one split of a .npy file."""

    def __init__(self, path: str, split: FileSplit) -> None:
        self._path = path
        self._split = split
        self._columns = numbered_names(self._map().shape[1])

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _has_own_names(self) -> bool:
        return False

    def _map(self) -> np.memmap[Any, Any]:
        values = np.lib.format.open_memmap(self._path, mode="r")
        if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
            raise InputError(f"{self._path} must hold a matrix of numbers, not {values.dtype} of shape {values.shape}.")
        if values.size:  # The guard lasts as long as the array and its views do.
            values._guard = _core.MappingGuard(values.ctypes.data, values.nbytes)  # type: ignore[attr-defined]
        return cast("np.memmap[Any, Any]", values[:, np.newaxis] if values.ndim == 1 else values)

    def _span(self, rows: int) -> tuple[int, int]:
        return int(self._split.start * rows), int(self._split.end * rows)

    def _array(self, names: Sequence[str]) -> NDArray[Any] | None:
        whole = self._map()
        values = whole[slice(*self._span(len(whole)))]
        can_be_mapped = values.flags.c_contiguous or values.nbytes <= current_settings().host_memory() // 2
        is_whole = list(names) == self._columns and values.size > 0
        return values if is_whole and can_be_mapped and is_readable_in_place(values) else None

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        values = self._map()
        (rows, width), stored, start, by_rows = values.shape, values.dtype, values.offset, values.flags.c_contiguous
        native = stored.newbyteorder("=")
        is_kept = native == np.float32 or (native.kind != "f" and not hints.numbers_only)
        dtype = native if is_kept else np.dtype(np.float64)
        types = [pa.from_numpy_dtype(dtype)] * width
        step = batch_rows(types if by_rows else types[: len(names)])
        chosen = [int(name.removeprefix("c")) - 1 for name in names]
        own_first, own_end = self._span(rows)

        def read(file: BinaryIO, first_item: int, items: int) -> NDArray[Any]:
            file.seek(start + first_item * stored.itemsize)
            return np.frombuffer(file.read(items * stored.itemsize), stored, items)

        def batches() -> Iterator[pa.RecordBatch]:
            with Path(self._path).open("rb") as file:
                for first in range(own_first, own_end, step):
                    count = min(step, own_end - first)
                    if by_rows:
                        part = read(file, first * width, count * width).reshape(count, width)
                        columns = [part[:, position] for position in chosen]
                    else:
                        columns = [read(file, position * rows + first, count) for position in chosen]
                    yield pa.record_batch([column.astype(dtype) for column in columns], names=list(names))

        return Stream(batches, types[: len(names)], own_end - own_first)
