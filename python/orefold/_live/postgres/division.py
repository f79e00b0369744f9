"""This module finds the divisions of integers, from which PostgreSQL drops the fraction and DuckDB does not.

It goes by PostgreSQL's types. There the sum of bigints is a numeric, so `sum(bytes) / count(*)` keeps its fraction.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from orefold._cube.sql.trees import arguments, cast_type, function_of, literal_kind, operands
from orefold._sources.sql_trees import Node

# An expression's width is its bytes if it is an integer, and otherwise 0. NULL suits any integer.
_NULL, _INTEGER, _BIGINT = 1, 4, 8
_OF_TYPE = dict.fromkeys(["SMALLINT", "INT2", "INTEGER", "INT", "INT4"], _INTEGER) | {"BIGINT": _BIGINT}
_OF_FUNCTION = {
    **dict.fromkeys(["count", "count_star", "row_number", "rank", "dense_rank"], _BIGINT),
    **dict.fromkeys(["length", "char_length", "octet_length", "strpos", "position", "ascii"], _INTEGER),
    **dict.fromkeys(["cardinality", "array_length", "ntile", "width_bucket"], _INTEGER),
}
_LIKE_ALL_ARGUMENTS = {"+", "-", "*", "/", "//", "%", "mod", "abs", "greatest", "least", "nullif", "generate_series"}
_LIKE_FIRST_ARGUMENT = {"min", "max", "mode", "lag", "lead", "first_value", "last_value", "nth_value"}


class _Column(NamedTuple):
    table: str
    name: str
    width: int


Columns = list[_Column]


def integer_divisions(query: Node, schema_of: Callable[[str], pa.Schema | None]) -> list[Node]:
    """Returns the divisions of integers in a tree. `schema_of` finds a table by its name in lower case."""
    finder = _Finder(schema_of)
    finder.outputs(query, {}, [])
    return finder.divisions


def _common(widths: Iterable[int]) -> int:
    each = [*widths]
    return max(each) if each and all(each) else 0


def _renamed(columns: Columns, table: str, names: Sequence[str]) -> Columns:
    own = [*names, *(column.name for column in columns[len(names) :])]
    return [_Column(table.lower(), name.lower(), column.width) for name, column in zip(own, columns, strict=False)]


class _Finder:
    """A finder visits each expression once, with the columns that it can see. The innermost of those come first."""

    def __init__(self, schema_of: Callable[[str], pa.Schema | None]) -> None:
        self._schema_of = schema_of
        self.divisions: list[Node] = []

    def outputs(self, query: Node, outer_ctes: Mapping[str, Columns], outer: Columns) -> Columns:
        ctes = dict(outer_ctes)
        for entry in query["cte_map"]["map"]:
            body = entry["value"]
            ctes[entry["key"].lower()] = _renamed(self.outputs(body["query_node"], ctes, outer), "", body["aliases"])
        if query["type"] == "RECURSIVE_CTE_NODE":
            first = _renamed(self.outputs(query["left"], ctes, outer), "", query["aliases"])
            self.outputs(query["right"], ctes | {query["cte_name"].lower(): first}, outer)
            return first
        if query["type"] == "SET_OPERATION_NODE":
            sides = zip(*(self.outputs(child, ctes, outer) for child in query["children"]), strict=False)
            return [each[0]._replace(width=_common(column.width for column in each)) for each in sides]
        own = self._table(query.get("from_table") or {"type": "EMPTY"}, ctes, outer)
        for clause in ("where_clause", "group_expressions", "having", "qualify", "modifiers"):
            self._visit(query.get(clause), ctes, own + outer)
        outputs: Columns = []
        for item in query.get("select_list", ()):
            if item["class"] == "STAR":
                outputs += [column for column in own if item["relation_name"].lower() in ("", column.table)]
            else:
                name = item["alias"] or item.get("column_names", [function_of(item).removesuffix("_star")])[-1]
                outputs.append(_Column("", name, self._width(item, ctes, own + outer)))
        return outputs

    def _table(self, table: Node, ctes: Mapping[str, Columns], outer: Columns) -> Columns:
        match table["type"]:
            case "JOIN":
                columns = self._table(table["left"], ctes, outer)
                columns += self._table(table["right"], ctes, columns + outer)
                self._visit(table["condition"], ctes, columns + outer)
                return columns
            case "BASE_TABLE":
                columns = ctes.get(name := table["table_name"].lower()) or self._stored(name)
                return _renamed(columns, table["alias"] or name, table["column_name_alias"])
            case "SUBQUERY":
                columns = self.outputs(table["subquery"]["node"], ctes, outer)
            case "TABLE_FUNCTION":
                name = table["alias"] or function_of(table["function"])
                columns = [_Column("", name, self._width(table["function"], ctes, outer))]
            case "EXPRESSION_LIST":
                rows = ([self._width(value, ctes, outer) for value in row] for row in table["values"])
                columns = [_Column("", "", _common(widths)) for widths in zip(*rows, strict=False)]
            case _:
                return []
        return _renamed(columns, table["alias"], table.get("column_name_alias", []))

    def _stored(self, name: str) -> Columns:
        def width(kind: pa.DataType) -> int:
            if not pa.types.is_integer(kind) or kind == pa.uint64():
                return 0
            return _BIGINT if kind in (pa.int64(), pa.uint32()) else _INTEGER

        return [_Column(name, field.name, width(field.type)) for field in self._schema_of(name) or ()]

    def _visit(self, value: Any, ctes: Mapping[str, Columns], columns: Columns) -> None:
        if isinstance(value, dict) and "class" in value:
            self._width(value, ctes, columns)
        elif isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                self._visit(each, ctes, columns)

    def _width(self, node: Node, ctes: Mapping[str, Columns], columns: Columns) -> int:
        widths = {id(operand): self._width(operand, ctes, columns) for operand in operands(node)}
        match node["class"]:
            case "COLUMN_REF":
                table, name = (each.lower() for each in ["", *node["column_names"]][-2:])
                return next((each.width for each in columns if each.name == name and table in ("", each.table)), 0)
            case "CONSTANT" if literal_kind(node) == "INTEGER":
                size = abs(float(node["literal"]["text"].replace("_", "")))
                return _INTEGER if size < 2**31 else _BIGINT if size < 2**63 else 0
            case "CONSTANT" | "PARAMETER":
                return _NULL if literal_kind(node) in ("NULL_LITERAL", "") else 0
            case "CAST":
                return _OF_TYPE.get(cast_type(node), 0)
            case "CASE":
                results = [node["else_expr"], *(check["then_expr"] for check in node["case_checks"])]
                return _common(widths[id(result)] for result in results)
            case "SUBQUERY":
                outputs = self.outputs(node["subquery"]["node"], ctes, columns)
                return outputs[0].width if outputs and node["subquery_type"] == "SCALAR" else 0
            case "FUNCTION" | "WINDOW":
                return self._call(node, [widths[id(each)] for each in arguments(node)])
        return _common(widths.values()) if node["type"] == "OPERATOR_COALESCE" else 0

    def _call(self, call: Node, widths: list[int]) -> int:
        name = call["function_name"].lower()
        if name == "/" and _common(widths):
            self.divisions.append(call)
        if name in _LIKE_ALL_ARGUMENTS or name in _LIKE_FIRST_ARGUMENT:
            return _common(widths if name in _LIKE_ALL_ARGUMENTS else widths[:1])
        return _BIGINT if name == "sum" and widths == [_INTEGER] else _OF_FUNCTION.get(name, 0)
