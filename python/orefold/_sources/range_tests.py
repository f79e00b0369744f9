"""This module finds the limits that a condition sets on a column, by which statistics can rule out a row group."""

from collections.abc import Iterator

import pyarrow as pa

from orefold._sources.sql_trees import Node, nodes, text_constant

_AT_MOST, _AT_LEAST = "COMPARE_LESSTHANOREQUALTO", "COMPARE_GREATERTHANOREQUALTO"
_UPPER = ("COMPARE_LESSTHAN", _AT_MOST)
_LOWER = ("COMPARE_GREATERTHAN", _AT_LEAST)
_MIRRORED = dict(zip((*_UPPER, *_LOWER, "COMPARE_EQUAL"), (*_LOWER, *_UPPER, "COMPARE_EQUAL"), strict=True))


def conjuncts(node: Node) -> Iterator[Node]:
    if node["type"] != "CONJUNCTION_AND":
        yield node
        return
    for child in node["children"]:
        yield from conjuncts(child)


def _is_column(node: Node) -> bool:
    return "position" in node and len(node["column_names"]) == 1


def _comparisons(node: Node) -> tuple[Node, list[tuple[str, list[Node]]]]:
    """Returns the compared term, and comparisons that it must meet, each with at least one of their values."""
    if node["class"] == "BETWEEN":
        return node["input"], [(_AT_LEAST, [node["lower"]]), (_AT_MOST, [node["upper"]])]
    if node["type"] == "COMPARE_IN":
        term, kind, values = node["children"][0], "COMPARE_EQUAL", node["children"][1:]
    elif node["type"] not in _MIRRORED:
        return node, []
    elif _is_column(node["right"]):
        term, kind, values = node["right"], _MIRRORED[node["type"]], [node["left"]]
    else:
        term, kind, values = node["left"], node["type"], [node["right"]]
    return term, [(each, values) for each in ((_AT_LEAST, _AT_MOST) if kind == "COMPARE_EQUAL" else (kind,))]


def _keeps_order(kind: pa.DataType, comparison: str, value: Node) -> bool:
    """Returns whether DuckDB orders a column against a value as the column's statistics do."""
    if any(each["class"] in ("COLUMN_REF", "COLLATE") for each in nodes(value)):
        return False
    if pa.types.is_floating(kind):
        return comparison in _UPPER  # Statistics leave out NaN, which DuckDB puts above all numbers.
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return text_constant(value) is not None
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind))


def limits(condition: Node, kind: pa.DataType) -> Iterator[tuple[Node, bool]]:
    """Yields tests that follow from a condition on a column of this type, each with whether it is an upper limit.

    If a row meets the condition, the column's least value meets each upper limit, and its greatest each lower one.
    """
    term, comparisons = _comparisons(condition)
    for comparison, values in comparisons if _is_column(term) else ():
        if all(_keeps_order(kind, comparison, value) for value in values):
            tests = [
                {"class": "COMPARISON", "type": comparison, "alias": "", "left": term, "right": value}
                for value in values
            ]
            either = {"class": "CONJUNCTION", "type": "CONJUNCTION_OR", "alias": "", "children": tests}
            yield either if len(tests) > 1 else tests[0], comparison in _UPPER
