"""This module answers a client's queries from the served cubes, their lookup tables and the catalogue."""

import collections
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa

from orefold import _core
from orefold._cube.parameters import Parameters
from orefold._cube.querying import Request
from orefold._cube.sql.cutting import FACTS
from orefold._cube.sql.queries import Database, is_named_in
from orefold._cube.sql.snapshots import Snapshot
from orefold._errors import NoRawRows, QueryError, UnsupportedQuery
from orefold._live.limits import MAX_RESULT_BYTES
from orefold._live.postgres.catalogue import Catalogue, Relation
from orefold._live.postgres.column_names import with_usual_names
from orefold._live.postgres.dialect import Translator, for_engine
from orefold._live.postgres.parameter_types import parameter_oids
from orefold._live.postgres.types import TEXT
from orefold._live.postgres.values import null_of
from orefold._live.postgres.variables import Variables
from orefold._live.served import ServedCube
from orefold._sources.base import listing

Snapshots = dict[str, _core.Snapshot]  # A cube that is not in it is read as it is now, and is then added.


class Tables:
    """These are the tables that all sessions share. They are found by their names in lower case."""

    def __init__(self, cubes: Sequence[ServedCube]) -> None:
        self._names = {each.table.lower(): each.table for each in cubes}
        self._cubes = {each.table.lower(): each.cube._served_as(each.table.lower()) for each in cubes}
        self._device = cubes[0].cube._device

    def zone(self) -> str:
        """Returns the time zone that a session starts with."""
        return self._held(next(iter(self._cubes)), {}).zone

    def snapshots(self) -> Snapshots:
        return {name: cube.snapshot() for name, cube in self._cubes.items()}

    def answer(self, query: str, parameters: Parameters, snapshots: Snapshots, variables: Variables) -> pa.Table:
        table = self._answer_in_engine(query, parameters, snapshots, variables.chosen_zone)
        if table is not None:
            return with_usual_names(table, query)
        with self._database(query, snapshots, variables) as database:
            return database.answer(query, parameters, self._device, MAX_RESULT_BYTES)

    def describe(
        self, query: str, declared: list[int], snapshots: Snapshots, variables: Variables
    ) -> tuple[list[int], pa.Table]:
        """Returns the OIDs of a query's parameters, some of which the client has declared, and its columns."""
        with self._database(query, snapshots, variables) as database:
            oids = parameter_oids(query, declared, _columns_for(query, database.cubes))
            nulls = {str(number): null_of(oid) for number, oid in enumerate(oids, 1)}
            return [oid or TEXT.oid for oid in oids], database.describe(query, nulls)

    def _held(self, name: str, snapshots: Snapshots) -> Snapshot:
        if name not in snapshots:
            snapshots[name] = self._cubes[name].snapshot()
        return self._cubes[name].held(snapshots[name])

    def _answer_in_engine(
        self, query: str, parameters: Parameters, snapshots: Snapshots, zone: str | None
    ) -> pa.Table | None:
        """Returns `None` for a query that needs DuckDB."""
        for name in (name for name in self._cubes if name in query.lower()):
            held = self._held(name, snapshots)
            if zone and any(own != zone and column.lower() in query.lower() for column, own in held.zones.items()):
                continue  # The engine has only the cube's own calendar.
            if (text := for_engine(query, parameters, held.columns)) is None:
                return None
            try:
                request = Request(text, parameters, {})
                return self._cubes[name].answer_in_engine(held.core, request, self._device, MAX_RESULT_BYTES)
            except UnsupportedQuery:
                pass
        return None

    @contextmanager
    def _database(self, query: str, snapshots: Snapshots, variables: Variables) -> Iterator[Database]:
        cubes = {name: self._held(name, snapshots) for name in self._cubes}
        lookups = self._lookup_tables(cubes)

        def relations() -> Iterator[Relation]:
            yield from (Relation.of_cube(self._names[name], cube) for name, cube in cubes.items())
            yield from (Relation(name, load().schema) for name, load in lookups.items())

        catalogue = Catalogue(relations, variables)
        tables = catalogue.tables() | {name.lower(): load for name, load in lookups.items()}
        named = ({FACTS: next(iter(cubes.values()))} if len(cubes) == 1 else {}) | cubes

        def schema_of(name: str) -> pa.Schema | None:
            return named[name].columns if name in named else tables[name]().schema if name in tables else None

        translator = Translator(query, catalogue, variables, schema_of, _columns_for(query, named))
        try:
            yield Database(named, tables, variables.chosen_zone, translator.translated)
        except NoRawRows:
            name = next((name for name in cubes if is_named_in(query, name)), next(iter(cubes)))
            raise QueryError(_why_no_rows(self._names[name], cubes[name])) from None

    def _lookup_tables(self, cubes: dict[str, Snapshot]) -> dict[str, Callable[[], pa.Table]]:
        """A lookup table whose name another table has too gets its cube's name before it."""
        owned = [(owner, name) for owner, cube in cubes.items() for name in cube.core.table_names()]
        counts = collections.Counter([*cubes, *(name.lower() for _, name in owned)])
        return {
            name if counts[name.lower()] == 1 else f"{self._names[owner]}_{name}": functools.partial(
                _lookup_table, cubes[owner], name
            )
            for owner, name in owned
        }


def _columns_for(query: str, cubes: Mapping[str, Snapshot]) -> dict[str, pa.DataType]:
    """Returns the columns of the cubes that a query names. One that has different types in them gets none."""
    columns: dict[str, pa.DataType] = {}
    for field in (field for name, cube in cubes.items() if is_named_in(query, name) for field in cube.columns):
        name = field.name.lower()
        columns[name] = field.type if columns.get(name, field.type) == field.type else pa.null()
    return columns


def _lookup_table(cube: Snapshot, name: str) -> pa.Table:
    """Unsigned integers of 32 bits are widened, since clients get that type as OIDs."""
    table = cube.table(name)
    return table.cast(
        pa.schema(each.with_type(pa.int64()) if each.type == pa.uint32() else each for each in table.schema)
    )


def _why_no_rows(name: str, cube: Snapshot) -> str:
    dimensions = [*dict.fromkeys(each.name for each in cube.catalogue.dimensions)]
    sums = [
        f" or sum({measure})" for measure, _, kept in cube.core.measures() if "sum" in kept and measure.isidentifier()
    ]
    grouping = f", and group by any of {listing(dimensions)}" if dimensions else ""
    return (
        f"{name} holds totals and not single rows, so it cannot list rows. "
        f"Ask for a total such as count(*){''.join(sums[:1])}{grouping}."
    )
