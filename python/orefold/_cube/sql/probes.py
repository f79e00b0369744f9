"""A probe is a query that asks for no rows, as tools send to learn a table's columns."""

from orefold._cube.sql.normal_forms import is_grouped
from orefold._cube.sql.trees import conjuncts, literal_kind, number_in, operands, select_template
from orefold._sources.sql_trees import Node


def is_probe(query: Node) -> bool:
    """Returns whether a query has LIMIT 0, or a WHERE such as `1 = 0` that leaves it no rows."""
    if any(each.get("limit") and number_in(each["limit"]) == 0 for each in query["modifiers"]):
        return True
    if query["type"] != "SELECT_NODE" or query["group_sets"] or query["having"]:
        return False
    return any(map(_is_false, conjuncts(query["where_clause"]))) and not any(map(is_grouped, query["select_list"]))


def _is_false(condition: Node) -> bool:
    if literal_kind(condition) == "BOOLEAN":
        return bool(condition["literal"]["text"] == "false")
    sides = [*map(number_in, operands(condition))]
    if condition["type"] not in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL") or None in sides:
        return False
    return sides[0] == sides[1] if condition["type"] == "COMPARE_NOTEQUAL" else sides[0] != sides[1]


def without_rows(query: Node) -> Node:
    kept = [each for each in query["modifiers"] if not each["type"].startswith("LIMIT")]
    return query | {"modifiers": kept + select_template("SELECT 1 LIMIT 0")["modifiers"]}
