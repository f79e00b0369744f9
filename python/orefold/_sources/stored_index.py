"""This module handles the row index that pandas and Dask store among the columns of Parquet and Arrow data."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from orefold._config import current_settings

if TYPE_CHECKING:
    import pyarrow as pa

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class ColumnNames(list[str]):
    """This lists the names of a table's columns.

    A stored index is not listed, but it can be read by its name. So can the `hidden` columns, such as whole structs.
    """

    def __init__(self, listed: Iterable[str], stored_index: Iterable[str] = (), hidden: Iterable[str] = ()) -> None:
        super().__init__(listed)
        self.stored_index, self.hidden = list(stored_index), list(hidden)
        self._is_noted = False

    @classmethod
    def of(cls, schema: "pa.Schema") -> "ColumnNames":
        levels = (schema.pandas_metadata or {}).get("index_columns", ())
        index = [name for name in schema.names if name in levels or _UNNAMED_INDEX.fullmatch(name)]
        return cls((name for name in schema.names if name not in index), index)

    def note_unread_index(self, read: Sequence[str], holder: str = "the data") -> None:
        """Tells the first reader of all the listed columns about a named index that it leaves out."""
        if self._is_noted or not self.stored_index or not set(read).issuperset(self):
            return
        self._is_noted = True
        if unread := [name for name in self.stored_index if name not in read and not _UNNAMED_INDEX.fullmatch(name)]:
            text = (
                f"The pandas index of {holder}, {', '.join(map(repr, unread))}, is left out. To use it, name it in "
                "--columns or in columns= of of.scan, or call reset_index() before storing the table."
            )
            current_settings().tell(text, False)


def stored_index_of(names: Sequence[str]) -> list[str]:
    return names.stored_index if isinstance(names, ColumnNames) else []


def hidden_of(names: Sequence[str]) -> list[str]:
    return names.hidden if isinstance(names, ColumnNames) else []


def renamed(names: Sequence[str], spellings: Sequence[str]) -> ColumnNames:
    """Returns the names with a new spelling for each of those that `with_stored_index` gives."""
    listed, hidden = len(names), len(names) + len(stored_index_of(names))
    return ColumnNames(spellings[:listed], spellings[listed:hidden], spellings[hidden:])


def without(names: Sequence[str], excluded: Collection[str]) -> ColumnNames:
    """Leaves out some names, and the fields of any struct among them."""
    fields = tuple(f"{name}." for name in excluded if name in hidden_of(names))
    groups = (names, stored_index_of(names), hidden_of(names))
    return ColumnNames(
        *([name for name in of if name not in excluded and not name.startswith(fields)] for of in groups)
    )


def with_stored_index(names: Sequence[str]) -> list[str]:
    """Returns all the names that a reader may ask for."""
    return [*names, *stored_index_of(names), *hidden_of(names)]
