"""This module resolves the names in a SELECT over the facts, and in the lookup tables and subqueries that it joins."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from orefold import _core
from orefold._cube.sql.catalogue import Catalogue
from orefold._cube.sql.normal_forms import is_aggregate, normalised
from orefold._cube.sql.session import CteScopes, Session
from orefold._cube.sql.statement import MAX_TERMS
from orefold._cube.sql.trees import (
    NotKept,
    Refusal,
    aliased,
    changed,
    map_operands,
    select_node,
    template,
    terms,
    with_outer_columns,
)
from orefold._sources.sql_trees import CLOCK_WORDS, Node, column_node, nodes


class UnknownColumn(NotKept):
    """A name is no column that the cube knows of. The data may still have it, unless it is another table's."""

    def __init__(self, message: str, node: Node, *, is_of_facts: bool) -> None:
        super().__init__(message, node, "42703")
        self.name, self.is_of_facts = node["column_names"][-1], is_of_facts


class Column(NamedTuple):
    """A column is a name that a FROM clause offers, with the resolved expression that it stands for."""

    table: str
    name: str
    value: Node
    is_hidden: bool = False  # USING leaves it only its qualified name.


@dataclasses.dataclass
class Lookup:
    """A lookup is a table that is joined to the facts, and must have one row at most for each of them."""

    number: int
    name: str
    table: Node
    conditions: list[Node] | None = None  # An inner join gets them once all of WHERE is known.

    @property
    def alias(self) -> str:
        return f"lookup {self.number}"

    def column(self, name: str) -> Node:
        return column_node(self.alias, name) | {"lookup": self.number}

    def is_matched(self) -> Node:
        return template("$1 IS NOT NULL", self.column("is matched"))


@dataclasses.dataclass
class Scope:
    """A scope is what a FROM clause gives: columns, and the conditions and lookups that make its rows."""

    columns: list[Column]
    cube: str  # This names the cube whose facts it has, if any.
    conditions: list[Node] = dataclasses.field(default_factory=list)
    lookups: list[Lookup] = dataclasses.field(default_factory=list)

    def find(self, names: Sequence[str]) -> Column | None:
        """Finds a column as it is spelt, or else one that differs only in case."""
        *tables, name = names
        among = [
            column
            for column in self.columns
            if (column.table.lower() == tables[-1].lower() if tables else not column.is_hidden)
            and column.name.lower() == name.lower()
        ]
        if len({column.table for column in among}) > 1:
            first, last = among[0].table, among[-1].table
            raise Refusal(f"Both {first} and {last} have a column {name!r}. Say which, as in {first}.{name}.")
        return next((column for column in among if column.name == name), among[0] if among else None)

    def settle_joins(self) -> None:
        """Gives each inner join its conditions, and orders the lookups so that each reads only earlier ones."""
        waiting, settled = self.lookups, list[Lookup]()
        while waiting:
            known = {lookup.number for lookup in settled}
            choices = [(lookup, self._join_conditions(lookup, among)) for among in (set(), known) for lookup in waiting]
            linked = (choice for choice in choices if choice[1] is not None)
            lookup, conditions = next(linked, (waiting[0], None))
            if lookup.conditions is None:
                own = [each for each in self.conditions if lookups_in([each]) == {lookup.number}]
                lookup.conditions = conditions or own
                self.conditions = [
                    each for each in self.conditions if not any(each is one for one in lookup.conditions)
                ]
                self.conditions.append(lookup.is_matched())
            waiting = [other for other in waiting if other is not lookup]
            settled.append(lookup)
        self.lookups = settled

    def _join_conditions(self, lookup: Lookup, known: set[int]) -> list[Node] | None:
        """Returns the conditions that tie a lookup to the facts and to known lookups, or `None` if none does."""
        if lookup.conditions is not None:
            return lookup.conditions if lookups_in(lookup.conditions) <= known | {lookup.number} else None
        own = [each for each in self.conditions if lookups_in([each]) - known == {lookup.number}]
        is_tied = lookups_in(own) - {lookup.number} or any("fact" in term for each in own for term in terms(each))
        return own if is_tied else None


def lookups_in(expressions: Iterable[Node]) -> set[int]:
    return {term["lookup"] for expression in expressions for term in terms(expression) if "lookup" in term}


class Resolver:
    """A resolver replaces the names in expressions by what they stand for."""

    def __init__(self, scope: Scope, catalogue: Catalogue | None, session: Session, ctes: CteScopes) -> None:
        self.scope, self._catalogue, self._session, self._ctes = scope, catalogue, session, ctes
        self.aliases: dict[str, Node] = {}
        self._sizes: dict[int, int] = {}
        self._terms = 0

    def resolved(
        self, node: Node, preferred: Mapping[str, Node] | None = None, bound: frozenset[str] = frozenset()
    ) -> Node:
        """Resolves an expression. Outside aggregates, the `preferred` aliases hide columns. `bound` names stay."""
        kind = node["class"]
        if kind == "CONSTANT":
            return node
        if kind == "COLUMN_REF":
            return node if node["column_names"][0].lower() in bound else self._column(node, preferred or {})
        if kind in ("STAR", "POSITIONAL_REFERENCE"):
            raise Refusal("A cube holds aggregates and not rows, so name the columns to select.", node)
        if kind == "LAMBDA":
            names = [each["column_names"] for each in nodes(node["lhs"]) if each["class"] == "COLUMN_REF"]
            if node["syntax_type"] != "SINGLE_ARROW" or not all(map(self.scope.find, names)):
                bound |= {name[0].lower() for name in names}
        within = None if preferred and is_aggregate(node) else preferred
        result = normalised(map_operands(node, lambda operand: self.resolved(operand, within, bound)))
        result = self._with_outer(result) if kind == "SUBQUERY" else result
        return self._catalogue.as_dimension(result) if self._catalogue else result

    def _column(self, node: Node, preferred: Mapping[str, Node]) -> Node:
        names = node["column_names"]
        alias = names[0].lower() if len(names) == 1 else ""
        column = None if alias in preferred else self.scope.find(names)
        value = column.value if column else preferred.get(alias) or self.aliases.get(alias)
        if value is None:
            if alias in CLOCK_WORDS:
                return node
            raise self._unknown(node)
        # Aliases and subqueries repeat their expressions, so a short query could otherwise stand for an enormous one.
        self._terms += self._sizes.get(id(value)) or self._sizes.setdefault(id(value), sum(1 for _ in terms(value)))
        if self._terms > MAX_TERMS:
            raise Refusal(
                f"With its aliases written out, the query has more than {MAX_TERMS:,} terms, which is the limit."
            )
        place = {key: node[key] for key in ("query_location", "query_location_length") if key in node}
        return value | place | {"alias": node["alias"]}

    def _unknown(self, node: Node) -> Refusal:
        *tables, name = node["column_names"]
        among = [column for column in self.scope.columns if not tables or column.table.lower() == tables[-1].lower()]
        if not among:
            return UnknownColumn(f"The query has no table {tables[-1]!r} here.", node, is_of_facts=False)
        hint = _core.suggestion(name, [*(column.name for column in among), *([] if tables else self.aliases)])
        if all("lookup" in column.value for column in among):
            return UnknownColumn(f"{tables[-1]} has no column {name!r}.{hint}", node, is_of_facts=False)
        is_quoted = not tables and node.get("query_location_length") == len(name.encode()) + 2
        quotes = " Text needs 'single quotes'." if is_quoted and not hint else ""
        return UnknownColumn(f"The cube has no column {name!r}.{hint}{quotes}", node, is_of_facts=True)

    def _with_outer(self, subquery: Node) -> Node:
        """Lists the columns of this scope that a subquery reads. DuckDB's binder tells which it cannot do without."""
        body = changed(template("EXISTS (SELECT 1)"), subquery=subquery["subquery"])
        named = (each["column_names"] for each in nodes(body) if each["class"] == "COLUMN_REF")
        found = (column for names in named for column in self.scope.columns if _may_name(names, column))
        candidates = list({column[:2]: column for column in found}.values())

        def unbound(columns: Sequence[Column]) -> str | None:
            outer = [{"table": table, "name": name, "value": template("NULL")} for table, name, *_ in columns]
            return self._session.unbound_in(
                select_node([with_outer_columns(body, outer) if outer else body]), self._ctes
            )

        if (name := unbound([])) is None:
            return subquery
        if name := unbound(candidates) if candidates else name:
            lacking = [
                each for each in nodes(body) if name in each.get("column_names", ()) and "query_location" in each
            ]
            if lacking:
                raise self._unknown(lacking[0])
        for column in list(candidates):
            fewer = [other for other in candidates if other is not column]
            candidates = fewer if fewer and unbound(fewer) is None else candidates
        outer = [{"table": table, "name": name, "value": aliased(value, "")} for table, name, value, _ in candidates]
        return changed(subquery, outer=outer)


def _may_name(names: Sequence[str], column: Column) -> bool:
    *tables, name = (each.lower() for each in names)
    return name == column.name.lower() and (tables[-1] == column.table.lower() if tables else not column.is_hidden)
