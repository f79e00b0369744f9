"""This module records how far each text file has been read, and finds which of them another file is a copy of."""

import collections
import dataclasses
import heapq
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orefold._record.contents import ROW_CHECKPOINTS, ROW_END, Checkpoint, PrefixHash, ReadAt
from orefold._record.rotations import may_be_same_log
from orefold._record.version1 import has_fingerprint


@dataclasses.dataclass(frozen=True)
class ReadFile:
    """This entry describes a text file whose rows are in the cube up to `end`."""

    id: str
    path: str  # A rotated file has the log's path.
    modified: int  # The file had last been written at this time, in nanoseconds.
    body: int  # The first row starts at this offset.
    checkpoints: list[Checkpoint]
    end: Checkpoint
    lines: int | None = None  # This many line breaks come before the end, if they were counted.
    open_row: int | None = None  # A last row that lacks its line break starts at this offset, and may yet be replaced.
    open_text: str | None = None  # That row's bytes are kept as Latin-1, since the next file may have its rest.
    first_rows: int | None = None  # These two digests tell a corrected copy from a new file.
    last_rows: int | None = None
    is_closed: bool = False  # It is true once a follower has seen the writer move on, or has reported the file missing.
    fingerprint: str | None = None  # A cube of version 1 has this in place of digests.

    def to_json(self) -> str:
        return json.dumps(
            {name: value for name, value in vars(self).items() if value is not None}, separators=(",", ":")
        )

    @classmethod
    def from_json(cls, text: str) -> "ReadFile":
        fields = json.loads(text)
        checkpoints = [Checkpoint(*pair) for pair in fields["checkpoints"]]
        return cls(**fields | {"checkpoints": checkpoints, "end": Checkpoint(*fields["end"])})

    def continued_by(self, later: "ReadFile") -> "ReadFile":
        """Returns the entry of the same file, read further. It keeps the log's name if it has been rotated."""
        is_rotated = may_be_same_log(later.path, self.path)
        return dataclasses.replace(later, id=self.id, path=self.path if is_rotated else later.path)

    def without_open_row(self) -> "ReadFile":
        return dataclasses.replace(self, open_row=None, open_text=None)

    def may_go_on_as(self, path: str) -> bool:
        """Returns whether the path is likely to be this file.

        Only then is a lone row that ends in 12 the start of one with 123.
        """
        own = Path(self.path)
        return may_be_same_log(path, self.path) or (own.is_file() and own.stat().st_size != self.end.offset)

    def checkpoint(self, number: int) -> Checkpoint:
        """Returns the checkpoint of that number. The end comes after the others."""
        return self.checkpoints[number] if number < len(self.checkpoints) else self.end


class Overlap(NamedTuple):
    """An overlap says that a file starts like a known one, as far as some of that one's checkpoints."""

    known: ReadFile
    checkpoints: int

    @property
    def size(self) -> int:
        return self.known.checkpoint(self.checkpoints - 1).offset

    @property
    def is_long(self) -> bool:
        """Returns whether so many rows are alike that chance or a banner is unlikely."""
        return self.checkpoints >= ROW_CHECKPOINTS


class Match(NamedTuple):
    """A match says how a file relates to those that were read. A new file has none of the three relations."""

    prefix: PrefixHash  # It is empty, or ends where `continued` does.
    continued: ReadFile | None = None  # The file starts with all that was read of this one.
    contained: Overlap | None = None  # The file is a shorter copy of this one.
    diverged: Overlap | None = None  # The file starts as this one, and then differs.
    unchecked: int = 0  # This many bytes at the end of a shorter copy follow the last checkpoint.

    @property
    def known(self) -> ReadFile | None:
        return self.contained.known if self.contained else self.continued


class ReadFiles:
    """This indexes the known files by their first checkpoints, so that matching a new file reads only its first row."""

    def __init__(self) -> None:
        self.by_id: dict[str, ReadFile] = {}
        self._by_start: dict[int, dict[int, set[str]]] = collections.defaultdict(dict)
        self._fingerprinted: dict[str, ReadFile] = {}
        self._latest: dict[str | int | None, str] = {}  # The key is a path, or the digest of first or last rows.

    @property
    def has_fingerprints(self) -> bool:
        return bool(self._fingerprinted)

    def put(self, file: ReadFile) -> None:
        self.remove(file.id)
        self.by_id[file.id] = file
        for key in (file.path, file.first_rows, file.last_rows):
            if key is not None and ((other := self.latest(key)) is None or other.modified <= file.modified):
                self._latest[key] = file.id
        if file.fingerprint:
            self._fingerprinted[file.id] = file
        else:
            offset, digest = file.checkpoint(0)
            self._by_start[offset].setdefault(digest, set()).add(file.id)

    def latest(self, key: str | int | None) -> ReadFile | None:
        """Returns the newest file that has this path, or this digest of its first or last rows."""
        file = self.by_id.get(self._latest.get(key, ""))
        return file if file and key in (file.path, file.first_rows, file.last_rows) else None

    def remove(self, file_id: str) -> None:
        if (file := self.by_id.pop(file_id, None)) and not self._fingerprinted.pop(file_id, None):
            offset, digest = file.checkpoint(0)
            self._by_start[offset][digest].remove(file_id)

    def match(self, read: ReadAt, path: str) -> Match:
        """Reads the file for as long as it agrees with one that is known."""
        running, match = PrefixHash(), Match(PrefixHash())
        # Each entry has an offset, a file's id and the number of its checkpoint.
        due = [(offset, "", 0) for offset in sorted(self._by_start)]
        while due and running.read_to(due[0][0], read):
            offset, file_id, number = heapq.heappop(due)
            if not file_id:
                for candidate in self._by_start[offset].get(running.end.digest, ()):
                    heapq.heappush(due, (offset, candidate, 0))
                continue
            known = self.by_id[file_id]
            if known.checkpoint(number) != running.end:
                match = match._replace(diverged=Overlap(known, number))
            elif offset < known.end.offset:
                heapq.heappush(due, (known.checkpoint(number + 1).offset, file_id, number + 1))
            elif number or known.checkpoints or known.may_go_on_as(path) or read(offset, 1) in b"\r\n":
                match = Match(running.continuing(known.body, known.checkpoints), known)
        for overlap in (Overlap(self.by_id[file_id], number) for _, file_id, number in sorted(due) if file_id):
            if match.prefix.size >= overlap.size:
                continue  # More of the file is known to be another's.
            unchecked = running.size - overlap.size
            if overlap.is_long or not ROW_END.search(read(overlap.size, unchecked)):
                unchecked = unchecked if overlap.is_long else len(read(overlap.size, unchecked).strip())
                return Match(PrefixHash(), contained=overlap, unchecked=unchecked)
            match = match._replace(diverged=match.diverged or overlap)
        return match if match.continued else next(self._matches_by_fingerprint(read), match)

    def _matches_by_fingerprint(self, read: ReadAt) -> Iterator[Match]:
        """Yields the matches with files of version 1, the longest first.

        Whoever reads on in one records its digests.
        """
        top = read(0, 1 << 16) if self._fingerprinted else b""
        fitting = [
            known
            for known in sorted(self._fingerprinted.values(), key=lambda known: known.end.offset)
            if has_fingerprint(top, read, known.end.offset, str(known.fingerprint))
        ]
        for known in reversed(fitting):
            first_line = ROW_END.search(top)
            prefix = PrefixHash().continuing(first_line.end() if first_line else 0)
            if prefix.read_to(known.end.offset, read):
                yield Match(prefix, known)
