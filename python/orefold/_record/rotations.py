"""This module recognises the names that rotation gives to the earlier files of a log."""

import os
import re
from pathlib import Path

from orefold._text.compression import is_compressed

_STAMP = r"[-._]\d[-._:T\dZ]*"
_DATE = r"[-._]\d{4}[-._]?\d\d[-._:T\dZ]*"


def recorded_name(path: str | Path) -> str:
    """Returns the absolute path for the record. A link keeps its own name, since rotation may point it elsewhere."""
    if "://" in os.fspath(path):
        return os.fspath(path)
    return os.fspath(Path(path).parent.resolve() / Path(path).name)


def is_named_after(name: str, log: Path) -> bool:
    """Returns whether the name starts with the log's name, less its extension, and goes on with punctuation."""
    return name.startswith(log.stem) and not name[len(log.stem) :][:1].isalnum()


def may_be_same_log(path: str, log: str) -> bool:
    pairs = ((Path(path), Path(log)), (Path(path).resolve(), Path(log).resolve()))
    return any(one.parent == other.parent and is_named_after(one.name, other) for one, other in pairs)


def _uncompressed(name: str) -> str:
    return Path(name).stem if is_compressed(name) else name


def pattern_of(name: str) -> str:
    """Returns the name without what differs within one series of files: the digits, and being compressed."""
    return re.sub(r"\d+", "0", _uncompressed(name))


def is_rotation(name: str, log: Path) -> bool:
    """Returns whether the name is like log.csv.1 or log-2026-01-31.csv. One like log-2.csv may be another log's."""
    forms = (re.escape(log.name) + _STAMP, re.escape(log.stem) + _DATE + re.escape(log.suffix))
    return any(re.fullmatch(form, _uncompressed(name)) for form in forms)


def log_of(path: str) -> str:
    """Returns the path that the file would have had before it was rotated."""
    name = re.sub(rf"(\.[^\W\d]+){_STAMP}$|{_DATE}(\.[^\W\d]+)$", r"\1\2", _uncompressed(Path(path).name))
    return os.fspath(Path(path).with_name(name))


def number_of(name: str, log: Path) -> int | None:
    """Returns the 2 of log.csv.2, where logrotate counts up from the newest."""
    found = re.fullmatch(re.escape(log.name) + r"\.(\d{1,3})", _uncompressed(name))
    return int(found[1]) if found else None
