"""This module says how to declare a cube so that it answers a query which it refuses."""

from collections.abc import Callable, Mapping

import pyarrow as pa

from orefold._cube.sql.catalogue import Catalogue
from orefold._cube.sql.grains import nests_in
from orefold._cube.sql.needs import Needs, declaration_of
from orefold._cube.sql.scopes import UnknownColumn
from orefold._cube.sql.session import session_in
from orefold._cube.sql.snapshots import Snapshot
from orefold._cube.sql.trees import Refusal, quoted
from orefold._sources.sql_trees import Node
from orefold._text.types import type_named

_MAX_UNKNOWN_COLUMNS = 16


def _needs_of(snapshot: Snapshot, query: Node, tables: Mapping[str, Callable[[], pa.Table]]) -> Needs | None:
    """Each name that the cube lacks is taken for a column of the data."""
    core, unknown = snapshot.core, dict[str, str]()
    for _ in range(_MAX_UNKNOWN_COLUMNS):
        catalogue = Catalogue(core.dimensions(), core.measures(), core.pairs(), snapshot.expressions.derive, unknown)
        kinds = {name: catalogue.types.get(name, "null") for name in catalogue.columns}
        schema = pa.schema(
            {name: pa.null() if kind == "null" else type_named(kind.partition(" ")[0]) for name, kind in kinds.items()}
        )
        try:
            with session_in("UTC") as session:
                needs = Needs(session, catalogue, schema)
                needs.add_query(query, tables, checks_the_rest=False)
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


def advice_for(snapshot: Snapshot, query: Node, tables: Mapping[str, Callable[[], pa.Table]]) -> str:
    """Returns a sentence with all that the declaration lacks, or nothing if no declaration would do."""
    if (needs := _needs_of(snapshot, query, tables)) is None:
        return ""
    if snapshot.core.is_from_queries():
        return "Add this query to those that the cube is built from."
    held = {each.name: each.grain for each in reversed(snapshot.catalogue.dimensions)}
    dimensions, replaced = [], []
    for name, grain in needs.grains().items():
        if name not in held or not nests_in(needs.finest(name, [held[name]]), grain):
            dimensions.append(declaration_of(name, needs.finest(name, [grain, held.get(name, grain)])))
            replaced += [declaration_of(name, held[name])] if name in held else []
    measures = [_written_out(measure, needs.derive) for measure in needs.measures]
    added = [f"{name}={texts!r}" for name, texts in (("dimensions", dimensions), ("measures", measures)) if texts]
    if not added:
        return ""
    return f"To answer it, build the cube with {' and '.join(added)} too" + (
        f", and without {replaced!r}." if replaced else "."
    )
