"""This module detects whether a file has changed while it was being read."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import xxhash

from orefold._errors import InputError

_SAMPLES = 16
_SAMPLE_BYTES = 4096
_REMOTE_STEP_BYTES = 1 << 21


def sampled_digest(file: pa.NativeFile, size: int, samples: int = _SAMPLES, sample_bytes: int = _SAMPLE_BYTES) -> str:
    """Hashes the first `size` bytes if they are few, and otherwise samples that are spread from end to end.

    It closes the file.
    """
    last = max(size - sample_bytes, 0)
    is_short = size <= samples * sample_bytes
    step = _REMOTE_STEP_BYTES if is_short and not isinstance(file, pa.OSFile) else sample_bytes
    starts = range(0, size, step) if is_short else [last * at // (samples - 1) for at in range(samples)]
    digest = xxhash.xxh3_128(seed=size)
    with file:
        for start in starts:
            digest.update(file.read_at(min(step, size - start), start))
    return digest.hexdigest()


def changed_while_read(path: str) -> InputError:
    return InputError(
        f"{path} changed while it was being read: it was cut or rewritten. Try again once it is complete."
    )


class FileVersion(NamedTuple):
    """A version describes a file as it was when it was opened."""

    path: str
    inode: int
    size: int
    modified: int  # The time is in nanoseconds.
    digest: str | None  # Only a file that may grow has one.

    @classmethod
    def of(cls, path: str, may_grow: bool = False) -> "FileVersion":
        status = Path(path).stat()
        digest = sampled_digest(pa.OSFile(path), status.st_size) if may_grow else None
        return cls(path, status.st_ino, status.st_size, status.st_mtime_ns, digest)

    def open(self) -> pa.NativeFile:
        return pa.OSFile(self.path)

    def is_current(self) -> bool:
        return self.is_in_place() and self[:4] == FileVersion.of(self.path)[:4]

    def is_in_place(self) -> bool:
        """Returns whether the path still names this file."""
        try:
            return Path(self.path).stat().st_ino == self.inode
        except FileNotFoundError:
            return False

    def require_intact_if_in_place(self) -> None:
        """Checks a file that is already open, which does not suffer when another takes its name."""
        if self.is_in_place():
            self.require_intact()

    def require_intact(self) -> None:
        """Checks that the file under its name has the bytes that it had. More may follow them, if it may grow."""
        if self.is_current():
            return
        has_grown = self.digest is not None and Path(self.path).is_file() and Path(self.path).stat().st_size > self.size
        if not (has_grown and sampled_digest(self.open(), self.size) == self.digest):
            raise changed_while_read(self.path)
