"""This module defines what `scan` returns for any data: some of its rows and columns, with derived columns."""

import abc
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import pyarrow as pa

from orefold._config import without_notes
from orefold._data.derived import DerivedSource
from orefold._errors import InputError
from orefold._sources.base import Source, TypeHints, listing, read_through, require_columns
from orefold._sources.bound_expressions import BoundExpressions
from orefold._sources.expressions import Expressions
from orefold._sources.names import matched, numbered_names
from orefold._sources.stored_index import ColumnNames, with_stored_index, without

NAMED_ROW = re.compile(r"[Rr]ow (\d+) \((?:counting )?from 0\)")
_NOTHING_LEFT = re.compile(r"The data has no rows\.|There are no baskets\.")


class Selection(Source):
    """This base of the scans of files and of tables applies `columns`, `exclude`, `where` and `derive`.

    Its subclasses are dataclasses with these fields.
    """

    _chosen: list[str] | None
    _excluded: list[str]
    _expressions: Expressions

    @abc.abstractmethod
    def _plain(self) -> Source:
        """Returns a source of all the data's own rows and columns."""

    def _holder(self) -> str:
        """Names the data in messages."""
        return "The data"

    def _up_to_date(self) -> Self:
        return self

    def _whole(self) -> Self:
        """Returns the scan that this is a piece of."""
        return self

    def _rows_before(self) -> int:
        """Counts the rows that earlier pieces keep."""
        return 0

    @functools.cached_property
    def _derived(self) -> DerivedSource:
        return DerivedSource(self._plain(), self._expressions)

    @property
    def _rows(self) -> Source:
        """Returns the rows that are kept, with all the columns."""
        return self._derived if self._expressions else self._plain()

    @functools.cached_property
    def columns(self) -> ColumnNames:
        present = self._rows.columns
        chosen, excluded = self._matched(self._chosen or []), self._matched(self._excluded)
        require_columns(chosen, present, self._holder())
        require_columns(excluded, list(dict.fromkeys(with_stored_index(present))), self._holder())
        return without(present if self._chosen is None else chosen, excluded)

    def to_arrow(self) -> pa.Table:
        """Return all of the rows, in memory, with the types that `orefold describe` shows."""
        latest = self._up_to_date()
        return read_through(
            latest, latest.columns, TypeHints(), lambda schema, rows: pa.Table.from_batches(rows, schema)
        )

    def _has_own_names(self) -> bool:
        return self._rows._has_own_names()

    def _holds_lists(self, name: str) -> bool:
        return self._rows._holds_lists(name)

    def _guesses_types(self) -> bool:
        return self._rows._guesses_types()

    def _matched(self, names: Sequence[str]) -> list[str]:
        """Returns the names as the data spells them."""
        return matched(names, self._rows.columns)

    def _with_expressions(self, expressions: Expressions) -> Self:
        return dataclasses.replace(self, _expressions=expressions)  # type: ignore[type-var]

    def _checked(self) -> Self:
        if self._expressions:
            self._derived.check_names()
        return self

    def _with_saved(self, saved: Expressions) -> Self:
        """Adds the expressions of a model or a cube.

        Where the data lacks what an expression reads, a column of its name is taken as it is. So are columns that
        have no names to go by.
        """
        if not saved:
            return self
        columns = self._plain().columns
        bound = BoundExpressions(self._expressions.over(saved), columns)
        is_unnamed = columns == numbered_names(len(columns))
        derive = {
            name: text
            for name, text in saved.derive.items()
            if bound.can_derive(name) or not (is_unnamed or name in columns)
        }
        if not (derive or saved.where or (saved.timezone and not is_unnamed)):
            return self
        joined = self._expressions.over(dataclasses.replace(saved, derive=derive))
        return self if joined == self._expressions else self._with_expressions(joined)

    def _to_save(self) -> Expressions:
        """Returns the expressions for a model or a cube to keep."""
        return self._derived.to_save() if self._expressions else self._expressions


@contextmanager
def rows_of_the_input(data: Any, *, counts_all_pieces: bool = False) -> Iterator[None]:
    """Rewrites an error that names a row of a scan, so that the user can find the row.

    The error counts only the rows that `where` keeps. Unless `counts_all_pieces`, it counts only those of this piece.
    """
    try:
        yield
    except InputError as error:
        if isinstance(data, Selection) and (found := NAMED_ROW.search(text := str(error))):
            with without_notes():
                place = _place_of_row(data._whole() if counts_all_pieces else data, found)
            place = place[0].upper() + place[1:] if found[0].startswith("R") else place
            error.args = (text[: found.start()] + place + text[found.end() :],)
        if isinstance(data, Selection) and data._expressions.where and _NOTHING_LEFT.fullmatch(str(error)):
            error.args = (f"{error} No row meets {listing(data._expressions.where)}.",)
        raise


def _place_of_row(scan: Selection, found: re.Match[str]) -> str:
    row = int(found[1])
    if not (scan._expressions.where or (scan._expressions.derive and scan._guesses_types())):
        return found[0].replace(found[1], str(row + scan._rows_before()), 1)
    try:
        return scan._rows._place_of_row(row)
    except InputError:  # A stream cannot be read again, and other ranks or partitions may have the row.
        return f"row {row} of those that the filter keeps (counting from 0)"
