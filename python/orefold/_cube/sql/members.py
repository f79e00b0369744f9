"""This module turns expressions over dimensions into the engine's SQL, or into tables with an entry for each member."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orefold._cube.sql.catalogue import Dimension
from orefold._cube.sql.grains import TimeUse, nests_in, uses_in, with_separate_hours
from orefold._cube.sql.scopes import Lookup, lookups_in
from orefold._cube.sql.session import CteScopes, Session
from orefold._cube.sql.snapshots import Snapshot
from orefold._cube.sql.trees import (
    NotKept,
    Refusal,
    aliased,
    cast_type,
    conjunction,
    function_of,
    is_constant,
    joined,
    literal_kind,
    meaning,
    operands,
    quoted,
    select_node,
    select_template,
    subquery_table,
    substituted,
    table_node,
    template,
    terms,
)
from orefold._errors import UnsupportedQuery
from orefold._sources.sql_trees import Node, column_node

MAX_COMBINATIONS = 1 << 24

# The engine gives these the values and the types that DuckDB does.
_FORMS = {
    "COMPARE_EQUAL": "{} = {}",
    "COMPARE_NOTEQUAL": "{} <> {}",
    "COMPARE_LESSTHAN": "{} < {}",
    "COMPARE_GREATERTHAN": "{} > {}",
    "COMPARE_LESSTHANOREQUALTO": "{} <= {}",
    "COMPARE_GREATERTHANOREQUALTO": "{} >= {}",
    "COMPARE_BETWEEN": "{} BETWEEN {} AND {}",
    "OPERATOR_IS_NULL": "{} IS NULL",
    "OPERATOR_IS_NOT_NULL": "{} IS NOT NULL",
    "~~": "{} LIKE {}",
    "!~~": "{} NOT LIKE {}",
    "date_trunc": "date_trunc({}, {})",
    "DATE": "CAST({} AS DATE)",
    **{
        part: f"{part}({{}})"
        for part in ("year", "quarter", "month", "week", "day", "dayofweek", "dayofyear", "hour", "minute")
    },
}


class _NotInEngine(Exception):
    pass


def _engine_text(node: Node) -> str:
    kind, parts = literal_kind(node), operands(node)
    if "fact" in node:
        return f"facts.{quoted(node['fact'])}"
    if kind in ("INTEGER", "NUMERIC", "BOOLEAN", "STRING", "NULL_LITERAL"):
        text = node["literal"].get("text", "")
        return (
            "NULL"
            if kind == "NULL_LITERAL"
            else "'" + text.replace("'", "''") + "'"
            if kind == "STRING"
            else f"({text})"
        )
    if node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
        negation = "NOT " if "NOT" in node["type"] else ""
        return f"({_engine_text(parts[0])} {negation}IN ({', '.join(map(_engine_text, parts[1:]))}))"
    if cast_type(node) == "TIMESTAMP" and literal_kind(parts[0]) == "STRING" and not node["try_cast"]:
        return f"TIMESTAMP {_engine_text(parts[0])}"
    form = _FORMS.get(function_of(node) or cast_type(node) or node["type"], "")
    if not form or form.count("{}") != len(parts) or node.get("try_cast"):
        raise _NotInEngine
    return f"({form.format(*map(_engine_text, parts))})"


class Key(NamedTuple):
    """A key is an expression in the engine's SQL. If it has `values`, the engine gives positions in those."""

    text: str
    values: pa.Array | None = None


class MemberEvaluator:
    """An evaluator serves one aggregation. `tables` are those that its texts name as "#0", "#1" and so on."""

    def __init__(self, snapshot: Snapshot, session: Session, ctes: CteScopes, lookups: Sequence[Lookup]) -> None:
        self._snapshot, self._session, self._ctes, self._lookups = snapshot, session, ctes, lookups
        self.tables: list[tuple[int, bool, NDArray[np.int64]]] = []
        self._known: dict[tuple[str, bool], Key] = {}
        self._registered: dict[int, Node] = {}
        for lookup in lookups:
            self.condition(lookup.is_matched())  # This refuses a join that multiplies rows, even if nothing reads it.

    def condition(self, node: Node) -> str:
        """Splits a condition at AND, OR and NOT, so that each table has few dimensions."""
        parts = operands(node)
        if node["class"] == "CONJUNCTION":
            return "(" + f" {node['type'].removeprefix('CONJUNCTION_')} ".join(map(self.condition, parts)) + ")"
        if node["type"] == "OPERATOR_NOT":
            return f"(NOT {self.condition(parts[0])})"
        if node["type"] == "OPERATOR_COALESCE" and len(parts) == 2 and literal_kind(parts[1]) == "BOOLEAN":
            return f"coalesce({self.condition(parts[0])}, {parts[1]['literal']['text']})"
        return self._evaluated(node, "SELECT count(*) FROM facts WHERE {}", is_condition=True).text

    def key(self, node: Node, *, may_truncate: bool) -> Key:
        """With `may_truncate`, a time alone stands for the starts of its periods."""
        if "fact" in node and may_truncate:
            return Key(_engine_text(node))
        return self._evaluated(node, "SELECT min({}) FROM facts", is_condition=False)

    def _evaluated(self, node: Node, trial: str, *, is_condition: bool) -> Key:
        identity = meaning(node), is_condition
        if identity not in self._known:
            try:
                if is_constant(node) and not is_condition:
                    raise _NotInEngine  # The engine would take it for a position, or would never leave it out of a set.
                if any(self._is_in_other_zone(term.get("fact", "")) for term in terms(node)):
                    raise _NotInEngine  # The engine has the cube's calendar.
                self._snapshot.core.check(trial.format(text := _engine_text(node)))
                self._known[identity] = Key(text)
            except (_NotInEngine, UnsupportedQuery):
                self._known[identity] = self._as_table(node, is_condition)
        return self._known[identity]

    def _is_in_other_zone(self, column: str) -> bool:
        return self._snapshot.zones.get(column, self._session.zone) != self._session.zone

    def _as_table(self, node: Node, is_condition: bool) -> Key:
        lookups = self._lookups_for(node)
        read = [node, *(condition for lookup in lookups for condition in lookup.conditions or ())]
        dimensions = sorted(self._dimensions_for(read))
        sizes = [len(self._snapshot.members(dimension.axis)) for dimension in dimensions]
        if (count := math.prod(sizes)) > MAX_COMBINATIONS and len(sizes) > 1:
            names = ", ".join(repr(dimension.name) for dimension in dimensions)
            raise Refusal(
                f"This mixes {names}, whose members have more combinations than the limit of {MAX_COMBINATIONS}.",
                node,
            )
        value = template("CAST($1 AS BOOLEAN)", node) if is_condition else node
        select = self._on_members(value, dimensions, sizes, lookups)
        if not is_condition:
            ranked = select_template(
                "SELECT *, CASE WHEN value IS NOT NULL THEN dense_rank() OVER (ORDER BY value) - 1 END"
            )
            select = ranked | {"from_table": subquery_table(select, "evaluated")}
        result = self._session.run(
            select_node([template("*")], subquery_table(select, "rows"), modifiers=_limit(count + 1)), self._ctes
        )
        if len(result) > count:
            raise Refusal(
                f"The join to {lookups[-1].name} would multiply rows, since some members match several of its rows. "
                "Make its key unique, or aggregate in a CTE first and join that.",
            )
        codes = pc.fill_null(result[-1].cast(pa.int64()), -1).to_numpy()
        entries = np.empty(count, np.int64)
        entries[result["position"].to_numpy()] = codes
        self.tables.append((sum(1 << dimension.axis for dimension in dimensions), is_condition, entries))
        distinct, firsts = np.unique(codes, return_index=True) if not is_condition else (codes, None)
        values = None if firsts is None else result["value"].take(firsts[distinct >= 0]).combine_chunks()
        return Key(f'"#{len(self.tables) - 1}"', values)

    def _lookups_for(self, node: Node) -> list[Lookup]:
        wanted = lookups_in([node])
        for lookup in reversed(self._lookups):
            wanted |= lookups_in(lookup.conditions or ()) if lookup.number in wanted else set()
        return [lookup for lookup in self._lookups if lookup.number in wanted]

    def _on_members(
        self, value: Node, dimensions: Sequence[Dimension], sizes: Sequence[int], lookups: Sequence[Lookup]
    ) -> Node:
        """Returns a SELECT of the value for each combination of members, with its position in row-major order."""
        axes = {dimension.name: dimension.axis for dimension in dimensions}

        def over_members(node: Node) -> Node:
            node = substituted(
                node, lambda term: column_node(f"members {axes[term['fact']]}", "first") if "fact" in term else None
            )
            return with_separate_hours(node) if self._snapshot.zones else node

        tables = [self._members_table(dimension) for dimension in dimensions] or [
            subquery_table(select_template("SELECT 1"), "one")
        ]
        table = functools.reduce(joined, tables)
        for lookup in lookups:
            table = joined(table, lookup.table, over_members(conjunction(lookup.conditions or ()) or template("true")))
        strides = [
            f'"members {dimension.axis}".code * {math.prod(sizes[at + 1 :])}' for at, dimension in enumerate(dimensions)
        ]
        position = template(" + ".join(strides) or "0")
        return select_node([aliased(position, "position"), aliased(over_members(value), "value")], table)

    def _members_table(self, dimension: Dimension) -> Node:
        if dimension.axis not in self._registered:
            name = self._session.add_table(self._snapshot.members(dimension.axis))
            self._registered[dimension.axis] = table_node(name, f"members {dimension.axis}")
        return self._registered[dimension.axis]

    def _dimensions_for(self, expressions: Sequence[Node]) -> Iterator[Dimension]:
        """Yields the coarsest grain of each column that determines the expressions."""
        uses = [use for expression in expressions for use in uses_in(expression)]
        for name in dict.fromkeys(use.column for use in uses):
            grains = [dimension for dimension in self._snapshot.catalogue.dimensions if dimension.name == name]
            fitting = (
                each
                for each in reversed(grains)
                if all(self._determines(each, use) for use in uses if use.column == name)
            )
            if (dimension := next(fitting, None)) is None:
                place = next(term for each in expressions for term in terms(each) if term.get("fact") == name)
                raise NotKept(self._too_coarse(grains[0]), place)
            yield dimension

    def _too_coarse(self, dimension: Dimension) -> str:
        name, grain = dimension.name, dimension.grain
        if self._is_in_other_zone(name):
            zones = f"in {self._snapshot.zones[name]}, and this needs a finer grain in {self._session.zone}"
            return f"{name!r} is kept by the {grain} {zones}, which is the session's TimeZone."
        period = self._snapshot.catalogue.periods.get(name)
        advice = f" For whole {grain}s, use the column {period} in its place." if period else ""
        return f"{name!r} is kept by the {grain}, and this needs a finer grain.{advice}"

    def _determines(self, dimension: Dimension, use: TimeUse) -> bool:
        if not dimension.is_truncated:
            return True
        if use.witness is None or (use.is_certain and not self._is_in_other_zone(dimension.name)):
            return nests_in(dimension.grain, use.grain)

        def at(end: str, witness: Node) -> Node:
            return substituted(witness, lambda term: column_node(end) if "fact" in term else None)

        ends = at("first", use.witness), at("last", use.witness)
        select = select_template("SELECT 1 WHERE $1 IS DISTINCT FROM $2 LIMIT 1", *ends)
        return not len(self._session.run(select | {"from_table": self._members_table(dimension)}, self._ctes))


def _limit(rows: int) -> list[Node]:
    modifiers: list[Node] = select_template(f"SELECT 1 LIMIT {rows}")["modifiers"]
    return modifiers
