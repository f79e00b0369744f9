"""This module gives one form to the different spellings of an expression, and recognises a few such forms."""

from orefold._cube.sql.statement import is_aggregate_name
from orefold._cube.sql.trees import (
    aliased,
    arguments,
    cast_type,
    changed,
    function_of,
    literal_kind,
    number_in,
    template,
    terms,
)
from orefold._sources.sql_trees import Node, text_constant

_SYNONYMS = {
    "mean": "avg",
    "favg": "avg",
    "fsum": "sum",
    "sumkahan": "sum",
    "kahan_sum": "sum",
    "variance": "var_samp",
    "stddev": "stddev_samp",
    "quantile": "quantile_disc",
    "countif": "count_if",
    "wavg": "weighted_avg",
    "argmax": "arg_max",
    "max_by": "arg_max",
    "argmin": "arg_min",
    "min_by": "arg_min",
    "datetrunc": "date_trunc",
    "datepart": "date_part",
    "datediff": "date_diff",
    "weekofyear": "week",
    "dayofmonth": "day",
    "lcase": "lower",
    "ucase": "upper",
    "power": "pow",
}
_PARTS = {part: part for part in ("year", "quarter", "month", "week", "day", "hour", "minute", "isodow", "isoyear")}
_PARTS |= {"dow": "dayofweek", "doy": "dayofyear", "dayofweek": "dayofweek", "dayofyear": "dayofyear"}
_CONDITION_TYPES = {"COMPARE_IN", "COMPARE_NOT_IN", "OPERATOR_NOT", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"}
_CONDITION_FUNCTIONS = {"~~", "!~~", "~~*", "!~~*", "contains", "starts_with", "regexp_matches", "isnan", "isfinite"}
INTEGER_TYPES = {"INTEGER", "INT", "BIGINT", "HUGEINT", "SMALLINT", "TINYINT"}


def call_named(node: Node, name: str) -> Node:
    return changed(node, function_name=name, qualified_name={"path": [name]})


def normalised(node: Node) -> Node:
    """Returns the usual spelling of a term whose operands have theirs."""
    function = function_of(node)
    if function in _SYNONYMS:
        node, function = call_named(node, _SYNONYMS[function]), _SYNONYMS[function]
    if function == "if" and len(node["arguments"]) == 3:
        return aliased(template("CASE WHEN $1 THEN $2 ELSE $3 END", *arguments(node)), node["alias"])
    is_part = function == "date_part" and len(node["arguments"]) == 2
    if is_part and (part := _PARTS.get((text_constant(arguments(node)[0]) or "").lower().removesuffix("s"))):
        return call_named(node, part) | {"arguments": node["arguments"][1:]}
    return node


def is_aggregate(node: Node) -> bool:
    return node["class"] == "FUNCTION" and is_aggregate_name(function_of(node))


def is_grouped(node: Node) -> bool:
    """Returns whether an expression has a value only for a group of rows."""
    return any(is_aggregate(term) or term["type"] == "GROUPING_FUNCTION" for term in terms(node))


def has_window(node: Node) -> bool:
    return any(term["class"] == "WINDOW" for term in terms(node))


def is_null(node: Node) -> bool:
    return literal_kind(node) == "NULL_LITERAL" and "parameter" not in node


def is_condition(node: Node) -> bool:
    is_operator = node["class"] in ("COMPARISON", "CONJUNCTION", "BETWEEN") or node["type"] in _CONDITION_TYPES
    return is_operator or node.get("subquery_type", "SCALAR") != "SCALAR" or function_of(node) in _CONDITION_FUNCTIONS


def single_branch(node: Node) -> tuple[Node, Node] | None:
    """Returns the condition and the value of `CASE WHEN condition THEN value END`."""
    if node["class"] != "CASE" or len(node["case_checks"]) > 1 or not is_null(node["else_expr"]):
        return None
    return node["case_checks"][0]["when_expr"], node["case_checks"][0]["then_expr"]


def indicated(node: Node) -> tuple[Node, str] | None:
    """Returns a condition, and the aggregate of this expression that counts the rows which meet it."""
    if cast_type(node) in INTEGER_TYPES:
        node = node["child"]
    if is_condition(node):
        return node, "sum"
    if node["class"] != "CASE" or len(node["case_checks"]) > 1 or number_in(node["case_checks"][0]["then_expr"]) != 1:
        return None
    function = "count" if is_null(node["else_expr"]) else "sum" if number_in(node["else_expr"]) == 0 else None
    return (node["case_checks"][0]["when_expr"], function) if function else None


def not_true(condition: Node) -> Node:
    return template("NOT coalesce($1, false)", condition)


def negated_by(node: Node) -> Node | None:
    """Returns the condition that `not_true` made this one from."""
    if node["type"] != "OPERATOR_NOT" or (inner := node["children"][0])["type"] != "OPERATOR_COALESCE":
        return None
    first, *others = inner["children"]
    return first if [other.get("literal", {}).get("text") for other in others] == ["false"] else None
