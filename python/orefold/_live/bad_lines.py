"""This module sets aside the lines that cannot be read, in a file."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from orefold import _core
from orefold._live.lines import BadLine


class BadLineFile:
    """This file gets bad lines before their batch is committed. Those that a crash left there are not written again."""

    def __init__(self, path: Path, committed_bytes: int | None, folder: Path) -> None:
        """Reads any uncommitted lines.

        A new file will be as private as the cube in `folder`, since it holds the same data.
        """
        self.path, self._folder = path, folder
        self._uncommitted: set[bytes] = set()
        self._torn = b""  # This is the start of a record that a crash cut off.
        if path.exists():
            with path.open("rb") as file:
                file.seek(self.size() if committed_bytes is None else committed_bytes)
                rest = file.read()
            self._uncommitted = set(rest.splitlines(keepends=True))
            self._torn = rest.rpartition(b"\n")[2]

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def add(self, source: str, lines: Sequence[BadLine]) -> None:
        records = [_record(source, line) for line in lines]
        if new := b"".join(record for record in records if record not in self._uncommitted):
            permissions = None if self.path.exists() else _core.Permissions.of(self._folder / "manifest")
            with self.path.open("ab") as file:
                if permissions:
                    permissions.apply_to(file.fileno())
                file.write(new.removeprefix(self._torn) if new.startswith(self._torn) else b"\n" + new)
                file.flush()
                os.fsync(file.fileno())
            self._torn = b""
        self._uncommitted.update(records)

    def settle(self, source: str, lines: Sequence[BadLine]) -> None:
        """Marks the lines as committed, once their batch has been."""
        self._uncommitted.difference_update(_record(source, line) for line in lines)


def _record(source: str, bad: BadLine) -> bytes:
    text = bad.text.decode(errors="surrogateescape")
    return json.dumps({"file": source, "line": bad.line, "reason": bad.reason, "text": text}).encode() + b"\n"
