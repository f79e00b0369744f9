"""This module infers the types of a statement's parameters, for a client that asks before it gives their values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from orefold._cube.sql.statement import statement_in
from orefold._cube.sql.trees import arguments, cast_type, function_of, operands, terms
from orefold._errors import QueryError
from orefold._live.postgres import types
from orefold._sources.sql_trees import Node

MAX_PARAMETERS = 65_535

_BY_NAME = {name.upper(): each for each in types.TYPES for name in (each.name, each.sql_name)}
_BY_NAME |= {"DOUBLE": types.FLOAT8, "FLOAT": types.FLOAT8, "DECIMAL": types.NUMERIC}
_COMPARING = ("COMPARE_", "OPERATOR_COALESCE")


def parameter_oids(query: str, declared: Sequence[int], columns: Mapping[str, pa.DataType]) -> list[int]:
    """A parameter has the type that it is cast to, or that of what it is compared with. An OID of 0 is unknown."""
    statement = statement_in(query)
    names = [entry["key"] for entry in statement["named_param_map"]]
    if not all(name.isdecimal() and len(name) < 6 and int(name) <= MAX_PARAMETERS for name in names):
        raise QueryError(f"Parameters are written as $1 to ${MAX_PARAMETERS}.", "42P02")
    known = {name: kind.base for name in columns if (kind := types.column_type(columns[name]))}
    inferred = {
        int(node["identifier"]): oid for node, oid in _uses(statement["node"], known) if node["class"] == "PARAMETER"
    }
    given = [*declared, *[0] * max(map(int, names), default=0)][: max([len(declared), *map(int, names)])]
    return [oid or inferred.get(number, 0) for number, oid in enumerate(given, 1)]


def _uses(value: Any, columns: dict[str, types.Type]) -> Iterator[tuple[Node, int]]:
    """Yields each expression whose place calls for a type, with that type's OID."""
    waiting = [value]
    while waiting:
        node = waiting.pop()
        waiting += [
            each for each in (node.values() if isinstance(node, dict) else node) if isinstance(each, dict | list)
        ]
        if not isinstance(node, dict):
            continue
        if node.get("type") == "LIMIT_MODIFIER":
            yield from ((node[part], types.INT8.oid) for part in ("limit", "offset") if node[part])
        elif node.get("class") == "CAST" and (kind := _BY_NAME.get(cast_type(node))):
            yield node["child"], kind.oid
        elif node.get("class") == "CAST" and cast_type(node) == "LIST":
            if kind := _BY_NAME.get(node["type_expr"]["children"][0]["type_name"].upper()):
                yield node["child"], kind.array_oid
        elif node.get("subquery_type") == "ANY" and (kind := _type_of(node["child"], columns)):
            calls = [each for each in node["subquery"]["node"].get("select_list", ()) if function_of(each) == "unnest"]
            yield from ((each, kind.array_oid) for call in calls for each in arguments(call))
        elif "class" in node and node["type"].startswith(_COMPARING):
            kinds = (kind for each in operands(node) if (kind := _type_of(each, columns)))
            yield from ((each, kind.oid) for kind in [*kinds][:1] for each in operands(node))


def _type_of(node: Node, columns: dict[str, types.Type]) -> types.Type | None:
    """This is a guess that suits columns, their sums and extremes, and the parts of times."""
    function = function_of(node)
    if node["class"] == "CAST":
        return _BY_NAME.get(cast_type(node))
    if function in ("count", "count_star", "date_part", "year", "month", "day", "hour", "length"):
        return types.INT8
    if function in ("avg", "/", "median", "quantile_cont"):
        return types.FLOAT8
    named = (columns.get(term["column_names"][-1].lower()) for term in terms(node) if term["class"] == "COLUMN_REF")
    return next(filter(None, named), None)
