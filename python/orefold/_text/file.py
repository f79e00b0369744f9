"""Delimited text and JSON Lines share this code, which chooses types and parses blocks on several threads."""

import abc
import contextlib
import copy
import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.base import (
    WHOLE,
    FileSplit,
    RereadRequired,
    Source,
    Stream,
    TypeHints,
    listing,
    not_numbers,
    require_columns,
)
from orefold._sources.names import matched, respelled
from orefold._sources.parallel import parallel_map, wait_for_turn
from orefold._sources.reader_memory import BATCH_COLUMN_BYTES, require_reader_memory
from orefold._text import bad_lines, dates, types
from orefold._text.columns import ColumnConverter, ParseFailures, WiderTypesNeeded, shown
from orefold._text.content import FileRange, Head, TextBlock, TextContent, lines_within
from orefold._text.options import TextOptions, option
from orefold._text.read_spec import ReadSpec
from orefold._text.rows import Dialect, Text
from orefold._text.value_format import Marks, ValueFormat, currency_of

_LEAST_BLOCK_BYTES = 1 << 18
_USUAL_BLOCK_BYTES = 1 << 21
_MOST_BLOCK_BYTES = 1 << 26
_TOP_LINES = 3
_THREADS_AFTER_DECOMPRESSION = 8  # More parsers than this would wait for the one thread that decompresses.
# Each byte of a block takes this much memory: for itself, the parser's copy and offsets, the columns, and what the
# allocator keeps.
HELD_PER_BYTE = 16
_PARSER_COLUMN_BYTES = 10_000  # Each thread's parser takes this much for each column, however short the block is.


class ParsedBlock(NamedTuple):
    """These are the rows of one block, with any remarks for the user."""

    batch: pa.RecordBatch
    empty_rows: int = 0  # This many empty rows were dropped.
    remarks: Sequence[str] = ()
    skipped: bad_lines.SkippedLines | None = None


Parser = Callable[[Text], ParsedBlock]  # It may raise `ParseFailures`, by line, or `WiderTypesNeeded`.
_BlockParser = Callable[[TextBlock], ParsedBlock]


class ScanState:
    """The files of one scan share this state."""

    def __init__(self, files: Callable[[], Iterable["TextFile"]] = tuple, spec: ReadSpec | None = None) -> None:
        self.files = files
        self.spec = spec  # It says how a model or a cube read its first file.
        self.header: list[str] | None = None  # This is the first header that was seen.
        self.date_formats: dict[str, str] = {}
        self.currencies: dict[str, str] = {}  # Each column of money keeps the sign that it had first.
        self.number_marks: dict[str, set[Marks]] = {}  # These marks fit all the files that have a delimiter.
        self._said: set[str] = set()

    def teller(self) -> Callable[[str, bool], None]:
        """Returns a function that gives each note only once, and works on any thread."""
        tell = current_settings().tell

        def once(text: str, is_guess: bool) -> None:
            if text not in self._said:
                self._said.add(text)
                tell(text, is_guess)

        return once


@dataclasses.dataclass(frozen=True)
class TextFileInputs:
    """This holds what a `TextFile` of any format is opened with: the bytes, their first lines and the options."""

    content: TextContent
    head: Head
    options: TextOptions
    like: Sequence[str]  # Columns take these spellings, where they differ only in case and spaces.
    scan_state: ScanState

    @property
    def path(self) -> str:
        return self.content.path


class TextFile(Source):
    """This base of both text formats guesses the columns' types, and streams the parsed blocks."""

    dialect: Dialect
    body: int  # The first row starts at this offset.
    _advice_at_top = ""  # It is added to the error for a bad cell in the first lines.

    def __init__(self, inputs: TextFileInputs) -> None:
        self.content, self.head, self.options = inputs.content, inputs.head, inputs.options
        self.path = self.content.path
        self._like, self._scan_state = inputs.like, inputs.scan_state
        self._date_formats: dict[str, str] = {}
        if (spec := self._scan_state.spec) and self.options.date_format == spec.options.date_format:
            self._scan_state.date_formats |= spec.date_formats

    @functools.cached_property
    def value_options(self) -> TextOptions:
        """Returns the options, with what has been guessed about values."""
        return self.options

    @functools.cached_property
    def value_format(self) -> ValueFormat:
        return ValueFormat(self.value_options)

    @abc.abstractmethod
    def guesses(self) -> str:
        """Describes the layout in words."""

    @abc.abstractmethod
    def parser(self, columns: Sequence[ColumnConverter]) -> Parser: ...

    @abc.abstractmethod
    def _sampled(self, name: str) -> Sequence[str]: ...

    @abc.abstractmethod
    def completions(self, line: bytes) -> Iterable[bytes]:
        """Returns rows like those that the line could become, if a writer went on with it."""

    @abc.abstractmethod
    def may_end_a_row(self, line: bytes) -> bool:
        """Returns whether the line could be what is left of a row that has lost its start."""

    def header_cells(self) -> Sequence[str] | None:
        return None

    def _remarks(self, names: Sequence[str]) -> Iterable[str]:
        """Returns notes on what the layout leaves unread, and on what is doubtful among these columns."""
        return ()

    def _adapted(self, column: ColumnConverter) -> ColumnConverter:
        """Adjusts the converter by what the format itself says of the column."""
        return column

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _guesses_types(self) -> bool:
        return True

    def _name_columns(self, names: Sequence[str]) -> None:
        self._columns = respelled(names, self._like)
        stated = matched(list(self.options.types), self._columns)
        require_columns(stated, list(dict.fromkeys(self._columns)), self.path)
        self._types = dict(zip(stated, self.options.types.values(), strict=True))
        if spec := self._scan_state.spec:
            kept = zip(matched(list(spec.options.types), self._columns), spec.options.types.values(), strict=True)
            self._types = dict(kept) | self._types

    def read_spec(self) -> ReadSpec:
        formats = self._scan_state.date_formats
        return ReadSpec(
            self.value_options, self.dialect.delimiter, self.header_cells(), list(self.columns), dict(formats)
        )

    def guessed_among(self, names: Sequence[str]) -> list[str]:
        """Returns the columns whose types no option states."""
        return [name for name in names if name not in self._types]

    def within(self, file_range: FileRange) -> Self:
        part = copy.copy(self)
        part.content = self.content.within(file_range)
        return part

    def parse(self, text: Text, names: Sequence[str], hints: TypeHints) -> ParsedBlock:
        """Parses rows that are in memory, and widens the guesses that they need. It may raise `ParseFailures`."""
        while True:
            try:
                return self.parser(self.plan(names, hints))(text)
            except WiderTypesNeeded as widened:
                self._widen(hints, widened)

    def _widen(self, hints: TypeHints, widened: WiderTypesNeeded) -> None:
        hints.guessed.update(widened.kinds)
        tell = self._scan_state.teller()
        tell(f"{self.path}: later rows need {self._types_in_words(widened.kinds)}.", True)
        for name, code in widened.codes.items():
            tell(self._why_text(name, code), False)

    def plan(self, names: Sequence[str], hints: TypeHints) -> list[ColumnConverter]:
        """Returns a converter for each column, and makes the guesses that `hints` lacks."""
        self._refuse_text_columns([name for name in names if hints.numbers_only or name in hints.numbers])
        known = set(hints.guessed)
        columns = [self._column(name, hints) for name in names]
        tell = self._scan_state.teller()
        if self.content.split.start == 0 < self.content.split.end:
            for text in self._remarks(names):
                tell(f"{self.path}: {text}", False)
        if new := {name: kind for name, kind in hints.guessed.items() if name not in known}:
            tell(f"{self.path}: {self._types_in_words(new)}.", True)
        for column in columns:
            if column.name in hints.in_utc and getattr(column.kind, "tz", None) and not self._scan_state.spec:
                self._note_offsets(column)
            if new.get(column.name) == pa.string() and not column.is_label:
                cells = self._sampled_values(column.name)
                if cause := column.phrase_among_numbers(cells) or column.code_among_fractions(cells):
                    tell(self._why_text(column.name, cause), False)
        return columns

    def _note_offsets(self, column: ColumnConverter) -> None:
        if any(map(dates.HAS_OFFSET.search, self._sampled(column.name))):
            text = (
                f"Column {column.name!r} has times with an offset, whose hours, days and months are taken in UTC. "
                f"For a local calendar, give {option('timezone')}."
            )
            self._scan_state.teller()(text, False)

    def starts_as_text(self, name: str) -> bool:
        """Returns whether NA and its like are values of the column, going by its first cells."""
        return self._column(name, TypeHints(labels=[name])).kind in (pa.string(), pa.null())

    def _why_text(self, name: str, cell: str) -> str:
        cause = f"column {name!r} is text, as it has {shown(cell)} among numbers"
        return f"{self.path}: {cause}. To choose, give {option('types')}."

    def date_format_of(self, name: str) -> str | None:
        return self._date_formats.get(name)

    def _column(self, name: str, hints: TypeHints) -> ColumnConverter:
        stated = self._types.get(name, hints.stated.get(name, pa.float64() if hints.numbers_only else None))
        is_quantity = hints.numbers_only or name in hints.quantities or name in self._types
        date_format_for = functools.partial(self._date_format, name)
        kind = pa.null() if stated is None else stated
        sample, value_format = self._sampled_values(name), self.value_format
        if name in self._types and pa.types.is_timestamp(kind) and sample and value_format.is_number(sample[0]):
            kind = pa.timestamp(kind.unit, "UTC")  # An epoch time is an instant.
        if name not in hints.labels and (sign := currency_of(sample)):
            value_format = value_format.with_currency(self._scan_state.currencies.setdefault(name, sign))
        column = ColumnConverter(
            name,
            kind,
            value_format,
            date_format_for,
            is_stated=stated is not None,
            may_be_code=not is_quantity,
            is_label=name in hints.labels,
            versions=types.version_pattern(sample) if name in hints.members and not is_quantity else None,
            takes_epochs=name in hints.times or (name in self._types and pa.types.is_timestamp(kind)),
        )
        if name in hints.widening and name not in self._types:
            kind = hints.guessed.get(name, kind)
            column = dataclasses.replace(column, kind=kind, may_widen=types.can_widen(kind))
        column = self._adapted(column)
        if not column.is_stated:
            if name not in hints.guessed:
                hints.guessed[name] = column.guessed_from_sample(self._sampled(name))
            if hints.guessed[name] == pa.null() and name in hints.members and self._has_only_na(name):
                hints.guessed[name] = pa.string()
            column = dataclasses.replace(column, kind=hints.guessed[name])
        if pa.types.is_temporal(column.kind):
            is_plain = not date_format_for(sample) and types.are_iso_times(sample)
        else:
            is_plain = not (value_format.must_rewrite(sample) or (column.versions and column.kind == pa.float64()))
        return dataclasses.replace(column, is_plain=is_plain)

    def _has_only_na(self, name: str) -> bool:
        """Returns whether NA is the column's one value. A cube could not get it back, if text came in a later file."""
        if "NA" not in self._sampled(name) or any(cell != "NA" for cell in self._cells_of_scan(name)):
            return False
        if "NA" not in self.value_format.markers:
            text = f"column {name!r} has only 'NA', which is read as text. If it marks gaps, give {option('missing')}."
            self._scan_state.teller()(f"{self.path}: {text}", False)
        return "NA" not in self.value_format.markers

    def _types_in_words(self, kinds: dict[str, pa.DataType]) -> str:
        groups: dict[str, list[str]] = {}
        for name, kind in kinds.items():
            form = f" like {self._date_formats[name]}" if name in self._date_formats else ""
            groups.setdefault(types.name_of(kind) + form, []).append(name)
        return "; ".join(f"{listing(names)} as {kind}" for kind, names in groups.items())

    def _sampled_values(self, name: str) -> list[str]:
        return [
            cell for cell in self._sampled(name) if cell not in types.MISSING and cell not in self.value_format.markers
        ]

    def _refuse_text_columns(self, names: Sequence[str]) -> None:
        """Refuses all the text columns at once, so that one change to the command is enough."""
        text = [
            name
            for name in names
            if (cells := self._sampled_values(name)) and all(map(self.value_format.is_text, cells))
        ]
        if text:
            raise not_numbers(text, f"{text[0]!r} has {self._sampled_values(text[0])[0]!r} in {self.path}")

    def _date_format(self, name: str, cells: Sequence[str]) -> str | None:
        """Returns the column's date format, or `None` for ISO 8601 and for cells that are no dates."""
        given = self.options.date_format
        if name in self._date_formats or not (forms := dates.formats_of(cells, given)):
            return self._date_formats.get(name)

        def refusal(cause: str) -> InputError:
            choices = " or ".join(map(repr, forms))
            return InputError(
                f"{self.path}, column {name!r}: {cause}. Give {choices} as the format ({option('date_format')})."
            )

        if forms != [given] and any("%y" in form for form in forms):
            raise refusal(f"{cells[0]!r} does not tell which number is the year, or of which century")
        if forms != [given] and given and dates.has_order(forms[0]):
            raise refusal(f"{cells[0]!r} does not fit {given!r}")
        if (form := forms[0] if len(forms) == 1 else self._settled(name, forms)) is None:
            raise refusal(f"no row tells whether the day or the month comes first in {cells[0]!r}")
        if dates.has_order(form) and (common := self._scan_state.date_formats.setdefault(name, form))[:2] != form[:2]:
            if self._scan_state.spec and name in self._scan_state.spec.date_formats:
                raise refusal(f"its dates are like {form}, but those of the first file were like {common}")
            raise InputError(
                f"{self.path}, column {name!r}: its dates are like {form}, but others are like {common}. "
                "Read the files apart."
            )
        self._date_formats[name] = form
        return form

    def _settled(self, name: str, forms: Sequence[str]) -> str | None:
        """Chooses among the date formats by any row of this file, or else of the scan's other files."""
        if (common := self._scan_state.date_formats.get(name)) in forms:
            return common
        return dates.settled(forms, self._cells_of_scan(name))

    def _cells_of_scan(self, name: str) -> Iterator[str]:
        """Yields the column's distinct cells in this file, and then in the scan's other files."""
        others = (file for file in self._scan_state.files() if file is not self and name in file.columns)
        return (cell for file in itertools.chain([self], others) for cell in file._distinct_cells(name))

    def _distinct_cells(self, name: str) -> Iterator[str]:
        """Yields the column's distinct cells in each block of the whole file."""
        column = self._text_column(name)
        # Lines of a wrong form are left for the reading itself to report.
        for parsed in self._parsed(
            self._skipping(self._block_parser(self.parser([column])), [column]), _LEAST_BLOCK_BYTES, 1, WHOLE
        ):
            yield from pc.unique(pc.drop_null(parsed.batch[0])).to_pylist()

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        parser_bytes = _PARSER_COLUMN_BYTES * len(names)
        purpose = f"reading {len(names):,} columns of {self.path}"
        require_reader_memory(parser_bytes + BATCH_COLUMN_BYTES * len(names), purpose)
        columns = self.plan(names, hints)
        size, threads = self._block_size_and_threads(parser_bytes)
        parser, tell = self._block_parser(self.parser(columns)), self._scan_state.teller()
        if self.options.skips_bad_lines:
            parser = self._skipping(parser, [self._check_of(name) for name in dict.fromkeys(self.columns)])

        def batches() -> Iterator[pa.RecordBatch]:
            dropped, skipped = 0, []
            try:
                for parsed in self._parsed(parser, size, threads, self.content.split):
                    dropped += parsed.empty_rows
                    skipped += [parsed.skipped] if parsed.skipped else []
                    for remark in parsed.remarks:
                        wait_for_turn()
                        tell(f"{self.path}: {remark}", False)
                    yield parsed.batch
            except WiderTypesNeeded as widened:
                wait_for_turn()
                self._widen(hints, widened)
                raise RereadRequired from None
            if dropped or skipped:
                wait_for_turn()
            if dropped:
                tell(f"{self.path}: dropped {counted(dropped, 'row')} in which every cell is empty.", False)
            if skipped:
                tell(bad_lines.skipped_note(skipped, self.content.place_of), False)

        kinds = hints.accept(names, [column.kind for column in columns])
        busy = threads if self.content.is_plain else 1  # One thread decompresses, and the parsers mostly wait for it.
        return Stream(batches, kinds, None, (HELD_PER_BYTE * size + parser_bytes) * threads, busy)

    def _block_size_and_threads(self, parser_bytes: int) -> tuple[int, int]:
        settings = current_settings()
        allowed = settings.host_memory() // 4 // HELD_PER_BYTE
        line = Counter(map(len, self.head.lines)).most_common(1)[0][0]
        least = max(_LEAST_BLOCK_BYTES, 16 * line)
        threads = min(settings.thread_count(), allowed // (least + parser_bytes // HELD_PER_BYTE))
        threads = threads if self.content.is_plain else min(threads, _THREADS_AFTER_DECOMPRESSION)
        if self.content.is_plain:
            threads = min(threads, self.content.size // least)
            allowed = min(allowed, self.content.size)
        threads = max(threads, 1)
        wanted = min(max(_USUAL_BLOCK_BYTES, 256 * line), _MOST_BLOCK_BYTES)
        return max(min(wanted, allowed // threads), least), threads

    def _find_footer(self) -> TextBlock | None:
        """Returns the notes below the table, if there are any."""
        return None

    @functools.cached_property
    def _footer(self) -> TextBlock | None:
        return self._find_footer()

    def _above_footer(self, block: TextBlock) -> tuple[Text, list[str]]:
        """Returns the block without the notes below the table, and a remark if it had any.

        Call it only for a block that has failed, since all of a compressed file must be read to find them.
        """
        if (footer := self._footer) is None or footer.offset >= block.offset + len(block.text):
            return block.text, []
        first = shown(bytes(footer.text).decode(errors="replace").splitlines()[0])
        rows = block.text[: max(footer.offset - block.offset, 0)] or b"\n"
        return rows, [f"skipped the notes below the table, from {first}."]

    def _block_parser(self, parser: Parser) -> _BlockParser:
        def parse(block: TextBlock) -> ParsedBlock:
            try:
                return parser(block.text)
            except ParseFailures:
                text, remarks = self._above_footer(block)
                if not remarks:
                    raise
            parsed = parser(text)
            return parsed._replace(remarks=[*parsed.remarks, *remarks])

        return parse

    def _check_of(self, name: str) -> ColumnConverter:
        """Returns the converter by which the column's cells make a line bad."""
        try:
            return bad_lines.as_check(self._column(name, TypeHints()), self._sampled_values(name))
        except InputError:  # The format of its dates is open, which matters only if the column is read.
            return self._text_column(name)

    def _text_column(self, name: str) -> ColumnConverter:
        return ColumnConverter(name, pa.string(), self.value_format, lambda _cells: None, is_stated=True)

    def _skipping(self, parser: _BlockParser, checks: Sequence[ColumnConverter]) -> _BlockParser:
        """Returns a parser that first leaves out the lines at which the checks fail."""

        def parse(block: TextBlock) -> ParsedBlock:
            text, bad = bad_lines.without_bad_lines(block.text, self.dialect, checks, self.parser)
            remarks: list[str] = []
            if bad and (above := self._above_footer(block))[1]:
                text, bad = bad_lines.without_bad_lines(above[0], self.dialect, checks, self.parser)
                remarks = above[1]
            parsed = parser(block._replace(text=text))
            skipped = bad_lines.SkippedLines(len(bad), block.offset, bad[0]) if bad else None
            return parsed._replace(remarks=[*parsed.remarks, *remarks], skipped=skipped)

        return parse

    def _parsed(self, parser: _BlockParser, size: int, threads: int, split: FileSplit) -> Iterator[ParsedBlock]:
        def parse(block: TextBlock) -> ParsedBlock:
            try:
                return parser(block)
            except ParseFailures as found:
                line, reason = next(found.failures)
            # The error is raised outside the handler, since Dask sends an error with its context.
            is_at_top = block.offset == self.body and line < _TOP_LINES and reason.startswith(", column")
            skipping = "" if reason.startswith(", column") else f" To skip such lines, give {option('on_bad_lines')}."
            advice = self._advice_at_top if is_at_top else skipping
            raise InputError(self.content.place_of(block.offset, line) + reason + advice)

        span = self.content.span_of(split, self.body, self.dialect)

        def read_and_parse(offset: int) -> tuple[ParsedBlock, int] | None:
            block = lines_within(file, span, offset, size, self.dialect)
            return block and (parse(block), block.offset + len(block.text))

        with self.content.open(
            self.content.size
        ) as file:  # It is opened once, so that it does not matter if another file takes its name.
            # One thread cannot read for many, so each reads its own lines, until a block ends within a quoted value.
            reached = span.start
            if threads > 1 and self.content.is_plain:
                with contextlib.closing(parallel_map(read_and_parse, range(*span, size), threads)) as results:
                    for result in results:
                        if result is None:
                            break
                        parsed, reached = result
                        yield parsed
            blocks = self.content.blocks(span._replace(start=reached), self.dialect, size, file)
            yield from parallel_map(parse, blocks, threads)
