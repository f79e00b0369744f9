"""This module reads the access logs of web servers: Apache's and nginx's, and those in the W3C's extended format."""

import abc
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orefold._errors import InputError
from orefold._printable import counted
from orefold._text.columns import ColumnConverter, ParseFailure, ParseFailures, converted, not_utf8, shown
from orefold._text.content import Head
from orefold._text.file import ParsedBlock, Parser, TextFile, TextFileInputs
from orefold._text.options import TextOptions
from orefold._text.read_spec import ReadSpec
from orefold._text.rows import LINES, RowIndex, Text

ACCESS_COLUMNS = ["client", "user", "ts", "method", "path", "query", "protocol", "status", "bytes", "referrer", "agent"]

_INSTANT = pa.timestamp("us", "UTC")
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_TIME = rf"\[\d\d/(?:{'|'.join(_MONTHS)})/\d{{4}}:\d\d:\d\d:\d\d(?:\.\d+)? [-+]\d{{4}}\]"
_ACCESS_START = re.compile(rf'\S+ \S+ [^\[]+ {_TIME} "')
_REQUEST = r"^(?P<method>[A-Z][A-Z_-]*) (?P<path>[^?]*)\??(?P<query>.*)$"
_FIELDS = "#Fields:"
_W3C_TEXT = re.compile(r"(?i)\(|uri|user|host|method|version|-(id|ip)$")


def _access_line(quoted: str) -> str:
    """Returns the pattern of a line in the common or the combined format. Fields may follow those of either."""
    return rf'^[^ "]+ [^ "]+ [^"\[]+ {_TIME} {quoted} (?:\d{{3}}|-) (?:\d+|-)(?: {quoted} {quoted}(?: .*)?| [^"]*)?$'


def count_access_lines(head: Head) -> int:
    return sum(bool(_ACCESS_START.match(line)) for line in head.lines)


def _directives(head: Head) -> list[str]:
    return list(itertools.takewhile(lambda line: line.startswith("#") or line.isspace(), head.lines))


def _fields_in(line: str) -> list[str]:
    return line.removeprefix(_FIELDS).split()


def w3c_fields(head: Head) -> list[str] | None:
    """Returns the names in the last #Fields line above the rows."""
    return next((_fields_in(line) for line in reversed(_directives(head)) if line.startswith(_FIELDS)), None)


def has_only_w3c_directives(head: Head) -> bool:
    return head.text.startswith(("#Software:", "#Version:")) and _directives(head) == head.lines


def _without_dashes(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(cells, "-"), "", cells)


def _failures(is_bad: pa.Array, reason: str) -> ParseFailures:
    return ParseFailures(ParseFailure(row, reason) for row in pc.indices_nonzero(is_bad).to_pylist())


class _LogFile(TextFile):
    """This base of both kinds of log cuts a block into lines, from which a subclass takes the cells."""

    format: ClassVar[str]
    dialect = LINES

    def __init__(self, inputs: TextFileInputs, names: Sequence[str]) -> None:
        super().__init__(inputs)
        if foreign := [name for name in ("delimiter", "header", "names") if name in self.options.given()]:
            raise InputError(f"{foreign[0]} is for delimited text, but {self.path} is read as a log.")
        self._name_columns(names)
        self._fields = dict(zip(self.columns, names, strict=True))

    @abc.abstractmethod
    def _cells(self, lines: pa.Array, fields: Sequence[str]) -> list[pa.Array]:
        """Returns the text of these fields, or raises `ParseFailures` for the lines that have another form."""

    @abc.abstractmethod
    def _type_of(self, field: str) -> pa.DataType | None:
        """Returns the type that the format gives a field, if it gives one."""

    def _are_rows(self, lines: pa.Array) -> pa.Array:
        return pc.not_equal(lines, "")

    @functools.cached_property
    def value_options(self) -> TextOptions:
        return dataclasses.replace(self.options, format=self.format)

    def parser(self, columns: Sequence[ColumnConverter]) -> Parser:
        fields = [self._fields[column.name] for column in columns]

        def parse(text: Text) -> ParsedBlock:
            rows = RowIndex(text, LINES)
            try:
                lines = pc.ascii_trim(rows.texts.cast(pa.string()), " \r\n")
            except pa.ArrowInvalid:
                raise ParseFailures(not_utf8(rows)) from None
            is_row = self._are_rows(lines)
            try:
                lines = lines.filter(is_row) if is_row.false_count else lines
                return ParsedBlock(converted(columns, self._cells(lines, fields)))
            except ParseFailures as found:
                raise found.on_lines(np.flatnonzero(is_row).tolist()) from None

        return parse

    @functools.cached_property
    def _sample(self) -> dict[str, list[str]]:
        text = self.head.text.encode(errors="replace").splitlines()
        lines = pc.ascii_trim(pa.array(text, pa.string()), " ")
        lines = lines.filter(pc.and_not(pc.not_equal(lines, ""), pc.starts_with(lines, "#")))
        while True:
            try:
                cells = self._cells(lines, list(self._fields.values()))
                return {name: column.to_pylist() for name, column in zip(self.columns, cells, strict=True)}
            except ParseFailures as found:  # Reading will name the lines.
                lines = lines.take(np.delete(np.arange(len(lines)), [row for row, _ in found.failures]))

    def _sampled(self, name: str) -> Sequence[str]:
        return self._sample[name]

    def _adapted(self, column: ColumnConverter) -> ColumnConverter:
        if (kind := self._type_of(self._fields[column.name])) is None:
            return column
        kind = column.kind if column.is_stated else kind
        return dataclasses.replace(column, kind=kind, is_stated=True, may_be_code=False, versions=None)

    def completions(self, line: bytes) -> Iterable[bytes]:
        rows = [row for row in self.head.lines if not (row.isspace() or row.startswith("#"))]
        return [row.encode(errors="replace") for row in rows[:3]]


class _AccessLines:
    """This cuts lines of the common or the combined format into fields, each when it is first needed.

    Splitting at the quotes is several times as fast as one pattern with a group for each field.
    """

    def __init__(self, lines: pa.Array) -> None:
        self._has_escapes = pc.match_substring_regex(lines, _access_line(r'"[^"\\]*"')).false_count > 0
        if self._has_escapes:  # Apache's escapes become nginx's, and its empty user name a dash.
            for escaped, plain in ((r"\\", r"\x5C"), (r"\"", r"\x22"), (' "" [', " - [")):
                lines = pc.replace_substring(lines, escaped, plain)
            if (is_good := pc.match_substring_regex(lines, _access_line('"[^"]*"'))).false_count:
                raise _failures(pc.invert(is_good), ": it is not in the common or the combined log format.")
        self._parts = pc.split_pattern(lines, '"')

    def _part(self, number: int) -> pa.Array:
        """Returns what follows so many quotes. It is empty in a line that has fewer."""
        bounds = self._parts.offsets.to_numpy()
        part = self._parts.values.take(pa.array(bounds[:-1] + number, mask=np.diff(bounds) <= number))
        for escaped, plain in ((r"\x22", '"'), (r"\x5C", "\\")) if self._has_escapes else ():
            part = pc.replace_substring(part, escaped, plain)
        return pc.fill_null(part, "")

    @functools.cached_property
    def _around_time(self) -> pa.Array:
        return pc.split_pattern(self._part(0), " [", max_splits=1, reverse=True)

    @functools.cached_property
    def _visitor(self) -> pa.Array:
        return pc.split_pattern(pc.list_element(self._around_time, 0), " ", max_splits=2)

    @functools.cached_property
    def _response(self) -> pa.Array:
        return pc.split_pattern(self._part(2), " ", max_splits=3)

    @functools.cached_property
    def _request(self) -> dict[str, pa.Array]:
        """Returns the parts of the request. All are empty if a client sent something else."""
        request = self._part(1)
        has_protocol = pc.match_substring_regex(request, r"^[A-Z][A-Z_-]* .* [A-Z]+/[\d.]+$")
        if has_protocol.false_count:
            request = pc.if_else(has_protocol, request, pc.binary_join_element_wise(request, "", " "))
        halves = pc.split_pattern(request, " ", max_splits=1, reverse=True)
        parts = pc.extract_regex(pc.list_element(halves, 0), _REQUEST)
        named = {field.name: pc.fill_null(pc.struct_field(parts, field.name), "") for field in parts.type}
        return named | {"protocol": pc.list_element(halves, 1)}

    def _times(self) -> pa.Array:
        """Rewrites `14/Mar/2025:09:00:01 +0100` in ISO 8601. pyarrow's strptime would take 31 February."""
        coded = pc.dictionary_encode(pc.list_element(self._around_time, 1))
        cut = functools.partial(pc.utf8_slice_codeunits, coded.dictionary)
        months = pa.array([f"-{number:02}-" for number in range(1, 13)]).take(pc.index_in(cut(3, 6), pa.array(_MONTHS)))
        times = pc.binary_join_element_wise(cut(7, 11), months, cut(0, 2), "T", cut(12, -8), cut(-7, -2), "")
        return times.take(coded.indices)

    def cells(self, field: str) -> pa.Array:
        match field:
            case "client" | "user":
                return _without_dashes(pc.list_element(self._visitor, 0 if field == "client" else 2))
            case "ts":
                return self._times()
            case "status":
                return _without_dashes(pc.list_element(self._response, 1))
            case "bytes":  # Apache writes a dash where nginx writes 0.
                sizes = pc.list_element(self._response, 2)
                return pc.if_else(pc.equal(sizes, "-"), "0", sizes)
            case "referrer" | "agent":
                return _without_dashes(self._part(3 if field == "referrer" else 5))
        return self._request[field]


class AccessLog(_LogFile):
    """This source reads a log in the common or the combined format, which Apache and nginx write."""

    format = "access"

    def __init__(self, inputs: TextFileInputs) -> None:
        super().__init__(inputs, ACCESS_COLUMNS)
        self.body = self.head.start

    def guesses(self) -> str:
        return "an access log in the common or the combined format"

    def may_end_a_row(self, line: bytes) -> bool:
        return bool(re.search(rb'["\d-]\s*$', line))

    def _cells(self, lines: pa.Array, fields: Sequence[str]) -> list[pa.Array]:
        return list(map(_AccessLines(lines).cells, fields))

    def _type_of(self, field: str) -> pa.DataType:
        return {"ts": _INSTANT, "status": pa.int64(), "bytes": pa.int64()}.get(field, pa.string())


class W3cLog(_LogFile):
    """This source reads a log in the W3C's extended format, which IIS and CloudFront write."""

    format = "w3c"

    def __init__(self, inputs: TextFileInputs, earlier: Sequence[str] | None = None) -> None:
        """Takes the `earlier` file's fields if this one names none, as after a rotation that empties the log."""
        if not (names := w3c_fields(inputs.head) or earlier):
            raise InputError(f"{inputs.path} has no {_FIELDS} line above its rows, which a W3C log needs.")
        self._names = list(names)
        self._has_instants = {"date", "time"}.issubset(names) and "ts" not in names
        super().__init__(inputs, [*names, *["ts"] * self._has_instants])
        self.body = self.head.offset_of(sum(map(len, _directives(self.head))))

    def guesses(self) -> str:
        return f"a W3C log with {counted(len(self._names), 'field')}"

    def read_spec(self) -> ReadSpec:
        return dataclasses.replace(super().read_spec(), header=self._names)

    def header_cells(self) -> Sequence[str] | None:
        return w3c_fields(self.head)

    def may_end_a_row(self, line: bytes) -> bool:
        return len(line.split()) <= len(self._names)

    def _are_rows(self, lines: pa.Array) -> pa.Array:
        """Leaves out the directives, which a server writes again when it restarts."""
        is_directive = pc.starts_with(lines, "#")
        for line in lines.filter(is_directive).to_pylist():
            if line.startswith(_FIELDS) and _fields_in(line) != self._names:
                raise InputError(f"{self.path}: its fields change at {shown(line)}. Split the file above that line.")
        return pc.and_not(super()._are_rows(lines), is_directive)

    def _cells(self, lines: pa.Array, fields: Sequence[str]) -> list[pa.Array]:
        has_tabs = pc.match_substring(lines, "\t")
        if has_tabs.true_count and has_tabs.false_count:
            lines = pc.if_else(has_tabs, lines, pc.replace_substring(lines, " ", "\t"))
        rows = pc.split_pattern(lines, "\t" if has_tabs.true_count else " ")
        if (is_uneven := pc.not_equal(pc.list_value_length(rows), len(self._names))).true_count:
            raise _failures(
                is_uneven, f": it does not have the {counted(len(self._names), 'field')} that #Fields names."
            )

        def cells(field: str) -> pa.Array:
            if field == "ts" and self._has_instants:
                return pc.binary_join_element_wise(cells("date"), "T", cells("time"), "Z", "")
            return _without_dashes(pc.list_element(rows, self._names.index(field)))

        return list(map(cells, fields))

    def _type_of(self, field: str) -> pa.DataType | None:
        if field == "ts" and self._has_instants:
            return _INSTANT
        if field in ("sc-status", "sc-bytes", "cs-bytes"):  # CloudFront writes the status 000.
            return pa.int64()
        return pa.string() if _W3C_TEXT.search(field) else None
