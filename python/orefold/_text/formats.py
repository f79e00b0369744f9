"""This module opens a text file in its format."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from orefold._errors import InputError
from orefold._sources.reader_memory import require_reader_memory
from orefold._text.content import Head, TextContent
from orefold._text.delimited import DelimitedFile
from orefold._text.file import HELD_PER_BYTE, ScanState, TextFile, TextFileInputs
from orefold._text.json_lines import JsonLinesFile, is_json_lines
from orefold._text.logs import AccessLog, W3cLog, count_access_lines, w3c_fields
from orefold._text.options import TextOptions
from orefold._text.read_spec import ReadSpec
from orefold._text.workbooks import SheetContent, SheetFile

LOGS: dict[str, Callable[[TextFileInputs], TextFile]] = {"access": AccessLog, "w3c": W3cLog}

_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_HTML = re.compile(r"\s*+<(?:!doctype\s++)?html[\s>]", re.IGNORECASE)
_SVMLIGHT_LINE = re.compile(r"[-+\d.,]*+(?:\s++(?:qid|\d++):[-+\d.eE]++)*+\s*+(?:#.*+\s*+)?")
_SVMLIGHT_PAIR = re.compile(r"(?m)^[^#\n]*?\s(?!\d\d?:[0-5]\d\s)\d+:")  # A time of day is no such pair.


def _refuse_other_formats(path: str, head: Head) -> None:
    """Refuses the formats that would pass for delimited text."""
    if _ARFF.match(head.text):
        raise InputError(f"{path} is in Weka's ARFF format, which is not read. Save it as CSV.")
    if _HTML.match(head.text):
        raise InputError(f"{path} is a web page, and not a table. A server may send one to ask for a login.")
    if all(map(_SVMLIGHT_LINE.fullmatch, head.lines)) and _SVMLIGHT_PAIR.search(head.text + "\n"):
        raise InputError(
            f"{path} is in the SVMlight (LIBSVM) format, which is not read. "
            "In Python, sklearn.datasets.load_svmlight_file makes a matrix of it."
        )


def format_of(path: str, head: Head, options: TextOptions, spec: ReadSpec | None) -> str:
    """Returns the name of the file's format. A log is delimited text if an option says so, or if the first file was."""
    suffixes = {suffix.lower() for suffix in Path(path).suffixes[-2:]}
    is_named_json = options.format == "json" or ".json" in suffixes
    if options.format not in (None, "json"):
        return options.format
    if re.match(r"\s*\[" if is_named_json else r'\s*\[\s*\{\s*"', head.text):
        return "json"
    if is_named_json or is_json_lines(path, head):
        return "jsonl"
    if options.delimiter or options.names or options.header is not None or (spec and spec.delimiter in (" ", "\t")):
        return "csv"
    first, matches = spec and spec.options.format, count_access_lines(head)
    if 2 * matches >= sum(not line.isspace() for line in head.lines) or (matches and first == "access"):
        return "access"
    return "w3c" if w3c_fields(head) else "csv"


def open_text(content: TextContent, options: TextOptions, like: Sequence[str], scan_state: ScanState) -> TextFile:
    head, spec = Head.read(content.open(), options.skip), scan_state.spec
    form = format_of(content.path, head, options, spec)
    if form == "json" and options.skip:
        raise InputError(f"skip is for text in lines, but {content.path} is a JSON array.")
    content = content.as_json_array() if form == "json" else content
    head = content.head(None) if form == "json" else content.checked(head, options.skip)
    require_reader_memory(HELD_PER_BYTE * sum(map(len, head.lines)), f"the first lines of {content.path}")
    if form == "csv" and options.format is None and options.delimiter is None:
        _refuse_other_formats(content.path, head)
    if spec and form not in LOGS:
        given, options = options, spec.with_layout(options, content, head) if form == "csv" else spec.with_keys(options)
        head = head if options.skip == given.skip else content.head(options.skip)
    inputs = TextFileInputs(content, head, options, like, scan_state)
    return LOGS[form](inputs) if form in LOGS else (DelimitedFile if form == "csv" else JsonLinesFile)(inputs)


def open_sheet(content: SheetContent, options: TextOptions, like: Sequence[str], scan_state: ScanState) -> TextFile:
    if spec := scan_state.spec:
        options = spec.with_layout(options, content, content.head(options.skip))
    return SheetFile(TextFileInputs(content, content.head(options.skip), options, like, scan_state))
