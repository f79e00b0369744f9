"""This module finds the files that paths, patterns, folders and URLs name."""

import errno
import fnmatch
import glob
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from orefold._config import current_settings
from orefold._data.remote_files import HttpFile, StoredObject, is_http, objects_under, shown_url
from orefold._errors import InputError, InputTypeError
from orefold._sources.base import listing
from orefold._text.content import STANDARD_INPUT

PathLike = str | os.PathLike[str]

_URL = re.compile(r"(\(\d+\) )?[A-Za-z][A-Za-z\d+.-]+://")
_WILDCARD = re.compile(r"[*?[]")
# Spark, Hadoop and Dask write these beside their tables.
_MARKER = re.compile(r"_SUCCESS|_temporary|_(common_|spark_)?metadata|_(committed|started)_\d+|\..*\.crc|\.DS_Store")
_NO_TABLE = re.compile(
    r"(?i)(readme|licen[cs]e)\b.*|~\$.*|thumbs\.db|.*(~|\.(md|rst|pdf|docx?|pptx?|png|jpe?g|gif|svg|html?|xml|ya?ml|toml"
    r"|ini|py|r|sh|sql|ipynb|ofm|crc|md5|sha256|lock|tmp|bak))"
)
# Only the log of such a table tells which of its files are current.
_LOGGED_TABLES = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class InputFile(NamedTuple):
    """This is one file of a scan."""

    path: str  # For a remote file, this is its URL as messages show it.
    partition: Mapping[str, str | None]  # These are the `key=value` folders that it lies in.
    own_keys: Sequence[str] = ()  # These keys lie within the folder or the pattern that was given.
    remote: HttpFile | StoredObject | None = None

    @property
    def is_local(self) -> bool:
        """Returns whether this is a regular file on this machine, and so neither remote nor a pipe."""
        return self.remote is None and self.path != STANDARD_INPUT and Path(self.path).is_file()

    @property
    def is_pipe(self) -> bool:
        return self.remote is None and not self.is_local


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def _partition_of(path: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in PurePosixPath(path).parts[:-1])
    unquote = urllib.parse.unquote
    return {
        unquote(key): None if value in (_NULL_PARTITION, "") else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _input_file(path: str, below: str, remote: HttpFile | StoredObject | None = None) -> InputFile:
    """`below` is the end of the path, which a folder or a pattern has found."""
    partition = _partition_of(path if remote else os.path.abspath(path))  # noqa: PTH100 (links keep their names)
    return InputFile(path, {} if path == STANDARD_INPUT else partition, list(_partition_of(below)), remote)


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name and name not in (".", "..")


class _Finder:
    """The finder expands names into files, and remembers those that it leaves out."""

    def __init__(self) -> None:
        self.left_out: list[str] = []

    def files(self, name: str) -> list[InputFile]:
        if name.startswith("file://"):
            name = urllib.parse.unquote(urllib.parse.urlsplit(name).path)
        if name == STANDARD_INPUT or os.path.lexists(name):  # A real name wins, even if it looks like a pattern.
            return list(self._local(name, len(name))) if Path(name).exists() or name == STANDARD_INPUT else []
        if is_http(name):
            return [_input_file(shown_url(name), "", HttpFile(name))]
        return list(self._stored(name) if is_url(name) else self._matching(name))

    def _keeps(self, path: str, below: str, is_in_folder: bool) -> bool:
        parts = PurePosixPath(below).parts
        is_kept = not any(map(_is_hidden, parts)) and not (is_in_folder and _NO_TABLE.fullmatch(parts[-1]))
        if not is_kept and not any(map(_MARKER.fullmatch, parts)):
            self.left_out.append(path)
        return is_kept

    def _matching(self, pattern: str) -> Iterator[InputFile]:
        wildcard = _WILDCARD.search(pattern)
        fixed = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
        asks_for_hidden = any(map(_is_hidden, pattern[fixed:].split("/")))
        matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
        files = {
            file.path: file  # With **, a file matches both by itself and within its folder.
            for match in matches
            if asks_for_hidden or self._keeps(match, match[fixed:], False)
            for file in self._local(match, fixed)
        }
        if files:
            _refuse_logged_table(pattern[:fixed] or ".")
        return iter(files.values())

    def _local(self, path: str, fixed: int) -> Iterator[InputFile]:
        if path == STANDARD_INPUT or not Path(path).is_dir():
            return iter([_input_file(path, path[fixed:])])
        return self._within(path, fixed, set())

    def _within(self, folder: str, fixed: int, seen: set[str]) -> Iterator[InputFile]:
        if (real := os.path.realpath(folder)) in seen:
            return
        seen.add(real)
        _refuse_logged_table(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
        for entry in entries:
            if not self._keeps(entry.path, entry.name, not entry.is_dir()):
                continue
            if entry.is_dir():
                yield from self._within(entry.path, fixed, seen)
            elif entry.is_file():
                yield _input_file(entry.path, entry.path[fixed:])
            else:
                self.left_out.append(entry.path)

    def _stored(self, url: str) -> Iterator[InputFile]:
        address, mark, query = url.partition("?")
        fixed = address.rfind("/", 0, address.index("*")) + 1 if "*" in address else len(address)
        pattern, objects = address[fixed:], objects_under(address[:fixed] + mark + query)
        for sign, kind in _LOGGED_TABLES.items():
            if any(fnmatch.fnmatchcase(below, f"{sign}*") for below in objects):
                raise _logged_table(shown_url(url), kind)
        for below in sorted(objects, key=lambda below: below.split("/")):
            top = below if "**" in pattern else "/".join(below.split("/")[: pattern.count("/") + 1])
            path = shown_url(objects[below].url)
            is_matched = not pattern or fnmatch.fnmatchcase(top, pattern.replace("**/", "*"))
            if is_matched and (not below or self._keeps(path, below, top != below or not pattern)):
                yield _input_file(path, below, objects[below])


def _logged_table(folder: str, kind: str) -> InputError:
    return InputError(
        f"{folder} is {kind} table, whose folder also holds rows that were deleted or replaced. In Python, open it "
        "with its own library, and give Orefold the resulting pyarrow dataset or stream."
    )


def _refuse_logged_table(folder: str) -> None:
    for sign, kind in _LOGGED_TABLES.items():
        if any(Path(folder).glob(sign)):
            raise _logged_table(folder, kind)


def _with_distinct_urls(files: list[InputFile]) -> list[InputFile]:
    """Numbers the URLs that differ only in their queries, which messages leave out."""
    first: dict[str, Any] = {}
    for number, file in enumerate(files):
        if file.remote and first.setdefault(file.path, file.remote) != file.remote:
            files[number] = file._replace(path=f"({number + 1}) {file.path}")
    return files


def files_named(data: Any) -> list[InputFile]:
    """Returns the files of a path, a pattern, a folder or a URL, or of a list of those, in order."""
    given = list(data) if isinstance(data, Iterable) and not isinstance(data, str | bytes) else [data]
    if not all(isinstance(name, str | os.PathLike) for name in given):
        raise InputTypeError(f"The data must be paths, a table, a stream or a matrix, not {type(data)}.")
    names = list(map(os.fspath, given))
    # The shell may have expanded a pattern.
    names = [name for name in names if not any(map(_MARKER.fullmatch, Path(name).parts))] or names
    if not names:
        raise InputError("No file was given.")
    finder, files = _Finder(), []
    for name in names:
        shown = shown_url(name) if is_url(name) else name
        if not (found := finder.files(name)) and not (Path(name).is_dir() and len(names) > 1):
            raise InputError(
                f"{shown} has no table." if Path(name).is_dir() else f"{shown}: {os.strerror(errno.ENOENT)}."
            )
        files += found
    if not files:
        raise InputError(f"{listing(names)} have no table.")
    if left_out := list(dict.fromkeys(finder.left_out)):
        text = f"Left out as hidden or as no table: {listing(left_out)}. To read one, give its name."
        current_settings().tell(text, False)
    return _with_distinct_urls(files)


def local_paths(name: str) -> list[str]:
    """Returns the files on this machine that a name stands for."""
    return [] if is_url(name) and not name.startswith("file://") else [file.path for file in _Finder().files(name)]
