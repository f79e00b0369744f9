"""This module has the engine compute each aggregation, and gives DuckDB the results."""

from collections.abc import Callable

import pyarrow as pa

from orefold._cube.sql.aggregation import RESULT, Aggregation, EngineQuery, rewrite_with
from orefold._cube.sql.catalogue import EngineAggregate
from orefold._cube.sql.grains import with_separate_hours
from orefold._cube.sql.members import Key, MemberEvaluator
from orefold._cube.sql.session import CteScopes, Session
from orefold._cube.sql.snapshots import Snapshot
from orefold._cube.sql.trees import (
    NotKept,
    Refusal,
    conjunction,
    map_expressions,
    number_in,
    quoted,
    select_node,
    select_template,
)
from orefold._errors import UnsupportedQuery
from orefold._sources.sql_trees import Node

# This runs a query of the engine, given the cube, its text and the tables that it names.
RunInEngine = Callable[[Snapshot, str, list], pa.Table]  # type: ignore[type-arg]


class Answerer:
    """An answerer replaces each aggregation by a SELECT over its results."""

    has_results = True

    def __init__(self, snapshot: Snapshot, session: Session, run: RunInEngine) -> None:
        self._snapshot, self._session, self._run = snapshot, session, run
        self.catalogue, self.rewrite = snapshot.catalogue, rewrite_with(snapshot.catalogue)

    def select_for(self, aggregation: Aggregation, ctes: CteScopes) -> Node:
        members = MemberEvaluator(self._snapshot, self._session, ctes, aggregation.lookups)
        first, *others = results = [self._result(aggregation, query, members, ctes) for query in aggregation.queries]
        for call, columns in aggregation.equal_counts:
            if not all(first[column].fill_null(0).equals(first[columns[0]].fill_null(0)) for column in columns):
                raise NotKept("This does not follow from the sums of its parts, since they have NULLs.", call)
        names = [quoted(self._session.add_table(result)) for result in results]
        text = f"SELECT {_widened(aggregation.queries[0], first)} FROM {names[0]}"
        reducers: list[Node] = []
        if others:
            keys = [*(f'"key {number}"' for number in range(len(aggregation.keys))), "grouping"]
            joins, outputs = "", ["own.*"]
            for number, (query, result) in enumerate(zip(aggregation.queries[1:], others, strict=True), 1):
                own = [f'${len(reducers) + at + 1} AS "reduced {number} {at}"' for at in range(len(query.reducers))]
                reducers += query.reducers
                source = f"(SELECT {_widened(query, result)} FROM {names[number]})"
                match = " AND ".join(f"own.{key} IS NOT DISTINCT FROM other{number}.{key}" for key in keys)
                reduced = f"SELECT {', '.join(keys + own)} FROM {source} GROUP BY {', '.join(keys)}"
                joins += f" LEFT JOIN ({reduced}) other{number} ON {match}"
                outputs += [f'"reduced {number} {at}"' for at in range(len(own))]
            text = f"SELECT {', '.join(outputs)} FROM ({text}) own{joins}"
        if correlation := aggregation.correlation:
            outputs_text = "any_value(COLUMNS(*))" if aggregation.gives_one_row else "*"
            text = f"SELECT {outputs_text} FROM ({text}) WHERE ${len(reducers) + 1}"
            reducers.append(correlation)
        outer = map_expressions(aggregation.outer, with_separate_hours) if self._snapshot.zones else aggregation.outer
        return outer | {"from_table": select_template(f"FROM ({text}) {RESULT}", *reducers)["from_table"]}

    def _result(
        self, aggregation: Aggregation, query: EngineQuery, members: MemberEvaluator, ctes: CteScopes
    ) -> pa.Table:
        own = len(aggregation.keys)
        keys = [members.key(key, may_truncate=number < own) for number, key in enumerate(query.keys)]
        if len(query.sets) > 1:  # A further key must stay when a set leaves out an equal one.
            keys[own:] = [key._replace(text=f"coalesce({key.text})") for key in keys[own:]]
        grouping = f"GROUPING({', '.join(key.text for key in keys[:own])})" if own and len(query.sets) > 1 else "0"
        calls = [self._call(aggregate, members, ctes) for aggregate in query.aggregates]
        outputs = [*(key.text for key in keys), grouping, *(call.text for call in calls), "count(*)"]
        sets = ", ".join(f"({', '.join(str(number + 1) for number in each)})" for each in query.sets)
        where = f" WHERE {members.condition(condition)}" if (condition := conjunction(aggregation.conditions)) else ""
        try:
            text = f"SELECT {', '.join(outputs)} FROM facts{where} GROUP BY GROUPING SETS ({sets})"
            table = self._run(self._snapshot, text, members.tables)
        except UnsupportedQuery as error:
            raise NotKept(str(error).partition("\nLine ")[0].partition(" Use date_trunc")[0]) from None
        names = [
            *(f"key {at}" for at in range(len(keys))),
            "grouping",
            *(f"aggregate {at}" for at in range(len(calls))),
        ]
        columns = [
            column if key.values is None else key.values.take(column)
            for key, column in zip([*keys, Key(""), *calls], table.columns, strict=False)
        ]
        return pa.table(columns, names)

    def _call(self, aggregate: EngineAggregate, members: MemberEvaluator, ctes: CteScopes) -> Key:
        values = None
        if aggregate.kept_as or not aggregate.arguments:
            arguments = [f"facts.{quoted(argument['fact'])}" for argument in aggregate.arguments] or ["*"]
        else:
            text, values = members.key(aggregate.arguments[0], may_truncate=False)
            arguments = [text]
            if values is not None and aggregate.function not in ("quantile_disc", "approx_quantile"):
                raise NotKept("The cube does not keep this aggregate.", aggregate.arguments[0])
        arguments += [self._number(aggregate.fraction, ctes)] if aggregate.fraction else []
        call = "count(DISTINCT " if aggregate.function == "count distinct" else f"{aggregate.function}("
        condition = conjunction(aggregate.conditions)
        return Key(
            f"{call}{', '.join(arguments)})" + (f" FILTER (WHERE {members.condition(condition)})" if condition else ""),
            values,
        )

    def _number(self, constant: Node, ctes: CteScopes) -> str:
        value, text = number_in(constant), constant.get("literal", {}).get("text")
        if value is None:
            value = self._session.run(select_node([constant]), ctes)[0][0].as_py()
            text = f"{value:.17e}" if isinstance(value, float) else str(value)
        if value is None or isinstance(value, str | list) or not 0 <= value <= 1:
            raise Refusal("A quantile takes a constant from 0 to 1.", constant)
        return str(text)


def _widened(query: EngineQuery, result: pa.Table) -> str:
    """Lists a result's columns. A sum of integers gets the type that it has in DuckDB, so that it does not overflow."""
    sums = {f"aggregate {at}" for at, aggregate in enumerate(query.aggregates) if aggregate.function == "sum"}
    is_whole = {field.name: field.type in (pa.int64(), pa.decimal128(38, 0)) for field in result.schema}
    return ", ".join(
        f'CAST("{name}" AS HUGEINT) AS "{name}"' if name in sums and is_whole[name] else f'"{name}"'
        for name in is_whole
    )
