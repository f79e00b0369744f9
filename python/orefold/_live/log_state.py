"""This module stores what a cube remembers of a log that it follows, besides the record of its files."""

import dataclasses
import json
from collections.abc import Container
from typing import Any

from orefold._live.lines import Header
from orefold._live.tails import FileSignature
from orefold._record import rotations
from orefold._record.record import Record, WritableRecord, parsing


@dataclasses.dataclass
class LogState:
    """A follower saves this state in the cube with each batch, so that it can resume."""

    name: str
    header: Header | None = None  # This is the last file's header, for a later file that lacks one.
    bad_lines: int = 0
    bad_bytes: int | None = None  # This is the size of the file of bad lines.
    since: int | None = None  # An unknown rotated file that is older than this is not read. It is in nanoseconds.
    live: list[Any] | None = None  # It has the inode of the live file, and the id of its content.
    # The names of its rotated files have had these patterns.
    patterns: list[str] = dataclasses.field(default_factory=list)

    # These rotated files need no more reading. Each has the id of its content in the record, if it is there.
    done: dict[FileSignature, str | None] = dataclasses.field(default_factory=dict)

    @classmethod
    def load(cls, record: Record, name: str) -> "LogState":
        with parsing():
            fields = record.get(_key(name), {})
            header, done = fields.get("header"), fields.get("done", ())
            done = {FileSignature(*signature): file_id for *signature, file_id in done}
            return cls(name, **fields | {"header": header and Header(*header), "done": done})

    def save(self, record: WritableRecord) -> None:
        fields: dict[str, Any] = vars(self) | {"done": [[*signature, known] for signature, known in self.done.items()]}
        del fields["name"]
        record.set(_key(self.name), fields)

    def learn_pattern(self, name: str) -> None:
        self.patterns = sorted({*self.patterns, rotations.pattern_of(name)})

    def keep_only(self, present: Container[FileSignature]) -> None:
        self.done = {signature: known for signature, known in self.done.items() if signature in present}


def _key(name: str) -> str:
    return f"log:{json.dumps(name)}"
