"""This module holds what a client has prepared or opened, within limits."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from orefold._cube.parameters import Parameters
from orefold._errors import QueryError
from orefold._live.limits import MAX_RESULT_BYTES
from orefold._live.postgres.errors import LIMIT_EXCEEDED
from orefold._live.postgres.results import Rows
from orefold._live.postgres.types import ColumnType

MAX_HELD = 1000
MAX_HELD_BYTES = MAX_RESULT_BYTES

Item = TypeVar("Item")


class Outcome(NamedTuple):
    """An outcome is what a statement gave. If it has rows, the tag is sent with their number."""

    tag: str
    rows: Rows | None = None
    formats: Sequence[int] = ()  # A simple query gets the rows in these.


@dataclasses.dataclass
class Prepared:
    """This is a prepared statement. Once its columns have been described, it keeps to their `types`."""

    text: str
    parameter_oids: list[int]
    types: Sequence[ColumnType] | None = None


@dataclasses.dataclass
class Portal:
    """A portal is a statement with its parameters, or a cursor. It runs when it is first needed."""

    statement: Prepared
    parameters: Parameters
    formats: Sequence[int] = ()
    outcome: Outcome | None = None
    is_held: bool = False  # It outlasts its transaction.


class Registry(Generic[Item]):
    """A registry holds statements or portals by name. The one without a name is replaced freely."""

    def __init__(self, noun: str, if_missing: str, if_taken: str) -> None:
        """The last two are SQLSTATE codes."""
        self._noun, self._if_missing, self._if_taken = noun, if_missing, if_taken
        self._items: dict[str, Item] = {}
        self._sizes: dict[str, int] = {}

    def __getitem__(self, name: str) -> Item:
        self._require(name)
        return self._items[name]

    def _require(self, name: str) -> None:
        if name not in self._items:
            raise QueryError(f"There is no {self._noun} {name!r}.", self._if_missing)

    def add(self, name: str, item: Item, size: int) -> None:
        if name and name in self._items:
            raise QueryError(f"There is a {self._noun} {name!r} already.", self._if_taken)
        self.count_bytes(name, size)
        self._items[name] = item

    def count_bytes(self, name: str, size: int) -> None:
        if not name:
            return
        if len(self._sizes.keys() | {name}) > MAX_HELD or sum(self._sizes.values()) + size > MAX_HELD_BYTES:
            limit = f"{MAX_HELD:,} {self._noun}s, of {MAX_HELD_BYTES >> 20} MiB in all"
            raise QueryError(f"A session can have {limit}. Close some.", LIMIT_EXCEEDED)
        self._sizes[name] = self._sizes.get(name, 0) + size

    def remove(self, name: str, *, must_exist: bool = False) -> None:
        if must_exist:
            self._require(name)
        self._items.pop(name, None)
        self._sizes.pop(name, None)

    def clear(self, keeps: Callable[[Item], bool] = lambda _item: False) -> None:
        for name in [name for name, item in self._items.items() if not keeps(item)]:
            self.remove(name)
