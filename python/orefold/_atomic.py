import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from orefold import _core


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole. On failure nothing is left behind.

    It has the permissions of the file that it replaces, from before its first byte is written.
    """
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device cannot be renamed over.
        with Path(path).open("wb") as stream:
            yield stream
        return

    target = Path(path).resolve()
    temporary = target.with_name(f".orefold-{secrets.token_hex(8)}.tmp")
    permissions = _core.Permissions.of(target)
    mode = permissions.creation_mode() if permissions else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if permissions:
                permissions.apply_to(stream.fileno())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)
