"""This module reads text with a JSON object on each line. Nested keys are columns such as `user.country`."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.names import matched
from orefold._sources.reader_memory import parser_pool
from orefold._text.columns import ColumnConverter, ParseFailure, ParseFailures, converted, has_empty_rows
from orefold._text.content import NOT_UTF8, Head
from orefold._text.file import ParsedBlock, Parser, TextFile, TextFileInputs
from orefold._text.options import option
from orefold._text.rows import LINES, Text
from orefold._text.types import holds_numbers

_MAX_DEPTH = 32
_FORM = "The file must have one whole object on each line, or one array of objects."

Keys = tuple[str, ...]


class _Number(str):
    """This keeps a JSON number as it was written."""


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number)


def is_json_lines(path: str, head: Head) -> bool:
    suffixes = {suffix.lower() for suffix in Path(path).suffixes[-2:]}
    lines = [line for line in head.lines if not line.isspace()]
    objects = sum(bool(re.match(r'\s*\{\s*"[^"]*"\s*:', line)) for line in lines)
    return bool(suffixes & {".jsonl", ".ndjson", ".json"}) or 2 * objects > len(lines)


def _members(record: Mapping[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yields the record's members with their paths of keys. A list that has more than plain values becomes text."""
    for key, value in record.items():
        is_deep = isinstance(value, list) and any(isinstance(item, list | dict) for item in value)
        yield (*above, key), _as_json(value, len(above)) if is_deep else value
        if isinstance(value, dict):
            _require_shallow(len(above) + 1)
            yield from _members(value, (*above, key))


def _require_shallow(depth: int) -> None:
    if depth >= _MAX_DEPTH:
        raise RecursionError


def _as_json(value: Any, depth: int = 0) -> str:
    _require_shallow(depth)
    if isinstance(value, list):
        return "[" + ", ".join(_as_json(item, depth + 1) for item in value) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(item, depth + 1)}" for key, item in value.items()) + "}"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _record(line: bytes) -> dict[Keys, Any]:
    """Parses one line, or raises a ValueError with the reason why it cannot."""
    try:
        record = _DECODER.decode(line.decode())
        if b"\\ud" in line.lower():
            json.dumps(record, ensure_ascii=False).encode()  # Half of a surrogate pair is no text.
        if isinstance(record, dict):
            return dict(_members(record))
    except UnicodeError:
        raise ValueError(f" {NOT_UTF8}") from None
    except RecursionError:
        raise ValueError(f": it nests more than {_MAX_DEPTH} deep, which is the limit.") from None
    except json.JSONDecodeError as error:
        raise ValueError(f": it is not JSON ({error.msg}, at column {error.colno}). {_FORM}") from None
    raise ValueError(f": it is not an object. {_FORM}")


def _as_cell(value: Any, decimal: str) -> str:
    """Converts a value to a cell's text. A bare number gets the decimal mark that quoted ones have."""
    if isinstance(value, _Number):
        return value.replace(".", decimal)
    if isinstance(value, str):
        return value
    return _as_json(value)


def _is_value(value: Any) -> bool:
    return value is not None and not isinstance(value, dict)


def _is_quoted(value: Any) -> bool:
    return type(value) is str


class JsonLinesFile(TextFile):
    """This source reads a file of JSON Lines, whose keys it takes from the first lines unless they are named."""

    def __init__(self, inputs: TextFileInputs) -> None:
        super().__init__(inputs)
        if foreign := [name for name in ("delimiter", "header") if name in self.options.given()]:
            raise InputError(f"{foreign[0]} is for delimited text, but {self.path} is JSON.")
        self.dialect, self.body = LINES, self.head.start
        self._sample: dict[Keys, list[Any]] = {}
        complaints = []
        for line in self.head.lines:
            try:
                for keys, value in _record(line.encode(errors="surrogateescape")).items():
                    self._sample.setdefault(keys, []).extend([] if value is None else [value])
            except ValueError as error:  # Reading will name the line.
                complaints.append(str(error))
        objects = {keys for keys, values in self._sample.items() if values and not any(map(_is_value, values))}
        found = {
            ".".join(keys): keys
            for keys in self._sample
            if keys not in objects and objects.issuperset(keys[:length] for length in range(1, len(keys)))
        }
        names = list(found if self.options.names is None else self.options.names)
        if not names:
            raise InputError(self.content.place_of(self.body) + [*complaints, ": it has no key."][0])
        self._name_columns(names)
        self.sampled_keys = set(found.values())
        names = matched(names, list(found))
        self.keys = {name: found.get(own, tuple(own.split("."))) for name, own in zip(self.columns, names, strict=True)}

    def guesses(self) -> str:
        return (
            f"{'a JSON array' if self.content.is_json_array else 'JSON Lines'} with {counted(len(self.columns), 'key')}"
        )

    def parser(self, columns: Sequence[ColumnConverter]) -> Parser:
        return _BlockParser(self, columns).parse

    def completions(self, line: bytes) -> Iterable[bytes]:
        try:
            _record(line)
        except ValueError:
            return [b"{}"] if line.lstrip().startswith(b"{") else []
        return []

    def may_end_a_row(self, line: bytes) -> bool:
        return line.rstrip().endswith(b"}") and (not line.startswith(b"{") or line.count(b"}") > line.count(b"{"))

    def values(self, name: str) -> list[Any]:
        return self._sample.get(self.keys[name], [])

    def _sampled(self, name: str) -> Sequence[str]:
        return [_as_cell(value, self.value_format.decimal).strip(" \t") for value in self.values(name)]

    def _adapted(self, column: ColumnConverter) -> ColumnConverter:
        values = self.values(column.name)
        if values and not column.is_stated and all(isinstance(value, list) for value in values):
            items = [item for value in values for item in value]
            are_integers = items and all(isinstance(item, _Number) and item.lstrip("-").isdigit() for item in items)
            return dataclasses.replace(
                column, kind=pa.list_(pa.int64() if are_integers else pa.string()), is_stated=True
            )
        versions = column.versions if any(map(_is_quoted, values)) else None  # A bare 3.10 is a number.
        return dataclasses.replace(column, is_verbatim=True, versions=versions)


def _struct_fields(types: Mapping[Keys, pa.DataType]) -> list[tuple[str, pa.DataType]]:
    inner: dict[str, dict[Keys, pa.DataType]] = {}
    for (first, *rest), kind in types.items():
        inner.setdefault(first, {})[tuple(rest)] = kind
    return [(key, below[()] if () in below else pa.struct(_struct_fields(below))) for key, below in inner.items()]


class _BlockParser:
    """The parser uses pyarrow, which needs each key to keep one kind of value.

    Other blocks are read a line at a time.
    """

    def __init__(self, file: JsonLinesFile, columns: Sequence[ColumnConverter]) -> None:
        self._pool = parser_pool()
        self._file, self._columns = file, columns
        self._keys = [file.keys[column.name] for column in columns]
        self._schema = pa.schema(_struct_fields(dict(zip(self._keys, map(self._parsed_type, columns), strict=True))))
        self._seeks_new_keys = file.options.names is None and len(columns) == len(file.columns)

    def parse(self, text: Text) -> ParsedBlock:
        with contextlib.suppress(pa.ArrowException, ParseFailures):
            if re.match(rb"\s*\{", text):
                batch = converted(self._columns, self._read(text))
                if not (has_empty_rows(batch) and re.search(rb"\n\s*null", text)):  # pyarrow may take that for a row.
                    return ParsedBlock(batch)
        return self._parse_slowly(text)

    def _parsed_type(self, column: ColumnConverter) -> pa.DataType:
        if pa.types.is_list(column.kind) or column.kind == pa.null():
            return column.kind
        values = self._file.values(column.name)
        if column.takes_epochs and values and all(isinstance(value, _Number) for value in values):
            return pa.int64() if all(map(str.isdecimal, values)) else pa.float64()
        is_bare = column.kind == pa.bool_() or (holds_numbers(column.kind) and not pa.types.is_decimal(column.kind))
        is_quoted = all(map(_is_quoted, values or [None]))
        return column.kind if is_bare and not is_quoted else pa.string()

    def _read(self, text: Text) -> list[pa.Array]:
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        parsing = pyarrow.json.ParseOptions(
            explicit_schema=self._schema, unexpected_field_behavior="error" if self._seeks_new_keys else "ignore"
        )
        table = pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(text)), reading, parsing, self._pool)
        table.validate(full=True)
        arrays = [table[first].combine_chunks() for first, *_ in self._keys]
        return [
            pc.struct_field(array, list(keys[1:])) if keys[1:] else array
            for array, keys in zip(arrays, self._keys, strict=True)
        ]

    def _parse_slowly(self, text: Text) -> ParsedBlock:
        records, lines, failures = [], [], []
        for number, line in enumerate(bytes(text).splitlines()):
            try:
                if line.strip():
                    records.append(_record(line))
                    lines.append(number)
            except ValueError as error:
                failures.append(ParseFailure(number, str(error)))
        if failures:
            raise ParseFailures(failures)
        try:
            arrays = [
                _array_of(column, [record.get(keys) for record in records])
                for column, keys in zip(self._columns, self._keys, strict=True)
            ]
            return ParsedBlock(converted(self._columns, arrays), remarks=self._remarks(records))
        except ParseFailures as found:
            raise found.on_lines(lines) from None

    def _remarks(self, records: Sequence[Mapping[Keys, Any]]) -> list[str]:
        if not self._seeks_new_keys:
            return []
        known = set(self._keys)

        def is_new(keys: Keys) -> bool:
            return known.isdisjoint(keys[: length + 1] for length in range(len(keys)))

        new = (keys for record in records for keys, value in record.items() if _is_value(value) and is_new(keys))
        if (keys := next(new, None)) is None:
            return []
        self._seeks_new_keys = False
        return [
            f"keys that its first lines lack, such as {'.'.join(keys)!r}, are not read. "
            f"To read them, name all that you want ({option('names')})."
        ]


def _array_of(column: ColumnConverter, values: Sequence[Any]) -> pa.Array:
    if not pa.types.is_list(column.kind):
        decimal = "." if column.kind == pa.string() else column.value_format.decimal
        return pa.array([None if value is None else _as_cell(value, decimal) for value in values], pa.string())
    is_item = _is_text if column.kind.value_type == pa.string() else _is_integer
    is_good = [
        value is None or (isinstance(value, list) and all(item is None or is_item(item) for item in value))
        for value in values
    ]
    if not all(is_good):
        reason = f", column {column.name!r}: it is not a list like those of the first lines. Correct it."
        raise ParseFailures(ParseFailure(row, reason) for row, good in enumerate(is_good) if not good)
    return pa.array(values, pa.list_(pa.string())).cast(column.kind)


def _is_text(item: Any) -> bool:
    return isinstance(item, str)


def _is_integer(item: Any) -> bool:
    return isinstance(item, _Number) and bool(re.fullmatch(r"-?\d{1,18}", item))
