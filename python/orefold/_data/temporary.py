"""This module makes temporary files without a name, which therefore cannot be left behind."""

import io
import math
import os
import tempfile
import weakref
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold._config import current_settings
from orefold._errors import StorageError

RESULT_SHARE = 1 / 4  # A result that would take more of the memory limit goes to a file, as in the engine.


def _folder() -> str:
    """Returns the temporary folder by the engine's rule. Python's own rule would move on to other folders."""
    return os.environ.get("TMPDIR") or "/tmp"


@contextmanager
def _as_storage_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Could not {action} a temporary file in {_folder()}: {error.strerror}. "
            "Free some space there, or set TMPDIR to another folder."
        ) from None


def temporary_file() -> io.FileIO:
    with _as_storage_errors("make"):
        return tempfile.TemporaryFile(buffering=0, dir=_folder())


def append(file: io.FileIO, data: Any) -> int:
    """Write all of a buffer, and give the offset where it starts."""
    offset = file.tell()
    rest = memoryview(data)
    with _as_storage_errors("write"):
        while rest:
            rest = rest[file.write(rest) :]
    return offset


class FileCopies:
    """This keeps pipes, downloads and the text of sheets in temporary files, which last as long as it does."""

    def __init__(self) -> None:
        self._paths: dict[Hashable, str] = {}
        self.sheets: dict[Hashable, Any] = {}  # Each sheet that has been copied knows its name and its rows' lines.

    def __reduce__(self) -> tuple[Any, ...]:
        return FileCopies, ()

    def path_of(self, key: Hashable, chunks: Iterable[bytes]) -> str:
        """Returns the path of a copy. It reads the chunks only the first time."""
        if key not in self._paths:
            copy = temporary_file()
            weakref.finalize(self, copy.close)
            for chunk in chunks:
                append(copy, chunk)
            self._paths[key] = f"/proc/self/fd/{copy.fileno()}"
        return self._paths[key]


def empty_array(shape: tuple[int, ...], kind: np.dtype[Any], share: float = RESULT_SHARE) -> NDArray[Any]:
    """Allocates an array, in a mapped file if it would take over this share of the memory limit."""
    size = math.prod(shape) * kind.itemsize
    if size <= current_settings().host_memory() * share:
        return np.empty(shape, kind)
    if kind.hasobject:  # No file can hold Python's objects.
        current_settings().require_memory(size, "the result")
        return np.empty(shape, kind)
    with temporary_file() as file, _as_storage_errors("write"):
        os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, kind, "r+", shape=shape))


class BatchFile:
    """This keeps record batches on disk for as long as it lives."""

    def __init__(self) -> None:
        self._file = temporary_file()
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[pa.Schema | None, int, int]] = []
        self.rows = 0

    def append(self, batch: pa.RecordBatch) -> None:
        schema, data = batch.schema, batch.serialize()
        if any(map(pa.types.is_dictionary, schema.types)):  # Only a whole stream holds the dictionaries.
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema) as writer:
                writer.write_batch(batch)
            schema, data = None, sink.getvalue()
        self._places.append((schema, data.size, append(self._file, data)))
        self.rows += len(batch)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> pa.RecordBatch:
        schema, size, offset = self._places[number]
        data = pa.py_buffer(os.pread(self._file.fileno(), size, offset))
        return pa.ipc.open_stream(data).read_next_batch() if schema is None else pa.ipc.read_record_batch(data, schema)
