"""This module answers a query that the engine's own SQL has refused, and describes or explains one."""

import copy
import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import pyarrow as pa

from orefold import _core
from orefold._config import engine_settings
from orefold._cube.lookup_tables import read_table
from orefold._cube.parameters import Parameters
from orefold._cube.sql.advice import refusal_with_advice
from orefold._cube.sql.answers import Answerer, RunInEngine
from orefold._cube.sql.cutting import FACTS, Cutter
from orefold._cube.sql.probes import is_probe, without_rows
from orefold._cube.sql.session import Session, session_in
from orefold._cube.sql.snapshots import Snapshot
from orefold._cube.sql.statement import SyntaxRefusal, parse_query, with_pivot_lists, with_place
from orefold._cube.sql.trees import NotKept, Refusal, RowsWanted
from orefold._errors import InputError, UnsupportedQuery
from orefold._sources.base import listing
from orefold._sources.sql_trees import Node

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Database:
    """A database is all that one query can read. Its cubes and lookup tables have their names in lower case."""

    cubes: Mapping[str, Snapshot]
    tables: Mapping[str, Callable[[], pa.Table]]
    zone: str | None = None  # Without one, a query has the zone of the times that it reads.
    translate: Callable[[Node], Node] | None = None  # This turns the tree of another dialect into DuckDB's.
    refused: UnsupportedQuery | None = None  # This is the engine's own objection to the query.

    @classmethod
    def of_one_cube(cls, snapshot: Snapshot, given: Mapping[str, Any], refused: UnsupportedQuery | None) -> Self:
        tables: dict[str, Callable[[], pa.Table]]
        tables = {name.lower(): functools.partial(snapshot.table, name) for name in snapshot.core.table_names()}
        for name, data in given.items():
            tables[name.lower()] = functools.cache(functools.partial(read_table, name, data))
        return cls({FACTS: snapshot}, tables, refused=refused)

    def answer(self, query: str, parameters: Parameters, device: str, max_bytes: int) -> pa.Table:
        def run(snapshot: Snapshot, text: str, member_tables: list[Any]) -> pa.Table:
            with engine_settings(device) as settings:
                result = snapshot.core.sql(text, member_tables, _core.QueryNames(), settings, 2**62)
            return pa.RecordBatchReader.from_stream(result).read_all()

        return _named(self._cut(query, parameters, run, lambda session, rest: session.run(rest, (), max_bytes)))

    def describe(self, query: str, parameters: Parameters) -> pa.Table:
        """Returns the columns of a query's result, and reads no cell."""
        return _named(self._cut(query, parameters, _no_rows, lambda session, rest: session.run(without_rows(rest), ())))

    def explain(self, query: str, parameters: Parameters) -> str:
        plans = []

        def run(snapshot: Snapshot, text: str, member_tables: list[Any]) -> pa.Table:
            def in_words(table: re.Match[str]) -> str:
                axes = member_tables[int(table[1])][0]
                names = [each.name for each in snapshot.catalogue.dimensions if axes >> each.axis & 1]
                return f"an expression of {' and '.join(names)}" if names else "a constant"

            plan = snapshot.core.explain(text, member_tables, _core.QueryNames())
            plans.append(re.sub(r'(?<!facts\.)"#(\d+)"', in_words, plan).replace("facts.", ""))
            return _no_rows(snapshot, text, member_tables)

        self._cut(query, parameters, run, lambda session, rest: session.columns(rest, ()))
        return "".join(plans) + "DuckDB runs the rest of the query on those results.\n"

    def _cut(
        self, query: str, parameters: Parameters, run: RunInEngine, finish: Callable[[Session, Node], Result]
    ) -> Result:
        """Runs the aggregations of a query, and calls `finish` on the rest."""
        query = with_pivot_lists(query)
        named = {name: cube for name, cube in self.cubes.items() if is_named_in(query, name)} or self.cubes
        try:
            tree = parse_query(query, parameters, self.translate)
            with session_in(self.zone or _zone_of([*named.values()], query)) as session:
                return finish(session, self._rest_of(tree, session, run))
        except SyntaxRefusal as refusal:
            raise self._syntax_error(refusal, query) from None
        except Refusal as refusal:
            if isinstance(refusal, NotKept) and len(named) == 1:
                raise refusal_with_advice(refusal, query, *next(iter(named.items())), tree, self.tables) from None
            raise with_place(refusal, query) from None

    def _rest_of(self, tree: Node, session: Session, run: RunInEngine) -> Node:
        answerers = {name: Answerer(cube, session, run) for name, cube in self.cubes.items()}
        if not is_probe(tree):
            return Cutter(session, answerers, self.tables).rewritten(tree)
        try:
            return Cutter(session, answerers, self.tables).rewritten(copy.deepcopy(tree))
        except RowsWanted:
            empty = {name: cube.columns.empty_table for name, cube in self.cubes.items()}
            return Cutter(session, {}, {**self.tables, **empty}).rewritten(tree)

    def _syntax_error(self, refusal: SyntaxRefusal, query: str) -> InputError:
        """The engine's parser words its errors better, if it got to the same word or to the one before it."""
        if refused := self.refused:
            words_between = query.encode()[refused.position : refusal.position].split()
            if len(words_between) <= ("Did you mean" in str(refused)):
                return refused
        return with_place(refusal, query)


def is_named_in(query: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query, re.IGNORECASE) is not None


def _zone_of(snapshots: list[Snapshot], query: str) -> str:
    """DuckDB has one calendar for all times, so those that a query names must have one zone."""
    named = sorted({zone for each in snapshots for name, zone in each.zones.items() if name.lower() in query.lower()})
    if len(named) > 1:
        raise InputError(f"This query reads times in {listing(named)}. Build the cube with one timezone.")
    return named[0] if named else snapshots[0].zone


def _no_rows(snapshot: Snapshot, text: str, member_tables: list[Any]) -> pa.Table:
    return pa.table(snapshot.core.without_rows(text, member_tables))


def _named(table: pa.Table) -> pa.Table:
    return table.rename_columns([name.replace("count_star()", "count(*)") for name in table.column_names])
