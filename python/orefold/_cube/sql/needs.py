"""This module works out what a cube must keep to answer some queries, or to have some measures."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa

from orefold._cube.sql.aggregation import Aggregation, rewrite_with
from orefold._cube.sql.catalogue import Catalogue, EngineAggregate, usually_kept_as
from orefold._cube.sql.cutting import FACTS, Cutter
from orefold._cube.sql.grains import Grain, common_grain, nests_in, uses_in
from orefold._cube.sql.normal_forms import is_aggregate, is_condition
from orefold._cube.sql.scopes import Column, Resolver, Scope
from orefold._cube.sql.session import CteScopes, Session, texts_of
from orefold._cube.sql.statement import CLOCK_FUNCTIONS
from orefold._cube.sql.trees import (
    NotKept,
    Refusal,
    aliased,
    cast_type,
    conjunction,
    flattened,
    function_of,
    is_constant,
    joined,
    meaning,
    operands,
    quoted,
    select_node,
    substituted,
    table_node,
    template,
    terms,
)
from orefold._sources.sql_trees import Node, column_node

_KEPT_AS_VALUES = ("count distinct", "median", "approx_quantile")
_NESTING_FUNCTIONS = ("row", "struct_pack", "list_value")  # A measure cannot hold what these give.

Cuboid = tuple[frozenset[tuple[str, Grain]], str | None]  # It has columns with their grains, and perhaps one's values.


def _reads_only_its_row(node: Node) -> bool:
    def is_foreign(term: Node) -> bool:
        is_clock = function_of(term) in CLOCK_FUNCTIONS or (term["class"] == "COLUMN_REF" and "fact" not in term)
        return is_clock or "parameter" in term or term["class"] == "SUBQUERY"

    return not any(map(is_foreign, terms(node)))


def _has_constant(condition: Node) -> bool:
    return any(term["class"] == "CONSTANT" for term in terms(condition))


def _over_rows(node: Node) -> Node:
    return substituted(node, lambda term: column_node("all rows", term["fact"]) if "fact" in term else None)


class _OpenCatalogue(Catalogue):
    """In this catalogue any column may be a dimension, and any expression of a row a measure.

    Unless it takes constants, it leaves those out of measures, so that a query may have others in their place.
    """

    def __init__(self, known: Catalogue, *, takes_constants: bool) -> None:
        vars(self).update(vars(known))
        self._takes_constants = takes_constants

    def is_over_dimensions(self, node: Node) -> bool:
        return True

    def may_group_by(self, node: Node) -> bool:
        while node["class"] == "CAST":
            node = node["child"]
        if function_of(node) in _NESTING_FUNCTIONS or not _reads_only_its_row(node):
            return True
        return is_condition(node) and _has_constant(node) and not self._takes_constants

    def find(self, function: str, values: Sequence[Node], conditions: Sequence[Node]) -> EngineAggregate | None:
        if found := super().find(function, values, conditions):
            return found
        if any(is_constant(value) or self.may_group_by(value) or self._shows_constant(value) for value in values):
            return None
        return EngineAggregate(function, tuple(values), tuple(conditions), usually_kept_as(function))

    def _shows_constant(self, value: Node) -> bool:
        if self._takes_constants:
            return False
        if value["class"] == "CASE":
            return any(_has_constant(check["when_expr"]) for check in value["case_checks"])
        if cast_type(value) == "DOUBLE":
            return self._shows_constant(value["child"])
        parts = flattened(value, "*") if function_of(value) == "*" else operands(value)
        is_single = any(self.type_of(term) == "float32" for term in terms(value))
        return function_of(value) in ("+", "-", "*", "/") and not is_single and any(map(is_constant, parts))


class Needs:
    """This collects the measures, derived columns and cuboids that a cube needs beyond those of a catalogue."""

    has_results = False

    def __init__(self, session: Session, known: Catalogue, schema: pa.Schema) -> None:
        """`schema` has the types of the facts' columns."""
        self._session, self._known = session, known
        self.catalogue: Catalogue = _OpenCatalogue(known, takes_constants=False)
        self._with_constants = _OpenCatalogue(known, takes_constants=True)
        self._rows = table_node(session.add_table(schema.empty_table()), "all rows")
        self.measures: dict[str, None] = {}
        self.derive: dict[str, str] = {}
        self.cuboids: dict[Cuboid, None] = {}
        self._names: dict[str, str] = {}  # It has the name of the derived column of each meaning.

    def add_query(
        self, query: Node, tables: Mapping[str, Callable[[], pa.Table]], *, checks_the_rest: bool, name: str = FACTS
    ) -> None:
        rest = Cutter(self._session, {name: self}, tables).rewritten(query)
        if checks_the_rest:
            self._session.columns(rest, ())

    def add_measure(self, expression: Node) -> None:
        """Declares an aggregate with its filter, or an expression with the usual aggregates."""
        scope = Scope([Column(FACTS, name, node) for name, node in self._known.columns.items()], FACTS)
        call = Resolver(scope, self.catalogue, self._session, ()).resolved(expression)
        if not _reads_only_its_row(call) or any(
            is_aggregate(term) or term["class"] == "WINDOW" for term in [*terms(call)][1:]
        ):
            raise Refusal("It must be one aggregate of a row's values. A query can combine several.")
        if not is_aggregate(call):
            self.measures[self._column_for(call)] = None
            return
        for term in terms(rewrite_with(self._with_constants)(call, [])[0]):
            if not isinstance(part := term.get("part"), EngineAggregate | None):
                raise Refusal("A cube cannot keep this aggregate. Make its columns dimensions.")
            if part and (condition := conjunction(part.conditions)):
                values = [template("CASE WHEN $1 THEN $2 END", condition, value) for value in part.arguments]
                self._declare(part.kept_as or "sum", values or [condition])
            elif part and part.kept_as:
                self._declare(part.kept_as, part.arguments)

    def rewrite(self, call: Node, conditions: Sequence[Node]) -> tuple[Node, list[list[EngineAggregate]]]:
        with contextlib.suppress(NotKept):
            formula, equal_counts = rewrite_with(self._known)(call, conditions)
            if not equal_counts and self._known_grains_serve(call):
                return formula, []
        with contextlib.suppress(NotKept):
            return rewrite_with(self.catalogue)(call, conditions)
        return rewrite_with(self._with_constants)(call, conditions)

    def _known_grains_serve(self, call: Node) -> bool:
        finest = {each.name: each.grain for each in reversed(self._known.dimensions)}
        return all(nests_in(finest.get(use.column), self._fitted(use.column, use.grain)) for use in uses_in(call))

    def select_for(self, aggregation: Aggregation, ctes: CteScopes) -> Node:
        joins = [condition for lookup in aggregation.lookups for condition in lookup.conditions or ()]
        for query in aggregation.queries:
            own: set[Cuboid] = set()
            for keys in query.sets:
                shared = {*self._uses([*aggregation.conditions, *joins])}
                shared |= {
                    use
                    for number in keys
                    for use in self._uses_of_key(query.keys[number], number < len(aggregation.keys))
                }
                own.add((self.merged(shared), None))
                for aggregate in map(self._as_it_can_be_kept, query.aggregates):
                    declared = aggregate.kept_as and self._declared_for(aggregate)
                    read = [*aggregate.conditions, *(() if declared else aggregate.arguments)]
                    values = declared if aggregate.kept_as in _KEPT_AS_VALUES else None
                    own.add((self.merged({*shared, *self._uses(read)}), values))
            largest = (one for one in own if not any(one[0] < other[0] and one[1] == other[1] for other in own))
            self.cuboids |= dict.fromkeys(sorted(largest, key=lambda one: (sorted(map(str, one[0])), str(one[1]))))
        return self._typed_select(aggregation)

    def _typed_select(self, aggregation: Aggregation) -> Node:
        """Returns a SELECT over no rows, with the aggregation's types and its ties to an enclosing query."""

        table = self._rows
        for lookup in aggregation.lookups:
            table = joined(table, lookup.table)
        return select_node(
            (_over_rows(value) for _, value in aggregation.items),
            table,
            cte_map=aggregation.outer["cte_map"],
            where_clause=conjunction(template("$1 IS NULL", value) for value in aggregation.outer_values),
            group_expressions=[aliased(_over_rows(key), "") for key in aggregation.keys if not is_constant(key)],
            group_sets=[[*range(sum(not is_constant(key) for key in aggregation.keys))]],
        )

    def _fitted(self, column: str, grain: Grain) -> Grain:
        """Returns the grain that a column can have. One of unknown type is a time if an expression takes it for one."""
        kind = self._known.types.get(column, "null")
        if kind == "date":
            return None if nests_in(grain, "day") else grain
        return grain if kind.startswith("timestamp") or kind == "null" else None

    def _uses(self, expressions: Sequence[Node]) -> Iterator[tuple[str, Grain]]:
        for use in (use for expression in expressions for use in uses_in(expression)):
            is_guess = self._known.types.get(use.column, "null") == "null" and not use.is_certain
            yield use.column, None if is_guess else self._fitted(use.column, use.grain)

    def _uses_of_key(self, key: Node, may_truncate: bool) -> Iterator[tuple[str, Grain]]:
        declared = [each for each in self._known.dimensions if each.name == key.get("fact")]
        yield from [(declared[0].name, declared[0].grain)] if declared and may_truncate else self._uses([key])

    def merged(self, uses: set[tuple[str, Grain]]) -> frozenset[tuple[str, Grain]]:
        """Gives each column once, with a grain that serves all its uses."""
        return frozenset(
            (name, self.finest(name, [grain for other, grain in uses if other == name])) for name, _ in uses
        )

    def finest(self, column: str, grains: Sequence[Grain]) -> Grain:
        return self._fitted(column, common_grain(grains))

    def _as_it_can_be_kept(self, aggregate: EngineAggregate) -> EngineAggregate:
        """The least and the greatest text follow only from the distinct values."""
        if aggregate.kept_as not in ("min", "max"):
            return aggregate
        values = self._session.run(select_node(map(_over_rows, aggregate.arguments), self._rows), ())[0]
        return dataclasses.replace(aggregate, kept_as="count distinct") if values.type == pa.string() else aggregate

    def _declared_for(self, aggregate: EngineAggregate) -> str:
        is_kept = self._known.find(aggregate.function, aggregate.arguments, []) is not None
        return self._declare(aggregate.kept_as or "", aggregate.arguments, is_new=not is_kept)

    def _declare(self, aggregate: str, values: Sequence[Node], *, is_new: bool = True) -> str:
        columns = ", ".join(name if name.isidentifier() else quoted(name) for name in map(self._column_for, values))
        text = f"count(distinct {columns})" if aggregate == "count distinct" else f"{aggregate}({columns})"
        self.measures |= {text: None} if is_new else {}
        return text

    def _column_for(self, value: Node) -> str:
        """Returns the column that has an expression's values. If need be, it derives one that is named by its text."""
        known = (name for name, node in self._known.columns.items() if meaning(node) == meaning(value))
        if (name := value.get("fact") or next(known, None) or self._names.get(meaning(value))) is None:
            text = texts_of([value])[0]
            is_bracketed = value.get("is_operator") or value["class"] in (
                "COMPARISON",
                "CONJUNCTION",
                "BETWEEN",
                "OPERATOR",
            )
            text = text[1:-1] if is_bracketed and text.startswith("(") else text
            name = self._names[meaning(value)] = text.replace("CASE  WHEN", "CASE WHEN").replace(
                " ELSE NULL END", " END"
            )
            while name in self._known.columns or name in self.derive:
                name = self._names[meaning(value)] = f"({name})"
            self.derive[name] = text
        return str(name)

    def grains(self) -> dict[str, Grain]:
        """Returns the finest grain of each dimension. Times come first, as filters on them skip the most cells."""
        uses = [use for columns, _ in self.cuboids for use in sorted(columns, key=str)]
        finest = {name: self.finest(name, [grain for other, grain in uses if other == name]) for name, _ in uses}
        return dict(
            sorted(finest.items(), key=lambda item: not self._known.types.get(item[0], "").startswith(("date", "time")))
        )


def declaration_of(name: str, grain: Grain) -> str:
    return f"{name}:{grain}" if grain else name
