"""This module says how to declare a cube so that it answers a query which it refuses."""

import dataclasses
import shlex
from collections.abc import Callable, Mapping

import pyarrow as pa

from orefold._cube.sql.grains import nests_in
from orefold._cube.sql.needs import Needs, declaration_of
from orefold._cube.sql.scopes import UnknownColumn
from orefold._cube.sql.session import session_in
from orefold._cube.sql.snapshots import Snapshot
from orefold._cube.sql.statement import with_place
from orefold._cube.sql.trees import NotKept, Refusal, quoted
from orefold._errors import IncompleteDeclaration, InputError
from orefold._sources.sql_trees import Node
from orefold._text.types import type_named

_MAX_UNKNOWN_COLUMNS = 16


def _needs_of(
    table: str, snapshot: Snapshot, query: Node, tables: Mapping[str, Callable[[], pa.Table]]
) -> Needs | None:
    """Each name that the cube lacks is taken for a column of the data."""
    unknown: dict[str, str] = {}
    for _ in range(_MAX_UNKNOWN_COLUMNS):
        catalogue = snapshot.catalogue_with(unknown)
        kinds = {name: catalogue.types.get(name, "null") for name in catalogue.columns}
        schema = pa.schema(
            {name: pa.null() if kind == "null" else type_named(kind.partition(" ")[0]) for name, kind in kinds.items()}
        )
        try:
            with session_in("UTC") as session:
                needs = Needs(session, catalogue, schema)
                needs.add_query(query, tables, checks_the_rest=False, name=table)
                return needs
        except UnknownColumn as error:
            unknown[error.name] = "null"
        except Refusal:
            break
    return None


def _written_out(measure: str, derive: Mapping[str, str]) -> str:
    for name, text in sorted(derive.items(), key=lambda item: -len(item[0])):
        measure = measure.replace(quoted(name), text if "  " in name or "'" in name else name)
    return measure


@dataclasses.dataclass(frozen=True)
class Advice:
    """This is all that a cube's declaration lacks for a query."""

    dimensions: list[str]
    measures: list[str]
    replaced: list[str]  # These dimensions give way to finer grains.

    def in_python(self) -> str:
        added = " and ".join(f"{name}={texts!r}" for name, texts in self.added())
        return f"with {added} too" + (f", and without {self.replaced!r}" if self.replaced else "")

    def as_options(self) -> str:
        added = " ".join(
            f"--{name} {shlex.quote(_as_item(name, text))}" for name, texts in self.added() for text in texts
        )
        return f"with {added} too" + (f", and without {', '.join(self.replaced)}" if self.replaced else "")

    def added(self) -> list[tuple[str, list[str]]]:
        return [pair for pair in (("dimensions", self.dimensions), ("measures", self.measures)) if pair[1]]


def _as_item(option: str, text: str) -> str:
    """A name that has a comma needs quotes in an option's list."""
    return quoted(text) if option == "dimensions" and set(text) & set(',"') else text


def _hint_at_table(column: str, query: str, tables: Mapping[str, Callable[[], pa.Table]]) -> str:
    """Names a lookup table that has a column, unless the query reads it already."""
    for name, load in tables.items():
        if name not in query.lower() and column.lower() in map(str.lower, load().column_names):
            return f"The lookup table {name} has one, and may be joined. "
    return ""


def refusal_with_advice(
    refusal: NotKept,
    text: str,
    table: str,
    snapshot: Snapshot,
    query: Node,
    tables: Mapping[str, Callable[[], pa.Table]],
) -> InputError:
    """Returns the error for a query that the cube keeps too little for."""
    start = "To answer it, build the cube"
    if isinstance(refusal, UnknownColumn):
        if not refusal.is_of_facts:
            return with_place(refusal, text)
        start = f"{_hint_at_table(refusal.name, text, tables)}If the data has it, build the cube"
    needs = _needs_of(table, snapshot, query, tables)
    if needs and snapshot.core.is_from_queries():
        return with_place(refusal, text, f"{start} again, with this query among its queries.")
    if not needs or not (advice := _advice_from(needs, snapshot)).added():
        return with_place(refusal, text)
    in_python, as_options = (
        str(with_place(refusal, text, f"{start} {each}.")) for each in (advice.in_python(), advice.as_options())
    )
    return IncompleteDeclaration(in_python, as_options, refusal.sqlstate)


def _advice_from(needs: Needs, snapshot: Snapshot) -> Advice:
    held = {each.name: each.grain for each in reversed(snapshot.catalogue.dimensions)}
    dimensions, replaced = [], []
    for name, grain in needs.grains().items():
        if name not in held or not nests_in(needs.finest(name, [held[name]]), grain):
            dimensions.append(declaration_of(name, needs.finest(name, [grain, held.get(name, grain)])))
            replaced += [declaration_of(name, held[name])] if name in held else []
    return Advice(dimensions, [_written_out(measure, needs.derive) for measure in needs.measures], replaced)
