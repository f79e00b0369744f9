"""This module builds, rewrites and compares DuckDB's parse trees. A rewrite copies the nodes that it changes.

A resolved column has the key `fact` with the name of a column of the facts, or `lookup` with a lookup table's number.
A resolved subquery lists the columns that it reads from its surroundings under `outer`.
"""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from orefold._errors import QueryError
from orefold._sources.sql_trees import Node, children, column_node, statements

_UNRELATED_TO_MEANING = {"alias", "query_location", "query_location_length", "qualified_name", "is_operator", "meaning"}
_FLIPPED = {
    "COMPARE_GREATERTHAN": "COMPARE_LESSTHAN",
    "COMPARE_GREATERTHANOREQUALTO": "COMPARE_LESSTHANOREQUALTO",
}
_SYMMETRIC = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_TYPE_SYNONYMS = {"FLOAT8": "DOUBLE", "INT8": "BIGINT", "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ", "TEXT": "VARCHAR"}


class Refusal(QueryError):
    """The cube cannot answer a query. `node` is the part at fault."""

    def __init__(self, message: str, node: Node | None = None, sqlstate: str = "0A000") -> None:
        super().__init__(message, sqlstate)
        self.node = node


class NotKept(Refusal):
    """A cube with another declaration could answer the query."""


class RowsWanted(Refusal):
    """A query asks for single rows of the facts."""

    def __init__(self, node: Node | None) -> None:
        super().__init__("A cube holds aggregates and not rows. Add DISTINCT, GROUP BY or an aggregate.", node)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _builder(value: Any) -> Callable[[Sequence[Node]], Any] | None:
    """Returns a function that copies a tree with its parameters filled in, or `None` if it has none."""
    if isinstance(value, dict) and value.get("class") == "PARAMETER":
        number, alias = int(value["identifier"]) - 1, value["alias"]
        return lambda arguments: aliased(arguments[number], alias)
    if not isinstance(value, dict | list):
        return None
    if isinstance(value, dict):
        value.pop("query_location", None)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    builders = [(key, builder) for key, each in items if (builder := _builder(each))]

    def build(arguments: Sequence[Node]) -> Any:
        copy = value.copy()
        for key, builder in builders:
            copy[key] = builder(arguments)
        return copy

    # Each expression is an object of its own, since rewriting tells them apart by identity.
    return build if builders or (isinstance(value, dict) and "class" in value) else None


@functools.lru_cache(1024)
def _template_builder(text: str, is_expression: bool) -> Callable[[Sequence[Node]], Node]:
    select = statements(f"SELECT {text}" if is_expression else text)["statements"][0]["node"]
    return _builder(select["select_list"][0] if is_expression else select) or (lambda _: dict(select))


def select_template(text: str, *arguments: Node) -> Node:
    """Returns the tree of a SELECT, with these nodes for `$1`, `$2` and so on. The text is never a user's."""
    return _template_builder(text, False)(arguments)


def template(text: str, *arguments: Node) -> Node:
    """Does what `select_template` does for one expression."""
    return _template_builder(text, True)(arguments)


def table_node(name: str, alias: str = "") -> Node:
    return select_template("FROM t")["from_table"] | {  # type: ignore[no-any-return]
        "table_name": name,
        "qualified_name": {"path": [name]},
        "alias": alias,
    }


def subquery_table(select: Node, alias: str, columns: Iterable[str] = ()) -> Node:
    table: Node = select_template("FROM (SELECT 1)")["from_table"]
    return table | {"subquery": table["subquery"] | {"node": select}, "alias": alias, "column_name_alias": [*columns]}


def select_node(items: Iterable[Node], table: Node | None = None, **clauses: Any) -> Node:
    select = select_template("SELECT 1")
    return select | {"select_list": [*items], "from_table": table or select["from_table"], **clauses}


def joined(left: Node, right: Node, condition: Node | None = None) -> Node:
    """Returns a left join on a condition, or without one a cross join."""
    join = select_template("FROM a LEFT JOIN b ON true" if condition else "FROM a CROSS JOIN b")["from_table"]
    return join | {"left": left, "right": right, "condition": condition}  # type: ignore[no-any-return]


def literal(kind: str, text: str) -> Node:
    node = template("''")
    return node | {"literal": node["literal"] | {"kind": kind, "text": text}}


def list_node(elements: Iterable[Node]) -> Node:
    return template("[1]") | {"arguments": [{"name": "", "expression": each} for each in elements]}


def fact_column(name: str) -> Node:
    return column_node(name) | {"fact": name}


def aliased(node: Node, alias: str) -> Node:
    return node if node["alias"] == alias else node | {"alias": alias}


def changed(node: Node, **fields: Any) -> Node:
    return {key: value for key, value in node.items() if key != "meaning"} | fields


def map_expressions(value: Any, change: Callable[[Node], Any]) -> Any:
    """Copies lists and clauses, and changes the outermost expressions in them."""
    if isinstance(value, dict):
        return change(value) if "class" in value else {key: map_expressions(value[key], change) for key in value}
    return [map_expressions(each, change) for each in value] if isinstance(value, list) else value


def map_operands(node: Node, change: Callable[[Node], Any]) -> Node:
    """Copies an expression, and changes those directly within it, other than in a subquery's body or a type."""
    if node["class"] in ("COLUMN_REF", "CONSTANT"):
        return node
    return {
        key: map_expressions(value, change)
        if type(value) in (dict, list) and key not in ("subquery", "type_expr")
        else value
        for key, value in node.items()
        if key != "meaning"
    }


def operands(node: Node) -> list[Node]:
    if node["class"] in ("COLUMN_REF", "CONSTANT"):
        return []
    return list(children({key: value for key, value in node.items() if key not in ("subquery", "type_expr")}))


def terms(node: Node) -> Iterator[Node]:
    """Yields an expression, and those within it that `map_operands` reaches."""
    waiting = [node]
    while waiting:
        yield (term := waiting.pop())
        waiting += reversed(operands(term))


def arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call["arguments"]]


def function_of(node: Node) -> str:
    return str(node["function_name"]).lower() if node["class"] == "FUNCTION" else ""


def cast_type(node: Node) -> str:
    """Returns the type that an expression is a cast to, or nothing if it is no cast."""
    name = node["type_expr"].get("type_name", "").upper() if node["class"] == "CAST" else ""
    return _TYPE_SYNONYMS.get(name, name)


def literal_kind(node: Node) -> str:
    return str(node["literal"]["kind"]) if node["class"] == "CONSTANT" else ""


def number_in(node: Node) -> float | None:
    try:
        return float(node["literal"]["text"]) if literal_kind(node) in ("INTEGER", "NUMERIC") else None
    except ValueError:
        return None


def is_constant(node: Node) -> bool:
    """Returns whether a resolved expression is the same for all rows."""
    return not any("fact" in term or "lookup" in term for term in terms(node))


def conjuncts(condition: Node | None) -> list[Node]:
    if condition is None:
        return []
    is_conjunction = condition["type"] == "CONJUNCTION_AND"
    return [part for child in condition["children"] for part in conjuncts(child)] if is_conjunction else [condition]


def conjunction(conditions: Iterable[Node]) -> Node | None:
    parts = list(conditions)
    return template("a AND b") | {"children": parts} if len(parts) > 1 else next(iter(parts), None)


def flattened(node: Node, operator: str) -> list[Node]:
    """Returns the operands of a chain of one binary operator."""
    if function_of(node) != operator or len(node["arguments"]) != 2:
        return [node]
    return [part for argument in arguments(node) for part in flattened(argument, operator)]


def chained(operator: str, parts: Iterable[Node]) -> Node:
    return functools.reduce(lambda left, right: template(f"$1 {operator} $2", left, right), parts)


def meaning(node: Node) -> str:
    """Returns a digest that expressions share if they differ only in spelling or in the order of commuting terms."""
    if "meaning" not in node:
        node["meaning"] = hashlib.blake2b(repr(_canonical(node)).encode(), digest_size=16).hexdigest()
    return str(node["meaning"])


def _canonical(node: Node) -> Any:
    kind, function = node["type"], function_of(node)
    if kind == "COLUMN_REF":
        return kind, node.get("fact") or [name.lower() for name in node["column_names"]], "fact" in node
    if kind == "VALUE_CONSTANT":
        return node["literal"], node.get("parameter")
    parts = flattened(node, function) if function in ("+", "*") else []
    # Adding intervals of months and of days does not commute.
    if len(parts) > 1 and not any(
        function_of(part).startswith("to_") or cast_type(part) == "INTERVAL" for part in parts
    ):
        return function, sorted(map(meaning, parts))
    if node["class"] == "CONJUNCTION":
        return kind, sorted(map(meaning, conjuncts(node) if kind == "CONJUNCTION_AND" else node["children"]))
    if node["class"] == "COMPARISON":
        sides = [meaning(node["left"]), meaning(node["right"])]
        return _FLIPPED.get(kind, kind), sides[::-1] if kind in _FLIPPED else sorted(
            sides
        ) if kind in _SYMMETRIC else sides
    fields = {key: value for key, value in map_operands(node, meaning).items() if key not in _UNRELATED_TO_MEANING}
    if kind == "OPERATOR_CAST":
        fields["type_expr"] = cast_type(node), [*map(meaning, children(node["type_expr"]))]
    if kind == "SUBQUERY":
        fields["subquery"] = _without_locations(node["subquery"])
    return json.dumps(fields | {"function_name": node.get("function_name", "").lower()}, sort_keys=True)


def _without_locations(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_locations(value[key]) for key in value if not key.startswith("query_location")}
    return [*map(_without_locations, value)] if isinstance(value, list) else value


def substituted(node: Node, replacement: Callable[[Node], Node | None]) -> Node:
    """Replaces the outermost terms for which there is a replacement, and makes each subquery's `outer` plain SQL."""
    if (other := replacement(node)) is not None:
        return aliased(other, node["alias"])
    result = map_operands(node, lambda operand: substituted(operand, replacement))
    return aliased(with_outer_columns(result, result.pop("outer")), node["alias"]) if result.get("outer") else result


def with_outer_columns(subquery: Node, outer: list[dict[str, Any]]) -> Node:
    """Puts a subquery in a scope of one row, which has the columns that it reads under the names that it uses."""
    tables = [
        subquery_table(
            select_node(aliased(each["value"], each["name"]) for each in outer if each["table"] == name), name
        )
        for name in dict.fromkeys(each["table"] for each in outer)
    ]
    wrapper = template("(SELECT 1)")
    return wrapper | {
        "subquery": wrapper["subquery"] | {"node": select_node([subquery], functools.reduce(joined, tables))}
    }
