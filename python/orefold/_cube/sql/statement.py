"""This module parses a query with DuckDB, puts its parameters in, and refuses whatever would reach beyond the cube."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import duckdb

from orefold import _core
from orefold._cube.parameters import Constant, Parameters
from orefold._cube.sql.trees import Refusal, RowsWanted, list_node, literal, template
from orefold._errors import InputError, NoRawRows, QueryError
from orefold._sources import sql_trees
from orefold._sources.sql_trees import MAX_DEPTH, Node

MAX_TERMS = 50_000
ALL_VALUES = "\x01all values"  # This stands for the list that a PIVOT leaves out.

CLOCK_FUNCTIONS = {"now", "today", "get_current_timestamp", "get_current_time", "transaction_timestamp"}
CLOCK_FUNCTIONS |= {"current_localtime", "current_localtimestamp", "age", "ago", *sql_trees.CLOCK_WORDS}
RANDOM_FUNCTIONS = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest"}
_TABLE_KINDS = {"BASE_TABLE", "SUBQUERY", "JOIN", "EMPTY", "EXPRESSION_LIST", "PIVOT", "TABLE_FUNCTION"}
_QUERY_KINDS = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_ENDS_OF_PIVOT_COLUMNS = {"using", "group", "order", "limit", ")", ";"}


class SyntaxRefusal(Refusal):
    """DuckDB's parser stops at this position of the query."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message, {"query_location": position}, "42601")
        self.position = position


def with_place(refusal: Refusal, query: str, advice: str = "") -> InputError:
    """Returns the error that a user sees, which points at the fault."""
    text, node = f"{refusal} {advice}".rstrip(), refusal.node or {}
    first = node.get("query_location")
    if first is not None and first <= len(query.encode()):
        text = _core.with_place_in_query(text, query, first, first + node.get("query_location_length", 1))
    return (NoRawRows if isinstance(refusal, RowsWanted) else QueryError)(text, refusal.sqlstate)


def with_pivot_lists(query: str) -> str:
    """Gives each column of a PIVOT that has no IN list one of `ALL_VALUES`, as DuckDB has no tree for it otherwise."""
    if "pivot" not in query.lower():
        return query
    text = query.encode()
    tokens = [(start, kind) for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    starts = [start for start, _ in tokens] + [len(text)]
    words = [text[start:end].split()[0].decode().lower() for start, end in itertools.pairwise(starts)] + [";"]
    insertions = []
    for at in (at for at, word in enumerate(words) if word == "pivot"):
        for first, end in _pivot_columns(words, at):
            insertions += [(starts[first], b"("), (starts[end], f"\n) IN ('{ALL_VALUES}') ".encode())]
    for position, inserted in sorted(insertions, reverse=True):
        text = text[:position] + inserted + text[position:]
    return text.decode()


def _pivot_columns(words: list[str], pivot: int) -> list[tuple[int, int]]:
    """Returns the ranges of tokens of those columns after a PIVOT's ON that have no IN."""
    if pivot > 0 and words[pivot - 1] not in ("(", ")", "all", "union", "except", "intersect"):
        return []
    columns: list[tuple[int, int]] = []
    first, depth, has_list = None, 0, False
    for at, word in enumerate(words[pivot + 1 :], pivot + 1):
        if depth == 0 and (word in _ENDS_OF_PIVOT_COLUMNS or word == ","):
            columns += [(first, at)] if first is not None and not has_list else []
            if word != ",":
                break
            first, has_list = first and at + 1, False
        elif depth == 0:
            first, has_list = (at + 1, False) if word == "on" else (first, has_list or word == "in")
        depth += (word in ("(", "[")) - (word in (")", "]"))
    return columns


def statement_in(query: str) -> Node:
    """Returns one SELECT as DuckDB has parsed it, with its `node` and its `named_param_map`."""
    if "\0" in query:
        raise Refusal("The query has a NUL character.")
    try:
        parsed = sql_trees.statements(query)
    except RecursionError:
        raise too_deep() from None
    if parsed["error"] and parsed["error_type"] != "not implemented":
        cause = parsed["error_message"].splitlines()[0].rstrip(".")
        if "depth" in cause.lower():
            raise too_deep()
        if cause.endswith("the limit"):
            raise Refusal(f"{cause}.", None, "54001")
        raise SyntaxRefusal(f"{cause[0].upper()}{cause[1:]}.", int(parsed.get("position") or len(query.encode())))
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise Refusal("A cube takes one SELECT at a time, and no other statement.")
    return parsed["statements"][0]  # type: ignore[no-any-return]


def parse_query(query: str, parameters: Parameters | None, translate: Callable[[Node], Node] | None = None) -> Node:
    """Returns the tree of one SELECT. Without `parameters`, each becomes a NULL that has the key `parameter`."""
    statement = statement_in(query)
    names = [entry["key"] for entry in statement["named_param_map"]]
    if parameters is None:
        values = {name: template("NULL") | {"parameter": name} for name in names}
    else:
        values = _bound(names, parameters)
    tree = statement["node"]
    try:
        tree = _with_values(tree, values) if values else tree
        node: Node = _Checker().checked(translate(tree) if translate else tree, 0)
    except RecursionError:
        raise too_deep() from None
    return node


def too_deep() -> Refusal:
    return Refusal(f"The query is nested more than {MAX_DEPTH} deep, which is the limit.", None, "54001")


def _bound(names: list[str], parameters: Parameters) -> dict[str, Node]:
    if parameters.keys() != {name.lower() for name in names}:
        wanted, found = (", ".join(f"${name}" for name in sorted(each)) or "none" for each in (names, parameters))
        raise QueryError(f"The query's parameters are {wanted}, and values are given for {found}.", "42P02")
    return {name: _constant(parameters[name.lower()]) for name in names}


def _constant(value: Constant | Sequence[Constant]) -> Node:
    if not isinstance(value, Constant):
        return list_node(map(_constant, value))
    node = template(value.text) if value.kind in ("NULL_LITERAL", "BOOLEAN") else literal(value.kind, value.text)
    return template(f"CAST($1 AS {value.type})", node) if value.type else node


def _with_values(value: Any, parameters: Mapping[str, Node]) -> Any:
    if isinstance(value, list):
        return [_with_values(each, parameters) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("class") == "PARAMETER":
        return parameters[value["identifier"]] | {"alias": value["alias"]}
    return {key: _with_values(each, parameters) for key, each in value.items()}


@functools.cache
def is_aggregate_name(name: str) -> bool:
    kinds = {kind for kind, *_ in sql_trees.functions().get(name, ())}
    return (
        "aggregate" in kinds
        or name in ("wavg", "weighted_avg", "geomean", "geometric_mean")
        or name.startswith("json_group_")
    )


@functools.cache
def _is_allowed(name: str, arguments: int) -> bool:
    is_special = name in CLOCK_FUNCTIONS | RANDOM_FUNCTIONS | {"unnest", "error"} or is_aggregate_name(name)
    return is_special or sql_trees.depends_only_on_arguments(name, arguments)


class _Checker:
    """The checker visits every part of a tree once, in place."""

    def __init__(self) -> None:
        self._terms = 0

    def checked(self, value: Any, depth: int) -> Any:
        if isinstance(value, list):
            return [self.checked(each, depth) for each in value]
        if not isinstance(value, dict):
            return value
        if "class" in value or "from_table" in value or "sample" in value or "cte_map" in value:
            depth, self._terms = depth + 1, self._terms + 1
            if depth > MAX_DEPTH:
                raise too_deep()
            if self._terms > MAX_TERMS:
                raise Refusal(f"The query has more than {MAX_TERMS:,} terms, which is the limit.", None, "54001")
            self._check(value)
        for key, each in value.items():
            if each and isinstance(each, dict | list):
                value[key] = self.checked(each, depth)
        return value

    def _check(self, node: Node) -> None:
        if "class" not in node:
            if node["type"] not in _TABLE_KINDS | _QUERY_KINDS:
                raise Refusal("A cube takes only SELECT. With LIMIT 0, SELECT * gives its columns.", node)
            if node["type"] == "TABLE_FUNCTION":
                node["function"]["is_table"] = True
                if node["function"].get("function_name", "").lower() not in _TABLE_FUNCTIONS:
                    raise Refusal(
                        "A query reads only the cube, its lookup tables, range, generate_series and unnest.", node
                    )
        elif node["class"] == "FUNCTION" and not node.get("is_table"):
            sql_trees.as_plain_call(node)
            name, known = node["function_name"].lower(), sql_trees.functions()
            if name.isidentifier() and name not in known and name != "if":
                raise Refusal(f"There is no function {name!r}.{_core.suggestion(name, list(known))}", node, "42883")
            if not _is_allowed(name, len(node["arguments"])):
                raise Refusal(f"A query cannot use {name}(), which reads or changes more than its arguments.", node)
        elif node["class"] == "COLUMN_REF" and node["column_names"][0].lower() in ("current_schema", "current_catalog"):
            raise Refusal("A query cannot read DuckDB's settings.", node)
