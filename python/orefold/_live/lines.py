"""This module parses the lines of a log as rows, and picks out those that cannot be read."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orefold._data.parsed_rows import RowParser
from orefold._errors import InputError
from orefold._live.tails import Chunk
from orefold._sources.base import TypeHints, listing, require_columns
from orefold._sources.bound_expressions import columns_read
from orefold._sources.expressions import Expressions
from orefold._sources.names import numbered_names
from orefold._text.columns import ParseFailures
from orefold._text.content import Head, TextContent
from orefold._text.delimited import DelimitedFile, quoted_row
from orefold._text.file import ScanState, TextFile, TextFileInputs
from orefold._text.formats import LOGS, format_of
from orefold._text.json_lines import JsonLinesFile
from orefold._text.logs import AccessLog, W3cLog, has_only_w3c_directives
from orefold._text.options import TextOptions
from orefold._text.read_spec import ReadSpec
from orefold._text.rows import LINES, MAX_ROW_BYTES, RowIndex

_CUT_END = f"its line is unfinished, or is longer than {MAX_ROW_BYTES >> 20} MiB."
_CUT_START = "it ends a line whose start came earlier. If that start was read as a row, the row is cut short."
_HEADER_AGAIN = "it repeats the header."
_OPEN_QUOTE = "a quote is not closed on its line."
_BYTE_ORDER_MARK = "\ufeff".encode()


class BadLine(NamedTuple):
    """A bad line could not be read as a row, and is set aside with the reason."""

    line: int  # Lines count from 1.
    reason: str
    text: bytes


class Header(NamedTuple):
    """A header has a log's delimiter and column names, which a rotated file may lack."""

    delimiter: str | None  # JSON Lines and access logs have none.
    names: list[str]
    log_format: str | None = None  # It is set for an access log.

    @classmethod
    def of(cls, spec: ReadSpec) -> "Header":
        if spec.options.format in LOGS:
            return cls(None, list(spec.header or spec.columns), spec.options.format)
        return cls(spec.delimiter, list(spec.columns))

    @property
    def format(self) -> str:
        return self.log_format or ("jsonl" if self.delimiter is None else "csv")


@dataclasses.dataclass(frozen=True)
class _FileHead:
    """These are a file's first whole lines, from which its format is guessed."""

    path: str
    text: bytes
    options: TextOptions
    wanted: Sequence[str]
    spec: ReadSpec | None

    def inputs(self, **changes: Any) -> TextFileInputs:
        options = dataclasses.replace(self.options, encoding=None, **changes)
        head = Head.read(io.BytesIO(self.text), options.skip)
        return TextFileInputs(
            TextContent(self.path, options, stand_in=self.text), head, options, self.wanted, ScanState(spec=self.spec)
        )

    def lines_above(self, offset: int) -> int:
        return len(self.text[:offset].removeprefix(_BYTE_ORDER_MARK).splitlines())

    def as_json_lines(self, is_first: bool) -> tuple[TextFile, int]:
        """Returns the file as JSON Lines, and the number of lines above its rows.

        A key may be absent from the first rows, but not every key may be.
        """
        file = JsonLinesFile(self.inputs(names=self.options.names or self.wanted or None))
        if is_first and file.sampled_keys and file.sampled_keys.isdisjoint(file.keys.values()):
            raise InputError(f"{self.path} has none of the keys {listing(file.columns)}.")
        return file, self.lines_above(file.body)

    def as_access_log(self, form: str, earlier: Header | None) -> tuple[TextFile, int]:
        file = W3cLog(self.inputs(), earlier and earlier.names) if form == "w3c" else AccessLog(self.inputs())
        return file, self.lines_above(file.body)

    def as_delimited(self, earlier: Header | None) -> tuple[TextFile, int]:
        """Returns the file as delimited text, and the number of lines above its rows.

        A file that lacks the header starts with rows, whatever they look like.
        """
        guess = DelimitedFile(self.inputs(types={}, names=None))
        names, numbered = self.options.names, numbered_names(guess.layout.width)
        found = len(set(self.wanted) & set(guess.columns))
        has_wanted = found == len(self.wanted) or found > (1 if earlier else 0)
        if guess.layout.header is not None and (names or has_wanted):
            return DelimitedFile(self.inputs()), self.lines_above(guess.body)
        if earlier is not None:
            return self._under(earlier, guess.head.start), self.lines_above(guess.head.start)
        if self.options.header or not (names or set(self.wanted) <= set(numbered)):
            return guess, self.lines_above(guess.body)
        start = guess.head.start if guess.layout.header else guess.body
        return self._under(Header(guess.delimiter, list(names or numbered)), start), self.lines_above(start)

    def _under(self, header: Header, start: int) -> TextFile:
        top = dataclasses.replace(self, text=quoted_row(header.names, str(header.delimiter)) + self.text[start:])
        return DelimitedFile(top.inputs(delimiter=header.delimiter, header=True, names=None, skip=0))


@dataclasses.dataclass(frozen=True)
class LineReader:
    """A reader parses the chunks of one file. Each line is one row."""

    file: TextFile
    head_lines: int  # This many lines lie above the file's rows.
    _options: TextOptions
    parser: RowParser

    @classmethod
    def of(
        cls,
        path: str,
        head: bytes,
        options: TextOptions,
        expressions: Expressions,
        wanted: Sequence[str] = (),
        earlier: Header | None = None,
        spec: ReadSpec | None = None,
    ) -> "LineReader | None":
        """Makes a reader from the file's first lines, or returns `None` while they are blank."""
        options = spec.with_value_options(options) if spec else options
        wanted = columns_read(expressions, wanted) if expressions and wanted else wanted
        top = _FileHead(path, options.as_utf8(head), options, wanted, spec)
        inputs = top.inputs()
        if not inputs.head.text.strip() or has_only_w3c_directives(inputs.head):
            return None
        form = earlier.format if earlier else format_of(path, inputs.head, options, spec)
        if form == "json":
            raise InputError(f"{path} is a JSON array, which cannot be followed. Write an object on each line.")
        if spec is not None and form not in LOGS:
            options = (
                spec.with_keys(options) if form == "jsonl" else spec.with_layout(options, inputs.content, inputs.head)
            )
            top = dataclasses.replace(top, options=options)
        if form in LOGS:
            file, head_lines = top.as_access_log(form, earlier)
            options = dataclasses.replace(options, format=form)
        else:
            file, head_lines = top.as_json_lines(earlier is None) if form == "jsonl" else top.as_delimited(earlier)
        require_columns(wanted, file.columns, path)
        return cls(file, head_lines, options, RowParser(file, expressions))

    @property
    def header(self) -> Header:
        is_log = self._options.format in LOGS
        return Header.of(self.file.read_spec()) if is_log else Header(self.file.dialect.delimiter, self.file.columns)

    def read_spec(self) -> ReadSpec:
        """Returns the spec with the options as they were given, and not those that stand in for a missing header."""
        spec = self.file.read_spec()
        marks = {name: getattr(spec.options, name) for name in ("decimal", "thousands")}  # They may be guesses.
        options = dataclasses.replace(self._options, **marks)
        return dataclasses.replace(spec, options=options, header=spec.header if self.head_lines else None)

    def has_rows(self, chunk: Chunk) -> bool:
        """Returns whether the file has a line below its header by the chunk's end."""
        return chunk.lines_before > 0 or bool(b"".join(chunk.text.splitlines()[self.head_lines :]).strip())

    def joined(self, start: str, chunk: Chunk, names: Sequence[str], hints: TypeHints) -> Chunk | None:
        """Puts the `start` of a line before the file's first chunk, if that makes one row of the chunk's first line."""
        if self.head_lines or chunk.is_open or len(self.file.columns) == 1:
            return None
        text = start.encode("latin-1") + chunk.text
        line = Chunk(text[: len(start)] + chunk.text.splitlines(keepends=True)[0], 0)
        return chunk._replace(text=text) if self.row_count(line, names, hints) == 1 else None

    def row_count(self, chunk: Chunk, names: Sequence[str], hints: TypeHints) -> int:
        """Counts the chunk's rows, with those that the filter leaves out."""
        unfiltered = dataclasses.replace(self, parser=RowParser(self.file, Expressions()))
        return len(unfiltered.read(chunk, *self.parser.source.reading(names, hints))[0])

    def read(self, chunk: Chunk, names: Sequence[str], hints: TypeHints) -> tuple[pa.RecordBatch, int, list[BadLine]]:
        """Returns the chunk's rows, the number of its empty rows, and its bad lines."""
        text = self._options.as_utf8(chunk.text)
        text = text if chunk.lines_before else text.removeprefix(_BYTE_ORDER_MARK)
        lines = RowIndex(text, LINES)
        is_kept = lines.lines >= self.head_lines - chunk.lines_before
        reasons = dict.fromkeys(np.flatnonzero(is_kept & self._has_open_quote(lines, text)).tolist(), _OPEN_QUOTE)
        reasons |= dict.fromkeys(np.flatnonzero(is_kept & self._repeats_header(lines)).tolist(), _HEADER_AGAIN)
        if (chunk.has_cut_start or chunk.has_cut_end) and text[:1] not in b"\r\n":
            reasons[0] = _CUT_END if chunk.has_cut_end else _CUT_START
        while True:
            is_kept[list(reasons)] = False
            try:
                kept_text = (text if is_kept.all() else lines.joined(is_kept)) or b"\n"
                batch, empty_rows, *_ = self.parser.parse(kept_text, names, hints)
                break
            except ParseFailures as found:
                kept = np.flatnonzero(is_kept)
                reasons |= {int(kept[line]): reason.lstrip(",: ") for line, reason in found.failures}
        originals = chunk.text.splitlines() if reasons else []
        bad = [BadLine(chunk.lines_before + line + 1, reasons[line], originals[line]) for line in sorted(reasons)]
        return batch, empty_rows, bad

    def _repeats_header(self, lines: RowIndex) -> np.ndarray:
        line = (self.file.dialect.delimiter or "\n").join(self.file.columns).encode()
        return np.asarray(pc.is_in(lines.texts, pa.array([line + b"\n", line + b"\r\n"], pa.large_binary())))

    def _has_open_quote(self, lines: RowIndex, text: bytes) -> np.ndarray:
        if self.file.dialect.delimiter is None or b'"' not in text:
            return np.zeros(len(lines.lines), bool)
        return ~lines.matching(self.file.dialect.whole_line)
