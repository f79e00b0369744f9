"""This module cuts a SELECT over the facts in two: what the cube aggregates, and what DuckDB does with the groups."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from orefold._cube.sql.catalogue import Catalogue, EngineAggregate
from orefold._cube.sql.normal_forms import has_window, is_aggregate, is_grouped
from orefold._cube.sql.rewrites import Regrouped, Rewriter
from orefold._cube.sql.scopes import Lookup, Resolver, UnknownColumn
from orefold._cube.sql.statement import RANDOM_FUNCTIONS
from orefold._cube.sql.trees import (
    NotKept,
    Refusal,
    RowsWanted,
    aliased,
    chained,
    conjunction,
    conjuncts,
    function_of,
    is_constant,
    literal_kind,
    map_expressions,
    meaning,
    substituted,
    template,
    terms,
)
from orefold._sources.sql_trees import Node, children, column_node

RESULT = "result"

# This rewrites a call under some conditions. It also returns the lists of counts that must be equal.
Rewrite = Callable[[Node, Sequence[Node]], tuple[Node, list[list[EngineAggregate]]]]


def rewrite_with(catalogue: Catalogue) -> Rewrite:
    def rewrite(call: Node, conditions: Sequence[Node]) -> tuple[Node, list[list[EngineAggregate]]]:
        rewriter = Rewriter(catalogue, call)
        return rewriter.rewritten(conditions), rewriter.equal_counts

    return rewrite


@dataclasses.dataclass
class EngineQuery:
    """This is one query of the engine. Its columns are `key N`, `grouping` and `aggregate N`."""

    keys: list[Node]
    sets: list[list[int]]
    aggregates: list[EngineAggregate] = dataclasses.field(default_factory=list)
    reducers: list[Node] = dataclasses.field(default_factory=list)  # DuckDB computes these, if it has further keys.
    _numbers: dict[object, int] = dataclasses.field(default_factory=dict)

    def column_of(self, aggregate: EngineAggregate) -> str:
        number = self._numbers.setdefault(aggregate.identity(), len(self.aggregates))
        self.aggregates += [aggregate] * (number == len(self.aggregates))
        return f"aggregate {number}"


def select_items(select: Node, resolver: Resolver) -> list[tuple[Node, Node]]:
    """Returns each output as it is written and as it is resolved, with any star written out."""
    items = []
    for item in (each for written in select["select_list"] for each in _expanded(written, resolver)):
        items.append((item, value := resolver.resolved(item)))
        if item["alias"]:
            resolver.aliases.setdefault(item["alias"].lower(), value)
    return items


def _expanded(item: Node, resolver: Resolver) -> Iterator[Node]:
    if item["class"] != "STAR" or item["columns"] or item["rename_list"] or item["qualified_exclude_list"]:
        yield item
        return
    table, excluded = item["relation_name"].lower(), {name.lower() for name in item["exclude_list"]}
    replaced = {entry["key"].lower(): entry["value"] for entry in item["replace_list"]}
    for column in resolver.scope.columns:
        if (column.table.lower() == table if table else not column.is_hidden) and column.name.lower() not in excluded:
            yield aliased(replaced.get(column.name.lower()) or column_node(column.table, column.name), column.name)


def require_plain_row_values(expressions: Sequence[Node]) -> None:
    for term in (term for expression in expressions for term in terms(expression)):
        if is_aggregate(term) or term["class"] == "WINDOW" or term["type"] == "GROUPING_FUNCTION":
            raise Refusal("An aggregate or a window cannot be used here. HAVING takes conditions on aggregates.", term)
        if function_of(term) in RANDOM_FUNCTIONS | {"unnest"}:
            raise Refusal(f"A cube has no single rows to apply {function_of(term)}() to.", term)


class Aggregation:
    """An aggregation is a SELECT over the facts, as queries of the engine and a SELECT over their results.

    The first query has the SELECT's own keys. Each other has further keys, and is reduced to the first's groups.
    """

    def __init__(
        self, select: Node, resolver: Resolver, catalogue: Catalogue, rewrite: Rewrite, *, as_set: bool, is_nested: bool
    ) -> None:
        """With `as_set`, repeated rows do not matter. A nested SELECT may read the columns of those around it."""
        self._select, self._resolver, self._rewrite = select, resolver, rewrite
        self.items = select_items(select, resolver)
        self.outer_values: list[Node] = []  # The last keys must equal these expressions of an enclosing query.
        correlated = self._resolve_where(is_nested)
        scope = resolver.scope
        scope.settle_joins()
        self.lookups: list[Lookup] = scope.lookups
        self.conditions = [each for each in scope.conditions if catalogue.is_over_dimensions(each)]
        self._filters = [each for each in scope.conditions if not catalogue.is_over_dimensions(each)]
        self.queries = [self._own_query(as_set, correlated)]
        self.equal_counts: list[tuple[Node, list[str]]] = []
        self._key_numbers = {meaning(key): number for number, key in enumerate(self.keys) if not is_constant(key)}
        row_values = [*self.keys, *scope.conditions, *(each for one in self.lookups for each in one.conditions or ())]
        require_plain_row_values(row_values)
        for value in (*self.keys, *(each for one in self.lookups for each in one.conditions or ())):
            _require_dimensions(catalogue, value)
        try:
            self.outer = self._outer_select()
        except NotKept:
            for condition in self._filters:
                _require_dimensions(catalogue, condition)
            raise

    @property
    def keys(self) -> list[Node]:
        return self.queries[0].keys

    @property
    def correlation(self) -> Node | None:
        """Returns the condition that picks the groups for a row of the enclosing query."""
        first = len(self.keys) - len(self.outer_values)
        return conjunction(
            template("$1 = $2", column_node(f"key {at}"), value) for at, value in enumerate(self.outer_values, first)
        )

    def _resolve_where(self, is_nested: bool) -> list[Node]:
        """Adds WHERE to the scope, and returns the expressions that it equates with an enclosing query's."""
        correlated = []
        for condition in conjuncts(self._select["where_clause"]):
            try:
                self._resolver.scope.conditions += conjuncts(self._resolver.resolved(condition))
            except UnknownColumn as unknown:
                sides = (
                    [condition["left"], condition["right"]]
                    if is_nested and condition["type"] == "COMPARE_EQUAL"
                    else []
                )
                inner = [side for side in sides if self._own_columns(side) == {True}]
                outer = [side for side in sides if self._own_columns(side) == {False}]
                if not (inner and outer):
                    if is_nested and not unknown.is_of_facts:
                        raise Refusal(
                            "A subquery of the facts can use an outer column only in = with a dimension.", condition
                        ) from None
                    raise
                correlated.append(self._resolver.resolved(inner[0]))
                self.outer_values.append(outer[0])
        return correlated

    def _own_columns(self, node: Node) -> set[bool]:
        return {bool(self._resolver.scope.find(term["column_names"])) for term in terms(node) if "column_names" in term}

    def _own_query(self, as_set: bool, correlated: list[Node]) -> EngineQuery:
        select, values = self._select, [value for _, value in self.items]
        later = [select["having"], select["qualify"], *children(select["modifiers"])]
        is_aggregating = select["having"] or any(map(is_grouped, [*values, *filter(None, later)]))
        is_distinct = any(
            each["type"] == "DISTINCT_MODIFIER" and not each["distinct_on_targets"] for each in select["modifiers"]
        )
        is_set = is_distinct or (as_set and not select["modifiers"])
        if select["group_sets"]:
            written = [self._group_term(each) for each in select["group_expressions"]]
            sets = select["group_sets"]
        else:
            is_plain = [not (is_grouped(value) or has_window(value) or is_constant(value)) for value in values]
            by_all = select["aggregate_handling"] == "FORCE_AGGREGATES" and (is_aggregating or any(is_plain))
            if not (
                is_aggregating or by_all or (is_set and not select["qualify"] and not any(map(has_window, values)))
            ):
                raise RowsWanted(self.items[0][0] if self.items else None)
            written = [
                value for value, plain in zip(values, is_plain, strict=True) if plain and (by_all or not is_aggregating)
            ]
            written = written if written or is_aggregating else [template("true")]  # There is no group without a row.
            sets = [list(range(len(written)))]
        unique = list({meaning(key): key for key in written}.values())
        numbers = {meaning(key): number for number, key in enumerate(unique)}
        if correlated and len(sets) > 1:
            raise Refusal("A subquery that uses an outer column cannot have grouping sets.", correlated[0])
        extra = list(range(len(unique), len(unique) + len(correlated)))
        return EngineQuery(
            unique + correlated, [sorted({numbers[meaning(written[at])] for at in each}) + extra for each in sets]
        )

    def _group_term(self, node: Node) -> Node:
        if literal_kind(node) != "INTEGER":
            return self._resolver.resolved(node)
        if not 1 <= (position := int(node["literal"]["text"])) <= len(self.items):
            raise Refusal(f"The select list has positions from 1 to {len(self.items)}.", node)
        return self.items[position - 1][1]

    @property
    def gives_one_row(self) -> bool:
        return len(self.keys) == len(self.outer_values)

    def _outer_select(self) -> Node:
        select, resolver = self._select, self._resolver
        columns = {column.name.lower(): column.value for column in resolver.scope.columns if not column.is_hidden}
        hiding = {
            name: value
            for name, value in resolver.aliases.items()
            if name in columns and meaning(columns[name]) not in self._key_numbers
        }

        def after_grouping(node: Node) -> Node:
            """A name is a column if that makes sense after grouping, and otherwise an alias."""
            if hiding:
                with contextlib.suppress(Refusal):
                    return self._over_groups(resolver.resolved(node))
            return self._over_groups(resolver.resolved(node, hiding))

        def sort_key(node: Node) -> Node:
            is_alias = node["class"] == "COLUMN_REF" and ".".join(node["column_names"]).lower() in resolver.aliases
            return node if is_alias or node["class"] == "STAR" else after_grouping(node)

        conditions = [after_grouping(select["having"])] if select["having"] else []
        if self._filters and not self.gives_one_row:
            rows = self._over_groups(template("count(*)"))
            is_total = f"{RESULT}.grouping = {2 ** len(self.keys) - 1}" if [] in self.queries[0].sets else "false"
            conditions.append(template(f"$1 > 0 OR {is_total}", rows))
        modifiers: list[Any] = [
            each if each["type"].startswith("LIMIT") else map_expressions(each, sort_key)
            for each in select["modifiers"]
        ]
        return select | {
            "select_list": [self._over_groups(value) for _, value in self.items],
            "where_clause": conjunction(conditions),
            "group_expressions": [],
            "group_sets": [],
            "aggregate_handling": "STANDARD_HANDLING",
            "having": None,
            "qualify": select["qualify"] and after_grouping(select["qualify"]),
            "modifiers": modifiers,
        }

    def _over_groups(self, value: Node) -> Node:
        return substituted(value, self._grouped_term)

    def _grouped_term(self, term: Node) -> Node | None:
        if term["class"] == "CONSTANT":
            return None
        if is_aggregate(term):
            require_plain_row_values(list(children(term)))
            formula, equal_counts = self._rewrite(term, self._filters)
            self.equal_counts += [(term, [*map(self.queries[0].column_of, counts)]) for counts in equal_counts]
            return substituted(formula, lambda part: self._column_of(part["part"]) if "part" in part else None)
        if term["type"] == "GROUPING_FUNCTION":
            numbers = [self._key_numbers.get(meaning(child)) for child in term["children"]]
            if None in numbers:
                raise Refusal("GROUPING takes only what is in GROUP BY.", term)
            bits = [
                f"({RESULT}.grouping >> {len(self.keys) - 1 - (number or 0)} & 1) * {2**at}"
                for at, number in enumerate(numbers[::-1])
            ]
            return chained("+", map(template, bits))
        if (number := self._key_numbers.get(meaning(term))) is not None:
            return column_node(RESULT, f"key {number}")
        if "fact" in term or "lookup" in term:
            name = repr(term["fact"]) if "fact" in term else "This column"
            raise Refusal(f"{name} must be in GROUP BY, or inside an aggregate.", term, "42803")
        return None

    def _column_of(self, part: EngineAggregate | Regrouped) -> Node:
        if isinstance(part, EngineAggregate):
            return _typed(part, column_node(RESULT, self.queries[0].column_of(part)))
        further = list({meaning(key): key for key in part.keys}.values())
        first, wanted = len(self.keys), [*map(meaning, further)]
        query = next((each for each in self.queries[1:] if [*map(meaning, each.keys[first:])] == wanted), None)
        if query is None:
            sets = {(*each, *range(first, first + len(further))): None for each in self.queries[0].sets}
            self.queries.append(query := EngineQuery(self.keys + further, [*map(list, sets)]))

        def column(term: Node) -> Node | None:
            if "part" in term:
                return _typed(term["part"], column_node(query.column_of(term["part"])))
            return column_node(f"key {first + wanted.index(meaning(term))}") if meaning(term) in wanted else None

        query.reducers.append(substituted(part.reducer, column))
        number = next(number for number, each in enumerate(self.queries) if each is query)
        return column_node(RESULT, f"reduced {number} {len(query.reducers) - 1}")


def _typed(aggregate: EngineAggregate, column: Node) -> Node:
    """A row of the enclosing query may have no group, and its counts are then zero."""
    return template("coalesce($1, 0)", column) if "count" in aggregate.function else column


def _require_dimensions(catalogue: Catalogue, value: Node) -> None:
    for term in terms(value):
        if "fact" in term and not catalogue.is_over_dimensions(term):
            raise NotKept(f"{term['fact']!r} is not a dimension, so the cube cannot group or filter by it.", term)
