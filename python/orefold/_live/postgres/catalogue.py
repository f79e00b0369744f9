"""This module fills PostgreSQL's catalogue for the served tables. DuckDB reads it as it does any lookup table."""

import dataclasses
import functools
import zlib
import zoneinfo
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import pyarrow as pa

from orefold._cube.sql.snapshots import Snapshot
from orefold._live.postgres.catalogue_columns import INFORMATION_SCHEMA, PG_CATALOG, schema_of
from orefold._live.postgres.types import AS_TEXT, NUMERIC, TYPES, ColumnType, column_type
from orefold._live.postgres.variables import Variables

SCHEMAS = {"pg_catalog": 11, "public": 2200, "information_schema": 13_000}

_OWNER, _OWNER_NAME = 10, "orefold"
_HEAP, _TABLESPACE = 2, 1663
_FIRST_OWN_OID = 16_384  # PostgreSQL keeps those below for itself.
_DEFAULTS = {pa.int64(): 0, pa.bool_(): False}

Rows = Iterable[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Relation:
    """A relation is a table as the catalogue describes it."""

    name: str
    columns: pa.Schema
    comment: str = "A lookup table."
    column_comments: Mapping[str, str] = dataclasses.field(default_factory=dict)
    schema: str = "public"

    @classmethod
    def of_cube(cls, name: str, cube: Snapshot) -> Self:
        comments = {name: f"A measure, with {', '.join(kept)}." for name, _, kept in cube.core.measures()}
        for each in {each.name: each for each in reversed(cube.catalogue.dimensions)}.values():
            comments[each.name] = f"A dimension, by the {each.grain}." if each.is_truncated else "A dimension."
            if period := cube.catalogue.periods.get(each.name):
                comments[period] = f"The start of the {each.grain} of {each.name}. It takes any filter."
        return cls(name, cube.columns, "A cube. It gives aggregates, and no single rows.", comments)

    @property
    def oid(self) -> int:
        """A table keeps its OID when others come and go."""
        return _FIRST_OWN_OID + zlib.crc32(f"{self.schema}.{self.name}".encode()) % (2**31 - _FIRST_OWN_OID)

    def numbered_columns(self) -> Iterator[tuple[int, str, ColumnType]]:
        for number, field in enumerate(self.columns, 1):
            yield number, field.name, column_type(field.type) or AS_TEXT


class Catalogue:
    """A catalogue serves one query, and fills only the tables that it reads."""

    def __init__(self, served: Callable[[], Iterable[Relation]], variables: Variables) -> None:
        self._load_served, self._variables = served, variables

    def tables(self) -> dict[str, Callable[[], pa.Table]]:
        names = {name: name for name in PG_CATALOG} | {f"pg_catalog.{name}": name for name in PG_CATALOG}
        names |= {f"information_schema.{name}": name for name in INFORMATION_SCHEMA}
        return {written: functools.partial(self._table, name) for written, name in names.items()}

    def oid_of(self, kind: str, written: str) -> int | None:
        """Finds what a cast to REGCLASS, REGNAMESPACE or REGTYPE names."""
        name = written.replace('"', "").lower().removeprefix("pg_catalog.").removeprefix("public.")
        if kind == "REGNAMESPACE":
            return SCHEMAS.get(name)
        if kind == "REGTYPE":
            return next((each.oid for each in TYPES if name in (each.name, each.sql_name)), None)
        return next((each.oid for each in self._relations if each.name.lower() == name), None)

    @functools.cached_property
    def _served(self) -> list[Relation]:
        return [*self._load_served()]

    @property
    def _relations(self) -> list[Relation]:
        return self._served + [Relation(name, schema_of(name), schema="pg_catalog") for name in PG_CATALOG]

    def _table(self, name: str) -> pa.Table:
        """A number that a row leaves out is 0, as for no object. A flag is false, and anything else is NULL."""
        schema = schema_of(name)
        rows: Rows = getattr(self, f"_rows_of_{name}", list)()
        defaults = {field.name: _DEFAULTS.get(field.type) for field in schema}
        return pa.Table.from_pylist([{**defaults, **row} for row in rows], schema)

    def _rows_of_pg_am(self) -> Rows:
        return [{"oid": _HEAP, "amname": "heap", "amtype": "t"}]

    def _rows_of_pg_attribute(self) -> Rows:
        for relation in self._served:
            for number, name, kind in relation.numbered_columns():
                yield {
                    "attrelid": relation.oid,
                    "attname": name,
                    "attnum": number,
                    "atttypid": kind.oid,
                    "attlen": kind.size,
                    "atttypmod": kind.modifier,
                    "attndims": int(kind.is_array),
                    "attstattarget": -1,
                    "attstorage": "p",
                    "attislocal": True,
                    **dict.fromkeys(["attcompression", "attidentity", "attgenerated"], ""),
                }

    def _rows_of_pg_class(self) -> Rows:
        for relation in self._relations:
            yield {
                "oid": relation.oid,
                "relname": relation.name,
                "relnamespace": SCHEMAS[relation.schema],
                "relnatts": len(relation.columns),
                "relowner": _OWNER,
                "relam": _HEAP,
                "reltuples": -1,
                "relkind": "r",
                "relpersistence": "p",
                "relreplident": "d",
                "relispopulated": True,
            }

    def _rows_of_pg_database(self) -> Rows:
        own = {"oid": _FIRST_OWN_OID, "datname": self._variables.database, "datdba": _OWNER, "datallowconn": True}
        own |= {"dattablespace": _TABLESPACE}
        return [own | {"encoding": 6, "datconnlimit": -1, "datlocprovider": "c", "datcollate": "C", "datctype": "C"}]

    def _rows_of_pg_description(self) -> Rows:
        tables = self.oid_of("REGCLASS", "pg_class")
        for relation in self._served:
            comments = {number: relation.column_comments.get(name) for number, name, _ in relation.numbered_columns()}
            for number, comment in ({0: relation.comment} | comments).items():
                if comment:
                    yield {"objoid": relation.oid, "classoid": tables, "objsubid": number, "description": comment}

    def _rows_of_pg_namespace(self) -> Rows:
        return [{"oid": oid, "nspname": name, "nspowner": _OWNER} for name, oid in SCHEMAS.items()]

    def _rows_of_pg_roles(self) -> Rows:
        return [{"oid": _OWNER, "rolname": _OWNER_NAME, "rolinherit": True, "rolcanlogin": True, "rolconnlimit": -1}]

    def _rows_of_pg_settings(self) -> Rows:
        return [{"name": name, "setting": self._variables.get(name)} for name in self._variables.values]

    def _rows_of_pg_tables(self) -> Rows:
        return [{"schemaname": "public", "tablename": each.name, "tableowner": _OWNER_NAME} for each in self._served]

    def _rows_of_pg_tablespace(self) -> Rows:
        return [{"oid": _TABLESPACE, "spcname": "pg_default"}]

    def _rows_of_pg_timezone_names(self) -> Rows:
        return [{"name": name} for name in sorted(zoneinfo.available_timezones())]

    def _rows_of_pg_type(self) -> Rows:
        common = {"typnamespace": SCHEMAS["pg_catalog"], "typowner": _OWNER, "typtype": "b", "typisdefined": True}
        common |= {"typdelim": ",", "typstorage": "p", "typtypmod": -1}
        for kind in TYPES:
            own = {"oid": kind.oid, "typname": kind.name, "typlen": kind.size, "typarray": kind.array_oid}
            yield common | own | {"typcategory": kind.category} | _functions_of(kind.name)
            own = {"oid": kind.array_oid, "typname": f"_{kind.name}", "typlen": -1, "typelem": kind.oid}
            yield common | own | {"typcategory": "A"} | _functions_of("array")

    def _rows_of_columns(self) -> Rows:
        for relation in self._served:
            for number, name, kind in relation.numbered_columns():
                has_digits = kind.base is NUMERIC and not kind.is_array
                yield self._place_of(relation) | {
                    "column_name": name,
                    "ordinal_position": number,
                    "data_type": "ARRAY" if kind.is_array else kind.base.sql_name,
                    "udt_schema": "pg_catalog",
                    "udt_name": "_" * kind.is_array + kind.base.name,
                    "numeric_precision": kind.sent_as.precision if has_digits else None,
                    "numeric_scale": kind.sent_as.scale if has_digits else None,
                    **dict.fromkeys(["character_maximum_length", "datetime_precision"]),
                    **{"is_nullable": "YES", "is_identity": "NO", "is_generated": "NEVER", "is_updatable": "NO"},
                }

    def _rows_of_schemata(self) -> Rows:
        database = self._variables.database
        return [{"catalog_name": database, "schema_name": name, "schema_owner": _OWNER_NAME} for name in SCHEMAS]

    def _rows_of_tables(self) -> Rows:
        return [
            self._place_of(each) | {"table_type": "BASE TABLE", "is_insertable_into": "NO"} for each in self._served
        ]

    def _place_of(self, relation: Relation) -> dict[str, Any]:
        return {"table_catalog": self._variables.database, "table_schema": "public", "table_name": relation.name}


def _functions_of(name: str) -> dict[str, str]:
    """ADBC knows a type by the name of the function that reads it."""
    stem = f"{name}_" if name.startswith(("array", "date", "interval", "json", "numeric", "time", "uuid")) else name
    return {"typinput": f"{stem}in", "typoutput": f"{stem}out", "typreceive": f"{stem}recv", "typsend": f"{stem}send"}
