"""Files without a name, which therefore cannot be left behind."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from orefold._errors import StorageError


def _folder() -> str:
    """The engine's rule. Python's own would move on to other folders."""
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
