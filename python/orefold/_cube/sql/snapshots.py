"""This module holds one state of a cube for the queries that read it, with what they have worked out from it."""

import functools
import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from orefold import _core
from orefold._config import engine_settings
from orefold._cube.lookup_tables import from_bytes
from orefold._cube.sql.catalogue import Catalogue
from orefold._record.record import parsing
from orefold._sources.expressions import Expressions
from orefold._text.types import type_named

_OF_OUTLINE = ("catalogue", "columns", "expressions", "zones")  # New rows leave these as they are.


class Snapshot:
    """A snapshot never changes, so a query's parts all see the same rows."""

    def __init__(self, core: _core.Snapshot, earlier: "Snapshot | None", *, has_periods: bool) -> None:
        self.core, self._has_periods = core, has_periods
        self._outline = core.dimensions(), core.measures(), core.pairs(), core.metadata_value("expressions")
        self._members: dict[int, pa.Table] = {}
        self._tables: dict[str, pa.Table] = {}
        if earlier is not None and earlier._outline == self._outline:
            self.__dict__ |= {name: value for name, value in vars(earlier).items() if name in _OF_OUTLINE}

    @functools.cached_property
    def expressions(self) -> Expressions:
        with parsing():
            return Expressions.from_json(json.loads(text)) if (text := self._outline[3]) else Expressions()

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        return self.catalogue_with({})

    def catalogue_with(self, others: Mapping[str, str]) -> Catalogue:
        dimensions, measures, pairs, _ = self._outline
        catalogue = Catalogue(dimensions, measures, pairs, self.expressions.derive, others)
        if self._has_periods:
            catalogue.add_periods()
        return catalogue

    @functools.cached_property
    def columns(self) -> pa.Schema:
        """Returns the columns that the cube keeps something of."""
        fields = []
        for name, kind in self.catalogue.types.items():
            zone = self.zones.get(name)
            own = pa.string() if kind == "null" else type_named(kind.partition(" ")[0])
            fields.append((name, pa.timestamp(own.unit, zone) if zone else own))
            if period := self.catalogue.periods.get(name):
                fields.append((period, pa.timestamp("us", zone)))
        return pa.schema(fields)

    @functools.cached_property
    def zones(self) -> dict[str, str]:
        """Returns the zone of each column of times that has one."""
        return {name: zone for name, kind in self.catalogue.types.items() if (zone := kind.partition(" ")[2])}

    @property
    def zone(self) -> str:
        return next(iter(self.zones.values()), self.expressions.timezone or "UTC")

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
