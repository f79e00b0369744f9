"""This module walks through a query, and hands on each SELECT that aggregates the facts."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from orefold import _core
from orefold._cube.sql import pivots
from orefold._cube.sql.aggregation import Aggregation, Rewrite, require_plain_row_values, select_items
from orefold._cube.sql.catalogue import Catalogue
from orefold._cube.sql.normal_forms import has_window, is_grouped
from orefold._cube.sql.scopes import Column, Lookup, Resolver, Scope
from orefold._cube.sql.session import CteScopes, Session, texts_of
from orefold._cube.sql.trees import (
    Refusal,
    RowsWanted,
    aliased,
    conjuncts,
    map_expressions,
    map_operands,
    select_node,
    subquery_table,
    table_node,
    template,
)
from orefold._sources.sql_trees import Node, children

FACTS = "facts"
_CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "qualify", "modifiers")


class Consumer(Protocol):
    """A consumer either answers the aggregations, or notes what they need."""

    catalogue: Catalogue
    has_results: bool  # Without them, the query is only bound and never run.

    @property
    def rewrite(self) -> Rewrite:
        """This expresses an aggregate by those that the engine computes."""

    def select_for(self, aggregation: Aggregation, ctes: CteScopes) -> Node:
        """Returns a SELECT that gives the aggregation's rows."""


@dataclasses.dataclass(frozen=True)
class _Names:
    """These are the CTEs in view. Each gets a name of its own, so that none can hide another."""

    tables: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # These CTEs only filter the facts or compute from each row, and are merged into the SELECTs that read them.
    views: Mapping[str, tuple[Node, list[str], "_Names"]] = dataclasses.field(default_factory=dict)
    ctes: CteScopes = ()

    def without(self, name: str) -> "_Names":
        tables, views = ({key: each[key] for key in each if key != name} for each in (self.tables, self.views))
        return _Names(tables, views, self.ctes)  # type: ignore[arg-type]


class Cutter:
    """A cutter rewrites a query so that it reads nothing but aggregated results and lookup tables."""

    def __init__(
        self, session: Session, cubes: Mapping[str, Consumer], tables: Mapping[str, Callable[[], Any]]
    ) -> None:
        """Each cube has its consumer, and each of `tables` loads a lookup table. Names are in lower case."""
        self._session, self._cubes, self._tables = session, cubes, tables
        self._registered: dict[str, str] = {}
        self._numbers = itertools.count()

    def rewritten(self, query: Node) -> Node:
        return self._query(query, _Names())

    def _query(self, query: Node, outer: _Names, *, as_set: bool = False, is_nested: bool = False) -> Node:
        names, entries = self._with_ctes(query, outer)
        query = query | {"cte_map": {"map": entries}}
        if query["type"] == "SELECT_NODE":
            return self._select(query, names, as_set, is_nested)
        query["modifiers"] = self._with_subqueries(query["modifiers"], names)
        if query["type"] == "RECURSIVE_CTE_NODE":
            sides = {side: self._query(query[side], names) for side in ("left", "right")}
            return query | sides | {"cte_name": names.tables[query["cte_name"].lower()]}
        as_set = not query["setop_all"] or (as_set and query["setop_type"] == "UNION" and not query["modifiers"])
        return query | {
            "children": [self._query(each, names, as_set=as_set, is_nested=is_nested) for each in query["children"]]
        }

    def _with_ctes(self, query: Node, names: _Names) -> tuple[_Names, list[dict[str, Any]]]:
        entries: list[dict[str, Any]] = []
        outer = names.ctes
        for entry in query["cte_map"]["map"]:
            name, body, own = entry["key"].lower(), entry["value"]["query_node"], f"cte {next(self._numbers)}"
            later = names.without(name)
            if self._is_view(body, names):
                names = dataclasses.replace(
                    later, views={**later.views, name: (body, entry["value"]["aliases"], names)}
                )
                continue
            later = dataclasses.replace(later, tables={**later.tables, name: own})
            body = self._query(body, later if body["type"] == "RECURSIVE_CTE_NODE" else names)
            entries = [*entries, {"key": own, "value": entry["value"] | {"query_node": body}}]
            names = dataclasses.replace(later, ctes=[*outer, entries])
        return names, entries

    def _with_subqueries(self, value: Any, names: _Names) -> Any:
        def rewritten(node: Node) -> Node:
            result = map_operands(node, rewritten)
            if node["class"] == "SUBQUERY":
                body = self._query(
                    node["subquery"]["node"], names, as_set=node["subquery_type"] != "SCALAR", is_nested=True
                )
                result["subquery"] = node["subquery"] | {"node": body}
            return result

        return map_expressions(value, rewritten)

    def _select(self, select: Node, names: _Names, as_set: bool, is_nested: bool) -> Node:
        written = select["select_list"]
        select = select | {clause: self._with_subqueries(select[clause], names) for clause in _CLAUSES}
        if not self._reads_rows(select["from_table"], names):
            renamed = [item != own for item, own in zip(select["select_list"], written, strict=True)]
            items = self._named(select["select_list"], written, renamed)
            return select | {"select_list": items, "from_table": self._table(select["from_table"], names)}
        _require_no_sample(select)
        resolver = self._resolver(self._scope(select["from_table"], names), names)
        consumer = self._cubes[resolver.scope.cube]
        aggregation = Aggregation(
            select, resolver, consumer.catalogue, consumer.rewrite, as_set=as_set, is_nested=is_nested
        )
        result = consumer.select_for(aggregation, names.ctes)
        if len(written) != len(aggregation.items):
            written = [item for item, _ in aggregation.items]
        return result | {"select_list": self._named(result["select_list"], written, [True] * len(written))}

    def _named(self, items: list[Node], written: list[Node], are_renamed: list[bool]) -> list[Node]:
        """Gives outputs that were rewritten the names that they would have had."""
        names = [each["alias"] or each.get("column_names", [""])[-1] for each in written]
        unnamed = [
            at for at, name in enumerate(names) if not name and are_renamed[at] and written[at]["class"] != "STAR"
        ]
        for at, text in zip(unnamed, texts_of([written[at] for at in unnamed]), strict=True):
            names[at] = text
        return [
            aliased(item, name) if renamed else item
            for item, name, renamed in zip(items, names, are_renamed, strict=True)
        ]

    def _resolver(self, scope: Scope, names: _Names) -> Resolver:
        catalogue = self._cubes[scope.cube].catalogue if scope.cube else None
        return Resolver(scope, catalogue, self._session, names.ctes)

    def _reads_rows(self, table: Node, names: _Names) -> bool:
        """Returns whether a table of a FROM clause has a row for each of the facts."""
        if table["type"] == "BASE_TABLE":
            cte = _cte_name_of(table)
            return cte in names.views or (_name_of(table) in self._cubes and cte not in names.tables)
        if table["type"] == "JOIN":
            return self._reads_rows(table["left"], names) or self._reads_rows(table["right"], names)
        return table["type"] == "SUBQUERY" and self._is_view(table["subquery"]["node"], names)

    def _is_view(self, query: Node, names: _Names) -> bool:
        if query["type"] != "SELECT_NODE" or query["group_sets"] or query["having"] or query["cte_map"]["map"]:
            return False
        if query["aggregate_handling"] != "STANDARD_HANDLING" or any(
            each["type"] != "ORDER_MODIFIER" for each in query["modifiers"]
        ):
            return False
        expressions = [*query["select_list"], *children(query["modifiers"])]
        return (
            not query["qualify"]
            and self._reads_rows(query["from_table"], names)
            and not any(map(is_grouped, expressions))
        )

    def _table(self, table: Node, names: _Names) -> Node:
        """Rewrites a table of a FROM clause that does not read the rows of the facts."""
        kind = table["type"]
        if kind == "BASE_TABLE":
            own = table_node(self._own_name(table, names), table["alias"] or table["table_name"])
            return own | {key: table[key] for key in ("sample", "column_name_alias")}
        if kind == "SUBQUERY":
            return table | {
                "subquery": table["subquery"] | {"node": self._query(table["subquery"]["node"], names, is_nested=True)}
            }
        if kind == "PIVOT":
            return self._pivot(table, names)
        sides = {side: self._table(table[side], names) for side in ("left", "right") if kind == "JOIN"}
        others = {key: self._with_subqueries(value, names) for key, value in table.items() if key not in sides}
        return others | sides

    def _own_name(self, table: Node, names: _Names) -> str:
        name = _name_of(table)
        if _cte_name_of(table) in names.tables:
            return names.tables[name]
        if name not in self._tables:
            hint = _core.suggestion(name, [*self._cubes, *self._tables, *names.tables, *names.views])
            if not hint and [*self._cubes] == [FACTS]:
                hint = " The cube's rows are called facts, and it has no such lookup table."
            hint = hint or (f" The cubes are {', '.join(self._cubes)}." if self._cubes else "")
            raise Refusal(f"There is no table {table['table_name']!r}.{hint}", table, "42P01")
        if name not in self._registered:
            self._registered[name] = self._session.add_table(self._tables[name]())
        return self._registered[name]

    def _pivot(self, pivot: Node, names: _Names) -> Node:
        if self._reads_rows(pivot["source"], names):
            is_view = pivot["source"]["type"] != "BASE_TABLE" or _cte_name_of(pivot["source"]) in names.views
            columns = [column.name for column in self._scope(pivot["source"], names).columns] if is_view else None
            pivot = pivots.over_aggregates(pivot, columns)
        others = {key: self._with_subqueries(value, names) for key, value in pivot.items() if key != "source"}
        pivot = others | {"source": self._table(pivot["source"], names)}
        has_results = all(consumer.has_results for consumer in self._cubes.values())
        return pivots.with_all_values(pivot, self._session, names.ctes) if has_results else pivot

    def _scope(self, table: Node, names: _Names) -> Scope:
        """Resolves a FROM clause that has the facts, or one of the tables that it joins to them."""
        _require_no_sample(table) if self._reads_rows(table, names) else None
        if table["type"] == "JOIN":
            return self._join(table, names)
        if not self._reads_rows(table, names):
            return self._lookup(table, names)
        alias = table["alias"] or table.get("table_name", "subquery")
        if table["type"] == "SUBQUERY":
            return self._view(table["subquery"]["node"], alias, table["column_name_alias"], names)
        if _cte_name_of(table) in names.views:
            body, columns, own_names = names.views[_name_of(table)]
            renamed = [*table["column_name_alias"], *columns[len(table["column_name_alias"]) :]]
            return self._view(body, alias, renamed, dataclasses.replace(own_names, ctes=names.ctes))
        if table["column_name_alias"]:
            raise Refusal("The columns of the facts have no order, so they cannot be renamed by position.", table)
        facts = self._cubes[_name_of(table)].catalogue.columns
        return Scope([Column(alias, name, node) for name, node in facts.items()], _name_of(table))

    def _view(self, select: Node, alias: str, renamed: list[str], names: _Names) -> Scope:
        _require_no_sample(select)
        select = select | {clause: self._with_subqueries(select[clause], names) for clause in _CLAUSES}
        resolver = self._resolver(scope := self._scope(select["from_table"], names), names)
        written, values = zip(*select_items(select, resolver), strict=True)
        if any(map(has_window, values)):
            raise RowsWanted(written[0])
        require_plain_row_values(values)
        scope.conditions += [
            part for each in conjuncts(select["where_clause"]) for part in conjuncts(resolver.resolved(each))
        ]
        scope.settle_joins()
        own = [item["alias"] for item in self._named([*values], [*written], [True] * len(values))]
        columns = zip(renamed + own[len(renamed) :], values, strict=False)
        scope.columns = [Column(alias, name, aliased(value, "")) for name, value in columns]
        return scope

    def _lookup(self, table: Node, names: _Names) -> Scope:
        rewritten = self._table(table, names)
        everything = select_node([template("*")], rewritten)
        columns = self._session.columns(everything, names.ctes)
        marked = everything | {"select_list": [aliased(template("true"), "is matched"), template("*")]}
        lookup = Lookup(next(self._numbers), table["alias"] or table.get("table_name", "the subquery"), {})
        lookup.table = subquery_table(
            marked, lookup.alias, ["is matched", *(f"column {at}" for at in range(len(columns)))]
        )
        return Scope(
            [Column(lookup.name, name, lookup.column(f"column {at}")) for at, name in enumerate(columns)],
            "",
            [],
            [lookup],
        )

    def _join(self, join: Node, names: _Names) -> Scope:
        left, right = self._scope(join["left"], names), self._scope(join["right"], names)
        kept, optional = (right, left) if join["join_type"] == "RIGHT" else (left, right)
        is_inner = join["join_type"] == "INNER"
        _require_each_fact_once_at_most(join, kept, optional)
        shared = join["using_columns"]
        if join["ref_type"] == "NATURAL":
            shared = [column.name for column in right.columns if not column.is_hidden and left.find([column.name])]
            if not shared:
                raise Refusal("The tables of this NATURAL JOIN have no column in common.", join)
        conditions = []
        for name in shared:
            sides = [
                self._resolver(side, names).resolved(template("a") | {"column_names": [name]}) for side in (left, right)
            ]
            conditions.append(template("$1 = $2", *sides))
            hidden = left if optional is left or (is_inner and right.cube) else right
            hidden.columns = [
                each._replace(is_hidden=True) if each is hidden.find([name]) else each for each in hidden.columns
            ]
        scope = Scope(
            left.columns + right.columns,
            left.cube or right.cube,
            left.conditions + right.conditions,
            kept.lookups + optional.lookups,
        )
        if join["condition"]:
            conditions += conjuncts(
                self._resolver(scope, names).resolved(self._with_subqueries(join["condition"], names))
            )
        if is_inner:
            scope.conditions += conditions
        else:
            optional.lookups[0].conditions = conditions
        if join["join_type"] in ("SEMI", "ANTI"):
            is_matched = right.lookups[0].is_matched()
            scope.conditions.append(is_matched if join["join_type"] == "SEMI" else template("NOT $1", is_matched))
            scope.columns = left.columns
        return scope


def _require_each_fact_once_at_most(join: Node, kept: Scope, optional: Scope) -> None:
    """Each row of a join must be a row of the facts."""
    if kept.cube and optional.cube:
        raise Refusal(
            "Facts cannot be joined to facts. Aggregate each side in a CTE, and join those.",
            join,
        )
    instead = "Aggregate the facts in a CTE, and join its result."
    if join["join_type"] == "FULL" or (join["join_type"] != "INNER" and optional.cube):
        raise Refusal(f"This join keeps rows that no fact matches, and a cube has no cells for those. {instead}", join)
    is_plain = join["join_type"] == "INNER" or len(optional.lookups) == 1
    if join["ref_type"] not in ("REGULAR", "CROSS", "NATURAL") or not is_plain:
        raise Refusal(f"The facts cannot take part in this kind of join. {instead}", join)


def _name_of(table: Node) -> str:
    """Returns a table's name in lower case. Its schema is `main`, if it has any."""
    *owners, name = (part.lower() for part in table["qualified_name"]["path"])
    return ".".join([*(owner for owner in owners if owner != "main"), name])


def _cte_name_of(table: Node) -> str:
    """A name that has a schema is no CTE's."""
    return _name_of(table) if len(table["qualified_name"]["path"]) == 1 else ""


def _require_no_sample(node: Node) -> None:
    if node["sample"]:
        raise Refusal("A cube has no single rows to sample.", node)
