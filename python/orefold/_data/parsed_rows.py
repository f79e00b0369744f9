"""This module applies expressions to a few lines of a text file, which a follower or an append has in memory."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from orefold._data.derived import DerivedSource, ExpressionError
from orefold._sources.base import Source, Stream, TypeHints, read_through
from orefold._sources.expressions import Expressions
from orefold._text.columns import ParseFailure, ParseFailures
from orefold._text.file import ParsedBlock, TextFile
from orefold._text.row_places import lines_of_rows
from orefold._text.rows import Text


class _ParsedLines(Source):
    """This source parses some lines of a file."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.text: Text = b""
        self.block: ParsedBlock

    @property
    def columns(self) -> list[str]:
        return self._file.columns

    def _guesses_types(self) -> bool:
        return True

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        self.block = self._file.parse(self.text, names, hints)
        batch = self.block.batch
        return Stream(lambda: iter([batch]), batch.schema.types, len(batch))


@dataclasses.dataclass(frozen=True)
class RowParser:
    """A parser gives the rows of a file's lines that the expressions keep, with their derived columns."""

    file: TextFile
    expressions: Expressions

    @functools.cached_property
    def _lines(self) -> _ParsedLines:
        return _ParsedLines(self.file)

    @functools.cached_property
    def source(self) -> DerivedSource:
        return DerivedSource(self._lines, self.expressions)

    def parse(self, text: Text, names: Sequence[str], hints: TypeHints) -> ParsedBlock:
        """It raises `ParseFailures` for the lines that cannot be parsed, or on which an expression fails."""
        if not self.expressions:
            return self.file.parse(text, names, hints)
        self._lines.text = text
        try:
            batch = read_through(self.source, names, hints, _joined)
        except ExpressionError as error:
            lines = lines_of_rows(self.file, text)
            failures = [ParseFailure(lines[one.row], f": {one.what} fails: {one.cause}") for one in error.failures()]
        else:
            return self._lines.block._replace(batch=batch)
        raise ParseFailures(failures)


def _joined(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(list(batches) or [pa.RecordBatch.from_pylist([], schema)])
