"""A place in a file, which can be found again after the file has been renamed, or copied and emptied."""

import dataclasses
import hashlib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from orefold._text.content import count_lines, is_compressed

WITNESS_BYTES = 1024
_STEP_BYTES = 1 << 22


def fingerprint_of(first: bytes, before: bytes, offset: int) -> str:
    """From a file's first bytes, and from some that end at the offset."""
    witnesses = first[: min(offset, WITNESS_BYTES)] + before[-WITNESS_BYTES:]
    return hashlib.blake2b(witnesses, digest_size=16).hexdigest()


def fingerprint_at(file: io.FileIO, offset: int) -> str:
    start = max(offset - WITNESS_BYTES, 0)
    first, before = os.pread(file.fileno(), WITNESS_BYTES, 0), os.pread(file.fileno(), offset - start, start)
    return fingerprint_of(first, before, offset)


def inode_of(file: io.FileIO) -> int:
    return os.fstat(file.fileno()).st_ino


@dataclasses.dataclass(frozen=True)
class Place:
    inode: int = 0
    offset: int = 0
    lines: int = 0  # Before the offset.
    fingerprint: str = fingerprint_of(b"", b"", 0)
    written: int = 0  # When the file had last been written, in nanoseconds.
    is_end: bool = False  # Whether the file had been rotated away, and was read to its end.

    def fits(self, file: io.FileIO) -> bool:
        return fingerprint_at(file, self.offset) == self.fingerprint

    def counted_in(self, file: io.FileIO) -> "Place":
        """With its lines, which a plain build or append does not count."""
        starts = range(0, self.offset, _STEP_BYTES)
        steps = (os.pread(file.fileno(), min(_STEP_BYTES, self.offset - start), start) for start in starts)
        return dataclasses.replace(self, lines=sum(count_lines(text.removesuffix(b"\r")) for text in steps))


def _kin(path: Path) -> Iterator[Path]:
    """The uncompressed files beside it that rotation may have made of it, such as log.csv.1 and log-2026-01-31.csv."""
    for other in sorted(path.parent.iterdir()):
        is_akin = other.name.startswith(path.stem) and not other.name[len(path.stem) :][:1].isalnum()
        if is_akin and other != path and other.is_file() and not is_compressed(other.name):
            yield other


def newer_kin(place: Place, path: Path) -> list[str]:
    """The names of those that were written after the place was."""
    return [other.name for other in _kin(path) if other.stat().st_mtime_ns > place.written]


def _opened(paths: list[Path]) -> Iterator[io.FileIO]:
    """Each is closed when the next is asked for."""
    for path in paths:
        try:
            file = io.FileIO(path)
        except (FileNotFoundError, PermissionError):
            continue
        yield file
        file.close()


def find(place: Place, path: Path) -> io.FileIO | None:
    """The very file if it still exists, or else a copy."""
    kin = list(_kin(path))
    searches = [(kin, True), ([path], True), ([path, *kin], False)]
    if place.lines <= 1:  # A header alone fits every file of the series, so only their times can tell a copy.
        newer = [
            path.with_name(name)
            for name in newer_kin(place, path)
            if place.offset and re.search(r"\d", name[len(path.stem) :])
        ]
        searches = [(kin, True), (sorted(newer, key=os.path.getmtime), False), ([path], False)]
    for candidates, needs_inode in searches:
        for file in _opened(candidates):
            if (inode_of(file) == place.inode or not needs_inode) and place.fits(file):
                return file
    return None


def successor(file: io.FileIO, path: Path) -> io.FileIO | None:
    """The next of its series if it has been rotated away, once that has something in it."""
    own = os.fstat(file.fileno())
    try:
        live = path.stat()  # First, so that it is among the others too if it is rotated meanwhile.
        if os.path.samestat(own, live):
            return None
        name, status = min(_later_in_series(own, path), key=lambda pair: pair[1].st_mtime_ns, default=(path, live))
        following = io.FileIO(name)
    except FileNotFoundError:
        return None
    if inode_of(following) == status.st_ino and (status.st_size > 0 or name != path):
        return following
    following.close()
    return None


def _later_in_series(own: os.stat_result, path: Path) -> list[tuple[Path, os.stat_result]]:
    """Those whose names differ from its own only in their digits."""
    kin = [(other, other.stat()) for other in _kin(path)]

    def shape(other: Path) -> str:
        return re.sub(r"\d+", "0", other.name[len(path.stem) :])

    shapes = {shape(other) for other, status in kin if os.path.samestat(own, status)}
    return [
        (other, status)
        for other, status in kin
        if shape(other) in shapes and status.st_mtime_ns > own.st_mtime_ns and not os.path.samestat(own, status)
    ]
