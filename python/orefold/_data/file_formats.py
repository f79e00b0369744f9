"""This module tells which files are not text, by their names or their first bytes."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from orefold._text.compression import is_compressed
from orefold._text.options import TEXT_FORMATS

_SUFFIXES = {
    ".npy": "npy",
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
}
_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}


def binary_format(path: str, open_file: Callable[[], pa.NativeFile] | None, given: str | None = None) -> str | None:
    """Returns the file's format, or `None` for text. Without `open_file`, it goes by the name alone.

    A workbook is known by its content, since many a file named .xls is text.
    """
    if given:
        return None if given in TEXT_FORMATS else given
    if (named := _SUFFIXES.get(Path(path).suffix.lower())) or open_file is None:
        return named
    with open_file() as file:
        top = file.read(8)
    found = next((name for signature, name in _SIGNATURES.items() if top.startswith(signature)), None)
    return None if found == "excel" and is_compressed(path) else found
