"""This module binds a scan's expressions to the columns of its data, and evaluates them on batches."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orefold import _core
from orefold._errors import InputError
from orefold._sources.base import listing, require_columns
from orefold._sources.column_uses import Use, uses_by_position
from orefold._sources.expressions import Expressions, name_of_condition, name_of_derived
from orefold._sources.names import loosely, matched
from orefold._sources.range_tests import conjuncts, limits
from orefold._sources.sql_advice import advice_on_types
from orefold._sources.sql_trees import (
    MAX_DEPTH,
    Node,
    children,
    column_node,
    cursor,
    nodes,
    parse,
    set_time_zone,
    sql_of,
    text_constant,
    with_standard_zones,
)
from orefold._sources.stored_index import with_stored_index

MAX_NODES = 100_000  # This counts an expression with those of the derived columns that it reads.

_ROW = "row number"
_CHUNK_ROWS = 1 << 14  # DuckDB would take longer results in fresh pages, which are slow to touch.


class MissingInput(InputError):
    """An expression reads a column that the data lacks."""


class ExpressionTypeError(InputError):
    """An expression does not take the types of its columns."""

    advice: str | None = None  # It is set if the expression looks mistyped.


class RowFailure(NamedTuple):
    """An expression fails on this row."""

    row: int
    what: str
    cause: str


class Expression:
    """An expression here reads only the data's own columns, since those of derived columns are written into it."""

    def __init__(self, what: str, node: Node, columns: Sequence[str], text: str = "") -> None:
        self.what, self.node, self.text = what, node, text
        read = (each["column_names"][0] for each in nodes(node) if "position" in each)
        self.inputs = {alias: columns[int(alias.split()[1])] for alias in read}  # The key is the name in `sql`.

    @functools.cached_property
    def sql(self) -> str:
        return f"({sql_of(self.node)})"


class Evaluated(NamedTuple):
    """These are the rows of a batch that meet the conditions, with their derived columns."""

    kept: pa.Array | None  # It has their positions, unless every row is kept.
    columns: list[pa.Array]


class BoundExpressions:
    """These are a scan's expressions, with their names resolved among the data's columns.

    A derived column is resolved only when it is needed, so a later file may lack what an unused one reads.
    """

    def __init__(self, expressions: Expressions, columns: Sequence[str]) -> None:
        self._expressions, self._present = expressions, columns
        self._columns = with_stored_index(columns)
        self._derived: dict[str, Expression] = {}

    @functools.cached_property
    def conditions(self) -> list[Expression]:
        names = list(self._expressions.derive)
        return [self._bound(text, name_of_condition(text), names) for text in self._expressions.where]

    def derived(self, name: str) -> Expression:
        if name not in self._derived:
            names = list(self._expressions.derive)
            text = self._expressions.derive[name]
            self._derived[name] = self._bound(text, name_of_derived(name), names[: names.index(name)])
        return self._derived[name]

    def can_derive(self, name: str) -> bool:
        try:
            self.derived(name)
        except MissingInput:
            return False
        return True

    @functools.cached_property
    def all_inputs(self) -> set[str]:
        """Returns the data's columns that any usable expression reads."""
        return set(self.inputs(list(filter(self.can_derive, self._expressions.derive))))

    @functools.cached_property
    def uses(self) -> dict[str, set[Use]]:
        """Returns how the usable expressions use each of the data's columns."""
        derived = map(self.derived, filter(self.can_derive, self._expressions.derive))
        found = uses_by_position(each.node for each in (*self.conditions, *derived))
        return {name: found.get(self._columns.index(name), {Use.VALUE}) for name in self.all_inputs}

    def replaced_in_conditions(self) -> list[str]:
        """Returns the names in the conditions that are both a derived column and one of the data's."""
        trees = (parse(text, name_of_condition(text)) for text in self._expressions.where)
        named = [".".join(node["column_names"]) for tree in trees for node in nodes(tree) if "column_names" in node]
        replaced = [name for name in self._expressions.derive if name in self._columns]
        return [name for name in replaced if name in matched(named, replaced)]

    def inputs(self, derived: Sequence[str]) -> list[str]:
        """Returns the data's columns that the conditions and these derived columns read."""
        return list(_inputs_of([*self.conditions, *map(self.derived, derived)]).values())

    def _bound(self, text: str, what: str, earlier: list[str]) -> Expression:
        node = parse(text, what)
        self._refuse_quoted_columns(node, what, earlier)
        try:
            self._resolve(node, what, earlier, frozenset())
        except MissingInput as error:
            may_mean_text = re.search(r'(?i)"|=|\b(in|like)\b', text)
            error.args = (f"{error} Text in SQL takes 'single quotes'." if may_mean_text else str(error),)
            raise
        _require_small(node, what)
        return Expression(what, node, self._columns, text)

    def _refuse_quoted_columns(self, tree: Node, what: str, earlier: list[str]) -> None:
        """Refuses an operation on constants, such as 'country' = 'UK', of which the first is the name of a column."""
        for node in (node for node in nodes(tree) if node["type"].startswith("COMPARE_") or _is_operator(node)):
            first, *others = children(node)
            name = text_constant(first)
            if name and all(other["class"] == "CONSTANT" for other in others) and self._named(name, earlier):
                raise InputError(f"{what} has the text '{name}'. To mean the column, write \"{name}\".")

    def _resolve(self, node: Node, what: str, earlier: list[str], parameters: frozenset[str]) -> None:
        if node["class"] == "LAMBDA":
            named = [each["column_names"][0] for each in nodes(node["lhs"]) if each["class"] == "COLUMN_REF"]
            is_json_arrow = node["syntax_type"] == "SINGLE_ARROW" and all(
                self._named(name, earlier) or name.lower() in parameters for name in named
            )
            if not is_json_arrow:
                return self._resolve(node["expr"], what, earlier, parameters | {name.lower() for name in named})
        if node["class"] != "COLUMN_REF":
            for child in children(node):
                self._resolve(child, what, earlier, parameters)
        elif node["column_names"][0].lower() not in parameters:
            found = self._column(node["column_names"], what, earlier) | {"alias": node["alias"]}
            node.clear()
            node |= found
        return None

    def _named(self, name: str, earlier: list[str]) -> str | None:
        known = [*self._columns, *earlier]
        return found if (found := matched([name], known)[0]) in known else None

    def _column(self, parts: list[str], what: str, earlier: list[str]) -> Node:
        """Returns the tree for a column's name. A dot may be part of the name, or lead to a field of a struct."""
        for count in range(len(parts), 0, -1):
            name = self._named(".".join(parts[:count]), earlier)
            if name in earlier and count == len(parts):
                return self.derived(name).node
            if name in self._columns:
                require_columns([name], self._present)
                position = self._columns.index(name)
                return column_node(f"input {position}", *parts[count:]) | {"position": position}
        try:
            require_columns([".".join(parts)], list(dict.fromkeys([*self._present, *earlier])))
        except InputError as error:
            raise MissingInput(f"{what} cannot be computed. {error}") from None
        raise AssertionError

    def types(self, schema: Mapping[str, pa.DataType], derived: Sequence[str]) -> list[pa.DataType]:
        """Returns the types of derived columns, for inputs of these types. It checks the conditions too."""
        for condition in self.conditions:
            if (kind := self._type_of(condition, schema)) != pa.bool_():
                raise InputError(f"{condition.what} must be true or false, but it is {kind}. Compare it with a value.")
        return [self._type_of(self.derived(name), schema) for name in derived]

    def _type_of(self, expression: Expression, schema: Mapping[str, pa.DataType]) -> pa.DataType:
        import duckdb

        # A row of nulls shows a constant that does not fit a column's type, as 'A7' does not fit integers.
        nulls = {name: pa.nulls(1, schema[name]) for name in expression.inputs.values()}
        try:
            # DuckDB refuses a condition that aggregates or makes more rows.
            query = functools.partial(
                self._query, used=[expression], where=f"{expression.sql} IS NULL", outputs=expression.sql
            )
            with contextlib.suppress(duckdb.InvalidInputException, duckdb.OutOfRangeException):
                query(nulls, 1)
            return query({name: column[:0] for name, column in nulls.items()}, 0).schema.types[0]
        except (duckdb.Error, pa.ArrowException) as error:
            text = f"{expression.what} cannot be computed. {_cause(error, expression, schema)}"
            if not isinstance(error, duckdb.BinderException | duckdb.ConversionException):
                raise InputError(text) from None
            refusal = ExpressionTypeError(text)
            refusal.advice = advice_on_types(expression.text, text)
            raise refusal from None

    def evaluate(self, batch: pa.RecordBatch, derived: Sequence[str]) -> Evaluated | None:
        """Filters a batch, and computes derived columns for the rows that are kept.

        If that fails on some row, it returns `None`, and `failures` tells more.
        """
        import duckdb

        try:
            return self._evaluate(batch, self.conditions, list(map(self.derived, derived)))
        except (duckdb.Error, pa.ArrowException) as error:
            if next(self.failures(batch, derived), None):
                return None
            cause = str(error)
        raise InputError(f"An expression failed: {cause}")  # It has no context, which Dask would have to send.

    def _evaluate(self, batch: pa.RecordBatch, conditions: list[Expression], derived: list[Expression]) -> Evaluated:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        outputs = [f'"{_ROW}"'] * bool(conditions) + [each.sql for each in derived]
        where = " AND ".join(each.sql for each in conditions)
        result = self._query(columns, len(batch), [*conditions, *derived], where, ", ".join(outputs))
        arrays = [column.combine_chunks() for column in result.columns]
        kept = arrays.pop(0) if conditions else None
        return Evaluated(None if len(result) == len(batch) else kept, arrays)

    def failures(self, batch: pa.RecordBatch, derived: Sequence[str]) -> Iterator[RowFailure]:
        """Yields the rows on which an expression fails, in order."""
        import duckdb

        expressions = list(map(self.derived, derived))
        schema = dict(zip(batch.schema.names, batch.schema.types, strict=True))
        # Each step adds an expression, as an earlier condition may keep a row from a later one.
        steps = [(each, self.conditions, [each]) for each in expressions]
        steps[:0] = [(each, self.conditions[: at + 1], []) for at, each in enumerate(self.conditions)]
        for row in self._suspects(batch, expressions):
            for expression, *tried in steps:
                try:
                    self._evaluate(batch[row : row + 1], *tried)
                except (duckdb.Error, pa.ArrowException) as error:
                    yield RowFailure(row, expression.what, _cause(error, expression, schema))
                    break

    def _suspects(self, batch: pa.RecordBatch, derived: list[Expression]) -> Iterable[int]:
        """Returns the rows that fail within DuckDB's TRY, or all rows if TRY cannot tell."""
        import duckdb

        where = " AND ".join(each.sql for each in self.conditions) or "true"
        values = ", ".join(["1", *(each.sql for each in derived)])
        fails = f"TRY(CASE WHEN {where} THEN hash({values}) ELSE 0 END) IS NULL"
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        with contextlib.suppress(duckdb.Error, pa.ArrowException):
            return list(
                self._query(columns, len(batch), [*self.conditions, *derived], fails, f'"{_ROW}"')[0].to_pylist()
            )
        return range(len(batch))

    def _query(
        self, columns: Mapping[str, pa.Array], rows: int, used: list[Expression], where: str, outputs: str
    ) -> pa.Table:
        named = {alias: columns[name] for alias, name in _inputs_of(used).items()}
        table = _ArrowStream(pa.record_batch({_ROW: np.arange(rows, dtype=np.int32), **named}))
        with cursor() as connection:
            set_time_zone(connection, self._expressions.timezone or _only_zone(named.values()))
            relation = connection.from_arrow(table)
            relation = (relation.filter(where) if where else relation).project(outputs)
            return with_standard_zones(relation.to_arrow_table(_CHUNK_ROWS))

    @property
    def bounded(self) -> list[str]:
        """Returns the columns that the conditions read."""
        return self.inputs([])

    def may_match(self, least: pa.RecordBatch, most: pa.RecordBatch | None = None) -> list[bool]:
        """This is the conditions' `PartFilter`."""
        import duckdb

        keeps = np.ones(len(least), bool)
        for condition in self.conditions:
            for node in conjuncts(condition.node):
                for test, bounds in self._tests(node, least, most):
                    columns = dict(zip(bounds.schema.names, bounds.columns, strict=True))
                    output = f"{test.sql} IS TRUE" if most is None else f"{test.sql} IS NOT FALSE"
                    with contextlib.suppress(duckdb.Error):  # Reading the rows will report it.
                        keeps &= self._query(columns, len(bounds), [test], "", output)[0].to_numpy()
        return list(keeps.tolist())

    def _tests(
        self, node: Node, least: pa.RecordBatch, most: pa.RecordBatch | None
    ) -> Iterator[tuple[Expression, pa.RecordBatch]]:
        """Yields conditions that a part's values or bounds must meet, if one of its rows is to meet `node`."""
        whole = Expression("", node, self._columns)
        if not set(whole.inputs.values()) <= set(least.schema.names):
            return
        if most is None:
            yield whole, least
            return
        for name in whole.inputs.values():
            for test, is_upper in limits(node, least.schema.field(name).type):
                yield Expression("", test, self._columns), least if is_upper else most


def columns_read(expressions: Expressions, names: Sequence[str]) -> list[str]:
    """Returns the columns that data must have to give the named ones, for data that does not list its columns."""
    copied = [name for name in names if name not in expressions.derive]
    trees = [parse(text, "An expression") for text in (*expressions.where, *expressions.derive.values())]
    named = [".".join(each["column_names"]) for tree in trees for each in nodes(tree) if each["class"] == "COLUMN_REF"]
    columns = list({loosely(name): name for name in [*named, *copied]}.values())
    bound = BoundExpressions(expressions, columns)
    return list(dict.fromkeys([*copied, *bound.inputs([name for name in names if name in expressions.derive])]))


class _ArrowStream:
    """This hides a batch's class from DuckDB, which would read it through pyarrow's datasets and their threads."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._batch.__arrow_c_stream__(requested_schema)


def _is_operator(node: Node) -> bool:
    return bool(node.get("is_operator") and node["function_name"] != "||")


def _only_zone(columns: Iterable[pa.Array]) -> str:
    """Returns the zone of the times that a query reads, since DuckDB has one calendar for all of them."""
    zones = sorted({_core.time_zone_name(zone) for column in columns if (zone := getattr(column.type, "tz", None))})
    if len(zones) > 1:
        raise InputError(
            f"The expressions read times in {listing(zones)}. Choose one: --timezone, or timezone= in of.scan."
        )
    return zones[0] if zones else "UTC"


def _inputs_of(expressions: Sequence[Expression]) -> dict[str, str]:
    return {alias: name for each in expressions for alias, name in each.inputs.items()}


def _require_small(node: Node, what: str) -> None:
    level, count = [node], 0
    for _ in range(MAX_DEPTH):
        if (count := count + len(level)) > MAX_NODES:
            break
        if not (level := [child for each in level for child in children(each)]):
            return
    raise InputError(
        f"{what}, with the derived columns that it reads, passes the limit of {MAX_NODES:,} terms "
        f"in {MAX_DEPTH} levels."
    )


def _cause(error: Exception, expression: Expression, schema: Mapping[str, pa.DataType]) -> str:
    """Returns the first line of DuckDB's message, with the columns' own names and their types."""
    cause = str(error).splitlines()[0].partition("Error: ")[2] or str(error)
    for alias, name in sorted(expression.inputs.items(), key=lambda pair: -len(pair[0])):
        cause = cause.replace(alias, name)
    kinds = ", ".join(f"{name!r} is {schema[name]}" for name in expression.inputs.values())
    return cause.partition(" You might need")[0].rstrip(". ") + (f" ({kinds})." if kinds else ".")
