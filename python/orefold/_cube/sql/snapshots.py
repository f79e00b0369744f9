"""This module holds one state of a cube for the queries that read it, with what they have worked out from it."""

import functools
import json

import numpy as np
import pyarrow as pa

from orefold import _core
from orefold._config import engine_settings
from orefold._cube.lookup_tables import from_bytes
from orefold._cube.sql.catalogue import Catalogue
from orefold._record.record import parsing
from orefold._sources.expressions import Expressions


class Snapshot:
    """A snapshot never changes, so a query's parts all see the same rows."""

    def __init__(self, core: _core.Snapshot, earlier: "Snapshot | None") -> None:
        self.core = core
        self._outline = core.dimensions(), core.measures(), core.pairs(), core.metadata_value("expressions")
        self._members: dict[int, pa.Table] = {}
        self._tables: dict[str, pa.Table] = {}
        if earlier is not None and earlier._outline == self._outline:
            self.__dict__ |= {
                name: value for name, value in vars(earlier).items() if name in ("catalogue", "expressions")
            }

    @functools.cached_property
    def expressions(self) -> Expressions:
        with parsing():
            return Expressions.from_json(json.loads(text)) if (text := self._outline[3]) else Expressions()

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        dimensions, measures, pairs, _ = self._outline
        return Catalogue(dimensions, measures, pairs, self.expressions.derive, {})

    def members(self, axis: int) -> pa.Table:
        """Returns a dimension's members: each one's `code`, and the `first` and with a grain the `last` value in it."""
        if axis not in self._members:
            with engine_settings("cpu") as settings:
                table = pa.table(self.core.members(axis, settings))
            self._members[axis] = table.append_column("code", pa.array(np.arange(len(table))))
        return self._members[axis]

    def table(self, name: str) -> pa.Table:
        if name not in self._tables:
            self._tables[name] = from_bytes(self.core.table(name))
        return self._tables[name]
