"""This module answers a query that the engine's own SQL has refused, and explains one."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from orefold._config import engine_settings
from orefold._cube.lookup_tables import read_table
from orefold._cube.sql.advice import refusal_with_advice
from orefold._cube.sql.answers import Answerer, RunInEngine
from orefold._cube.sql.cutting import Cutter
from orefold._cube.sql.session import Session, session_in
from orefold._cube.sql.snapshots import Snapshot
from orefold._cube.sql.statement import Parameters, SyntaxRefusal, parse_query, with_pivot_lists, with_place
from orefold._cube.sql.trees import NotKept, Refusal
from orefold._errors import InputError, UnsupportedQuery
from orefold._sources.base import listing
from orefold._sources.sql_trees import Node

Result = TypeVar("Result")


def _zone_of(snapshot: Snapshot, query: str) -> str:
    """DuckDB has one calendar for all times, so those that a query names must have one zone."""
    zones = {name: zone for name, kind in snapshot.catalogue.types.items() if (zone := kind.partition(" ")[2])}
    named = sorted({zone for name, zone in zones.items() if name.lower() in query.lower()})
    if len(named) > 1:
        raise InputError(f"This query reads times in {listing(named)}. Build the cube with one timezone.")
    return next(iter([*named, *zones.values()]), snapshot.expressions.timezone or "UTC")


def _cut(
    snapshot: Snapshot,
    query: str,
    parameters: Parameters,
    given: Mapping[str, Any],
    refused: UnsupportedQuery | None,
    run: RunInEngine,
    finish: Callable[[Session, Node], Result],
) -> Result:
    """Runs the aggregations of a query, and calls `finish` on the rest. `refused` is the engine's own objection."""
    tables: dict[str, Callable[[], Any]]
    tables = {name.lower(): functools.partial(snapshot.table, name) for name in snapshot.core.table_names()}
    tables |= {name.lower(): functools.cache(functools.partial(read_table, name, data)) for name, data in given.items()}
    query = with_pivot_lists(query)
    try:
        tree = parse_query(query, parameters)
        with session_in(_zone_of(snapshot, query)) as session:
            return finish(session, Cutter(session, Answerer(snapshot, session, run), tables).rewritten(tree))
    except SyntaxRefusal as refusal:
        # The engine's parser words its errors better, if it got to the same word or to the one before it.
        is_as_far = refused and len(query.encode()[refused.position : refusal.position].split()) <= (
            "Did you mean" in str(refused)
        )
        raise (refused if refused and is_as_far else with_place(refusal, query)) from None
    except NotKept as refusal:
        raise refusal_with_advice(refusal, query, snapshot, tree, tables) from None
    except Refusal as refusal:
        raise with_place(refusal, query) from None


def answer(
    snapshot: Snapshot,
    query: str,
    parameters: Parameters,
    tables: Mapping[str, Any],
    refused: UnsupportedQuery | None,
    device: str,
    max_bytes: int,
) -> pa.Table:
    def run(text: str, member_tables: list[Any]) -> pa.Table:
        with engine_settings(device) as settings:
            result = snapshot.core.sql(text, member_tables, {}, settings, 2**62)
        return pa.RecordBatchReader.from_stream(result).read_all()

    table = _cut(
        snapshot, query, parameters, tables, refused, run, lambda session, rest: session.run(rest, (), max_bytes)
    )
    return table.rename_columns([name.replace("count_star()", "count(*)") for name in table.column_names])


def explain(
    snapshot: Snapshot, query: str, parameters: Parameters, tables: Mapping[str, Any], refused: UnsupportedQuery | None
) -> str:
    plans = []

    def run(text: str, member_tables: list[Any]) -> pa.Table:
        def in_words(table: re.Match[str]) -> str:
            axes = member_tables[int(table[1])][0]
            names = [each.name for each in snapshot.catalogue.dimensions if axes >> each.axis & 1]
            return f"an expression of {' and '.join(names)}" if names else "a constant"

        plans.append(
            re.sub(r'(?<!facts\.)"#(\d+)"', in_words, snapshot.core.explain(text, member_tables, {})).replace(
                "facts.", ""
            )
        )
        return pa.table(snapshot.core.without_rows(text, member_tables))

    _cut(snapshot, query, parameters, tables, refused, run, lambda session, rest: session.columns(rest, ()))
    return "".join(plans) + "DuckDB runs the rest of the query on those results.\n"
