"""The names that rotation gives to the earlier files of a log."""

import os
import re
from pathlib import Path

from orefold._text.content import is_compressed


def recorded_name(path: str | Path) -> str:
    """A link keeps its own name, since rotation may point it elsewhere."""
    return os.fspath(Path(path).parent.resolve() / Path(path).name)


def is_named_after(name: str, log: Path) -> bool:
    """Whether it starts with the log's name, less its extension, and goes on with punctuation."""
    return name.startswith(log.stem) and not name[len(log.stem) :][:1].isalnum()


def may_be_same_log(path: str, log: str) -> bool:
    return Path(path).parent == Path(log).parent and is_named_after(Path(path).name, Path(log))


def _uncompressed(name: str) -> str:
    return Path(name).stem if is_compressed(name) else name


def pattern_of(name: str) -> str:
    """The files of one series differ only in their digits and in being compressed."""
    return re.sub(r"\d+", "0", _uncompressed(name))


def is_rotation(name: str, log: Path) -> bool:
    """Whether it is like log.csv.1 or log-2026-01-31.csv. A name like log-2.csv may be another log's."""
    stamp, date = r"[-._]\d[-._:T\dZ]*", r"[-._]\d{4}[-._]?\d\d[-._:T\dZ]*"
    forms = (re.escape(log.name) + stamp, re.escape(log.stem) + date + re.escape(log.suffix))
    return any(re.fullmatch(form, _uncompressed(name)) for form in forms)


def number_of(name: str, log: Path) -> int | None:
    """The 2 of log.csv.2, where logrotate counts up from the newest."""
    found = re.fullmatch(re.escape(log.name) + r"\.(\d{1,3})", _uncompressed(name))
    return int(found[1]) if found else None
