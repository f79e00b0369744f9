"""A new file that is like one which a cube has read may be a corrected copy, whose rows would go in twice."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from orefold._config import current_settings
from orefold._data.paths import is_url
from orefold._errors import InputError
from orefold._record import rotations
from orefold._record.read_files import ReadFile

ON_PURPOSE = "To add all of it on purpose, append it under a new batch id (--batch-id, or batch_id=)."


def check_lookalike(path: str, like: ReadFile) -> None:
    """Refuses or warns of a file that has the same first or last rows as `like`, and other rows that differ."""
    if like.path == rotations.recorded_name(path):
        raise InputError(
            f"{path} has changed since the cube read it, and still has some of those rows, so the cube cannot tell "
            f"which rows are new. If it replaces the earlier file, drop the rows of that first. {ON_PURPOSE}"
        )
    current_settings().tell(
        f"{path} starts or ends with the same rows as {like.path}, which the cube has read. It differs elsewhere, so "
        "it is taken for a new file, and all of its rows are added.",
        False,
    )


def check_whole_text(path: str, digest: str, earlier: Collection[str]) -> None:
    """Refuses a workbook, a JSON array or a partition's text that has changed, unless another sheet of it was read."""
    if digest.partition("/")[2] in (one.partition("/")[2] for one in earlier):
        raise InputError(
            f"{path} has changed since the cube read it, and the cube cannot tell which of its rows are new. "
            f"If it replaces the earlier file, drop the rows of that first. {ON_PURPOSE}"
        )


def note_reused_name(path: str, read_at: int | None, given: Collection[str]) -> None:
    """Warns that the cube has read another file under this name, which had last been written at `read_at`."""
    with contextlib.nullcontext(()) if is_url(path) else os.scandir(Path(path).parent) as entries:
        rotated = [entry for entry in entries if rotations.is_rotation(entry.name, Path(path))]
    later = sorted(
        entry.name
        for entry in rotated
        if read_at and entry.stat().st_mtime_ns > read_at and rotations.recorded_name(entry.path) not in given
    )
    if later:
        text = f"{path} has been rotated, and {', '.join(later)} may have rows that the cube lacks. Append those too."
        current_settings().tell(text, False)
    elif not rotated:
        text = f"The cube has read another file under the name {path}. Its rows stay, and those of this one are added."
        current_settings().tell(text, False)
