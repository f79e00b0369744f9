"""This module finds where the rows of text begin and end, without parsing their fields."""

import dataclasses
import functools
import mmap
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orefold import _core

MAX_ROW_BYTES = 1 << 24

Text = bytes | memoryview
Offsets = NDArray[np.intp]

_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'
_REST_OF_QUOTE = rb'(?:[^"]++|"")*+"'


@dataclasses.dataclass(frozen=True)
class Dialect:
    """A dialect says how fields are delimited and quoted, which decides where rows end."""

    delimiter: str | None = None  # Without one, a quote means nothing, and each line is a row.
    has_padded_quotes: bool = False  # It is true if spaces may come before a quoted field.

    @property
    def before_field(self) -> str:
        return f"\r\n{self.delimiter}{' ' * self.has_padded_quotes}"

    @property
    def whole_line(self) -> str:
        """Returns the pattern of a line that leaves no quote open."""
        mark, padding = rf"\x{ord(self.delimiter or ''):02x}", " *" * self.has_padded_quotes
        rest = f'(?:[^"{mark}{padding[:1]}][^{mark}]*)?'
        field = f'{padding}(?:"(?:[^"]|"")*"{padding})?{rest}'
        return f"{field}(?:{mark}{field})*"

    @property
    def sound_row(self) -> str:
        """Returns the pattern of a row in which every quoted value fills its field."""
        mark = rf"\x{ord(self.delimiter or ''):02x}"
        field = f'(?:"(?:[^"]|"")*" *|(?:[^"{mark}\\r\\n][^{mark}\\r\\n]*)?)'
        return f"{field}(?:{mark}{field})*"

    def tidied(self, text: Text) -> Text:
        """Removes the spaces that pyarrow would misread. Lines keep their numbers."""
        if self.delimiter == " " and (text[:1] == b" " or text[-1:] == b" " or _has_spare_spaces(text)):
            return _replaced(text, r'(?m)("[^"]*")|^ +| +$| *(\r) *|( ) +', r"\1\2\3")
        if self.has_padded_quotes:
            return _replaced(text, rf'(?m)(^|\x{ord(self.delimiter or ""):02x}) *("(?:[^"]|"")*")', r"\1\2")
        return text


LINES = Dialect()


def _has_spare_spaces(text: Text) -> bool:
    is_blank = as_array(text) <= ord(" ")
    return bool((is_blank[1:] & is_blank[:-1]).any())


def _replaced(text: Text, pattern: str, replacement: str) -> bytes:
    return bytes(pc.replace_substring_regex(pa.scalar(bytes(text), pa.binary()), pattern, replacement).as_py())


class _Quotes(NamedTuple):
    """This locates the runs of an odd number of quotes, under the rules that src/data/text_scan.cpp gives."""

    offsets: Offsets
    is_open: NDArray[np.bool_]  # It says whether a value is open before the first run, and after each.

    @classmethod
    def within(cls, data: NDArray[np.uint8], dialect: Dialect) -> "_Quotes":
        quotes = np.flatnonzero(data == _QUOTE if dialect.delimiter else [])
        runs = np.flatnonzero(np.diff(quotes, prepend=-2) != 1)
        odd = quotes[runs[np.diff(runs, append=len(quotes)) % 2 == 1]]
        toggles = np.isin(data[odd - 1], list(dialect.before_field.encode())) | (odd == 0)
        counts = np.cumsum(toggles)
        since_closing = counts - np.maximum.accumulate(np.where(toggles, 0, counts))
        return cls(odd, np.append(False, since_closing % 2 == 1))

    def outside(self, offsets: Offsets) -> Offsets:
        return offsets[~self.is_open[np.searchsorted(self.offsets, offsets)]]


def _line_breaks(data: NDArray[np.uint8]) -> Offsets:
    """Returns the offset of the last byte of each line break."""
    is_break = data == _RETURN
    is_break[:-1] &= data[1:] != _LINE_FEED
    return np.flatnonzero(is_break | (data == _LINE_FEED))


def as_array(text: Text) -> NDArray[np.uint8]:
    return np.frombuffer(text, np.uint8)


def whole_rows(text: Text, dialect: Dialect) -> int:
    """Returns the number of bytes in complete rows, in text that starts with a row."""
    return _core.whole_rows(as_array(text), dialect.before_field if dialect.delimiter else "")


class RowIndex:
    """The index locates every row of a block, blank ones too. It is slow, and is for blocks with something amiss."""

    def __init__(self, text: Text, dialect: Dialect) -> None:
        self._text = text
        self._dialect = dialect
        self._data = as_array(text)
        self._quotes = _Quotes.within(self._data, dialect)
        breaks = _line_breaks(self._data)
        self._bounds = np.unique(np.concatenate([[0], self._quotes.outside(breaks) + 1, [len(text)]]))
        # Each row starts on this line of the block, counting from 0.
        self.lines = np.searchsorted(breaks, self._bounds[:-1])
        self.line_count = len(breaks) + (text[-1:] not in (b"\r", b"\n"))
        self.ends_within_quotes = bool(self._quotes.is_open[-1])

    @functools.cached_property
    def texts(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self._bounds.astype(np.int64)), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.lines), buffers)

    def matching(self, pattern: str, among: Offsets | None = None) -> NDArray[np.bool_]:
        texts = self.texts if among is None else self.texts.take(among)
        return np.asarray(pc.match_substring_regex(texts, rf"^(?:{pattern})[\r\n]*$"))

    def among(self, lines: Sequence[bytes]) -> NDArray[np.bool_]:
        """Returns whether each row is one of the lines, whatever its line break."""
        ended = [line + end for line in lines for end in (b"", b"\n", b"\r\n", b"\r")]
        return np.asarray(pc.is_in(self.texts, pa.array(ended, pa.large_binary())))

    def field_counts(self) -> Offsets:
        delimiters = self._quotes.outside(np.flatnonzero(self._data == ord(self._dialect.delimiter or "\n")))
        return np.diff(np.searchsorted(delimiters, self._bounds)) + 1

    def joined(self, is_kept: NDArray[np.bool_]) -> bytes:
        return self._data[np.repeat(is_kept, np.diff(self._bounds))].tobytes()


def row_start_after(path: str, offset: int, dialect: Dialect) -> int:
    """Returns an offset that is surely the start of a row, or the file's size. It does not fall as `offset` rises.

    A line may begin within a quoted value. So the text is read both ways until the two readings end a row at the same
    place, or until one of them has a row beyond the limit of length.
    """
    separators = re.escape((dialect.delimiter or "").encode()) + rb"\r"
    unquoted = rb"[^%s\n]*+" % separators
    field = rb'%s(?:"%s|(?!"))%s' % (b" *+" * dialect.has_padded_quotes, _REST_OF_QUOTE, unquoted)
    others = rb"(?:[%s]%s)*+(?:\n|\Z)" % (separators, field)
    row, rest_of_row = re.compile(field + others), re.compile(_REST_OF_QUOTE + unquoted + others)

    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        _guard = _core.MappingGuard(np.frombuffer(text, np.uint8).ctypes.data, len(text))  # The reader checks the file.

        def end_of(pattern: re.Pattern[bytes], start: int) -> int | None:
            limit = start + MAX_ROW_BYTES
            # This case is usual, and far faster to detect.
            if pattern is rest_of_row and text.find(b'"', start, limit) < 0:
                return None
            match = pattern.match(text, start, limit)
            return match.end() if match and match.end() < limit else None

        behind = text.find(b"\n", offset) + 1 or len(text)
        ahead = end_of(rest_of_row, behind) if dialect.delimiter else None
        while ahead is not None and ahead != behind:
            end = end_of(row, behind)
            behind, ahead = (ahead, None) if end is None else (min(end, ahead), max(end, ahead))
        return behind
