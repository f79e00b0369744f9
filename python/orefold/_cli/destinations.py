"""These checks keep a result from destroying a file. They run before the work, on the rank that writes."""

import os
import stat
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from orefold._cluster.mpi import own_rank
from orefold._data.paths import local_paths
from orefold._errors import InputError

REPORT_SUFFIXES = (".html", ".htm")
TYPED_SUFFIXES = (".csv", ".parquet", ".xlsx")
_SUFFIXES = (*TYPED_SUFFIXES, ".npy")
_ARCHIVE_MAGIC = b"OREFOLD\0"
_SEGMENT_PATTERN = "[0-9a-f]" * 16 + ".segment"


def check_destination(path: Path | None, suffixes: Sequence[str] = _SUFFIXES) -> None:
    """Checks that a result may be written to the path. Without `suffixes`, any name will do."""
    if path is None or own_rank() > 0:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"The name {path} must end in one of {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written, as there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if _holds_cube(folder := Path(os.path.realpath(path)).parent):
        raise InputError(f"{path} cannot be written, as it is in the cube {folder}. Give a name outside that folder.")
    if _identity(path) == _file_on_standard_input():
        raise InputError(f"{path} cannot be written, as it is also the file on standard input. Give another name.")


def check_model_destination(path: Path | None) -> None:
    """Refuses to overwrite a file that is not a model. A model may have any name, so only the content shows a slip."""
    check_destination(path, suffixes=())
    if path and own_rank() == 0 and path.is_file() and path.stat().st_size > 0 and not _is_archive(path):
        raise InputError(f"{path} cannot be written, as it exists and is not a model. Delete it, or give another name.")


def require_apart(destinations: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuses a result that would replace an input or another result, under any name. An input may be a pattern."""
    paths = [path for path in destinations if path is not None]
    if not paths or own_rank() > 0:
        return
    taken = {_identity(name): "an input" for given in inputs for name in [given, *local_paths(str(given))]}
    for path in paths:
        if role := taken.get(identity := _identity(path)):
            raise InputError(f"{path} cannot be written, as it is also {role}. Give another name.")
        taken[identity] = "the name of another result"


def _identity(path: str | Path) -> Hashable:
    """Returns a key that is the same for every link to a file, and for every name of one that is yet to be made."""
    try:
        status = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _file_on_standard_input() -> Hashable:
    try:
        status = os.fstat(0)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ARCHIVE_MAGIC)) == _ARCHIVE_MAGIC


def _holds_cube(folder: Path) -> bool:
    """Returns whether the folder holds a cube, even one that has lost its manifest."""
    manifest = folder / "manifest"
    return any(folder.glob(_SEGMENT_PATTERN)) or (manifest.is_file() and _is_archive(manifest))
