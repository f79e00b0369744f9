"""This module rewrites a PIVOT, so that DuckDB only arranges what the cube has aggregated."""

from orefold._cube.sql.normal_forms import is_aggregate
from orefold._cube.sql.session import CteScopes, Session, texts_of
from orefold._cube.sql.statement import ALL_VALUES
from orefold._cube.sql.trees import (
    Refusal,
    aliased,
    function_of,
    literal,
    select_node,
    select_template,
    subquery_table,
    substituted,
    template,
    terms,
)
from orefold._sources.sql_trees import Node, column_node, text_constant

MAX_VALUES = 1000


def over_aggregates(pivot: Node, columns: list[str] | None) -> Node:
    """Makes a PIVOT of rows one of their groups. `columns` are those of its source, unless that is all the facts."""
    if pivot["unpivot_names"]:
        raise Refusal("A cube holds aggregates and not rows. Aggregate in a subquery, and UNPIVOT that.", pivot)
    expressions = [each for column in pivot["pivots"] for each in column["pivot_expressions"]]
    aggregates = pivot["aggregates"] or [template("count(*)")]
    groups = pivot["groups"]
    if not groups and columns is None:
        raise Refusal(
            "A PIVOT of the facts needs GROUP BY. For one row, pivot a subquery of just the columns it uses.", pivot
        )
    if not groups:
        named = (term for each in (*expressions, *aggregates) for term in terms(each) if "column_names" in term)
        used = {term["column_names"][-1].lower() for term in named}
        groups = [name for name in columns or () if name.lower() not in used]
    keys = [*map(column_node, groups), *(aliased(each, f"pivot {at}") for at, each in enumerate(expressions))]
    values: list[Node] = []

    def of_the_group(term: Node) -> Node | None:
        if not is_aggregate(term):
            return None
        values.append(aliased(term, f"value {len(values)}"))
        is_count = function_of(term) in ("count", "count_star", "regr_count", "approx_count_distinct")
        return template("coalesce(first($1), 0)" if is_count else "first($1)", column_node(values[-1]["alias"]))

    names = texts_of(aggregates) if len(aggregates) > 1 else [""]
    arranged = [
        aliased(substituted(each, of_the_group), each["alias"] or name)
        for each, name in zip(aggregates, names, strict=True)
    ]
    positions = [literal("INTEGER", str(position + 1)) for position in range(len(keys))]
    source = select_node(keys + values, pivot["source"], group_expressions=positions, group_sets=[[*range(len(keys))]])
    numbers = iter(range(len(expressions)))
    pivots = [
        column | {"pivot_expressions": [column_node(f"pivot {next(numbers)}") for _ in column["pivot_expressions"]]}
        for column in pivot["pivots"]
    ]
    return pivot | {
        "source": subquery_table(source, "groups"),
        "aggregates": arranged,
        "pivots": pivots,
        "groups": groups,
    }


def with_all_values(pivot: Node, session: Session, ctes: CteScopes) -> Node:
    """Lists the values of each column that has no list."""

    def listed(column: Node) -> Node:
        if [text_constant(entry["star_expr"]) for entry in column["entries"] if entry["star_expr"]] != [ALL_VALUES]:
            return column
        query = f"SELECT DISTINCT CAST($1 AS VARCHAR) WHERE $1 IS NOT NULL ORDER BY 1 LIMIT {MAX_VALUES + 1}"
        select = select_template(query, *column["pivot_expressions"]) | {"from_table": pivot["source"]}
        values = session.run(select, ctes)[0].to_pylist()
        if not 0 < len(values) <= MAX_VALUES:
            raise Refusal(
                f"A PIVOT without IN takes from 1 to {MAX_VALUES} values, and this has {'more' if values else 'none'}."
            )
        return column | {
            "entries": [column["entries"][0] | {"star_expr": literal("STRING", value)} for value in values]
        }

    return pivot | {"pivots": [*map(listed, pivot["pivots"])]}
