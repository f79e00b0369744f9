"""This module opens a text file in its format."""

from collections.abc import Sequence

from orefold._sources.reader_memory import require_reader_memory
from orefold._text.content import TextContent
from orefold._text.delimited import DelimitedFile
from orefold._text.file import HELD_PER_BYTE, ScanState, TextFile, TextFileInputs
from orefold._text.json_lines import JsonLinesFile, is_json_lines
from orefold._text.options import TextOptions


def open_text(content: TextContent, options: TextOptions, like: Sequence[str], scan_state: ScanState) -> TextFile:
    head = content.head(options.skip)
    require_reader_memory(HELD_PER_BYTE * sum(map(len, head.lines)), f"the first lines of {content.path}")
    is_json = is_json_lines(content.path, head)
    if spec := scan_state.spec:
        given, options = options, spec.with_keys(options) if is_json else spec.with_layout(options, content, head)
        head = head if options.skip == given.skip else content.head(options.skip)
    return (JsonLinesFile if is_json else DelimitedFile)(TextFileInputs(content, head, options, like, scan_state))
