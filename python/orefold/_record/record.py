"""This module reads and writes the metadata that a cube commits beside its rows. docs/formats.md gives the keys."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from orefold import _core
from orefold._errors import FormatError
from orefold._record import version1
from orefold._record.read_files import ReadFile, ReadFiles
from orefold._sources.expressions import Expressions
from orefold._text.read_spec import ReadSpec

_MAX_OPEN_ROWS = 16
_MAX_LOSSES = 20
_FILE, _BINARY_FILE = "file:", "binary:"


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise FormatError(f"The cube's record of its files cannot be read: {error!r}.") from None


def _migrated(holder: _core.Cube | _core.Transaction) -> dict[str, str] | None:
    """Returns the metadata in the current form, or `None` unless the cube has the bookmarks of version 1."""
    if holder.metadata_value("revision") is not None or not (bookmarks := holder.metadata()):
        return None
    with parsing():
        return version1.migrated(bookmarks, [field.name for field in holder.fields()])


class Record:
    """A record reads the metadata of a cube's latest commit, or of a transaction."""

    def __init__(self, holder: _core.Cube | _core.Transaction) -> None:
        self._holder = holder
        self._migrated = _migrated(holder)

    def _text(self, key: str) -> str | None:
        return self._migrated.get(key) if self._migrated else self._holder.metadata_value(key)

    def get(self, key: str, default: Any = None) -> Any:
        with parsing():
            return default if (text := self._text(key)) is None else json.loads(text)

    def read_spec(self) -> ReadSpec | None:
        with parsing():
            return ReadSpec.from_json(fields) if (fields := self.get("read_spec")) else None

    def expressions(self) -> Expressions:
        """Returns the filter and the derived columns that apply to all rows."""
        with parsing():
            return Expressions.from_json(fields) if (fields := self.get("expressions")) else Expressions()

    def require_zone_of(self, given: Expressions) -> None:
        """Checks that new rows come with no zone that the cube's calendar would ignore."""
        zones = [zone for field in self._holder.fields() if (zone := field.type.partition(" ")[2])]
        given.require_zone_of(Expressions(timezone=self.expressions().timezone or next(iter(zones), None)))

    def guessed_types(self) -> list[str]:
        """Returns the columns whose types were guessed, which widen when they must."""
        return list(self.get("guessed_types", ()))

    def losses(self) -> dict[str, Any]:
        """Returns the entries `bad_lines` and `losses` of `Cube.info`."""
        losses = [*self.get("losses", ()), *self.get("half_lines", {}).values()]
        return {"bad_lines": self.get("bad_lines", 0), "losses": losses[-_MAX_LOSSES:]}

    def half_line(self, file_id: str) -> str | None:
        return self.get("half_lines", {}).get(file_id) or None

    def binary_file(self, digest: str) -> str | None:
        """Returns the path under which a file with this digest was read, if one was."""
        return self.get(_BINARY_FILE + digest, {}).get("path") or None

    def digests_of(self, path: str) -> list[str]:
        """Returns the digests of the whole files that were read under this path."""
        keys = [key for key in self._holder.metadata() if key.startswith(_BINARY_FILE)]
        return [key.removeprefix(_BINARY_FILE) for key in keys if self.get(key)["path"] == path]

    def paths(self) -> list[str]:
        metadata = self._migrated or self._holder.metadata()
        with parsing():
            files = [json.loads(text) for key, text in metadata.items() if key.startswith((_FILE, _BINARY_FILE))]
            logs = [json.loads(key.removeprefix("log:")) for key in metadata if key.startswith("log:")]
            return sorted({*logs, *(file["path"] for file in files)})


class FileCache:
    """This caches a cube's parsed entries of text files, so that a follower need not parse them all for each batch."""

    def __init__(self) -> None:
        self.files = ReadFiles()
        self.texts: dict[str, str] = {}
        self.revision: str | None = None

    def update(self, transaction: _core.Transaction) -> None:
        if (revision := transaction.metadata_value("revision")) == self.revision:
            return
        self.revision = ""  # An update that fails is tried again.
        texts = {key.removeprefix(_FILE): text for key, text in transaction.metadata().items() if key.startswith(_FILE)}
        for file_id in self.texts.keys() - texts.keys():
            self.files.remove(file_id)
        with parsing():
            for _, text in texts.items() - self.texts.items():
                self.files.put(ReadFile.from_json(text))
        self.texts, self.revision = texts, revision


class WritableRecord(Record):
    """This record can be changed, and its changes are committed with the transaction's rows."""

    def __init__(self, transaction: _core.Transaction, cache: FileCache) -> None:
        self._transaction, self._cache = transaction, cache
        self._revision = secrets.token_hex(8)
        if migrated := _migrated(transaction):
            for key in transaction.metadata():
                transaction.set_metadata(key, None)
            for key, text in (migrated | {"revision": secrets.token_hex(8)}).items():
                transaction.set_metadata(key, text)
        super().__init__(transaction)

    @property
    def files(self) -> ReadFiles:
        self._cache.update(self._transaction)
        return self._cache.files

    def _set_text(self, key: str, text: str) -> None:
        if text == self._text(key):
            return
        if self._cache.revision == self._text("revision"):
            self._cache.revision = self._revision  # If this is never committed, the cache will be seen to differ.
        self._transaction.set_metadata(key, text)
        self._transaction.set_metadata("revision", self._revision)

    def set(self, key: str, value: Any) -> None:
        self._set_text(key, json.dumps(value))

    def set_read_spec(self, spec: ReadSpec) -> None:
        """Keeps the first spec. A later one adds only the formats of dates that it has settled."""
        first = self.read_spec()
        self.set("read_spec", (first.with_date_formats(spec.date_formats) if first else spec).as_json())

    def set_expressions(self, expressions: Expressions) -> None:
        if expressions:
            self.set("expressions", expressions.as_json())

    def put_binary_file(self, digest: str, path: str) -> None:
        self.set(_BINARY_FILE + digest, {"path": path})

    def put_file(self, file: ReadFile) -> None:
        files = self.files
        if file.id in files.by_id and file.end != files.by_id[file.id].end:
            self.set_half_line(file.id, None)
        self._set_text(_FILE + file.id, text := file.to_json())
        self._cache.texts[file.id] = text
        files.put(file)

    def limit_open_rows(self) -> None:
        """Confirms the open rows of all but the newest files, since each open row takes a segment."""
        with_open_rows = [file for file in self.files.by_id.values() if file.open_row is not None]
        for file in sorted(with_open_rows, key=lambda file: file.modified)[:-_MAX_OPEN_ROWS]:
            self._transaction.confirm(file.id)
            self.put_file(file.without_open_row())

    def retract_open_row(self, file_id: str) -> None:
        """Takes back a file's open row, after the next file had the rest of its line and the whole row was added."""
        self._transaction.retract(file_id)
        self.put_file(self.files.by_id[file_id].without_open_row())
        self.set_half_line(file_id, None)

    def set_half_line(self, file_id: str, note: str | None) -> None:
        """Sets or clears the note of a half-written line, which counts as a loss until more of the file is read."""
        notes = self.get("half_lines", {})
        if notes.pop(file_id, None) or note:
            self.set("half_lines", dict([*notes.items(), *([(file_id, note)] if note else [])][-_MAX_LOSSES:]))

    def add_loss(self, text: str) -> None:
        self.set("losses", [*self.get("losses", ()), f"{time.strftime('%Y-%m-%d %H:%M:%S')}: {text}"][-_MAX_LOSSES:])

    def count_bad_lines(self, count: int) -> None:
        if count:
            self.set("bad_lines", self.get("bad_lines", 0) + count)
