"""This module defines and checks the options for text files."""

import codecs
import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from orefold._errors import InputError
from orefold._sources.names import as_list
from orefold._text.types import type_named

TEXT_FORMATS = ("csv", "jsonl", "json", "access", "w3c")
FORMATS = (*TEXT_FORMATS, "parquet", "arrow", "npy", "excel")


@dataclasses.dataclass(frozen=True)
class TextOptions:
    """A user may give these options for text files. `None` leaves an option to be guessed."""

    delimiter: str | None = None
    header: bool | None = None
    names: Sequence[str] | None = None
    skip: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    date_format: str | None = None
    types: Mapping[str, pa.DataType] = dataclasses.field(default_factory=dict)
    format: str | None = None
    sheet: str | int | None = None
    on_bad_lines: str | None = None

    @classmethod
    def of(cls, names: Any, missing: Any, types: Any, **others: Any) -> "TextOptions":
        """Makes the options from the arguments of `scan`."""
        if not isinstance(types, Mapping | None):
            raise InputError(f"types must be a dict of columns and their types, not {types!r}.")
        markers = [missing] if isinstance(missing, str | int | float) else missing or []
        return cls(
            names=as_list(names),
            missing=tuple(str(marker).strip() for marker in markers),
            types={name: type_named(kind) for name, kind in (types or {}).items()},
            **others,
        )

    def __post_init__(self) -> None:
        if self.delimiter is not None and not _is_delimiter(self.delimiter):
            raise InputError(
                f"delimiter must be one ASCII character, and no quote or line end, not {self.delimiter!r}."
            )
        if self.header not in (None, True, False):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        if self.skip is not None and not (isinstance(self.skip, int) and self.skip >= 0):
            raise InputError(f"skip must be a number of lines, not {self.skip!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, ",", ".", " ", "'", "_"):
            raise InputError(f"thousands must be a comma, point, space, apostrophe or _, not {self.thousands!r}.")
        if self.thousands == (self.decimal or "."):
            raise InputError(f"{self.thousands!r} cannot mark both thousands and decimals. Give decimal too.")
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if self.format not in (None, *FORMATS):
            raise InputError(f"format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | int | None):
            raise InputError(f"sheet must be a name, or a position from 0, not {self.sheet!r}.")
        if self.on_bad_lines not in (None, "error", "skip"):
            raise InputError(f"on_bad_lines must be 'error' or 'skip', not {self.on_bad_lines!r}.")

    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value not in (None, (), {})]

    @property
    def skips_bad_lines(self) -> bool:
        return self.on_bad_lines == "skip"

    @property
    def is_utf8(self) -> bool:
        return self.encoding is None or codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def extends_ascii(self) -> bool:
        """Returns whether lines and fields can be found without decoding."""
        return self.is_utf8 or '\n,"'.encode(str(self.encoding)) == b'\n,"'

    def as_utf8(self, text: bytes) -> bytes:
        """Transcodes the text. Invalid bytes stay, and so spoil only their own line."""
        if self.is_utf8:
            return text
        return text.decode(str(self.encoding), "surrogateescape").encode(errors="surrogateescape")


def _is_delimiter(text: Any) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in '"\r\n\0'


def _check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"There is no encoding {name!r}. Common ones are cp1252, latin-1 and utf-16.") from None


def _check_date_format(form: str) -> None:
    day = datetime.datetime(2025, 3, 4, tzinfo=datetime.UTC)
    try:
        parsed = datetime.datetime.strptime(day.strftime(form), form)
    except Exception:  # A repeated directive fails deep within strptime.
        parsed = None
    if parsed is None or (parsed.year, parsed.month) != (day.year, day.month):
        raise InputError(f"date_format must be a pattern of strptime, such as '%d/%m/%Y %H:%M', not {form!r}.")


def option(name: str) -> str:
    """Names an option for a message, in its forms for the command line and for Python."""
    return f"--{name.replace('_', '-')}, or {name}= in of.scan"
