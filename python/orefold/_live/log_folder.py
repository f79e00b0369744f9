"""This module lists the files that lie beside a log and are named after it."""

import contextlib
import functools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from orefold._live.log_state import LogState
from orefold._live.tails import FileSignature
from orefold._record import rotations
from orefold._record.read_files import ReadFile, ReadFiles

SHARE_FOR_LISTING = 0.05  # A crowded folder is listed less often, so that listing takes this share of the time.


@functools.lru_cache(maxsize=1 << 16)
def _resolved(path: str) -> Path:
    return Path(path).resolve()


class LogFolder:
    """This keeps a recent listing of the files that may be rotations of one log."""

    def __init__(self, log: Path, state: LogState) -> None:
        self._log, self._state = log, state
        self.files: dict[FileSignature, Path] = {}  # This is the last listing, from the oldest file on.
        self.listed_at = 0.0
        self._due = 0.0
        self._target = log.resolve()

    def _names(self) -> set[Path]:
        """Returns the log's path and its target, since a link's target is rotated in its own folder."""
        return {Path(self._state.name), self._target}

    def _list(self) -> Iterator[tuple[FileSignature, Path]]:
        for log in self._names():
            with contextlib.suppress(FileNotFoundError), os.scandir(log.parent) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        if entry.name != log.name and rotations.is_named_after(entry.name, log) and entry.is_file():
                            yield FileSignature.of(entry.stat()), Path(entry.path)

    def list_if_due(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._target = self._log.resolve()
            self.files, self.listed_at = dict(sorted(self._list(), key=lambda pair: pair[0].modified)), now
            self._due = now + (time.monotonic() - now) / SHARE_FOR_LISTING

    def has_unlisted_rotations(self, live: FileSignature) -> bool:
        """Returns whether a rotated file is missing from the last listing. If so, the next listing is due at once."""
        others = (path for found, path in self._list() if found not in self.files and found.inode != live.inode)
        if has_any := any(map(self.is_rotation, others)):
            self._due = 0
        return has_any

    def is_rotation(self, path: Path) -> bool:
        is_usual = any(rotations.is_rotation(path.name, log) for log in self._names())
        return is_usual or rotations.pattern_of(path.name) in self._state.patterns

    def is_of_log(self, known: ReadFile) -> bool:
        """Returns whether the cube has read it under one of the log's names."""
        return known.path == self._state.name or _resolved(known.path) == self._target

    def read_files(self, files: ReadFiles) -> list[ReadFile]:
        return list(filter(self.is_of_log, files.by_id.values()))

    def gaps_after(self, paths: Iterable[Path]) -> list[str]:
        """Returns the names of the numbered rotations that are newer than one of these, and are not there."""
        paths, gaps = list(paths), list[str]()
        for log in self._names():
            present = {rotations.number_of(path.name, log) for path in self.files.values()}
            oldest = max((rotations.number_of(path.name, log) or 0 for path in paths), default=0)
            gaps += [f"{log.name}.{number}" for number in range(1, oldest) if number not in present]
        return gaps
