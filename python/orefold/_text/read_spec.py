"""This module records how the first file of a model or a cube was read, so that later files are read alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from orefold._sources.names import loosely, numbered_names
from orefold._text.content import Head, TextContent
from orefold._text.layout import TextLayout, guess_layout, split_rows
from orefold._text.options import TextOptions
from orefold._text.types import name_of
from orefold._text.value_format import ValueFormat

_MOST_TITLE_BYTES = 1 << 16
_VALUE_OPTIONS = ("decimal", "thousands", "missing", "encoding", "date_format", "sheet", "on_bad_lines")


@dataclasses.dataclass(frozen=True)
class ReadSpec:
    """A spec has the options that were given for the first file, and the guesses that the file settled."""

    options: TextOptions
    delimiter: str | None  # JSON Lines has none.
    header: Sequence[str] | None  # These are the cells of the first row, if that was a header.
    columns: Sequence[str]
    date_formats: Mapping[str, str]  # The key is a column's name.

    def as_json(self) -> dict[str, Any]:
        types = {name: name_of(kind) for name, kind in self.options.types.items()}
        return vars(self) | {"options": vars(self.options) | {"types": types}}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "ReadSpec":
        options = TextOptions.of(**fields["options"])
        return cls(
            options, fields["delimiter"], fields["header"], list(fields["columns"]), dict(fields["date_formats"])
        )

    def with_date_formats(self, later: Mapping[str, str]) -> "ReadSpec":
        """Adds the date formats that a later file has settled, for columns that the first one left open."""
        return dataclasses.replace(self, date_formats={**later, **self.date_formats})

    def inherited_value_options(self, given: TextOptions) -> dict[str, Any]:
        """Returns the options for values that apply to a later file, since none that is given takes their place."""
        kept = {name: getattr(self.options, name) for name in _VALUE_OPTIONS if name in self.options.given()}
        if given.decimal not in (None, self.options.decimal or "."):
            kept.pop("thousands", None)
        if given.thousands is not None and given.thousands == self.options.decimal:
            kept.pop("decimal")
        return {name: value for name, value in kept.items() if name not in given.given()}

    def with_value_options(self, given: TextOptions) -> TextOptions:
        return dataclasses.replace(given, **self.inherited_value_options(given))

    def with_keys(self, given: TextOptions) -> TextOptions:
        """Returns the options for a later file of JSON Lines."""
        return given if given.names or self.delimiter else dataclasses.replace(given, names=self.options.names)

    def with_layout(self, given: TextOptions, content: TextContent, head: Head) -> TextOptions:
        """Returns the options for a later file of delimited text.

        One that is plainly laid out otherwise is guessed afresh.
        """
        if self.delimiter is None:
            return given
        skip = self.options.skip if given.skip is None else given.skip
        kept = dataclasses.replace(given, skip=skip, delimiter=given.delimiter or self.delimiter)
        if skip == given.skip and self._is_repeated_in(head, kept):
            return dataclasses.replace(kept, header=True, names=given.names or self.options.names)
        for test in (self._under_known_header, self._without_known_header, self._after_part_of_a_row):
            for options in (kept, given):
                top = head if options.skip == given.skip else Head.read(content.open(), options.skip)
                if top.text.strip() and (fitting := test(options, top)):
                    return fitting
        return self._without_rows(kept, content) or given

    def _is_repeated_in(self, head: Head, options: TextOptions) -> bool:
        """Returns whether the file starts with the very same header, which is usual and quick to tell."""
        rows = split_rows(head.lines[0], str(options.delimiter))
        return options.header is not False and bool(rows) and rows[0].cells == self.header

    def _under_known_header(self, options: TextOptions, head: Head) -> TextOptions | None:
        cells = _layout(head, dataclasses.replace(options, header=True)).header or []
        known = {loosely(name): name for name in self.options.names or ()}
        known |= {loosely(cell): name for cell, name in zip(self.header or (), self.columns, strict=False) if cell}
        found = sum(loosely(cell) in known for cell in cells)
        if options.header is False or 2 * found <= min(len(self.columns), len(cells)):
            return None
        if options.names or not self.options.names:
            return dataclasses.replace(options, header=True)
        used_width = _layout(head, dataclasses.replace(options, header=True)).used_width
        own = zip([*cells, *[""] * used_width], numbered_names(used_width), strict=False)
        names = [known.get(loosely(cell), cell or number) for cell, number in own]
        return dataclasses.replace(options, header=True, names=names)

    def _without_known_header(self, options: TextOptions, head: Head) -> TextOptions | None:
        """Tries the file without the known header.

        Columns are matched by position, so their number must be the same.
        """
        layout, header = _layout(head, options), options.header
        if header is None and self.header is None and (self.options.header is False or layout.is_header_doubtful):
            header = False
        has_header = layout.header is not None and header is not False
        if not layout.used_width <= len(self.columns) <= layout.width or (has_header and not self.options.names):
            return None
        has_names = self.header is not None or self.options.names is not None
        return dataclasses.replace(options, header=header, names=options.names or (self.columns if has_names else None))

    def _after_part_of_a_row(self, options: TextOptions, head: Head) -> TextOptions | None:
        """Tries the file as one that has no header and starts within a line, which rotation may leave."""
        rows, rest = split_rows(head.lines[0], options.delimiter or ","), head._replace(lines=head.lines[1:])
        cells = rows[0].cells if rows else []
        may_be_header = len(cells) >= len(self.columns) and not any(map(ValueFormat(options).is_value, cells))
        if options.header or options.skip or may_be_header or not rest.text.strip():
            return None
        layout = _layout(rest, dataclasses.replace(options, skip=0))
        if layout.width != len(self.columns) or (layout.header and not layout.is_header_doubtful):
            return None
        return dataclasses.replace(options, header=False, skip=0, names=options.names or self.columns)

    def _without_rows(self, options: TextOptions, content: TextContent) -> TextOptions | None:
        """Tries the file as one that ends with the known header.

        Otherwise, titles are recognised by the rows below them.
        """
        with content.open() as stream:
            *titles, last = stream.read(_MOST_TITLE_BYTES).decode(errors="replace").rstrip().splitlines() or [""]
        if not self._is_repeated_in(Head(0, 0, [last], None), options):
            return None
        are_titles = all(
            2 * row.filled <= len(self.columns) + 1 for row in split_rows("\n".join(titles), str(options.delimiter))
        )
        names = options.names or self.options.names
        return dataclasses.replace(options, skip=len(titles), header=True, names=names) if are_titles else None


def _layout(head: Head, options: TextOptions) -> TextLayout:
    return guess_layout(head, options, ValueFormat(options))
