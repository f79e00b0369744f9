"""This module names the cubes that the servers offer."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from orefold._cube.cube import Cube
from orefold._errors import InputError


@dataclasses.dataclass(frozen=True)
class ServedCube:
    """A served cube has its folder's name. `following` returns the state of the log that it follows, if any."""

    name: str
    cube: Cube
    following: Callable[[], dict[str, Any] | None] = lambda: None

    @property
    def table(self) -> str:
        return _table_name(self.name)


def _table_name(name: str) -> str:
    return name.removesuffix(".cube") or name


def names_of(folders: Sequence[Path]) -> list[str]:
    """Returns the names of the folders, which must give different tables."""
    names = [folder.resolve().name.encode(errors="replace").decode() for folder in folders]
    tables = [_table_name(name).lower() for name in names]
    for position, table in enumerate(tables):
        if (first := tables.index(table)) < position:
            raise InputError(f"{folders[first]} and {folders[position]} would both be called {table}. Rename one.")
    return names
