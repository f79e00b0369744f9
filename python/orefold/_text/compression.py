"""This module decompresses a file, going by its name."""

import lzma
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from orefold._errors import InputError
from orefold._sources.base import listing

# Reading a damaged file raises these.
UNREADABLE = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException)

_CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4", ".xz": "xz", ".zip": "zip"}
_NO_TABLE = re.compile(r"(?i)(.*/)?(__MACOSX/.*|\.[^/]*|(readme|licen[cs]e)[^/]*|)")
_NO_TEXT = {*_CODECS, ".parquet", ".pq", ".arrow", ".feather", ".npy", ".xlsx", ".xls", ".ods", ".pdf"}


def is_compressed(path: str) -> bool:
    return Path(path).suffix.lower() in _CODECS


def decompressed(stored: pa.NativeFile, path: str, size: int | None = None) -> pa.NativeFile:
    """Decompresses the first `size` bytes of the stream, if the path's suffix says that it is compressed."""
    codec = _CODECS.get(Path(path).suffix.lower())
    if codec == "zip":  # Its directory is at its end, so it cannot grow.
        return pa.PythonFile(_only_table(stored, path), "r")
    stored = stored if size is None else stored.get_stream(0, size)
    if codec == "xz":
        return pa.PythonFile(lzma.LZMAFile(stored), "r")
    return pa.CompressedInputStream(stored, codec) if codec else stored


def _only_table(stored: pa.NativeFile, path: str) -> IO[bytes]:
    archive = zipfile.ZipFile(stored)
    names = [name for name in archive.namelist() if not _NO_TABLE.fullmatch(name)]
    if len(names) != 1 or PurePosixPath(names[0]).suffix.lower() in _NO_TEXT:
        raise InputError(f"{path} must hold one table as text, but has {listing(names) or 'none'}. Unpack it.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # It is encrypted, or packed by a rare method.
        raise InputError(f"{path} cannot be read: {error}. Unpack it.") from None
