"""This module reads a sheet of a workbook as delimited text, so that titles, headers and types are found as in CSV."""

import bisect
import csv
import dataclasses
import functools
import io
import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.base import FileSplit, listing
from orefold._sources.names import matched
from orefold._sources.reader_memory import require_reader_memory
from orefold._text.content import TextContent, count_lines
from orefold._text.delimited import DelimitedFile
from orefold._text.options import TextOptions, option

_DELIMITER = "\x1f"  # No cell is likely to hold the unit separator, so no row can be mistaken for several.
_STEP_ROWS = 1 << 12
_EXACT_INTEGERS = 1e15


def sheet_options(options: TextOptions) -> TextOptions:
    """Returns the options by which a sheet's text is read."""
    return dataclasses.replace(options, delimiter=_DELIMITER, encoding=None)


class Sheet:
    """A sheet is loaded whole, and then written as text."""

    def __init__(self, path: str, location: str, options: TextOptions) -> None:
        """`location` is where the workbook lies on this machine."""
        import python_calamine

        self._path, self._decimal = path, options.decimal or "."
        self.extra_lines: list[int] = []  # These lines of the text go on with a cell of the line before.
        self.name = ""
        if zipfile.is_zipfile(location):
            with zipfile.ZipFile(location) as archive:
                sizes = sorted(entry.file_size for entry in archive.infolist())
            require_reader_memory(sum(sizes[-2:]), f"the cells of {path}")  # They are a sheet and the shared texts.
        self._location, self._wanted = location, options.sheet
        self._calamine: Any = python_calamine

    def _chosen(self, book: Any) -> Any:
        names, wanted = book.sheet_names, self._wanted
        load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
        if wanted is not None:
            if (name := matched([str(wanted)], names)[0]) in names and isinstance(wanted, str):
                return load(name)
            if not (str(wanted).isdecimal() and int(wanted) < len(names)):
                raise InputError(f"{self._path} has no sheet {wanted!r}. It has {listing(names)}.")
            return load(names[int(wanted)])
        kinds = self._calamine.SheetTypeEnum.WorkSheet, self._calamine.SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == kinds]
        for at, sheet in enumerate(map(load, shown)):
            if sheet.height and (others := shown[at + 1 :]):
                text = f"read the sheet {sheet.name!r}, and not {listing(others)}. To choose, give {option('sheet')}."
                current_settings().tell(f"{self._path}: {text}", False)
            if sheet.height:
                return sheet
        raise InputError(f"{self._path} is empty.")

    def _cell(self, value: float) -> Any:
        if value.is_integer() and abs(value) < _EXACT_INTEGERS:
            return int(value)
        return value if self._decimal == "." else repr(value).replace(".", self._decimal)

    def chunks(self) -> Iterator[bytes]:
        try:
            with Path(self._location).open("rb") as file:
                sheet = self._chosen(self._calamine.CalamineWorkbook.from_filelike(file))
        except self._calamine.CalamineError as error:
            raise InputError(f"{self._path} cannot be read as a workbook: {error}.") from None
        self.name, rows, lines = sheet.name, sheet.iter_rows() if sheet.height else iter(()), 0
        while some := list(itertools.islice(rows, _STEP_ROWS)):
            cells = [[self._cell(one) if type(one) is float else one for one in row] for row in some]
            cells = [row if row.count("") < len(row) else [] for row in cells]
            text = io.StringIO()
            csv.writer(text, delimiter=_DELIMITER).writerows(cells)
            yield (chunk := text.getvalue().encode())
            for number, row in enumerate(cells if count_lines(chunk) > len(cells) else (), lines + 1):
                first = number + len(self.extra_lines) + 1
                self.extra_lines += range(first, first + sum(count_lines(str(one).encode()) for one in row))
            lines += len(cells)


class SheetContent(TextContent):
    """This is a sheet's text, whose places are the sheet's rows."""

    def __init__(self, path: str, options: TextOptions, split: FileSplit, copy: str, sheet: Sheet) -> None:
        super().__init__(path, options, split, copy)
        self.sheet = sheet

    def _place_of_line(self, line: int) -> str:
        return f"{self.path}, row {line - bisect.bisect_right(self.sheet.extra_lines, line)}"


class SheetFile(DelimitedFile):
    """This source reads one sheet of a workbook."""

    content: SheetContent

    def guesses(self) -> str:
        header = "no header" if self.layout.header is None else "a header"
        return f"{counted(len(self.columns), 'column')} in the sheet {self.content.sheet.name!r}, with {header}"
