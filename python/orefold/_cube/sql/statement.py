"""This module parses a query with DuckDB, puts its parameters in, and refuses whatever would reach beyond the cube."""

import datetime
import decimal
import functools
import itertools
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import numpy as np

from orefold import _core
from orefold._cube.sql.trees import Refusal, aliased, literal, template
from orefold._errors import InputError, InputTypeError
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

Parameters = Sequence[Any] | Mapping[str, Any] | None


class SyntaxRefusal(Refusal):
    """DuckDB's parser stops at this position of the query."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message, {"query_location": position})
        self.position = position


def with_place(refusal: Refusal, query: str, advice: str = "") -> InputError:
    """Returns the error that a user sees, which points at the fault."""
    text, node = f"{refusal} {advice}".rstrip(), refusal.node or {}
    first = node.get("query_location")
    if first is None or first > len(query.encode()):
        return InputError(text)
    return InputError(_core.with_place_in_query(text, query, first, first + node.get("query_location_length", 1)))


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


def parse_query(query: str, parameters: Parameters, *, any_parameters: bool = False) -> Node:
    """Returns the tree of one SELECT. With `any_parameters`, they become NULLs that have the key `parameter`."""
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
        raise SyntaxRefusal(f"{cause[0].upper()}{cause[1:]}.", int(parsed.get("position") or len(query.encode())))
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise Refusal("A cube takes one SELECT at a time, and no other statement.")
    statement = parsed["statements"][0]
    names = [entry["key"] for entry in statement["named_param_map"]]
    values = (
        {name: template("NULL") | {"parameter": name} for name in names}
        if any_parameters
        else _bound(names, parameters)
    )
    node: Node = _Checker(values).checked(statement["node"], 0)
    return node


def too_deep() -> Refusal:
    return Refusal(f"The query is nested more than {MAX_DEPTH} deep, which is the limit.")


def _bound(names: list[str], parameters: Parameters) -> dict[str, Node]:
    if isinstance(parameters, Mapping):
        given = {str(name).lower(): value for name, value in parameters.items()}
    elif isinstance(parameters, list | tuple | None):
        given = {str(number): value for number, value in enumerate(parameters or (), 1)}
    else:
        raise InputTypeError(f"params must be a list or a dict, not {parameters!r}.")
    if given.keys() != {name.lower() for name in names}:
        wanted, found = (", ".join(f"${name}" for name in sorted(each)) or "none" for each in (names, given))
        raise InputError(f"The query's parameters are {wanted}, and values are given for {found}.")
    return {name: _constant(given[name.lower()]) for name in names}


def _constant(value: Any) -> Node:
    if isinstance(value, np.generic):
        value = (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).item()
    if value is None or isinstance(value, bool):
        return template({None: "NULL", True: "true", False: "false"}[value])
    if isinstance(value, str):
        if re.search("[\0\ud800-\udfff]", value):
            raise InputError("A parameter has a NUL character, or is not valid Unicode.")
        return literal("STRING", value)
    if isinstance(value, numbers.Integral):
        return literal("INTEGER", str(int(value)))
    if isinstance(value, float) and math.isfinite(value):
        return literal("NUMERIC", f"{value:.17e}")
    if isinstance(value, decimal.Decimal) and value.is_finite():
        return literal("NUMERIC" if "." in (digits := f"{value:f}") else "INTEGER", digits)
    if isinstance(value, list | tuple) and not any(isinstance(each, list | tuple) for each in value):
        if len(value) > MAX_TERMS:
            raise InputError(f"A list of parameters can have {MAX_TERMS:,} values at most.")
        return template("[1]") | {"arguments": [{"name": "", "expression": _constant(each)} for each in value]}
    if isinstance(value, datetime.timedelta):
        microseconds = value.seconds * 10**6 + value.microseconds
        return template("CAST($1 AS INTERVAL)", literal("STRING", f"{value.days} days {microseconds} microseconds"))
    kinds: dict[Any, str] = {
        float | decimal.Decimal: "DOUBLE",
        datetime.datetime: "TIMESTAMP" if getattr(value, "tzinfo", None) is None else "TIMESTAMPTZ",
        datetime.date: "DATE",
        datetime.time: "TIME",
    }
    if kind := next((name for classes, name in kinds.items() if isinstance(value, classes)), None):
        return template(f"CAST($1 AS {kind})", literal("STRING", str(value)))
    raise InputTypeError(f"A parameter must be a number, text, a time, None or a list of those, not {value!r}.")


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

    def __init__(self, parameters: Mapping[str, Node]) -> None:
        self._parameters, self._terms = parameters, 0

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
                raise Refusal(f"The query has more than {MAX_TERMS:,} terms, which is the limit.")
            if value.get("class") == "PARAMETER":
                return aliased(self._parameters[value["identifier"]], value["alias"])
            self._check(value)
        for key, each in value.items():
            if each and isinstance(each, dict | list):
                value[key] = self.checked(each, depth)
        return value

    def _check(self, node: Node) -> None:
        if "class" not in node:
            if node["type"] not in _TABLE_KINDS | _QUERY_KINDS:
                raise Refusal("A cube takes only SELECT. `info` describes its columns.", node)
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
                raise Refusal(f"There is no function {name!r}.{_core.suggestion(name, list(known))}", node)
            if not _is_allowed(name, len(node["arguments"])):
                raise Refusal(f"A query cannot use {name}(), which reads or changes more than its arguments.", node)
        elif node["class"] == "COLUMN_REF" and node["column_names"][0].lower() in ("current_schema", "current_catalog"):
            raise Refusal("A query cannot read DuckDB's settings.", node)
