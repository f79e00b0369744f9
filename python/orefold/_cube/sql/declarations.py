"""This module completes a new cube's declaration from its measures over expressions, and from its queries."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import pyarrow as pa

from orefold import _core
from orefold._config import without_notes
from orefold._cube.distributed import CubeDeclaration
from orefold._cube.sql.catalogue import Catalogue
from orefold._cube.sql.grains import Grain
from orefold._cube.sql.needs import Cuboid, Needs, declaration_of
from orefold._cube.sql.scopes import UnknownColumn
from orefold._cube.sql.session import session_in
from orefold._cube.sql.statement import parse_query, with_pivot_lists, with_place
from orefold._cube.sql.trees import Refusal, select_node
from orefold._cube.writer import writing
from orefold._data.selection import Selection
from orefold._errors import InputError
from orefold._record.record import FileCache
from orefold._sources.base import TypeHints
from orefold._sources.sql_trees import Node
from orefold._sources.stored_index import with_stored_index

_MAX_FAULTS_SHOWN = 10
_NO_DIMENSION = "all rows"  # This constant stands in where the queries group and filter by nothing.


def _expression_in(measure: str) -> Node | None:
    """Returns a measure's tree, unless it is no SQL or names no more than columns, and so is only misspelt."""
    try:
        select = parse_query(f"SELECT {measure}", {})
    except InputError:
        return None
    items = select.get("select_list", [])
    if (
        len(items) != 1
        or items[0]["alias"]
        or select | {"select_list": []} != select_node([]) | {"from_table": select["from_table"]}
    ):
        return None
    return None if items[0]["class"] == "COLUMN_REF" or select["from_table"]["type"] != "EMPTY" else items[0]


def _unknown_types(names: Sequence[str]) -> pa.Schema:
    return pa.schema(dict.fromkeys(names, pa.null()))


def with_expressions(declared: CubeDeclaration, source: Selection) -> tuple[CubeDeclaration, dict[str, str]]:
    """Turns each measure over an expression into measures of derived columns, and returns those columns too."""
    present = with_stored_index(source.columns)
    catalogue = Catalogue([], [], [], source._expressions.derive, dict.fromkeys(present, "null"))
    measures = []
    with session_in("UTC") as session:
        needs = Needs(session, catalogue, _unknown_types(present))
        for measure in declared.measures:
            try:
                _core.cube_columns(present[:1], [measure], present)
                measures.append(measure)
            except InputError:
                if (expression := _expression_in(measure)) is None:
                    raise
                try:
                    needs.add_measure(expression)
                except Refusal as refusal:
                    if isinstance(refusal, UnknownColumn):
                        _core.cube_columns([refusal.name], [], present)  # Its message lists the data's columns.
                    raise InputError(f"The measure {measure!r} cannot be kept. {refusal}") from None
                measures += needs.measures
    return dataclasses.replace(declared, measures=list(dict.fromkeys(measures))), needs.derive


def _schema_of(source: Selection, declared: CubeDeclaration, texts: Sequence[str]) -> pa.Schema:
    """Returns the types of the columns that the texts may name. The others are not read, and have none."""
    present, words = with_stored_index(source.columns), " ".join(texts).lower().replace('""', '"')
    named = [name for name in present if name.lower() in words]
    with without_notes():
        kinds = dict(zip(named, source._rows._stream(named, TypeHints()).types if named else [], strict=True))
    for field in _core.cube_columns(declared.dimensions, [], present) if declared.dimensions else ():
        if field.has_grain and not pa.types.is_temporal(kinds[field.name]):
            kinds[field.name] = pa.timestamp("us")  # It holds epoch times.
    kinds = {name: kind.value_type if pa.types.is_dictionary(kind) else kind for name, kind in kinds.items()}
    return pa.schema({name: kinds.get(name, pa.null()) for name in present})


def _type_name(kind: pa.DataType) -> str:
    """Returns as much of the cube's name for a type as the choice of grains and measures depends on."""
    names = ("null", "boolean", "integer", "float32", "float64", "decimal", "date", "timestamp")
    return next((name for name in names if getattr(pa.types, f"is_{name}")(kind)), "other")


def _catalogue_of(declared: CubeDeclaration, schema: pa.Schema, derive: Mapping[str, str]) -> Catalogue:
    """Describes what is declared by hand, which is what a cube of no rows keeps."""
    rows = schema.append(pa.field(_NO_DIMENSION, pa.bool_()))
    with writing(b"", FileCache(), "cpu") as writer:
        writer.transaction.declare(([*declared.dimensions, _NO_DIMENSION], declared.measures, [], []), (rows, iter(())))
        core = writer.transaction.commit().snapshot()
    others = {field.name: _type_name(field.type) for field in schema}
    return Catalogue(core.dimensions()[:-1], core.measures(), core.pairs(), derive, others)


def with_queries(
    declared: CubeDeclaration, source: Selection, queries: Sequence[str], tables: Mapping[str, pa.Table]
) -> tuple[CubeDeclaration, dict[str, str]]:
    """Adds the dimensions, measures and cuboids that the queries need, and returns the columns to derive for them."""
    schema = _schema_of(source, declared, [*queries, *declared.dimensions, *declared.measures])
    catalogue = _catalogue_of(declared, schema, source._expressions.derive)
    loaders = {name.lower(): functools.partial(tables.__getitem__, name) for name in tables}
    faults = []
    with session_in(source._expressions.timezone or "UTC") as session:
        needs = Needs(session, catalogue, schema)
        for number, query in enumerate(map(with_pivot_lists, queries), 1):
            try:
                tree = parse_query(query, None)
                is_all_known = "pivot" not in query.lower() and "'parameter'" not in repr(tree)
                needs.add_query(tree, loaders, checks_the_rest=is_all_known)
            except Refusal as refusal:
                text = str(with_place(refusal, query)).replace("The cube has no column", "The data has no column", 1)
                faults.append(f"Query {number} cannot be answered from a cube. {text}")
    if faults:
        raise InputError("\n".join(faults[:_MAX_FAULTS_SHOWN]))
    _add_own_cuboids(needs, catalogue, declared)
    finest = needs.grains()
    derive = needs.derive | ({} if finest else {_NO_DIMENSION: "true"})
    cuboids = [_declared(cuboid, finest) for cuboid in needs.cuboids] or [[]]
    dimensions = [declaration_of(*item) for item in finest.items()] or [_NO_DIMENSION]
    return dataclasses.replace(
        declared, dimensions=dimensions, measures=[*declared.measures, *needs.measures], cuboids=cuboids
    ), derive


def _add_own_cuboids(needs: Needs, catalogue: Catalogue, declared: CubeDeclaration) -> None:
    """The dimensions that are declared by hand join every cuboid, so that any query and `drop` can filter by them."""
    columns = frozenset((each.name, needs.finest(each.name, [each.grain])) for each in catalogue.dimensions)
    keeps_values = ("count(distinct", "median(", "quantile", "approx_quantile(")
    own = [
        text
        for text in declared.measures
        if "".join(text.lower().split()).startswith(keeps_values) and text not in catalogue.columns
    ]
    needs.cuboids = {(needs.merged({*columns, *others}), values): None for others, values in needs.cuboids}
    needs.cuboids |= {(columns, values): None for values in (None, *own) if columns or values}


def _declared(cuboid: Cuboid, finest: Mapping[str, Grain]) -> list[str]:
    columns, values = cuboid
    names = sorted(declaration_of(name, None if grain == finest[name] else grain) for name, grain in columns)
    return [*names, values] if values else names
